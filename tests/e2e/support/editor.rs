//! An editor's side of the hooks: Claude Code's payloads, from one conversation or subagent.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::{Finished, Sandbox, Shim, Value, json};

#[derive(Clone)]
pub struct Conversation<'a> {
    pub(super) sandbox: &'a Sandbox,
    pub(super) cwd: PathBuf,
    id: &'a str,
    subagent: Option<&'a str>,
}

impl Sandbox {
    pub fn hook(&self, editor: &str, payload: &Value) -> Finished {
        let file = tempfile::NamedTempFile::new_in(&self.base).unwrap();
        serde_json::to_writer(&file, payload).unwrap();
        Finished::of(
            self.command(&["hook", editor])
                .stdin(File::open(file.path()).unwrap()),
        )
        .exits(0)
    }

    pub fn conversation<'a>(&'a self, cwd: &Path, id: &'a str) -> Conversation<'a> {
        Conversation {
            sandbox: self,
            cwd: cwd.to_owned(),
            id,
            subagent: None,
        }
    }

    /// A clone of the checkout's `origin`, which is made on first use.
    pub fn clone_as(&self, name: &str) -> PathBuf {
        if !self.base.join("origin.git").exists() {
            super::git(&self.base, &["clone", "-q", "--bare", "shop", "origin.git"]);
            super::git(
                &self.base.join("origin.git"),
                &["remote", "remove", "origin"],
            );
        }
        super::git(&self.base, &["clone", "-q", "origin.git", name]);
        self.base.join(name)
    }

    pub fn worktree(&self, branch: &str) -> PathBuf {
        super::git(
            &self.checkout,
            &[
                "worktree",
                "add",
                "-q",
                "-b",
                branch,
                &format!("../{branch}"),
            ],
        );
        self.base.join(branch)
    }

    pub fn cli_in(&self, directory: &Path, arguments: &[&str]) -> Finished {
        Finished::of(self.command(arguments).current_dir(directory))
    }
}

impl<'a> Conversation<'a> {
    pub fn subagent(&self, id: &'a str) -> Self {
        Self {
            subagent: Some(id),
            ..self.clone()
        }
    }

    /// The hook's JSON answer; null if it printed nothing.
    pub fn send(&self, event: &str, tool: &str, input: Value) -> Value {
        let payload = json!({
            "session_id": self.id, "agent_id": self.subagent, "cwd": self.cwd, "hook_event_name": event,
            "tool_name": tool, "tool_input": input,
        });
        serde_json::from_str(&self.sandbox.hook("claude", &payload).stdout).unwrap_or_default()
    }

    pub fn edit(&self, file: &str) -> Value {
        self.send(
            "PreToolUse",
            "Edit",
            json!({"file_path": self.cwd.join(file)}),
        )
    }

    #[track_caller]
    pub fn may_edit(&self, file: &str) {
        assert_eq!(self.edit(file), Value::Null);
    }

    /// The reason that the model is given.
    #[track_caller]
    pub fn is_stopped(&self, file: &str) -> String {
        let answer = self.edit(file)["hookSpecificOutput"].clone();
        assert_eq!(answer["permissionDecision"], "deny", "{answer}");
        answer["permissionDecisionReason"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// An MCP call, after the hook that announces it.
    pub fn call(&self, shim: &mut Shim, tool: &str, arguments: Value) -> Value {
        assert_eq!(
            self.send(
                "PreToolUse",
                &format!("mcp__leasehold__{tool}"),
                arguments.clone()
            ),
            Value::Null
        );
        shim.call(tool, arguments)
    }

    pub fn end_turn(&self) {
        self.send(
            if self.subagent.is_some() {
                "SubagentStop"
            } else {
                "Stop"
            },
            "",
            Value::Null,
        );
    }
}

/// Writes a file, with its folder.
pub fn write(checkout: &Path, file: &str, text: &str) {
    std::fs::create_dir_all(checkout.join(file).parent().unwrap()).unwrap();
    std::fs::write(checkout.join(file), text).unwrap();
}

/// Writes and commits a file, and returns the commit.
pub fn commit(checkout: &Path, file: &str, text: &str) -> String {
    write(checkout, file, text);
    super::git(checkout, &["add", "-A"]);
    super::git(checkout, &["commit", "-q", "-m", "Edit"]);
    super::git(checkout, &["rev-parse", "HEAD"])
}
