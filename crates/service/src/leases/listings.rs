//! `claims_list`, `claims_log`, and the leases' part of `status`.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use leasehold_api::leases::{
    ActiveAgents, AgentRow, BoardCounts, LeasePage, ListInput, LogInput, LogPage, StatusReply,
    WaiterRow, Waiters,
};
use leasehold_api::limits::ASIDE_ROWS;
use leasehold_api::lists::{Cursor, Page, cut};
use leasehold_api::{VERSION, names, time};
use leasehold_core::{Engine, Held, LeaseId, Mode, Party, Resource, Text, Waiter, Work};

use super::{check_work, rows, search};
use crate::kernel::{Caller, Failure, Turn};
use crate::store::history::{self, Entry};

/// How many agents a verbose `status` lists.
const AGENTS_LISTED: usize = 50;
/// Steps of reading an entry of the history, and each resource in it beyond its name.
const ENTRY_STEPS: usize = 1_500;
const RESOURCE_STEPS: usize = 200;

pub(super) fn list(
    turn: &mut Turn<'_>,
    caller: &Caller,
    input: ListInput,
) -> Result<LeasePage, Failure> {
    if let Some(query) = &input.query {
        return Ok(search::page(turn, query, input.path.as_ref(), input.page));
    }
    let own = if input.all { None } else { caller.named() };
    let is_only_own = own.is_some() && input.path.is_none() && input.page.before.is_none();
    let mut page = page_of_leases(turn, own, input.path.as_ref(), input.page);
    if input.path.is_some() {
        check_work(turn)?;
    }
    // An empty list would otherwise read as an idle project.
    if is_only_own {
        page.held_by_others = turn.engine().totals().leases.saturating_sub(page.total);
    }
    Ok(page)
}

/// The leases of `own` and those on `path`. With no `own` it is everyone's, narrowed by `path`.
pub(crate) fn page_of_leases(
    turn: &Turn<'_>,
    own: Option<&Party>,
    path: Option<&Resource>,
    page: Page,
) -> LeasePage {
    let engine = turn.engine();
    let before = first_id_after(page);
    let is_everything = own.is_none() && path.is_none();
    let found = if is_everything {
        engine.all_leases(before, page.limit)
    } else {
        engine.leases_matching_within(own, path, before, page.limit, &turn.work)
    };
    let claims = found.leases.iter().map(|held| rows::listed(turn, *held));
    let claims = cut(found.total, claims);
    let next_before = match found.leases.iter().take(claims.rows.len()).next_back() {
        Some(last) if claims.more > 0 => {
            Some(Cursor::after_row(last.lease.claimed_at, last.lease.id))
        }
        _ => None,
    };

    let blocked = own
        .into_iter()
        .flat_map(|party| engine.waiting_for(party, &turn.work));
    let blocked: Vec<u64> = blocked.map(|waiter| waiter.id).collect();
    let is_listed = |waiter: &&Arc<Waiter>| {
        let wants = |path| {
            waiter
                .claim
                .wanted()
                .any(|one| one.overlaps_within(path, &turn.work))
        };
        is_everything
            || own.is_some_and(|party| party.agent == waiter.party.agent)
            || blocked.binary_search(&waiter.id).is_ok()
            || path.is_some_and(wants)
    };
    let waiters: Vec<_> = engine.waiters().filter(is_listed).collect();
    LeasePage {
        count: claims.rows.len(),
        total: found.total,
        truncated: next_before.is_some(),
        next_before,
        claims: claims.rows,
        held_by_others: 0,
        queue: queue(turn, &waiters, page.limit),
    }
}

/// The page has only leases with lower ids than this.
pub(super) fn first_id_after(page: Page) -> LeaseId {
    match page.before {
        None => LeaseId::MAX,
        Some(Cursor::Row(id)) => id,
        // A lease's id is its first fence, which follows the clock.
        Some(Cursor::Time(at)) => at.saturating_mul(1_000),
    }
}

/// The work is counted only afterwards, so that a row which is begun is never passed over.
pub(super) fn is_on(turn: &Turn<'_>, resources: &[Resource], path: &Resource) -> bool {
    let work = Work::unlimited();
    let is_on = resources.iter().any(|one| one.overlaps_within(path, &work));
    turn.work.spend(work.spent() as usize);
    is_on
}

fn queue(turn: &Turn<'_>, waiters: &[&Arc<Waiter>], limit: usize) -> Waiters {
    // Positions have work of their own, so that a long queue cannot get a listing refused.
    let work = Work::default();
    let listed = waiters.iter().take(limit).map(|waiter| WaiterRow {
        position: Some(turn.engine().position_of(waiter, &work)).filter(|_| !work.is_spent()),
        ..rows::waiter(turn, waiter)
    });
    let listed = cut(waiters.len(), listed);
    Waiters {
        waiters: listed.rows,
        waiters_more: listed.more,
    }
}

