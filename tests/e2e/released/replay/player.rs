//! Runs a script's steps in a sandbox. `tests/fixtures/README.md` lists them.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use regex_lite::{Captures, Regex};

use super::{Setup, fixture};
use crate::support::*;

pub struct Player {
    // The processes come first, so that they have ended before the sandbox stops its server.
    shim: Option<Shim>,
    daemons: HashMap<String, Daemon>,
    pub sandbox: Sandbox,
    setup: Setup,
    /// The results that steps have named.
    saved: Value,
    /// The request ids of the calls that wait.
    begun: HashMap<String, u64>,
    reference: Regex,
}

impl Player {
    pub fn start(setup: &Setup) -> Self {
        let mut sandbox = Sandbox::new();
        commit(
            &sandbox.checkout,
            ".leasehold.toml",
            "project = \"acme/shop\"\n",
        );
        sandbox.binary = setup.server.clone();
        let mut daemons = HashMap::new();
        if setup.server == setup.client && setup.server == setup.relay {
            sandbox.info();
        } else {
            // No other binary replaces a server that runs in the foreground.
            daemons.insert(
                "server".into(),
                Daemon::start(&mut sandbox.command(&["serve"])),
            );
        }
        let saved = json!({
            "url": sandbox.url(),
            "agent_key": sandbox.agent_key(),
            "root_key": sandbox.local().root_secret().unwrap(),
        });
        let mut player = Self {
            shim: None,
            daemons,
            sandbox,
            setup: setup.clone(),
            saved,
            begun: HashMap::new(),
            reference: Regex::new(r"<<([\w.]+)>>").unwrap(),
        };
        player.install(&setup.client);
        player
    }

