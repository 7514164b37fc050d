//! `leasehold relay`: runs a relay, and carries its frames to the fleet.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;
use leasehold_api::devices::uplink::ToRelay;
use leasehold_api::key::{Identity, Role};
use leasehold_api::text::printable;
use leasehold_api::wire::{ClientFrame, FLEET, SESSION_HEADER, ServerFrame, TUNNEL_PATH};
use leasehold_api::{Invalid, Outcome, Status};
use leasehold_client::checkout::Checkouts;
use leasehold_client::encoding;
use leasehold_client::link::socket::Stream;
use leasehold_client::link::{Fault, Http, encode, tunnel};
use leasehold_client::server::{Address, Server, unavailable};
use leasehold_client::settings::{Settings, variable};
use leasehold_relay::{Config, Relay, Resource};
use serde::Serialize;
use tokio::time::sleep;

use crate::output::Output;
use crate::signals;

const PAUSE_MIN: Duration = Duration::from_millis(100);
const PAUSE_MAX: Duration = Duration::from_secs(15);

#[derive(Args)]
pub struct Options {
    /// A TOML file of services and commands to offer, each a [[resource]]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A device that is always there, as tcp://HOST:PORT [also BMAHS_STATIC_DEVICES]
    #[arg(long = "device", value_name = "URL")]
    devices: Vec<String>,
    /// Use only the devices given; send and hear no multicast
    #[arg(long)]
    no_discovery: bool,
    /// Also trust announced addresses in this range, beside the private ones
    #[arg(long = "network", value_name = "CIDR")]
    networks: Vec<String>,
    /// Offer only actions whose ID__ACTION matches [also BMAHS_TOOL_ALLOW]
    #[arg(long, value_name = "GLOB")]
    allow: Vec<String>,
    /// Never offer actions whose ID__ACTION matches [also BMAHS_TOOL_DENY]
    #[arg(long, value_name = "GLOB")]
    deny: Vec<String>,
    /// The cap on a lease [default: BMAHS_MAX_LEASE, else 3600]
    #[arg(long, value_name = "TIME", value_parser = crate::duration::seconds)]
    max_lease: Option<u64>,
    /// Take holders' calls and streams directly, on IP:PORT
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// Where tokens and fences are kept; each relay needs its own [default: relay.json in
    /// LEASEHOLD_HOME]
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
}

/// The line that is printed each time that the relay has reached the server.
#[derive(Serialize)]
struct Connected<'a> {
    event: &'static str,
    relay: &'a str,
    url: &'a str,
}

impl Options {
    fn into_config(self, settings: &Settings) -> Result<Config, Outcome> {
        let state_file = match self.state {
            Some(file) => file,
            None => {
                leasehold_runtime::create_private_dir(&settings.home).map_err(unavailable)?;
                settings.home.join("relay.json")
            }
        };
        let mut config = Config {
            devices: with_variable(self.devices, "BMAHS_STATIC_DEVICES"),
            discovery: !self.no_discovery,
            networks: self.networks,
            allow: with_variable(self.allow, "BMAHS_TOOL_ALLOW"),
            deny: with_variable(self.deny, "BMAHS_TOOL_DENY"),
            listen: self.listen,
            resources: self
                .config
                .as_deref()
                .map(resources_in)
                .transpose()?
                .unwrap_or_default(),
            ..Config::new(state_file)
        };
        if let Some(secs) = self.max_lease {
            config.max_lease_secs = secs;
        } else if let Some(secs) = variable("BMAHS_MAX_LEASE") {
            config.max_lease_secs = secs
                .parse()
                .map_err(|_| Invalid::new("BMAHS_MAX_LEASE", "must be a number of seconds"))?;
        }
        Ok(config)
    }
}

fn resources_in(file: &Path) -> Result<Vec<Resource>, Invalid> {
    let faulty = |problem: &str| Invalid::new("--config", format!("{}, {problem}", file.display()));
    let unreadable = |error: std::io::Error| faulty(&format!("cannot be read ({error})"));
    let bytes = std::fs::read(file).map_err(unreadable)?;
    let (text, _) = encoding::decode(&bytes).ok_or_else(|| faulty("is not UTF-8 text"))?;
    let file = dunce::canonicalize(file).map_err(unreadable)?;
    let resources = leasehold_relay::read_resources(&text, &file.with_file_name(""));
    resources.map_err(|problem| faulty(&printable(&problem)))
}

/// A server from before resources would lease them to any key, and could pass no stream.
async fn check_for_tunnels(address: &Address) -> Result<(), Fault> {
    let answer = Http::request(address, "GET", TUNNEL_PATH, None, &serde_json::Value::Null).await;
    match answer.status() {
        Status::NotFound => Err(Fault::Final(unavailable(
            "the server is too old for resources; upgrade it, or leave --config out",
        ))),
        Status::Unavailable => Err(Fault::Passing(answer.bare_message())),
        _ => Ok(()),
    }
}

async fn open_uplink(relay: &Relay, address: &Address) -> Result<Stream, Fault> {
    if relay.has_resources() {
        check_for_tunnels(address).await?;
    }
    Stream::open(address, FLEET, Some((SESSION_HEADER, relay.id()))).await
}

