//! The first half of leasing devices: choosing them, and claiming their locks in the engine.

use leasehold_api::devices::{DeviceRefusal, Failure, Wanted, code, limits};
use leasehold_api::text::quoted;
use leasehold_api::{Outcome, Status};
use leasehold_core::{
    Claim, Command, Grant, Mode, Party, Refusal, Renewal, Reply, Resource, Timestamp, Wait, fold,
};

use super::directory::Sighting;
use super::records::{Goal, Stage};
use super::run::{JobRun, Progress};
use super::view::{self, View};
use super::{Fleet, locks};
use crate::Result;
use crate::kernel::Turn;
use crate::kernel::parked::cancelled;
use crate::leases::{rejected, rows};
use crate::store::agents::key_of;

/// How often a waiting job asks for a device that an outsider holds.
const PAUSE_SECS: u64 = 2;
pub(super) const MARGIN_MS: u64 = limits::MARGIN_SECS * 1_000;

/// The engine's claim for a lease of this length on these devices.
fn claim_for(devices: Vec<Resource>, ttl_ms: u64) -> Claim {
    Claim {
        origin: "".into(),
        zone: "".into(),
        choices: Vec::new(),
        resources: devices,
        mode: Mode::Exclusive,
        reason: "".into(),
        ttl_ms: ttl_ms + MARGIN_MS,
        keep_ttl: false,
        renewal: Renewal::Explicit,
    }
}

impl Fleet {
    /// The latest deadline that the device's holder has been told, or will be once its relay agrees.
    fn owed_until(&self, device: &str) -> Timestamp {
        let asked = self
            .jobs
            .iter()
            .filter_map(|job| job.reserves_until(device));
        let told = self.holds.get(device).map(|hold| hold.until);
        asked.chain(told).max().unwrap_or(0)
    }

    /// A claim that has waited has the length that was right when it was made. Its grant must not
    /// shorten a lease that the party has taken or extended since.
    pub(super) fn lengthen(
        &self,
        turn: &mut Turn<'_>,
        party: &Party,
        grant: &mut Grant,
    ) -> Result<()> {
        let owed = grant
            .renewed
            .iter()
            .map(|device| self.owed_until(device.as_str()));
        let Some(until) = owed
            .max()
            .filter(|until| until + MARGIN_MS > grant.expires_at)
        else {
            return Ok(());
        };
        let mut devices = [grant.new.as_slice(), &grant.renewed].concat();
        // Another job of the party's may have given a device back since, and that must stay so.
        devices.retain(|device| {
            view::holder(turn, device.as_str()).is_some_and(|holder| holder.agent == party.agent)
        });
        if devices.is_empty() {
            return Ok(());
        }
        let command = Command::Claim {
            by: party.clone(),
            claim: claim_for(devices, until.saturating_sub(turn.now)),
            wait: Wait::default(),
        };
        if let Reply::Granted(longer) = turn.step(command)? {
            grant.expires_at = longer.expires_at;
        }
        Ok(())
    }
}

impl JobRun<'_, '_> {
    pub(super) fn occupy(
        &mut self,
        wanted: &Wanted,
        ttl_secs: u64,
        fence: Option<u64>,
    ) -> Result<Progress> {
        match wanted {
            Wanted::Devices(devices) if fence.is_some_and(|it| !self.holds_under(devices, it)) => {
                Ok(Failure::new(code::NO_TOKEN, "The lease has ended").into())
            }
            Wanted::Devices(devices) => self.occupy_all(devices, ttl_secs),
            Wanted::Kind(kind) => self.occupy_any(kind, ttl_secs),
        }
    }

    /// Whether the job would wait for another holder of this device. Then the device need not be
    /// online yet, so a wait outlasts the time that a relay takes to reconnect.
    pub(super) fn would_queue(&self, device: &str) -> bool {
        self.can_wait() && self.view().hold(device).is_some() && !self.holds(device)
    }

    fn holds(&self, device: &str) -> bool {
        self.view().own_hold(&self.job.party, device).is_some()
    }

    /// A result gives the highest fence of its devices.
    fn holds_under(&self, devices: &[String], fence: u64) -> bool {
        let hold = |device: &String| self.view().own_live_hold(&self.job.party, device);
        let holds: Option<Vec<_>> = devices.iter().map(hold).collect();
        holds.is_some_and(|holds| holds.iter().map(|hold| hold.fence).max() == Some(fence))
    }

    fn is_admitted(&self, seen: &Sighting<'_>) -> bool {
        seen.device
            .admits(key_of(&self.job.party.agent), &self.job.key_name)
    }

