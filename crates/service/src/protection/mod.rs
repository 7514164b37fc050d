//! The server's part in edit hooks, the commit guard and stale copies.

mod copies;
mod guard;
mod hooks;

use leasehold_api::outcome::quoted;
use leasehold_api::protection::{PATHS, Request};
use leasehold_api::wire::ServerFrame;
use leasehold_api::{Invalid, Outcome, Status, names};
use leasehold_core::{Command, Party, Resource};

use crate::store::agents;
use crate::turn::Turn;
use crate::{Line, Result};

/// Leases on one path that are looked at, for whose they are.
const LOOKED_AT: usize = 1_000;

impl Turn<'_> {
    pub fn protect(&mut self, line: &Line, id: u64, request: Request) -> Result<()> {
        let result = if line.key.role.allows(request.effect()) && !self.is_fleet() {
            self.serve_protection(line, request)
                .unwrap_or_else(|invalid| Ok(invalid.into()))?
        } else {
            Outcome::failure(
                Status::Denied,
                "This needs a project, and a key with the role `agent`.",
            )
        };
        self.send(
            &line.id,
            ServerFrame::Result {
                id,
                result,
                mark: None,
            },
        );
        Ok(())
    }

    fn serve_protection(
        &mut self,
        line: &Line,
        request: Request,
    ) -> std::result::Result<Result<Outcome>, Invalid> {
        let party = |name: &str| {
            names::agent("agent", name).map(|name| Party {
                agent: agents::id(name, &line.key.id),
                session: None,
            })
        };
        Ok(match request {
            Request::Report {
                agent,
                changes,
                watched,
            } => {
                let files = read_paths(changes.iter().map(|change| &change.path))?;
                let paths = read_paths(watched.iter().map(|(_, path)| path))?;
                if !changes.iter().all(|change| change.is_well_formed()) {
                    return Err(Invalid::new(
                        "changes",
                        "must name git objects by their whole ids",
                    ));
                }
                let watched = watched.into_iter().map(|(checkout, _)| checkout).zip(paths);
                self.report(&party(&agent)?, files.into_iter().zip(changes), watched)
            }
            Request::Changes { origin, paths } => {
                self.with_changes(Outcome::ok(), &origin, &read_paths(paths.iter())?)
            }
            Request::Dismiss { paths } => self.dismiss(&read_paths(paths.iter())?),
            Request::Guard {
                origin,
                agent,
                paths,
                deleted,
            } => Ok(self.view().guard(
                &origin,
                agent.as_deref(),
                &read_paths(paths.iter())?,
                deleted,
            )),
            Request::Work { agent } => self
                .step(Command::Touch { by: party(&agent)? })
                .map(|_| Outcome::ok()),
            Request::Finish {
                agent,
                origin,
                subagents,
            } => {
                origin.check()?;
                self.finish_turn(&party(&agent)?, &origin, subagents)
            }
        })
    }
}

fn read_paths<'a>(
    paths: impl ExactSizeIterator<Item = &'a String>,
) -> std::result::Result<Vec<Resource>, Invalid> {
    if paths.len() > PATHS {
        return Err(Invalid::new(
            "paths",
            format!("has more than {PATHS} entries; split the request"),
        ));
    }
    let read = |typed: &String| {
        Resource::path(typed)
            .map_err(|error| Invalid::new("paths", format!("{} {error}", quoted(typed))))
    };
    paths.map(read).collect()
}
