//! Devices: the fleet and the relay both keep to what a holder was told, and a command runs once,
//! under its sender's own lease, or is reported truly.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Commit, Told};
use crate::coverage::Coverage;
use crate::outcome::{instant, rows, text};
use crate::server::Case;
use crate::server::requests::{Action, Agent, Request};
use crate::server::world::World;

/// A device's lease as the history has it.
#[derive(Debug)]
struct Granted {
    agent: Agent,
    fence: u64,
    /// Until when its holder was told that it has the device. It is 0 once that no longer binds.
    promised: u64,
    /// Its holder has been told of it, or may have been.
    is_known: bool,
    has_queued: bool,
}

#[derive(Default)]
pub struct Devices {
    granted: BTreeMap<String, Granted>,
    /// To whom each fence was given.
    owners: BTreeMap<u64, Agent>,
    /// The fences under which a device has vanished.
    excused: BTreeSet<u64>,
    /// The requests whose commands have run.
    commands: BTreeSet<usize>,
}

impl Devices {
    /// Until a relay's first report has been committed, the fleet knows no device.
    pub fn are_unknown(&self) -> bool {
        self.owners.is_empty()
    }

    pub fn excuse(&mut self, fence: u64) {
        self.excused.insert(fence);
    }

    fn binds(&self, lease: &Granted, now: u64) -> bool {
        lease.promised > now && !self.excused.contains(&lease.fence)
    }

    /// `leaving` are the clients that said goodbye in this commit.
    pub(super) fn check(
        &mut self,
        commit: &Commit<'_>,
        leaving: &[usize],
        coverage: &mut Coverage<Case>,
    ) {
        self.free(commit, leaving);
        for event in &commit.after.events {
            let agent = Agent::of_row(event, "agent");
            for device in rows(&event["locks"]).iter().map(text) {
                match event["event"].as_str().unwrap() {
                    "granted" => self.grant(commit, device, &agent, event),
                    "released" | "expired" | "broken" => {
                        let lease = self.granted.remove(&device).unwrap();
                        assert!(
                            !self.binds(&lease, commit.now),
                            "never early: {lease:?} ended with {event}"
                        );
                    }
                    _ => {}
                }
            }
        }
        for told in commit.told.iter().filter(|told| told.is_first) {
            self.check_outcome(commit, &commit.requests[told.request], told, coverage);
        }
        self.free(commit, leaving);

        for (device, lease) in &mut self.granted {
            // A command takes a lease, and keeps it even if it then fails.
            lease.is_known |= commit.active.iter().any(|request| {
                let is_for_it =
                    matches!(request.action, Action::Command { device: its } if its == device);
                request.agent == lease.agent && (is_for_it || commit.is_unseen)
            });
        }
        let holds = &commit.after.holds;
        assert_eq!(
            holds.len(),
            self.granted.len(),
            "durable: {holds:?} against {:?}",
            self.granted
        );
        for hold in holds {
            let lease = &self.granted[&hold.device];
            assert!(
                lease.agent.is_shown_as(&hold.holder),
                "exclusive: {hold:?} is {lease:?}"
            );
            assert!(
                hold.expires_at.is_some(),
                "all or nothing: {hold:?} is blocked, but not leased"
            );
            assert!(
                hold.expires_at >= Some(lease.promised),
                "never early: {hold:?} is {lease:?}"
            );
        }
    }

    /// No promise binds once its holder has set out to release the device.
    fn free(&mut self, commit: &Commit<'_>, leaving: &[usize]) {
        for (device, lease) in &mut self.granted {
            let frees_it = |request: &&Request| {
                let names_it = |named: Option<&str>| named.is_none_or(|named| named == device);
                request.agent == lease.agent
                    && matches!(request.action, Action::Free { device } if names_it(device))
            };
            let is_leaving = |request: &Request| {
                request.agent == lease.agent && leaving.contains(&request.client)
            };
            if commit.active.iter().any(frees_it) || commit.requests.iter().any(is_leaving) {
                lease.promised = 0;
            }
        }
    }

    fn grant(&mut self, commit: &Commit<'_>, device: String, agent: &Agent, event: &Value) {
        let fence = event["fence"].as_u64().unwrap();
        assert!(
            commit.active.iter().any(|request| request.agent == *agent),
            "once: nothing explains that {agent:?} is granted {device}"
        );
        self.owners.insert(fence, agent.clone());
        // The engine grants a device again when its holder extends only a part of a lease.
        let lease = self.granted.entry(device).or_insert(Granted {
            agent: agent.clone(),
            fence,
            promised: 0,
            is_known: false,
            has_queued: !event["waited_ms"].is_null(),
        });
        assert_eq!(lease.agent, *agent, "exclusive: a device is granted twice");
    }

