//! What a relay and its tenant's fleet say to each other, over the relay's WebSocket.
//!
//! Times are lengths, never instants, so that a relay's wall clock does not matter.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Answer, Device, Failure, Work, code};
use crate::json::{self, Bounds};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FromRelay {
    /// The first frame on each connection. `Devices` frames for all of `devices` follow.
    Hello {
        /// New at each start of the relay.
        boot: String,
        /// The ids of all that it sees. The fleet forgets its others.
        devices: Vec<String>,
        /// The leases that it enforces, by device and fence. The fleet takes its others as ended.
        leases: Vec<(String, u64)>,
        /// The asks of this boot that it is working on, or has answered in the last 10 minutes
        /// without a `Taken`. It sends those answers again. The fleet resends any other ask that
        /// it made of this boot, so the relay must read no more from its last connection.
        asks: Vec<u64>,
    },
    /// Devices that are new or have changed, and the ids of those that are gone.
    Devices {
        put: Vec<Device>,
        gone: Vec<String>,
    },
    Answer {
        ask: u64,
        answer: Answer,
    },
    /// The lease's streams are closed, and nothing more will be run under its fence.
    Ended {
        device: String,
        fence: u64,
        cause: EndCause,
    },
}

impl FromRelay {
    /// What can be used of a frame that cannot be read. A relay sends its answers and devices again
    /// on each connection, so refusing the frame would let one odd device keep all the others away.
    pub fn salvage(frame: &[u8]) -> Option<Self> {
        if let Some(ask) = json::read_field(frame, &["relay", "answer", "ask"]) {
            let failure = Failure::new(code::UNKNOWN_OUTCOME, "its answer could not be read");
            let answer = Err(failure);
            return Some(Self::Answer { ask, answer });
        }
        // A raw value is stepped over without recursion.
        let any_depth = Bounds {
            depth: usize::MAX,
            ..json::BULK
        };
        let put = json::field(frame, &["relay", "devices", "put"])?;
        let put: Vec<&RawValue> = json::read(put, any_depth).ok()?;
        let device = |raw: &RawValue| json::read(raw.get().as_bytes(), json::CALL).ok();
        Some(Self::Devices {
            put: put.into_iter().filter_map(device).collect(),
            gone: json::read_field(frame, &["relay", "devices", "gone"])?,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EndCause {
    /// The answer to `End`, also for a fence that the relay does not know.
    Released,
    Expired,
    /// The device has gone, or has restarted and now belongs to an outsider.
    Vanished,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToRelay {
    /// The answer to `Hello`: the leases that stand. The relay ends its others. One that it has
    /// restored from disk runs for `remaining_ms` from now; a running deadline is left alone.
    Sync { leases: Vec<Standing> },
    /// Gets one `Answer`. Ids are never reused.
    Ask { ask: u64, what: Ask },
    /// Gets an `Ended`. After it, this fence and all below it are refused for this device.
    End { device: String, fence: u64 },
    /// These answers need not be sent again.
    Taken { asks: Vec<u64> },
    /// A holder waits at this tunnel. Only a relay that has reported a resource is sent this.
    Join { tunnel: String },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    pub device: String,
    pub fence: u64,
    pub remaining_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ask {
    /// Starts a lease, or with the live fence extends it. A higher fence first ends the one before.
    /// The answer is a success only if the device agreed. Doing it twice is harmless.
    Occupy {
        device: String,
        fence: u64,
        ttl_ms: u64,
    },
    /// Without a fence it must be a read, or be for a last-wins device that has no lease.
    Work {
        device: String,
        fence: Option<u64>,
        work: Work,
    },
    /// Looks for devices for up to 3 s, and reports them before it answers.
    Refresh,
    /// Ends a resource's quarantine.
    Clear { device: String },
}
