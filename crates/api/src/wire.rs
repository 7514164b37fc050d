//! Routes and frames, version 1. Both sides ignore fields that they do not know.

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::devices::StreamRequest;
use crate::devices::uplink::{FromRelay, ToRelay};
use crate::json::{self, Unreadable};
use crate::leases::LogEntry;
use crate::outcome::Cause;
use crate::{Invalid, Object, Outcome, Status, VERSION, protection};

/// Names the long-lived client that a socket or a frame belongs to.
pub const SESSION_HEADER: &str = "leasehold-session";
/// Asks for the history as it is written, on a socket. The value is the last `seq` seen, or `now`.
pub const WATCH_HEADER: &str = "leasehold-watch";
/// The socket at which a holder and a relay meet for one stream, and the header that names it.
pub const TUNNEL_PATH: &str = "/v1/fleet/tunnel";
pub const TUNNEL_HEADER: &str = "leasehold-tunnel";
/// The runtime answers this text on a socket with [`PONG`], without waking the object.
pub const PING: &str = "ping";
pub const PONG: &str = "pong";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClientFrame {
    Call(Call),
    Relay(FromRelay),
    /// Gets a `Result` with this id.
    Backup {
        id: u64,
        step: Backup,
    },
    /// Gets a `Result` with this id.
    Protect {
        id: u64,
        request: Box<protection::Request>,
    },
    /// Has a relay join a tunnel. Gets a `Result` with this id.
    Stream {
        id: u64,
        request: StreamRequest,
    },
    /// Ends the wait of the call with this request key, or stops it from ever starting.
    Cancel {
        agent: String,
        request_id: String,
    },
    /// Over HTTP: the client is still there.
    Here {},
    /// The client is exiting, and has seen these agents' reports up to these marks.
    Bye {
        acks: Vec<(String, u64)>,
    },
}

impl ClientFrame {
    pub fn read(text: &[u8]) -> Result<Self, Invalid> {
        let is_bulk = |kind| json::field(text, &[kind]).is_some();
        let read = match json::read(text, json::CALL) {
            Err(Unreadable::TooMany(_))
                if ["protect", "backup", "relay"].into_iter().any(is_bulk) =>
            {
                json::read(text, json::BULK)
            }
            read => read,
        };
        read.map_err(|cause| {
            let problem = match cause {
                Unreadable::Malformed(_) => format!(
                    "is not one that Leasehold {VERSION} reads ({cause}); upgrade the older side"
                ),
                _ => format!("has {cause}"),
            };
            Invalid::new("frame", problem)
        })
    }

    /// The answer to a text that is no frame. It fails only the call that the text names, since
    /// others share the socket.
    pub fn refuse(text: &[u8], invalid: Invalid) -> ServerFrame {
        let id_of = |kind| json::read_field(text, &[kind, "id"]);
        match ["call", "protect", "backup", "stream"]
            .into_iter()
            .find_map(id_of)
        {
            Some(id) => ServerFrame::Result {
                id,
                result: invalid.into(),
                mark: None,
            },
            None => ServerFrame::Error {
                message: invalid.to_string(),
            },
        }
    }

