//! Keeps each device's hold in step with its lease in the engine.

use leasehold_api::Outcome;
use leasehold_api::devices::limits;
use leasehold_api::devices::uplink::{EndCause, ToRelay};
use leasehold_core::{Command, EventKind, LeaseId, Party, Resource, Selection};

use super::directory::Sighting;
use super::records::{Hold, HoldState, Job};
use super::{key, locks};
use crate::Result;
use crate::sql::Param;
use crate::tools::View;
use crate::turn::Turn;

impl<'a> View<'a> {
    pub(super) fn hold(self, device: &str) -> Option<&'a Hold> {
        self.state.fleet.holds.get(&key(device))
    }

    pub(super) fn holder(self, device: &str) -> Option<&'a Party> {
        let page = self.state.engine.leases_matching(
            None,
            Some(&Resource::lock(device).ok()?),
            LeaseId::MAX,
            1,
        );
        page.leases.first().map(|held| held.holder)
    }

    /// The device's hold, if it is this party's.
    pub(super) fn own_hold(self, party: &Party, device: &str) -> Option<&'a Hold> {
        self.hold(device).filter(|_| {
            self.holder(device)
                .is_some_and(|holder| self.state.engine.acts_for(party, holder))
        })
    }

    pub(super) fn sighting(self, device: &str) -> Option<Sighting<'a>> {
        self.state
            .fleet
            .directory
            .sighting(device, self.hold(device).map(|hold| hold.relay.as_str()))
    }

    /// Such a job need not find the device online yet, so its wait outlasts a relay's reconnecting.
    pub(super) fn would_queue(self, job: &Job, device: &str) -> bool {
        job.route.until > self.now
            && self.hold(device).is_some()
            && self.own_hold(&job.party, device).is_none()
    }

    pub(super) fn cap_secs(self, device: &str) -> u64 {
        let cap = self
            .sighting(device)
            .map_or(0, |sighting| sighting.device.max_lease_secs);
        cap.clamp(limits::TTL_SECS_MIN, limits::MAX_LEASE_SECS)
    }

    /// Tells a holder which of its devices cannot be reached. Their leases stand, in case they come back.
    pub fn with_offline(self, outcome: Outcome, party: &Party) -> Outcome {
        let own = self
            .state
            .engine
            .leases_matching(Some(party), None, LeaseId::MAX, limits::DEVICES)
            .leases;
        let devices = own
            .iter()
            .flat_map(|held| &held.lease.resources)
            .map(Resource::as_str);
        let is_offline = |device: &&str| {
            self.hold(device).is_some_and(|hold| hold.is_live(self.now))
                && !self
                    .sighting(device)
                    .is_some_and(|sighting| sighting.online)
        };
        let offline: Vec<&str> = devices.filter(is_offline).collect();
        outcome.with_aside("held_offline", offline.len(), offline)
    }

    /// Whether the device's lease is starting or ending, and its relay is about to say which way it went.
    pub(super) fn is_in_flux(self, device: &str) -> bool {
        self.hold(device).is_some_and(|hold| {
            !hold.is_live(self.now) && self.state.fleet.directory.connected(&hold.relay).is_some()
        })
    }
}

impl Turn<'_> {
    pub(super) fn put_hold(&mut self, hold: Hold) -> Result<()> {
        let key = key(&hold.device);
        self.sql.execute(
            "INSERT OR REPLACE INTO holds VALUES (?, ?)",
            &[
                Param::Text(&key),
                Param::Text(&serde_json::to_string(&hold)?),
            ],
        )?;
        self.state.fleet.holds.insert(key, hold);
        Ok(())
    }

    fn remove_hold(&mut self, device: &str) -> Result<Option<Hold>> {
        self.sql.execute(
            "DELETE FROM holds WHERE device = ?",
            &[Param::Text(&key(device))],
        )?;
        Ok(self.state.fleet.holds.remove(&key(device)))
    }

    /// Asks the relay to end the lease. The device stays blocked until it confirms.
    pub(super) fn end_hold(&mut self, device: &str) -> Result<()> {
        let Some(hold) = self.view().hold(device).cloned() else {
            return Ok(());
        };
        self.tell_relay(
            &hold.relay,
            ToRelay::End {
                device: hold.device.clone(),
                fence: hold.fence,
            },
        );
        self.put_hold(Hold {
            state: HoldState::Ending,
            ..hold
        })
    }

    /// Ends the `fresh` reservations. The other devices keep the deadlines that their holder was told.
    pub(super) fn undo(&mut self, devices: &[String], fresh: &[String]) -> Result<()> {
        for device in devices {
            let Some(hold) = self.view().hold(device).cloned() else {
                continue;
            };
            match (hold.state, fresh.contains(device)) {
                (HoldState::Reserved, true) => self.end_hold(device)?,
                (HoldState::Active, false) => self.put_hold(Hold {
                    overruns: true,
                    ..hold
                })?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Has the relays end the leases that would outlast their deadlines. Each stays active, so that its end is a loss.
    pub(super) fn cut_overruns(&mut self) -> Result<()> {
        let due = self
            .state
            .fleet
            .holds
            .values()
            .filter(|hold| hold.overruns && hold.until <= self.now);
        for hold in due.cloned().collect::<Vec<_>>() {
            self.tell_relay(
                &hold.relay,
                ToRelay::End {
                    device: hold.device.clone(),
                    fence: hold.fence,
                },
            );
            self.put_hold(Hold {
                overruns: false,
                ..hold
            })?;
        }
        Ok(())
    }

    /// The relay has confirmed the end, so the next waiter may have the device.
    pub(super) fn hold_ended(&mut self, device: &str, cause: EndCause) -> Result<()> {
        let holder = self.view().holder(device).cloned();
        let (Some(hold), Some(by)) = (self.remove_hold(device)?, holder) else {
            return Ok(());
        };
        let mut step = self.state.engine.step(
            self.now,
            Command::Release {
                by,
                what: Selection::AnyOf(locks([&hold.device])),
            },
        );
        // To the engine it is a release. To a holder that did not ask for it, it is a loss.
        for event in step
            .events
            .iter_mut()
            .filter(|event| event.kind == EventKind::Released && hold.state == HoldState::Active)
        {
            event.kind = match cause {
                EndCause::Vanished => EventKind::Broken {
                    by: "leasehold".into(),
                    why: "the device has gone".into(),
                },
                EndCause::Expired | EndCause::Released => EventKind::Expired,
            };
        }
        self.write(step).map(drop)
    }

    /// The engine has ended these leases with no word from their relays.
    pub(super) fn holds_lapsed(&mut self, resources: &[Resource]) -> Result<()> {
        for resource in resources {
            if self.view().hold(resource.as_str()).is_some()
                && let Some(hold) = self.remove_hold(resource.as_str())?
            {
                self.tell_relay(
                    &hold.relay,
                    ToRelay::End {
                        device: hold.device,
                        fence: hold.fence,
                    },
                );
            }
        }
        Ok(())
    }
}
