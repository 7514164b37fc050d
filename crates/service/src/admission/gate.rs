//! An object's memory of what its tenant allows: which keys are live, how many calls are left, and
//! whether the project may exist.
//!
//! The gate is consulted before anything is read or sent, so a revoked key's open socket gets
//! nothing once the last verdict is stale. An idle object asks nothing, and so can hibernate.

use std::collections::BTreeMap;

use leasehold_api::admin::VERDICT_MS;
use leasehold_api::catalogue;
use leasehold_api::key::Identity;
use leasehold_api::request::Request;
use leasehold_api::wire::{Backup, Call, ClientFrame};
use leasehold_api::{Effect, Outcome, Status, protection};
use leasehold_core::Timestamp;

use super::verdict::{KeyDigest, Rate, Report, Standing, Verdict, revoked, try_again_in};

/// Calls are reported this long after the first of them. It must be sooner than the 10 idle
/// seconds after which an object loses its memory, and the counts with it.
const REPORT_MS: u64 = 5_000;
/// After the tenant says that it has no room for this project, it is not asked again for this long.
const NO_ROOM_MS: u64 = 1_000;
/// Calls that only free or keep what is held are served up to this multiple of the rate limit.
const LENIENT_FACTOR: u64 = 2;

#[derive(Debug, Default)]
pub struct Gate {
    /// The tenant lists the project, so it may store data.
    exists: bool,
    no_room: Option<NoRoom>,
    keys: BTreeMap<KeyDigest, KeyStatus>,
    rate: Option<Rate>,
    /// The key of every open line was checked at this time or later.
    all_checked_at: Timestamp,
    /// Calls served since the last report.
    calls: u64,
    /// Calls refused since the last report.
    refused: u64,
    report_at: Option<Timestamp>,
}

/// The tenant's last refusal to list the project.
#[derive(Debug)]
struct NoRoom {
    refusal: Outcome,
    asked_at: Timestamp,
}

#[derive(Clone, Copy, Debug)]
struct KeyStatus {
    is_live: bool,
    asked_at: Timestamp,
}

impl Gate {
    pub fn new(exists: bool) -> Self {
        Self {
            exists,
            ..Self::default()
        }
    }

    /// Until the project exists, it must be served from [`crate::sql::Blank`].
    pub fn exists(&self) -> bool {
        self.exists
    }

    /// Whether the tenant must be asked for room before this frame is served.
    pub fn needs_room(&self, now: Timestamp, caller: &Identity, frame: &ClientFrame) -> bool {
        if self.exists {
            return false;
        }
        if let Some(no_room) = &self.no_room
            && now.abs_diff(no_room.asked_at) < NO_ROOM_MS
        {
            return false;
        }
        creates_project(caller, frame)
    }

    /// Whether the tenant must be asked about this caller's key before it is served.
    pub fn is_stale(&self, now: Timestamp, caller: &Identity) -> bool {
        self.keys
            .get(&KeyDigest::of(caller))
            .is_none_or(|status| now.abs_diff(status.asked_at) >= VERDICT_MS)
    }

    /// Lets a line stay open, or returns why it may not. A report then falls due when the verdict
    /// on its key goes stale, even if the line only listens.
    pub fn admit(&mut self, now: Timestamp, caller: &Identity) -> Option<Outcome> {
        let Some(status) = self.live_status(now, caller) else {
            return Some(revoked());
        };
        self.all_checked_at = self.all_checked_at.min(status.asked_at);
        None
    }

    /// Whether it is time to report the counts and have the keys of all open lines checked again.
    pub fn is_due(&self, now: Timestamp) -> bool {
        now.abs_diff(self.all_checked_at) >= VERDICT_MS
            || self.report_at.is_some_and(|at| at <= now)
    }

    /// When the object must wake, so that no call goes unbilled.
    pub fn report_at(&self) -> Option<Timestamp> {
        self.report_at
    }

