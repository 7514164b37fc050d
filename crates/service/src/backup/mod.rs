//! Export and import of a project, a page of rows at a time, and the repair of one that is damaged.
//!
//! A frozen project answers nothing else and lets no time pass, so its pages fit together.

mod evict;
mod export;
mod import;
pub(crate) mod repair;
mod rescue;
mod restore;
mod scan;
mod tables;

use leasehold_api::key::{Identity, Role};
use leasehold_api::scopes::Scope;
use leasehold_api::wire::{Backup, Census, FLEET, Imported};
use leasehold_api::{Invalid, Outcome, Status};
use leasehold_core::Engine;

pub(crate) use self::rescue::Rescue;
use self::tables::FORMAT;
use crate::features::AllFeatures;
use crate::kernel::{Ending, Feature, Turn, Which, connections, parked};
use crate::sql::Sql;
use crate::store::history::History;
use crate::store::live;
use crate::{Result, numbers};

/// Why a project answers no calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Freeze {
    Moved,
    Importing,
}

impl Freeze {
    fn refusal(self) -> Outcome {
        let message = match self {
            Self::Moved => {
                "This project is frozen, because it is moving to another server. Ask its admin \
                 for the new URL; `leasehold export --thaw` undoes this."
            }
            Self::Importing => {
                "This project is being imported. Try again later; if the import has failed, its \
                 admin runs it again."
            }
        };
        Outcome::failure(Status::Unavailable, message)
    }
}

#[derive(Debug)]
pub(crate) struct Backups {
    freeze: Option<Freeze>,
}

impl Backups {
    pub fn load(sql: &dyn Sql) -> Result<Self> {
        let freeze = match sql.query("SELECT importing FROM freeze", &[])?.first() {
            None => None,
            Some(row) if row.number(0)? == 0 => Some(Freeze::Moved),
            Some(_) => Some(Freeze::Importing),
        };
        Ok(Self { freeze })
    }

    pub fn is_frozen(&self) -> bool {
        self.freeze.is_some()
    }

    /// What a frozen project answers to everything but a step of a backup.
    pub fn refusal(&self) -> Option<Outcome> {
        self.freeze.map(Freeze::refusal)
    }

    pub fn serve(
        &mut self,
        turn: &mut Turn<'_>,
        features: &mut AllFeatures,
        caller: &Identity,
        step: Backup,
    ) -> Result<Outcome> {
        if !may_back_up(caller, turn.project) {
            let message =
                "Export, import and reset need an admin key; for the fleet, one for all projects.";
            return Ok(Outcome::failure(Status::Denied, message));
        }
        let is_importing = self.freeze == Some(Freeze::Importing);
        match step {
            Backup::Export { .. } | Backup::Freeze {} | Backup::Thaw {} if is_importing => {
                Ok(Freeze::Importing.refusal())
            }
            Backup::Freeze {} | Backup::Adopt(_) if turn.is_shared() => Ok(Outcome::failure(
                Status::Denied,
                "Only a project can be moved, or given a board.",
            )),
            Backup::Rows(_) | Backup::Piece { .. } | Backup::Finish {} if !is_importing => Ok(
                Outcome::failure(Status::Conflict, "No import is under way."),
            ),
            Backup::Freeze {} => {
                self.freeze(turn, features, Freeze::Moved)?;
                Ok(Outcome::ok())
            }
            Backup::Thaw {} => {
                self.thaw(turn, features)?;
                Ok(Outcome::ok())
            }
            Backup::Export {
                live,
                after,
                resume,
            } => export::page(
                turn.writes,
                live && self.is_frozen(),
                after.as_ref(),
                resume.as_deref(),
            ),
            // A batch with a reset goes to `Rescue` instead.
            Backup::Reset {} => Ok(Outcome::failure(Status::Unavailable, "Reset it again.")),
            Backup::Begin { format } | Backup::Restore { format, .. } if format != FORMAT => {
                let problem = format!("is {format}, and this server reads {FORMAT}; upgrade it");
                Ok(Invalid::new("format", problem).into())
            }
            Backup::Begin { .. } => self.begin_import(turn, features),
            // Thawing it would make a second authority.
            Backup::Restore { .. } if self.freeze == Some(Freeze::Moved) => {
                Ok(Freeze::Moved.refusal())
            }
            Backup::Restore { margin, .. } => {
                restore::begin(turn, margin)?;
                self.make_way(turn, features, import::clear_past)
            }
            Backup::Evict { .. } if self.is_frozen() => {
                Ok(Outcome::of(&leasehold_api::wire::Evicted::default()))
            }
            Backup::Evict { keys } => {
                Ok(Outcome::of(&evict::evict(turn, features, caller, &keys)?))
            }
            Backup::Count {} => {
                let totals = turn.engine().totals();
                Ok(Outcome::of(&Census {
                    leases: totals.leases,
                    waiters: totals.waiters,
                }))
            }
            Backup::Rows(rows) => import::rows(turn, &mut features.board, &rows),
            Backup::Piece { index, count, text } => {
                import::piece(turn, &mut features.board, index, count, &text)
            }
            Backup::Finish {} => self.finish_import(turn, features),
            Backup::Adopt(records) => match self.refusal() {
                Some(refusal) => Ok(refusal),
                None => features.board.adopt(turn, &records),
            },
        }
    }

