//! The plugin for OpenCode, which is Leasehold's own file from top to bottom.

use serde::{Deserialize, Serialize};

use super::files::Stripped;
use super::launcher::Launcher;
use super::{Scope, Wanted, server_entry};
use crate::editors::Editor;

const TEMPLATE: &str = include_str!("../../opencode/leasehold.js");
const SETUP_LINE: &str = "const SETUP = ";

/// The one line of the plugin that differs between set-ups.
#[derive(Serialize, Deserialize)]
struct Commands {
    command: Vec<String>,
    hook: Vec<String>,
    mcp: Option<Vec<String>>,
}

fn commands(text: &str) -> Option<Commands> {
    let line = text
        .lines()
        .find_map(|line| line.strip_prefix(SETUP_LINE))?;
    serde_json::from_str(line.strip_suffix(';')?).ok()
}

/// None unless the text is Leasehold's plugin.
pub fn launcher(text: &str) -> Option<Launcher> {
    Launcher::of(commands(text)?.command)
}

pub fn write(text: &str, editor: Editor, wanted: &Wanted) -> Result<String, String> {
    if !text.trim().is_empty() && !text.contains(SETUP_LINE) {
        return Err("it is not the plugin that `leasehold init` writes".to_owned());
    }
    let present = commands(text).and_then(|present| present.mcp);
    let mcp = server_entry::with_tools(present.unwrap_or(vec!["mcp".to_owned()]), wanted);
    let commands = Commands {
        command: wanted.launcher.words(),
        hook: wanted.scope.hook_words(editor),
        mcp: (wanted.scope == Scope::Project).then_some(mcp),
    };
    let json = serde_json::to_string(&commands).map_err(|error| error.to_string())?;
    let setup = format!("{SETUP_LINE}{json};");
    let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let lines = TEMPLATE.lines().map(|line| {
        if line.starts_with(SETUP_LINE) {
            &setup
        } else {
            line
        }
    });
    Ok(lines.flat_map(|line| [line, end]).collect())
}

pub fn strip(text: &str) -> Stripped {
    let is_bare = text.contains(SETUP_LINE);
    Stripped {
        text: if is_bare { "" } else { text }.to_owned(),
        is_bare,
    }
}
