//! Counts an object's calls, holds them to its tenant's rate, and says when to report them.
//!
//! A report leaves after the replies, so no call waits for it or fails with it.

use leasehold_api::Outcome;
use leasehold_core::Timestamp;

use super::verdict::{Rate, Report, try_again_in};

/// How long a busy object gathers calls for one report. It must be less than the 10 idle seconds
/// after which an object loses its memory, and the counts with it.
const REPORT_MS: u64 = 5_000;
/// After a pause, this many reports leave at once. Gathering takes an alarm, which costs more
/// billed rows than a report does.
const PROMPT_REPORTS: u64 = 3;
/// Calls that only free or keep what is held are served up to this multiple of the rate limit.
const LENIENT_FACTOR: u64 = 2;
const MINUTE_MS: u64 = 60_000;

#[derive(Debug, Default)]
pub(super) struct Meter {
    /// The tenant's last word, with the calls that have been served here since.
    rate: Option<Rate>,
    /// Calls served since the last report.
    calls: u64,
    /// Calls that are billed but use none of the rate: safety checks, and those of failed reports.
    unrated: u64,
    refused: u64,
    counted_at: Timestamp,
    /// Reports since the last pause.
    reports: u64,
    report_at: Option<Timestamp>,
}

impl Meter {
    pub fn report_at(&self) -> Option<Timestamp> {
        self.report_at
    }

    /// Counts a call, or refuses it for the rate limit. `is_lenient` is only asked past the limit,
    /// so that an ordinary call does not pay for looking its tool up.
    pub fn charge(&mut self, now: Timestamp, is_lenient: impl FnOnce() -> bool) -> Option<Outcome> {
        if let Some(rate) = self.rate_at(now)
            && rate.used >= rate.per_minute
            && (rate.used >= rate.per_minute * LENIENT_FACTOR || !is_lenient())
        {
            let refusal = over_rate(now, *rate);
            self.count_refused(now);
            return Some(refusal);
        }
        self.count_served(now);
        None
    }

    /// For a call that is served at any rate, and so must not use up what releases need.
    pub fn count_unrated(&mut self, now: Timestamp) {
        self.unrated += 1;
        self.schedule(now);
    }

    fn count_served(&mut self, now: Timestamp) {
        if let Some(rate) = self.rate_at(now) {
            rate.used += 1;
        }
        self.calls += 1;
        self.schedule(now);
    }

    pub fn count_refused(&mut self, now: Timestamp) {
        self.refused += 1;
        self.schedule(now);
    }

    /// Moves the counts into a report.
    pub fn fill(&mut self, report: &mut Report) {
        report.late = std::mem::take(&mut self.unrated);
        report.calls = std::mem::take(&mut self.calls) + report.late;
        report.refused = std::mem::take(&mut self.refused);
        self.reports += 1;
        self.report_at = None;
    }

    /// Takes back the counts of a report that did not arrive, so that a later one carries them.
    pub fn take_back(&mut self, now: Timestamp, report: &Report) {
        if report.has_counts() {
            self.unrated += report.calls;
            self.refused += report.refused;
            self.report_at = Some(now + REPORT_MS);
        }
    }

    pub fn learn(&mut self, rate: Option<Rate>) {
        self.rate = rate.map(|rate| Rate {
            used: rate.used + self.calls,
            ..rate
        });
    }

    /// Once the minute is over, this object's own count stands in until it hears from the tenant.
    fn rate_at(&mut self, now: Timestamp) -> Option<&mut Rate> {
        let rate = self.rate.as_mut()?;
        if now >= rate.resets_at {
            rate.used = 0;
            rate.resets_at = (now / MINUTE_MS + 1) * MINUTE_MS;
        }
        Some(rate)
    }

    fn schedule(&mut self, now: Timestamp) {
        if now.abs_diff(self.counted_at) >= REPORT_MS {
            self.reports = 0;
        }
        self.counted_at = now;
        let is_prompt = self.reports < PROMPT_REPORTS;
        let due = if is_prompt { now } else { now + REPORT_MS };
        self.report_at.get_or_insert(due);
    }
}

fn over_rate(now: Timestamp, rate: Rate) -> Outcome {
    let secs = rate.resets_at.saturating_sub(now).div_ceil(1_000);
    let message = format!(
        "This tenant is over its limit of {} calls a minute. Nothing was changed; try again in \
         {secs} s.",
        rate.per_minute
    );
    try_again_in(secs, message)
}
