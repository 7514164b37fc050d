//! The table of connected clients.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Change, Session, Text, Timestamp};

#[derive(Debug, Default)]
pub(super) struct Sessions {
    present: BTreeMap<Text, Option<Timestamp>>,
    timers: BTreeSet<(Timestamp, Text)>,
    dirty: BTreeSet<Text>,
}

impl Sessions {
    pub fn restore(stored: Vec<Session>) -> Self {
        let mut sessions = Self::default();
        for session in stored {
            sessions.attend(session);
        }
        sessions.dirty.clear();
        sessions
    }

    pub fn is_present(&self, id: &str) -> bool {
        self.present.contains_key(id)
    }

    pub fn count(&self) -> usize {
        self.present.len()
    }

    pub fn get(&self, id: &str) -> Option<Session> {
        self.present.get_key_value(id).map(|(id, until)| Session {
            id: id.clone(),
            until: *until,
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = Session> {
        self.present.iter().map(|(id, until)| Session {
            id: id.clone(),
            until: *until,
        })
    }

    /// Returns whether the client was absent before.
    pub fn attend(&mut self, session: Session) -> bool {
        if self.present.get(&session.id) == Some(&session.until) {
            return false;
        }
        let arrived = !self.remove(&session.id);
        if let Some(until) = session.until {
            self.timers.insert((until, session.id.clone()));
        }
        self.dirty.insert(session.id.clone());
        self.present.insert(session.id, session.until);
        arrived
    }

    /// Returns whether the client was present.
    pub fn remove(&mut self, id: &str) -> bool {
        let Some((id, until)) = self.present.remove_entry(id) else {
            return false;
        };
        if let Some(until) = until {
            self.timers.remove(&(until, id.clone()));
        }
        self.dirty.insert(id);
        true
    }

    pub fn next_timer(&self) -> Option<(Timestamp, Text)> {
        self.timers.first().cloned()
    }

    pub fn drain_changes(&mut self, changes: &mut Vec<Change>) {
        for id in std::mem::take(&mut self.dirty) {
            changes.push(
                self.get(&id)
                    .map_or(Change::DeleteSession(id), Change::PutSession),
            );
        }
    }
}
