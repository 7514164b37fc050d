//! The relays' side of a fleet: what they report, and what is set right when they come back.

use std::collections::BTreeSet;

use leasehold_api::devices::uplink::{Ask, EndCause, FromRelay, Standing, ToRelay};
use leasehold_api::devices::{Answer, Device, Failure, Success, code, is_read, limits};
use leasehold_api::key::Role;
use leasehold_api::lists::json_bytes;
use leasehold_api::wire::ServerFrame;

use super::directory::Relay;
use super::records::{Asked, Goal, Hold, HoldState, Job, Stage};
use super::run::{JobRun, Progress};
use super::{Fleet, folded_id};
use crate::Result;
use crate::kernel::{Line, Turn};

const BOOT_CHARS: usize = 64;

impl Fleet {
    pub fn hear_relay(
        &mut self,
        turn: &mut Turn<'_>,
        line: &Line,
        message: FromRelay,
    ) -> Result<()> {
        let may_be_relay = turn.is_fleet() && line.socket && line.key.role == Role::Relay;
        let relay = match line.session_id() {
            Some(session) if may_be_relay => session.to_string(),
            _ => {
                let message = "a relay needs a key with the role `relay`, on the fleet's socket";
                let message = message.to_owned();
                turn.send(&line.id, ServerFrame::Error { message });
                return Ok(());
            }
        };
        let is_current = self.directory.line_of(&relay) == Some(&line.id);
        match message {
            FromRelay::Hello {
                boot,
                devices,
                leases,
                asks,
            } => {
                let relay = Relay {
                    id: relay,
                    boot: boot.chars().take(BOOT_CHARS).collect(),
                    line: Some(line.id.clone()),
                    seen_at: turn.now,
                };
                self.greet(turn, relay.clone(), &devices)?;
                self.sync_holds(turn, &relay.id, &leases)?;
                self.sync_asks(turn, &relay, &asks)
            }
            // The relay has connected again since, and has said there what still matters.
            _ if !is_current => Ok(()),
            FromRelay::Devices { put, gone } => self.update_devices(turn, &relay, put, &gone),
            FromRelay::Answer { ask, answer } => self.take_answer(turn, &relay, ask, answer),
            FromRelay::Ended {
                device,
                fence,
                cause,
            } => match self.holds.get(&device) {
                Some(hold) if hold.relay == relay && hold.fence == fence => {
                    self.holds.confirm_end(turn, &device, cause)
                }
                _ => Ok(()),
            },
        }
    }

    fn greet(&mut self, turn: &mut Turn<'_>, relay: Relay, devices: &[String]) -> Result<()> {
        let seen: BTreeSet<String> = devices.iter().map(|device| folded_id(device)).collect();
        for device in self.directory.ids_seen_by(&relay.id) {
            if !seen.contains(&device) {
                self.directory.remove(turn.sql, &relay.id, &device)?;
            }
        }
        self.directory.put_relay(turn.sql, relay)?;
        self.directory.forget_absent_relays(turn.sql, turn.now)?;
        self.devices_changed(turn, &BTreeSet::new())
    }

    /// Ends the holds that the relay no longer enforces, and tells it which of its leases stand.
    fn sync_holds(
        &mut self,
        turn: &mut Turn<'_>,
        relay: &str,
        enforced: &[(String, u64)],
    ) -> Result<()> {
        let enforced: BTreeSet<(String, u64)> = enforced
            .iter()
            .map(|(device, fence)| (folded_id(device), *fence))
            .collect();
        let own = self.holds.iter().filter(|hold| hold.relay == relay);
        let own: Vec<Hold> = own.cloned().collect();
        let mut leases = Vec::new();
        for hold in own {
            let device = hold.device;
            let is_enforced = enforced.contains(&(folded_id(&device), hold.fence));
            match hold.state {
                HoldState::Ending => self.holds.end(turn, &self.directory, &device)?,
                HoldState::Active if !is_enforced => {
                    self.holds.confirm_end(turn, &device, EndCause::Expired)?;
                }
                // The relay ends a lease that is left out of the list.
                HoldState::Active if hold.until <= turn.now => {}
                HoldState::Active | HoldState::Reserved => leases.push(Standing {
                    device,
                    fence: hold.fence,
                    remaining_ms: hold.until.saturating_sub(turn.now),
                }),
            }
        }
        self.directory.tell(turn, relay, ToRelay::Sync { leases });
        Ok(())
    }

    /// `known` are the asks that the relay has received since it started.
    fn sync_asks(&mut self, turn: &mut Turn<'_>, relay: &Relay, known: &[u64]) -> Result<()> {
        let awaits_it = |job: &Job| job.asks.iter().any(|ask| ask.awaits(&relay.id));
        let mut ids = self.jobs.ids_where(awaits_it);
        // They go in their first order, since the last extension of a lease sets its deadline.
        ids.sort_by_key(|id| Some(self.jobs.get(*id)?.asks.first()?.id));
        for id in ids {
            self.with_job(turn, id, |run| Ok(run.ask_again(relay, known)))?;
        }
        Ok(())
    }

