//! `leasehold doctor --server`: what depends on the runtime and the proxies that a server really has.
//!
//! The calls are sent bare, since a client's retries would hide the faults that these checks look for.

use std::time::Duration;

use leasehold_api::admin::DeleteProject;
use leasehold_api::arguments::to_object;
use leasehold_api::catalogue::CommonArgs;
use leasehold_api::leases::{
    Claim, ClaimArgs, ProjectStatus, Release, ReleaseArgs, StatusArgs, StatusReply,
};
use leasehold_api::wire::{Call, ClientFrame, ServerFrame};
use leasehold_api::{Empty, Outcome, Status, Tool};
use leasehold_client::link::socket::Stream;
use leasehold_client::link::{Fault, Http, encode};
use leasehold_client::server::{Address, unavailable};
use leasehold_client::settings::Settings;
use leasehold_protect::setup::Check;
use leasehold_runtime::random_hex;
use tokio::time::{sleep, timeout};

use crate::admin::{Routes, admin_address};
use crate::output::Output;

const PROJECT: &str = "leasehold-doctor";
/// An object hibernates after 10 idle seconds, and its last report may come 5 s late.
const IDLE: Duration = Duration::from_secs(20);
/// Longer than a client bears silence.
const SLOW_SECS: i64 = 12;
/// How long anything may take that should take a moment.
const LATE: Duration = Duration::from_secs(15);

struct Probe {
    address: Address,
    http: Http,
    /// Keeps this run's agents and lock apart from another's.
    run: String,
}

pub async fn deployment(settings: &Settings, output: Output) -> Result<i32, Outcome> {
    let (address, _) = admin_address(settings).await?;
    let http = Http::new(&address, PROJECT, None).map_err(Fault::into_outcome)?;
    let probe = Probe {
        address,
        http,
        run: random_hex(4),
    };
    // A key that cannot claim here is one error, and not four broken checks.
    probe.hold(1).await?;
    eprintln!(
        "Testing {} in the project {PROJECT}. This takes about 40 s.",
        probe.address.url
    );
    let mut checks = Vec::new();
    let mut judge = |name: &str, result: Result<Check, Outcome>, fix: &str| {
        checks.push(
            result.unwrap_or_else(|failure| Check::broken(name, failure.bare_message(), fix)),
        );
    };
    let sockets = "let WebSockets through every proxy, and leave idle ones open for a minute";
    let buffers = "turn response buffering off in every proxy, and allow 130 s for a request";
    judge("alarm", probe.alarm().await, sockets);
    judge("abandoned wait", probe.abandoned_wait().await, buffers);
    judge("slow reply", probe.slow_reply().await, buffers);
    judge("hibernation", probe.hibernation().await, sockets);
    let deleted = Routes::at(&probe.address)
        .request::<DeleteProject>(PROJECT, &Empty {})
        .await;
    if !deleted.is_ok() {
        let fix = format!("have an admin run `leasehold admin project delete {PROJECT}`");
        checks.push(Check::warning(
            "clean-up",
            "the scratch project is left",
            fix,
        ));
    }
    Ok(super::show(&checks, output))
}

impl Probe {
    fn frame<T: Tool>(&self, agent: &str, args: &T::Args) -> String {
        let mut args = to_object(args);
        let agent = Some(format!("{agent}-{}", self.run));
        args.extend(to_object(&CommonArgs {
            agent,
            ..CommonArgs::default()
        }));
        encode(&ClientFrame::Call(Call {
            tool: T::NAME.to_owned(),
            args,
            ..Call::default()
        }))
    }

    fn claim(&self, agent: &str, ttl_secs: i64, wait_secs: i64) -> String {
        let args = ClaimArgs {
            locks: Some(vec![self.run.clone()]),
            ttl_secs: Some(ttl_secs),
            wait_secs: Some(wait_secs),
            ..ClaimArgs::default()
        };
        self.frame::<Claim>(agent, &args)
    }

