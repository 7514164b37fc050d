//! An object's ways back to its callers: hibernatable sockets, and HTTP requests in flight.

use std::collections::{BTreeMap, BTreeSet};

use futures_channel::oneshot;
use leasehold_api::wire::ServerFrame;
use leasehold_service::Line;
use serde::{Deserialize, Serialize};
use worker::WebSocket;

/// Kept with a socket, where it outlasts hibernation.
#[derive(Debug, Serialize, Deserialize)]
pub struct Attachment {
    pub line: Line,
    pub watching: bool,
}

impl Attachment {
    pub fn of(socket: &WebSocket) -> Option<Self> {
        serde_json::from_str(&socket.deserialize_attachment::<String>().ok()??).ok()
    }

    pub fn attach_to(&self, socket: &WebSocket) -> worker::Result<()> {
        socket.serialize_attachment(serde_json::to_string(self)?)
    }
}

#[derive(Default)]
pub struct Lines {
    sockets: BTreeMap<String, (Line, WebSocket)>,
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

    pub fn add_socket(&mut self, Attachment { line, watching }: Attachment, socket: WebSocket) {
        if watching {
            self.watchers.insert(line.id.clone());
        }
        self.sockets.insert(line.id.clone(), (line, socket));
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
            .map(|(line, _)| line)
            .chain(self.requests.values().map(|(line, _)| line))
            .cloned()
            .collect()
    }

    pub fn hang_up(&mut self, id: &str) {
        if let Some((_, socket)) = self.sockets.get(id) {
            // This fails only if the other side has closed the socket already.
            let _ = socket.close(Some(1008), Some("refused"));
        }
        self.remove(id);
    }

    pub fn of_socket(&self, id: &str) -> Option<Line> {
        self.sockets.get(id).map(|(line, _)| line.clone())
    }

    pub fn socket_count(&self) -> usize {
        self.sockets.len()
    }

    pub fn is_watched(&self) -> bool {
        !self.watchers.is_empty()
    }

    /// A line that has closed meanwhile gets nothing; its client sends the call again.
    pub fn send(&mut self, id: &str, frame: ServerFrame) {
        if let Some((_, socket)) = self.sockets.get(id) {
            let _ = socket.send(&frame);
        } else if let Some((_, sender)) = self.requests.remove(id) {
            let _ = sender.send(frame);
        }
    }

    pub fn send_to_watchers(&self, frame: &ServerFrame) {
        for (_, socket) in self.watchers.iter().filter_map(|id| self.sockets.get(id)) {
            let _ = socket.send(frame);
        }
    }
}
