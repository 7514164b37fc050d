//! The Claude Code plugin and its Agent Skill, which `cargo xtask docs` writes into the repository.

use leasehold_api::VERSION;
use leasehold_client::checkout::OnBranches;
use serde_json::json;

use super::{Scope, Wanted};
use crate::editors::{self, SERVER, claude};

const DESCRIPTION: &str =
    "Leases on files and locks, so that agents that work side by side do not overwrite each other";
const SKILL_USE: &str = "Use before changing files in a project that has .leasehold.toml, and when Leasehold stops an edit or a commit.";
const SKILL_COMMANDS: &str = "Without the MCP tools, use the shell: `leasehold claim PATH... --reason TEXT`, `leasehold renew`, \
    `leasehold release` and `leasehold claims`. Exit code 1 is a conflict. `leasehold doctor` checks the set-up.";

/// One skill serves every project, so it has the steps of each mode, and then what they share.
fn instructions_for_both_modes() -> String {
    let texts = [OnBranches::Inform, OnBranches::Block].map(editors::instructions);
    let [inform, block] = [0, 1].map(|at| Vec::from_iter(texts[at].split("\n\n")));
    let (shared, inform): (Vec<_>, Vec<_>) =
        inform.into_iter().partition(|part| block.contains(part));
    let block: Vec<_> = block
        .into_iter()
        .filter(|part| !shared.contains(part))
        .collect();
    let sections = [
        ("If `.leasehold.toml` has `branches = \"inform\"`", inform),
        ("Otherwise", block),
        ("In both cases", shared),
    ];
    sections
        .map(|(title, parts)| format!("## {title}\n\n{}", parts.join("\n\n")))
        .join("\n\n")
}

/// Each file's path from the repository's root, and its text.
pub fn plugin_files() -> Result<Vec<(&'static str, String)>, String> {
    let wanted = Wanted {
        scope: Scope::Plugin,
        ..Wanted::default()
    };
    let editor = claude::EDITOR;
    let author = json!({"name": "Leasehold"});
    let manifest =
        json!({"name": SERVER, "version": VERSION, "description": DESCRIPTION, "author": author});
    let marketplace = json!({
        "name": SERVER,
        "description": DESCRIPTION,
        "owner": author,
        "plugins": [{"name": SERVER, "source": "./claude-plugin", "description": DESCRIPTION}],
    });
    let instructions = instructions_for_both_modes();
    let skill = format!(
        "---\nname: {SERVER}\ndescription: {DESCRIPTION}. {SKILL_USE}\n---\n\n{instructions}\n\n{SKILL_COMMANDS}\n"
    );
    let mut files = vec![
        (
            ".claude-plugin/marketplace.json",
            format!("{marketplace:#}\n"),
        ),
        (
            "claude-plugin/.claude-plugin/plugin.json",
            format!("{manifest:#}\n"),
        ),
        ("claude-plugin/skills/leasehold/SKILL.md", skill),
    ];
    for file in editor.files {
        let path = if file.has_hooks {
            "claude-plugin/hooks/hooks.json"
        } else {
            "claude-plugin/.mcp.json"
        };
        files.push((path, super::json::add("", editor, file, &wanted)?));
    }
    Ok(files)
}
