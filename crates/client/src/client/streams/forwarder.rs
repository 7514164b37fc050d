//! One lease's address: it carries each connection to the relay, and renews while any is open.

use std::sync::Arc;
use std::time::Duration;

use leasehold_api::devices::{BmahsOccupy, Occupied, OccupyArgs, StreamRequest, Ticket, limits};
use leasehold_api::{Status, time};
use leasehold_relay::direct;
use leasehold_relay::sealed::{Purpose, Sealed};
use leasehold_relay::stream;
use leasehold_runtime::random_hex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::TaskTracker;

use super::local_user;
use crate::client::Project;

const LOOK_EVERY: Duration = Duration::from_millis(250);
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Results round their times down, and the relay counts from a moment later.
const SLACK: Duration = Duration::from_secs(2);
const WARNING_MAX: Duration = Duration::from_secs(120);
const HANDSHAKE_WAIT: Duration = Duration::from_secs(15);

/// When a lease ends.
#[derive(Clone, Copy)]
pub(super) struct Times {
    length: Duration,
    deadline: Instant,
    /// No renewal takes it past this.
    cap: Instant,
}

impl Times {
    pub fn of(occupied: &Occupied) -> Self {
        let secs = occupied.deadline.expiry.expires_in_secs;
        let after =
            |secs: u64| Instant::now() + Duration::from_secs(secs.min(limits::MAX_LEASE_SECS));
        Self {
            length: Duration::from_secs(secs.max(limits::TTL_SECS_MIN)),
            deadline: after(secs),
            cap: after(occupied.cap_in_secs.unwrap_or(secs)),
        }
    }

    fn is_due_for_renewal(self) -> bool {
        Instant::now() + self.length / 2 >= self.deadline && self.deadline + RETRY_AFTER < self.cap
    }
}

pub(super) struct Forwarder {
    pub fleet: Arc<Project>,
    pub direct: direct::Client,
    pub agent: String,
    pub ticket: Ticket,
    pub warn: Box<dyn Fn(&str) + Send + Sync>,
    /// It has a task for each connection.
    pub connections: TaskTracker,
}

impl Forwarder {
    /// Runs until the lease ends, or `updates` closes.
    pub async fn serve(
        self: Arc<Self>,
        listener: TcpListener,
        mut updates: watch::Receiver<Times>,
    ) {
        let mut times = *updates.borrow();
        let warning_time = (times.cap.duration_since(Instant::now()) / 2).min(WARNING_MAX);
        let mut is_warned = false;
        let (mut streams, mut renewal) = (JoinSet::new(), JoinSet::new());
        while Instant::now() < times.deadline + SLACK {
            tokio::select! {
                accepted = listener.accept(), if streams.len() < 2 * limits::STREAMS => match accepted {
                    Ok((local, _)) => drop(streams.spawn(self.connections.track_future(self.clone().forward(local)))),
                    Err(_) => sleep(LOOK_EVERY).await,
                },
                update = updates.changed() => match update {
                    Ok(()) => times = Times { length: times.length, ..*updates.borrow() },
                    Err(_) => break,
                },
                Some(renewed) = renewal.join_next() => match renewed {
                    Ok(Renewal::Until(later)) => times = Times { length: times.length, ..later },
                    Ok(Renewal::Ended) => break,
                    _ => {}
                },
                Some(_) = streams.join_next() => {}
                () = sleep(LOOK_EVERY) => {}
            }
            if !streams.is_empty() && renewal.is_empty() && times.is_due_for_renewal() {
                renewal.spawn(self.clone().renew(times.length));
            }
            let left = times.cap.duration_since(Instant::now());
            if left <= warning_time && !std::mem::replace(&mut is_warned, true) {
                let (device, left) = (&self.ticket.device, time::span(left.as_secs()));
                (self.warn)(&format!(
                    "The lease on {device} reaches its relay's cap in {left}. Its connections are \
                     then cut: finish now, or release it and queue again."
                ));
            }
        }
        drop(listener);
        // The relay cuts the streams itself. This only keeps one from outliving a relay that is lost.
        let _ = timeout(SLACK, streams.join_all()).await;
    }

    async fn renew(self: Arc<Self>, length: Duration) -> Renewal {
        let args = OccupyArgs {
            device: Some(self.ticket.device.clone()),
            ttl: i64::try_from(length.as_secs()).ok(),
            fence: i64::try_from(self.ticket.fence).ok(),
            ..OccupyArgs::default()
        };
        let outcome = self.fleet.call_for::<BmahsOccupy>(&self.agent, &args).await;
        match outcome.reply() {
            Ok(occupied) => Renewal::Until(Times::of(&occupied)),
            Err(refusal) if refusal.status() == Status::NotFound => Renewal::Ended,
            Err(_) => {
                sleep(RETRY_AFTER).await;
                Renewal::Failed
            }
        }
    }

    async fn forward(self: Arc<Self>, local: TcpStream) {
        if let Err(cause) = self.connect(local).await {
            let device = &self.ticket.device;
            (self.warn)(&format!("A connection to {device} failed: {cause}."));
        }
    }

    /// It fails if no stream could be opened. One that is cut later tells its own program.
    async fn connect(&self, local: TcpStream) -> Result<(), String> {
        let local = stream::Local::new(local);
        local_user::check(local.connection()).await?;
        let told = |error: std::io::Error| error.to_string();
        if let Ok(relay) = self.direct.stream(&self.ticket).await {
            return local.carry(relay).await.map_err(told);
        }
        let asked = StreamRequest {
            device: self.ticket.device.clone(),
            fence: self.ticket.fence,
            tunnel: random_hex(16),
        };
        let tunnel = self.fleet.link.tunnel(asked).await;
        let tunnel = tunnel.map_err(|failure| failure.bare_message())?;
        let opening = timeout(
            HANDSHAKE_WAIT,
            Sealed::open(tunnel, &self.ticket, Purpose::Stream),
        );
        match opening.await {
            Ok(Ok(relay)) => local.carry(relay).await.map_err(told),
            _ => Err("its relay did not answer".to_owned()),
        }
    }
}

enum Renewal {
    Until(Times),
    Ended,
    Failed,
}