/// The entries that flags gave, then those in the environment variable `name`.
fn with_variable(mut entries: Vec<String>, name: &str) -> Vec<String> {
    let list = variable(name).unwrap_or_default();
    let listed = list.split([',', ';']).map(str::trim);
    entries.extend(listed.filter(|entry| !entry.is_empty()).map(str::to_owned));
    entries
}

pub async fn run(settings: Settings, options: Options, output: Output) -> Result<i32, Outcome> {
    let interrupted = signals::interrupted();
    let server = server_for(&settings)?;
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .init();
    raise_file_limit();
    leasehold_client::announce_relay(&settings.home);
    let relay = Relay::start(options.into_config(&settings)?)
        .await
        .map_err(|error| {
            Outcome::failure(
                Status::Invalid,
                format!("The relay did not start: {error}."),
            )
        })?;
    let report = |address: &Address| {
        let connected = Connected {
            event: "connected",
            relay: relay.id(),
            url: &address.url,
        };
        output.success(&connected, || {
            format!("Relay {} is connected to {}.", relay.id(), address.url)
        });
    };
    let refusal = interrupted
        .run_until_cancelled(stay_connected(&relay, &server, report))
        .await;
    relay.shutdown().await;
    refusal.map_or(Ok(0), Err)
}

/// Each device takes a connection, and the usual limit is 256 or 1,024.
pub fn raise_file_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        let wanted = limit.maximum.unwrap_or(u64::MAX).min(10_240);
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: limit.current.map(|current| current.max(wanted)),
                ..limit
            },
        );
    }
}

/// On the local server, a relay signs a key for itself.
pub fn server_for(settings: &Settings) -> Result<Server, Outcome> {
    let checkout = Checkouts::new(settings).select(None)?;
    match Server::choose(settings, checkout.server.as_deref())? {
        Server::Local { local, key: None } => {
            let key = Identity::named("relay", Role::Relay)
                .sign(&local.root_secret().map_err(unavailable)?);
            Ok(Server::Local {
                local,
                key: Some(key),
            })
        }
        // A relay needs more than the key that agents get of a root secret.
        _ => Server::choose(&settings.as_admin(), checkout.server.as_deref()),
    }
}

/// Returns only if the first connection is refused for good. Later the relay has leases to
/// enforce, so it stays whatever the server says.
pub async fn stay_connected(relay: &Relay, server: &Server, report: impl Fn(&Address)) -> Outcome {
    let mut pause = PAUSE_MIN;
    let mut has_served = false;
    let mut last_cause = String::new();
    loop {
        let started = Instant::now();
        let fault = match server.address().await {
            Err(outcome) => Fault::Final(outcome),
            Ok(address) => match open_uplink(relay, &address).await {
                Err(fault) => fault,
                Ok(stream) => {
                    let synced = || {
                        has_served = true;
                        last_cause.clear();
                        report(&address);
                    };
                    carry(relay, &address, stream, synced).await
                }
            },
        };
        let cause = match fault {
            Fault::Final(outcome) if !has_served => return outcome,
            Fault::Final(outcome) => outcome.message(),
            Fault::Passing(cause) => cause,
        };
        if cause != last_cause {
            eprintln!(
                "leasehold: no uplink ({}); leases still end on time, and the relay keeps trying",
                printable(&cause)
            );
            last_cause = cause;
        }
        pause = if started.elapsed() > PAUSE_MAX {
            PAUSE_MIN
        } else {
            (pause * 2).min(PAUSE_MAX)
        };
        // The pause varies, so that a restart of the server does not bring all relays back at once.
        sleep(pause.mul_f64(0.5 + f64::from(started.elapsed().subsec_nanos() % 1_000) / 2_000.0))
            .await;
    }
}

async fn carry(
    relay: &Relay,
    address: &Address,
    mut stream: Stream,
    mut synced: impl FnMut(),
) -> Fault {
    let mut uplink = relay.connect().await;
    let lost = || Fault::Passing("the connection was lost".to_owned());
    // A relay with a backlog reads nothing until some of it has been sent, so sending must not wait
    // for it.
    let mut unread = None;
    loop {
        tokio::select! {
            room = uplink.incoming.reserve(), if unread.is_some() => {
                let (Ok(room), Some(message)) = (room, unread.take()) else { return lost() };
                room.send(message);
            }
            message = uplink.outgoing.recv() => {
                let Some(message) = message else { return lost() };
                if stream.send(encode(&ClientFrame::Relay(message))).await.is_none() {
                    return lost();
                }
            }
            frame = stream.next(true), if unread.is_none() => match frame {
                Some(ServerFrame::Relay(ToRelay::Join { tunnel })) => {
                    let address = address.clone();
                    relay.serve_tunnel(async move { tunnel::open(&address, &tunnel).await.ok() });
                }
                Some(ServerFrame::Relay(message)) => {
                    if matches!(message, ToRelay::Sync { .. }) {
                        synced();
                    }
                    unread = Some(message);
                }
                // What the failed batch held is set right by the next `Hello`.
                Some(ServerFrame::Retry { message }) => return Fault::Passing(message),
                Some(ServerFrame::Error { message }) => {
                    let refusal = format!("The server refused the relay: {message}.");
                    return Fault::Final(Outcome::failure(Status::Denied, refusal));
                }
                Some(_) => {}
                None => return lost(),
            },
        }
    }
}
