//! What the tests share.

mod acting;
mod certificate;
mod editor;
mod lab;
mod proxy;
mod sandbox;
mod shim;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

pub use certificate::Certificate;
pub use editor::{Conversation, commit, write};
pub use lab::Daemon;
pub use proxy::Proxy;
use rustix::process::{Pid, Signal};
pub use sandbox::{Finished, Sandbox};
pub use serde_json::{Value, json};
pub use shim::Shim;

pub const TRANSPORTS: [&str; 2] = ["websocket", "http"];
/// Only ends a test that hangs. No test measures speed.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Objects match by subset, arrays element by element, and `"*"` matches anything.
pub fn matches(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (_, Value::String(any)) if any == "*" => true,
        (Value::Object(actual), Value::Object(expected)) => {
            expected.iter().all(|(key, expected)| {
                actual
                    .get(key)
                    .is_some_and(|actual| matches(actual, expected))
            })
        }
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len()
                && actual
                    .iter()
                    .zip(expected)
                    .all(|(actual, expected)| matches(actual, expected))
        }
        _ => actual == expected,
    }
}

pub trait Expect: Sized {
    fn is(self, expected: Value) -> Value;

    #[track_caller]
    fn has_status(self, status: &str) -> Value {
        self.is(json!({"status": status}))
    }

    #[track_caller]
    fn ok(self) -> Value {
        self.has_status("ok")
    }
}

impl Expect for Value {
    #[track_caller]
    fn is(self, expected: Value) -> Value {
        assert!(
            matches(&self, &expected),
            "\nexpected {expected}\n     got {self}\n"
        );
        self
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(
            started.elapsed() < PATIENCE,
            "it never happened that {what}"
        );
        sleep(Duration::from_millis(20));
    }
}

/// Whether this line succeeds, which looks for the system's programs that a test needs. `.ci/run`
/// installs those, so there a test is never skipped.
pub fn has_programs(probe: &str) -> bool {
    let found = Command::new("sh").args(["-c", probe]).output();
    let has_them = found.is_ok_and(|found| found.status.success());
    if !has_them {
        assert!(std::env::var_os("CI").is_none(), "this fails: {probe}");
        // The harness would hide `eprintln!` from a test that passes.
        let _ = writeln!(std::io::stderr(), "SKIPPED, since this fails: {probe}");
    }
    has_them
}

pub fn has_terminal() -> bool {
    has_programs("script -qec true /dev/null")
}

pub fn free_port() -> u16 {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

pub fn await_port(port: u16) {
    eventually("the port is open", || {
        std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
}

/// Without one the test is skipped, except in CI.
pub fn chromium() -> Option<String> {
    let named = std::env::var("CHROMIUM")
        .ok()
        .filter(|path| !path.is_empty());
    let probe = "command -v chromium || command -v chromium-browser || command -v google-chrome";
    let found = || {
        let path = Command::new("sh")
            .args(["-c", probe])
            .output()
            .unwrap()
            .stdout;
        String::from_utf8(path).unwrap().trim().to_owned()
    };
    named.or_else(|| has_programs(probe).then(found))
}

/// A Python that has the packages of `tests/requirements.txt`, which are installed on first use.
pub fn python() -> Option<&'static Path> {
    static PYTHON: OnceLock<Option<PathBuf>> = OnceLock::new();
    let install = || {
        let (folder, wanted) = (
            shared_home().join("venv"),
            repository_root().join("tests/requirements.txt"),
        );
        let script = r#"cmp -s "$2" "$1/ready" || { python3 -m venv --clear "$1" &&
            "$1/bin/pip" install -q --disable-pip-version-check -r "$2" && cp "$2" "$1/ready"; }"#;
        Finished::of(
            Command::new("sh")
                .args(["-c", script, "sh"])
                .args([&folder, &wanted]),
        )
        .exits(0);
        folder.join("bin/python")
    };
    PYTHON
        .get_or_init(|| has_programs("python3 -c 'import ensurepip'").then(install))
        .as_deref()
}

pub fn millis(time: &Value) -> u64 {
    leasehold_api::time::parse(time.as_str().unwrap()).unwrap()
}

pub fn signal(pid: u32, signal: Signal) {
    rustix::process::kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

pub fn is_alive(pid: u32) -> bool {
    let state = Command::new("ps")
        .args(["-o", "stat=", "-p", &pid.to_string()])
        .output()
        .unwrap()
        .stdout;
    state
        .trim_ascii()
        .first()
        .is_some_and(|state| *state != b'Z')
}

pub fn git(directory: &Path, arguments: &[&str]) -> String {
    let mut git = Command::new("git");
    git.current_dir(directory)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .env_remove("GIT_DIR")
        .env_remove("GIT_INDEX_FILE");
    let output = git
        .args([
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
        ])
        .args(arguments)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "git {arguments:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

pub fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().flatten() {
        let to = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &to)
        } else {
            fs::copy(entry.path(), to).unwrap();
        }
    }
}

pub fn repository_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A home folder that has workerd installed, once for all tests.
pub fn shared_home() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR"))
}

pub fn workerd() -> &'static Path {
    static BINARY: OnceLock<PathBuf> = OnceLock::new();
    BINARY.get_or_init(|| leasehold_runtime::workerd::ensure(shared_home()).unwrap())
}

/// Installs the JavaScript clients, if they are missing.
pub fn node_modules() {
    static DONE: OnceLock<()> = OnceLock::new();
    DONE.get_or_init(|| {
        if !repository_root()
            .join("node_modules/@modelcontextprotocol/server-everything")
            .exists()
        {
            let status = Command::new("npm")
                .current_dir(repository_root())
                .args(["ci", "--no-audit", "--no-fund"])
                .status();
            assert!(status.unwrap().success(), "npm ci failed");
        }
    });
}
