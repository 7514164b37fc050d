//! What a fleet stores beside the engine's state.

use leasehold_api::devices::request::Wanted;
use leasehold_api::devices::uplink::Ask;
use leasehold_api::devices::{Answer, Ticket, Work};
use leasehold_core::{Party, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Result;
use crate::calls::Route;
use crate::sql::Sql;

pub(super) fn all<T: DeserializeOwned>(sql: &dyn Sql, statement: &'static str) -> Result<Vec<T>> {
    sql.query(statement, &[])?
        .iter()
        .map(|row| row.json(0))
        .collect()
}

/// A device's lease as its relay knows it. It exists exactly as long as the engine's lease.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Hold {
    pub device: String,
    pub relay: String,
    pub fence: u64,
    /// The deadline that the holder is told. The relay's own is no earlier.
    pub until: Timestamp,
    pub state: HoldState,
    pub ticket: Option<Ticket>,
    /// An extension was undone, so the engine and the relay may both run on past `until`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overruns: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum HoldState {
    /// The device has not agreed yet.
    Reserved,
    Active,
    /// The relay has not confirmed the end yet.
    Ending,
}

impl Hold {
    pub fn is_live(&self, now: Timestamp) -> bool {
        self.state == HoldState::Active && now < self.until
    }
}

/// A call that is waiting for the queue or for a relay.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Job {
    pub id: u64,
    pub party: Party,
    /// False for a caller that gave no name, and so gets no reports.
    pub named: bool,
    pub route: Route,
    pub goal: Goal,
    pub stage: Stage,
    /// When the present stage gives up.
    pub deadline: Timestamp,
    pub asks: Vec<Asked>,
    /// Devices of a pool that have refused.
    pub tried: Vec<String>,
    /// How often a relay has said that the lease was over.
    pub restarts: u8,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Goal {
    Occupy {
        wanted: Wanted,
        ttl_secs: u64,
    },
    Work {
        device: String,
        work: Work,
        coerced: Vec<Value>,
        /// How long the relay waits for the device.
        timeout_secs: u64,
    },
    /// `None` is all of the party's.
    Release(Option<String>),
    Refresh,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stage {
    /// To be started, or held up for a moment by a lease that is starting or ending.
    Ready,
    /// Waiting for an outsider to let go. It asks again at its deadline.
    Pausing,
    Queued,
    /// `fresh` are the devices that were not the party's before. The asks' lengths count from `since`.
    Reserving {
        devices: Vec<String>,
        fresh: Vec<String>,
        since: Timestamp,
    },
    Working,
    /// The devices, each with the fence that is ending.
    Releasing(Vec<(String, u64)>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Asked {
    pub id: u64,
    pub relay: String,
    /// The relay's boot when it was asked.
    pub boot: String,
    pub what: Ask,
    /// An answer with an image ends its job in the same batch, so no image is ever stored.
    pub answer: Option<Answer>,
}

impl Job {
    pub fn is_answered(&self) -> bool {
        self.asks.iter().all(|ask| ask.answer.is_some())
    }

    /// Whether nothing has been asked of a device yet.
    pub fn is_waiting(&self) -> bool {
        matches!(self.stage, Stage::Ready | Stage::Pausing | Stage::Queued)
    }
}
