//! A scratch Leasehold: its own home folder, checkout and workerd.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use leasehold_runtime::{Local, Running, workerd};
use serde_json::Value;
use tempfile::TempDir;

use crate::clients::Socket;
use crate::load::{FILES, work_path};

/// Beside this program, so on the disk of the build: the system's temporary folder may be in memory.
pub fn scratch() -> Result<TempDir> {
    Ok(TempDir::new_in(build_folder()?)?)
}

fn build_folder() -> Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name(""))
}

pub fn git(directory: &Path, arguments: &[&str]) -> Result<String> {
    let mut git = Command::new("git");
    git.current_dir(directory)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .env("GIT_EDITOR", "true");
    let output = git
        .args([
            "-c",
            "user.name=bench",
            "-c",
            "user.email=bench@example.invalid",
        ])
        .args(arguments)
        .output()?;
    ensure!(
        output.status.success(),
        "git {arguments:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// A git checkout with the files that the load generator claims.
pub fn checkout(folder: &Path, clients: usize) -> Result<PathBuf> {
    let root = folder.join("checkout");
    for file in (0..clients * FILES).map(|number| root.join(work_path(number / FILES, number))) {
        fs::create_dir_all(file.with_file_name(""))?;
        fs::write(file, "fn main() {}\n")?;
    }
    for step in [
        &["init", "-q", "-b", "main"][..],
        &["add", "-A"],
        &["commit", "-q", "-m", "Start"],
    ] {
        git(&root, step)?;
    }
    Ok(root)
}

pub struct Server {
    pub running: Running,
    local: Local,
    binary: PathBuf,
    pub folder: TempDir,
}

impl Server {
    pub fn start() -> Result<Self> {
        Self::start_with(|local| local)
    }

    /// Answers [`Server::probe`].
    pub fn probed() -> Result<Self> {
        Self::start_with(|local| local.wrapped_in("probe.js", include_str!("../probe.js")))
    }

    pub fn floor() -> Result<Self> {
        Self::start_with(|local| local.wrapped_in("floor.js", include_str!("../floor.js")))
    }

    fn start_with(wrap: impl FnOnce(Local) -> Local) -> Result<Self> {
        let (folder, shared_home) = (scratch()?, build_folder()?.with_file_name("tmp"));
        let local = wrap(Local::new(&shared_home).in_folder(&folder.path().join("home/local")));
        Ok(Self {
            binary: local.install()?,
            running: local.ensure()?,
            local,
            folder,
        })
    }

    pub fn agent_key(&self) -> Result<String> {
        Ok(self.local.agent_key()?)
    }

    pub fn relay_key(&self) -> Result<String> {
        use leasehold_api::key::{Identity, Role};
        Ok(Identity::named("relay", Role::Relay).sign(&self.local.root_secret()?))
    }

    pub async fn socket(&self, project: &str, agent: &str) -> Result<Socket> {
        self.socket_with(&self.agent_key()?, project, agent).await
    }

    pub async fn socket_with(&self, key: &str, project: &str, agent: &str) -> Result<Socket> {
        let url = format!("{}/v1/projects/{project}/socket", self.running.url());
        Socket::open(&url, key, agent).await
    }

    /// Makes a tenant and returns a key of it. Its rate is counted, but never reached.
    pub fn tenant_key(&self) -> Result<String> {
        let admin = |line: &str| {
            let arguments = Vec::from_iter(line.split(' '));
            let output = self.command(self.folder.path(), &arguments)?.output()?;
            ensure!(output.status.success(), "`{line}` failed: {output:?}");
            Ok(serde_json::from_slice::<Value>(&output.stdout)?)
        };
        admin("admin tenant create acme --calls-per-minute 1000000000 --json")?;
        let made = admin("admin key create --tenant acme --name ci --role agent --json")?;
        Ok(made["key"].as_str().context("no key was made")?.to_owned())
    }

    /// Moves the clocks of a probed server and of these clients on.
    pub async fn skip(&self, time: Duration, clients: &mut [Socket]) -> Result<()> {
        let url = format!("{}/probe?skip={}", self.running.url(), time.as_millis());
        Socket::open(&url, "", "").await?.frame().await?;
        for client in clients {
            client.clock_ahead += time;
        }
        Ok(())
    }

    /// `rows` written, SQL `statements`, objects `constructed`, and `wasm_bytes`.
    pub async fn probe(&self, field: &str) -> Result<f64> {
        let counts: Value = Socket::open(&format!("{}/probe", self.running.url()), "", "")
            .await?
            .frame()
            .await?;
        counts[field]
            .as_f64()
            .ok_or_else(|| anyhow::anyhow!("the probe has no {field}: {counts}"))
    }

    /// The `leasehold` binary, as a user of this server and of the project `bench` runs it.
    pub fn command(&self, directory: &Path, arguments: &[&str]) -> Result<Command> {
        let binary = build_folder()?.join(format!("leasehold{}", env::consts::EXE_SUFFIX));
        Ok(self.command_of(&binary, directory, arguments))
    }

    /// Like [`Self::command`], with a home folder for this directory alone, as on another machine.
    pub fn command_from_afar(&self, directory: &Path, arguments: &[&str]) -> Result<Command> {
        let mut command = self.command(directory, arguments)?;
        command
            .env("LEASEHOLD_HOME", directory.with_extension("home"))
            .env("LEASEHOLD_URL", self.running.url())
            .env("LEASEHOLD_KEY", self.agent_key()?);
        Ok(command)
    }

    /// Like [`Self::command`], with another build of `leasehold`.
    pub fn command_of(&self, binary: &Path, directory: &Path, arguments: &[&str]) -> Command {
        let mut command = Command::new(binary);
        for (name, _) in env::vars().filter(|(name, _)| name.starts_with("LEASEHOLD_")) {
            command.env_remove(name);
        }
        command
            .env("LEASEHOLD_HOME", self.folder.path().join("home"))
            .env("LEASEHOLD_PROJECT", "bench");
        command
            .env(workerd::VARIABLE, &self.binary)
            .current_dir(directory)
            .args(arguments)
            .stdin(Stdio::null());
        command
    }

    /// MB that the projects take on disk.
    pub fn stored(&self) -> Result<f64> {
        let files = fs::read_dir(self.folder.path().join("home/local/data/projects"))?;
        Ok(files
            .flatten()
            .filter_map(|file| file.metadata().ok())
            .map(|meta| meta.len())
            .sum::<u64>() as f64
            / 1e6)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.local.stop();
    }
}
