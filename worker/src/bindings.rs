//! Runtime calls that the `worker` crate lacks, or makes without `catch`. An exception through an
//! import without `catch` is as fatal as a panic.

use wasm_bindgen::prelude::*;
use worker::js_sys::{Array, Promise};

#[wasm_bindgen]
extern "C" {
    pub type Storage;

    #[wasm_bindgen(method, catch, js_name = transactionSync)]
    pub fn transaction_sync(
        this: &Storage,
        body: &mut dyn FnMut() -> Result<(), JsValue>,
    ) -> Result<(), JsValue>;

    /// The promise need not be awaited: the write commits with those around it.
    #[wasm_bindgen(method, catch, js_name = setAlarm)]
    pub fn set_alarm(this: &Storage, at: f64) -> Result<Promise, JsValue>;

    #[wasm_bindgen(method, getter)]
    pub fn sql(this: &Storage) -> Database;

    pub type Database;

    #[wasm_bindgen(method, catch, variadic)]
    pub fn exec(
        this: &Database,
        statement: &JsValue,
        params: &[JsValue],
    ) -> Result<Cursor, JsValue>;

    pub type Cursor;

    #[wasm_bindgen(method, catch)]
    pub fn raw(this: &Cursor) -> Result<JsValue, JsValue>;

    /// Drains a cursor's rows.
    #[wasm_bindgen(catch, js_namespace = Array, js_name = from)]
    pub fn collect(rows: &JsValue) -> Result<Array, JsValue>;

    pub type ObjectState;

    /// When the runtime last answered a ping on this socket.
    #[wasm_bindgen(method, catch, js_name = getWebSocketAutoResponseTimestamp)]
    pub fn pinged_at(
        this: &ObjectState,
        socket: &worker::web_sys::WebSocket,
    ) -> Result<Option<worker::js_sys::Date>, JsValue>;

    #[wasm_bindgen(js_namespace = crypto, js_name = randomUUID)]
    pub fn random_uuid() -> String;
}

/// An exception's message, without its stack.
pub fn describe(error: &JsValue) -> String {
    let message = error
        .dyn_ref::<worker::js_sys::Error>()
        .and_then(|error| error.message().as_string());
    message
        .or_else(|| error.as_string())
        .unwrap_or_else(|| "unknown error".to_owned())
}

/// A variable or a secret, trimmed. It is empty if it is not set, where the `worker` crate's own
/// accessors would trap.
pub fn variable(env: &worker::Env, name: &str) -> String {
    let value = worker::js_sys::Reflect::get(env, &name.into())
        .ok()
        .and_then(|value| value.as_string());
    value.unwrap_or_default().trim().to_owned()
}

/// The time in milliseconds since 1970.
pub fn now() -> u64 {
    worker::js_sys::Date::now() as u64
}
