//! Runs commands in order, each at most once and only while its lease is live.

use std::sync::Arc;
use std::time::Duration;

use leasehold_api::devices::{Answer, Failure, Occupancy, Work, arguments, code, is_read};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{Enforcer, LeaseSlot};
use crate::payload;

/// One command on its way through a driver. The driver notes here how far it has got, so that the
/// relay can answer truthfully if it has to interrupt.
pub struct Command {
    slot: Arc<LeaseSlot>,
    fence: Option<u64>,
    is_read: bool,
    image_bytes_max: usize,
    may_have_run: bool,
    answer: Option<Answer>,
}

enum Interruption {
    LeaseEnded,
    TimedOut { secs: u64 },
}

impl Command {
    pub fn is_leased(&self) -> bool {
        self.fence.is_some()
    }

    /// The largest image that the caller's route can carry.
    pub fn image_bytes_max(&self) -> usize {
        self.image_bytes_max
    }

    /// Checks that the command may run now, on a device with this occupancy.
    pub fn check(&self, occupancy: Occupancy) -> Result<(), Failure> {
        self.permit(occupancy)?;
        Ok(())
    }

    /// Checks the lease a last time. From here on, an interruption is an `unknown-outcome`.
    pub fn start(&mut self, occupancy: Occupancy) -> Result<(), Failure> {
        self.check(occupancy)?;
        self.may_have_run = true;
        Ok(())
    }

    /// Notes that the device certainly did not run what was sent.
    pub fn mark_not_run(&mut self) {
        self.may_have_run = false;
    }

    /// Fixes the answer, which then stands whatever `run` returns, and also if the driver is
    /// interrupted while it tidies up.
    pub fn keep_answer(&mut self, answer: Answer) {
        self.answer = Some(answer);
    }

    /// The failure for a command whose lease has ended.
    pub fn stale(&self) -> Failure {
        self.slot.stale(self.fence.unwrap_or_default())
    }

    /// Returns a signal that fires when the command's lease ends, if it may run now.
    fn permit(&self, occupancy: Occupancy) -> Result<CancellationToken, Failure> {
        if let Some(fence) = self.fence {
            return self.slot.end_signal(fence).ok_or_else(|| self.stale());
        }
        let id = self.slot.id();
        if !self.is_read && self.slot.live().is_some() {
            return Err(Failure::new(code::OCCUPIED, format!("{id} is leased")));
        }
        if !self.is_read && occupancy == Occupancy::Exclusive {
            return Err(Failure::new(code::NO_TOKEN, format!("{id} needs a lease")));
        }
        Ok(CancellationToken::new())
    }

    fn interrupted(&self, interruption: Interruption) -> Failure {
        let id = self.slot.id();
        match interruption {
            Interruption::LeaseEnded if self.may_have_run => Failure::new(
                code::UNKNOWN_OUTCOME,
                format!("the lease ended before {id} replied"),
            ),
            Interruption::LeaseEnded => self.stale(),
            Interruption::TimedOut { secs } if self.may_have_run => Failure::new(
                code::UNKNOWN_OUTCOME,
                format!("{id} did not reply within {secs} s"),
            ),
            Interruption::TimedOut { secs } => Failure::new(
                code::BUSY,
                format!("{id} was busy for {secs} s; the command was not sent"),
            ),
        }
    }
}

impl Enforcer {
    pub(crate) async fn work(
        &self,
        fence: Option<u64>,
        work: Work,
        image_bytes_max: usize,
    ) -> Answer {
        let asked = Instant::now();
        let id = self.id();
        let device = self.driver.description()?;
        let (work, _) = arguments::prepare(&device, work)?;
        let action = work.action();
        // `prepare` accepts some reads that the description leaves out, so the lists apply here.
        if !self.slot.hub().rules().allows(id, action) {
            let denied = format!("the operator denies `{action}` on {id}");
            return Err(Failure::new(code::DENIED, denied));
        }
        let mut command = Command {
            slot: self.slot.clone(),
            fence,
            is_read: is_read(action),
            image_bytes_max,
            may_have_run: false,
            answer: None,
        };
        let lease_ended = command.permit(device.occupancy)?;
        let Ok(_place) = self.queue_places.try_acquire() else {
            let full = format!("too many commands are waiting for {id}");
            return Err(Failure::new(code::BUSY, full));
        };

        let secs = device.timeout_secs(action);
        let run = async {
            let _running = self.running.lock().await;
            // The lease may have ended while the command waited.
            command.check(device.occupancy)?;
            self.driver.clone().run(work, &mut command).await
        };
        let finished = tokio::select! {
            biased;
            answer = run => Ok(answer),
            () = lease_ended.cancelled() => Err(Interruption::LeaseEnded),
            () = sleep_until(asked + Duration::from_secs(secs)) => {
                Err(Interruption::TimedOut { secs })
            }
        };
        let mut success = match (command.answer.take(), finished) {
            (Some(answer), _) | (None, Ok(answer)) => answer?,
            (None, Err(interruption)) => return Err(command.interrupted(interruption)),
        };
        success.fields = payload::bounded(success.fields);
        Ok(success)
    }
}
