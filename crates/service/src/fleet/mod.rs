//! A tenant's devices. The engine holds their leases, as locks, and the relays enforce them.
//!
//! A device's lease in the engine outlasts the deadline that its holder is told by a margin, and
//! it is released early only when the relay confirms the end. So nobody is granted a device that a
//! relay may still be driving for someone else.
//!
//! A call that needs a relay is parked as a stored [`Job`]. An input only records what has
//! happened. After each one, [`Feature::settle`] moves every job as far as it can go.

mod admin;
mod directory;
mod handlers;
mod holds;
mod jobs;
mod listing;
mod lookup;
mod occupy;
mod parking;
mod records;
mod release;
mod reserve;
mod run;
mod streams;
mod uplink;
mod view;
mod work;

use directory::Directory;
pub(crate) use directory::Relay;
use holds::Holds;
use jobs::Jobs;
use leasehold_api::Tool;
use leasehold_api::devices::{
    BmahsCall, BmahsDescribe, BmahsDevices, BmahsOccupy, BmahsRefresh, BmahsRelease,
    BmahsScreenshot, DeviceBreak, DeviceClear,
};
use leasehold_api::key::Role;
use leasehold_api::wire::ServerFrame;
use leasehold_core::{Event, EventKind, Party, Reply, Resource, Text, Timestamp, Waiter};
use records::Stage;
pub(crate) use records::{Hold, Job};
use view::View;

use crate::Result;
use crate::kernel::{Answer, Call, Ending, Feature, Parked, Route, Turn, Which};
use crate::sql::Sql;

#[derive(Debug)]
pub(crate) struct Fleet {
    directory: Directory,
    holds: Holds,
    jobs: Jobs,
    round: Round,
    /// The typed tools may have changed during this batch.
    tools_changed: bool,
}

/// How far `settle` has come through the jobs. It pauses whenever the kernel has something to pass
/// on, and then goes on from here.
#[derive(Debug, Default)]
struct Round {
    next_id: u64,
    any_moved: bool,
}

impl Fleet {
    pub fn load(sql: &dyn Sql) -> Result<Self> {
        Ok(Self {
            directory: Directory::load(sql)?,
            holds: Holds::load(sql)?,
            jobs: Jobs::load(sql)?,
            round: Round::default(),
            tools_changed: false,
        })
    }

    fn view<'a>(&'a self, turn: &'a Turn<'_>) -> View<'a> {
        View {
            turn,
            directory: &self.directory,
            holds: &self.holds,
        }
    }
}

impl Feature for Fleet {
    fn serve(&mut self, turn: &mut Turn<'_>, call: Call) -> Result<Option<Call>> {
        match call.tool.name {
            BmahsDevices::NAME => self.take::<BmahsDevices>(turn, call, handlers::devices)?,
            BmahsRefresh::NAME => self.take::<BmahsRefresh>(turn, call, handlers::refresh)?,
            BmahsDescribe::NAME => self.take::<BmahsDescribe>(turn, call, handlers::describe)?,
            BmahsOccupy::NAME => self.take::<BmahsOccupy>(turn, call, handlers::occupy)?,
            BmahsRelease::NAME => self.take::<BmahsRelease>(turn, call, handlers::release)?,
            BmahsCall::NAME => self.take::<BmahsCall>(turn, call, handlers::call)?,
            BmahsScreenshot::NAME => self.take::<BmahsScreenshot>(turn, call, handlers::work)?,
            DeviceBreak::NAME => self.take::<DeviceBreak>(turn, call, handlers::break_lease)?,
            DeviceClear::NAME => self.take::<DeviceClear>(turn, call, handlers::clear)?,
            _ => return Ok(Some(call)),
        }
        Ok(None)
    }

    fn parked(&self, _: &Turn<'_>, which: Which<'_>) -> Result<Vec<Parked>> {
        let parked = |job: &Job| Parked {
            id: job.id,
            route: job.route.clone(),
            is_awaited: true,
        };
        let chosen = |job: &&Job| which.matches(&job.party, &job.route);
        Ok(self.jobs.iter().filter(chosen).map(parked).collect())
    }

