//! The second half of leasing devices: asking their relays, and then activating or undoing all.

use leasehold_api::devices::results::Attempt;
use leasehold_api::devices::uplink::Ask;
use leasehold_api::devices::{Addresses, Deadline, Failure, Occupied, code, limits};
use leasehold_api::{Outcome, time};
use leasehold_core::{Command, Grant, Party, Reply, Resource, Selection};

use super::occupy::MARGIN_MS;
use super::records::{Asked, Goal, Hold, HoldState, Reservation, Stage};
use super::run::{Done, JobRun, Progress};
use crate::Result;
use crate::kernel::Turn;

/// How often a job starts over because a relay says that its lease has ended.
const RESTARTS_MAX: u8 = 2;

/// A device that has not agreed to its lease.
struct Declined {
    device: String,
    failure: Failure,
}

/// Releases what the engine has granted to a job that no longer wants it.
pub(super) fn give_back(turn: &mut Turn<'_>, party: &Party, grant: &Grant) -> Result<()> {
    turn.step(Command::Release {
        by: party.clone(),
        what: Selection::AnyOf(grant.new.clone()),
    })?;
    Ok(())
}

fn device_ids(locks: &[Resource]) -> Vec<String> {
    locks.iter().map(|lock| lock.as_str().to_owned()).collect()
}

impl JobRun<'_, '_> {
    /// The engine has granted the locks. Now each device must agree.
    pub(super) fn reserve(&mut self, grant: &Grant) -> Result<Progress> {
        self.leave_queue()?;
        let fresh = device_ids(&grant.new);
        let renewed = device_ids(&grant.renewed);
        let devices = [fresh.as_slice(), &renewed].concat();

        // While the job waited, a device may have gone, or another call of this agent may have
        // taken it.
        let view = self.view();
        let relays: Vec<String> = devices
            .iter()
            .filter_map(|device| view.sighting(device))
            .filter(|seen| seen.online)
            .map(|seen| seen.relay.to_owned())
            .collect();
        let is_unsettled = |device: &String| view.live_hold(device).is_none();
        if relays.len() < devices.len() || renewed.iter().any(is_unsettled) {
            give_back(self.turn, &self.job.party, grant)?;
            return Ok(self.restart());
        }

        self.ask_relays(grant, devices, fresh, &relays)
    }

    /// Resources that are being reset stay reserved while their job can wait. So it loses no place
    /// in the queue, and its lease starts only when they are ready.
    fn reserve_again(&mut self, reservation: &Reservation) -> Result<Option<Progress>> {
        let Reservation { devices, fresh, .. } = reservation.clone();
        let view = self.view();
        let relay = |device: &String| {
            let hold = view.own_hold(&self.job.party, device)?;
            let stands = hold.state == HoldState::Reserved || hold.is_live(self.turn.now);
            (stands && view.is_online(device)).then(|| hold.relay.clone())
        };
        let Some(relays) = devices.iter().map(relay).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let ttl_secs = match self.job.goal {
            Goal::Occupy { ttl_secs, .. } => ttl_secs,
            _ => limits::TTL_SECS_DEFAULT,
        };
        match self.claim(&devices, ttl_secs, 0)? {
            Reply::Granted(grant) => self.ask_relays(&grant, devices, fresh, &relays).map(Some),
            _ => Ok(None),
        }
    }

    fn ask_relays(
        &mut self,
        grant: &Grant,
        devices: Vec<String>,
        fresh: Vec<String>,
        relays: &[String],
    ) -> Result<Progress> {
        let now = self.turn.now;
        for (device, relay) in devices.iter().zip(relays) {
            // What is left of one device's lease may be above another's cap.
            let latest = self.view().latest_deadline(device);
            let until = grant.expires_at.saturating_sub(MARGIN_MS).min(latest);
            if fresh.contains(device) {
                let hold = Hold {
                    device: device.clone(),
                    relay: relay.clone(),
                    fence: self.view().hold(device).map_or(grant.fence, |it| it.fence),
                    until,
                    state: HoldState::Reserved,
                    ticket: None,
                    overruns: false,
                    since: self.view().has_stream(device).then_some(now),
                    broken: None,
                };
                self.fleet.holds.put(self.turn.sql, hold)?;
            }
            let hold = self.fleet.holds.get(device);
            let ask = Ask::Occupy {
                device: device.clone(),
                fence: hold.map_or(grant.fence, |hold| hold.fence),
                ttl_ms: until.saturating_sub(now),
            };
            self.ask(relay, ask);
        }
        let reservation = Reservation {
            devices,
            fresh,
            since: now,
        };
        Ok(self.enter(Stage::Reserving(reservation), limits::ASK_SECS))
    }

