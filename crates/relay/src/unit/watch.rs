//! Keeps up with a device between commands: where it is, whether it lives, and who holds it.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use leasehold_api::Object;
use leasehold_api::devices::Outsider;
use leasehold_api::devices::uplink::EndCause;
use tokio::time::{Instant, sleep, timeout};

use super::line::Line;
use super::{State, Unit};
use crate::bmahs::profile;
use crate::discovery::{Sighting, Source};

/// How often the kept connection is checked for a close. That sends nothing.
const TICK: Duration = Duration::from_millis(500);
/// The least time between two looks, however many announcements come.
const REST: Duration = Duration::from_millis(50);
/// How often the device is asked `who`. It is under the shortest lease that a device gives.
const PROBE: Duration = Duration::from_secs(5);

impl State {
    /// The word that it has left may be false, so its address is kept for one try at a release.
    fn part(&mut self) {
        self.said_goodbye = true;
        if let Some(address) = self
            .addresses
            .current()
            .filter(|_| self.owes_release() || self.lease.is_some())
        {
            self.addresses.hear(address, Source::Stored, Some(PROBE));
        }
    }
}

impl Unit {
    pub fn sighted(&self, sighting: &Sighting) {
        let mut state = self.state();
        let mut is_news = state
            .addresses
            .hear(sighting.address, sighting.source, sighting.life);
        if sighting.source == Source::Multicast {
            let name =
                |holder: &Option<Outsider>| holder.as_ref().map(|holder| holder.holder.clone());
            is_news |= name(&state.announced) != name(&sighting.holder)
                || (state.profile.is_some() && !state.online);
            state.announced = sighting.holder.clone();
        }
        // Datagrams come late and out of order, so they only prompt a `who`.
        if is_news && sighting.source.is_announced() {
            state.next_probe = None;
            self.attention.notify_one();
        }
    }

    /// The device at `sender` has said that it is leaving.
    pub fn goodbye(&self, sender: IpAddr) {
        let mut state = self.state();
        let is_twin = state.addresses.conflict()
            && state.addresses.all().any(|address| address.ip() == sender)
            && state
                .addresses
                .current()
                .is_some_and(|current| current.ip() != sender);
        state.addresses.remove(|address, source| {
            source.is_announced() && (!is_twin || address.ip() == sender)
        });
        if !is_twin {
            state.part();
        }
        self.attention.notify_one();
    }

    /// Its mDNS record has gone. Multicast or the static list may still know it.
    pub fn withdrawn(&self) {
        let mut state = self.state();
        state
            .addresses
            .remove(|_, source| source == Source::Bonjour);
        if state.addresses.is_empty() {
            state.part();
        }
        self.attention.notify_one();
    }

    pub fn is_gone(&self) -> bool {
        let state = self.state();
        state.addresses.is_empty() && state.lease.is_none()
    }

    /// Has the next probe read the hello again.
    pub fn doubt_profile(&self) {
        self.state().is_profile_in_doubt = true;
    }

    pub(super) async fn watch(self: &Arc<Self>) {
        loop {
            let has_left = {
                let mut state = self.state();
                state.addresses.expire();
                if state.lease.is_none() && !state.owes_release() {
                    state.addresses.remove(|_, source| source == Source::Stored);
                }
                self.publish(&mut state);
                std::mem::take(&mut state.said_goodbye) || state.addresses.is_empty()
            };
            if has_left {
                self.leave().await;
                if self.hub.forget(self) {
                    return;
                }
            }
            self.look().await;
            sleep(REST).await;
            let _ = timeout(TICK - REST, self.attention.notified()).await;
        }
    }

    /// Ends the lease of a device that has gone, and forgets its token.
    async fn leave(self: &Arc<Self>) {
        self.revoke(u64::MAX, EndCause::Vanished);
        self.settle().await;
        {
            let mut state = self.state();
            if state.lease.is_none() {
                (state.hold, state.has_unknown_streams) = (None, false);
                state.stops.clear();
                state.addresses.remove(|_, source| source == Source::Stored);
            }
            state.next_probe = None;
        }
        self.store_soon();
    }

    async fn look(self: &Arc<Self>) {
        let has_closed = self.line_if_free().is_some_and(|mut line| !line.is_open());
        let is_due = {
            let state = self.state();
            (has_closed && state.online) || state.next_probe.is_none_or(|due| due <= Instant::now())
        };
        if is_due {
            self.probe().await;
            if self.state().owes_release() && self.state().online {
                self.settle().await;
            }
        }
        if is_renewal_due(&self.state()) {
            let _control = self.control.lock().await;
            if is_renewal_due(&self.state()) {
                let renewed = self.renew_hold(&mut self.line_now().await).await;
                if let (Err(_), Some(hold)) = (renewed, &mut self.state().hold) {
                    hold.renew_at = Some(Instant::now() + PROBE / 2);
                }
            }
        }
    }

    /// Asks the device `who`, unless a command is keeping it busy and there is no hold to check.
    pub async fn probe(self: &Arc<Self>) {
        let is_used = self.state().hold.as_ref().is_some_and(|hold| hold.is_used);
        let line = if is_used {
            Some(self.line_now().await)
        } else {
            self.line_if_free()
        };
        if let Some(mut line) = line {
            self.probe_on(&mut line).await;
        }
    }

    pub(super) async fn probe_on(&self, line: &mut Line) {
        let hold = {
            let mut state = self.state();
            state.next_probe = Some(Instant::now() + PROBE);
            state.token()
        };
        if self.state().is_profile_in_doubt {
            line.close();
        }
        let was_open = line.is_open();
        let mut reply = line.ask("who", None, Object::new()).await;
        if reply.is_err() && was_open {
            // The connection may be dead and the device alive, here or at a new address.
            reply = line.ask("who", None, Object::new()).await;
        }
        let reply = reply.map(|reply| reply.map(|who| profile::holder(&self.redact(who))));
        let mut state = self.state();
        match reply {
            Ok(who) => {
                state.failed_probes = 0;
                let holder = who
                    .as_ref()
                    .map_or_else(|_| state.announced.clone(), Clone::clone);
                let is_ours = |holder: &Outsider| {
                    holder.holder == self.hub.agent || (holder.holder.is_empty() && hold.is_some())
                };
                // A reply from before the hold changed says nothing of it.
                if state.token() == hold {
                    state.outsider = holder.clone().filter(|holder| !is_ours(holder));
                    state.check_hold(holder.as_ref());
                }
            }
            Err(failure) if line.is_kept() => {
                if state.failed_probes == 0 {
                    tracing::warn!("{}", failure.error);
                }
                (state.online, state.is_mute) = (false, true);
                state.next_probe =
                    Some(Instant::now() + PROBE.min(TICK * (1 << state.failed_probes.min(4))));
                state.failed_probes = state.failed_probes.saturating_add(1);
            }
            Err(_) => {}
        }
        self.publish(&mut state);
    }
}

/// A restored lease may be long over, so it takes nothing anew until the fleet confirms it.
fn is_renewal_due(state: &State) -> bool {
    let is_due = state
        .hold
        .as_ref()
        .is_none_or(|hold| hold.renew_at.is_some_and(|due| due <= Instant::now()));
    is_due
        && state.online
        && state.is_exclusive()
        && state.live_lease().is_some_and(|lease| !lease.is_restored)
}
