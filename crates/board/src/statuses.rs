//! Statuses: what each agent says that it is doing.

use leasehold_api::board::{StatusRow, StatusText, Time, UpdatedStatus};
use leasehold_api::lists::{Cut, Page};
use leasehold_sql::Result;
use serde::{Deserialize, Serialize};

use crate::Board;
use crate::fields::id_from;
use crate::store::{Columns, Filter, Indexing, Kind, Record};

/// How many statuses an overview shows.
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

    fn indexing(&self) -> Indexing<'_> {
        Indexing {
            id: &self.id,
            at: self.at.0,
            ..Indexing::default()
        }
    }
}

impl Board<'_> {
    pub fn update_status(&mut self, me: &str, text: StatusText) -> Result<UpdatedStatus> {
        let status = AgentStatus {
            id: id_from(me),
            agent: me.to_owned(),
            text,
            at: Time(self.now),
        };
        let old = self.by_id::<AgentStatus>(&status.id)?;
        self.put(Columns::of(&status)?, old.map(|old| old.number))?;
        Ok(UpdatedStatus {
            agent: self.team.show(me),
            unread: self.all_unread(me)?.len(),
        })
    }

    /// The newest comes first.
    pub fn statuses(&self) -> Result<Cut<StatusRow>> {
        let page = Page {
            limit: LISTED,
            before: None,
        };
        let listing = self.select(Kind::Status, Filter::default(), page)?;
        let rows = self.rows(&listing.numbers, |status: AgentStatus| StatusRow {
            agent: self.team.show(&status.agent),
            text: status.text,
            updated_at: status.at,
        })?;
        Ok(Cut {
            more: listing.total.saturating_sub(rows.len()),
            rows,
        })
    }
}
