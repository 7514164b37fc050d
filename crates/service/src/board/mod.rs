//! The board within a project: its calls, and what it is told of agents and leases.

mod refusals;
mod waits;

use leasehold_api::board::{BoardAction, BoardRequest, Plain};
use leasehold_api::catalogue::Effect;
use leasehold_api::limits::PAGE_ROWS;
use leasehold_api::request::Page;
use leasehold_api::{Outcome, Status};
use leasehold_board::{Clerk, Delivery, Team};
use leasehold_core::{Command, Engine, Held, Mode, Party, Resource, Text, Timestamp};
pub(crate) use refusals::Refusals;
pub(crate) use waits::{Wait, Waits};

use crate::calls::Route;
use crate::project::State;
use crate::sql::Sql;
use crate::store::agents::Agents;
use crate::turn::Turn;
use crate::{Line, Result};

/// Leases on one path, or of one agent, that the board is told of.
const LEASES_MAX: usize = 1_000;

struct Holders<'a> {
    sql: &'a dyn Sql,
    now: Timestamp,
    engine: &'a Engine,
    agents: &'a Agents,
}

/// The lease that makes its holder the lead.
pub(crate) fn lead(engine: &Engine) -> Option<Held<'_>> {
    let found = engine.leases_matching(None, Some(&Resource::lead()), u64::MAX, 1);
    found
        .leases
        .into_iter()
        .find(|held| held.lease.mode == Mode::Exclusive)
}

impl Team for Holders<'_> {
    fn show(&self, agent: &str) -> String {
        self.agents.show(agent).to_owned()
    }

    fn lead(&self) -> Option<Text> {
        lead(self.engine).map(|held| held.holder.agent.clone())
    }

    fn holders(&self, path: &Resource) -> Vec<(Resource, Text)> {
        let leases = self
            .engine
            .leases_matching(None, Some(path), u64::MAX, LEASES_MAX)
            .leases;
        let on_path = |held: Held<'_>| {
            Some((
                held.lease
                    .resources
                    .iter()
                    .find(|held| held.overlaps(path))?
                    .clone(),
                held.holder.agent.clone(),
            ))
        };
        leases.into_iter().filter_map(on_path).collect()
    }

    fn held_by(&self, agent: &str) -> Vec<Resource> {
        let leases = self.engine.all_leases(u64::MAX, usize::MAX).leases;
        let own = leases.iter().filter(|held| *held.holder.agent == *agent);
        own.flat_map(|held| &held.lease.resources)
            .take(LEASES_MAX)
            .cloned()
            .collect()
    }

    fn named(&self, typed: &str) -> Result<Vec<Text>> {
        Agents::matching(self.sql, typed)
    }

    fn active(&self) -> Result<Vec<Text>> {
        let mut agents = Agents::recent(self.sql, self.now)?;
        agents.extend(self.engine.agents().cloned());
        Ok(agents.into_iter().collect())
    }
}

/// A call to a board tool, and who makes it.
pub(crate) struct BoardCall<'a> {
    pub line: &'a Line,
    pub actor: Party,
    pub is_named: bool,
    pub effect: Effect,
    pub origin: String,
    pub route: Route,
}

impl Turn<'_> {
    pub fn clerk<T>(&mut self, work: impl FnOnce(&mut Clerk<'_>) -> Result<T>) -> Result<T> {
        let (
            State {
                engine,
                agents,
                board,
                ..
            },
            sql,
            now,
        ) = (&mut *self.state, self.sql, self.now);
        work(&mut Clerk {
            sql,
            now,
            team: &Holders {
                sql,
                now,
                engine,
                agents,
            },
            board,
        })
    }

    pub fn board_call(&mut self, call: BoardCall<'_>, request: BoardRequest) -> Result<()> {
        let BoardCall {
            line,
            actor,
            is_named,
            effect,
            origin,
            mut route,
        } = call;
        let party = is_named.then_some(&actor);
        let me = party.map_or("", |party| &party.agent);
        if is_named {
            self.step(Command::Touch { by: actor.clone() })?;
        }
        let marks_seen = matches!(
            request.action,
            BoardAction::Plain(Plain::ListNotices { unread: true, .. })
        );
        let outcome = match request.action {
            BoardAction::Plain(plain) => self.clerk(|clerk| clerk.serve(me, plain))?,
            BoardAction::UpdateStatus(text) => self.clerk(|clerk| clerk.update_status(me, text))?,
            BoardAction::ListProjects => self.projects(line),
            BoardAction::Overview { mark_read } => {
                let Delivery { outcome, mark } = self.overview(me)?;
                return self.deliver_with(
                    &route,
                    party,
                    outcome,
                    Some(if mark_read { mark } else { 0 }),
                );
            }
            BoardAction::Waiting(what) => {
                (route.until, route.options.note) = (self.now + request.wait_ms, request.note);
                return self.begin_wait(Wait::new(party.cloned(), route, what, origin));
            }
        };
        let outcome = match effect != Effect::Read || marks_seen {
            true => self.record(&route, &actor.agent, outcome, Vec::new())?,
            false => outcome,
        };
        self.deliver(&route, party, outcome)
    }

    fn projects(&self, line: &Line) -> Outcome {
        let Some(listing) = self.host.projects(&line.key) else {
            return Outcome::failure(
                Status::Unavailable,
                "The list of projects could not be read; try again.",
            );
        };
        match listing.get("projects").as_array() {
            Some(projects) => {
                Outcome::ok().with_list("projects", projects.len(), projects.iter().cloned())
            }
            None => listing,
        }
    }

    fn overview(&mut self, me: &str) -> Result<Delivery> {
        let Delivery { outcome, mark } =
            self.clerk(|clerk| clerk.read_unread(me, PAGE_ROWS as usize))?;
        let leases = self.view().list(
            None,
            None,
            Page {
                limit: PAGE_ROWS as usize,
                before: None,
            },
        );
        let outcome = self.clerk(|clerk| clerk.with_statuses(outcome))?;
        let outcome = outcome
            .with("claims", leases.get("claims").clone())
            .with("claims_total", leases.get("total").clone());
        Ok(Delivery { outcome, mark })
    }
}
