//! `claims_list` and `claims_log`.

use leasehold_core::Resource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LeaseMode, LeaseRow, Resources, WaiterRow, Who};
use crate::lists::{Page, PageArgs, Query};
use crate::outcome::is_default;
use crate::params::Kind;
use crate::paths::Root;
use crate::text::{Part, counted, more_follow, printable, remark, section};
use crate::tool::{Effect, Empty, Set, Tool};
use crate::{Invalid, Object, time};

pub struct ClaimsList;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ClaimsListArgs {
    /// Leases that overlap this path or pattern.
    #[schemars(extend("kind" = Kind::Path))]
    pub path: Option<String>,
    /// Everyone's leases, narrowed by `path`.
    pub all: Option<bool>,
    /// Search everyone's leases for this text: in a path, lock, holder, reason, branch or id. A long search ends its page early, so follow `next_before`; `total` counts the page.
    #[schemars(extend("unlisted" = true))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    #[serde(flatten)]
    pub page: PageArgs,
}

#[derive(Debug)]
pub struct ListInput {
    pub path: Option<Resource>,
    pub all: bool,
    pub query: Option<Query>,
    pub page: Page,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LeasePage {
    pub count: usize,
    pub total: usize,
    pub truncated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_before: Option<String>,
    pub claims: Vec<LeaseRow>,
    /// When only the caller's own leases were asked for: how many others hold.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held_by_others: usize,
    #[serde(flatten)]
    pub queue: Waiters,
}

impl LeasePage {
    /// Adds the first page of another scope.
    pub(crate) fn absorb(&mut self, more: Self) {
        self.count += more.count;
        self.total += more.total;
        self.held_by_others += more.held_by_others;
        self.claims.extend(more.claims);
        self.queue.waiters.extend(more.queue.waiters);
        self.queue.waiters_more += more.queue.waiters_more;
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Waiters {
    pub waiters: Vec<WaiterRow>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiters_more: usize,
}

impl Tool for ClaimsList {
    const NAME: &str = "claims_list";
    const TITLE: &str = "List leases";
    const SET: Set = Set::Claims;
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "See who holds and who waits for what, to plan around others. It \
        reserves nothing: `claim` does. Returns `claims` (yours, plus any that overlap `path`; or \
        everyone's with `all`), newest first, and `waiters`.";
    const MAIN_FIELDS: &[&str] = &["claims", "total", "truncated", "waiters"];
    const IS_SCOPED: bool = true;

    type Args = ClaimsListArgs;
    type Input = ListInput;
    type Reply = LeasePage;
    type Refusal = Empty;

    fn check(args: ClaimsListArgs, root: Root<'_>) -> Result<ListInput, Invalid> {
        Ok(ListInput {
            path: root.read_optional("path", args.path.as_deref())?,
            all: args.all.unwrap_or(false),
            query: Query::check(args.query)?,
            page: args.page.check()?,
        })
    }

    fn text(page: &LeasePage) -> Vec<String> {
        let total = counted(page.total as u64, "lease");
        let mut lines = vec![format!("ok: {} of {total}.", page.count)];
        lines.extend(page.claims.iter().map(LeaseRow::line));
        if page.held_by_others > 0 {
            let leases = counted(page.held_by_others as u64, "lease");
            lines.push(format!(
                "Other agents hold {leases}; `claims_list` with `all` shows them."
            ));
        }
        lines.extend(more_follow(page.next_before.as_deref()));
        lines
    }
}

impl Part for Waiters {
    fn lines(&self) -> Vec<String> {
        section("waiters", &self.waiters, self.waiters_more, |row| {
            format!("- Waiting: {row}{}", row.who.suffix())
        })
    }
}

pub struct ClaimsLog;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ClaimsLogArgs {
    /// Entries that overlap this path or pattern.
    #[schemars(extend("kind" = Kind::Path))]
    pub path: Option<String>,
    /// Entries of this agent.
    pub owner: Option<String>,
    #[serde(flatten)]
    pub page: PageArgs,
}

#[derive(Debug)]
pub struct LogInput {
    pub path: Option<Resource>,
    pub owner: Option<String>,
    pub page: Page,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LogPage {
    pub count: usize,
    pub truncated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_before: Option<String>,
    pub entries: Vec<LogEntry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LogEntry {
    pub seq: u64,
    pub at: String,
    /// What happened. It is text, so that an event from a later version can still be shown.
    pub event: String,
    pub agent: String,
    #[serde(flatten)]
    pub resources: Resources,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: LeaseMode,
    pub reason: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fence: Option<u64>,
    /// Who broke the lease, or handed it over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waited_ms: Option<u64>,
    #[serde(flatten)]
    pub who: Who,
    /// Fields that a later version has added, so that `watch --json` passes them on.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Object,
}

impl Tool for ClaimsLog {
    const NAME: &str = "claims_log";
    const TITLE: &str = "Lease history";
    const SET: Set = Set::Advanced;
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "See who held, waited for or lost what, and when. For live leases \
        use `claims_list`. Returns `entries`, newest first, from the project's last 10,000.";
    const MAIN_FIELDS: &[&str] = &["entries", "truncated"];
    const IS_SCOPED: bool = true;

    type Args = ClaimsLogArgs;
    type Input = LogInput;
    type Reply = LogPage;
    type Refusal = Empty;

    fn check(args: ClaimsLogArgs, root: Root<'_>) -> Result<LogInput, Invalid> {
        Ok(LogInput {
            path: root.read_optional("path", args.path.as_deref())?,
            owner: args.owner.map(|name| name.trim().to_owned()),
            page: args.page.check()?,
        })
    }

    fn text(page: &LogPage) -> Vec<String> {
        let events = counted(page.count as u64, "event");
        let mut lines = vec![format!("ok: {events}, newest first.")];
        let line = |entry: &LogEntry| format!("- {} {}", printable(&entry.at), entry.sentence());
        lines.extend(page.entries.iter().map(line));
        lines.extend(more_follow(page.next_before.as_deref()));
        lines
    }
}

impl LogEntry {
    /// What happened and to whom, without the time.
    pub fn sentence(&self) -> String {
        self.deed() + &self.who.suffix()
    }

    fn deed(&self) -> String {
        let agent = printable(&self.agent);
        let what = format!("{}{}", self.resources, self.mode.suffix());
        let reason = remark(&self.reason);
        let by = printable(self.by.as_deref().unwrap_or_default());
        let why = remark(self.why.as_deref().unwrap_or_default());
        let waited_ms = self.waited_ms.unwrap_or(0);
        let waited = time::span(waited_ms / 1_000);
        match self.event.as_str() {
            "granted" if waited_ms > 0 => {
                format!("{agent} claimed {what}{reason} after waiting {waited}")
            }
            "granted" => format!("{agent} claimed {what}{reason}"),
            "released" => format!("{agent} released {what}"),
            "expired" => format!("{agent} lost {what}: it expired"),
            "broken" => format!("{agent} lost {what}: {by} broke it{why}"),
            "transferred" => format!("{agent} was handed {what} by {by}"),
            "restored" => "An admin restored a backup".to_owned(),
            "refused" => format!("{agent} was refused {what}"),
            "queued" => format!("{agent} began to wait for {what}"),
            "left" => format!("{agent} stopped waiting for {what} after {waited}"),
            other => format!("{agent}: {} {what}", printable(other)),
        }
    }
}