    /// The id that its `Result` has, if it gets one.
    pub fn id(&self) -> Option<u64> {
        match self {
            Self::Call(Call { id, .. })
            | Self::Backup { id, .. }
            | Self::Protect { id, .. }
            | Self::Stream { id, .. } => Some(*id),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// Matches the answer to the call on one socket.
    pub id: u64,
    pub tool: String,
    pub args: Object,
    /// The last `mark` that this agent has seen. Without one, reports count as delivered when sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ack: Option<u64>,
    /// Where a claim comes from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Box<protection::Origin>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServerFrame {
    Result {
        id: u64,
        result: Outcome,
        /// Acknowledges the result's `lost` and `inbox`, when sent back as `ack`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        mark: Option<u64>,
    },
    /// The call waits. Only a socket is told.
    Queued {
        id: u64,
        position: usize,
    },
    /// Calls on this connection that have no answer yet will get none. Sending them again under
    /// their request keys is safe.
    Retry {
        message: String,
    },
    /// A history entry, for a watching socket.
    Event(Box<LogEntry>),
    Relay(ToRelay),
    /// From a fleet: the typed tools may have changed.
    DevicesChanged {},
    /// For a watching socket: a lease was claimed again, which makes no history entry.
    LeasesChanged {},
    /// For a watching socket: the board has changed.
    BoardChanged {},
    /// For a watching socket: `conflicts_list` may have changed.
    BranchesChanged {},
    /// A frame that is no call was taken.
    Done {},
    /// A frame that names no call could not be read.
    Error {
        message: String,
    },
}

impl ServerFrame {
    /// The frame as it is sent. A result is joined by hand, since serde would read its JSON again.
    pub fn to_json(&self) -> serde_json::Result<String> {
        let Self::Result { id, result, mark } = self else {
            return serde_json::to_string(self);
        };
        let mark = mark.map_or(String::new(), |mark| format!(",\"mark\":{mark}"));
        let (start, id) = ("{\"result\":{\"id\":", id.to_string());
        Ok([start, &id, ",\"result\":", result.as_json(), &mark, "}}"].concat())
    }

    /// A result that cannot be read fails its call. Any other such text, which is a pong or a frame
    /// of a later version, gives nothing.
    pub fn read(text: &[u8]) -> Option<Self> {
        serde_json::from_slice(text).ok().or_else(|| {
            let id = json::read_field(text, &["result", "id"])?;
            let message = format!(
                "The result is not one that Leasehold {VERSION} reads; upgrade the older side."
            );
            let result = Outcome::failure(Status::Unavailable, message).and(&Cause {
                may_have_run: true,
                ..Cause::default()
            });
            let mark = None;
            Some(Self::Result { id, result, mark })
        })
    }
}

/// A table's name, and a row's cells.
pub type BackupRow = (String, Vec<Value>);

/// A step of an export or an import, or another act of an admin on a whole project. Each can be repeated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Backup {
    Freeze {},
    Thaw {},
    /// The next `rows`. With `live`, a frozen project's leases too.
    Export {
        live: bool,
        /// The start of the last row sent. It counts only where `resume` is absent or not known.
        after: Option<BackupRow>,
        /// The last page's `next`, and empty at first.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        resume: Option<String>,
    },
    Begin {
        format: u64,
    },
    Rows(Vec<BackupRow>),
    /// One of `count` pieces of the JSON of a row that is too large for a frame, in order.
    Piece {
        index: u64,
        count: u64,
        text: String,
    },
    Finish {},
    /// Like `Begin`, but it replaces the history and the board of a project that has data. Live
    /// leases stay, and neither fences nor counters go back. `Finish` adds `margin` to each counter.
    Restore {
        format: u64,
        margin: u64,
    },
    /// Ends leases of these access keys, some at a time. Gets [`Evicted`].
    Evict {
        keys: Vec<String>,
    },
    /// Gets a [`Census`], and counts as no activity.
    Count {},
    /// Ends every lease and wait, and keeps the history and the board. Nothing has to load for it.
    Reset {},
    /// Merges records in Tirith's shape, each with its kind, into the board. Gets a row of `results` for each.
    Adopt(Vec<(String, Value)>),
}

/// The reply to [`Backup::Export`]. A page with no rows is the end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExportPage {
    /// The format of the rows, which need not be that of the server's storage.
    pub format: u64,
    pub rows: Vec<BackupRow>,
    /// Where the export goes on, if `resume` was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

/// The reply to [`Backup::Finish`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Imported {
    pub leases: usize,
    pub seq: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Evicted {
    pub leases: u64,
    /// The step has to be sent again.
    pub more: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Census {
    pub leases: usize,
    pub waiters: usize,
}

/// Stands for a tenant's fleet where a project's name is expected. No project's name is empty.
pub const FLEET: &str = "";

/// What a URL path under `/v1/projects/` asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Tool(String),
    Frames,
    Socket,
}

impl Endpoint {
    pub fn path(&self, project: &str) -> String {
        let base = match project {
            FLEET => "/v1/fleet".to_owned(),
            _ => format!(
                "/v1/projects/{}",
                utf8_percent_encode(project, NON_ALPHANUMERIC)
            ),
        };
        match self {
            Self::Tool(tool) => format!("{base}/tools/{tool}"),
            Self::Frames => format!("{base}/frames"),
            Self::Socket => format!("{base}/socket"),
        }
    }

    /// The project as typed, and the endpoint. Slashes in the project may be encoded or not.
    pub fn parse(path: &str) -> Option<(String, Self)> {
        let (rest, last) = path.trim_end_matches('/').rsplit_once('/')?;
        let (project, endpoint) = match (rest.strip_suffix("/tools"), last) {
            (_, "frames") => (rest, Self::Frames),
            (_, "socket") => (rest, Self::Socket),
            (project, tool) => (project?, Self::Tool(tool.to_owned())),
        };
        let project = match project {
            "/v1/fleet" => FLEET,
            _ => project
                .strip_prefix("/v1/projects/")
                .filter(|project| !project.is_empty())?,
        };
        Some((
            percent_decode_str(project).decode_utf8().ok()?.into_owned(),
            endpoint,
        ))
    }
}
