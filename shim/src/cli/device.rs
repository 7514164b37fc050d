//! `leasehold device`: one device from a shell, and simulated ones.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use clap::{Args, Subcommand, ValueEnum};
use leasehold_api::devices::{Occupancy, results};
use leasehold_api::{Invalid, Outcome};
use leasehold_relay::simulate::{self, Confirm, Kind, Protocol};
use serde_json::{Value, json};

use super::output::Output;
use super::{call_once, read_json};
use crate::server::unavailable;
use crate::settings::Settings;
use crate::signals;

#[derive(Subcommand)]
pub enum Command {
    /// Run an action, taking a lease if the device needs one
    Call {
        /// Its id or exact name
        device: String,
        /// As `describe` lists it
        action: String,
        /// Its arguments as a JSON object
        #[arg(value_name = "JSON", default_value = "{}")]
        args: String,
        /// Queue this long if it is busy
        #[arg(long, value_name = "SECS")]
        wait: Option<u64>,
    },
    /// Ask a device for its actions
    Describe {
        /// Its id or exact name
        device: String,
    },
    /// Lease devices, all or nothing
    Occupy {
        /// Ids or exact names
        #[arg(required_unless_present = "kind")]
        devices: Vec<String>,
        /// Any free device of this type
        #[arg(long = "type", value_name = "TYPE")]
        kind: Option<String>,
        /// Lease length [default: 120]
        #[arg(long, value_name = "SECS")]
        ttl: Option<u64>,
        /// Queue this long if one is busy
        #[arg(long, value_name = "SECS")]
        wait: Option<u64>,
    },
    /// Free a device; with no name, all of yours
    Release {
        /// Its id or exact name
        device: Option<String>,
    },
    /// Save a device's screen as a JPEG
    Screenshot {
        /// Its id or exact name
        device: String,
        /// The file to write
        file: PathBuf,
    },
    /// Run simulated devices, and print their addresses
    Simulate(Simulation),
}

#[derive(Args)]
pub struct Simulation {
    /// A phone has a screen, events and an action that needs confirming
    #[arg(value_enum, default_value_t = Model::Light)]
    model: Model,
    /// [default: sim-light or sim-phone]
    #[arg(long)]
    id: Option<String>,
    /// The display name [default: the id]
    #[arg(long)]
    name: Option<String>,
    /// Port 0 is any free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    /// Run this many, with numbered ids
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=2_000))]
    count: u16,
    /// The wire form
    #[arg(long, default_value = "1.2", value_parser = ["1.0", "1.1", "1.2"])]
    protocol: String,
    /// Take commands from anyone, with no token
    #[arg(long)]
    last_wins: bool,
    /// Announce by multicast
    #[arg(long)]
    announce: bool,
    /// Refuse each confirmation, in place of giving it after a second
    #[arg(long)]
    deny: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Model {
    Light,
    Phone,
}

pub async fn run(settings: Settings, command: Command, output: Output) -> Result<i32, Outcome> {
    let mut file = None;
    let (tool, arguments): (&str, Value) = match command {
        Command::Simulate(simulation) => return run_simulation(simulation, output).await,
        Command::Call {
            device,
            action,
            args,
            wait,
        } => (
            "bmahs_call",
            json!({"device": device, "action": action, "args": read_json(&args)?, "wait_secs": wait}),
        ),
        Command::Describe { device } => ("bmahs_describe", json!({"device": device})),
        Command::Occupy {
            devices,
            kind,
            ttl,
            wait,
        } => (
            "bmahs_occupy",
            json!({"devices": devices, "type": kind, "ttl": ttl, "wait_secs": wait}),
        ),
        Command::Release { device } => ("bmahs_release", json!({"device": device})),
        Command::Screenshot { device, file: path } => {
            file = Some(path);
            ("bmahs_screenshot", json!({"device": device}))
        }
    };
    let mut outcome = call_once(settings, tool, arguments).await?;
    if let Some((path, Value::String(image))) = file.zip(outcome.0.shift_remove(results::IMAGE)) {
        let bytes = base64::engine::general_purpose::STANDARD
            .decode(image)
            .map_err(unavailable)?;
        std::fs::write(&path, bytes).map_err(|error| {
            Invalid::new(
                "FILE",
                format!("{} cannot be written ({error})", path.display()),
            )
        })?;
        outcome = outcome.with("saved_to", path.display().to_string());
    }
    Ok(output.result(tool, &outcome))
}

/// Every page of the list, as one result.
pub async fn list(
    settings: Settings,
    kind: Option<String>,
    refresh: bool,
) -> Result<Outcome, Outcome> {
    if refresh {
        call_once(settings.clone(), "bmahs_refresh", json!({})).await?;
    }
    let (mut devices, mut after) = (Vec::new(), Value::Null);
    loop {
        let page = call_once(
            settings.clone(),
            "bmahs_devices",
            json!({"type": kind, "after": after}),
        )
        .await?;
        let Some(rows) = page.get("devices").as_array() else {
            return Ok(page);
        };
        devices.extend(rows.iter().cloned());
        after = page.get("next_after").clone();
        if after.is_null() {
            return Ok(page
                .with("count", devices.len())
                .with("total", devices.len())
                .with("devices", devices));
        }
    }
}

async fn run_simulation(simulation: Simulation, output: Output) -> Result<i32, Outcome> {
    let interrupted = signals::interrupted();
    super::relay::raise_file_limit();
    let (kind, default_id) = match simulation.model {
        Model::Light => (Kind::Light, "sim-light"),
        Model::Phone => (Kind::Phone, "sim-phone"),
    };
    let base = simulation.id.as_deref().unwrap_or(default_id);
    let mut running = Vec::new();
    for number in 1..=simulation.count {
        let id = if simulation.count == 1 {
            base.to_owned()
        } else {
            format!("{base}-{number}")
        };
        let options = simulate::Options {
            name: simulation.name.clone().unwrap_or_else(|| id.clone()),
            listen: simulation.listen,
            protocol: match simulation.protocol.as_str() {
                "1.0" => Protocol::V1_0,
                "1.1" => Protocol::V1_1,
                _ => Protocol::V1_2,
            },
            occupancy: if simulation.last_wins {
                Occupancy::LastWins
            } else {
                Occupancy::Exclusive
            },
            announce: simulation.announce,
            confirm: if simulation.deny {
                Confirm::Deny
            } else {
                Confirm::After(Duration::from_secs(1))
            },
            ..simulate::Options::new(kind, &id)
        };
        let device = simulate::start(options).await.map_err(|error| {
            unavailable(format!(
                "{id} cannot listen on {} ({error})",
                simulation.listen
            ))
        })?;
        let url = format!("tcp://{}", device.address());
        output.show(
            &Outcome::ok()
                .with("id", id.as_str())
                .with("url", url.as_str()),
            || format!("{id} listens at {url}"),
        );
        running.push(device);
    }
    interrupted.cancelled().await;
    Ok(0)
}
