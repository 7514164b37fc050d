//! The service's SQL trait, on a Durable Object's SQLite.

use std::cell::RefCell;
use std::collections::BTreeMap;

use leasehold_service::sql::{Cell, Param, Row, Sql};
use leasehold_service::{Error, Result};
use wasm_bindgen::{JsCast, JsValue};
use worker::js_sys::Array;

use crate::bindings::{self, Cursor, Database, Storage};

thread_local! {
    /// The runtime finds a prepared statement fastest by the very same string.
    static STATEMENTS: RefCell<BTreeMap<&'static str, JsValue>> = RefCell::default();
}

pub struct ObjectStorage {
    storage: Storage,
    database: Database,
}

impl ObjectStorage {
    pub fn new(state: &worker::State) -> Self {
        let storage: Storage = JsValue::from(state.storage().as_raw()).unchecked_into();
        Self {
            database: storage.sql(),
            storage,
        }
    }

    pub fn set_alarm(&self, at: u64) -> Result<()> {
        // The runtime refuses a time of 0.
        let _written = self.storage.set_alarm(at.max(1) as f64).map_err(failed)?;
        Ok(())
    }

    fn run(&self, statement: &'static str, params: &[Param<'_>]) -> Result<Cursor> {
        let text = STATEMENTS.with_borrow_mut(|known| {
            known
                .entry(statement)
                .or_insert_with(|| statement.into())
                .clone()
        });
        let bind = |param: &Param<'_>| match *param {
            Param::Number(number) => JsValue::from_f64(number as f64),
            Param::Text(text) => JsValue::from_str(text),
        };
        self.database
            .exec(&text, &params.iter().map(bind).collect::<Vec<_>>())
            .map_err(failed)
    }
}

impl Sql for ObjectStorage {
    fn query(&self, statement: &'static str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        let rows = self
            .run(statement, params)?
            .raw()
            .and_then(|rows| bindings::collect(&rows))
            .map_err(failed)?;
        let cell = |value: JsValue| match value.as_f64() {
            Some(number) => Cell::Number(number as u64),
            None => value.as_string().map_or(Cell::Null, Cell::Text),
        };
        Ok(rows
            .iter()
            .map(|row| Row(row.unchecked_into::<Array>().iter().map(cell).collect()))
            .collect())
    }

    fn execute(&self, statement: &'static str, params: &[Param<'_>]) -> Result<()> {
        self.run(statement, params)?;
        Ok(())
    }

    fn transaction(&self, body: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let mut cause = None;
        // Only a throw rolls back, so the body's error is kept aside and a plain one is thrown.
        let thrown = self.storage.transaction_sync(&mut || {
            body().map_err(|error| {
                cause = Some(error);
                JsValue::from_str("rolled back")
            })
        });
        match cause {
            Some(error) => Err(error),
            None => thrown.map_err(failed),
        }
    }
}

fn failed(error: JsValue) -> Error {
    Error::Sql(bindings::describe(&error))
}
