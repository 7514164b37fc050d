//! An object's memory of what its tenant allows: which keys are live, how many calls are left, and
//! whether the project may exist.
//!
//! The gate is consulted before anything is read or sent, so a revoked key's open socket gets
//! nothing once the last verdict is stale. An idle object asks nothing, and so can hibernate.

use std::cell::RefCell;
use std::collections::BTreeMap;

use leasehold_api::admin::VERDICT_MS;
use leasehold_api::catalogue;
use leasehold_api::key::Identity;
use leasehold_api::leases::ClaimsList;
use leasehold_api::request::Request;
use leasehold_api::wire::{Backup, Call, ClientFrame};
use leasehold_api::{Effect, Outcome, Status, Tool, protection};
use leasehold_core::Timestamp;

use super::meter::Meter;
use super::verdict::{KeyDigest, Report, Standing, Verdict, revoked};

/// After the tenant says that it has no room for this project, it is not asked again for this long.
const NO_ROOM_MS: u64 = 1_000;

#[derive(Debug, Default)]
pub struct Gate {
    /// The tenant lists the project, so it may store data.
    exists: bool,
    no_room: Option<NoRoom>,
    keys: BTreeMap<KeyDigest, KeyStatus>,
    /// By key id, the last caller and its digest, which spares hashing the key on every call.
    digests: RefCell<BTreeMap<String, (Identity, KeyDigest)>>,
    /// The key of every open line was checked at this time or later.
    all_checked_at: Timestamp,
    meter: Meter,
}

