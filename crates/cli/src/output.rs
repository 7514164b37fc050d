//! Prints results, and gives their exit codes.

use std::io::Write;

use leasehold_api::{Outcome, Status, catalogue, text};
use serde::Serialize;

use crate::{listings, terminal};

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
            self.say(&for_shell(outcome.status(), &prose));
        }
        Ok(0)
    }

    /// Prints a failure, and returns its exit code. JSON goes to stdout, and prose to stderr.
    pub fn failure(self, failure: &Outcome) -> i32 {
        if self.json {
            self.show(failure, String::new);
        } else {
            terminal::end_progress();
            let prose = for_shell(failure.status(), &text::render(None, failure));
            let _ = writeln!(anstream::stderr(), "{prose}");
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
            print(prose);
        }
    }

    /// Returns whether anyone still reads stdout.
    pub fn show(self, json: &impl Serialize, prose: impl FnOnce() -> String) -> bool {
        let line = if self.json {
            text::printable_json(&serde_json::to_string(json).unwrap_or_default())
        } else {
            prose()
        };
        print(&line)
    }
}

fn print(text: &str) -> bool {
    terminal::end_progress();
    writeln!(anstream::stdout(), "{text}").is_ok()
}

/// A result's prose is written for a model. Where it names a tool's argument, a shell has a flag.
fn for_shell(status: Status, prose: &str) -> String {
    let prose = terminal::prose(prose)
        .replacen(
            "call `claim` with `wait_secs` to queue",
            "queue with --wait",
            1,
        )
        .replacen("give `wait_secs` to queue", "queue with --wait", 1);
    let style = match status {
        Status::Ok => terminal::GOOD,
        Status::Conflict | Status::NotFound | Status::None => terminal::WARNING,
        _ => terminal::BAD,
    };
    match prose
        .split_once(": ")
        .filter(|(word, _)| !word.contains(' '))
    {
        Some((word, rest)) => format!("{}: {rest}", terminal::paint(style, word)),
        None => prose,
    }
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
