//! The replies that a shell shows as tables, in place of the prose that a model gets.

use leasehold_api::board::{TaskList, TaskPage};
use leasehold_api::devices::{BmahsDevices, DevicePage};
use leasehold_api::leases::{
    ClaimsList, ClaimsLog, LeaseDetails, LeaseMode, LeasePage, LogPage, Waiters, Who,
};
use leasehold_api::names::SHORT_ID_CHARS;
use leasehold_api::text::{self, printable};
use leasehold_api::time::span;
use leasehold_api::{Outcome, Tool};

use crate::{table, terminal};

struct Listing {
    tables: Vec<String>,
    /// The cursor for the next page, if there is one.
    next_before: Option<String>,
}

/// A success as tables, then whatever else it has to say. It is `None` if the tool lists nothing.
pub fn render(tool: &str, outcome: &Outcome) -> Result<Option<String>, Outcome> {
    let listing = match tool {
        ClaimsList::NAME => leases(outcome.reply()?),
        ClaimsLog::NAME => history(outcome.reply()?),
        TaskList::NAME => tasks(outcome.reply()?),
        BmahsDevices::NAME => devices(outcome.reply()?),
        _ => return Ok(None),
    };
    let mut notes = notes(outcome);
    if let Some(cursor) = listing.next_before {
        notes.push(format!(
            "More follow: add --before '{}'",
            printable(&cursor)
        ));
    }
    let mut sections = listing.tables;
    if !notes.is_empty() {
        sections.push(notes.join("\n"));
    }
    Ok(Some(sections.join("\n\n")))
}

/// What else a result has to say. The waiters have a table of their own.
pub fn notes(outcome: &Outcome) -> Vec<String> {
    let lines = text::details(&outcome.clone().replace(&Waiters::default()));
    lines.iter().map(|line| terminal::prose(line)).collect()
}

fn leases(page: LeasePage) -> Listing {
    let rows = page.claims.iter().map(|row| {
        [
            printable(&row.lease.owner),
            held(&row.lease),
            span(row.lease.expiry.expires_in_secs),
            match terminal::is_watched() {
                true => short_id(&row.id),
                false => printable(&row.id),
            },
            reason_and_who(&row.lease.reason, &row.lease.source.who),
        ]
    });
    let header = ["OWNER", "HOLDS", "ENDS IN", "ID", "REASON"];
    let mut tables = vec![table::listing("leases", header, rows)];
    tables.extend(waiters(&page.queue));
    Listing {
        tables,
        next_before: page.next_before,
    }
}

fn history(page: LogPage) -> Listing {
    let rows = page
        .entries
        .iter()
        .map(|entry| [printable(&entry.at), entry.sentence()]);
    Listing {
        tables: vec![table::listing("history", ["TIME", "EVENT"], rows)],
        next_before: page.next_before,
    }
}

fn tasks(page: TaskPage) -> Listing {
    let rows = page.tasks.iter().map(|task| {
        [
            short_id(&task.id),
            task.status.name().to_owned(),
            task.priority.to_string(),
            table::optional(task.owner.as_deref()) + &table::optional(task.by.as_deref()),
            printable(&task.title),
        ]
    });
    let header = ["ID", "STATUS", "PRIORITY", "AGENT", "TITLE"];
    Listing {
        tables: vec![table::listing("tasks", header, rows)],
        next_before: page.paging.next_before,
    }
}

fn devices(page: DevicePage) -> Listing {
    let rows = page.devices.iter().map(|device| {
        [
            printable(&device.id),
            printable(&device.kind),
            printable(&device.name),
            device.availability(),
        ]
    });
    let header = ["DEVICE", "TYPE", "NAME", "STATE"];
    Listing {
        tables: vec![table::listing("devices", header, rows)],
        next_before: None,
    }
}

/// Commands take the start of an id.
pub fn short_id(id: &str) -> String {
    printable(id).chars().take(SHORT_ID_CHARS).collect()
}

pub fn waiters(queue: &Waiters) -> Option<String> {
    let rows = queue.waiters.iter().map(|waiter| {
        let position = waiter.position.map(|position| position.to_string());
        let kept = if waiter.kept { " (kept)" } else { "" };
        [
            printable(&waiter.agent),
            with_mode(waiter.wanting(), waiter.mode),
            span(waiter.waited_secs),
            position.unwrap_or_default() + kept,
            reason_and_who(&waiter.reason, &waiter.who),
        ]
    });
    table::with_header(["WAITER", "WANTS", "WAITED", "POSITION", "REASON"], rows)
}

/// Who it is ends the last column, so that a script finds the other columns where they were.
fn reason_and_who(reason: &str, who: &Who) -> String {
    let cell = printable(reason) + &who.suffix();
    cell.trim_start().to_owned()
}

pub fn held(lease: &LeaseDetails) -> String {
    if lease.exclusive_in_checkout {
        return format!("{} (in its checkout)", lease.resources);
    }
    with_mode(lease.holding(), lease.mode)
}

fn with_mode(resources: String, mode: LeaseMode) -> String {
    match mode {
        LeaseMode::Exclusive => resources,
        LeaseMode::Shared => format!("{resources} (shared)"),
    }
}
