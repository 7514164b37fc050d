//! One user's machine: a home folder, a checkout, and whatever server gets started in them.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use leasehold_api::key::{Identity, Role};
use leasehold_runtime::Local;
use rustix::process::Signal;
use tempfile::TempDir;

use super::{Shim, Value, eventually, git, json, repository_root, shared_home, signal, workerd};

pub struct Sandbox {
    pub base: PathBuf,
    pub home: PathBuf,
    pub checkout: PathBuf,
    /// The `leasehold` that commands run: this build, unless a test sets another.
    pub binary: PathBuf,
    /// The URL and the key of another machine's server, if it uses one.
    server: Option<(String, String)>,
    _folder: TempDir,
}

pub struct Finished {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code, code,
            "\nstdout: {}\nstderr: {}",
            self.stdout, self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("\nstdout: {}\nstderr: {}", self.stdout, self.stderr))
    }
}

impl Sandbox {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let base = folder.path().canonicalize().unwrap();
        let sandbox = Self {
            home: base.join("home"),
            checkout: base.join("shop"),
            binary: env!("CARGO_BIN_EXE_leasehold").into(),
            base,
            server: None,
            _folder: folder,
        };
        sandbox.repository("shop");
        sandbox
    }

    /// Makes this a machine that uses another's server.
    pub fn using(mut self, url: &str, key: &str) -> Self {
        self.server = Some((url.to_owned(), key.to_owned()));
        self
    }

    /// A sandbox whose server can be made to fail, with [`Sandbox::arm`].
    pub fn with_faults() -> Self {
        let sandbox = Self::new();
        workerd();
        let wrapper =
            fs::read_to_string(repository_root().join("tests/fixtures/faults.js")).unwrap();
        sandbox
            .local()
            .wrapped_in("faults.js", &wrapper)
            .ensure()
            .unwrap();
        sandbox
    }

    /// Arms a fault, and returns the wrapper's counters.
    pub fn arm(&self, kind: &str, count: u32) -> Value {
        self.post(&format!("/fault/{kind}/{count}"), &[], b"").1
    }

    pub fn repository(&self, name: &str) -> PathBuf {
        let path = self.base.join(name);
        fs::create_dir_all(&path).unwrap();
        git(&path, &["init", "-q", "-b", "main"]);
        git(&path, &["commit", "-q", "--allow-empty", "-m", "Start"]);
        path
    }

    pub fn local(&self) -> Local {
        Local::new(shared_home()).in_folder(&self.home.join("local"))
    }

    /// Any program, with this sandbox's environment.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars().filter(|(name, _)| {
            ["LEASEHOLD_", "BRIDGE_", "CLAUDE_", "CODEX_", "GEMINI_"]
                .iter()
                .any(|prefix| name.starts_with(prefix))
        }) {
            command.env_remove(name);
        }
        if let Some((url, key)) = &self.server {
            command.env("LEASEHOLD_URL", url).env("LEASEHOLD_KEY", key);
        }
        command
            .current_dir(&self.checkout)
            .env("LEASEHOLD_HOME", &self.home)
            .env("LEASEHOLD_WORKERD", workerd())
            .stdin(Stdio::null());
        command
    }

    /// A `PATH` on which `leasehold` is this sandbox's.
    pub fn path(&self) -> String {
        let folder = self.binary.parent().unwrap().display();
        format!("{folder}:{}", std::env::var("PATH").unwrap())
    }

    /// A shell's line, with a terminal for its output. See [`super::has_terminal`].
    pub fn at_terminal(&self, line: &str) -> Command {
        let mut script = self.program("script");
        script
            .args(["-qec", line, "/dev/null"])
            .env("PATH", self.path());
        script.envs([("SHELL", "/bin/sh"), ("TERM", "xterm")]);
        // Under `CI`, colour would be on for any terminal.
        script.env_remove("CI").env_remove("NO_COLOR");
        script
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(&self.binary);
        command.args(arguments);
        command
    }

    pub fn cli(&self, arguments: &[&str]) -> Finished {
        Finished::of(&mut self.command(arguments))
    }

    /// A tool call in a process of its own.
    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        self.cli(&["call", tool, &arguments.to_string()]).json()
    }

    pub fn shim(&self) -> Shim {
        self.shim_with(&[])
    }

    pub fn shim_with(&self, variables: &[(&str, &str)]) -> Shim {
        Shim::start(self.command(&["mcp"]).envs(variables.iter().copied()))
    }

    pub fn shim_over(&self, transport: &str) -> Shim {
        self.shim_with(&[("LEASEHOLD_TRANSPORT", transport)])
    }

    /// Starts the server if need be.
    pub fn info(&self) -> Value {
        self.cli(&["info", "--json"]).exits(0).json()
    }

    pub fn url(&self) -> String {
        self.local().find().unwrap().map_or_else(
            || self.info()["url"].as_str().unwrap().to_owned(),
            |running| running.url(),
        )
    }

    pub fn agent_key(&self) -> String {
        self.url();
        self.local().agent_key().unwrap()
    }

    /// Another key of the same tenant.
    pub fn second_key(&self, name: &str) -> String {
        Identity::named(name, Role::Agent).sign(&self.local().root_secret().unwrap())
    }

    /// Runs `leasehold admin` with the root secret.
    #[track_caller]
    pub fn admin(&self, arguments: &[&str]) -> Value {
        self.cli(&[&["admin"], arguments, &["--json"]].concat())
            .exits(0)
            .json()
    }

    /// A stored key: its id, and its text.
    pub fn key(&self, tenant: &str, name: &str, role: &str, more: &[&str]) -> (String, String) {
        let made = self.admin(
            &[
                &[
                    "key", "create", "--tenant", tenant, "--name", name, "--role", role,
                ],
                more,
            ]
            .concat(),
        );
        (
            made["id"].as_str().unwrap().to_owned(),
            made["key"].as_str().unwrap().to_owned(),
        )
    }

    pub fn with_key(&self, key: &str, method: &str, path: &str, body: &Value) -> (u16, Value) {
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        self.request(
            method,
            path,
            &[("authorization", &format!("Bearer {key}"))],
            body.as_bytes(),
        )
    }

    /// Everything that the objects of one class have on disk.
    pub fn stored(&self, class: &str) -> Vec<String> {
        let files = fs::read_dir(self.home.join("local/data").join(class))
            .into_iter()
            .flatten()
            .flatten();
        files
            .filter(|file| file.file_name().len() > 60)
            .map(|file| {
                String::from_utf8_lossy(&fs::read(file.path()).unwrap_or_default()).into_owned()
            })
            .collect()
    }

    /// `kill -9`. Returns once the process is gone.
    pub fn kill_server(&self) {
        let pid = self.info()["runtime_pid"].as_u64().unwrap() as u32;
        signal(pid, Signal::KILL);
        eventually("the server is gone", || {
            self.local()
                .find()
                .unwrap()
                .is_none_or(|running| running.pid != pid)
        });
    }

    pub fn waiters(&self) -> Vec<Value> {
        self.call(
            "claims_list",
            json!({"agent": "observer", "all": true, "limit": 200}),
        )["waiters"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    }

    #[track_caller]
    pub fn await_waiters(&self, count: usize) {
        eventually(&format!("{count} claims wait"), || {
            self.waiters()
                .iter()
                .filter(|waiter| waiter["kept"] != true)
                .count()
                == count
        });
    }

    /// The HTTP status, and the body as JSON.
    pub fn request(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> (u16, Value) {
        let agent: ureq::Agent = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .build()
            .into();
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(self.url() + path);
        let request = headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        let mut response = if method == "GET" {
            agent.run(request.body(()).unwrap())
        } else {
            agent.run(request.body(body).unwrap())
        }
        .unwrap();
        let text = response.body_mut().read_to_string().unwrap();
        (
            response.status().as_u16(),
            serde_json::from_str(&text).unwrap_or(Value::String(text)),
        )
    }

    pub fn post(&self, path: &str, headers: &[(&str, &str)], body: &[u8]) -> (u16, Value) {
        self.request("POST", path, headers, body)
    }

    pub fn server_log(&self) -> String {
        fs::read_to_string(self.local().log_file()).unwrap_or_default()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let _ = self.local().stop();
        if std::thread::panicking() {
            eprintln!("workerd's log:\n{}", self.server_log());
        }
    }
}