/// Why the gate does not simply let a frame through.
#[derive(Debug)]
pub enum Ruling {
    /// The project never sees the frame.
    Refused(Outcome),
    /// The frame may start nothing. The project still gives a retry its first outcome, blocks a
    /// hook at a held file, and ends a wait that is cancelled. All else gets this refusal.
    Restricted(Outcome),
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
        self.status(caller)
            .is_none_or(|status| now.abs_diff(status.asked_at) >= VERDICT_MS)
    }

    /// Lets a line stay open, or returns why it may not. A check then falls due when the verdict
    /// on its key goes stale, even if the line only listens.
    pub fn admit(&mut self, now: Timestamp, caller: &Identity) -> Option<Outcome> {
        let Some(status) = self.live_status(now, caller) else {
            return Some(revoked());
        };
        self.all_checked_at = self.all_checked_at.min(status.asked_at);
        None
    }

    /// Whether the keys of all open lines must be checked again before anything is sent.
    pub fn is_due(&self, now: Timestamp) -> bool {
        now.abs_diff(self.all_checked_at) >= VERDICT_MS
    }

    /// When the calls that have been counted are to be reported.
    pub fn report_at(&self) -> Option<Timestamp> {
        self.meter.report_at()
    }

    /// Starts a report, which has no counts yet. `callers` must cover every open line.
    pub fn report<'a>(
        &self,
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
        Report {
            project: project.to_owned(),
            standing,
            keys,
            ..Report::default()
        }
    }

    /// Moves the counts into a report.
    pub fn add_counts(&mut self, report: &mut Report) {
        self.meter.fill(report);
    }

    /// Takes back the counts of a report that did not arrive, so that the next one carries them.
    pub fn take_back(&mut self, now: Timestamp, report: &Report) {
        self.meter.take_back(now, report);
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
        self.digests.get_mut().clear();
        self.meter.learn(verdict.rate);
        self.all_checked_at = asked_at;
    }

    /// Counts a frame, and returns why it may not be served as usual.
    pub fn check(
        &mut self,
        now: Timestamp,
        caller: &Identity,
        frame: &ClientFrame,
    ) -> Option<Ruling> {
        if self.live_status(now, caller).is_none() {
            return Some(Ruling::Refused(revoked()));
        }
        if !self.exists && creates_project(caller, frame) {
            self.meter.count_refused(now);
            return Some(Ruling::Refused(match &self.no_room {
                Some(no_room) => no_room.refusal.clone(),
                None => Outcome::failure(
                    Status::Unavailable,
                    "The project could not be created. Try again.",
                ),
            }));
        }
        let refusal = match frame {
            _ if is_safety_check(frame) => {
                self.meter.count_unrated(now);
                None
            }
            ClientFrame::Call(call) => self.meter.charge(now, || is_lenient(call)),
            ClientFrame::Stream { .. } => self.meter.charge(now, || false),
            // Change reports get the same extra allowance as releases, because a release always
            // sends one first. Branches only inform, so they leave it to what frees leases.
            ClientFrame::Protect { request, .. } => {
                let is_lenient = || !matches!(**request, protection::Request::Branch(_));
                self.meter.charge(now, is_lenient)
            }
            // A cancel is stored, so it is a write like any other.
            ClientFrame::Cancel { .. } if caller.role.allows(Effect::Write) => {
                self.meter.charge(now, || true)
            }
            ClientFrame::Cancel { .. } => {
                self.meter.count_refused(now);
                let message = "This key's role may cancel only a call of its own that waits. Use a \
                    key with the role `agent`.";
                Some(Outcome::failure(Status::Denied, message))
            }
            // The keys have just been revoked, and must not claim again on the last verdict.
            ClientFrame::Backup {
                step: Backup::Evict { .. },
                ..
            } if caller.role.allows(Effect::Admin) => {
                let others = self.keys.iter_mut().filter(|(key, _)| key.id != caller.id);
                others.for_each(|(_, status)| status.asked_at = now.saturating_sub(VERDICT_MS));
                self.all_checked_at = now.saturating_sub(VERDICT_MS);
                None
            }
            // Without this refusal, a mistyped project name would give an empty backup.
            ClientFrame::Backup {
                step: Backup::Export { .. } | Backup::Freeze {} | Backup::Reset {},
                ..
            } if !self.exists && caller.role.allows(Effect::Admin) => {
                let message = "This project has no data. `leasehold admin project list` shows \
                    those that have.";
                return Some(Ruling::Refused(Outcome::failure(Status::NotFound, message)));
            }
            _ => None,
        };
        refusal.map(Ruling::Restricted)
    }

    fn status(&self, caller: &Identity) -> Option<KeyStatus> {
        let mut digests = self.digests.borrow_mut();
        if let Some((known, digest)) = digests.get(&caller.id)
            && known == caller
        {
            return self.keys.get(digest).copied();
        }
        let digest = KeyDigest::of(caller);
        let status = self.keys.get(&digest).copied()?;
        digests.insert(caller.id.clone(), (caller.clone(), digest));
        Some(status)
    }

    /// What is known of the caller's key, if it is live and has not expired.
    fn live_status(&self, now: Timestamp, caller: &Identity) -> Option<KeyStatus> {
        let status = self.status(caller)?;
        (status.is_live && !caller.has_expired(now)).then_some(status)
    }
}

/// Whether a commit or a shell command would go ahead unchecked if this frame were refused. Such a
/// frame only reads, and is served whatever the rate.
fn is_safety_check(frame: &ClientFrame) -> bool {
    match frame {
        ClientFrame::Protect { request, .. } => {
            matches!(**request, protection::Request::Guard { .. })
        }
        ClientFrame::Call(call) => {
            let is_from_hook = |agent: &serde_json::Value| agent == protection::SHELL_HOOK;
            call.tool == ClaimsList::NAME && call.args.get("agent").is_some_and(is_from_hook)
        }
        _ => false,
    }
}

/// An edit goes ahead even if its hook gets no lease, so hooks have the extra allowance too.
fn is_lenient(call: &Call) -> bool {
    let is_hooks = |origin: &protection::Origin| origin.hook.is_some();
    call.origin.as_deref().is_some_and(is_hooks)
        || catalogue::tools().any(|tool| tool.tends_leases && tool.name == call.tool)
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
            step: Backup::Begin { .. } | Backup::Restore { .. } | Backup::Adopt(_),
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