    async fn post(&self, frame: &str) -> Result<Outcome, Outcome> {
        match self.http.post(frame).await.map_err(Fault::into_outcome)? {
            ServerFrame::Result { result, .. } => Ok(result),
            _ => Err(unavailable("the answer was no result")),
        }
    }

    /// Takes the lock, from the waiter of an earlier check if need be.
    async fn hold(&self, ttl_secs: i64) -> Result<Empty, Outcome> {
        self.release("waiter").await?;
        self.post(&self.claim("holder", ttl_secs, 0)).await?.reply()
    }

    async fn release(&self, agent: &str) -> Result<Outcome, Outcome> {
        self.post(&self.frame::<Release>(agent, &ReleaseArgs::default()))
            .await
    }

    async fn status(&self) -> Result<StatusReply, Outcome> {
        self.post(&self.frame::<ProjectStatus>("observer", &StatusArgs::default()))
            .await?
            .reply()
    }

    async fn queue_on_socket(&self) -> Result<Stream, Outcome> {
        let mut stream = Stream::open(&self.address, PROJECT, None)
            .await
            .map_err(Fault::into_outcome)?;
        stream.send(self.claim("waiter", 30, 100)).await;
        match timeout(LATE, stream.next(true)).await {
            Ok(Some(ServerFrame::Queued { .. })) => Ok(stream),
            _ => Err(unavailable("a claim on a socket was not queued")),
        }
    }

    async fn alarm(&self) -> Result<Check, Outcome> {
        self.hold(4).await?;
        await_grant(self.queue_on_socket().await?).await?;
        Ok(Check::ok(
            "alarm",
            "a lease expired, and its waiter was granted, with no call to prompt it",
        ))
    }

    async fn await_waiters(&self, count: usize, or_else: &str) -> Result<(), Outcome> {
        let poll = async {
            while self.status().await?.waiting != count {
                sleep(Duration::from_millis(500)).await;
            }
            Ok(())
        };
        timeout(LATE, poll)
            .await
            .unwrap_or_else(|_| Err(unavailable(or_else)))
    }

    async fn abandoned_wait(&self) -> Result<Check, Outcome> {
        self.hold(120).await?;
        let wait = self.claim("waiter", 30, 40);
        tokio::select! {
            _ = self.post(&wait) => return Err(unavailable("a wait over HTTP ended early")),
            queued = self.await_waiters(1, "a claim over HTTP was not queued") => queued?,
        }
        self.await_waiters(0, "a caller that has gone keeps its place in the queue")
            .await?;
        Ok(Check::ok(
            "abandoned wait",
            "a caller that closed its connection left the queue",
        ))
    }

    async fn slow_reply(&self) -> Result<Check, Outcome> {
        self.hold(120).await?;
        match self.post(&self.claim("waiter", 30, SLOW_SECS)).await? {
            result if result.status() == Status::Conflict => Ok(Check::ok(
                "slow reply",
                format!("a reply that took {SLOW_SECS} s kept its connection alive"),
            )),
            other => Err(other),
        }
    }

    async fn hibernation(&self) -> Result<Check, Outcome> {
        const NAME: &str = "hibernation";
        self.hold(120).await?;
        let stream = self.queue_on_socket().await?;
        let before = self.status().await?.started_at;
        sleep(IDLE).await;
        self.release("holder").await?;
        await_grant(stream).await?;
        self.release("waiter").await?;
        Ok(match self.status().await?.started_at == before {
            true => Check::warning(
                NAME,
                "the project stayed awake under a waiting socket, which Cloudflare bills",
                "run this again while nothing else uses the scratch project",
            ),
            false => Check::ok(
                NAME,
                "the project slept under a waiting socket, woke, and granted it",
            ),
        })
    }
}

async fn await_grant(mut stream: Stream) -> Result<Empty, Outcome> {
    match timeout(LATE, stream.next(false)).await {
        Ok(Some(ServerFrame::Result { result, .. })) => result.reply(),
        _ => Err(unavailable("a waiter on a socket was not granted")),
    }
}
