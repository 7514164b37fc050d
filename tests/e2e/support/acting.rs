//! A conversation that really edits files and runs commands, between the hooks round them.

use super::{Conversation, Finished, Value, json, write};

/// What the hooks round a command said to the model.
pub struct Ran {
    pub is_refused: bool,
    pub said: String,
}

fn said(answer: &Value) -> String {
    let output = &answer["hookSpecificOutput"];
    let text = output["additionalContext"].as_str();
    let text = text.or(output["permissionDecisionReason"].as_str());
    text.unwrap_or_default().to_owned()
}

impl Ran {
    fn of(answer: &Value) -> Self {
        Self {
            is_refused: answer["hookSpecificOutput"]["permissionDecision"] == "deny",
            said: said(answer),
        }
    }
}

impl Conversation<'_> {
    pub fn writes_file(&self, file: &str, text: &str) -> Ran {
        let mut ran = Ran::of(&self.edit(file));
        if !ran.is_refused {
            write(&self.cwd, file, text);
            let input = json!({"file_path": self.cwd.join(file)});
            ran.said += &said(&self.send("PostToolUse", "Edit", input));
        }
        ran
    }

    pub fn begins_line(&self, line: &str) -> Ran {
        Ran::of(&self.send("PreToolUse", "Bash", json!({"command": line})))
    }

    /// Runs a line with no hook before it, and then the hook after it.
    pub fn finishes_line(&self, line: &str) -> String {
        let mut shell = self.sandbox.program("sh");
        shell.current_dir(&self.cwd).args(["-c", line]);
        shell.env("GIT_CONFIG_GLOBAL", "/dev/null");
        for role in ["AUTHOR", "COMMITTER"] {
            shell.env(format!("GIT_{role}_NAME"), "test");
            shell.env(format!("GIT_{role}_EMAIL"), "test@example.invalid");
        }
        let event = match Finished::of(&mut shell).code {
            0 => "PostToolUse",
            _ => "PostToolUseFailure",
        };
        said(&self.send(event, "Bash", json!({"command": line})))
    }

    pub fn runs_line(&self, line: &str) -> Ran {
        let mut ran = self.begins_line(line);
        if !ran.is_refused {
            ran.said += &self.finishes_line(line);
        }
        ran
    }

    /// The news that is waiting for it.
    pub fn hears(&self) -> String {
        self.runs_line("true").said
    }
}
