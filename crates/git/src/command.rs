//! Starts git. Each constructor is one rule for the environment that git sees.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Output, Stdio};

/// Inside a git hook, these name the files of the checkout that is committing.
const HOOK_VARIABLES: [&str; 4] = [
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_WORK_TREE",
    "GIT_LITERAL_PATHSPECS",
];

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    NotRun(#[from] io::Error),
    #[error("{}", .complaint.as_deref().unwrap_or("git failed"))]
    Exited {
        code: Option<i32>,
        /// The first line of its standard error.
        complaint: Option<String>,
    },
}

/// One run of git.
#[must_use]
pub struct Git(Command);

impl Git {
    /// Sees what the user's own git would. A commit hook needs that, because `git commit -a`
    /// stages in another index and names it in the environment.
    pub fn inheriting() -> Self {
        Self(Command::new("git"))
    }

    /// Works on the checkout at `root`, even inside a hook of another, and stays off the network.
    pub fn in_checkout(root: &Path) -> Self {
        let mut git = Self::inheriting().in_directory(root);
        for name in HOOK_VARIABLES {
            git.0.env_remove(name);
        }
        // A partial clone would otherwise fetch each commit that it lacks.
        git.0.env("GIT_NO_LAZY_FETCH", "1");
        git
    }

    /// Like [`Self::in_checkout`], but it does not refresh the index or start a file monitor.
    pub fn reading(directory: &Path) -> Self {
        Self::in_checkout(directory)
            .arg("--no-optional-locks")
            .args(&["-c", "core.fsmonitor=false"])
    }

    /// Sees the hooks that git's files configure. Gemini CLI's shell turns them off by variables.
    pub fn with_configured_hooks() -> Self {
        let mut git = Self::inheriting();
        for (name, value) in std::env::vars_os() {
            let is_key = name.to_string_lossy().starts_with("GIT_CONFIG_KEY_");
            if is_key && value.eq_ignore_ascii_case("core.hooksPath") {
                // The keys are numbered, so one can be renamed but not left out.
                git.0.env(name, "leasehold.unused");
            }
        }
        git
    }

    /// Sees only these variables.
    pub fn isolated(variables: &[(&str, OsString)]) -> Self {
        let mut git = Self::inheriting();
        git.0.env_clear().envs(variables.iter().cloned());
        git
    }

    pub fn in_directory(mut self, directory: &Path) -> Self {
        self.0.current_dir(directory);
        self
    }

    pub fn with_variable(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.0.arg(argument);
        self
    }

    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.0.args(arguments);
        self
    }

    /// Waits for git, and returns its standard output.
    pub fn run(self) -> Result<String, Failure> {
        self.run_with("")
    }

    /// Like [`Self::run`], with `input` on git's standard input.
    pub fn run_with(self, input: &str) -> Result<String, Failure> {
        Ok(String::from_utf8_lossy(&self.run_for_bytes(input)?).into_owned())
    }

    /// Like [`Self::run_with`], for output that need not be text.
    pub fn run_for_bytes(mut self, input: &str) -> Result<Vec<u8>, Failure> {
        if input.is_empty() {
            return stdout_of(self.0.stdin(Stdio::null()).output()?);
        }
        let mut child = self
            .0
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let stdin = child.stdin.take();
        // Git may fill its output pipe before it has read all its input, so a thread writes that.
        let output = std::thread::scope(|scope| {
            if let Some(mut stdin) = stdin {
                scope.spawn(move || stdin.write_all(input.as_bytes()));
            }
            child.wait_with_output()
        })?;
        stdout_of(output)
    }
}

fn stdout_of(output: Output) -> Result<Vec<u8>, Failure> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    Err(Failure::Exited {
        code: output.status.code(),
        complaint: stderr.lines().next().map(str::to_owned),
    })
}
