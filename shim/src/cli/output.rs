//! Prints results, and gives their exit codes.

use std::io::Write;

use leasehold_api::catalogue::{self, BoardTool, DeviceTool, ToolId};
use leasehold_api::{Outcome, Status, text};

use super::table;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// JSON always goes to stdout. As prose, only a success does.
    pub fn result(self, tool: &str, outcome: &Outcome) -> i32 {
        let tool = catalogue::find(tool).ok().map(|tool| tool.id);
        let prose = || match tool.filter(|_| outcome.status() == Status::Ok) {
            Some(ToolId::ClaimsList) => table::claims(outcome),
            Some(ToolId::ClaimsLog) => table::log(outcome),
            Some(ToolId::Device(DeviceTool::Devices)) => table::devices(outcome),
            Some(ToolId::Board(BoardTool::TaskList)) => table::tasks(outcome),
            Some(ToolId::Status) => table::status(outcome),
            _ => for_shell(&text::render(tool, outcome)),
        };
        if self.json || outcome.status() == Status::Ok {
            self.show(outcome, prose);
        } else {
            eprintln!("{}", prose());
        }
        exit_code(outcome.status())
    }

    /// Returns whether anyone still reads stdout.
    pub fn show(self, json: &impl serde::Serialize, prose: impl FnOnce() -> String) -> bool {
        let line = if self.json {
            serde_json::to_string(json).unwrap_or_default()
        } else {
            prose()
        };
        writeln!(std::io::stdout(), "{line}").is_ok()
    }
}

/// A refusal's advice names a tool's argument; in a shell that is a flag.
pub fn for_shell(prose: &str) -> String {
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
