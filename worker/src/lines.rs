//! An object's ways back to its callers: hibernatable sockets, and HTTP requests in flight.

use std::collections::{BTreeMap, BTreeSet};

use futures_channel::oneshot;
use leasehold_api::key::Role;
use leasehold_api::limits::SILENCE_MS;
use leasehold_api::wire::ServerFrame;
use leasehold_service::Line;
use serde::{Deserialize, Serialize};
use wasm_bindgen::JsCast;
use worker::{State, WebSocket};

use crate::bindings::ObjectState;

/// The close code of a socket that ended with no close frame.
const BROKEN: u16 = 1006;
/// Our own, for a silent socket. A client that is alive after all sends it back.
const SILENT: u16 = 4408;
/// How exactly the time of a socket's last frame is kept, and how often silence is looked for.
const PRECISION_MS: u64 = 2_000;

/// Whether a socket that ended with this code was not closed on purpose.
pub fn is_cut(code: usize) -> bool {
    [BROKEN, SILENT].map(usize::from).contains(&code)
}

/// Kept with a socket, where it outlasts hibernation.
#[derive(Debug, Serialize, Deserialize)]
pub struct Attachment {
    pub line: Line,
    pub watching: bool,
    /// When it opened or last sent a frame. The runtime keeps the time of its last ping.
    #[serde(default)]
    pub heard_at: u64,
}

impl Attachment {
    pub fn of(socket: &WebSocket) -> Option<Self> {
        serde_json::from_str(&socket.deserialize_attachment::<String>().ok()??).ok()
    }

    pub fn attach_to(&self, socket: &WebSocket) -> worker::Result<()> {
        socket.serialize_attachment(serde_json::to_string(self)?)
    }
}

struct Socket {
    attachment: Attachment,
    socket: WebSocket,
    /// The runtime is not asked about its pings before this.
    trusted_until: u64,
}

impl Socket {
    fn hear(&mut self, now: u64) {
        if self.attachment.heard_at + PRECISION_MS <= now && self.is_expected_to_ping() {
            self.attachment.heard_at = now;
            // Should this fail, the socket may be cut too soon, and its client connects again.
            let _ = self.attachment.attach_to(&self.socket);
        }
    }

    /// The fleet has its own way to doubt a relay.
    fn is_expected_to_ping(&self) -> bool {
        let line = &self.attachment.line;
        line.session.is_some() && line.key.role != Role::Relay
    }

    fn is_silent(&mut self, state: &State, now: u64) -> bool {
        let due = (self.attachment.heard_at + SILENCE_MS).max(self.trusted_until);
        if now < due || !self.is_expected_to_ping() {
            return false;
        }
        let state: &ObjectState = state.as_raw().unchecked_ref();
        let pinged_at = state.pinged_at(self.socket.as_ref()).ok().flatten();
        // A client that has never pinged has not promised to.
        self.trusted_until = pinged_at.map_or(now, |at| at.get_time() as u64) + SILENCE_MS;
        self.trusted_until <= now
    }
}

#[derive(Default)]
pub struct Lines {
    sockets: BTreeMap<String, Socket>,
    /// When silence was last looked for.
    swept_at: u64,
    watchers: BTreeSet<String>,
    requests: BTreeMap<String, (Line, oneshot::Sender<ServerFrame>)>,
}

impl Lines {
    pub fn restore(sockets: Vec<WebSocket>) -> Self {
        let mut lines = Self::default();
        for socket in sockets {
            if let Some(attachment) = Attachment::of(&socket) {
                lines.add_socket(attachment, socket);
            }
        }
        lines
    }

    pub fn add_socket(&mut self, attachment: Attachment, socket: WebSocket) {
        let id = attachment.line.id.clone();
        if attachment.watching {
            self.watchers.insert(id.clone());
        }
        let socket = Socket {
            attachment,
            socket,
            trusted_until: 0,
        };
        self.sockets.insert(id, socket);
    }

    /// Closes and returns the sockets that have fallen silent. `senders` have just been heard.
    ///
    /// Silence matters only when something is decided, so no timer keeps the object awake for it.
    pub fn cut_silent<'a>(
        &mut self,
        state: &State,
        now: u64,
        senders: impl Iterator<Item = &'a Line>,
    ) -> Vec<Line> {
        for line in senders {
            if let Some(socket) = self.sockets.get_mut(&line.id) {
                socket.hear(now);
            }
        }
        let mut silent = Vec::new();
        if now.abs_diff(self.swept_at) < PRECISION_MS {
            return silent;
        }
        self.swept_at = now;
        for open in self.sockets.values_mut() {
            if open.is_silent(state, now) {
                let _ = open.socket.close(Some(SILENT), Some("silent"));
                silent.push(open.attachment.line.clone());
            }
        }
        for line in &silent {
            self.remove(&line.id);
        }
        silent
    }

    /// The receiver gets the first frame sent to the line.
    pub fn add_request(&mut self, line: Line) -> oneshot::Receiver<ServerFrame> {
        let (sender, receiver) = oneshot::channel();
        self.requests.insert(line.id.clone(), (line, sender));
        receiver
    }

    /// Returns whether the line was open.
    pub fn remove(&mut self, id: &str) -> bool {
        self.watchers.remove(id);
        self.sockets.remove(id).is_some() || self.requests.remove(id).is_some()
    }

    pub fn open(&self) -> Vec<Line> {
        self.sockets
            .values()
            .map(|open| &open.attachment.line)
            .chain(self.requests.values().map(|(line, _)| line))
            .cloned()
            .collect()
    }

    pub fn hang_up(&mut self, id: &str) {
        if let Some(Socket { socket, .. }) = self.sockets.get(id) {
            // This fails only if the other side has closed the socket already.
            let _ = socket.close(Some(1008), Some("refused"));
        }
        self.remove(id);
    }

    pub fn of_socket(&self, id: &str) -> Option<Line> {
        Some(self.sockets.get(id)?.attachment.line.clone())
    }

    pub fn socket_count(&self) -> usize {
        self.sockets.len()
    }

    pub fn is_watched(&self) -> bool {
        !self.watchers.is_empty()
    }

    /// A line that has closed meanwhile gets nothing; its client sends the call again.
    pub fn send(&mut self, id: &str, frame: ServerFrame) {
        if let Some(Socket { socket, .. }) = self.sockets.get(id) {
            let _ = frame.to_json().map(|json| socket.send_with_str(json));
        } else if let Some((_, sender)) = self.requests.remove(id) {
            let _ = sender.send(frame);
        }
    }

    pub fn send_to_watchers(&self, frame: &ServerFrame) {
        for Socket { socket, .. } in self.watchers.iter().filter_map(|id| self.sockets.get(id)) {
            let _ = socket.send(frame);
        }
    }
}
