//! From a hook's standard input to an [`Event`].
//!
//! Editors run each other's hooks and borrow each other's words. So a payload is read in its
//! sender's dialect first, and then in every other.

use std::collections::HashSet;
use std::iter;
use std::path::PathBuf;

use leasehold_api::text::quoted;
use leasehold_client::encoding;
use serde_json::{Map, Value};

use super::{Event, Kind, ShellCommand, patch};
use crate::editors::{Dialect, Editor, Fields, Moment, Pointer, Words, claude};

/// Where the input of a patch tool may have the patch. The empty pointer is the input itself.
const PATCH_PLACES: [Pointer; 6] = [
    "",
    "/command",
    "/command/1",
    "/input",
    "/patch",
    "/patchText",
];
/// Where the input of a shell tool may name the folder that it runs in.
const DIRECTORY_FIELDS: Words = &["dir_path", "workdir", "working_directory", "cwd"];
const BACKGROUND_FIELDS: Words = &["run_in_background", "is_background"];

pub fn read(installed_for: Editor, stdin: &[u8]) -> Result<Event, String> {
    let json = parse(stdin).map_err(|cause| {
        let title = installed_for.title;
        format!("the hook's input is not a JSON object ({cause}); {title} sends one on stdin")
    })?;
    let is_marked = |editor: &Editor| {
        editor
            .dialect
            .marker
            .is_some_and(|marker| json.pointer(marker).is_some())
    };
    let sender = Editor::all()
        .find(is_marked)
        .filter(|_| installed_for == claude::EDITOR)
        .unwrap_or(installed_for);
    let payload = Payload { json, sender };
    Ok(Event {
        editor: sender,
        cwd: payload.text(|fields| fields.directory).map(folder),
        conversation: payload
            .text(|fields| fields.conversation)
            .map(str::to_owned),
        subagent: payload.text(|fields| fields.subagent).map(str::to_owned),
        kind: payload.kind()?,
        follows_failure: payload.moment() == Some(Moment::AfterFailure),
    })
}

fn parse(stdin: &[u8]) -> Result<Value, String> {
    let text = match encoding::decode(stdin) {
        Some((text, _)) => text,
        // A stray byte in a file's content must not hide the file's name.
        None => String::from_utf8_lossy(stdin).into_owned(),
    };
    let text = text.trim_start_matches('\u{feff}');
    let json: Value = serde_json::from_str(text)
        .or_else(|_| serde_json::from_str(&encoding::without_lone_surrogates(text)))
        .map_err(|error| error.to_string())?;
    if !json.is_object() {
        return Err("it is another kind of value".to_owned());
    }
    Ok(json)
}

struct Payload {
    json: Value,
    sender: Editor,
}

impl Payload {
    fn dialects(&self) -> impl Iterator<Item = &Dialect> {
        iter::once(&self.sender)
            .chain(Editor::ALL)
            .map(|editor| &editor.dialect)
    }

    /// The first text in any of the places where a dialect has this field.
    fn text(&self, field: fn(&Fields) -> &'static [Pointer]) -> Option<&str> {
        self.dialects()
            .flat_map(|dialect| field(&dialect.fields))
            .filter_map(|pointer| self.json.pointer(pointer)?.as_str())
            .find(|text| !text.trim().is_empty())
    }

    fn tool(&self) -> &str {
        self.text(|fields| fields.tool).unwrap_or_default()
    }

    fn tool_is_among(&self, tools: fn(&Dialect) -> Words) -> bool {
        let tool = self.tool();
        self.dialects()
            .flat_map(tools)
            .any(|known| known.eq_ignore_ascii_case(tool))
    }

    fn input(&self) -> &Value {
        self.dialects()
            .find_map(|dialect| self.json.pointer(dialect.fields.input))
            .unwrap_or(&Value::Null)
    }

    /// A payload that names no event is taken to come before a tool.
    fn moment(&self) -> Option<Moment> {
        let Some(event) = self.text(|fields| fields.event) else {
            return Some(Moment::BeforeTool);
        };
        self.dialects()
            .flat_map(|dialect| dialect.events)
            .find(|(name, _)| name.eq_ignore_ascii_case(event))
            .map(|(_, moment)| *moment)
    }

    fn kind(&self) -> Result<Kind, String> {
        if (self.sender.dialect.is_interrupt)(&self.json) {
            return Ok(Kind::TurnEnd);
        }
        Ok(match self.moment() {
            Some(Moment::TurnStart) => Kind::TurnStart,
            Some(Moment::BeforeTool) => self.before_tool()?,
            Some(Moment::AfterTool | Moment::AfterFailure) if self.is_shell() => {
                Kind::Work(self.shell_command())
            }
            Some(Moment::AfterTool) if self.is_edit() => {
                self.edited_files().map_or(Kind::Other, Kind::Edited)
            }
            Some(Moment::TurnEnd) => Kind::TurnEnd,
            // Without the subagent's id, this would end the turn of a parent that is still at work.
            Some(Moment::SubagentEnd) if self.text(|fields| fields.subagent).is_some() => {
                Kind::TurnEnd
            }
            Some(Moment::SessionEnd) => Kind::SessionEnd,
            _ => Kind::Other,
        })
    }