    fn update_devices(
        &mut self,
        turn: &mut Turn<'_>,
        relay: &str,
        put: Vec<Device>,
        gone: &[String],
    ) -> Result<()> {
        for device in gone {
            self.directory.remove(turn.sql, relay, device)?;
        }
        let mut free = BTreeSet::new();
        for device in put {
            if device.online && device.outsider.is_none() {
                free.insert(folded_id(&device.id));
            }
            self.directory.put(turn.sql, relay, device)?;
        }
        self.devices_changed(turn, &free)
    }

    /// A job that waits for any device of a type may have one to take now. That may be one of the
    /// `free` devices that has refused it before.
    fn devices_changed(&mut self, turn: &mut Turn<'_>, free: &BTreeSet<String>) -> Result<()> {
        self.tools_changed = true;
        let waits_for_any = |job: &Job| job.stage == Stage::Queued && job.wants_any_of_a_kind();
        for id in self.jobs.ids_where(waits_for_any) {
            self.with_job(turn, id, |run| {
                let tried = &mut run.job.tried;
                tried.retain(|device| !free.contains(&folded_id(device)));
                Ok(run.restart())
            })?;
        }
        Ok(())
    }

    fn take_answer(
        &mut self,
        turn: &mut Turn<'_>,
        relay: &str,
        ask: u64,
        answer: Answer,
    ) -> Result<()> {
        let taken = ToRelay::Taken { asks: vec![ask] };
        self.directory.tell(turn, relay, taken);
        let is_it = |asked: &Asked| asked.id == ask && asked.relay == relay;
        let asker = self.jobs.iter().find(|job| job.asks.iter().any(is_it));
        if let Some(id) = asker.map(|job| job.id) {
            self.with_job(turn, id, |run| run.take_answer(ask, answer))?;
        }
        Ok(())
    }

    /// A relay always answers in time, so this one's connection may have died without closing. It
    /// counts as away until it connects again, and it is told to do so in case it is still there.
    pub(super) fn doubt_relay(&mut self, turn: &mut Turn<'_>, id: &str) -> Result<()> {
        let had_time = |relay: &&Relay| relay.seen_at + limits::ASK_SECS * 1_000 <= turn.now;
        let relay = self.directory.connected(id).filter(had_time);
        let Some(line) = relay.and_then(|relay| relay.line.clone()) else {
            return Ok(());
        };
        let message = "an answer from this relay did not arrive in time".to_owned();
        turn.send(&line, ServerFrame::Retry { message });
        self.disconnect_relays(turn, &|other| other == line)
    }

    /// Marks the relays on these lines as away. Their devices go offline, and their leases stand.
    pub(super) fn disconnect_relays(
        &mut self,
        turn: &Turn<'_>,
        is_closed: &dyn Fn(&str) -> bool,
    ) -> Result<()> {
        let is_gone = |relay: &&Relay| relay.line.as_deref().is_some_and(is_closed);
        let gone: Vec<Relay> = self.directory.relays().filter(is_gone).cloned().collect();
        for mut relay in gone {
            relay.line = None;
            relay.seen_at = turn.now;
            self.directory.put_relay(turn.sql, relay)?;
            self.tools_changed = true;
        }
        Ok(())
    }
}

impl JobRun<'_, '_> {
    /// Sends again what never reached the relay. A command that it may have run before it restarted
    /// is never sent again.
    fn ask_again(&mut self, relay: &Relay, known: &[u64]) -> Progress {
        for ask in self.job.asks.iter_mut().filter(|ask| ask.awaits(&relay.id)) {
            let has_restarted = ask.boot != relay.boot;
            let is_command = matches!(&ask.what, Ask::Work { work, .. } if !is_read(work.action()));
            if has_restarted && is_command {
                let failure = Failure::new(code::UNKNOWN_OUTCOME, "its relay restarted");
                ask.answer = Some(Err(failure));
            } else if has_restarted || !known.contains(&ask.id) {
                ask.boot.clone_from(&relay.boot);
                let message = ToRelay::Ask {
                    ask: ask.id,
                    what: ask.what.clone(),
                };
                self.fleet.directory.tell(self.turn, &relay.id, message);
            }
        }
        Progress::Changed
    }

    fn take_answer(&mut self, id: u64, answer: Answer) -> Result<Progress> {
        let job = &mut self.job;
        let may_have_image = matches!(job.goal, Goal::Work(_)) && job.stage == Stage::Working;
        if let Some(ask) = job.asks.iter_mut().find(|ask| ask.id == id)
            && ask.answer.is_none()
        {
            ask.answer = Some(bounded(answer, may_have_image));
        }
        // The job goes on at once, before it is stored, so that an image stays out of storage.
        if job.is_answered() {
            return self.advance();
        }
        Ok(Progress::Changed)
    }
}

/// A relay bounds its answers. They are stored, so this guards against a relay that does not.
fn bounded(mut answer: Answer, may_have_image: bool) -> Answer {
    let image = match &mut answer {
        Ok(success) => success.image.take(),
        Err(_) => None,
    };
    if json_bytes(&answer) > 2 * limits::PAYLOAD_BYTES {
        let problem = "its answer was too large";
        return Err(Failure::new(code::UNKNOWN_OUTCOME, problem));
    }
    if !may_have_image {
        return answer;
    }
    answer.map(|success| Success { image, ..success })
}
