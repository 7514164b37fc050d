//! `leasehold status`: who works on what, who waits, what conflicts, and what to do next.

use std::collections::BTreeSet;

use leasehold_api::board::{TaskList, TaskListArgs, TaskPage, TaskStatus};
use leasehold_api::conflicts::{BranchConflict, ConflictsListArgs};
use leasehold_api::leases::{
    ClaimsList, ClaimsListArgs, LeasePage, ProjectStatus, StatusArgs, StatusReply, Waiters,
};
use leasehold_api::lists::PageArgs;
use leasehold_api::scopes::Scope;
use leasehold_api::text::{counted, printable};
use leasehold_api::time::span;
use leasehold_api::{Outcome, Tool};
use leasehold_client::checkout::{self, Checkout};
use leasehold_client::settings::Settings;
use leasehold_client::{Client, Control};
use leasehold_protect::conflicts::live::{self, Listing};
use leasehold_protect::tracker;

use crate::call::{self, ToolCall, quietly};
use crate::listings::{self, short_id};
use crate::output::Output;
use crate::terminal::{self, HEADING, WARNING, paint};
use crate::{signals, stale, table};

/// Of each list. The command that shows the rest is named.
const ROWS: usize = 20;

struct View {
    you: String,
    branch: Option<String>,
    is_set_up: bool,
    totals: StatusReply,
    leases: Option<LeasePage>,
    tasks: Option<TaskPage>,
    branches: Option<Listing>,
    stale: usize,
    /// The parts that could not be had, each with the cause.
    unchecked: Vec<String>,
    /// Losses, messages and the like, which are told only once.
    news: Vec<String>,
}

pub async fn run(settings: Settings, output: Output) -> Result<i32, Outcome> {
    let status = ToolCall::of::<ProjectStatus>(&StatusArgs {
        verbose: Some(true),
    });
    if output.json {
        return status.run(settings, output).await;
    }
    let name = call::own_name(&settings)?;
    let control = call::control(signals::interrupted());
    let is_set_up = checkout::is_set_up(&settings.directory);
    let client = Client::brief(settings.for_one_call(), name, tracker());
    let outcome = status.send(&client, &control).await;
    if !outcome.is_ok() {
        return output.result(ProjectStatus::NAME, &outcome);
    }
    terminal::begin_progress("Looking at the other checkouts");
    let checkout = client.checkouts.select(None)?;
    let page = || PageArgs {
        limit: Some(ROWS as i64),
        before: None,
    };
    let leases = ClaimsListArgs {
        all: Some(true),
        page: page(),
        ..ClaimsListArgs::default()
    };
    let tasks = TaskListArgs {
        status: Some(TaskStatus::InProgress),
        page: page(),
        ..TaskListArgs::default()
    };
    let mut unchecked = Vec::new();
    let leases = quietly::<ClaimsList>(&client, &leases).await.reply();
    let tasks = quietly::<TaskList>(&client, &tasks).await.reply();
    let (branches, stale) = match checkout.tracked() {
        Some(_) => (
            compare(&client, &checkout, &control).await,
            stale::count(&client).await,
        ),
        None => (Ok(None), Ok(0)),
    };
    let view = View {
        you: client.name().to_owned(),
        branch: checkout.tracked().map(|repository| repository.branch()),
        is_set_up: is_set_up || checkout.tracked().is_none(),
        totals: outcome.reply()?,
        leases: noting("leases", leases, &mut unchecked),
        tasks: noting("tasks", tasks, &mut unchecked),
        branches: noting("conflicts", branches, &mut unchecked).flatten(),
        stale: noting("stale copies", stale, &mut unchecked).unwrap_or(0),
        unchecked,
        news: listings::notes(&outcome),
    };
    output.say(&view.text());
    Ok(0)
}

async fn compare(
    client: &Client,
    checkout: &Checkout,
    control: &Control,
) -> Result<Option<Listing>, Outcome> {
    let args = ConflictsListArgs::default();
    let outcome = live::list(client, checkout, control, client.name(), &args).await;
    outcome.map(|outcome| outcome.reply()).transpose()
}

fn noting<T>(part: &str, result: Result<T, Outcome>, unchecked: &mut Vec<String>) -> Option<T> {
    let note = |failure: Outcome| {
        format!(
            "Could not check {part}: {}",
            printable(&failure.bare_message())
        )
    };
    result.map_err(|failure| unchecked.push(note(failure))).ok()
}

