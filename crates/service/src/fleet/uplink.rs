//! Relays' side of a fleet: what they report, and what is set right when they come back.

use std::collections::BTreeSet;

use leasehold_api::devices::request::Wanted;
use leasehold_api::devices::uplink::{Ask, EndCause, FromRelay, Standing, ToRelay};
use leasehold_api::devices::{Answer, Failure, code, is_read, limits};
use leasehold_api::key::Role;
use leasehold_api::outcome::size_of_json;
use leasehold_api::wire::ServerFrame;

use super::directory::Relay;
use super::jobs::Progress;
use super::key;
use super::records::{Goal, Hold, HoldState, Stage};
use crate::turn::Turn;
use crate::{Line, Result};

impl Turn<'_> {
    pub fn hear_relay(&mut self, line: &Line, message: FromRelay) -> Result<()> {
        let Some(relay) = line
            .session_id()
            .filter(|_| self.is_fleet() && line.socket && line.key.role == Role::Relay)
        else {
            self.send(
                &line.id,
                ServerFrame::Error {
                    message: "a relay needs a key with the role `relay`, on the fleet's socket"
                        .to_owned(),
                },
            );
            return Ok(());
        };
        let is_current = self
            .state
            .fleet
            .directory
            .connected(&relay)
            .is_some_and(|known| known.line.as_ref() == Some(&line.id));
        match message {
            FromRelay::Hello {
                boot,
                devices,
                leases,
                asks,
            } => {
                let boot: String = boot.chars().take(64).collect();
                self.greet(
                    Relay {
                        id: relay.to_string(),
                        boot: boot.clone(),
                        line: Some(line.id.clone()),
                        seen_at: self.now,
                    },
                    &devices,
                )?;
                self.square_holds(&relay, &leases)?;
                self.square_asks(&relay, &boot, &asks)
            }
            _ if !is_current => Ok(()),
            FromRelay::Devices { put, gone } => {
                gone.iter().try_for_each(|device| {
                    self.state.fleet.directory.remove(self.sql, &relay, device)
                })?;
                let free = put
                    .iter()
                    .filter(|device| device.online && device.outsider.is_none());
                let free = free.map(|device| key(&device.id)).collect();
                put.into_iter().try_for_each(|device| {
                    self.state.fleet.directory.put(self.sql, &relay, device)
                })?;
                self.devices_changed(&free)
            }
            FromRelay::Answer { ask, answer } => self.take_answer(&relay, ask, answer),
            FromRelay::Ended {
                device,
                fence,
                cause,
            } => match self.view().hold(&device) {
                Some(hold) if hold.relay == *relay && hold.fence == fence => {
                    self.hold_ended(&device, cause)
                }
                _ => Ok(()),
            },
        }
    }

    fn greet(&mut self, relay: Relay, devices: &[String]) -> Result<()> {
        let directory = &mut self.state.fleet.directory;
        let seen: BTreeSet<String> = devices.iter().map(|device| key(device)).collect();
        for device in directory
            .keys_of(&relay.id)
            .iter()
            .filter(|device| !seen.contains(*device))
        {
            directory.remove(self.sql, &relay.id, device)?;
        }
        directory.put_relay(self.sql, relay)?;
        directory.forget_absent_relays(self.sql, self.now)?;
        self.devices_changed(&BTreeSet::new())
    }

    /// Ends the holds that the relay no longer has, and tells it which of its own stand.
    fn square_holds(&mut self, relay: &str, enforced: &[(String, u64)]) -> Result<()> {
        let holds: Vec<Hold> = self
            .state
            .fleet
            .holds
            .values()
            .filter(|hold| hold.relay == relay)
            .cloned()
            .collect();
        let enforced: BTreeSet<(String, u64)> = enforced
            .iter()
            .map(|(device, fence)| (key(device), *fence))
            .collect();
        let mut leases = Vec::new();
        for hold in holds {
            match hold.state {
                HoldState::Ending => self.end_hold(&hold.device)?,
                HoldState::Active if !enforced.contains(&(key(&hold.device), hold.fence)) => {
                    self.hold_ended(&hold.device, EndCause::Expired)?
                }
                HoldState::Active if hold.until <= self.now => {}
                _ => leases.push(Standing {
                    device: hold.device,
                    fence: hold.fence,
                    remaining_ms: hold.until.saturating_sub(self.now),
                }),
            }
        }
        self.tell_relay(relay, ToRelay::Sync { leases });
        Ok(())
    }

    /// Sends again what never arrived. A command that an earlier boot may have run is never sent again.
    fn square_asks(&mut self, relay: &str, boot: &str, known: &[u64]) -> Result<()> {
        for id in self.jobs_where(|job| {
            job.asks
                .iter()
                .any(|ask| ask.relay == relay && ask.answer.is_none())
        }) {
            self.with_job(id, |turn, job| {
                for ask in job
                    .asks
                    .iter_mut()
                    .filter(|ask| ask.relay == relay && ask.answer.is_none())
                {
                    if ask.boot != boot
                        && matches!(&ask.what, Ask::Work { work, .. } if !is_read(work.action()))
                    {
                        ask.answer = Some(Err(Failure::new(
                            code::UNKNOWN_OUTCOME,
                            "its relay restarted",
                        )));
                    } else if ask.boot != boot || !known.contains(&ask.id) {
                        boot.clone_into(&mut ask.boot);
                        turn.tell_relay(
                            relay,
                            ToRelay::Ask {
                                ask: ask.id,
                                what: ask.what.clone(),
                            },
                        );
                    }
                }
                Ok(Progress::Changed)
            })?;
        }
        Ok(())
    }

    fn take_answer(&mut self, relay: &str, id: u64, answer: Answer) -> Result<()> {
        self.tell_relay(relay, ToRelay::Taken { asks: vec![id] });
        let Some(job) = self
            .jobs_where(|job| {
                job.asks
                    .iter()
                    .any(|ask| ask.id == id && ask.relay == relay)
            })
            .pop()
        else {
            return Ok(());
        };
        self.with_job(job, |turn, job| {
            let is_command = matches!(job.goal, Goal::Work { .. }) && job.stage == Stage::Working;
            for ask in job.asks.iter_mut().filter(|ask| ask.id == id) {
                ask.answer
                    .get_or_insert(bounded(answer.clone(), is_command));
            }
            // Finishing here keeps an image out of storage.
            if job.is_answered() {
                turn.progress(job)
            } else {
                Ok(Progress::Changed)
            }
        })
        .map(drop)
    }

    /// A job that waits for a pool may now have a device to take, also one of `free` that had refused it.
    fn devices_changed(&mut self, free: &BTreeSet<String>) -> Result<()> {
        self.state.fleet.tools_changed = true;
        for id in self.jobs_where(|job| {
            job.stage == Stage::Queued
                && matches!(
                    job.goal,
                    Goal::Occupy {
                        wanted: Wanted::Kind(_),
                        ..
                    }
                )
        }) {
            self.with_job(id, |turn, job| {
                job.tried.retain(|device| !free.contains(&key(device)));
                Ok(turn.restart(job))
            })?;
        }
        Ok(())
    }

    /// A relay always answers in time, so this one's connection may have died without closing. It
    /// counts as away until it connects again, which it is told to do in case it is still there.
    pub(super) fn doubt_relay(&mut self, id: &str) -> Result<()> {
        let had_time = |relay: &&Relay| relay.seen_at + limits::ASK_SECS * 1_000 <= self.now;
        let Some(line) = self
            .state
            .fleet
            .directory
            .connected(id)
            .filter(had_time)
            .and_then(|relay| relay.line.clone())
        else {
            return Ok(());
        };
        self.send(
            &line,
            ServerFrame::Retry {
                message: "an answer from this relay did not arrive in time".to_owned(),
            },
        );
        self.drop_relays(|gone| gone == line)
    }

    /// Marks the relays on these lines as away. Their devices are offline, and their leases stand.
    pub fn drop_relays(&mut self, is_gone: impl Fn(&str) -> bool) -> Result<()> {
        let gone = self
            .state
            .fleet
            .directory
            .relays()
            .filter(|relay| relay.line.as_deref().is_some_and(&is_gone));
        for relay in gone.cloned().collect::<Vec<_>>() {
            self.state.fleet.directory.put_relay(
                self.sql,
                Relay {
                    line: None,
                    seen_at: self.now,
                    ..relay
                },
            )?;
            self.state.fleet.tools_changed = true;
        }
        Ok(())
    }

    /// Once a batch, tells the shims to look at the typed tools again.
    pub fn announce_tools(&mut self) {
        if std::mem::take(&mut self.state.fleet.tools_changed) {
            for line in self
                .host
                .lines()
                .iter()
                .filter(|line| line.socket && line.key.role != Role::Relay)
            {
                self.send(&line.id, ServerFrame::DevicesChanged {});
            }
        }
    }
}

/// A relay bounds its answers. This holds against one that does not, since answers are stored.
fn bounded(mut answer: Answer, is_command: bool) -> Answer {
    let image = answer
        .as_mut()
        .ok()
        .and_then(|done| done.image.take())
        .filter(|_| is_command);
    if size_of_json(&serde_json::json!(answer)) > 2 * limits::PAYLOAD_BYTES {
        return Err(Failure::new(
            code::UNKNOWN_OUTCOME,
            "its answer was too large",
        ));
    }
    answer.map(|done| leasehold_api::devices::Success { image, ..done })
}
