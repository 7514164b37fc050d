//! Finds the call that an `Error` frame is about, which a server of release 0.1 does not say.

use std::collections::HashSet;

use leasehold_api::wire::ServerFrame;

/// The server answers or queues every call that it can read, so the others are left over in the end.
#[derive(Default)]
pub struct Suspects {
    /// The calls that the server has said nothing of.
    unheard: HashSet<u64>,
    /// Those of them that were sent before the last error.
    suspects: HashSet<u64>,
    errors: Vec<ServerFrame>,
}

impl Suspects {
    pub fn sent(&mut self, id: u64) {
        self.unheard.insert(id);
    }

    /// Gives each call that is now known to be unreadable, with its error.
    pub fn hear(&mut self, frame: &ServerFrame) -> Vec<(u64, ServerFrame)> {
        match frame {
            ServerFrame::Result { id, .. } | ServerFrame::Queued { id, .. } => self.clear(*id),
            ServerFrame::Retry { .. } => *self = Self::default(),
            ServerFrame::Error { .. } => {
                self.suspects.clone_from(&self.unheard);
                self.errors.push(frame.clone());
            }
            _ => {}
        }
        if self.errors.is_empty() || self.suspects.len() > self.errors.len() {
            return Vec::new();
        }
        self.unheard.retain(|id| !self.suspects.contains(id));
        self.suspects.drain().zip(self.errors.drain(..)).collect()
    }

    pub fn clear(&mut self, id: u64) {
        self.unheard.remove(&id);
        self.suspects.remove(&id);
    }
}

#[cfg(test)]
mod tests {
    use leasehold_api::Outcome;

    use super::*;

    #[test]
    fn only_the_call_that_is_left_over_fails() {
        let mut suspects = Suspects::default();
        (1..=3).for_each(|id| suspects.sent(id));
        let message = "unreadable".to_owned();
        let error = ServerFrame::Error { message };
        assert_eq!(suspects.hear(&error), []);
        suspects.sent(4);
        assert_eq!(
            suspects.hear(&ServerFrame::Queued { id: 1, position: 1 }),
            []
        );
        let (result, mark) = (Outcome::ok(), None);
        assert_eq!(
            suspects.hear(&ServerFrame::Result {
                id: 3,
                result,
                mark
            }),
            [(2, error)]
        );
    }
}
