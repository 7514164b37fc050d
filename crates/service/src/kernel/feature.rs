//! What a feature can do, and what it is told.

use leasehold_api::Outcome;
use leasehold_api::request::Request;
use leasehold_core::{Event, Party, Reply, Text, Timestamp, Waiter};

use super::{Answer, Call, Caller, Ending, Mark, NewGrant, Parked, Route, Turn, Which};
use crate::Result;

/// All features of a project. The kernel asks and tells them in this order.
pub(crate) type Features<'f> = [&'f mut dyn Feature];

/// A part of the service with tools and state of its own. It implements the hooks that it needs.
#[expect(unused_variables, reason = "the defaults do nothing")]
pub(crate) trait Feature {
    /// Serves the call if its tool is this feature's, and hands it back if not.
    fn serve(&mut self, turn: &mut Turn<'_>, call: Call) -> Result<Option<Call>> {
        Ok(Some(call))
    }

    /// What stops a call that will not be served anyway, if its caller must still hear of that.
    fn objection(&self, turn: &Turn<'_>, caller: &Caller, request: &Request) -> Option<Outcome> {
        None
    }

    /// The calls that wait in this feature, oldest first.
    fn parked(&self, turn: &Turn<'_>, which: Which<'_>) -> Result<Vec<Parked>> {
        Ok(Vec::new())
    }

    /// Ends the waits of these parked calls. The list may be empty.
    fn unpark(&mut self, turn: &mut Turn<'_>, ids: &[u64], ending: Ending) -> Result<()> {
        Ok(())
    }

    /// A named agent has made a call, which has not been served yet.
    fn on_call(&mut self, turn: &mut Turn<'_>, party: &Party) -> Result<()> {
        Ok(())
    }

    /// The engine has written `event` to the history, under the number `seq`.
    fn on_event(&mut self, turn: &mut Turn<'_>, seq: u64, event: &Event) -> Result<()> {
        Ok(())
    }

    /// The engine has ended a wait in its queue. `route` is the waiter's own.
    fn on_wait_ended(
        &mut self,
        turn: &mut Turn<'_>,
        waiter: &Waiter,
        route: &Route,
        reply: &Reply,
    ) -> Result<()> {
        Ok(())
    }

    /// A claim has begun or gone on to wait, or else has been refused and keeps its place.
    fn on_claim_blocked(&mut self, turn: &mut Turn<'_>, waiter: &Waiter) -> Result<()> {
        Ok(())
    }

    /// These lines have closed, and their parked calls have been ended.
    fn on_lines_closed(
        &mut self,
        turn: &mut Turn<'_>,
        is_closed: &dyn Fn(&str) -> bool,
    ) -> Result<()> {
        Ok(())
    }

    /// A client has said goodbye, and its parked calls have been cancelled.
    fn on_goodbye(&mut self, turn: &mut Turn<'_>, session: &Text) -> Result<()> {
        Ok(())
    }

    /// Adds to the result of a grant. A replay shows the same additions.
    fn add_to_grant(
        &mut self,
        turn: &mut Turn<'_>,
        grant: &NewGrant,
        outcome: &mut Outcome,
    ) -> Result<()> {
        Ok(())
    }

    /// Adds what a named agent has to hear to any result, as it leaves.
    fn add_news(&mut self, turn: &mut Turn<'_>, party: &Party, answer: &mut Answer) -> Result<()> {
        Ok(())
    }

    /// The party has seen its news up to this mark.
    fn acknowledge(&mut self, turn: &mut Turn<'_>, party: &Party, mark: Mark) -> Result<()> {
        Ok(())
    }

    /// Moves parked calls on, after each input. The kernel calls it again for as long as it queues
    /// anything, so a feature that needs the others to catch up may return early.
    fn settle(&mut self, turn: &mut Turn<'_>) -> Result<()> {
        Ok(())
    }

    /// The batch is about to be committed.
    fn end_batch(&mut self, turn: &mut Turn<'_>) -> Result<()> {
        Ok(())
    }

    /// When `settle` next has work to do, if no input comes first.
    fn wake_at(&self) -> Option<Timestamp> {
        None
    }

    /// An estimate of the bytes that the feature holds in memory.
    fn weight(&self) -> usize {
        0
    }
}
