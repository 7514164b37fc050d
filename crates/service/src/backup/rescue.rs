//! What an admin can do to a project that does not load: export it, and reset it.

use std::cell::RefCell;

use leasehold_api::Outcome;
use leasehold_api::wire::{Backup, ClientFrame, ServerFrame};
use leasehold_core::Timestamp;

use super::{Backups, Freeze, export, may_back_up, repair};
use crate::kernel::{Host, Input, Output};
use crate::sql::Sql;
use crate::store::salvage;
use crate::store::writes::Writes;
use crate::{Result, store};

/// The batch's other inputs are lost, so the project wakes this much later to make up for them.
const WAKE_MS: u64 = 5_000;

/// The steps in a batch that need only storage, each with its line and its id.
pub(crate) struct Rescue(Vec<(String, u64, Backup)>);

impl Rescue {
    pub fn of(project: &str, inputs: &[Input]) -> Self {
        let step = |input: &Input| match input {
            Input::Frame {
                line,
                frame: ClientFrame::Backup { id, step },
            } if matches!(step, Backup::Export { .. } | Backup::Reset {})
                && may_back_up(&line.key, project) =>
            {
                Some((line.id.clone(), *id, step.clone()))
            }
            _ => None,
        };
        Self(inputs.iter().filter_map(step).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_reset(&self) -> bool {
        self.0.iter().any(|(.., step)| *step == Backup::Reset {})
    }

    /// Serves the steps, and has every other caller send its calls again, for this cause.
    pub fn serve(&self, host: &dyn Host, now: Timestamp, cause: &str) -> Result<Output> {
        let mut output = Output::default();
        let sql = host.sql();
        sql.transaction(&mut || {
            store::migrate(sql)?;
            salvage::journal(sql, now)?;
            for (line, id, step) in &self.0 {
                let (id, result, mark) = (*id, serve(sql, now, step)?, None);
                output
                    .frames
                    .push((line.clone(), ServerFrame::Result { id, result, mark }));
            }
            Ok(())
        })?;
        for line in host.lines() {
            if line.socket || self.0.iter().all(|(served, ..)| *served != line.id) {
                let message = cause.to_owned();
                output
                    .frames
                    .push((line.id, ServerFrame::Retry { message }));
            }
        }
        output.wake_at = Some(now + WAKE_MS);
        Ok(output)
    }
}

fn serve(sql: &dyn Sql, now: Timestamp, step: &Backup) -> Result<Outcome> {
    let Backup::Export {
        live,
        after,
        resume,
    } = step
    else {
        return reset(sql, now);
    };
    let backups = Backups::load(sql)?;
    if backups.freeze == Some(Freeze::Importing) {
        return Ok(Freeze::Importing.refusal());
    }
    let live = *live && backups.is_frozen();
    if live {
        repair::check_leases(sql)?;
    }
    let empty_journal = RefCell::default();
    let tables = Writes::new(sql, &empty_journal, now);
    let page = || export::page(&tables, live, after.as_ref(), resume.as_deref());
    match page() {
        Err(error) if repair::is_damage(&error) && repair::run(sql, now)? => page(),
        page => page,
    }
}

/// A frozen project stays frozen, since another server may have taken its place.
fn reset(sql: &dyn Sql, now: Timestamp) -> Result<Outcome> {
    for statement in [
        "DELETE FROM leases",
        "DELETE FROM seats",
        "DELETE FROM waiters",
        "DELETE FROM sessions",
        "DELETE FROM board_waits",
        "DELETE FROM jobs",
        "DELETE FROM holds",
    ] {
        sql.execute(statement, &[])?;
    }
    repair::run(sql, now)?;
    Ok(Outcome::ok())
}
