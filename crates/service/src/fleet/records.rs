//! What a fleet stores beside the engine's state. The names of the fields are the storage format.

use leasehold_api::devices::arguments::Coercion;
use leasehold_api::devices::uplink::Ask;
use leasehold_api::devices::{Answer, DeviceBreakInput, Ticket, Wanted, Work};
use leasehold_core::{Party, Text, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::kernel::Route;
use crate::sql::Sql;

pub(super) fn all<T: DeserializeOwned>(sql: &dyn Sql, statement: &'static str) -> Result<Vec<T>> {
    sql.query(statement, &[])?
        .iter()
        .map(|row| row.json(0))
        .collect()
}

/// A device's lease as its relay knows it. It exists exactly as long as the engine's lease.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Hold {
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
    /// When a resource's lease began, from which its cap counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// Which admin is ending it, and why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub broken: Option<(Text, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum HoldState {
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
pub(crate) struct Job {
    pub id: u64,
    pub party: Party,
    /// False for a caller that gave no name, and so gets no news.
    pub named: bool,
    pub route: Route,
    pub goal: Goal,
    pub stage: Stage,
    /// When the present stage gives up.
    pub deadline: Timestamp,
    pub asks: Vec<Asked>,
    /// The devices of the wanted type that have refused.
    pub tried: Vec<String>,
    /// How often a relay has said that the lease was over.
    pub restarts: u8,
    pub notes: Vec<String>,
    /// Of the caller's access key, since a resource may admit only some.
    #[serde(default)]
    pub key_name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Goal {
    Occupy {
        wanted: Wanted,
        ttl_secs: u64,
        /// It only extends the lease with this fence.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        fence: Option<u64>,
    },
    Work(DeviceWork),
    /// `None` stands for all of the party's devices.
    Release(Option<String>),
    Refresh,
    Break(DeviceBreakInput),
    Clear(String),
}

/// Work that has been checked against what its device declares.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DeviceWork {
    pub device: String,
    pub work: Work,
    pub coerced: Vec<Coercion>,
    /// How long the relay waits for the device.
    pub timeout_secs: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    /// The job is to be started, or is held up for a moment by a lease that is starting or ending.
    Ready,
    /// It waits for an outsider to let go, and asks again at its deadline.
    Pausing,
    /// It waits in the engine's queue.
    Queued,
    /// The engine has granted the locks, and the devices have been asked.
    Reserving(Reservation),
    /// The relays have been asked to do the work, or to search.
    Working,
    /// The devices, each with the fence that is ending.
    Releasing(Vec<(String, u64)>),
    /// Its row could not be read, so what it has done is not known.
    Lost,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Reservation {
    pub devices: Vec<String>,
    /// Those of the devices that the party did not hold before.
    pub fresh: Vec<String>,
    /// The lengths in the asks count from this time.
    pub since: Timestamp,
}

/// An ask that has been sent to a relay.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Asked {
    pub id: u64,
    pub relay: String,
    /// The relay's boot when it was asked.
    pub boot: String,
    pub what: Ask,
    /// An answer with an image ends its job in the same batch, so no image is ever stored.
    pub answer: Option<Answer>,
}

impl Asked {
    pub fn awaits(&self, relay: &str) -> bool {
        self.relay == relay && self.answer.is_none()
    }
}

impl Job {
    /// Takes the place of a job that cannot be read, so that its caller gets an outcome, and a
    /// command that may have run is not sent again.
    pub fn lost(body: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Caller {
            id: u64,
            party: Party,
            named: bool,
            route: Route,
        }

        let caller: Caller = serde_json::from_str(body).ok()?;
        Some(Self {
            id: caller.id,
            party: caller.party,
            named: caller.named,
            route: caller.route,
            goal: Goal::Refresh,
            stage: Stage::Lost,
            deadline: 0,
            asks: Vec::new(),
            tried: Vec::new(),
            restarts: 0,
            notes: Vec::new(),
            key_name: String::new(),
        })
    }

    pub fn wants_any_of_a_kind(&self) -> bool {
        let Goal::Occupy { wanted, .. } = &self.goal else {
            return false;
        };
        matches!(wanted, Wanted::Kind(_))
    }

    /// The deadline that this job is asking a relay for, if it is reserving this device.
    pub fn reserves_until(&self, wanted: &str) -> Option<Timestamp> {
        let Stage::Reserving(reservation) = &self.stage else {
            return None;
        };
        self.asks.iter().find_map(|ask| match &ask.what {
            Ask::Occupy { device, ttl_ms, .. } if device.eq_ignore_ascii_case(wanted) => {
                Some(reservation.since + ttl_ms)
            }
            _ => None,
        })
    }

    pub fn is_answered(&self) -> bool {
        self.asks.iter().all(|ask| ask.answer.is_some())
    }

    /// Whether nothing has been asked of a device yet.
    pub fn is_waiting(&self) -> bool {
        matches!(self.stage, Stage::Ready | Stage::Pausing | Stage::Queued)
    }
}
