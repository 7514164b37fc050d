//! Leases on files, symbols and locks: the tools that claim, release and list them.

mod claim;
pub(crate) mod conversation;
mod handover;
mod lapses;
mod listings;
mod namesakes;
mod news;
mod preferences;
mod release;
pub(crate) mod rows;
mod search;

pub(crate) use claim::{claim_answer, conclude, rejected};
pub(crate) use lapses::Lapse;
use lapses::Lapses;
use leasehold_api::leases::{
    Claim, ClaimBreak, ClaimCheck, ClaimFiles, ClaimTransfer, ClaimsList, ClaimsLog, Release,
    ReleaseFiles, Renew,
};
use leasehold_api::protection::Origin;
use leasehold_api::request::Request;
use leasehold_api::{Outcome, Tool};
use leasehold_core::{Command, Event, Lease, Party, Rejection, Reply, Timestamp, Waiter};
pub(crate) use listings::{lead, page_of_leases, status};
use namesakes::Namesakes;

use crate::Result;
use crate::kernel::{
    Answer, Call, Caller, Ending, Feature, Mark, NewGrant, Parked, Route, Turn, Which,
};
use crate::sql::Sql;

/// How many leases on one path are looked at, to see whose they are.
pub(crate) const LOOKED_AT: usize = 1_000;
const ORIGIN_STEPS: usize = 200;

#[derive(Debug)]
pub(crate) struct Leases {
    lapses: Lapses,
    namesakes: Namesakes,
}

impl Leases {
    pub fn load(sql: &dyn Sql, now: Timestamp) -> Result<Self> {
        let lapses = Lapses::load(sql, now)?;
        let namesakes = Namesakes::Possible;
        Ok(Self { lapses, namesakes })
    }
}

/// Refuses a call whose searches ran out of work, since its answer could lack something.
pub(crate) fn check_work(turn: &Turn<'_>) -> Result<(), Outcome> {
    if turn.work.is_spent() {
        return Err(rejected(Rejection::TooMuchWork));
    }
    Ok(())
}

/// Reads where a lease came from, and counts that as work.
pub(crate) fn origin_of(turn: &Turn<'_>, lease: &Lease) -> Origin {
    turn.work.spend(ORIGIN_STEPS + 4 * lease.origin.len());
    Origin::of_stored(&lease.origin)
}

/// The oldest few losses that the party has not been told of. They are read from storage.
pub(crate) fn untold_lapses(turn: &Turn<'_>, party: &Party) -> Result<Vec<Lapse>> {
    let untold = Lapses::default().untold(turn.writes, turn.now, turn.engine(), party)?;
    Ok(untold.lapses)
}

impl Feature for Leases {
    fn serve(&mut self, turn: &mut Turn<'_>, call: Call) -> Result<Option<Call>> {
        match call.tool.name {
            Claim::NAME => claim::claim(turn, call.open::<Claim>()?)?,
            ClaimFiles::NAME => claim::claim(turn, call.open::<ClaimFiles>()?)?,
            Release::NAME => call.reply::<Release>(turn, release::release)?,
            ReleaseFiles::NAME => call.reply::<ReleaseFiles>(turn, release::release)?,
            Renew::NAME => call.reply::<Renew>(turn, release::renew)?,
            ClaimsList::NAME => call.reply::<ClaimsList>(turn, listings::list)?,
            ClaimsLog::NAME => call.reply::<ClaimsLog>(turn, listings::log)?,
            ClaimCheck::NAME => call.reply::<ClaimCheck>(turn, handover::check)?,
            ClaimTransfer::NAME => call.reply::<ClaimTransfer>(turn, handover::transfer)?,
            ClaimBreak::NAME => call.reply::<ClaimBreak>(turn, handover::break_lease)?,
            _ => return Ok(Some(call)),
        }
        Ok(None)
    }

