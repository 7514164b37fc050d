//! The engine: three tables, and the one function that changes them.

mod audit;
mod blocking;
mod choosing;
mod deadlock;
mod dependants;
mod ending;
mod expiry;
mod grant;
mod holdings;
mod pace;
mod queue;
mod release;
mod sessions;
mod settling;
mod usage;
mod views;
mod waiting;

use std::sync::Arc;

pub use audit::SnapshotError;
use holdings::Holdings;
use pace::Pace;
use queue::Queue;
use sessions::Sessions;
pub use views::{AgentSummary, Held, Page, Totals};
pub(crate) use waiting::{checked, distinct};

use crate::{
    Command, Event, Party, Reply, Resource, SeatId, Snapshot, Step, Timestamp, Waiter, WaiterId,
    Work,
};

/// Steps for each resource that changes hands, to see whether a waiter wants it.
const DISTURB_STEPS: u64 = 2_000;

#[derive(Debug, Default)]
pub struct Engine {
    holdings: Holdings,
    queue: Queue,
    sessions: Sessions,
    last_fence: u64,
    /// The time of the step under way. It may be earlier than the last one.
    now: Timestamp,
    /// Something changed that could let a waiter through.
    unsettled: bool,
    /// The waiter that an unfinished look at the queue goes on from.
    settling_from: Option<WaiterId>,
    /// A client's coming or going has changed whose a lease is, which can close a cycle of waits.
    regrouped: bool,
    answers: Vec<(Arc<Waiter>, Reply)>,
    events: Vec<Event>,
    is_bounded: bool,
    pace: Pace,
    /// Of the step under way.
    work: u64,
}

impl Engine {
    pub fn restore(snapshot: Snapshot) -> Self {
        let last_fence = snapshot
            .leases
            .iter()
            .map(|lease| lease.fence)
            .fold(snapshot.last_fence, u64::max);
        Self {
            holdings: Holdings::restore(snapshot.leases, snapshot.seats),
            queue: Queue::restore(snapshot.waiters),
            sessions: Sessions::restore(snapshot.sessions),
            last_fence,
            // Other rules may have written the snapshot.
            unsettled: true,
            ..Self::default()
        }
    }

