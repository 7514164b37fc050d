//! Leasehold's entry among an editor's MCP servers, in whichever format.

use serde_json::Value;

use super::{Wanted, toml};
use crate::editors::{Editor, SERVER};

const TOOLS: &str = "--tools";

/// Null if the settings have no such entry.
pub fn find(settings: &Value, editor: Editor) -> &Value {
    &settings[editor.server.table][SERVER]
}

/// Whether the entry holds only what `init` writes, so that removing it loses nothing.
pub fn is_plain(entry: &Value) -> bool {
    let is_plain = |(name, value): (&String, &Value)| match (name.as_str(), value.as_array()) {
        ("type" | "command", _) => true,
        ("args", Some(arguments)) => match arguments.as_slice() {
            [.., last] if last == "mcp" => true,
            [.., command, flag, _] => command == "mcp" && flag == TOOLS,
            _ => false,
        },
        ("env_vars", Some(names)) => names
            .iter()
            .all(|name| toml::VARIABLES.iter().any(|ours| name == ours)),
        _ => false,
    };
    entry
        .as_object()
        .is_some_and(|fields| fields.iter().all(is_plain))
}

/// The entry's new arguments, if they are to change. It keeps the options that it had after `mcp`.
pub fn arguments(wanted: &Wanted, entry: &Value) -> Option<Vec<String>> {
    let present = entry["args"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    let words = if needs_command(wanted, entry) {
        let options = present.skip_while(|word| *word != "mcp").skip(1);
        let launcher = wanted.launcher.arguments().iter().map(String::as_str);
        launcher
            .chain(["mcp"])
            .chain(options)
            .map(str::to_owned)
            .collect()
    } else if wanted.tools.is_some() && !is_remote(entry) {
        present.map(str::to_owned).collect()
    } else {
        return None;
    };
    Some(with_tools(words, wanted))
}

/// Puts the wanted tool sets, if any, in place of those that the arguments name.
pub fn with_tools(mut words: Vec<String>, wanted: &Wanted) -> Vec<String> {
    let Some(sets) = &wanted.tools else {
        return words;
    };
    words.retain(|word| !word.starts_with("--tools="));
    if let Some(flag) = words.iter().position(|word| word == TOOLS) {
        words.drain(flag..words.len().min(flag + 2));
    }
    words.extend([TOOLS.to_owned(), sets.clone()]);
    words
}

/// Whether `init` sets the entry's command. An entry with a URL is the user's choice of remote MCP.
pub fn needs_command(wanted: &Wanted, entry: &Value) -> bool {
    !is_remote(entry) && (wanted.launcher.is_chosen || !starts_shim(entry))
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