    fn freeze(
        &mut self,
        turn: &mut Turn<'_>,
        features: &mut AllFeatures,
        freeze: Freeze,
    ) -> Result<()> {
        parked::end(turn, &mut features.list(), Which::All, Ending::Cancelled)?;
        let importing = u64::from(freeze == Freeze::Importing);
        turn.sql.execute("DELETE FROM freeze", &[])?;
        turn.sql
            .execute("INSERT INTO freeze VALUES (?)", &[importing.into()])?;
        self.freeze = Some(freeze);
        Ok(())
    }

    fn thaw(&mut self, turn: &mut Turn<'_>, features: &mut AllFeatures) -> Result<()> {
        turn.sql.execute("DELETE FROM freeze", &[])?;
        self.freeze = None;
        // Lines have come and gone unnoticed while the project was frozen.
        connections::recover(turn, &mut features.list())
    }

    /// An import goes only into a project with no data, or over an import that did not finish.
    fn begin_import(&mut self, turn: &mut Turn<'_>, features: &mut AllFeatures) -> Result<Outcome> {
        let has_data =
            turn.last_seq() > 0 || !features.board.is_empty() || numbers::are_in_use(turn.sql)?;
        if (has_data && self.freeze != Some(Freeze::Importing)) || restore::is_under_way(turn.sql)?
        {
            let message = "This project has data already. Import into another, or delete it \
                first with `leasehold admin project delete`.";
            return Ok(Outcome::failure(Status::Conflict, message));
        }
        self.make_way(turn, features, import::clear)
    }

    fn make_way(
        &mut self,
        turn: &mut Turn<'_>,
        features: &mut AllFeatures,
        clear: fn(&dyn Sql) -> Result<()>,
    ) -> Result<Outcome> {
        self.freeze(turn, features, Freeze::Importing)?;
        clear(turn.sql)?;
        features.board.clear(turn)?;
        features.branches.clear(turn.sql)?;
        Ok(Outcome::ok())
    }

    fn finish_import(
        &mut self,
        turn: &mut Turn<'_>,
        features: &mut AllFeatures,
    ) -> Result<Outcome> {
        restore::finish(turn)?;
        let (_, last_fence) = History::load(turn.writes)?;
        let stored = live::load(turn.writes, last_fence, &|bytes| turn.host.make_room(bytes))?;
        if let Err(error) = Engine::try_restore(stored) {
            let problem = format!("do not make a project ({error}); the file is damaged");
            return Ok(Invalid::new("rows", problem).into());
        }
        import::drop_pieces(turn.sql)?;
        features.board.end_batch(turn)?;
        turn.reload()?;
        *features = AllFeatures::load(turn.sql, turn.now, turn.last_seq())?;
        self.thaw(turn, features)?;
        Ok(Outcome::of(&Imported {
            leases: turn.engine().totals().leases,
            seq: turn.last_seq(),
        }))
    }
}

/// A key that is limited to some projects can use the tenant's devices and locks, but not manage them.
fn may_back_up(caller: &Identity, project: &str) -> bool {
    let is_shared = project == FLEET || Scope::of_project(project) != Scope::Project;
    caller.role == Role::Admin && (!is_shared || caller.projects.is_empty())
}