pub(super) fn log(turn: &mut Turn<'_>, _: &Caller, input: LogInput) -> Result<LogPage, Failure> {
    let LogInput { path, owner, page } = input;
    let (before_seq, before_time) = match page.before {
        None => (u64::MAX, u64::MAX),
        Some(Cursor::Row(seq)) => (seq, u64::MAX),
        Some(Cursor::Time(at)) => (u64::MAX, at),
    };
    // When the work runs out, the page ends with the last entry that was looked at.
    let (last_read, unread_from) = (Cell::new(None), Cell::new(None));
    let matches = |entry: &Entry| {
        let bytes: usize = entry.resources.iter().map(|one| one.as_str().len()).sum();
        let steps =
            ENTRY_STEPS + RESOURCE_STEPS * entry.resources.len() + 4 * (bytes + entry.reason.len());
        if !turn.work.spend(steps) && last_read.get().is_some() {
            unread_from.set(unread_from.get().or(Some(entry.seq)));
            return true;
        }
        last_read.set(Some((entry.at, entry.seq)));
        let names = [
            turn.agents().show(&entry.agent),
            names::name_of(&entry.agent),
        ];
        entry.at < before_time
            && owner.as_deref().is_none_or(|owner| names.contains(&owner))
            && path
                .as_ref()
                .is_none_or(|path| is_on(turn, &entry.resources, path))
    };
    let mut found = history::newest(turn.writes, before_seq, page.limit + 1, matches)?;
    found.retain(|entry| unread_from.get().is_none_or(|seq| entry.seq > seq));
    let entries = found
        .iter()
        .take(page.limit)
        .map(|entry| entry.row(turn.agents()));
    let entries = cut(found.len(), entries);
    let next_before = match found.iter().take(entries.rows.len()).next_back() {
        Some(last) if entries.more > 0 => Some(Cursor::after_row(last.at, last.seq)),
        _ => unread_from
            .get()
            .and(last_read.get())
            .map(|(at, seq)| Cursor::after_row(at, seq)),
    };
    Ok(LogPage {
        count: entries.rows.len(),
        truncated: next_before.is_some(),
        next_before,
        entries: entries.rows,
    })
}

/// The lease that makes its holder the lead.
pub(crate) fn lead(engine: &Engine) -> Option<Held<'_>> {
    let found = engine.leases_matching(None, Some(&Resource::lead()), u64::MAX, 1);
    found
        .leases
        .into_iter()
        .find(|held| held.lease.mode == Mode::Exclusive)
}

/// The reply to `status`. `tasks` says how many tasks each agent has in progress.
pub(crate) fn status(
    turn: &Turn<'_>,
    verbose: bool,
    tasks: BTreeMap<Text, u64>,
    board: BoardCounts,
) -> StatusReply {
    let engine = turn.engine();
    let mut active = tasks;
    for agent in engine.agents() {
        active.entry(agent.clone()).or_default();
    }
    let totals = engine.totals();
    StatusReply {
        project: turn.project.to_owned(),
        version: VERSION.to_owned(),
        started_at: time::format(turn.loaded_at()),
        now: time::format(turn.now),
        uptime_secs: turn.now.saturating_sub(turn.loaded_at()) / 1_000,
        seq: turn.last_seq(),
        claims: totals.leases,
        paths: totals.resources,
        agents_active: active.len(),
        waiting: totals.waiters,
        persist_error: None,
        load_errors: Vec::new(),
        queue: queue(turn, &Vec::from_iter(engine.waiters()), ASIDE_ROWS),
        active: verbose.then(|| active_agents(turn, &active)),
        board,
    }
}

fn active_agents(turn: &Turn<'_>, active: &BTreeMap<Text, u64>) -> ActiveAgents {
    let agents = active.iter().take(AGENTS_LISTED).map(|(agent, tasks)| {
        let summary = turn.engine().summary(agent);
        AgentRow {
            agent: turn.name(agent),
            paths_count: summary.resources,
            expires_at: (summary.resources > 0).then(|| time::format(summary.expires_at)),
            tasks_in_progress: *tasks,
        }
    });
    ActiveAgents {
        agents: agents.collect(),
        agents_truncated: active.len() > AGENTS_LISTED,
        lead_expires_at: lead(turn.engine()).map(|held| time::format(held.expires_at)),
    }
}
