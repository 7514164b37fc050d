//! An object's memory of what its tenant allows: which keys are live, how many calls are left, and
//! whether the project may exist.
//!
//! It is consulted before anything is read or sent, so a revoked key's open socket gets nothing
//! once the last verdict is stale. An idle object asks nothing, and can hibernate.

use std::collections::BTreeMap;

use leasehold_api::admin::VERDICT_MS;
use leasehold_api::catalogue::{self, Effect, ToolId};
use leasehold_api::key::Identity;
use leasehold_api::outcome::RETRY_AFTER;
use leasehold_api::request::{Action, Request};
use leasehold_api::wire::{Backup, ClientFrame};
use leasehold_api::{Outcome, Status, protection};
use leasehold_core::Timestamp;

use crate::tenant::{self, KeyRef, Rate, Report, Standing, Verdict};

/// How long calls go unreported. An object's memory lasts 10 idle seconds.
const REPORT_MS: u64 = 5_000;
/// How long "no room for this project" is believed.
const NO_ROOM_MS: u64 = 1_000;
/// These free or keep what is held, so they are served up to twice the rate limit, and create no project.
const LENIENT: [&str; 4] = ["release", "release_files", "renew", "bmahs_release"];

#[derive(Debug, Default)]
pub struct Gate {
    /// The tenant lists the project, so it may store data.
    exists: bool,
    /// The last refusal to list it, and when.
    no_room: Option<(Outcome, Timestamp)>,
    /// Whether each key was live, and when the tenant was asked.
    keys: BTreeMap<KeyRef, (bool, Timestamp)>,
    rate: Option<Rate>,
    /// No open line's key was looked at longer ago than this.
    swept_at: Timestamp,
    calls: u64,
    refused: u64,
    report_at: Option<Timestamp>,
}

impl Gate {
    pub fn new(exists: bool) -> Self {
        Self {
            exists,
            ..Self::default()
        }
    }

    /// Until it does, the project must be served from [`crate::sql::Blank`].
    pub fn exists(&self) -> bool {
        self.exists
    }

    /// Whether the tenant must be asked for room before this frame is served.
    pub fn needs_room(&self, now: Timestamp, key: &Identity, frame: &ClientFrame) -> bool {
        !self.exists
            && self
                .no_room
                .as_ref()
                .is_none_or(|(_, at)| now.abs_diff(*at) >= NO_ROOM_MS)
            && founds(key, frame)
    }

    /// Whether the tenant must be asked before this key is served.
    pub fn is_stale(&self, now: Timestamp, key: &Identity) -> bool {
        self.keys
            .get(&KeyRef::of(key))
            .is_none_or(|(_, asked_at)| now.abs_diff(*asked_at) >= VERDICT_MS)
    }

    /// Why a line with this key is refused, if it is. Otherwise a report is due when its verdict goes stale.
    pub fn admit(&mut self, now: Timestamp, key: &Identity) -> Option<Outcome> {
        let refusal = self.refusal(now, key);
        if let Some((_, asked_at)) = self
            .keys
            .get(&KeyRef::of(key))
            .filter(|_| refusal.is_none())
        {
            self.swept_at = self.swept_at.min(*asked_at);
        }
        refusal
    }

    /// Whether a report is due, with the keys of all open lines.
    pub fn is_due(&self, now: Timestamp) -> bool {
        now.abs_diff(self.swept_at) >= VERDICT_MS || self.report_at.is_some_and(|at| at <= now)
    }

    /// When to wake so that no call goes unbilled.
    pub fn report_at(&self) -> Option<Timestamp> {
        self.report_at
    }