    pub(super) fn occupy_all(&mut self, devices: &[String], ttl_secs: u64) -> Result<Progress> {
        let view = self.view();
        let mut seen = devices.iter().filter_map(|device| view.sighting(device));
        if let Some(closed) = seen.find(|seen| !self.is_admitted(seen)) {
            let problem = format!(
                "{} does not admit the key {}; its relay's operator lists those in `keys`",
                closed.device.id, self.job.key_name
            );
            return Ok(Failure::new(code::DENIED, problem).into());
        }
        if let Some(device) = devices.iter().find(|device| !view.is_online(device))
            && !devices.iter().any(|device| self.would_queue(device))
        {
            if view.is_quarantined(device) && self.can_wait() {
                return Ok(self.pause());
            }
            return Ok(self.view().offline(device).into());
        }
        // A caller that can wait takes its place at once, unless the lease in flux is its own.
        let holds_up =
            |device: &&String| view.is_in_flux(device) && (self.holds(device) || !self.can_wait());
        if let Some(device) = devices.iter().find(holds_up) {
            if !self.is_overdue() {
                return Ok(Progress::Unchanged);
            }
            if self.holds(device) {
                return Ok(self.view().offline(device).into());
            }
        }
        let reply = self.claim(devices, ttl_secs, self.wait_left_ms())?;
        self.claimed(reply)
    }

    fn occupy_any(&mut self, kind: &str, ttl_secs: u64) -> Result<Progress> {
        let choices = match self.choices(kind) {
            Ok(choices) => choices,
            Err(failure) if failure.code == code::OFFLINE && self.awaits_quarantine(kind) => {
                return Ok(self.pause());
            }
            Err(failure) => return Ok(failure.into()),
        };
        let view = self.view();
        let (free, held): (Vec<String>, Vec<String>) =
            choices.into_iter().partition(|id| view.hold(id).is_none());
        let may_come_free = held.iter().any(|id| view.is_in_flux(id));
        if free.is_empty() && may_come_free && !self.can_wait() && !self.is_overdue() {
            return Ok(Progress::Unchanged);
        }

        // The free devices come first. After those, a job that can wait queues for every device,
        // and one that cannot asks for one more, to learn who is in the way.
        let wait_ms = self.wait_left_ms();
        let queues = if self.can_wait() { usize::MAX } else { 1 };
        let at_once = free.iter().map(|id| (id, 0));
        let in_turn = held.iter().chain(&free).take(queues);
        let mut last = None;
        for (id, wait_ms) in at_once.chain(in_turn.map(|id| (id, wait_ms))) {
            let reply = self.claim(std::slice::from_ref(id), ttl_secs, wait_ms)?;
            if matches!(reply, Reply::Granted(_)) {
                return self.claimed(reply);
            }
            if !matches!(last, Some(Reply::Queued { .. })) {
                last = Some(reply);
            }
        }
        if let Some(reply) = last {
            return self.claimed(reply);
        }
        if self.can_wait() {
            return Ok(self.pause());
        }
        let problem = format!(
            "No device of type {} would agree; each is held outside Leasehold, is being reset or does not answer",
            quoted(kind)
        );
        Ok(Failure::new(code::OCCUPIED, problem).into())
    }

