//! Passes on what a turn has queued: events to the features, and results to their callers.

use leasehold_api::protection::Origin;
use leasehold_api::wire::ServerFrame;
use leasehold_api::{Outcome, Status};
use leasehold_core::{Grant, Party, Resource};

use super::turn::Queued;
use super::{Features, Route, Turn};
use crate::Result;

/// A result on its way to its caller.
pub(crate) struct Answer {
    pub route: Route,
    /// Whose news the result carries.
    pub party: Option<Party>,
    pub outcome: Outcome,
    /// How far the result shows the party's news.
    pub mark: Mark,
    /// The result shows messages by itself and has set the mark for them, so it gets no `inbox`.
    pub shows_mail: bool,
    /// The features add to a grant's result. Only then does the kernel keep it for a retry.
    pub grant: Option<NewGrant>,
    /// When a grant is replayed, those of its resources that are no longer held.
    pub ended: Vec<Resource>,
}

impl Answer {
    pub fn new(route: Route, party: Option<Party>, outcome: Outcome) -> Self {
        Self {
            route,
            party,
            outcome,
            mark: Mark::default(),
            shows_mail: false,
            grant: None,
            ended: Vec::new(),
        }
    }
}

pub(crate) struct NewGrant {
    pub party: Party,
    pub origin: Origin,
    pub grant: Grant,
    /// The caller wants the board's brief.
    pub brief: bool,
}

/// How far an agent has been shown its losses and its mail. To clients it is one opaque number.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mark {
    pub lost: u64,
    pub mail: u64,
}

impl Mark {
    const LOST_BITS: u32 = 32;

    pub fn from_wire(number: u64) -> Self {
        Self {
            lost: number % (1 << Self::LOST_BITS),
            mail: number >> Self::LOST_BITS,
        }
    }

    fn to_wire(self) -> Option<u64> {
        Some(self.mail << Self::LOST_BITS | self.lost).filter(|number| *number > 0)
    }
}

/// Lets the features move their parked calls on, until nothing more happens.
pub(crate) fn settle(turn: &mut Turn<'_>, features: &mut Features<'_>) -> Result<()> {
    loop {
        drain(turn, features)?;
        for feature in features.iter_mut() {
            feature.settle(turn)?;
        }
        if !turn.has_queued() {
            return Ok(());
        }
    }
}

/// Passes on all that is queued. What one item causes is passed on before the next item is.
pub(crate) fn drain(turn: &mut Turn<'_>, features: &mut Features<'_>) -> Result<()> {
    while let Some(item) = turn.queue.pop_front() {
        let waiting = turn.queue.len();
        pass_on(turn, features, item)?;
        turn.queue.rotate_left(waiting.min(turn.queue.len()));
    }
    Ok(())
}

fn pass_on(turn: &mut Turn<'_>, features: &mut Features<'_>, item: Queued) -> Result<()> {
    match item {
        Queued::Event { seq, event } => {
            for feature in features {
                feature.on_event(turn, seq, &event)?;
            }
        }
        Queued::WaitEnded(waiter, reply) => {
            let route = Route::of(&waiter)?;
            for feature in features {
                feature.on_wait_ended(turn, &waiter, &route, &reply)?;
            }
        }
        Queued::ClaimBlocked(waiter) => {
            for feature in features {
                feature.on_claim_blocked(turn, &waiter)?;
            }
        }
        Queued::Answer(answer) => deliver(turn, features, *answer)?,
    }
    Ok(())
}

fn deliver(turn: &mut Turn<'_>, features: &mut Features<'_>, mut answer: Answer) -> Result<()> {
    if let Some(new) = answer.grant.take() {
        for feature in features.iter_mut() {
            feature.add_to_grant(turn, &new, &mut answer.outcome)?;
        }
        let agent = &new.party.agent;
        turn.record_grant(&answer.route, agent, &answer.outcome, &new.grant.leases)?;
    }
    let mut mark = None;
    // Nobody reads the result of a cancelled call, so it must not use up any news.
    if answer.outcome.status() != Status::Cancelled
        && let Some(party) = answer.party.take()
    {
        for feature in features.iter_mut() {
            feature.add_news(turn, &party, &mut answer)?;
        }
        if answer.route.acks {
            mark = answer.mark.to_wire();
        } else {
            acknowledge(turn, features, &party, answer.mark)?;
        }
    }
    let frame = ServerFrame::Result {
        id: answer.route.id,
        result: answer.outcome,
        mark,
    };
    turn.send(&answer.route.line, frame);
    Ok(())
}

pub(super) fn acknowledge(
    turn: &mut Turn<'_>,
    features: &mut Features<'_>,
    party: &Party,
    mark: Mark,
) -> Result<()> {
    for feature in features {
        feature.acknowledge(turn, party, mark)?;
    }
    Ok(())
}
