//! `claims_list`, `status` and `claims_log`.

use std::collections::BTreeMap;
use std::sync::Arc;

use leasehold_api::outcome::bounded;
use leasehold_api::request::{Cursor, Page};
use leasehold_api::{Outcome, VERSION, time};
use leasehold_core::{LeaseId, Party, Resource, Text, Waiter};
use serde_json::Value;

use super::View;
use super::rows::row;
use crate::Result;
use crate::store::agents;
use crate::store::history::{self, Entry};
use crate::turn::Turn;

/// Agents that a verbose `status` lists.
const AGENTS_LISTED: usize = 50;

impl View<'_> {
    /// `own`'s leases and those on `path`; with no `own`, everyone's, narrowed by `path`.
    pub fn list(self, own: Option<&Party>, path: Option<&Resource>, page: Page) -> Outcome {
        let engine = &self.state.engine;
        let before = match page.before {
            None => LeaseId::MAX,
            Some(Cursor::Row(id)) => id,
            // A lease's id is its first fence, which follows the clock.
            Some(Cursor::Time(at)) => at.saturating_mul(1_000),
        };
        let everything = own.is_none() && path.is_none();
        let found = if everything {
            engine.all_leases(before, page.limit)
        } else {
            engine.leases_matching(own, path, before, page.limit)
        };
        let claims = bounded(
            found
                .leases
                .iter()
                .map(|held| self.lease(row(), "id", *held)),
        );
        let last = found
            .leases
            .iter()
            .take(claims.len())
            .next_back()
            .filter(|_| claims.len() < found.total);

        let blocked: Vec<u64> = own
            .into_iter()
            .flat_map(|party| engine.waiting_for(party))
            .map(|waiter| waiter.id)
            .collect();
        let is_listed = |waiter: &&Arc<Waiter>| {
            everything
                || own.is_some_and(|party| party.agent == waiter.party.agent)
                || blocked.binary_search(&waiter.id).is_ok()
                || path.is_some_and(|path| {
                    waiter
                        .claim
                        .resources
                        .iter()
                        .any(|wanted| wanted.overlaps(path))
                })
        };
        let outcome = Outcome::ok()
            .with("count", claims.len())
            .with("total", found.total)
            .with("truncated", last.is_some())
            .with_some(
                "next_before",
                last.map(|held| Cursor::after_row(held.lease.claimed_at, held.lease.id)),
            )
            .with("claims", claims);
        self.with_waiters(
            outcome,
            &engine.waiters().filter(is_listed).collect::<Vec<_>>(),
            page.limit,
        )
    }

    fn with_waiters(self, outcome: Outcome, waiters: &[&Arc<Waiter>], limit: usize) -> Outcome {
        let rows = waiters.iter().take(limit).map(|waiter| {
            self.waiter(waiter)
                .with("position", self.state.engine.position_of(waiter))
        });
        outcome.with_list("waiters", waiters.len(), rows)
    }

    /// `active` has each agent with a lease or a task in progress, and how many tasks it has.
    fn status(self, project: &str, active: &BTreeMap<Text, u64>, verbose: bool) -> Outcome {
        let engine = &self.state.engine;
        let totals = engine.totals();
        let outcome = Outcome::ok()
            .with("project", project)
            .with("version", VERSION)
            .with("started_at", time::format(self.state.loaded_at))
            .with("now", time::format(self.now))
            .with(
                "uptime_secs",
                self.now.saturating_sub(self.state.loaded_at) / 1_000,
            )
            .with("seq", self.state.history.last_seq)
            .with("claims", totals.leases)
            .with("paths", totals.resources)
            .with("agents_active", active.len())
            .with("waiting", totals.waiters)
            // For Tirith's clients. A write that fails is never answered, and no file is loaded.
            .with("persist_error", Value::Null)
            .with("load_errors", Vec::<Value>::new());
        let outcome = self.with_waiters(
            outcome,
            &engine.waiters().collect::<Vec<_>>(),
            leasehold_api::limits::ASIDE_ROWS,
        );
        if !verbose {
            return outcome;
        }
        let rows = active.iter().take(AGENTS_LISTED).map(|(agent, tasks)| {
            let summary = engine.summary(agent);
            row()
                .with("agent", self.name(agent))
                .with("paths_count", summary.resources)
                .with(
                    "expires_at",
                    (summary.resources > 0).then(|| time::format(summary.expires_at)),
                )
                .with("tasks_in_progress", *tasks)
        });
        outcome
            .with("agents", bounded(rows))
            .with("agents_truncated", active.len() > AGENTS_LISTED)
            .with_some(
                "lead_expires_at",
                crate::board::lead(engine).map(|held| time::format(held.expires_at)),
            )
    }
}

impl Turn<'_> {
    pub(super) fn status(&mut self, verbose: bool) -> Result<Outcome> {
        let mut active: BTreeMap<Text, u64> = self
            .state
            .engine
            .agents()
            .map(|agent| (agent.clone(), 0))
            .collect();
        active.extend(
            self.clerk(|clerk| clerk.workers())?
                .into_iter()
                .map(|(agent, tasks)| (agent.into(), tasks)),
        );
        let status = self.view().status(self.project, &active, verbose);
        self.clerk(|clerk| clerk.with_counts(status))
    }

    pub(super) fn log(
        &self,
        path: Option<&Resource>,
        owner: Option<&str>,
        page: Page,
    ) -> Result<Outcome> {
        let view = self.view();
        let (before_seq, before_time) = match page.before {
            None => (u64::MAX, u64::MAX),
            Some(Cursor::Row(seq)) => (seq, u64::MAX),
            Some(Cursor::Time(at)) => (u64::MAX, at),
        };
        let matches = |entry: &Entry| {
            entry.at < before_time
                && owner.is_none_or(|owner| {
                    [view.name(&entry.agent), agents::name_of(&entry.agent)].contains(&owner)
                })
                && path.is_none_or(|path| {
                    entry
                        .resources
                        .iter()
                        .any(|resource| resource.overlaps(path))
                })
        };
        let found = history::newest(self.sql, before_seq, page.limit + 1, matches)?;
        let entries = bounded(found.iter().take(page.limit).map(|entry| view.entry(entry)));
        let last = found
            .iter()
            .take(entries.len())
            .next_back()
            .filter(|_| entries.len() < found.len());
        Ok(Outcome::ok()
            .with("count", entries.len())
            .with("truncated", last.is_some())
            .with_some(
                "next_before",
                last.map(|entry| Cursor::after_row(entry.at, entry.seq)),
            )
            .with("entries", entries))
    }
}
