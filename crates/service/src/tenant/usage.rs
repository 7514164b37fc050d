//! How many calls a tenant's objects have served: by day for its bill, and by minute for its limit.

use leasehold_api::admin::{DayOfUsage, UsageByDay};
use leasehold_api::time;

use super::{Answer, DAY_MS, MINUTE_MS, Transaction};
use crate::Result;
use crate::admission::{Rate, Report};

const DAYS_KEPT: u64 = 400;

#[derive(Debug, Default)]
pub(super) struct CallsInMinute {
    /// Minutes since 1970.
    minute: u64,
    count: u64,
}

impl Transaction<'_> {
    pub(super) fn record_usage(&self, report: &Report) -> Result<()> {
        if !report.has_counts() {
            return Ok(());
        }
        let today = self.now / DAY_MS;
        self.sql.execute(
            "INSERT INTO usage VALUES (?1, ?2, ?3)
                ON CONFLICT DO UPDATE SET calls = calls + ?2, refused = refused + ?3",
            &[today.into(), report.calls.into(), report.refused.into()],
        )?;
        self.sql.execute(
            "DELETE FROM usage WHERE day < ?",
            &[today.saturating_sub(DAYS_KEPT).into()],
        )
    }

    /// Counts `calls` in this minute, and returns the state of the rate limit if there is one.
    pub(super) fn rate_after(&mut self, calls: u64) -> Option<Rate> {
        let minute = self.now / MINUTE_MS;
        if self.tenant.calls.minute != minute {
            self.tenant.calls = CallsInMinute { minute, count: 0 };
        }
        self.tenant.calls.count += calls;
        let per_minute = self.settings.quotas.calls_per_minute;
        (per_minute > 0).then_some(Rate {
            per_minute,
            used: self.tenant.calls.count,
            resets_at: (minute + 1) * MINUTE_MS,
        })
    }

    pub(super) fn usage(&self) -> Answer<UsageByDay> {
        let statement = "SELECT day, calls, refused FROM usage ORDER BY day DESC";
        let mut days = Vec::new();
        for row in self.sql.query(statement, &[])? {
            let midnight = time::format(row.number(0)? * DAY_MS);
            days.push(DayOfUsage {
                day: midnight.chars().take("YYYY-MM-DD".len()).collect(),
                calls: row.number(1)?,
                refused: row.number(2)?,
            });
        }
        Ok(UsageByDay { days })
    }
}