impl View {
    fn text(&self) -> String {
        let news = (!self.news.is_empty()).then(|| self.news.join("\n"));
        let sections = [
            Some(self.facts()),
            self.leases(),
            listings::waiters(self.queue()),
            self.tasks(),
            self.totals.board.summary(),
            self.conflicts(),
            news,
            Some(self.next_steps()),
        ];
        Vec::from_iter(sections.into_iter().flatten()).join("\n\n")
    }

    fn facts(&self) -> String {
        let totals = &self.totals;
        // The totals are the project's, and the listing has the wider scopes' locks too.
        let listed = Vec::from_iter(
            self.leases
                .iter()
                .flat_map(|page| &page.claims)
                .map(|row| &row.lease),
        );
        let wider = Vec::from_iter(listed.iter().filter(|lease| lease.scope != Scope::Project));
        let wider_locks: usize = wider.iter().map(|lease| lease.resources.locks.len()).sum();
        let holders = BTreeSet::from_iter(listed.iter().map(|lease| &lease.owner));
        let mut rows = vec![
            ("project", printable(&totals.project)),
            ("version", printable(&totals.version)),
            ("leases", (totals.claims + wider.len()).to_string()),
            ("paths", (totals.paths + wider_locks).to_string()),
            (
                "agents",
                totals.agents_active.max(holders.len()).to_string(),
            ),
            ("waiting", self.waiting().to_string()),
            ("you", printable(&self.you)),
        ];
        rows.extend(
            self.branch
                .as_deref()
                .map(|branch| ("branch", printable(branch))),
        );
        table::align(
            rows.into_iter()
                .map(|(name, value)| [name.to_owned(), value])
                .collect(),
        )
    }

    /// The listing's has the waiters of every scope.
    fn queue(&self) -> &Waiters {
        self.leases
            .as_ref()
            .map_or(&self.totals.queue, |page| &page.queue)
    }

    fn waiting(&self) -> usize {
        self.queue().waiters.len() + self.queue().waiters_more
    }

    fn leases(&self) -> Option<String> {
        let rows = self.leases.as_ref()?.claims.iter().map(|row| {
            let lease = &row.lease;
            [
                printable(&lease.owner),
                printable(&lease.source.who.branch),
                listings::held(lease),
                span(lease.expiry.expires_in_secs),
                short_id(&row.id),
                printable(&lease.reason),
            ]
        });
        table::with_header(
            ["AGENT", "BRANCH", "HOLDS", "ENDS IN", "ID", "REASON"],
            rows,
        )
    }

    fn tasks(&self) -> Option<String> {
        let rows = self.tasks.as_ref()?.tasks.iter().map(|task| {
            [
                table::optional(task.owner.as_deref()),
                short_id(&task.id),
                printable(&task.title),
            ]
        });
        table::with_header(["AGENT", "TASK", "IN PROGRESS"], rows)
    }

    fn all_conflicts(&self) -> impl Iterator<Item = &BranchConflict> {
        let listing = self.branches.iter();
        listing.flat_map(|it| it.list.conflicts.iter().chain(&it.between_others))
    }

    fn conflicts(&self) -> Option<String> {
        let rows = Vec::from_iter(self.all_conflicts().take(ROWS).map(BranchConflict::text));
        (!rows.is_empty())
            .then(|| format!("{}\n{}", paint(WARNING, "Will conflict:"), rows.join("\n")))
    }

    fn next_steps(&self) -> String {
        let things = |count: usize, noun| (count > 0).then(|| counted(count as u64, noun));
        let unlisted = self
            .leases
            .as_ref()
            .map_or(0, |page| page.total.saturating_sub(page.count));
        let steps = [
            things(self.totals.board.needs_you as usize, "question")
                .map(|them| format!("Answer {them} from agents: `leasehold questions`")),
            things(self.all_conflicts().count(), "conflict")
                .map(|them| format!("See the lines of {them}, and an order to merge in: `leasehold conflicts --diff`")),
            things(self.stale, "change")
                .map(|them| format!("Get {them} that this copy lacks: `leasehold stale`")),
            things(self.waiting(), "agent")
                .map(|them| format!("Let {them} in, if the holder is stuck: `leasehold break ID -m REASON`")),
            things(unlisted, "more lease").map(|them| format!("List {them}: `leasehold claims`")),
            (!self.is_set_up).then(|| "Set this checkout's editors up: `leasehold init`".to_owned()),
        ];
        let steps = steps.into_iter().flatten().chain(self.unchecked.clone());
        let steps = Vec::from_iter(steps.map(|step| format!("- {step}")));
        match steps.is_empty() {
            true => "Nothing needs you.".to_owned(),
            false => format!("{}\n{}", paint(HEADING, "Next:"), steps.join("\n")),
        }
    }
}
