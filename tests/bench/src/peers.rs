//! Scratch servers of Tirith and etcd, each with its default, durable settings.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::clients;
use crate::load::held_path;

/// A process that ends when this is dropped.
pub struct Process(pub Child);

impl Process {
    pub fn spawn(mut command: Command) -> Result<Self> {
        let started = command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        let program = command.get_program().display();
        Ok(Self(started.with_context(|| {
            format!("could not start {program}; docs/performance.md says how to install it")
        })?))
    }

    async fn listening(command: Command, port: u16) -> Result<Self> {
        let process = Self::spawn(command)?;
        for _ in 0..1_000 {
            if TcpStream::connect(("127.0.0.1", port)).is_ok() {
                return Ok(process);
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        bail!("a peer did not listen on port {port}")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The program that a variable names, else the one on PATH.
fn program(variable: &str) -> Command {
    Command::new(env::var_os(variable).unwrap_or_else(|| variable.to_lowercase().into()))
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

pub async fn etcd(folder: &Path) -> Result<(Process, u16)> {
    let (port, mut etcd) = (free_port()?, program("ETCD"));
    let (client, peer) = (
        format!("http://127.0.0.1:{port}"),
        format!("http://127.0.0.1:{}", free_port()?),
    );
    etcd.arg("--data-dir")
        .arg(folder.join("etcd"))
        .arg(format!("--initial-cluster=default={peer}"));
    etcd.args([
        "--listen-client-urls",
        &client,
        "--advertise-client-urls",
        &client,
    ]);
    etcd.args([
        "--listen-peer-urls",
        &peer,
        "--initial-advertise-peer-urls",
        &peer,
    ]);
    Ok((Process::listening(etcd, port).await?, port))
}

pub async fn tirith_shim(root: &Path, agent: &str) -> Result<clients::Stdio> {
    let mut shim = program("TIRITH");
    shim.current_dir(root).args(["stdio", "--root"]).arg(root);
    clients::Stdio::start(shim, agent).await
}

/// A daemon in which `held` leases are held. Claiming so many one by one would take minutes, so one
/// is claimed, and copied in its state file.
pub async fn tirith(root: &Path, held: usize) -> Result<Process> {
    let daemon = tirith_daemon(root).await?;
    if held == 0 {
        return Ok(daemon);
    }
    let claim = json!({"paths": ["first"], "reason": "edit", "ttl_secs": 3_600});
    tirith_shim(root, "holder")
        .await?
        .call("claim", claim)
        .await?;
    drop(daemon);
    let file = root.join(".tirith/runtime/claims.json");
    let first = serde_json::from_slice::<Value>(&fs::read(&file)?)?[0].take();
    let copy = |number: usize| {
        let mut lease = first.clone();
        lease["id"] = format!("00000000-0000-4000-8000-{number:012}").into();
        lease["owner"] = format!("holder{}", number % 100).into();
        lease["paths"] = json!([held_path(number)]);
        lease
    };
    fs::write(file, Value::from_iter((0..held).map(copy)).to_string())?;
    tirith_daemon(root).await
}

async fn tirith_daemon(root: &Path) -> Result<Process> {
    let (port, mut serve, address) = (
        free_port()?,
        program("TIRITH"),
        root.join(".tirith/runtime/daemon.json"),
    );
    let _ = fs::remove_file(&address);
    serve
        .args(["serve", "--bind", &format!("127.0.0.1:{port}"), "--root"])
        .arg(root);
    let daemon = Process::listening(serve, port).await?;
    // A shim that does not find this file starts a daemon of its own.
    tokio::time::timeout(Duration::from_secs(10), async {
        while !address.exists() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await?;
    Ok(daemon)
}
