//! From a hook's standard input to an [`Event`].

use std::collections::HashSet;
use std::path::PathBuf;

use leasehold_api::catalogue;
use leasehold_api::outcome::quoted;
use serde_json::{Map, Value};

use super::{Event, Kind, patch};
use crate::{Editor, SERVER, text};

const EDIT_TOOLS: [&str; 8] = [
    "Edit",
    "MultiEdit",
    "Write",
    "NotebookEdit",
    "Delete",
    "write_file",
    "replace",
    "apply_patch",
];
const SHELL_TOOLS: [&str; 4] = ["Bash", "PowerShell", "Shell", "run_shell_command"];
const PATH_FIELDS: [&str; 3] = ["file_path", "notebook_path", "path"];

pub fn read(installed_for: Editor, stdin: &[u8]) -> Result<Event, String> {
    // A stray byte in a file's content must not hide the file's name.
    let json = text::decode(stdin).map_or_else(
        || String::from_utf8_lossy(stdin).into_owned(),
        |(json, _)| json,
    );
    let json = json.trim_start_matches('\u{feff}');
    let not_a_payload = |cause: &str| {
        format!(
            "the hook's input is not a JSON object ({cause}); {} sends one on stdin",
            installed_for.title()
        )
    };
    let payload: Value = serde_json::from_str(json)
        .or_else(|_| serde_json::from_str(&text::without_lone_surrogates(json)))
        .map_err(|error| not_a_payload(&error.to_string()))?;
    if !payload.is_object() {
        return Err(not_a_payload("it is another kind of value"));
    }
    let subagent = field(&payload, &["agent_id", "subagent_id"]);
    Ok(Event {
        editor: if payload.get("cursor_version").is_some() {
            Editor::Cursor
        } else {
            installed_for
        },
        cwd: field(&payload, &["cwd"])
            .or_else(|| payload["workspace_roots"][0].as_str())
            .map(folder),
        conversation: field(&payload, &["conversation_id", "session_id"]).map(str::to_owned),
        subagent: subagent.map(str::to_owned),
        kind: kind(&payload, subagent.is_some())?,
    })
}

fn kind(payload: &Value, in_subagent: bool) -> Result<Kind, String> {
    let tool = field(payload, &["tool_name"]).unwrap_or_default();
    let is_among = |tools: &[&str]| tools.iter().any(|known| known.eq_ignore_ascii_case(tool));
    let event = field(payload, &["hook_event_name"]).unwrap_or("PreToolUse");
    Ok(match event.to_ascii_lowercase().as_str() {
        "pretooluse" | "beforetool" => match own_tool(payload, tool) {
            Some(tool) => Kind::ToolCall {
                tool: tool.to_owned(),
                arguments: arguments(&payload["tool_input"]),
                call_id: field(payload, &["tool_use_id"]).map(str::to_owned),
            },
            None if is_among(&EDIT_TOOLS) => Kind::Edit(edited(tool, &payload["tool_input"])?),
            None => Kind::Other,
        },
        "posttooluse" | "posttoolusefailure" | "aftertool" if is_among(&SHELL_TOOLS) => Kind::Work,
        "stop" | "stopfailure" | "interrupt" | "afteragent" => Kind::TurnEnd,
        // Without an id, this would end the turn of a parent that is still at work.
        "subagentstop" if in_subagent => Kind::TurnEnd,
        "sessionend" => Kind::SessionEnd,
        _ => Kind::Other,
    })
}

/// The bare name of a tool of Leasehold's MCP server.
fn own_tool<'a>(payload: &'a Value, tool: &'a str) -> Option<&'a str> {
    if let Some(server) = field(&payload["mcp_context"], &["server_name"]) {
        return field(&payload["mcp_context"], &["tool_name"]).filter(|_| server == SERVER);
    }
    // Cursor does not say whose tool it is.
    if let Some(bare) = tool.strip_prefix("MCP:") {
        return catalogue::tools()
            .any(|known| known.name == bare)
            .then_some(bare);
    }
    let between = |separator| {
        tool.strip_prefix("mcp")?
            .strip_prefix(separator)?
            .strip_prefix(SERVER)?
            .strip_prefix(separator)
    };
    between("__").or_else(|| between("_"))
}

/// A tool's input is an object, or the JSON text of one.
fn arguments(input: &Value) -> Map<String, Value> {
    match input {
        Value::Object(fields) => fields.clone(),
        Value::String(json) => serde_json::from_str(json).unwrap_or_default(),
        _ => Map::new(),
    }
}

fn edited(tool: &str, input: &Value) -> Result<Vec<String>, String> {
    let parsed = input
        .as_str()
        .and_then(|json| serde_json::from_str::<Value>(json).ok());
    let input = parsed.as_ref().unwrap_or(input);
    let mut paths: Vec<&str> = PATH_FIELDS
        .iter()
        .filter_map(|name| input[name].as_str())
        .collect();
    if tool.eq_ignore_ascii_case("apply_patch") {
        let places = [
            input,
            &input["command"],
            &input["command"][1],
            &input["input"],
            &input["patch"],
        ];
        paths.extend(
            places
                .into_iter()
                .filter_map(Value::as_str)
                .flat_map(patch::paths),
        );
    }
    let mut seen = HashSet::new();
    paths.retain(|path| !path.trim().is_empty() && seen.insert(*path));
    if paths.is_empty() {
        return Err(format!(
            "the input of {} names no file, so none can be claimed",
            quoted(tool)
        ));
    }
    Ok(paths.into_iter().map(str::to_owned).collect())
}

/// The first of these fields that holds any text.
fn field<'a>(object: &'a Value, names: &[&str]) -> Option<&'a str> {
    names
        .iter()
        .filter_map(|name| object[name].as_str())
        .find(|text| !text.trim().is_empty())
}

/// Cursor on Windows writes its roots as URL paths: `/c:/shop`.
fn folder(path: &str) -> PathBuf {
    match path.as_bytes() {
        [b'/', drive, b':', b'/', ..] if drive.is_ascii_alphabetic() => path[1..].into(),
        _ => path.into(),
    }
}
