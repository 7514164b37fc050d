//! Keeps the object's gate up to date with its tenant, and turns away what the gate refuses.

use leasehold_protocol::Outcome;
use leasehold_protocol::key::Identity;
use leasehold_protocol::wire::{ClientFrame, ServerFrame};
use leasehold_service::{Host, Input};
use worker::Date;

use super::Batcher;
use crate::objects;

impl Batcher {
    /// Why a new line with this key is refused, if it is.
    pub async fn admit(&self, key: &Identity) -> worker::Result<Option<Outcome>> {
        if self.gate.borrow().is_stale(Date::now().as_millis(), key) {
            self.ask_tenant(Some(key)).await?;
            if self.inputs.borrow().iter().any(|input| matches!(input, Input::Close { .. })) {
                // No timer may be running for the lines that this has closed.
                self.commit();
            }
        }
        Ok(self.gate.borrow().refusal(Date::now().as_millis(), key))
    }

    /// Every few seconds, reports the usage and has the key of every open line checked again.
    pub(super) async fn consult(&self) -> worker::Result<()> {
        let now = Date::now().as_millis();
        let is_stale =
            |input: &Input| matches!(input, Input::Frame { line, .. } if self.gate.borrow().is_stale(now, &line.key));
        if self.gate.borrow().is_due(now) || self.inputs.borrow().iter().any(is_stale) {
            self.ask_tenant(None).await?;
        }
        Ok(())
    }

    async fn ask_tenant(&self, newcomer: Option<&Identity>) -> worker::Result<()> {
        let (now, lines) = (Date::now().as_millis(), self.lines());
        let report = self.gate.borrow_mut().report(&self.name, lines.iter().map(|line| &line.key).chain(newcomer));
        if report.keys.is_empty() && report.calls + report.refused == 0 {
            return Ok(());
        }
        let verdict = objects::report(&self.env, &self.tenant, report.clone()).await;
        let verdict = verdict.inspect_err(|_| self.gate.borrow_mut().unreport(now, &report))?;
        self.gate.borrow_mut().learn(now, report, verdict);
        for line in lines {
            let Some(refusal) = self.gate.borrow().refusal(now, &line.key) else { continue };
            self.lines.borrow_mut().refuse(&line.id, refusal);
            self.inputs.borrow_mut().insert(0, Input::Close { line });
        }
        Ok(())
    }

    /// Whether an input goes on to the project. A call over the rate limit is answered here.
    pub(super) fn passes(&self, now: u64, input: &Input) -> bool {
        let Input::Frame { line, frame } = input else { return true };
        let mut gate = self.gate.borrow_mut();
        let refusal = gate.refusal(now, &line.key).or_else(|| match frame {
            ClientFrame::Call(call) => gate.charge(now, &call.tool),
            // A report goes with a release, and is let through as long as one is.
            ClientFrame::Protect { .. } => gate.charge(now, "release"),
            _ => None,
        });
        let Some(result) = refusal else { return true };
        let id = frame.id().unwrap_or(0);
        self.lines.borrow_mut().send(&line.id, ServerFrame::Result { id, result, mark: None });
        false
    }
}
