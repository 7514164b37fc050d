//! One device as the relay runs it.
//!
//! Commands take turns on the kept connection (`line`). Occupying and releasing take turns of their own
//! (`control`) and open a second connection if they must, so that a slow command holds up no deadline.

mod addresses;
mod hold;
mod lease;
mod line;
mod watch;
mod work;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use leasehold_api::Object;
use leasehold_api::devices::{Device, Failure, Occupancy, Outsider, code};
use tokio::sync::{Mutex as Turn, Notify, Semaphore};
use tokio::time::Instant;

use crate::bmahs::connection::Connection;
use crate::bmahs::profile::{self, Profile, Stop};
use crate::bmahs::{field, text, word};
use crate::discovery::Source;
use crate::hub::Hub;
use addresses::Addresses;
use hold::Hold;
use lease::Lease;

/// Commands that may be running or waiting for one device.
const QUEUE: usize = 64;
/// An outsider's `until` moves with each use. Less than this is not worth telling the fleet.
const UNTIL_SLACK_SECS: u64 = 60;

pub struct Unit {
    pub id: String,
    hub: Arc<Hub>,
    state: Mutex<State>,
    line: Arc<Turn<Option<Connection>>>,
    control: Turn<()>,
    queue: Semaphore,
    lease_changed: Notify,
    /// Cuts short the wait between looks at the device.
    attention: Notify,
}

#[derive(Default)]
struct State {
    addresses: Addresses,
    /// None until a hello has been read.
    profile: Option<Arc<Profile>>,
    is_profile_in_doubt: bool,
    online: bool,
    /// It sends a hello and then answers nothing, so a hello does not make it online.
    is_mute: bool,
    outsider: Option<Outsider>,
    /// The holder in its last announcement.
    announced: Option<Outsider>,
    shown: Status,
    next_probe: Option<Instant>,
    failed_probes: u32,
    said_goodbye: bool,
    lease: Option<Lease>,
    hold: Option<Hold>,
    /// What closes the streams that the lease has opened.
    stops: Vec<Stop>,
    /// The last run of the relay may have left streams open.
    has_unknown_streams: bool,
    failed_stops: u32,
    /// The last few, since a device may quote one that it has replaced.
    tokens: VecDeque<String>,
}

/// The part of a [`Device`] that is not from its hello.
#[derive(Clone, Default, PartialEq)]
struct Status {
    online: bool,
    source: Option<Source>,
    id_conflict: bool,
    outsider: Option<Outsider>,
}

impl State {
    fn is_exclusive(&self) -> bool {
        self.profile
            .as_ref()
            .is_none_or(|profile| profile.device.occupancy == Occupancy::Exclusive)
    }

    fn token(&self) -> Option<String> {
        self.hold.as_ref().map(|hold| hold.token.clone())
    }
}

impl Unit {
    pub fn new(hub: &Arc<Hub>, id: &str) -> Arc<Self> {
        Arc::new(Self {
            id: id.to_owned(),
            hub: hub.clone(),
            state: Mutex::default(),
            line: Arc::default(),
            control: Turn::default(),
            queue: Semaphore::new(QUEUE),
            lease_changed: Notify::new(),
            attention: Notify::new(),
        })
    }

    /// The device's task. It ends when the device is forgotten.
    pub async fn run(self: Arc<Self>) {
        tokio::select! {
            () = self.enforce_deadlines() => {}
            () = self.watch() => {}
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        crate::lock(&self.state)
    }

    pub fn is_known(&self) -> bool {
        self.state().profile.is_some()
    }

    pub fn is_online_at(&self, address: SocketAddr) -> bool {
        let state = self.state();
        state.online && state.addresses.current() == Some(address)
    }

    pub fn device(&self) -> Option<Device> {
        let state = self.state();
        let Status {
            online,
            source,
            id_conflict,
            outsider,
        } = state.shown.clone();
        let source = source.unwrap_or(Source::Stored).name().to_owned();
        Some(Device {
            online,
            source,
            id_conflict,
            outsider,
            ..state.profile.as_ref()?.device.clone()
        })
    }

    /// Tells the fleet if the device's status has changed.
    fn publish(&self, state: &mut State) {
        let is_as_shown = |now: &Outsider, shown: &Outsider| {
            now.holder == shown.holder && now.until.abs_diff(shown.until) < UNTIL_SLACK_SECS
        };
        let outsider = match (&state.outsider, &state.shown.outsider) {
            _ if !state.online || !state.is_exclusive() => None,
            (Some(now), Some(shown)) if is_as_shown(now, shown) => Some(shown.clone()),
            (now, _) => now.clone(),
        };
        let source = state.addresses.source().or(state.shown.source);
        let status = Status {
            online: state.online,
            source,
            id_conflict: state.addresses.conflict(),
            outsider,
        };
        if state.profile.is_some() && status != state.shown {
            if status.online != state.shown.online {
                tracing::info!(
                    "{} is {}",
                    self.id,
                    if status.online { "online" } else { "offline" }
                );
            }
            state.shown = status;
            self.hub.mark_changed(&self.id);
        }
    }

    fn redact(&self, fields: Object) -> Object {
        let tokens = self.state().tokens.iter().cloned().collect();
        text::redact(fields, tokens)
    }

    /// A device's refusal, fit to pass on.
    fn failure(&self, refusal: Object) -> Failure {
        let refusal = self.redact(refusal);
        let is_plain = |given: &&str| {
            (1..=32).contains(&given.len())
                && given
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        };
        // Only the relay can say that a lease is over.
        let given = Some(word(&refusal, "code"))
            .filter(is_plain)
            .filter(|given| *given != code::STALE_FENCE);
        let plain = Failure::new(
            given.unwrap_or("internal-error"),
            text::short(word(&refusal, "error"), 1024),
        );
        Failure {
            retryable: field(&refusal, "retryable")
                .as_bool()
                .unwrap_or(plain.retryable),
            from_device: true,
            outsider: profile::holder(&refusal).filter(|_| plain.code == code::OCCUPIED),
            ..plain
        }
    }

    fn offline(&self, problem: &str) -> Failure {
        Failure::new(code::OFFLINE, format!("{} is offline: {problem}", self.id))
    }

    fn stale(&self, fence: u64) -> Failure {
        Failure::new(
            code::STALE_FENCE,
            format!("there is no live lease on {} under fence {fence}", self.id),
        )
    }
}
