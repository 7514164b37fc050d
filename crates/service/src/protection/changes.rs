//! Each copy's latest change to each file, under the file's folded name.

use std::collections::BTreeSet;

use leasehold_api::protection::{Origin, Recorded};
use leasehold_core::{Resource, Timestamp, Work};
use serde_json::json;

use crate::Result;
use crate::sql::{Param, Sql};
use crate::store::DAY_MS;

const KEPT_MS: u64 = 14 * DAY_MS;
/// A lapse is only a suspicion, so it goes sooner.
const LAPSE_KEPT_MS: u64 = DAY_MS;
const KEPT_ROWS: u64 = 20_000;
const PRUNE_EVERY_MS: u64 = 60 * 60 * 1_000;
const PRUNE_EVERY_WRITES: u64 = 2_000;
/// Changes in one result.
pub(crate) const LISTED: usize = 500;
/// A lapse on a directory that is deeper than this is found only by claims of that directory.
const DEPTH: usize = 10;

#[derive(Debug, Default)]
pub(crate) struct Changes {
    /// Most claims of a project that has none run no query.
    any: bool,
    pruned_at: Timestamp,
    written: u64,
}

fn state(record: &Recorded) -> Param<'_> {
    let [.., state] = record.change.slot();
    Param::Text(if record.lapsed { "lapsed" } else { state })
}

impl Changes {
    pub fn load(sql: &dyn Sql) -> Result<Self> {
        Ok(Self {
            any: !sql.query("SELECT 1 FROM changes LIMIT 1", &[])?.is_empty(),
            ..Self::default()
        })
    }

    /// A change that the copy has merely pulled in stays its maker's.
    pub fn put(
        &mut self,
        sql: &dyn Sql,
        now: Timestamp,
        file: &Resource,
        record: &Recorded,
    ) -> Result<()> {
        let (key, change) = (Param::Text(file.stem()), &record.change);
        let (checkout, branch) = (Param::Text(&change.checkout), Param::Text(&change.branch));
        if !record.lapsed && change.is_undone() {
            return self.remove(sql, record);
        }
        if change.commit.is_some() {
            let others = "SELECT body FROM changes WHERE key = ? AND state = 'committed' AND (checkout, branch) <> (?, ?) LIMIT 100";
            for row in sql.query(others, &[key, checkout, branch])? {
                let other = row.json::<Recorded>(0)?.change;
                if other.blob == change.blob && other.commit == change.commit {
                    return Ok(());
                }
            }
        }
        let until = now
            + if record.lapsed {
                LAPSE_KEPT_MS
            } else {
                KEPT_MS
            };
        let body = serde_json::to_string(record)?;
        sql.execute(
            "INSERT OR REPLACE INTO changes VALUES (?, ?, ?, ?, ?, ?)",
            &[
                key,
                checkout,
                branch,
                state(record),
                until.into(),
                Param::Text(&body),
            ],
        )?;
        self.any = true;
        self.written += 1;
        if now.abs_diff(self.pruned_at) >= PRUNE_EVERY_MS
            || self.written.is_multiple_of(PRUNE_EVERY_WRITES)
        {
            self.pruned_at = now;
            sql.execute(
                "DELETE FROM changes WHERE until <=
                    max(?, coalesce((SELECT until FROM changes ORDER BY until DESC LIMIT 1 OFFSET ?), 0))",
                &[now.into(), KEPT_ROWS.into()],
            )?;
        }
        Ok(())
    }

    /// The copy has reported what came of its lapsed lease.
    pub fn settle(&self, sql: &dyn Sql, checkout: &str, resource: &Resource) -> Result<()> {
        let statement = "DELETE FROM changes WHERE key = ? AND checkout = ? AND state = 'lapsed'";
        sql.execute(statement, &[resource.stem().into(), checkout.into()])
    }

    pub fn remove(&self, sql: &dyn Sql, record: &Recorded) -> Result<()> {
        let Ok(resource) = Resource::path(&record.change.path) else {
            return Ok(());
        };
        let (checkout, branch) = (
            Param::Text(&record.change.checkout),
            Param::Text(&record.change.branch),
        );
        sql.execute(
            "DELETE FROM changes WHERE key = ? AND checkout = ? AND branch = ? AND state = ?",
            &[resource.stem().into(), checkout, branch, state(record)],
        )
    }

    /// Changes to these files, directories and patterns, except those of `origin`'s own branch.
    /// There is one more than [`LISTED`] if the list is cut. Once the work is spent, all that lie
    /// beneath a pattern's directory count.
    pub fn find(
        &self,
        sql: &dyn Sql,
        now: Timestamp,
        origin: &Origin,
        paths: &[Resource],
        work: &Work,
    ) -> Result<Vec<Recorded>> {
        let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
        if !self.any {
            return Ok(found);
        }
        for paths in paths.chunks(100) {
            let stems: BTreeSet<&str> = paths.iter().map(Resource::stem).collect();
            let above = |stem: &'_ str| {
                stem.match_indices('/')
                    .take(DEPTH)
                    .map(|(at, _)| at)
                    .collect::<Vec<_>>()
            };
            let above: BTreeSet<&str> = stems
                .iter()
                .flat_map(|stem| above(stem).into_iter().filter_map(|at| stem.get(..=at)))
                .collect();
            let rows = sql.query(
                "SELECT body FROM (
                    SELECT changes.* FROM json_each(?1) AS stem CROSS JOIN changes
                        ON changes.key >= stem.value AND changes.key < stem.value || char(1114111)
                    UNION ALL
                    SELECT changes.* FROM json_each(?2) AS stem CROSS JOIN changes ON changes.key = stem.value
                ) WHERE until > ?3 AND (checkout, branch) <> (?4, ?5) ORDER BY until DESC LIMIT 2000",
                &[
                    Param::Text(&json!(stems).to_string()),
                    Param::Text(&json!(above.difference(&stems).collect::<Vec<_>>()).to_string()),
                    now.into(),
                    Param::Text(&origin.checkout),
                    Param::Text(&origin.branch),
                ],
            )?;
            for row in rows {
                let record: Recorded = row.json(0)?;
                let is_wanted = Resource::path(&record.change.path).is_ok_and(|changed| {
                    paths
                        .iter()
                        .any(|path| path.overlaps_within(&changed, work))
                        || work.is_spent()
                });
                if is_wanted && seen.insert(row.text(0)?.to_owned()) {
                    found.push(record);
                }
                if found.len() > LISTED {
                    return Ok(found);
                }
            }
        }
        Ok(found)
    }
}