    /// Starts a report, and takes the counts into it.
    pub fn report<'a>(
        &mut self,
        project: &str,
        founding: bool,
        keys: impl Iterator<Item = &'a Identity>,
    ) -> Report {
        let mut keys: Vec<KeyRef> = keys.map(KeyRef::of).collect();
        keys.sort();
        keys.dedup();
        self.report_at = None;
        Report {
            project: project.to_owned(),
            standing: match (self.exists, founding) {
                (true, _) => Standing::Stored,
                (false, true) => Standing::Founding,
                (false, false) => Standing::Blank,
            },
            keys,
            calls: std::mem::take(&mut self.calls),
            refused: std::mem::take(&mut self.refused),
        }
    }

    /// Takes back the counts of a report that did not arrive.
    pub fn unreport(&mut self, now: Timestamp, report: &Report) {
        self.count(now, report.calls, report.refused);
    }

    /// `now` is when the report was sent. It had the keys of all open lines.
    pub fn learn(&mut self, now: Timestamp, report: Report, verdict: Verdict) {
        self.keys
            .retain(|_, (_, asked_at)| now.abs_diff(*asked_at) < 2 * VERDICT_MS);
        // The tenant only looks at the project for a live key.
        if report.standing == Standing::Founding && !verdict.live.is_empty() {
            self.exists |= verdict.refusal.is_none();
            self.no_room = verdict.refusal.map(|refusal| (refusal, now));
        }
        self.keys.extend(
            report
                .keys
                .into_iter()
                .map(|key| (key.clone(), (verdict.live.binary_search(&key).is_ok(), now))),
        );
        self.rate = verdict.rate;
        self.swept_at = now;
    }

    /// Why this key may not be served at all.
    fn refusal(&self, now: Timestamp, key: &Identity) -> Option<Outcome> {
        let is_live = self
            .keys
            .get(&KeyRef::of(key))
            .is_some_and(|(live, _)| *live)
            && !key.has_expired(now);
        (!is_live).then(tenant::revoked)
    }

    /// Why this frame may not be served. A call that may is counted.
    pub fn check(
        &mut self,
        now: Timestamp,
        key: &Identity,
        frame: &ClientFrame,
    ) -> Option<Outcome> {
        if let Some(refusal) = self.refusal(now, key) {
            return Some(refusal);
        }
        if !self.exists && founds(key, frame) {
            self.count(now, 0, 1);
            let unasked = || {
                Outcome::failure(
                    Status::Unavailable,
                    "The project could not be created. Try again.",
                )
            };
            return Some(
                self.no_room
                    .as_ref()
                    .map_or_else(unasked, |(refusal, _)| refusal.clone()),
            );
        }
        match frame {
            ClientFrame::Call(call) => self.charge(now, &call.tool),
            // A report goes with a release, and is let through as long as one is.
            ClientFrame::Protect { .. } => self.charge(now, "release"),
            // Or a mistyped name would make an empty backup.
            ClientFrame::Backup {
                step: Backup::Export { .. } | Backup::Freeze {},
                ..
            } if !self.exists && key.role.allows(Effect::Admin) => {
                let message = "This project has no data. `leasehold admin project list` shows those that have.";
                Some(Outcome::failure(Status::NotFound, message))
            }
            _ => None,
        }
    }

    /// Counts a call, or refuses it for the rate limit.
    fn charge(&mut self, now: Timestamp, tool: &str) -> Option<Outcome> {
        let over = self.rate.filter(|rate| {
            let limit = rate.per_minute * if LENIENT.contains(&tool) { 2 } else { 1 };
            // After the reset, this object's own count stands in until its next report.
            self.calls + if now < rate.resets_at { rate.used } else { 0 } >= limit
        });
        self.count(now, u64::from(over.is_none()), u64::from(over.is_some()));
        let rate = over?;
        let secs = rate
            .resets_at
            .saturating_sub(now)
            .div_ceil(1_000)
            .max(REPORT_MS / 1_000);
        let message = format!(
            "This tenant is over its limit of {} calls a minute. Nothing was changed; try again in {secs} s.",
            rate.per_minute
        );
        Some(Outcome::failure(Status::Unavailable, message).with(RETRY_AFTER, secs))
    }

    fn count(&mut self, now: Timestamp, calls: u64, refused: u64) {
        self.calls += calls;
        self.refused += refused;
        if self.calls + self.refused > 0 {
            self.report_at.get_or_insert(now + REPORT_MS);
        }
    }
}

/// An agent that has looked around can be sent mail, so its name is kept. `status` is only a health check.
fn is_remembered(request: &Request) -> bool {
    let waits = matches!(&request.action, Action::Board(board) if board.wait_ms > 0);
    let takes_mail = request.agent.is_some() && request.inbox && request.tool.id != ToolId::Status;
    request.tool.effect != Effect::Read || waits || takes_mail
}

/// Whether an empty project would have to remember this frame.
fn founds(key: &Identity, frame: &ClientFrame) -> bool {
    match frame {
        ClientFrame::Call(call) => catalogue::find(&call.tool).is_ok_and(|tool| {
            key.role.allows(tool.effect)
                && key.role.allows(Effect::Write)
                && !LENIENT.contains(&tool.name)
                && Request::decode(tool, call.args.clone())
                    .is_ok_and(|request| is_remembered(&request))
        }),
        ClientFrame::Protect {
            request: protection::Request::Report { changes, .. },
            ..
        } => !changes.is_empty() && key.role.allows(Effect::Write),
        // Over HTTP a cancel can overtake its claim.
        ClientFrame::Cancel { .. } => key.role.allows(Effect::Write),
        ClientFrame::Backup {
            step: Backup::Begin { .. } | Backup::Adopt(_),
            ..
        } => key.role.allows(Effect::Admin),
        _ => false,
    }
}
