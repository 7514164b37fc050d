//! Explains a failure that an editor's sandbox has caused.

use leasehold_api::Outcome;

use crate::server::unavailable;
use crate::settings;

/// The variables by which a sandbox makes itself known to the commands in it.
const SIGNS: [(&str, &str); 4] = [
    ("CODEX_SANDBOX_NETWORK_DISABLED", "Codex's sandbox"),
    ("CODEX_SANDBOX", "Codex's sandbox"),
    ("SANDBOX_RUNTIME", "Claude Code's sandbox"),
    ("CURSOR_SANDBOX", "Cursor's sandbox"),
];

/// The sandbox that this process is in, if it says so.
pub(crate) fn declared() -> Option<&'static str> {
    let is_set = |(variable, _): &&(&str, &str)| settings::variable(variable).is_some();
    SIGNS.iter().find(is_set).map(|(_, name)| *name)
}

/// `cause` is what this process could not do.
pub(crate) fn refusal(cause: impl std::fmt::Display) -> Outcome {
    let sandbox = declared().unwrap_or("a sandbox");
    unavailable(format!(
        "this command seems to run in {sandbox}, where {cause}. Use Leasehold's MCP tools, which \
         run outside it, or ask the user to let the command run outside the sandbox"
    ))
}