    fn objection(&self, turn: &Turn<'_>, caller: &Caller, request: &Request) -> Option<Outcome> {
        claim::block_hook(turn, caller, request.input()?)
    }

    fn parked(&self, turn: &Turn<'_>, which: Which<'_>) -> Result<Vec<Parked>> {
        let engine = turn.engine();
        let waiters: Vec<_> = match which {
            // Nearly every call asks this, so it must not read the whole queue.
            Which::Request { agent, id } => {
                let own = engine.waiters_of(agent);
                own.filter(|waiter| *waiter.ticket == *id).collect()
            }
            _ => engine.waiters().collect(),
        };
        let mut parked = Vec::new();
        for waiter in waiters {
            let route = Route::of(waiter)?;
            if which.matches(&waiter.party, &route) {
                parked.push(Parked {
                    id: waiter.id,
                    route,
                    is_awaited: !waiter.kept,
                });
            }
        }
        Ok(parked)
    }

    fn unpark(&mut self, turn: &mut Turn<'_>, ids: &[u64], ending: Ending) -> Result<()> {
        match ending {
            Ending::Restarted => turn.suspend_waiters(ids),
            Ending::Cut => turn.interrupt_waiters(ids),
            Ending::Abandoned => turn.drop_waiters(ids),
            Ending::Cancelled => {
                // The newest goes first, so that none is granted when the one before it leaves.
                for &waiter in ids.iter().rev() {
                    turn.step(Command::Cancel { waiter })?;
                }
                Ok(())
            }
        }
    }

    fn on_call(&mut self, turn: &mut Turn<'_>, party: &Party) -> Result<()> {
        if turn.engine().unreported_lapses(party) > 0 {
            let agent = party.agent.clone();
            turn.step(Command::ReportLapses { agent })?;
        }
        Ok(())
    }

    fn on_event(&mut self, turn: &mut Turn<'_>, seq: u64, event: &Event) -> Result<()> {
        self.lapses.record(turn.sql, turn.now, seq, event)
    }

    fn on_wait_ended(
        &mut self,
        turn: &mut Turn<'_>,
        waiter: &Waiter,
        route: &Route,
        reply: &Reply,
    ) -> Result<()> {
        if route.job.is_some() {
            return Ok(());
        }
        conclude(
            turn,
            route.clone(),
            &waiter.party,
            &waiter.claim.origin,
            reply.clone(),
        )
    }

    fn on_claim_blocked(&mut self, turn: &mut Turn<'_>, waiter: &Waiter) -> Result<()> {
        self.namesakes.note(turn.engine(), waiter);
        Ok(())
    }

    fn end_batch(&mut self, turn: &mut Turn<'_>) -> Result<()> {
        self.namesakes.review(turn.engine(), turn.now);
        Ok(())
    }

    fn wake_at(&self) -> Option<Timestamp> {
        self.namesakes.wake_at()
    }

    fn add_to_grant(
        &mut self,
        turn: &mut Turn<'_>,
        grant: &NewGrant,
        outcome: &mut Outcome,
    ) -> Result<()> {
        outcome.add(&news::previous_owners(turn, &self.lapses, grant));
        preferences::record(turn.sql, &grant.party, &grant.origin, &grant.grant.chosen)
    }

    fn add_news(&mut self, turn: &mut Turn<'_>, party: &Party, answer: &mut Answer) -> Result<()> {
        let untold = self
            .lapses
            .untold(turn.writes, turn.now, turn.engine(), party)?;
        answer
            .outcome
            .add(&news::news(turn, party, &untold, &answer.ended));
        answer.mark.lost = untold.mark;
        Ok(())
    }

    fn acknowledge(&mut self, turn: &mut Turn<'_>, party: &Party, mark: Mark) -> Result<()> {
        if mark.lost == 0 {
            return Ok(());
        }
        self.lapses.acknowledge(turn.sql, party, mark.lost)
    }

    fn weight(&self) -> usize {
        self.lapses.weight()
    }
}
