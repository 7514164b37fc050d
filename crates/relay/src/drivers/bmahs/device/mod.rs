//! One BMAHS device, as the relay drives it.
//!
//! Commands use one kept connection. Occupying and releasing open a second connection if that one
//! is busy, so that a slow command cannot delay a deadline.

mod addresses;
mod guard;
mod occupation;
mod watch;
mod work;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use leasehold_api::Object;
use leasehold_api::devices::{Answer, Device, Failure, Occupancy, Outsider, Work, code, limits};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Bmahs;
use super::discovery::Source;
use super::protocol::connection::Connection;
use super::protocol::profile::{self, Profile, StreamStop};
use super::protocol::{field, text, wire, word};
use crate::driver::{BoxFuture, Command, DeviceDriver, Enforcer, Hub, LeaseSlot, Saved, Status};
use addresses::Addresses;
use occupation::Occupation;

/// An outsider's `until` moves with each use. A smaller change than this is not sent to the fleet.
const UNTIL_SLACK_SECS: u64 = 60;

pub struct BmahsDevice {
    driver: Arc<Bmahs>,
    slot: Arc<LeaseSlot>,
    /// The name under which the relay holds the device.
    agent: String,
    state: Mutex<State>,
    kept_connection: Arc<tokio::sync::Mutex<Option<Connection>>>,
    /// Wakes the watching task before its next tick.
    wake_watcher: Notify,
}

#[derive(Default)]
struct State {
    addresses: Addresses,
    /// This is `None` until a hello has been read.
    profile: Option<Arc<Profile>>,
    is_profile_in_doubt: bool,
    online: bool,
    /// The device has stopped answering, so a hello alone does not make it online.
    is_mute: bool,
    outsider: Option<Outsider>,
    /// The holder that its last announcement named.
    announced_holder: Option<Outsider>,
    /// What the fleet is told.
    published: Status,
    /// `None` asks for a probe at once.
    next_probe: Option<Instant>,
    failed_probes: u32,
    said_goodbye: bool,
    occupation: Option<Occupation>,
    /// The commands that close the streams that the lease has opened.
    stops: Vec<StreamStop>,
    /// The last run of the relay may have left streams open.
    has_unknown_streams: bool,
    stop_attempts: u32,
    /// The last few tokens are all redacted, since a device may quote one that it has replaced.
    recent_tokens: VecDeque<String>,
}

impl State {
    fn occupancy(&self) -> Occupancy {
        match &self.profile {
            Some(profile) => profile.device.occupancy,
            None => Occupancy::Exclusive,
        }
    }

    fn is_exclusive(&self) -> bool {
        self.occupancy() == Occupancy::Exclusive
    }

    fn token(&self) -> Option<String> {
        Some(self.occupation.as_ref()?.token.clone())
    }

    fn outsider_to_publish(&self) -> Option<Outsider> {
        if !self.online || !self.is_exclusive() {
            return None;
        }
        let current = self.outsider.as_ref()?;
        if let Some(published) = &self.published.outsider
            && published.holder == current.holder
            && published.until.abs_diff(current.until) < UNTIL_SLACK_SECS
        {
            return Some(published.clone());
        }
        Some(current.clone())
    }
}

impl BmahsDevice {
    pub fn new(driver: &Arc<Bmahs>, slot: &Arc<LeaseSlot>) -> Arc<Self> {
        let mut state = State::default();
        state.published.source = Source::Stored.name();
        Arc::new(Self {
            driver: driver.clone(),
            slot: slot.clone(),
            agent: super::agent_name(slot.hub()),
            state: Mutex::new(state),
            kept_connection: Arc::default(),
            wake_watcher: Notify::new(),
        })
    }

    pub fn restore(&self, saved: &Saved) {
        let mut state = self.state();
        if let Some(token) = &saved.token {
            state.keep_token(token);
        }
        state.has_unknown_streams = true;
        if let Some(address) = saved.address {
            // After the longest lease, the device has dropped any token by itself.
            let life = Duration::from_secs(limits::MAX_LEASE_SECS);
            state.addresses.hear(address, Source::Stored, Some(life));
        }
    }

