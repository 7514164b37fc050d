//! The engine behind JSON text, as the WebAssembly plugin and the scenario files use it.

mod fields;
mod input;
mod output;
mod saved;

use std::fmt::Display;

use serde_json::Value;

use crate::{Command, Engine, LeaseId, Party, Timestamp};

/// The largest integer that JavaScript holds exactly.
const SAFE_INTEGER: u64 = (1 << 53) - 1;
/// In the year 2255. A fence is the time times 1,000, and must stay below [`SAFE_INTEGER`].
const LAST_TIME: Timestamp = 9_000_000_000_000;

/// Input that was not understood. Nothing changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InputError(String);

impl InputError {
    fn new(field: &str, problem: impl Display) -> Self {
        Self(format!("{field} {problem}"))
    }
}

/// An [`Engine`] whose arguments and results are JSON text.
#[derive(Debug, Default)]
pub struct JsonEngine(Engine);

impl JsonEngine {
    pub fn restore(snapshot: &str) -> Result<Self, InputError> {
        saved::read(snapshot).map(Self)
    }

    pub fn snapshot(&self) -> String {
        saved::write(&self.0)
    }

    pub fn apply(&mut self, now: &str, command: &str) -> Result<String, InputError> {
        let now = fields::time("now", &parse("now", now)?)?;
        let command = input::command(parse("command", command)?)?;
        let caller = caller(&command).cloned();
        let step = self.0.step(now, command);
        Ok(output::step(&self.0, &step, caller.as_ref()).to_string())
    }

    /// The leases that were live at the last step, oldest first.
    pub fn leases(&self) -> String {
        let newest_first = self.0.all_leases(LeaseId::MAX, usize::MAX).leases;
        array(newest_first.iter().rev().map(output::lease))
    }

    /// The queue at the last step, in order.
    pub fn waiters(&self) -> String {
        array(
            self.0
                .waiters()
                .map(|waiter| output::waiter(&self.0, waiter)),
        )
    }
}

/// Whether two resources, each as JSON text, overlap.
pub fn overlaps(left: &str, right: &str) -> Result<bool, InputError> {
    let read = |field, text| fields::resource(field, &parse(field, text)?);
    Ok(read("left", left)?.overlaps(&read("right", right)?))
}

fn parse(field: &str, text: &str) -> Result<Value, InputError> {
    serde_json::from_str(text)
        .map_err(|error| InputError::new(field, format!("is not valid JSON: {error}")))
}

/// Prints one item at a time: as one tree, a full project's leases would take several times the memory.
fn array(items: impl Iterator<Item = Value>) -> String {
    format!(
        "[{}]",
        items
            .map(|item| item.to_string())
            .collect::<Vec<_>>()
            .join(",")
    )
}

fn caller(command: &Command) -> Option<&Party> {
    match command {
        Command::Touch { by }
        | Command::Claim { by, .. }
        | Command::Release { by, .. }
        | Command::Renew { by }
        | Command::Transfer { by, .. } => Some(by),
        _ => None,
    }
}