    /// Starts a report, and moves the counts into it. `callers` must cover every open line.
    pub fn report<'a>(
        &mut self,
        project: &str,
        needs_room: bool,
        callers: impl Iterator<Item = &'a Identity>,
    ) -> Report {
        let mut keys: Vec<KeyDigest> = callers.map(KeyDigest::of).collect();
        keys.sort();
        keys.dedup();
        let standing = if self.exists {
            Standing::Stored
        } else if needs_room {
            Standing::NeedsRoom
        } else {
            Standing::Blank
        };
        self.report_at = None;
        Report {
            project: project.to_owned(),
            standing,
            keys,
            calls: std::mem::take(&mut self.calls),
            refused: std::mem::take(&mut self.refused),
        }
    }

    /// Takes back the counts of a report that did not arrive, so that the next one carries them.
    pub fn take_back(&mut self, now: Timestamp, report: &Report) {
        self.count(now, report.calls, report.refused);
    }

    /// Takes in the tenant's verdict on a report that was sent at `asked_at`.
    pub fn learn(&mut self, asked_at: Timestamp, report: Report, verdict: Verdict) {
        self.keys
            .retain(|_, status| asked_at.abs_diff(status.asked_at) < 2 * VERDICT_MS);
        // The tenant only considers the project if one of the keys is live.
        if report.standing == Standing::NeedsRoom && !verdict.live.is_empty() {
            self.exists |= verdict.refusal.is_none();
            self.no_room = verdict.refusal.map(|refusal| NoRoom { refusal, asked_at });
        }
        for digest in report.keys {
            let is_live = verdict.live.binary_search(&digest).is_ok();
            self.keys.insert(digest, KeyStatus { is_live, asked_at });
        }
        self.rate = verdict.rate;
        self.all_checked_at = asked_at;
    }

    /// Counts a frame that may be served, or returns why it may not.
    pub fn check(
        &mut self,
        now: Timestamp,
        caller: &Identity,
        frame: &ClientFrame,
    ) -> Option<Outcome> {
        if self.live_status(now, caller).is_none() {
            return Some(revoked());
        }
        if !self.exists && creates_project(caller, frame) {
            self.count(now, 0, 1);
            return Some(match &self.no_room {
                Some(no_room) => no_room.refusal.clone(),
                None => Outcome::failure(
                    Status::Unavailable,
                    "The project could not be created. Try again.",
                ),
            });
        }
        match frame {
            ClientFrame::Call(call) => self.charge(now, || is_lenient(call)),
            // Branches only inform, so they leave the extra allowance to what frees leases.
            ClientFrame::Protect { request, .. }
                if matches!(**request, protection::Request::Branch(_)) =>
            {
                self.charge(now, || false)
            }
            // Change reports get the same extra allowance as releases, because a release always
            // sends one first.
            ClientFrame::Protect { .. } => self.charge(now, || true),
            // Without this refusal, a mistyped project name would give an empty backup.
            ClientFrame::Backup {
                step: Backup::Export { .. } | Backup::Freeze {},
                ..
            } if !self.exists && caller.role.allows(Effect::Admin) => Some(Outcome::failure(
                Status::NotFound,
                "This project has no data. `leasehold admin project list` shows those that have.",
            )),
            _ => None,
        }
    }

    /// What is known of the caller's key, if it is live and has not expired.
    fn live_status(&self, now: Timestamp, caller: &Identity) -> Option<KeyStatus> {
        let status = *self.keys.get(&KeyDigest::of(caller))?;
        (status.is_live && !caller.has_expired(now)).then_some(status)
    }

    /// Counts a call, or refuses it for the rate limit. `is_lenient` is only asked past the limit,
    /// so that an ordinary call does not pay for looking its tool up.
    fn charge(&mut self, now: Timestamp, is_lenient: impl FnOnce() -> bool) -> Option<Outcome> {
        if let Some(rate) = self.rate {
            // Once the minute is over, this object's own count stands in until its next report.
            let reported = if now < rate.resets_at { rate.used } else { 0 };
            let used = reported + self.calls;
            let is_allowed =
                used < rate.per_minute || (used < rate.per_minute * LENIENT_FACTOR && is_lenient());
            if !is_allowed {
                self.count(now, 0, 1);
                return Some(over_rate(now, rate));
            }
        }
        self.count(now, 1, 0);
        None
    }

    fn count(&mut self, now: Timestamp, calls: u64, refused: u64) {
        self.calls += calls;
        self.refused += refused;
        if self.calls + self.refused > 0 {
            self.report_at.get_or_insert(now + REPORT_MS);
        }
    }
}

fn over_rate(now: Timestamp, rate: Rate) -> Outcome {
    // The gate hears of a new minute no sooner than its next report.
    let wait_ms = rate.resets_at.saturating_sub(now).max(REPORT_MS);
    let secs = wait_ms.div_ceil(1_000);
    let message = format!(
        "This tenant is over its limit of {} calls a minute. Nothing was changed; try again in \
         {secs} s.",
        rate.per_minute
    );
    try_again_in(secs, message)
}

fn is_lenient(call: &Call) -> bool {
    catalogue::tools().any(|tool| tool.tends_leases && tool.name == call.tool)
}

/// Whether an empty project would have to store something to serve this frame.
fn creates_project(caller: &Identity, frame: &ClientFrame) -> bool {
    if !caller.role.allows(Effect::Write) {
        return false;
    }
    match frame {
        ClientFrame::Call(call) => call_creates_project(caller, call),
        ClientFrame::Protect { request, .. } => match &**request {
            protection::Request::Report { changes, .. } => !changes.is_empty(),
            protection::Request::Branch(exchange) => {
                exchange.state.is_some() && exchange.check().is_ok()
            }
            _ => false,
        },
        // Over HTTP a cancel can overtake its claim, so it has to be remembered.
        ClientFrame::Cancel { .. } => true,
        ClientFrame::Backup {
            step: Backup::Begin { .. } | Backup::Adopt(_),
            ..
        } => caller.role.allows(Effect::Admin),
        _ => false,
    }
}

fn call_creates_project(caller: &Identity, call: &Call) -> bool {
    let Ok(tool) = catalogue::find(&call.tool) else {
        return false;
    };
    // An empty project holds nothing that could be freed or kept.
    if !caller.role.allows(tool.effect) || tool.tends_leases {
        return false;
    }
    let Ok(request) = Request::decode(tool, call.args.clone()) else {
        return false;
    };
    // An agent that has looked around can be sent mail, so its name is stored.
    let takes_mail = request.agent.is_some() && request.inbox && !tool.is_health_check;
    tool.effect != Effect::Read || request.wait.ms > 0 || takes_mail
}
