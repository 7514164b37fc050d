//! Keeps the object's gate up to date with its tenant, and turns away what the gate refuses.

use leasehold_api::Outcome;
use leasehold_api::key::Identity;
use leasehold_api::wire::{ClientFrame, ServerFrame};
use leasehold_service::{Host, Input};
use worker::Date;

use super::Batcher;
use crate::objects;

impl Batcher {
    /// Why a new line with this key is refused, if it is.
    pub async fn admit(&self, key: &Identity) -> worker::Result<Option<Outcome>> {
        if self.gate.borrow().is_stale(Date::now().as_millis(), key) {
            self.ask_tenant(Some(key)).await?;
            if self
                .inputs
                .borrow()
                .iter()
                .any(|input| matches!(input, Input::Close { .. }))
            {
                // No timer may be running for the lines that this has closed.
                self.flush().await;
            }
        }
        Ok(self.gate.borrow_mut().admit(Date::now().as_millis(), key))
    }

    /// Every few seconds, reports the usage and has the key of every open line checked again.
    pub(super) async fn consult(&self) -> worker::Result<()> {
        let now = Date::now().as_millis();
        let is_stale = |input: &Input| matches!(input, Input::Frame { line, .. } if self.gate.borrow().is_stale(now, &line.key));
        if self.gate.borrow().is_due(now) || self.inputs.borrow().iter().any(is_stale) {
            self.ask_tenant(None).await?;
        }
        // Last, since a first write may have joined the batch meanwhile.
        if self.needs_room(now) {
            self.ask_tenant(None).await?;
        }
        Ok(())
    }

    fn needs_room(&self, now: u64) -> bool {
        let gate = self.gate.borrow();
        let needs = |input: &Input| matches!(input, Input::Frame { line, frame } if gate.needs_room(now, &line.key, frame));
        self.inputs.borrow().iter().any(needs)
    }

    pub(super) async fn ask_tenant(&self, newcomer: Option<&Identity>) -> worker::Result<()> {
        let (now, lines) = (Date::now().as_millis(), self.lines());
        let (founding, keys) = (
            self.needs_room(now),
            lines.iter().map(|line| &line.key).chain(newcomer),
        );
        let report = self.gate.borrow_mut().report(&self.name, founding, keys);
        if report.keys.is_empty() && report.calls + report.refused == 0 {
            return Ok(());
        }
        let verdict = objects::report(&self.env, &self.tenant, report.clone()).await;
        let verdict = verdict.inspect_err(|_| self.gate.borrow_mut().unreport(now, &report))?;
        self.gate.borrow_mut().learn(now, report, verdict);
        // Read again, for the lines that have opened meanwhile.
        for line in self.lines() {
            let Some(refusal) = self.gate.borrow_mut().admit(now, &line.key) else {
                continue;
            };
            self.lines.borrow_mut().refuse(&line.id, refusal);
            self.inputs.borrow_mut().insert(0, Input::Close { line });
            // A batch first ends what is overdue, which could grant this line's wait. A reload
            // sets the waits of closed lines aside before that.
            self.project.borrow_mut().unload();
        }
        Ok(())
    }

    /// Whether an input goes on to the project. One that does not is answered here.
    pub(super) fn passes(&self, now: u64, input: &Input) -> bool {
        let Input::Frame { line, frame } = input else {
            return true;
        };
        let Some(result) = self.gate.borrow_mut().check(now, &line.key, frame) else {
            return true;
        };
        let answer = match frame {
            // A client counts these, so each needs its answer.
            ClientFrame::Cancel { .. } if line.socket => ServerFrame::Done {},
            _ => ServerFrame::Result {
                id: frame.id().unwrap_or(0),
                result,
                mark: None,
            },
        };
        self.lines.borrow_mut().send(&line.id, answer);
        false
    }
}
