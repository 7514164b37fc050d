//! Prints results, and gives their exit codes.

use std::io::Write;

use leasehold_api::{Outcome, Status, catalogue, text};
use serde::Serialize;

use crate::listings;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints a tool's result, and returns its exit code. As JSON it is printed as it came, so the
    /// fields of a newer server pass through. A listing that cannot be read is an error.
    pub fn result(self, tool: &str, outcome: &Outcome) -> Result<i32, Outcome> {
        if !outcome.is_ok() {
            return Ok(self.failure(outcome));
        }
        if self.json {
            self.show(outcome, String::new);
        } else if let Some(listing) = listings::render(tool, outcome)? {
            self.say(&listing);
        } else {
            let prose = text::render(catalogue::find(tool).ok(), outcome);
            self.say(&for_shell(&prose));
        }
        Ok(0)
    }

    /// Prints a failure, and returns its exit code. JSON goes to stdout, and prose to stderr.
    pub fn failure(self, failure: &Outcome) -> i32 {
        if self.json {
            self.show(failure, String::new);
        } else {
            eprintln!("{}", for_shell(&text::render(None, failure)));
        }
        exit_code(failure.status())
    }

    /// Prints the success of a command that has a result of its own.
    pub fn success(self, reply: &impl Serialize, prose: impl FnOnce() -> String) {
        self.show(&Outcome::of(reply), prose);
    }

    /// Prints prose that JSON output leaves out.
    pub fn say(self, prose: &str) {
        if !self.json {
            let _ = writeln!(std::io::stdout(), "{prose}");
        }
    }

    /// Returns whether anyone still reads stdout.
    pub fn show(self, json: &impl Serialize, prose: impl FnOnce() -> String) -> bool {
        let line = if self.json {
            text::printable_json(&serde_json::to_string(json).unwrap_or_default())
        } else {
            prose()
        };
        writeln!(std::io::stdout(), "{line}").is_ok()
    }
}

/// A refusal's advice names a tool's argument; in a shell that is a flag.
fn for_shell(prose: &str) -> String {
    prose
        .replacen(
            "call `claim` with `wait_secs` to queue",
            "queue with --wait",
            1,
        )
        .replacen("give `wait_secs` to queue", "queue with --wait", 1)
}

pub fn exit_code(status: Status) -> i32 {
    match status {
        Status::Ok => 0,
        Status::Conflict => 1,
        Status::Invalid => 2,
        Status::NotFound | Status::None => 3,
        Status::Denied => 4,
        Status::Unavailable => 5,
        Status::Cancelled => 130,
    }
}
