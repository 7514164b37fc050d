//! Leasehold's entry among an editor's MCP servers, in whichever format.

use serde_json::Value;

use super::{launcher, toml};
use crate::editors::{Editor, SERVER};

/// Null if the settings have no such entry.
pub fn find(settings: &Value, editor: Editor) -> &Value {
    &settings[editor.server.table][SERVER]
}

/// Whether the entry holds only what `init` writes, so that removing it loses nothing.
pub fn is_plain(entry: &Value) -> bool {
    let is_plain = |(name, value): (&String, &Value)| match (name.as_str(), value.as_array()) {
        ("type" | "command", _) => true,
        ("args", Some(arguments)) => arguments.last().is_some_and(|last| last == "mcp"),
        ("env_vars", Some(names)) => names
            .iter()
            .all(|name| toml::VARIABLES.iter().any(|ours| name == ours)),
        _ => false,
    };
    entry
        .as_object()
        .is_some_and(|fields| fields.iter().all(is_plain))
}

/// The entry's new arguments: the launcher's, then `mcp` with the options that it had before.
pub fn arguments(launcher: &launcher::Launcher, entry: &Value) -> Vec<String> {
    let present = entry["args"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    let options = present.skip_while(|word| *word != "mcp").skip(1);
    launcher
        .arguments()
        .iter()
        .map(String::as_str)
        .chain(["mcp"])
        .chain(options)
        .map(str::to_owned)
        .collect()
}

/// Whether `init` sets the entry's command. An entry with a URL is the user's choice of remote MCP.
pub fn needs_command(launcher: &launcher::Launcher, entry: &Value) -> bool {
    !is_remote(entry) && (launcher.is_chosen || !starts_shim(entry))
}

pub fn is_remote(entry: &Value) -> bool {
    entry["url"].is_string() || entry["httpUrl"].is_string()
}

/// Any command counts, since a user's wrapper may add `mcp` itself. Only a bare `leasehold` with no
/// arguments is known not to.
pub fn starts_shim(entry: &Value) -> bool {
    let has_no_arguments = entry["args"].as_array().is_none_or(Vec::is_empty);
    entry["command"]
        .as_str()
        .is_some_and(|command| !(command.is_empty() || command == SERVER && has_no_arguments))
}
