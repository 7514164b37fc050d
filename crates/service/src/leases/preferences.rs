//! The members of pools that each checkout last had. Getting the same again keeps its caches warm,
//! and its port where its browser points.
//!
//! Nothing depends on them, so their table is made on first use and left out of backups.

use leasehold_api::protection::Origin;
use leasehold_core::{Claim, Party, Resource};

use crate::Result;
use crate::kernel::Turn;
use crate::sql::{Param, Sql};

/// Members that are remembered of one checkout.
const MEMBERS_KEPT: usize = 64;
/// A checkout is forgotten once this many later rows have been written.
const ROWS_KEPT: u64 = 1_000;

/// An agent with no checkout is known by its name.
fn taker<'a>(party: &'a Party, origin: &'a Origin) -> &'a str {
    match origin.checkout.as_str() {
        "" => &party.agent,
        checkout => checkout,
    }
}

/// The keys of the members that it has had, the latest first.
fn last_had(sql: &dyn Sql, taker: &str) -> Result<Vec<String>> {
    let create = "CREATE TABLE IF NOT EXISTS last_members (id INTEGER PRIMARY KEY, \
        taker TEXT NOT NULL UNIQUE, keys TEXT NOT NULL) STRICT";
    sql.execute(create, &[])?;
    let rows = sql.query(
        "SELECT keys FROM last_members WHERE taker = ?",
        &[taker.into()],
    )?;
    let keys = rows.first().and_then(|row| row.json(0).ok());
    Ok(keys.unwrap_or_default())
}

/// Puts those members first that the claim's checkout last had.
pub(super) fn apply(turn: &Turn<'_>, by: &Party, origin: &Origin, claim: &mut Claim) -> Result<()> {
    if claim.choices.is_empty() {
        return Ok(());
    }
    let had = last_had(turn.sql, taker(by, origin))?;
    for choice in &mut claim.choices {
        choice.members.sort_by_cached_key(|member| {
            let at = had.iter().position(|key| key == member.key());
            at.unwrap_or(usize::MAX)
        });
    }
    Ok(())
}

pub(super) fn record(
    sql: &dyn Sql,
    by: &Party,
    origin: &Origin,
    chosen: &[Resource],
) -> Result<()> {
    if chosen.is_empty() {
        return Ok(());
    }
    let taker = taker(by, origin);
    let had = last_had(sql, taker)?;
    let mut keys = Vec::from_iter(chosen.iter().map(Resource::key));
    let is_earlier = |key: &&str| chosen.iter().all(|member| member.key() != *key);
    keys.extend(had.iter().map(String::as_str).filter(is_earlier));
    keys.truncate(MEMBERS_KEPT);
    if keys == had {
        return Ok(());
    }
    let keys = serde_json::to_string(&keys)?;
    let statement = "INSERT OR REPLACE INTO last_members (taker, keys) VALUES (?, ?)";
    sql.execute(statement, &[taker.into(), Param::Text(&keys)])?;
    let prune = "DELETE FROM last_members WHERE id <= (SELECT max(id) FROM last_members) - ?";
    sql.execute(prune, &[ROWS_KEPT.into()])
}
