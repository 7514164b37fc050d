//! Simulated devices and relays, as processes of the real binary.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use super::{Sandbox, Value, eventually, json};

/// A background process. Dropping it is `kill -9`.
pub struct Daemon {
    pub process: Child,
    /// The first line that it printed.
    pub first: Value,
}

impl Daemon {
    pub fn start(command: &mut Command) -> Self {
        let mut process = command
            .arg("--json")
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let first = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
        std::thread::spawn(move || lines.count());
        Self { process, first }
    }

    pub fn url(&self) -> &str {
        self.first["url"].as_str().unwrap()
    }

    /// Talks to a simulated device as someone else on its network would.
    pub fn ask(&self, method: &str, mut params: Value) -> Value {
        let mut stream = TcpStream::connect(self.url().trim_start_matches("tcp://")).unwrap();
        params["agent"] = "outsider".into();
        writeln!(
            stream,
            "{}",
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        )
        .unwrap();
        let mut replies = BufReader::new(stream)
            .lines()
            .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        replies.find(|reply| reply["id"] == 1).unwrap()["result"].clone()
    }

    pub fn is_busy(&self) -> bool {
        self.ask("who", json!({}))["holder"]
            .as_str()
            .is_some_and(|holder| !holder.is_empty())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Sandbox {
    pub fn device(&self, model: &str, id: &str, more: &[&str]) -> Daemon {
        Daemon::start(
            self.command(&["device", "simulate", model, "--id", id])
                .args(more),
        )
    }

    pub fn relay_command(&self, state: &str, devices: &[&Daemon]) -> Command {
        let mut command = self.command(&["relay", "--no-discovery", "--state"]);
        command
            .arg(self.base.join(state))
            .args(devices.iter().flat_map(|device| ["--device", device.url()]));
        command
    }

    /// Returns once the devices are online.
    pub fn relay(&self, devices: &[&Daemon], more: &[&str]) -> Daemon {
        let relay = Daemon::start(self.relay_command("relay.json", devices).args(more));
        self.await_online(devices.len());
        relay
    }

    /// A relay of these resources. Their commands run in the sandbox's base folder.
    pub fn relay_command_of(&self, name: &str, resources: &str) -> Command {
        let file = self.base.join(format!("{name}.toml"));
        std::fs::write(&file, resources).unwrap();
        let mut command = self.relay_command(&format!("{name}.json"), &[]);
        command.arg("--config").arg(file);
        command
    }

    /// Returns once its one resource is online.
    pub fn relay_of(&self, resource: &str, more: &[&str]) -> Daemon {
        let relay = Daemon::start(self.relay_command_of("relay", resource).args(more));
        self.await_online(1);
        relay
    }

    pub fn devices(&self) -> Vec<Value> {
        self.call("bmahs_devices", json!({"agent": "observer"}))["devices"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    }

    #[track_caller]
    pub fn await_online(&self, count: usize) {
        eventually(&format!("{count} devices are online"), || {
            self.devices()
                .iter()
                .filter(|device| device["online"] == true)
                .count()
                == count
        });
    }
}
