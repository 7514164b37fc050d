//! Questions that take the directory, the holds and the engine together to answer.

use leasehold_api::devices::{Condition, Failure, HeldOffline, Occupancy, code, limits};
use leasehold_api::lists::cut_aside;
use leasehold_core::{LeaseId, Party, Resource, Text, Timestamp};

use super::directory::{Directory, Sighting};
use super::holds::Holds;
use super::records::Hold;
use crate::kernel::Turn;

#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub turn: &'a Turn<'a>,
    pub directory: &'a Directory,
    pub holds: &'a Holds,
}

/// Who has the device's lease in the engine.
pub(super) fn holder<'t>(turn: &'t Turn<'_>, device: &str) -> Option<&'t Party> {
    let lock = Resource::lock(device).ok()?;
    let engine = turn.engine();
    let page = engine.leases_matching(None, Some(&lock), LeaseId::MAX, 1);
    page.leases.first().map(|held| held.holder)
}

impl<'a> View<'a> {
    pub fn hold(self, device: &str) -> Option<&'a Hold> {
        self.holds.get(device)
    }

    pub fn live_hold(self, device: &str) -> Option<&'a Hold> {
        self.hold(device).filter(|hold| hold.is_live(self.turn.now))
    }

    /// The device's hold, if it is this party's.
    pub fn own_hold(self, party: &Party, device: &str) -> Option<&'a Hold> {
        let hold = self.hold(device)?;
        let holder = holder(self.turn, device)?;
        self.turn.engine().acts_for(party, holder).then_some(hold)
    }

    pub fn own_live_hold(self, party: &Party, device: &str) -> Option<&'a Hold> {
        self.own_hold(party, device)
            .filter(|hold| hold.is_live(self.turn.now))
    }

    pub fn held_by_session(self, session: &Text) -> Vec<String> {
        let is_its = |hold: &&Hold| {
            let holder = holder(self.turn, &hold.device);
            holder.is_some_and(|holder| holder.session.as_ref() == Some(session))
        };
        let holds = self.holds.iter().filter(is_its);
        holds.map(|hold| hold.device.clone()).collect()
    }

    /// Whether the device's lease is starting or ending, and its relay is about to say how it went.
    pub fn is_in_flux(self, device: &str) -> bool {
        self.hold(device).is_some_and(|hold| {
            !hold.is_live(self.turn.now) && self.directory.connected(&hold.relay).is_some()
        })
    }

    pub fn sighting(self, device: &str) -> Option<Sighting<'a>> {
        let owner = self.hold(device).map(|hold| hold.relay.as_str());
        self.directory.sighting(device, owner)
    }

    /// Every device once, in the order of their ids.
    pub fn sightings(self) -> impl Iterator<Item = Sighting<'a>> {
        self.directory.ids().filter_map(move |id| self.sighting(id))
    }

    pub fn is_online(self, device: &str) -> bool {
        self.sighting(device).is_some_and(|seen| seen.online)
    }

    /// Whether anyone may use the device while nobody has a lease on it.
    pub fn is_last_wins(self, device: &str) -> bool {
        self.sighting(device)
            .is_some_and(|seen| seen.device.occupancy == Occupancy::LastWins)
    }

    /// The longest lease that the device's operator allows.
    pub fn cap_secs(self, device: &str) -> u64 {
        let sighting = self.sighting(device);
        let cap = sighting.map_or(0, |seen| seen.device.max_lease_secs);
        cap.clamp(limits::TTL_SECS_MIN, limits::MAX_LEASE_SECS)
    }

    /// The latest deadline that a lease on the device may be given now. A device's cap counts from
    /// each renewal, and a resource's from the start of its lease.
    pub fn latest_deadline(self, device: &str) -> Timestamp {
        let since = self.live_hold(device).and_then(|hold| hold.since);
        since.unwrap_or(self.turn.now) + self.cap_secs(device) * 1_000
    }

    pub fn has_stream(self, device: &str) -> bool {
        self.sighting(device)
            .is_some_and(|seen| seen.device.has_stream)
    }

    pub fn is_quarantined(self, device: &str) -> bool {
        self.sighting(device).is_some_and(|seen| {
            seen.device.condition == Condition::Quarantined
                && self.directory.connected(seen.relay).is_some()
        })
    }

    /// Why a device that is not online cannot be had.
    pub fn offline(self, device: &str) -> Failure {
        if let Some(seen) = self
            .sighting(device)
            .filter(|_| self.is_quarantined(device))
        {
            return Failure::quarantined(device, &seen.device.quarantine);
        }
        let problem =
            format!("{device} is offline, or its relay is not connected; try again later");
        Failure::new(code::OFFLINE, problem)
    }

    /// The party's devices that cannot be reached. Their leases stand, in case they come back.
    pub fn held_offline(self, party: &Party) -> HeldOffline {
        let engine = self.turn.engine();
        let own = engine.leases_matching(Some(party), None, LeaseId::MAX, limits::DEVICES);
        let locks = own.leases.iter().flat_map(|held| &held.lease.resources);
        let offline: Vec<String> = locks
            .map(Resource::as_str)
            .filter(|device| self.live_hold(device).is_some() && !self.is_online(device))
            .map(str::to_owned)
            .collect();
        let offline = cut_aside(offline.len(), offline);
        HeldOffline {
            held_offline: offline.rows,
            held_offline_more: offline.more,
        }
    }
}