    fn before_tool(&self) -> Result<Kind, String> {
        let own_tool = self
            .dialects()
            .find_map(|dialect| (dialect.own_tool)(&self.json, self.tool()));
        if let Some(tool) = own_tool {
            return Ok(Kind::ToolCall {
                tool: tool.to_owned(),
                arguments: arguments(self.input()),
                call_id: self.text(|fields| fields.call_id).map(str::to_owned),
            });
        }
        if self.is_edit() {
            return Ok(Kind::Edit(self.edited_files()?));
        }
        if self.is_shell() {
            return Ok(Kind::Shell(self.shell_command()));
        }
        Ok(Kind::Other)
    }

    fn is_edit(&self) -> bool {
        self.tool_is_among(|dialect| dialect.edit_tools) || self.is_patch()
    }

    fn is_shell(&self) -> bool {
        self.tool_is_among(|dialect| dialect.shell_tools)
    }

    fn shell_command(&self) -> ShellCommand {
        let input = arguments(self.input());
        let text = |name: &str| input.get(name)?.as_str().filter(|text| !text.is_empty());
        let cwd = self.text(|fields| fields.directory).map(folder);
        let directory = DIRECTORY_FIELDS.iter().find_map(|name| text(name));
        let is_posix = if cfg!(windows) {
            self.sender.dialect.has_bash_on_windows && self.tool().eq_ignore_ascii_case("bash")
        } else {
            !self.tool().eq_ignore_ascii_case("powershell")
        };
        ShellCommand {
            text: text("command").unwrap_or_default().to_owned(),
            call_id: self.text(|fields| fields.call_id).map(str::to_owned),
            directory: directory.map(|named| cwd.unwrap_or_default().join(folder(named))),
            is_posix,
            is_background: (BACKGROUND_FIELDS.iter())
                .any(|name| input.get(*name) == Some(&Value::Bool(true)))
                || self
                    .json
                    .get("tool_response")
                    .is_some_and(|it| it["backgroundTaskId"].is_string()),
        }
    }

    fn is_patch(&self) -> bool {
        self.tool_is_among(|dialect| dialect.patch_tools)
    }

    fn edited_files(&self) -> Result<Vec<String>, String> {
        let parsed: Option<Value> = self
            .input()
            .as_str()
            .and_then(|json| serde_json::from_str(json).ok());
        let input = parsed.as_ref().unwrap_or(self.input());
        let edits = iter::once(input).chain(input["replacements"].as_array().into_iter().flatten());
        let mut paths: Vec<&str> = edits
            .flat_map(|edit| {
                let names = self.dialects().flat_map(|dialect| dialect.path_fields);
                names.filter_map(move |name| edit[name].as_str())
            })
            .collect();
        // Copilot can send a patch under the name of its edit tool.
        if self.is_patch() || paths.is_empty() {
            let patches = PATCH_PLACES
                .iter()
                .filter_map(|place| input.pointer(place)?.as_str());
            paths.extend(patches.flat_map(patch::paths));
        }
        let mut seen = HashSet::new();
        paths.retain(|path| !path.trim().is_empty() && seen.insert(*path));
        if paths.is_empty() {
            let tool = quoted(self.tool());
            return Err(format!(
                "the input of {tool} names no file, so none can be claimed"
            ));
        }
        let directory = self.text(|fields| fields.directory).map(folder);
        Ok(match self.sender.dialect.correct_path.zip(directory) {
            Some((correct, directory)) => paths
                .into_iter()
                .flat_map(|path| correct(&directory, self.tool(), path))
                .collect(),
            None => paths.into_iter().map(str::to_owned).collect(),
        })
    }
}

/// A tool's input is an object, or the JSON text of one.
fn arguments(input: &Value) -> Map<String, Value> {
    match input {
        Value::Object(fields) => fields.clone(),
        Value::String(json) => serde_json::from_str(json).unwrap_or_default(),
        _ => Map::new(),
    }
}

/// On Windows, an editor may write a folder as the path of a URL: `/c:/shop`.
fn folder(path: &str) -> PathBuf {
    match path.as_bytes() {
        [b'/', drive, b':', b'/', ..] if drive.is_ascii_alphabetic() => path[1..].into(),
        _ => path.into(),
    }
}
