//! The demo's scenes on uncommitted work. Its agents only edit and run git, between the real hooks.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use leasehold_api::{Outcome, Status};
use leasehold_client::server::unavailable;
use serde_json::{Value, json};
use tokio::process::Command;

use super::{Step, scene};
use crate::output::Output;

const CART: &str = "cart.py";
const SETTINGS: &str = "project = \"demo-shop\"\nbranches = \"inform\"\n";
const GIT_SETTINGS: &str = "[user]\nname = demo\nemail = demo@example.invalid\n";

/// Where the programs run. Nothing of the user's own git or Leasehold reaches them.
struct Stage<'a> {
    scratch: &'a Path,
    url: &'a str,
    key: &'a str,
    output: Output,
}

/// A conversation in an editor that speaks Claude Code's hooks.
struct Conversation<'a> {
    stage: &'a Stage<'a>,
    name: &'static str,
    checkout: PathBuf,
}

struct Told {
    status: Status,
    text: String,
}

fn cart(total: &str) -> String {
    format!("def total(items):\n    return {total}\n")
}

fn expect(holds: bool, what: &str) -> Result<(), Outcome> {
    holds
        .then_some(())
        .ok_or_else(|| unavailable(format!("the demo expected {what}")))
}

pub async fn play(scratch: &Path, url: &str, key: &str, output: Output) -> Result<(), Outcome> {
    if which::which("git").is_err() {
        output.say("\nScenes 1 to 3 need git, which was not found.");
        return Ok(());
    }
    let stage = Stage {
        scratch,
        url,
        key,
        output,
    };
    let shop = stage.repository().await?;
    let in_checkout = |name, checkout: &Path| Conversation {
        stage: &stage,
        name,
        checkout: checkout.to_owned(),
    };
    let (ada, bo) = (in_checkout("ada", &shop), in_checkout("bo", &shop));
    let discounted = "sum(items) * 0.9";
    let has_discount =
        || fs::read_to_string(shop.join(CART)).is_ok_and(|text| text.contains(discounted));

    scene(
        output,
        "1. They share a checkout. bo's `git reset --hard` would wipe ada's work, so it is stopped.",
    );
    ada.edit(discounted).await?;
    bo.run("git reset --hard").await?;
    expect(has_discount(), "the reset to be stopped")?;

    scene(
        output,
        "2. ada's turn ends, and now the reset runs. Her work was saved, and comes back.",
    );
    ada.hook("Stop", "", &Value::Null).await?;
    bo.run("git reset --hard").await?;
    expect(!has_discount(), "the reset to run")?;
    bo.hook("Stop", "", &Value::Null).await?;
    ada.announce("starts her next turn");
    ada.hook("UserPromptSubmit", "", &Value::Null).await?;
    ada.run(&format!("leasehold restore {CART}")).await?;
    expect(has_discount(), "the work to be restored")?;

    scene(
        output,
        "3. bo moves to a worktree, and changes the same line. It hears of the conflict at once.",
    );
    stage
        .run(&shop, "git worktree add -q -b tax ../tax")
        .await?;
    let bo = in_checkout("bo", &scratch.join("tax"));
    let told = bo.edit("sum(items) * 1.2").await?;
    expect(told.contains("CONFLICT"), "news of the conflict")
}