    /// Limits the work of each step, for a host whose thread others share.
    ///
    /// A claim that takes too much is rejected. Grants to waiters, ends of waits and the events of
    /// ended leases may be left for the next [`Command::Tick`], which is then due at once. A lease
    /// stops counting at its deadline all the same.
    #[must_use]
    pub fn bounded(self) -> Self {
        Self {
            is_bounded: true,
            ..self
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let stored = self.holdings.leases().chain(self.holdings.unreported());
        let mut leases: Vec<_> = stored.cloned().collect();
        leases.sort_by_key(|lease| lease.id);
        Snapshot {
            last_fence: self.last_fence,
            leases,
            seats: self.holdings.stored_seats().cloned().collect(),
            waiters: self.queue.iter().cloned().collect(),
            sessions: self.sessions.iter().collect(),
        }
    }

    pub(crate) fn last_waiter(&self) -> WaiterId {
        self.queue.last_id()
    }

    /// A [`Snapshot`] leaves it to the clock to keep ids from coming again. This needs no clock.
    pub(crate) fn skip_waiter_ids(&mut self, last: WaiterId) {
        self.queue.skip_ids(last);
    }

    /// Applies one command at `now`. Whatever is overdue ends first, so nothing depends on an alarm.
    pub fn step(&mut self, now: Timestamp, command: Command) -> Step {
        self.begin(now, matches!(command, Command::Tick));
        self.expire();
        let reply = self.apply(command);
        self.finish(reply)
    }

    /// The first step after [`Engine::restore`]: the waits whose calls are gone become kept places
    /// before anything expires, so that none of them is granted with nobody to tell.
    pub fn recover(&mut self, now: Timestamp, gone: &[crate::WaiterId]) -> Step {
        self.begin(now, false);
        for waiter in gone {
            self.suspend(*waiter);
        }
        self.expire();
        self.finish(Reply::Done)
    }

    /// Like [`Engine::recover`], but none of these places is kept past `until`.
    pub fn interrupt(&mut self, now: Timestamp, gone: &[WaiterId], until: Timestamp) -> Step {
        self.begin(now, false);
        for id in gone {
            self.suspend(*id);
            if let Some(place) = self.queue.get(*id).filter(|place| place.until > until) {
                let place = Waiter::clone(place);
                self.queue.put(Arc::new(Waiter { until, ..place }));
            }
        }
        self.recover(now, &[])
    }

    /// Whether another client that is connected holds something under this party's name.
    pub fn has_namesake(&self, party: &Party) -> bool {
        let mut seats = self.holdings.seats_of(&party.agent);
        seats.any(|seat| !self.acts_for(party, &seat.holder))
    }

    /// The steps that follow a tick at the same time share its pace.
    fn begin(&mut self, now: Timestamp, is_tick: bool) {
        if is_tick || now != self.now {
            self.pace = Pace::default();
        }
        self.now = now;
    }

    fn finish(&mut self, reply: Reply) -> Step {
        self.settle();
        while std::mem::take(&mut self.regrouped) {
            self.refuse_cycles(self.queue.iter().cloned().collect());
            self.settle();
        }
        // A lease that was rewritten may be past the time of its warning.
        self.review_leases();
        let mut changes = Vec::new();
        self.holdings.drain_changes(&mut changes);
        self.queue.drain_changes(&mut changes);
        self.sessions.drain_changes(&mut changes);
        Step {
            reply,
            answers: std::mem::take(&mut self.answers),
            events: std::mem::take(&mut self.events),
            changes,
            wake_at: self.wake_at(),
            work: std::mem::take(&mut self.work),
        }
    }

    fn apply(&mut self, command: Command) -> Reply {
        match command {
            Command::Claim { by, claim, wait } => return self.claim(&by, claim, wait),
            Command::Release { by, what } => return self.release(&by, what),
            Command::Renew { by } => return self.renew(&by),
            Command::Transfer {
                by,
                lease,
                to,
                origin,
            } => return self.transfer(&by, lease, to, origin),
            Command::Break { by, lease, reason } => return self.break_lease(by, lease, reason),
            Command::Tick => {}
            Command::Touch { by } => self.touch(&by, self.now),
            Command::Cancel { waiter } => self.dismiss(waiter, Reply::Cancelled),
            Command::Suspend { waiter } => self.suspend(waiter),
            Command::Attend(session) => {
                if self.sessions.attend(session.clone()) {
                    self.note_presence(|id| *id == *session.id);
                }
            }
            Command::ReportLapses { agent } => self.report_lapses_of(&agent),
            Command::Leave { session } => self.leave(&session),
        }
        Reply::Done
    }

    /// Whether `caller` may treat what `owner` holds as its own.
    pub fn acts_for(&self, caller: &Party, owner: &Party) -> bool {
        caller.agent == owner.agent
            && owner.session.as_ref().is_none_or(|session| {
                caller.session == owner.session || !self.sessions.is_present(session)
            })
    }

    /// The seats that `party` acts for.
    fn own_seats(&self, party: &Party) -> Vec<SeatId> {
        self.holdings
            .seats_of(&party.agent)
            .filter(|seat| self.acts_for(party, &seat.holder))
            .map(|seat| seat.id)
            .collect()
    }

    fn touch(&mut self, party: &Party, at: Timestamp) {
        for seat in self.own_seats(party) {
            self.holdings
                .update_seat(seat, |seat| seat.active_at = seat.active_at.max(at));
        }
    }

    /// Touches the party's seats, and takes over those of its departed clients, so that two
    /// clients cannot both resume one agent.
    fn take_seats(&mut self, party: &Party) {
        let now = self.now;
        for seat in self.own_seats(party) {
            let mut moved = false;
            self.holdings.update_seat(seat, |seat| {
                seat.active_at = seat.active_at.max(now);
                if party.session.is_some() && seat.holder.session.is_some() && seat.holder != *party
                {
                    seat.holder = party.clone();
                    moved = true;
                }
            });
            self.unsettled |= moved;
            self.regrouped |= moved;
        }
    }

    /// Notes that some clients have come or gone. Only namesakes of their agents see other owners now.
    fn note_presence(&mut self, has_moved: impl Fn(&str) -> bool) {
        let is_namesake = |waiter: &Arc<Waiter>| {
            let mut holders = self
                .holdings
                .seats_of(&waiter.party.agent)
                .map(|seat| &seat.holder);
            holders.any(|holder| {
                holder.session.as_deref().is_some_and(&has_moved) && *holder != waiter.party
            })
        };
        self.regrouped |= self.queue.iter().any(is_namesake);
        self.unsettled = true;
    }

    fn next_fence(&mut self) -> u64 {
        self.last_fence = self
            .last_fence
            .saturating_add(1)
            .max(self.now.saturating_mul(1_000));
        self.last_fence
    }

    /// Notes that these resources changed hands, in case a waiter wants one.
    fn disturb(&mut self, resources: &[Resource]) {
        if self.unsettled || self.queue.iter().len() == 0 {
            return;
        }
        let work = Work::of(DISTURB_STEPS * resources.len() as u64);
        let is_wanted = |resource| self.queue.overlapping(resource, &work).next().is_some();
        self.unsettled = resources.iter().any(is_wanted) || work.is_spent();
        self.work += work.spent();
    }
}
