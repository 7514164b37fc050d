//! Passes each checkout's work on to the others, and lists the conflicts that they find.

mod exchange;
mod listing;
mod store;

use leasehold_api::conflicts::{ConflictList, ConflictsList, ConflictsListArgs, Exchange};
use leasehold_api::lists::json_bytes;
use leasehold_api::wire::ServerFrame;
use leasehold_api::{Outcome, Status};
use leasehold_core::Timestamp;
use store::Checkouts;

use crate::Result;
use crate::kernel::{Call, Feature, Line, Turn};
use crate::sql::Sql;

/// An estimate of one checkout's record in memory.
const RECORD_BYTES: usize = 1_000;

#[derive(Debug)]
pub(crate) struct Branches {
    checkouts: Checkouts,
    /// The last listing and its size. It lasts until a batch ends that has changed a checkout, so
    /// no batch reads the findings twice. Calls in one batch are concurrent, so none can tell.
    listed: Option<(ConflictList, usize)>,
    /// Bytes of states in this batch's replies.
    batch_bytes: usize,
}

impl Feature for Branches {
    fn serve(&mut self, turn: &mut Turn<'_>, call: Call) -> Result<Option<Call>> {
        if !call.tool.is::<ConflictsList>() {
            return Ok(Some(call));
        }
        call.reply::<ConflictsList>(turn, |turn, _, args| Ok(self.list(turn.sql, &args)?))?;
        Ok(None)
    }

    fn settle(&mut self, turn: &mut Turn<'_>) -> Result<()> {
        if self.wake_at().is_some_and(|at| at <= turn.now) {
            (self.checkouts).forget(turn.sql, |_, it| it.expires_at() <= turn.now)?;
            self.listed = None;
        }
        Ok(())
    }

    fn end_batch(&mut self, turn: &mut Turn<'_>) -> Result<()> {
        self.batch_bytes = 0;
        if self.checkouts.take_change() {
            self.listed = None;
            turn.send_to_watchers(ServerFrame::BranchesChanged {});
        }
        Ok(())
    }

    fn wake_at(&self) -> Option<Timestamp> {
        self.checkouts.next_expiry()
    }

    fn weight(&self) -> usize {
        let listed = self.listed.as_ref().map_or(0, |(_, bytes)| 2 * bytes);
        RECORD_BYTES * self.checkouts.live().len() + listed
    }
}

impl Branches {
    pub fn load(sql: &dyn Sql) -> Result<Self> {
        Ok(Self {
            checkouts: Checkouts::load(sql)?,
            listed: None,
            batch_bytes: 0,
        })
    }

    pub fn serve_exchange(
        &mut self,
        turn: &mut Turn<'_>,
        line: &Line,
        id: u64,
        request: Exchange,
    ) -> Result<()> {
        let outcome = if !line.key.role.allows(request.effect()) || turn.is_shared() {
            let message = "This needs a project, and a key with the role `agent`.";
            Outcome::failure(Status::Denied, message)
        } else if let Err(invalid) = request.check() {
            invalid.into()
        } else {
            Outcome::of(&self.exchange(turn, &line.key, request)?)
        };
        turn.send_result(&line.id, id, outcome);
        Ok(())
    }

    /// Forgets every checkout.
    pub fn clear(&mut self, sql: &dyn Sql) -> Result<()> {
        self.checkouts.forget(sql, |_, _| true)
    }

    fn list(&mut self, sql: &dyn Sql, args: &ConflictsListArgs) -> Result<ConflictList> {
        let (list, _) = match &self.listed {
            Some(listed) => listed,
            None => {
                let list = listing::list(sql, &self.checkouts)?;
                let bytes = json_bytes(&list);
                self.listed.insert((list, bytes))
            }
        };
        let note = if args.diff == Some(true) || args.base.is_some() {
            Some(
                "The server has no file's contents, so it passed over `diff` and `base`. Run \
                 `leasehold conflicts` in a checkout for those.",
            )
        } else {
            list.branches.is_empty().then_some(
                "No checkout has reported its work, so nothing was compared. Edit hooks and \
                 `leasehold conflicts` report it.",
            )
        };
        Ok(ConflictList {
            note: note.map(str::to_owned),
            ..list.clone()
        })
    }
}