    /// Whether the job can wait for a resource of this type that its relay may yet mend.
    fn awaits_quarantine(&self, kind: &str) -> bool {
        let (view, kind) = (self.view(), fold(kind));
        let is_mending = |seen: Sighting<'_>| {
            view.is_quarantined(&seen.device.id) && fold(&seen.device.kind) == kind
        };
        self.can_wait() && view.sightings().any(is_mending)
    }

    /// The devices of this type that are worth trying. Those that are free soonest come first.
    fn choices(&self, kind: &str) -> Result<Vec<String>, Failure> {
        let none = |code, problem: &str| {
            let kind = quoted(kind);
            Failure::new(code, format!("No device of type {kind} {problem}"))
        };
        let view = self.view();
        let folded = fold(kind);
        let is_of_kind = |seen: &Sighting<'_>| fold(&seen.device.kind) == folded;
        let mut pool: Vec<Sighting<'_>> = view.sightings().filter(is_of_kind).collect();
        if pool.is_empty() {
            let problem = "is known; `bmahs_devices` lists the types";
            return Err(none(code::BAD_ARG, problem));
        }
        pool.retain(|seen| self.is_admitted(seen));
        if pool.is_empty() {
            return Err(none(code::DENIED, "admits this key"));
        }
        let mut usable = pool.clone();
        usable.retain(|seen| seen.online && !self.holds(&seen.device.id));
        if usable.is_empty() {
            usable = pool;
            usable.retain(|seen| self.would_queue(&seen.device.id));
        }
        if usable.is_empty() {
            return Err(none(code::OFFLINE, "is online, beyond any that you hold"));
        }
        usable.sort_by_key(|seen| {
            let held_until = view.hold(&seen.device.id).map(|hold| hold.until);
            (
                held_until,
                seen.device.outsider.is_some(),
                seen.device.condition,
            )
        });
        let ids = usable.iter().map(|seen| seen.device.id.clone());
        let untried = ids.filter(|id| !self.job.tried.contains(id));
        Ok(untried.take(limits::DEVICES_PER_CALL).collect())
    }

    fn wait_left_ms(&self) -> u64 {
        self.job.route.until.saturating_sub(self.turn.now)
    }

    pub(super) fn claim(
        &mut self,
        devices: &[String],
        ttl_secs: u64,
        wait_ms: u64,
    ) -> Result<Reply> {
        let ttl_ms = self.lease_length_ms(devices, ttl_secs);
        let claim = claim_for(locks(devices), ttl_ms);
        let wait = Wait {
            duration_ms: wait_ms,
            keep_place: false,
            ticket: format!("job {}", self.job.id).into(),
            route: serde_json::to_string(&self.job.route)?.into(),
        };
        let by = self.job.party.clone();
        self.turn.step(Command::Claim { by, claim, wait })
    }

    /// Cuts the length to the operator's cap, with a note if the caller has asked for more.
    fn lease_length_ms(&mut self, devices: &[String], ttl_secs: u64) -> u64 {
        let view = self.view();
        let caps = devices.iter().map(|device| view.cap_secs(device));
        let cap = caps.min().unwrap_or(limits::TTL_SECS_MIN);
        let latest = devices.iter().map(|device| view.latest_deadline(device));
        let longest_ms = latest.min().unwrap_or(0).saturating_sub(self.turn.now);
        // Occupying a device again never shortens its lease.
        let length_ms = devices
            .iter()
            .filter(|device| self.holds(device))
            .map(|device| self.fleet.owed_until(device).saturating_sub(self.turn.now))
            .fold(ttl_secs.saturating_mul(1_000).min(longest_ms), u64::max);
        if ttl_secs > cap && matches!(self.job.goal, Goal::Occupy { .. }) {
            let note = format!("`ttl` was cut to the operator's cap of {cap} s.");
            if !self.job.notes.contains(&note) {
                self.job.notes.push(note);
            }
        }
        length_ms
    }

    pub(super) fn wait_ended(&mut self, reply: Reply) -> Result<Progress> {
        // Waiting for one device of a type may be a deadlock while the others can still come free.
        if matches!(reply, Reply::Refused(_)) && !self.waiters()?.is_empty() {
            return Ok(Progress::Unchanged);
        }
        self.claimed(reply)
    }

    fn claimed(&mut self, reply: Reply) -> Result<Progress> {
        match reply {
            Reply::Granted(grant) => self.reserve(&grant),
            Reply::Queued { position, .. } => {
                self.turn.tell_position(&self.job.route, position);
                self.job.stage = Stage::Queued;
                self.job.deadline = self.job.route.until + 1;
                Ok(Progress::Changed)
            }
            Reply::Refused(refusal) => Ok(conflict(self.view(), refusal).into()),
            Reply::Rejected(rejection) => Ok(rejected(rejection).into()),
            _ => Ok(cancelled().into()),
        }
    }

    /// An outsider has no queue, so a job that can wait for one asks again in a moment.
    pub(super) fn pause(&mut self) -> Progress {
        self.job.tried.clear();
        let secs = PAUSE_SECS.min(self.wait_left_ms().div_ceil(1_000));
        self.enter(Stage::Pausing, secs)
    }
}

fn conflict(view: View<'_>, mut refusal: Refusal) -> Outcome {
    for conflict in &mut refusal.conflicts {
        // A live lease shows the deadline that its holder was told. Past that, a lease that its
        // relay has not ended blocks for the margin too, and the engine's deadline says so.
        if let Some(hold) = view.live_hold(conflict.held.as_str()) {
            conflict.expires_at = hold.until;
        }
    }
    let first = refusal.conflicts.first();
    let holder = first.map(|conflict| view.turn.name(&conflict.holder.agent));
    let cause = if !refusal.deadlock.is_empty() {
        "waiting would be a deadlock. Release your devices, then occupy all that you need in one \
         call"
            .to_owned()
    } else if let Some(holder) = &holder {
        format!("{holder} holds it. Use another device, or give `wait_secs` to queue")
    } else {
        "an earlier waiter comes first. Give `wait_secs` to queue".to_owned()
    };
    let message = format!("Nothing was occupied: {cause}.");
    Outcome::failure(Status::Conflict, &message).and(&DeviceRefusal {
        device: first.map(|conflict| conflict.held.as_str().to_owned()),
        holder,
        until: first.map(|conflict| conflict.expires_at / 1_000),
        blocked: Some(rows::blocked(view.turn, &refusal)),
        ..DeviceRefusal::new(Status::Conflict, &message)
    })
}