    /// Every relay has answered, or the time is up.
    pub(super) fn end_reserving(&mut self, reservation: &Reservation) -> Result<Progress> {
        let asks = std::mem::take(&mut self.job.asks);
        let holds = match self.agreed_holds(asks, reservation) {
            Ok(holds) => holds,
            Err(declined) => {
                if declined.failure.code == code::RESETTING
                    && self.can_wait()
                    && let Some(progress) = self.reserve_again(reservation)?
                {
                    return Ok(progress);
                }
                let fleet = &mut *self.fleet;
                fleet.holds.undo(self.turn, &fleet.directory, reservation)?;
                return self.after_refusal(*declined);
            }
        };
        for hold in &holds {
            self.fleet.holds.put(self.turn.sql, hold.clone())?;
        }
        if matches!(self.job.goal, Goal::Occupy { .. })
            && let Some(reply) = self.occupied(&reservation.devices, &holds)
        {
            if reply.cap_in_secs.is_some() && !self.job.route.acks {
                let note = "To connect to it, release it and use `leasehold run --device ID -- \
                    COMMAND`, or occupy it through `leasehold mcp`.";
                self.job.notes.push(note.to_owned());
            }
            return Ok(Progress::Done(Done {
                outcome: Outcome::of(&reply),
                image: None,
                devices: reply.occupied,
            }));
        }
        // The lease was taken for a command, which can be sent now.
        Ok(self.restart())
    }

    /// The holds as they stand if every device has agreed, or else the first one that has not.
    fn agreed_holds(
        &self,
        asks: Vec<Asked>,
        reservation: &Reservation,
    ) -> Result<Vec<Hold>, Box<Declined>> {
        let mut holds = Vec::new();
        for asked in asks {
            let Ask::Occupy {
                device,
                fence,
                ttl_ms,
            } = asked.what
            else {
                continue;
            };
            let hold = self.fleet.holds.get(&device);
            // Past its old deadline, a lease that was being extended may have been told to end.
            let stands =
                |hold: &Hold| hold.state == HoldState::Reserved || hold.is_live(self.turn.now);
            let hold = hold.filter(|hold| hold.fence == fence && stands(hold));
            let failure = match (asked.answer, hold) {
                (Some(Ok(success)), Some(hold)) => {
                    holds.push(Hold {
                        until: hold.until.max(reservation.since + ttl_ms),
                        state: HoldState::Active,
                        ticket: success.ticket,
                        ..hold.clone()
                    });
                    continue;
                }
                (Some(Ok(_)), None) => {
                    let problem = format!("The lease on {device} ended meanwhile; occupy it again");
                    Failure::new(code::STALE_FENCE, problem)
                }
                (Some(Err(failure)), _) => failure,
                (None, _) => self.view().offline(&device),
            };
            return Err(Box::new(Declined { device, failure }));
        }
        Ok(holds)
    }

    fn occupied(&self, devices: &[String], holds: &[Hold]) -> Option<Occupied> {
        let first_end = holds.iter().map(|hold| hold.until).min()?;
        let resources = holds.iter().filter(|hold| hold.since.is_some());
        let cap = resources
            .map(|hold| self.view().latest_deadline(&hold.device))
            .min();
        Some(Occupied {
            cap_in_secs: cap.map(|cap| time::secs_between(self.turn.now, cap)),
            addresses: Addresses::default(),
            ok: true,
            action: "occupy".to_owned(),
            device: match devices {
                [only] => Some(only.clone()),
                _ => None,
            },
            occupied: devices.to_vec(),
            holder: self.turn.name(&self.job.party.agent),
            busy: true,
            deadline: Deadline::new(self.turn.now, first_end),
            fence: holds.iter().map(|hold| hold.fence).max()?,
        })
    }

    fn after_refusal(&mut self, Declined { device, failure }: Declined) -> Result<Progress> {
        if failure.code == code::STALE_FENCE {
            return self.start_over(&device, failure);
        }
        if self.job.wants_any_of_a_kind() && self.job.tried.len() < limits::DEVICES_PER_CALL {
            self.job.tried.push(device);
            return Ok(self.restart());
        }
        let may_come_free = failure.code == code::OCCUPIED || self.view().is_quarantined(&device);
        if may_come_free && self.can_wait() {
            return Ok(self.pause());
        }
        let attempt = Attempt {
            device: Some(device),
            ..Attempt::default()
        };
        Ok(attempt.failed(failure).into())
    }

    /// The relay no longer has this lease, and has run nothing. The job may take a new one.
    pub(super) fn start_over(&mut self, device: &str, failure: Failure) -> Result<Progress> {
        let hold = self.view().own_hold(&self.job.party, device);
        if hold.is_some_and(|hold| hold.state == HoldState::Active) {
            let fleet = &mut *self.fleet;
            fleet.holds.end(self.turn, &fleet.directory, device)?;
        }
        self.job.restarts += 1;
        if self.job.restarts > RESTARTS_MAX {
            return Ok(failure.into());
        }
        Ok(self.restart())
    }
}
