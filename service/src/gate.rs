//! An object's memory of what its tenant allows: which keys are live, and how many calls are left.
//!
//! It is consulted before anything is read or sent, so a revoked key's open socket gets nothing
//! once the last verdict is stale. An idle object asks nothing, and can hibernate.

use std::collections::BTreeMap;

use leasehold_core::Timestamp;
use leasehold_protocol::admin::VERDICT_MS;
use leasehold_protocol::key::Identity;
use leasehold_protocol::outcome::RETRY_AFTER;
use leasehold_protocol::{Outcome, Status};

use crate::tenant::{self, KeyRef, Report, Verdict};

/// How long calls go unreported. An object's memory lasts 10 idle seconds.
const REPORT_MS: u64 = 5_000;
/// These free or keep what is held, so they are served up to twice the rate limit.
const LENIENT: [&str; 4] = ["release", "release_files", "renew", "bmahs_release"];

#[derive(Debug, Default)]
pub struct Gate {
    /// Whether each key was live, and when the tenant was asked.
    keys: BTreeMap<KeyRef, (bool, Timestamp)>,
    verdict: Verdict,
    /// When all open lines were last looked at.
    swept_at: Timestamp,
    calls: u64,
    refused: u64,
    report_at: Option<Timestamp>,
}

impl Gate {
    /// Whether the tenant must be asked before this key is served.
    pub fn is_stale(&self, now: Timestamp, key: &Identity) -> bool {
        let limit = if self.verdict.refusal.is_some() { 1_000 } else { VERDICT_MS };
        self.keys.get(&KeyRef::of(key)).is_none_or(|(_, asked_at)| now.abs_diff(*asked_at) >= limit)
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
    pub fn report<'a>(&mut self, project: &str, keys: impl Iterator<Item = &'a Identity>) -> Report {
        let mut keys: Vec<KeyRef> = keys.map(KeyRef::of).collect();
        keys.sort();
        keys.dedup();
        self.report_at = None;
        Report {
            project: project.to_owned(),
            keys,
            calls: std::mem::take(&mut self.calls),
            refused: std::mem::take(&mut self.refused),
        }
    }

    /// Takes back the counts of a report that did not arrive.
    pub fn unreport(&mut self, now: Timestamp, report: &Report) {
        self.count(now, report.calls, report.refused);
    }

    /// `now` is when the report was sent.  It had the keys of all open lines.
    pub fn learn(&mut self, now: Timestamp, report: Report, mut verdict: Verdict) {
        self.keys.retain(|_, (_, asked_at)| now.abs_diff(*asked_at) < 2 * VERDICT_MS);
        // The tenant only looks at the project for a live key.
        if verdict.live.is_empty() {
            verdict.refusal = self.verdict.refusal.take();
        }
        self.keys
            .extend(report.keys.into_iter().map(|key| (key.clone(), (verdict.live.binary_search(&key).is_ok(), now))));
        self.verdict = verdict;
        self.swept_at = now;
    }

    /// Why this key may not be served at all.
    pub fn refusal(&self, now: Timestamp, key: &Identity) -> Option<Outcome> {
        let is_live = self.keys.get(&KeyRef::of(key)).is_some_and(|(live, _)| *live) && !key.has_expired(now);
        if is_live { self.verdict.refusal.clone() } else { Some(tenant::revoked()) }
    }

    /// Counts a call, or refuses it for the rate limit.
    pub fn charge(&mut self, now: Timestamp, tool: &str) -> Option<Outcome> {
        let over = self.verdict.rate.filter(|rate| {
            let limit = rate.per_minute * if LENIENT.contains(&tool) { 2 } else { 1 };
            // After the reset, this object's own count stands in until its next report.
            self.calls + if now < rate.resets_at { rate.used } else { 0 } >= limit
        });
        self.count(now, u64::from(over.is_none()), u64::from(over.is_some()));
        let rate = over?;
        let secs = rate.resets_at.saturating_sub(now).div_ceil(1_000).max(REPORT_MS / 1_000);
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
