//! Follows a device between commands: where it is, whether it answers, and who holds it.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use leasehold_api::Object;
use leasehold_api::devices::uplink::EndCause;
use leasehold_api::devices::{Failure, Outsider};
use tokio::time::{Instant, sleep, timeout};

use super::guard::ConnectionGuard;
use super::{BmahsDevice, State};
use crate::driver::Enforcer;
use crate::drivers::bmahs::discovery::{Sighting, Source};
use crate::drivers::bmahs::protocol::profile;
use crate::drivers::bmahs::protocol::wire::Reply;

/// How often the relay checks whether the kept connection has closed. The check sends nothing.
const TICK: Duration = Duration::from_millis(500);
/// The least time between two checks, however many announcements come.
const REST: Duration = Duration::from_millis(50);
/// How often the device is asked `who`. It is under the shortest occupation that a device grants.
const PROBE_EVERY: Duration = Duration::from_secs(5);

impl BmahsDevice {
    pub fn sighted(&self, sighting: &Sighting) {
        let mut state = self.state();
        let mut is_news = state
            .addresses
            .hear(sighting.address, sighting.source, sighting.life);
        if sighting.source == Source::Multicast {
            let has_new_holder = name(&state.announced_holder) != name(&sighting.holder);
            let may_be_back = state.profile.is_some() && !state.online;
            is_news |= has_new_holder || may_be_back;
            state.announced_holder = sighting.holder.clone();
        }
        // Datagrams come late and out of order, so they only prompt a probe.
        if is_news && sighting.source.is_announced() {
            state.next_probe = None;
            self.wake_watcher.notify_one();
        }
    }

    /// The device at `sender` has said that it is leaving.
    pub fn goodbye(&self, sender: IpAddr) {
        let mut state = self.state();
        let addresses = &mut state.addresses;
        // If two devices share the id, a goodbye from the one not in use concerns only itself.
        let is_from_twin = addresses.has_conflict()
            && addresses.all().any(|address| address.ip() == sender)
            && addresses.current().is_some_and(|used| used.ip() != sender);
        if is_from_twin {
            addresses.remove(|address, source| source.is_announced() && address.ip() == sender);
        } else {
            addresses.remove(|_, source| source.is_announced());
            self.note_goodbye(&mut state);
        }
        self.wake_watcher.notify_one();
    }

    /// The device's mDNS record has gone. Multicast or the static list may still know it.
    pub fn withdrawn(&self) {
        let mut state = self.state();
        state.addresses.remove_source(Source::Bonjour);
        if state.addresses.is_empty() {
            self.note_goodbye(&mut state);
        }
        self.wake_watcher.notify_one();
    }

    /// A goodbye may be false, so the address is kept long enough for one attempt at a release.
    fn note_goodbye(&self, state: &mut State) {
        state.said_goodbye = true;
        if self.is_in_use(state)
            && let Some(address) = state.addresses.current()
        {
            let life = Some(PROBE_EVERY);
            state.addresses.hear(address, Source::Stored, life);
        }
    }

    fn is_in_use(&self, state: &State) -> bool {
        state.is_held() || self.slot.fence().is_some()
    }

    pub fn is_gone(&self) -> bool {
        self.state().addresses.is_empty() && self.slot.fence().is_none()
    }

    /// Makes the next probe read the hello again.
    pub fn doubt_profile(&self) {
        self.state().is_profile_in_doubt = true;
    }

    pub(super) async fn watch_until_gone(self: &Arc<Self>, enforcer: &Enforcer) {
        loop {
            if self.has_left() {
                self.let_go(enforcer).await;
                if self.driver.forget(self.hub(), self) {
                    return;
                }
            }
            if self.is_probe_due() {
                self.probe().await;
                if self.is_release_due() {
                    enforcer.settle().await;
                }
            }
            self.renew_if_due().await;
            sleep(REST).await;
            let _ = timeout(TICK - REST, self.wake_watcher.notified()).await;
        }
    }

    /// Drops outdated addresses, and says whether the device has none left or has said goodbye.
    fn has_left(&self) -> bool {
        let mut state = self.state();
        state.addresses.expire();
        if !self.is_in_use(&state) {
            state.addresses.remove_source(Source::Stored);
        }
        self.publish(&mut state);
        std::mem::take(&mut state.said_goodbye) || state.addresses.is_empty()
    }

