//! The server's part in edit hooks, the commit guard and stale copies.

mod changes;
mod copies;
mod guard;

use changes::Changes;
use leasehold_api::paths::Root;
use leasehold_api::protection::{Finished, PATHS, Request};
use leasehold_api::{Invalid, Outcome, Status, names};
use leasehold_core::{Command, Event, Party, Resource};

use crate::Result;
use crate::kernel::{Answer, Failure, Feature, Line, NewGrant, Route, Turn};
use crate::leases::conversation;
use crate::sql::Sql;
use crate::store::agents;

#[derive(Debug)]
pub(crate) struct Protection {
    changes: Changes,
}

impl Feature for Protection {
    fn on_event(&mut self, turn: &mut Turn<'_>, _: u64, event: &Event) -> Result<()> {
        self.note_unreported(turn, event)
    }

    fn add_to_grant(
        &mut self,
        turn: &mut Turn<'_>,
        new: &NewGrant,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let mut resources = new.grant.new.clone();
        // A hook was told of its files' changes at their first edit.
        if new.origin.hook.is_none() {
            resources.extend_from_slice(&new.grant.renewed);
        }
        outcome.add(&self.others_changes(turn, &new.origin, &resources)?);
        Ok(())
    }
}

impl Protection {
    pub fn load(sql: &dyn Sql) -> Result<Self> {
        let changes = Changes::load(sql)?;
        Ok(Self { changes })
    }

    pub fn serve_request(
        &mut self,
        turn: &mut Turn<'_>,
        line: &Line,
        id: u64,
        request: Request,
    ) -> Result<()> {
        let listener = match &request {
            Request::Work { agent, news: true } => party(line, agent).ok(),
            Request::Finish { agent, origin, .. } if origin.news => party(line, agent).ok(),
            _ => None,
        };
        let outcome = self.outcome_of(turn, line, request)?;
        if listener.is_some() && outcome.is_ok() {
            turn.answer(Answer::new(Route::for_news(line, id), listener, outcome));
        } else {
            turn.send_result(&line.id, id, outcome);
        }
        Ok(())
    }

    fn outcome_of(
        &mut self,
        turn: &mut Turn<'_>,
        line: &Line,
        request: Request,
    ) -> Result<Outcome> {
        if !line.key.role.allows(request.effect()) || turn.is_shared() {
            let message = "This needs a project, and a key with the role `agent`.";
            return Ok(Outcome::failure(Status::Denied, message));
        }
        match self.try_serve(turn, line, request) {
            Ok(outcome) | Err(Failure::Refused(outcome)) => Ok(outcome),
            Err(Failure::Storage(error)) => Err(error),
        }
    }

    fn try_serve(
        &mut self,
        turn: &mut Turn<'_>,
        line: &Line,
        request: Request,
    ) -> Result<Outcome, Failure> {
        Ok(match request {
            Request::Report {
                agent,
                changes,
                watched,
                unchecked,
            } => {
                let by = party(line, &agent)?;
                self.record(turn, &by, unchecked, true)?;
                Outcome::of(&self.report(turn, &by, changes, &watched)?)
            }
            Request::Changes { origin, paths } => {
                Outcome::of(&self.others_changes(turn, &origin, &read_paths(&paths)?)?)
            }
            Request::Dismiss { paths } => Outcome::of(&self.dismiss(turn, &read_paths(&paths)?)?),
            Request::Guard {
                origin,
                agent,
                paths,
                deleted,
                caller,
                arriving,
                runs,
            } => {
                let runs = runs.iter().filter_map(|id| names::parse_claim_id(id).ok()?);
                let commit = guard::Commit {
                    origin: &origin,
                    committer: agent.as_deref(),
                    deletes: deleted,
                    caller: caller.as_deref(),
                    runs: runs.collect(),
                };
                commit.check(turn, &read_paths(&paths)?, &read_paths(&arriving)?)
            }
            Request::Work { agent, .. } => {
                let by = party(line, &agent)?;
                turn.step(Command::Touch { by })?;
                Outcome::ok()
            }
            Request::Finish {
                agent,
                origin,
                subagents,
            } => {
                origin.check()?;
                let by = party(line, &agent)?;
                let count = conversation::release_hook_leases(turn, &by, &origin, subagents)?;
                Outcome::of(&Finished { count })
            }
            Request::Branch(_) => Invalid::new("request", "is another feature's").into(),
        })
    }
}

/// A hook lives for one call, so it has no session.
fn party(line: &Line, name: &str) -> Result<Party, Invalid> {
    Ok(Party {
        agent: agents::id(names::agent("agent", name)?, &line.key.id),
        session: None,
    })
}

fn read_paths<'a>(paths: impl IntoIterator<Item = &'a String>) -> Result<Vec<Resource>, Invalid> {
    let paths: Vec<&String> = paths.into_iter().collect();
    if paths.len() > PATHS {
        let problem = format!("has more than {PATHS} entries; split the request");
        return Err(Invalid::new("paths", problem));
    }
    let read = |typed: &String| Root(None).read("paths", typed);
    paths.into_iter().map(read).collect()
}
