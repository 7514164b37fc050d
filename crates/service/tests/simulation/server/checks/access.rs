//! Apart: who is let in, who is turned away, and what may reach them.

use leasehold_api::wire::ServerFrame;

use crate::limits::REVOKED_MS;
use crate::outcome::Outcome;
use crate::server::Case;
use crate::server::object::Sent;
use crate::server::requests::TAG;
use crate::server::world::{LATE_MS, World};

impl World<'_> {
    /// A line is turned away only for its key's end, or because its tenant could not be asked.
    pub fn check_entrance(&mut self, line: &str, code: u16) {
        let key = &self.keys[self.wires[line].key];
        assert!(
            code == 503 || (code == 401 && key.ended.is_some()),
            "apart: the live key {} was turned away with {code}",
            key.name
        );
        if code == 401 {
            self.coverage.count(Case::RefusedAsRevoked);
        }
    }

    pub(super) fn check_access(&mut self, place: usize, sent: &Sent) {
        let text = serde_json::to_string(&sent.frame).unwrap();
        self.log(format_args!("{} < {text}", sent.line));
        let own = format!("{place}:");
        assert!(
            text.split(TAG).skip(1).all(|tag| tag.starts_with(&own)),
            "apart: {text} shows another project's data"
        );
        let is_refusal = match &sent.frame {
            ServerFrame::Result { result, .. } => result.cause().revoked,
            ServerFrame::Retry { .. } | ServerFrame::Done {} => true,
            ServerFrame::Error { message } => panic!("a frame was not taken: {message}"),
            ServerFrame::Event(_) => {
                self.coverage.count(Case::Watched);
                false
            }
            _ => false,
        };
        if let Some((ended_at, _)) = self.keys[self.wires[&sent.line].key].ended
            && sent.is_open
            && !is_refusal
        {
            assert!(
                self.now() < ended_at + REVOKED_MS + LATE_MS,
                "apart: {text} reached a key that ended at {ended_at}"
            );
            self.coverage.count(Case::ServedAfterRevocation);
        }
    }

    /// Whether the result only says that the call was not let in. Each such refusal must be deserved.
    pub(super) fn is_turned_away(&mut self, sent: &Sent, request: usize, result: &Outcome) -> bool {
        let (request, key) = (
            &self.requests[request],
            &self.keys[self.wires[&sent.line].key],
        );
        let exists = self.places[request.place].ledger.exists;
        if result.get("revoked") == true {
            // A line that has closed is not asked about, and nobody reads its refusal.
            if sent.is_open {
                self.check_entrance(&sent.line, 401);
            }
        } else if !result.get("retry_after_secs").is_null() {
            assert!(
                self.tenants[key.tenant].has_rate_limit,
                "apart: a tenant with no limit was told {result:?}"
            );
            assert!(
                request.outcome.is_none(),
                "once: {request:?} was not replayed over the rate limit"
            );
            self.coverage.count(Case::OverRate);
        } else if !request.action.is_allowed_to(key.role) {
            assert_eq!(result.get("status"), "denied", "apart: {request:?}");
            self.coverage.count(Case::DeniedByRole);
        } else {
            assert_ne!(result.get("status"), "denied", "{request:?}");
            // Over the rate limit a hook is still shown a conflict, but that is not kept as its outcome.
            let may_be_unkept = self.tenants[key.tenant].has_rate_limit
                && request.zone().is_some()
                && request.outcome.is_none();
            return (may_be_unkept && result.get("status") == "conflict")
                || (!exists && result.get("status") == "unavailable");
        }
        true
    }
}
