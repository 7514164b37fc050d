//! Which keys use which agent names. An agent is a key and a name; the engine knows it as
//! `name@key-id`.

use std::collections::{BTreeMap, BTreeSet};

use leasehold_api::key::Identity;
use leasehold_api::leases::Who;
use leasehold_api::names::first_name;
pub(crate) use leasehold_api::names::name_of;
use leasehold_api::protection::Origin;
use leasehold_core::{Engine, Text, Timestamp};

use super::DAY_MS;
use crate::Result;
use crate::sql::{Param, Sql};

/// A name that is not used for this long is forgotten.
const KEPT_MS: u64 = 30 * DAY_MS;
/// An agent's row is written once in this time, at most.
const PERIOD_MS: u64 = 30 * 60 * 1_000;
const RECENT_MS: u64 = 60 * 60 * 1_000;
/// How many of the names that start with one name are looked at.
const CONVERSATIONS_MAX: u64 = 1_000;
const CACHED_MAX: usize = 4_096;

pub(crate) fn id(name: &str, key: &str) -> Text {
    format!("{name}@{key}").into()
}

pub(crate) fn key_of(agent: &str) -> &str {
    agent.rsplit_once('@').map_or("", |(_, key)| key)
}

#[derive(Debug, Default)]
pub(crate) struct Agents {
    /// How to show each agent whose name another key uses too.
    ambiguous: BTreeMap<Text, String>,
    /// By id, the names of the keys that have called since the load, or held or waited then.
    key_names: BTreeMap<String, String>,
    /// Agents whose row is known to be fresh in `period`.
    noted: BTreeSet<Text>,
    period: u64,
}

impl Agents {
    pub fn load(sql: &dyn Sql, engine: &Engine) -> Result<Self> {
        let mut agents = Self::default();
        agents.load_ambiguous(sql)?;
        let waiting = engine.waiters().map(|waiter| &waiter.party.agent);
        for agent in engine.agents().chain(waiting) {
            agents.load_key_name(sql, agent)?;
        }
        Ok(agents)
    }

    /// It takes one statement for each key, however many agents use it.
    pub fn load_key_name(&mut self, sql: &dyn Sql, agent: &str) -> Result<()> {
        let key = key_of(agent);
        if self.key_names.contains_key(key) {
            return Ok(());
        }
        let statement = "SELECT key_name FROM agents WHERE name = ? AND key = ?";
        let rows = sql.query(statement, &[name_of(agent).into(), key.into()])?;
        if let Some(row) = rows.first() {
            self.key_names
                .insert(key.to_owned(), row.text(0)?.to_owned());
        }
        Ok(())
    }

    /// The name of the agent's key, or nothing if that is not known.
    pub fn key_name(&self, agent: &str) -> &str {
        self.key_names.get(key_of(agent)).map_or("", String::as_str)
    }

    /// Who stands behind an agent, whose claim has this stored origin.
    pub fn who(&self, agent: &str, origin: &str) -> Who {
        Who::new(self.key_name(agent), &Origin::of_stored(origin))
    }

    fn load_ambiguous(&mut self, sql: &dyn Sql) -> Result<()> {
        let rows = sql.query(
            "SELECT name, key, key_name FROM agents WHERE ambiguous = 1",
            &[],
        )?;
        let entry = |row: &crate::sql::Row| {
            Ok((
                id(row.text(0)?, row.text(1)?),
                format!("{}@{}", row.text(0)?, row.text(2)?),
            ))
        };
        self.ambiguous = rows.iter().map(entry).collect::<Result<_>>()?;
        Ok(())
    }

    /// The bare name, or `name@key-name` where two keys use it.
    pub fn show<'a>(&'a self, agent: &'a str) -> &'a str {
        self.ambiguous
            .get(agent)
            .map_or_else(|| name_of(agent), String::as_str)
    }

    /// Records that this key uses this name. It writes at most once a period for each.
    pub fn note(
        &mut self,
        sql: &dyn Sql,
        now: Timestamp,
        agent: &Text,
        key: &Identity,
    ) -> Result<()> {
        if self.period != now / PERIOD_MS || self.noted.len() >= CACHED_MAX {
            self.period = now / PERIOD_MS;
            self.noted.clear();
        }
        if !self.noted.insert(agent.clone()) {
            return Ok(());
        }
        self.key_names.insert(key.id.clone(), key.name.clone());
        let name = Param::Text(name_of(agent));
        let rows = sql.query("SELECT key, seen_at FROM agents WHERE name = ?", &[name])?;
        let own = rows
            .iter()
            .find(|row| row.text(0).is_ok_and(|id| id == key.id));
        if own
            .map(|row| row.number(1))
            .transpose()?
            .is_some_and(|seen_at| seen_at / PERIOD_MS >= self.period)
        {
            return Ok(());
        }
        let ambiguous = rows.len() > usize::from(own.is_some());
        sql.execute(
            "INSERT OR REPLACE INTO agents VALUES (?, ?, ?, ?, ?)",
            &[
                name,
                Param::Text(&key.id),
                Param::Text(&key.name),
                now.into(),
                u64::from(ambiguous).into(),
            ],
        )?;
        if ambiguous {
            sql.execute(
                "UPDATE agents SET ambiguous = 1 WHERE name = ? AND ambiguous = 0",
                &[name],
            )?;
            self.load_ambiguous(sql)?;
        }
        // The sweep reads the whole table, so only a fixed share of writes runs it.
        if now.is_multiple_of(64) {
            sql.execute(
                "DELETE FROM agents WHERE seen_at < ?",
                &[now.saturating_sub(KEPT_MS).into()],
            )?;
        }
        Ok(())
    }

    /// Every agent that has called in the last hour, and some from the period before it.
    pub fn recent(sql: &dyn Sql, now: Timestamp) -> Result<BTreeSet<Text>> {
        let since = now.saturating_sub(RECENT_MS) / PERIOD_MS * PERIOD_MS;
        let statement =
            "SELECT name, key FROM agents WHERE seen_at >= ? ORDER BY seen_at DESC LIMIT ?";
        let rows = sql.query(
            statement,
            &[
                since.into(),
                (leasehold_api::board::limits::AUDIENCE as u64).into(),
            ],
        )?;
        rows.iter()
            .map(|row| Ok(id(row.text(0)?, row.text(1)?)))
            .collect()
    }

    /// The known conversations that are named after `name`, the latest first.
    pub fn conversations(sql: &dyn Sql, name: &str) -> Result<Vec<Text>> {
        // `0` is the character after `/`.
        let rows = sql.query(
            "SELECT name, key FROM agents WHERE name > ?1 || '/' AND name < ?1 || '0'
                ORDER BY seen_at DESC LIMIT ?2",
            &[name.into(), CONVERSATIONS_MAX.into()],
        )?;
        let mut found = Vec::new();
        for row in &rows {
            if first_name(row.text(0)?) == Some(name) {
                found.push(id(row.text(0)?, row.text(1)?));
            }
        }
        Ok(found)
    }

    /// The known agents that `typed` could mean, as a bare name or as `name@key-name`.
    pub fn matching(sql: &dyn Sql, typed: &str) -> Result<Vec<Text>> {
        let (name, key_name) = typed.rsplit_once('@').unwrap_or_default();
        let rows = sql.query(
            "SELECT name, key FROM agents WHERE name = ? OR (name = ? AND key_name = ?)",
            &[typed.into(), name.into(), key_name.into()],
        )?;
        rows.iter()
            .map(|row| Ok(id(row.text(0)?, row.text(1)?)))
            .collect()
    }
}
