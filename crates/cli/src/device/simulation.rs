//! `leasehold device simulate`: devices that need no hardware.

use std::net::SocketAddr;
use std::time::Duration;

use clap::{Args, ValueEnum};
use leasehold_api::Outcome;
use leasehold_api::devices::Occupancy;
use leasehold_client::server::unavailable;
use leasehold_relay::simulate::{self, Confirm, Kind, Protocol};
use serde::Serialize;

use crate::output::Output;
use crate::{relay, signals};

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

#[derive(Serialize)]
struct Listening<'a> {
    id: &'a str,
    url: &'a str,
}

pub async fn run(simulation: Simulation, output: Output) -> Result<i32, Outcome> {
    let interrupted = signals::interrupted();
    relay::raise_file_limit();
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
        output.success(&Listening { id: &id, url: &url }, || {
            format!("{id} listens at {url}")
        });
        running.push(device);
    }
    interrupted.cancelled().await;
    Ok(0)
}