    fn check_outcome(
        &mut self,
        commit: &Commit<'_>,
        request: &Request,
        told: &Told,
        coverage: &mut Coverage<Case>,
    ) {
        let result = &told.result;
        let devices = match &request.action {
            Action::Command { device } => {
                if result.get("code") == "unknown-outcome" {
                    return coverage.count(Case::UnknownOutcome);
                }
                assert_eq!(
                    result.is_ok(),
                    self.commands.contains(&request.number),
                    "once: {request:?}"
                );
                vec![(*device).to_owned()]
            }
            Action::Occupy { devices, .. } if result.is_ok() => {
                let occupied = Vec::from_iter(rows(result.get("occupied")).iter().map(text));
                let has_all = devices
                    .iter()
                    .all(|device| occupied.iter().any(|one| one == device));
                assert!(
                    has_all && occupied.len() == devices.len().max(1),
                    "all or nothing: {request:?}"
                );
                occupied
            }
            Action::Free { .. } if !rows(result.get("released")).is_empty() => {
                return coverage.count(Case::DeviceReleased);
            }
            _ => Vec::new(),
        };
        if result.get("status") == "conflict" {
            coverage.count(Case::DeviceConflict);
        }
        if !result.is_ok() || result.get("expires_at").is_null() {
            return;
        }
        for device in devices {
            let is_ended = |event: &Value| {
                ["released", "expired", "broken"]
                    .iter()
                    .any(|kind| event["event"] == *kind)
                    && rows(&event["locks"]).iter().any(|lock| *lock == device)
            };
            let lease = self
                .granted
                .get_mut(&device)
                .filter(|lease| lease.agent == request.agent);
            let has_ended = commit.after.events.iter().any(is_ended);
            let Some(lease) = lease.filter(|_| !has_ended) else {
                assert!(
                    has_ended || !told.is_decided,
                    "durable: {request:?} does not hold {device}"
                );
                if let Some(lease) = self.granted.get_mut(&device) {
                    lease.is_known |= lease.agent == request.agent;
                }
                continue;
            };
            if matches!(request.action, Action::Occupy { .. }) {
                coverage.count(match lease.is_known {
                    true => Case::DeviceExtended,
                    false if lease.has_queued => Case::DeviceAfterWait,
                    false => Case::DeviceGranted,
                });
            }
            if told.is_decided {
                lease.promised = lease.promised.max(instant(result.get("expires_at")));
            }
            lease.is_known = true;
        }
    }
}

impl World<'_> {
    /// The relay is about to run a request's command under this fence.
    pub fn check_command(&mut self, place: usize, number: usize, fence: u64) {
        let (devices, request) = (
            &mut self.places[place].ledger.devices,
            &self.requests[number],
        );
        assert!(
            devices.commands.insert(number),
            "once: {request:?} ran twice"
        );
        assert_eq!(
            devices.owners[&fence], request.agent,
            "exclusive: {request:?} ran under {fence}"
        );
        let outcome = request.outcome.as_ref();
        assert!(
            outcome.is_none_or(|outcome| outcome.get("code") == "unknown-outcome"),
            "once: {request:?} ran after its answer"
        );
        self.coverage.count(Case::CommandRun);
    }

    /// Holds what the relay enforces against what callers were told.
    pub fn check_relay(&self, place: usize) {
        let devices = &self.places[place].ledger.devices;
        let enforced = &self.places[place].relay.as_ref().unwrap().leases;
        for (device, lease) in &devices.granted {
            let at_relay = enforced
                .get(device)
                .filter(|one| devices.owners[&one.fence] == lease.agent);
            assert!(
                !devices.binds(lease, self.now())
                    || at_relay.is_some_and(|one| one.deadline >= lease.promised),
                "never early: {device} is {lease:?}, and at its relay {at_relay:?}"
            );
        }
        if !self.is_relay_in_step(place) {
            return;
        }
        let active = self.active_requests(place);
        for (device, at_relay) in enforced {
            let agent = &devices.owners[&at_relay.fence];
            let lease = devices
                .granted
                .get(device)
                .filter(|lease| lease.agent == *agent);
            assert!(
                lease.is_some_and(|lease| lease.is_known)
                    || active
                        .iter()
                        .any(|number| self.requests[*number].agent == *agent),
                "all or nothing: {device} is left with {agent:?}, who was never given it"
            );
        }
    }
}