    /// Ends the lease of a device that has left, and forgets its token.
    async fn let_go(&self, enforcer: &Enforcer) {
        self.slot.revoke(u64::MAX, EndCause::Vanished);
        enforcer.settle().await;
        {
            let mut state = self.state();
            if self.slot.fence().is_none() {
                state.occupation = None;
                state.has_unknown_streams = false;
                state.stops.clear();
                state.addresses.remove_source(Source::Stored);
            }
            state.next_probe = None;
        }
        self.store_soon();
    }

    fn is_probe_due(self: &Arc<Self>) -> bool {
        let has_closed = self
            .kept_connection_if_free()
            .is_some_and(|mut connection| !connection.is_open());
        let state = self.state();
        (has_closed && state.online) || state.next_probe.is_none_or(|due| due <= Instant::now())
    }

    fn is_release_due(&self) -> bool {
        let state = self.state();
        state.online && state.is_held() && self.slot.live().is_none()
    }

    fn is_renewal_due(&self) -> bool {
        let state = self.state();
        let is_due = match &state.occupation {
            Some(occupation) => occupation.renew_at.is_some_and(|at| at <= Instant::now()),
            None => true,
        };
        // A restored lease may be long over, so it is not renewed until the fleet confirms it.
        let is_confirmed = self.slot.live().is_some_and(|lease| !lease.is_restored);
        is_due && is_confirmed && state.online && state.is_exclusive()
    }

    async fn renew_if_due(self: &Arc<Self>) {
        if !self.is_renewal_due() {
            return;
        }
        let _control = self.slot.control().await;
        // Whoever had the lock may have renewed or ended the lease.
        if !self.is_renewal_due() {
            return;
        }
        let renewed = self.renew(&mut self.any_connection().await).await;
        if renewed.is_err()
            && let Some(occupation) = &mut self.state().occupation
        {
            occupation.renew_at = Some(Instant::now() + PROBE_EVERY / 2);
        }
    }

    /// Asks the device `who`. While a command runs, it asks only if the token has been used, since
    /// the occupation may then have been shortened.
    pub async fn probe(self: &Arc<Self>) {
        let is_token_used = matches!(&self.state().occupation, Some(held) if held.is_used);
        if is_token_used {
            self.probe_on(&mut self.any_connection().await).await;
        } else if let Some(mut connection) = self.kept_connection_if_free() {
            self.probe_on(&mut connection).await;
        }
    }

    pub(super) async fn probe_on(&self, connection: &mut ConnectionGuard) {
        self.state().next_probe = Some(Instant::now() + PROBE_EVERY);
        let token = self.state().token();
        if self.state().is_profile_in_doubt {
            connection.close();
        }
        let was_open = connection.is_open();
        let mut reply = connection.ask("who", None, Object::new()).await;
        if reply.is_err() && was_open {
            // The connection may be dead while the device is alive, here or at a new address.
            reply = connection.ask("who", None, Object::new()).await;
        }
        match reply {
            Ok(who) => self.note_holder(who, token),
            Err(failure) if connection.is_kept() => self.note_failed_probe(&failure),
            // A healthy device may refuse a second connection.
            Err(_) => {}
        }
        self.publish(&mut self.state());
    }

    /// `token` is the one that the relay had when it asked.
    fn note_holder(&self, who: Reply, token: Option<String>) {
        let holder = match who {
            Ok(fields) => profile::holder(&self.redact(fields)),
            Err(_) => self.state().announced_holder.clone(),
        };
        let mut state = self.state();
        state.failed_probes = 0;
        // If the occupation has changed since the question, the reply says nothing about it.
        if state.token() != token {
            return;
        }
        let is_ours = |holder: &Outsider| {
            holder.holder == self.agent || (holder.holder.is_empty() && token.is_some())
        };
        state.outsider = holder.clone().filter(|holder| !is_ours(holder));
        state.check_occupation(holder.as_ref());
    }

    fn note_failed_probe(&self, failure: &Failure) {
        let mut state = self.state();
        if state.failed_probes == 0 {
            tracing::warn!("{}", failure.error);
        }
        state.online = false;
        state.is_mute = true;
        let backoff = TICK * 2_u32.pow(state.failed_probes.min(4));
        state.next_probe = Some(Instant::now() + backoff.min(PROBE_EVERY));
        state.failed_probes = state.failed_probes.saturating_add(1);
    }
}

fn name(holder: &Option<Outsider>) -> Option<&str> {
    Some(&holder.as_ref()?.holder)
}
