//! Statuses: what each agent says that it is doing.

use leasehold_api::Outcome;
use leasehold_api::board::StatusText;
use leasehold_api::request::Page;
use leasehold_sql::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Clerk;
use crate::fields::{Time, id_from};
use crate::store::{Draft, Entry, Filter, Kind, Record};

/// Statuses in an overview.
const LISTED: usize = 50;

#[derive(Serialize, Deserialize)]
pub(crate) struct AgentStatus {
    id: String,
    agent: String,
    text: StatusText,
    at: Time,
}

impl Record for AgentStatus {
    const KIND: Kind = Kind::Status;

    fn entry(&self) -> Entry<'_> {
        Entry {
            id: &self.id,
            at: self.at.0,
            ..Entry::default()
        }
    }
}

impl Clerk<'_> {
    pub fn update_status(&mut self, me: &str, text: StatusText) -> Result<Outcome> {
        let replaced = self
            .by_id::<AgentStatus>(&id_from(me))?
            .map(|old| old.number);
        self.put(
            Draft::of(&AgentStatus {
                id: id_from(me),
                agent: me.to_owned(),
                text,
                at: Time(self.now),
            })?,
            replaced,
        )?;
        Ok(Outcome::ok()
            .with("agent", self.team.show(me))
            .with("unread", self.all_unread(me)?.len()))
    }

    /// Adds the statuses, the newest first.
    pub fn with_statuses(&self, overview: Outcome) -> Result<Outcome> {
        let listing = self.select(
            Kind::Status,
            Filter::default(),
            Page {
                limit: LISTED,
                before: None,
            },
        )?;
        let rows = self.rows(
            &listing.numbers,
            |AgentStatus {
                 agent, text, at, ..
             }| {
                json!({
                    "agent": self.team.show(&agent),
                    "task": text.task,
                    "progress": text.progress,
                    "blockers": text.blockers,
                    "next_step": text.next_step,
                    "updated_at": at,
                })
            },
        )?;
        Ok(overview.with_list("statuses", listing.total, rows))
    }
}
