//! The stored jobs, and the ids of jobs and asks.

use std::collections::BTreeMap;

use leasehold_core::Timestamp;

use super::records::{self, Job};
use crate::Result;
use crate::sql::{Param, Sql};

/// Ids follow the clock at this rate, in case the fleet is restored from an earlier time.
const IDS_PER_MS: u64 = 1_000;
/// How far the stored ceiling runs ahead of the ids in use.
const IDS_AHEAD: u64 = 60_000 * IDS_PER_MS;

#[derive(Debug)]
pub(super) struct Jobs {
    by_id: BTreeMap<u64, Job>,
    last_id: u64,
    /// It is stored, and lies above every id in use, so that an id costs no write of its own.
    id_ceiling: u64,
}

impl Jobs {
    pub fn load(sql: &dyn Sql) -> Result<Self> {
        let jobs: Vec<Job> = records::all(sql, "SELECT body FROM jobs")?;
        let id_ceiling = match sql.query("SELECT ceiling FROM job_ids", &[])?.first() {
            Some(row) => row.number(0)?,
            None => 0,
        };
        Ok(Self {
            by_id: jobs.into_iter().map(|job| (job.id, job)).collect(),
            last_id: id_ceiling,
            id_ceiling,
        })
    }

    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn get(&self, id: u64) -> Option<&Job> {
        self.by_id.get(&id)
    }

    /// The oldest comes first.
    pub fn iter(&self) -> impl Iterator<Item = &Job> {
        self.by_id.values()
    }

    pub fn ids_where(&self, matches: impl Fn(&Job) -> bool) -> Vec<u64> {
        let chosen = self.iter().filter(|job| matches(job));
        chosen.map(|job| job.id).collect()
    }

    /// The lowest id of a job that is `id` or above.
    pub fn first_from(&self, id: u64) -> Option<u64> {
        self.by_id.range(id..).next().map(|(id, _)| *id)
    }

    /// An id for a job or an ask. None is ever used twice, because a relay answers an id that it
    /// knows from its memory.
    pub fn next_id(&mut self, now: Timestamp) -> u64 {
        self.last_id = (self.last_id + 1).max(now * IDS_PER_MS);
        self.last_id
    }

    /// Takes the job out of memory. Its row stays.
    pub fn take(&mut self, id: u64) -> Option<Job> {
        self.by_id.remove(&id)
    }

    /// Puts the job into memory, and writes nothing.
    pub fn insert(&mut self, job: Job) {
        self.by_id.insert(job.id, job);
    }

    pub fn insert_and_store(&mut self, sql: &dyn Sql, job: Job) -> Result<()> {
        if self.last_id > self.id_ceiling {
            self.id_ceiling = self.last_id + IDS_AHEAD;
            let statement = "INSERT OR REPLACE INTO job_ids VALUES (1, ?)";
            sql.execute(statement, &[self.id_ceiling.into()])?;
        }
        let body = serde_json::to_string(&job)?;
        let statement = "INSERT OR REPLACE INTO jobs VALUES (?, ?)";
        sql.execute(statement, &[job.id.into(), Param::Text(&body)])?;
        self.insert(job);
        Ok(())
    }

    pub fn delete_row(sql: &dyn Sql, id: u64) -> Result<()> {
        sql.execute("DELETE FROM jobs WHERE id = ?", &[id.into()])
    }
}