    /// Makes `binary` the one that shims and shell commands run.
    fn install(&mut self, binary: &Path) {
        let folder = self.sandbox.base.join("bin");
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder).unwrap();
        std::os::unix::fs::symlink(binary, folder.join("leasehold")).unwrap();
        self.sandbox.binary = binary.to_owned();
    }

    /// Returns what is to be recorded, if the step has an answer.
    pub fn step(&mut self, step: &str) -> Option<Value> {
        let step = self.fill_in(step);
        let (name, step) = match word(&step) {
            (name, rest) if rest.starts_with("= ") => (name, &rest[2..]),
            _ => ("last", step.as_str()),
        };
        let answer = self.run(name, step)?;
        self.saved[name] = result_of(&answer).clone();
        Some(answer)
    }

    /// A reference that leads nowhere gives `null`, so that the later steps still run.
    fn fill_in(&self, step: &str) -> String {
        let value = |found: &Captures| match self
            .saved
            .pointer(&format!("/{}", found[1].replace('.', "/")))
        {
            Some(Value::String(text)) => text.clone(),
            Some(value) => value.to_string(),
            None => "null".to_owned(),
        };
        self.reference.replace_all(step, value).into_owned()
    }

    fn run(&mut self, name: &str, step: &str) -> Option<Value> {
        let (verb, rest) = word(step);
        match verb {
            "tool" => {
                let (tool, arguments) = word(rest);
                let params = json!({"name": tool, "arguments": parse(arguments)});
                let reply = self.shim().request("tools/call", params);
                return Some(reply.get("result").unwrap_or(&reply["error"]).clone());
            }
            "mcp" => {
                let (method, params) = word(rest);
                return Some(readable(self.shim().request(method, parse(params))));
            }
            "hello" => return Some(Shim::spawn(&mut self.shell(rest)).initialize()),
            "names" => {
                let listing = Shim::start(&mut self.shell(rest)).request("tools/list", json!({}));
                let tools = listing["result"]["tools"].as_array().into_iter().flatten();
                let names: Vec<&str> = tools.filter_map(|tool| tool["name"].as_str()).collect();
                return Some(json!({"names": names.join(" ")}));
            }
            "begin" => return Some(self.begin(name, rest)),
            "finish" => {
                let id = self.begun[rest];
                return Some(self.shim().next_where(|reply| reply["id"] == id)["result"].clone());
            }
            "http" => return Some(self.http(rest)),
            "$" => return Some(self.output(rest)),
            "until" => return Some(self.until(name, rest)),
            "!" => {
                Finished::of(&mut self.shell(rest)).exits(0);
            }
            "shim" => self.shim = Some(Shim::start(&mut self.shell(rest))),
            "start" => self.start_daemon(name, rest),
            "kill" => {
                self.daemons.remove(rest).expect("it was started");
            }
            "keep" => self.keep(rest),
            "upgrade" => self.upgrade(),
            _ => panic!("no such step: {step}"),
        }
        None
    }

    fn shell(&self, line: &str) -> Command {
        let folder = self.sandbox.base.join("bin");
        let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
        let mut shell = self.sandbox.program("sh");
        shell.args(["-c", line]).env("PATH", path).envs([
            ("LEASEHOLD_AGENT", "ana"),
            ("LEASEHOLD_TRANSPORT", self.setup.transport),
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_AUTHOR_NAME", "test"),
            ("GIT_AUTHOR_EMAIL", "test@example.invalid"),
            ("GIT_COMMITTER_NAME", "test"),
            ("GIT_COMMITTER_EMAIL", "test@example.invalid"),
        ]);
        shell
    }

    fn shim(&mut self) -> &mut Shim {
        if self.shim.is_none() {
            self.shim = Some(Shim::start(
                &mut self.shell("exec leasehold mcp --tools all"),
            ));
        }
        self.shim.as_mut().unwrap()
    }

    /// Starts a call that waits, and returns its first progress notification.
    fn begin(&mut self, name: &str, call: &str) -> Value {
        let (tool, arguments) = word(call);
        let meta = json!({"progressToken": name});
        let params = json!({"name": tool, "arguments": parse(arguments), "_meta": meta});
        let id = self.shim().send("tools/call", params);
        self.begun.insert(name.to_owned(), id);
        let is_progress = |message: &Value| message["params"]["progressToken"] == name;
        self.shim().next_where(is_progress)["params"].clone()
    }

    fn http(&self, request: &str) -> Value {
        let (key, request) = word(request);
        let (method, request) = word(request);
        let (path, body) = word(request);
        let bearer = format!("Bearer {key}");
        let headers = [("authorization", bearer.as_str())];
        let (code, body) = self
            .sandbox
            .request(method, path, &headers, body.as_bytes());
        json!({"code": code, "body": readable(body)})
    }

    fn output(&self, line: &str) -> Value {
        let finished = Finished::of(&mut self.shell(line));
        let mut answer = json!({"exit": finished.code});
        for (stream, text) in [("stdout", finished.stdout), ("stderr", finished.stderr)] {
            if let Ok(json @ Value::Object(_)) = serde_json::from_str(&text) {
                answer[stream] = json;
            } else if !text.is_empty() {
                answer[stream] = text.into();
            }
        }
        answer
    }

    /// Repeats a step until its result matches a pattern, and returns the last answer.
    fn until(&mut self, name: &str, rest: &str) -> Value {
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        let pattern = values.next().unwrap().unwrap();
        let step = rest[values.byte_offset()..].trim();
        let mut answer = Value::Null;
        eventually(&format!("`{step}` gave {pattern}"), || {
            answer = self.run(name, step).unwrap();
            matches(result_of(&answer), &pattern)
        });
        answer
    }

    fn start_daemon(&mut self, name: &str, arguments: &str) {
        let mut command = self.sandbox.program(&self.setup.relay);
        let daemon = Daemon::start(command.args(arguments.split(' ')));
        self.saved[name] = daemon.first.clone();
        self.daemons.insert(name.to_owned(), daemon);
    }

    /// Puts the file that the release wrote in place of the one just written.
    fn keep(&self, file: &str) {
        let (written, kept) = (self.sandbox.base.join(file), fixture("recorded").join(file));
        if self.setup.is_recording {
            fs::write(&kept, fs::read(&written).unwrap()).unwrap();
        }
        fs::copy(kept, written).unwrap();
    }

    /// Running shims and relays stay, as they do when a user upgrades.
    fn upgrade(&mut self) {
        let before = self.sandbox.info()["runtime_pid"].clone();
        if self.setup.upgrade == self.setup.server {
            self.sandbox.kill_server();
        }
        self.setup = Setup::only(&self.setup.upgrade);
        self.install(&self.setup.client.clone());
        let after = self.sandbox.info()["runtime_pid"].clone();
        assert_ne!(before, after, "the newer binary replaces the server");
    }
}

/// The first word, and what follows it.
fn word(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, ""))
}

fn parse(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_else(|error| panic!("{json}: {error}"))
}

/// The part of an answer that references and `until` look into.
fn result_of(answer: &Value) -> &Value {
    let parts = ["structuredContent", "stdout", "body", "result"];
    parts
        .iter()
        .find_map(|part| answer.get(part))
        .unwrap_or(answer)
}

/// Files a listing's tools by name, so that a new tool is one added field.
fn readable(mut reply: Value) -> Value {
    if let Some(tools) = reply.pointer_mut("/result/tools") {
        let listed = tools.as_array().unwrap();
        let named = |tool: &Value| (tool["name"].as_str().unwrap().to_owned(), tool.clone());
        let by_name: serde_json::Map<_, _> = listed.iter().map(named).collect();
        assert_eq!(by_name.len(), listed.len(), "a tool is listed twice");
        *tools = by_name.into();
    }
    if let Some(fields) = reply.as_object_mut()
        && fields.contains_key("jsonrpc")
    {
        fields.remove("id");
    }
    reply
}