    pub fn id(&self) -> &str {
        self.slot.id()
    }

    pub fn is_online_at(&self, address: SocketAddr) -> bool {
        let state = self.state();
        state.online && state.addresses.current() == Some(address)
    }

    fn hub(&self) -> &Hub {
        self.slot.hub()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        crate::lock(&self.state)
    }

    fn profile(&self) -> Result<Arc<Profile>, Failure> {
        let profile = self.state().profile.clone();
        profile.ok_or_else(|| self.slot.offline("its hello has not been read"))
    }

    /// The caller must not have the state locked.
    fn store_soon(&self) {
        self.slot.store_soon(self);
    }

    /// Tells the fleet if the device's status has changed.
    fn publish(&self, state: &mut State) {
        let source = state.addresses.source();
        let status = Status {
            condition: Default::default(),
            quarantine: String::new(),
            online: state.online,
            source: source.map_or(state.published.source, Source::name),
            id_conflict: state.addresses.has_conflict(),
            outsider: state.outsider_to_publish(),
        };
        if state.profile.is_none() || status == state.published {
            return;
        }
        if status.online != state.published.online {
            let condition = if status.online { "online" } else { "offline" };
            tracing::info!("{} is {condition}", self.id());
        }
        state.published = status;
        self.hub().mark_changed(self.id());
    }

    fn redact(&self, fields: Object) -> Object {
        let tokens = self.state().recent_tokens.iter().cloned().collect();
        text::redact(fields, tokens)
    }

    /// Turns a device's refusal into a failure that is safe to pass on.
    fn failure(&self, refusal: Object) -> Failure {
        let refusal = self.redact(refusal);
        let given = word(&refusal, "code");
        // Only the relay may say that a lease is over.
        let is_usable = is_plain_code(given) && given != code::STALE_FENCE;
        let mut failure = Failure::new(
            if is_usable { given } else { "internal-error" },
            text::short(word(&refusal, "error"), 1024),
        );
        failure.from_device = true;
        if let Some(retryable) = field(&refusal, "retryable").as_bool() {
            failure.retryable = retryable;
        }
        if failure.code == code::OCCUPIED {
            failure.outsider = profile::holder(&refusal);
        }
        failure
    }
}

fn is_plain_code(code: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    (1..=32).contains(&code.len()) && code.bytes().all(is_plain)
}

impl DeviceDriver for BmahsDevice {
    fn description(&self) -> Result<Arc<Device>, Failure> {
        Ok(self.profile()?.device.clone())
    }

    fn status(&self) -> Status {
        self.state().published.clone()
    }

    fn acquire(self: Arc<Self>, deadline: Instant) -> BoxFuture<'static, Result<Object, Failure>> {
        Box::pin(async move {
            let mut connection = self.any_connection().await;
            connection.open().await?;
            if !self.state().is_exclusive() {
                return Ok(Object::new());
            }
            let reply = self.occupy(&mut connection, deadline).await?;
            Ok(wire::without_envelope(reply))
        })
    }

    fn is_held(&self) -> bool {
        self.state().is_held()
    }

    fn release(self: Arc<Self>) -> BoxFuture<'static, Result<(), Failure>> {
        Box::pin(async move { self.vacate(&mut self.any_connection().await).await })
    }

    fn run<'a>(self: Arc<Self>, work: Work, command: &'a mut Command) -> BoxFuture<'a, Answer> {
        Box::pin(work::run(self, work, command))
    }

    fn saved(&self) -> Saved {
        let state = self.state();
        Saved {
            needs_reset: false,
            token: state.token(),
            address: state.addresses.current(),
        }
    }

    fn watch(self: Arc<Self>, enforcer: Arc<Enforcer>) -> BoxFuture<'static, ()> {
        Box::pin(async move { self.watch_until_gone(&enforcer).await })
    }

    fn on_lease_confirmed(&self) {
        if let Some(occupation) = &mut self.state().occupation {
            occupation.renew_at = Some(Instant::now());
        }
    }

    fn on_lease_abandoned(&self) {
        // The watching task releases the device after its next probe.
        self.state().next_probe = None;
    }
}
