//! What the kernel is given by whoever runs it, and what it gives back.

use leasehold_api::Outcome;
use leasehold_api::key::Identity;
use leasehold_api::wire::{ClientFrame, ServerFrame};
use leasehold_core::{Party, Text, Timestamp};
use serde::{Deserialize, Serialize};

use crate::sql::Sql;
use crate::store::agents;

/// A way back to a caller: a socket, or one HTTP request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line {
    /// Never used twice, also across restarts.
    pub id: String,
    pub key: Identity,
    /// The long-lived client that it belongs to.
    pub session: Option<String>,
    pub socket: bool,
}

impl Line {
    /// The agent that calls under this name on this line.
    pub(crate) fn party(&self, name: &str) -> Party {
        Party {
            agent: agents::id(name, &self.key.id),
            session: self.session_id(),
        }
    }

    /// The session as the engine knows it. The key is part of it, so no other key can end it.
    pub(crate) fn session_id(&self) -> Option<Text> {
        self.session
            .as_ref()
            .map(|session| format!("{}/{session}", self.key.id).into())
    }
}

#[derive(Clone, Debug)]
pub enum Input {
    /// A socket opened. A watcher may ask for the entries after one that it has seen.
    Open {
        line: Line,
        watch_after: Option<u64>,
    },
    Frame {
        line: Line,
        frame: ClientFrame,
    },
    /// A frame that may start nothing, such as one over the rate limit. It gets `refusal`, unless
    /// there is a truer answer that costs no new work.
    Restricted {
        line: Line,
        frame: ClientFrame,
        refusal: Outcome,
    },
    /// A socket was closed on purpose, or an HTTP request was abandoned.
    Close {
        line: Line,
    },
    /// A socket broke or fell silent. Its client may come back.
    Cut {
        line: Line,
    },
    Alarm,
}

/// What to do once a batch is committed.
#[derive(Debug, Default)]
pub struct Output {
    /// Frames by line id, in order.
    pub frames: Vec<(String, ServerFrame)>,
    /// Frames for every watching socket.
    pub events: Vec<ServerFrame>,
    pub wake_at: Option<Timestamp>,
}

pub trait Host {
    fn sql(&self) -> &dyn Sql;
    /// Every open socket and unanswered HTTP request.
    fn lines(&self) -> Vec<Line>;
    fn is_watched(&self) -> bool;
    /// The project is being loaded, and has come to this many bytes.
    fn make_room(&self, _bytes: usize) {}
    /// Whether the project has no storage yet. No call can be parked then.
    fn is_blank(&self) -> bool {
        false
    }
    /// The tenant's list of this key's projects. The host fetches it before it hands over a `list_projects`.
    fn projects(&self, _key: &Identity) -> Option<Outcome> {
        None
    }
}