impl Stage<'_> {
    async fn repository(&self) -> Result<PathBuf, Outcome> {
        let shop = self.scratch.join("shop");
        fs::create_dir(&shop)
            .and_then(|()| fs::write(self.scratch.join("gitconfig"), GIT_SETTINGS))
            .and_then(|()| fs::write(shop.join(".leasehold.toml"), SETTINGS))
            .and_then(|()| fs::write(shop.join(CART), cart("sum(items)")))
            .map_err(unavailable)?;
        for line in [
            "git init -q",
            "git symbolic-ref HEAD refs/heads/main",
            "git add -A",
            "git commit -qm Start",
        ] {
            self.run(&shop, line).await?;
        }
        Ok(shop)
    }

    fn command(&self, directory: &Path, line: &str) -> Result<Command, Outcome> {
        let mut words = line.split(' ');
        let mut command = match words.next() {
            Some("leasehold") => Command::new(std::env::current_exe().map_err(unavailable)?),
            program => Command::new(program.unwrap_or_default()),
        };
        let is_the_users = |name: &OsStr| {
            let prefixes = [
                "LEASEHOLD_",
                "BRIDGE_",
                "GIT_",
                "CLAUDE",
                "CODEX_",
                "GEMINI_",
                "CURSOR_",
            ];
            prefixes
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
        };
        command
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| !is_the_users(name)))
            .envs([("LEASEHOLD_URL", self.url), ("LEASEHOLD_KEY", self.key)])
            .env("LEASEHOLD_HOME", self.scratch)
            .env("GIT_CONFIG_GLOBAL", self.scratch.join("gitconfig"))
            .env("GIT_CONFIG_NOSYSTEM", "1");
        command
            .args(words)
            .current_dir(directory)
            .stdin(Stdio::null())
            .kill_on_drop(true);
        Ok(command)
    }

    async fn run(&self, directory: &Path, line: &str) -> Result<String, Outcome> {
        stdout_of(self.command(directory, line)?).await
    }
}

async fn stdout_of(mut command: Command) -> Result<String, Outcome> {
    let ran = command.output().await.map_err(unavailable)?;
    let complaint = String::from_utf8_lossy(&ran.stderr);
    expect(
        ran.status.success(),
        &format!("a command to work: {}", complaint.trim()),
    )?;
    Ok(String::from_utf8_lossy(&ran.stdout).into_owned())
}

impl Conversation<'_> {
    /// Returns what the agent is told afterwards.
    async fn edit(&self, total: &str) -> Result<String, Outcome> {
        self.announce(&format!("edits {CART}: return {total}"));
        let file = self.checkout.join(CART);
        let input = json!({ "file_path": file });
        let before = self.hook("PreToolUse", "Edit", &input).await?;
        expect(before.status == Status::Ok, "an edit to be allowed")?;
        fs::write(&file, cart(total)).map_err(unavailable)?;
        Ok(self.hook("PostToolUse", "Edit", &input).await?.text)
    }

    /// Runs a command, unless its hook refuses it.
    async fn run(&self, line: &str) -> Result<(), Outcome> {
        self.announce(line);
        let input = json!({ "command": line });
        if self.hook("PreToolUse", "Bash", &input).await?.status == Status::Ok {
            let printed = self.stage.run(&self.checkout, line).await?;
            self.tell("shell", Status::Ok, &printed);
            self.hook("PostToolUse", "Bash", &input).await?;
        }
        Ok(())
    }

    /// The payload and the answer are the editor's formats.
    async fn hook(&self, event: &str, tool: &str, input: &Value) -> Result<Told, Outcome> {
        let payload = json!({
            "session_id": self.name, "cwd": self.checkout, "hook_event_name": event,
            "tool_name": tool, "tool_input": input,
        });
        let file = self.stage.scratch.join("payload.json");
        let payload = fs::write(&file, payload.to_string()).and_then(|()| File::open(&file));
        let mut hook = self
            .stage
            .command(&self.checkout, "leasehold hook claude")?;
        hook.env("LEASEHOLD_AGENT", self.name)
            .stdin(payload.map_err(unavailable)?);
        let answer: Value = serde_json::from_str(&stdout_of(hook).await?).unwrap_or_default();
        let answer = &answer["hookSpecificOutput"];
        Ok(match answer["permissionDecisionReason"].as_str() {
            Some(reason) => self.tell("hook", Status::Conflict, reason),
            None => self.tell(
                "hook",
                Status::Ok,
                answer["additionalContext"].as_str().unwrap_or_default(),
            ),
        })
    }

    fn announce(&self, deed: &str) {
        self.stage.output.say(&format!("{:>5} > {deed}", self.name));
    }

    fn tell(&self, tool: &str, status: Status, text: &str) -> Told {
        let result = Outcome::failure(status, text);
        if !text.is_empty() {
            Step {
                agent: self.name,
                tool,
                result: &result,
            }
            .show(self.stage.output, text);
        }
        Told {
            status,
            text: text.to_owned(),
        }
    }
}