    fn unpark(&mut self, turn: &mut Turn<'_>, ids: &[u64], ending: Ending) -> Result<()> {
        for &id in ids {
            self.with_job(turn, id, |run| run.unpark(ending))?;
        }
        Ok(())
    }

    fn on_event(&mut self, turn: &mut Turn<'_>, _: u64, event: &Event) -> Result<()> {
        if turn.is_fleet() && matches!(event.kind, EventKind::Expired | EventKind::Broken { .. }) {
            for lock in &event.resources {
                self.holds.lapse(turn, &self.directory, lock.as_str())?;
            }
        }
        Ok(())
    }

    fn on_wait_ended(
        &mut self,
        turn: &mut Turn<'_>,
        waiter: &Waiter,
        route: &Route,
        reply: &Reply,
    ) -> Result<()> {
        let Some(id) = route.job else {
            return Ok(());
        };
        let mut reply = reply.clone();
        if let Reply::Granted(grant) = &mut reply {
            self.lengthen(turn, &waiter.party, grant)?;
        }
        let job = self.jobs.get(id);
        if job.is_some_and(|job| job.stage == Stage::Queued) {
            self.with_job(turn, id, |run| run.wait_ended(reply))?;
        } else if let Reply::Granted(grant) = &reply {
            // A job that waits for any device of a type can be granted two in one step.
            reserve::give_back(turn, &waiter.party, grant)?;
        }
        Ok(())
    }

    fn on_lines_closed(
        &mut self,
        turn: &mut Turn<'_>,
        is_closed: &dyn Fn(&str) -> bool,
    ) -> Result<()> {
        self.disconnect_relays(turn, is_closed)
    }

    /// A client that exits cleanly gives up its devices, whatever its agents are called.
    fn on_goodbye(&mut self, turn: &mut Turn<'_>, session: &Text) -> Result<()> {
        for device in self.view(turn).held_by_session(session) {
            self.holds.end(turn, &self.directory, &device)?;
        }
        Ok(())
    }

    fn add_news(&mut self, turn: &mut Turn<'_>, party: &Party, answer: &mut Answer) -> Result<()> {
        if turn.is_fleet() {
            answer.outcome.add(&self.view(turn).held_offline(party));
        }
        Ok(())
    }

    /// Goes through the jobs in order of arrival, again and again, until none of them moves.
    fn settle(&mut self, turn: &mut Turn<'_>) -> Result<()> {
        while !turn.has_queued() {
            if let Some(id) = self.jobs.first_from(self.round.next_id) {
                self.round.next_id = id + 1;
                self.round.any_moved |= self.with_job(turn, id, |run| run.advance())?;
                continue;
            }
            let finished = std::mem::take(&mut self.round);
            if !finished.any_moved {
                return self.holds.end_overruns(turn, &self.directory);
            }
        }
        Ok(())
    }

    /// Tells the clients to look at the typed tools again, at most once a batch.
    fn end_batch(&mut self, turn: &mut Turn<'_>) -> Result<()> {
        if !std::mem::take(&mut self.tools_changed) {
            return Ok(());
        }
        for line in turn.host.lines() {
            if line.socket && line.key.role != Role::Relay {
                turn.send(&line.id, ServerFrame::DevicesChanged {});
            }
        }
        Ok(())
    }

    fn wake_at(&self) -> Option<Timestamp> {
        let deadlines = self.jobs.iter().map(|job| job.deadline);
        deadlines.chain(self.holds.first_overrun()).min()
    }

    fn weight(&self) -> usize {
        2_000 * (self.directory.len() + self.jobs.len())
    }
}

/// Ids that differ only in case name one device, just as their locks are one lock.
fn folded_id(id: &str) -> String {
    id.to_ascii_lowercase()
}

/// The engine's locks for these devices.
fn locks<'a>(ids: impl IntoIterator<Item = &'a String>) -> Vec<Resource> {
    ids.into_iter()
        .filter_map(|id| Resource::lock(id).ok())
        .collect()
}
