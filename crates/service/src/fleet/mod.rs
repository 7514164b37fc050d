//! A tenant's devices. The engine holds their leases, as locks; the relays enforce them.
//!
//! A device's engine lease outlasts the deadline that its holder is told by a margin, and is
//! released early only when the relay confirms the end. So nobody is granted a device that a relay
//! may still be driving for someone else.
//!
//! A call that needs a relay is a stored [`Job`]. Inputs only record what happened; then
//! [`Turn::advance`] moves every job as far as it can go.

mod directory;
mod holds;
mod jobs;
mod listing;
mod occupy;
mod outcomes;
mod records;
mod requests;
mod uplink;
mod work;

use std::collections::{BTreeMap, VecDeque};

use directory::Directory;
use leasehold_core::{Reply, Resource, Timestamp};
use records::{Hold, Job};

use crate::Result;
use crate::sql::Sql;
use crate::turn::Turn;

#[derive(Debug, Default)]
pub(crate) struct Fleet {
    directory: Directory,
    /// By device key.
    holds: BTreeMap<String, Hold>,
    jobs: BTreeMap<u64, Job>,
    last_id: u64,
    /// Stored, and above every id in use, so that an id costs no write of its own.
    id_ceiling: u64,
    /// What the engine has done that the jobs have not heard of yet. Empty between inputs.
    pub news: VecDeque<News>,
    /// The typed tools may have changed during this batch.
    tools_changed: bool,
}

#[derive(Debug)]
pub(crate) enum News {
    Lapsed(Vec<Resource>),
    Answered {
        job: u64,
        party: leasehold_core::Party,
        reply: Reply,
    },
}

impl Fleet {
    pub fn load(sql: &dyn Sql) -> Result<Self> {
        let holds: Vec<Hold> = records::all(sql, "SELECT body FROM holds")?;
        let jobs: Vec<Job> = records::all(sql, "SELECT body FROM jobs")?;
        let id_ceiling = sql
            .query("SELECT ceiling FROM job_ids", &[])?
            .first()
            .map_or(Ok(0), |row| row.number(0))?;
        Ok(Self {
            directory: Directory::load(sql)?,
            last_id: id_ceiling,
            id_ceiling,
            holds: holds
                .into_iter()
                .map(|hold| (key(&hold.device), hold))
                .collect(),
            jobs: jobs.into_iter().map(|job| (job.id, job)).collect(),
            ..Self::default()
        })
    }

    pub fn wake_at(&self) -> Option<Timestamp> {
        let overruns = self
            .holds
            .values()
            .filter(|hold| hold.overruns)
            .map(|hold| hold.until);
        self.jobs
            .values()
            .map(|job| job.deadline)
            .chain(overruns)
            .min()
    }

    pub fn weight(&self) -> usize {
        2_000 * (self.directory.len() + self.jobs.len())
    }
}

impl Turn<'_> {
    /// For a job or an ask. A relay answers an id that it knows from memory, so none is ever reused.
    /// It follows the clock too, in case the fleet is restored from an earlier time.
    fn next_id(&mut self) -> u64 {
        let fleet = &mut self.state.fleet;
        fleet.last_id = (fleet.last_id + 1).max(self.now * 1_000);
        fleet.last_id
    }

    fn store_id_ceiling(&mut self) -> Result<()> {
        let fleet = &mut self.state.fleet;
        if fleet.last_id <= fleet.id_ceiling {
            return Ok(());
        }
        // A minute of the clock.
        fleet.id_ceiling = fleet.last_id + 60_000_000;
        self.sql.execute(
            "INSERT OR REPLACE INTO job_ids VALUES (1, ?)",
            &[fleet.id_ceiling.into()],
        )
    }
}

/// Ids that differ only in case are one device, as their locks are one lock.
fn key(id: &str) -> String {
    id.to_ascii_lowercase()
}

fn locks<'a>(ids: impl IntoIterator<Item = &'a String>) -> Vec<Resource> {
    ids.into_iter()
        .filter_map(|id| Resource::lock(id).ok())
        .collect()
}
