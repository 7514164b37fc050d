//! Calls that wait for a task or a message. Like a claim's, each wait is a row, so the object can
//! hibernate under it.

use std::collections::BTreeMap;
use std::sync::Arc;

use leasehold_api::board::{Waiting, limits};
use leasehold_api::limits::TTL_SECS_DEFAULT;
use leasehold_api::outcome::quoted;
use leasehold_api::{Invalid, Outcome, Status};
use leasehold_board::{Delivery, Pick};
use leasehold_core::{
    self as engine, Claim, Command, Mode, Party, Renewal, Reply, Text, Timestamp, Waiter,
};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::calls::Route;
use crate::sql::{Param, Sql};
use crate::tools::{ClaimOptions, cancelled};
use crate::turn::Turn;

const WOKEN: &str = "The wait ended early because you have a message. Call again to go on waiting.";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Wait {
    /// `None` for a caller with no name, which never waits.
    party: Option<Party>,
    pub route: Route,
    what: Waiting,
    /// Where a lease that comes with a task is from.
    origin: String,
    /// A restart has cut its line. It keeps its place and deadline for the call to be sent again.
    #[serde(skip)]
    is_detached: bool,
    /// No task was ready when it last looked, so no lease that ends can help it.
    #[serde(skip)]
    found_none: bool,
}

impl Wait {
    pub fn new(party: Option<Party>, route: Route, what: Waiting, origin: String) -> Self {
        Self {
            party,
            route,
            what,
            origin,
            is_detached: false,
            found_none: false,
        }
    }

    fn agent(&self) -> &str {
        self.party.as_ref().map_or("", |party| &party.agent)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Waits {
    /// In order of arrival.
    waits: BTreeMap<u64, Wait>,
    wake_at: Option<Timestamp>,
    /// A lease has ended, which may free a task's paths.
    pub leases_ended: bool,
}

impl Waits {
    pub fn load(sql: &dyn Sql) -> Result<Self> {
        let rows = sql.query("SELECT id, body FROM board_waits", &[])?;
        let waits = rows
            .iter()
            .map(|row| Ok((row.number(0)?, row.json(1)?)))
            .collect::<Result<_>>()?;
        let mut waits = Self {
            waits,
            ..Self::default()
        };
        waits.reschedule();
        Ok(waits)
    }

    pub fn wake_at(&self) -> Option<Timestamp> {
        self.wake_at
    }

    pub fn weight(&self) -> usize {
        1_000 * self.waits.len()
    }

    /// The wait of the call with this request key.
    pub fn of_call(&self, agent: &str, request_id: &str) -> Option<(u64, &Wait)> {
        let is_it = |wait: &Wait| {
            wait.agent() == agent
                && wait
                    .route
                    .key
                    .as_ref()
                    .is_some_and(|(id, _)| id == request_id)
        };
        self.waits
            .iter()
            .find(|(_, wait)| is_it(wait))
            .map(|(id, wait)| (*id, wait))
    }

    pub fn detach(&mut self, is_gone: impl Fn(&str) -> bool) {
        self.waits
            .values_mut()
            .for_each(|wait| wait.is_detached = is_gone(&wait.route.line));
    }

    /// Their calls get no outcome, so a client that comes back can send them again.
    pub fn drop_line(&mut self, sql: &dyn Sql, line: &str) -> Result<()> {
        let ids: Vec<u64> = self
            .waits
            .iter()
            .filter(|(_, wait)| wait.route.line == line)
            .map(|(id, _)| *id)
            .collect();
        ids.into_iter()
            .try_for_each(|id| self.remove(sql, id).map(drop))
    }

    fn put(&mut self, sql: &dyn Sql, id: u64, wait: Wait) -> Result<()> {
        let body = serde_json::to_string(&wait)?;
        sql.execute(
            "INSERT OR REPLACE INTO board_waits VALUES (?, ?)",
            &[id.into(), Param::Text(&body)],
        )?;
        self.waits.insert(id, wait);
        self.reschedule();
        Ok(())
    }

    fn remove(&mut self, sql: &dyn Sql, id: u64) -> Result<Option<Wait>> {
        sql.execute("DELETE FROM board_waits WHERE id = ?", &[id.into()])?;
        let wait = self.waits.remove(&id);
        self.reschedule();
        Ok(wait)
    }

    fn reschedule(&mut self) {
        self.wake_at = self.waits.values().map(|wait| wait.route.until).min();
    }
}

impl Turn<'_> {
    /// Answers the call now if it can be, and stores it if not.
    pub(super) fn begin_wait(&mut self, mut wait: Wait) -> Result<()> {
        let request_id = wait.route.key.as_ref().map(|(id, _)| id);
        let earlier = request_id.and_then(|id| self.state.waits.of_call(wait.agent(), id));
        let earlier = earlier.map(|(id, earlier)| (id, earlier.route.clone()));
        if let Some((id, route)) = &earlier {
            wait.route.until = wait.route.until.min(route.until);
            self.supersede(route, &wait.route)?;
            self.state.waits.remove(self.sql, *id)?;
        }
        if self.try_answer(&mut wait)? {
            return Ok(());
        }
        let waits = &mut self.state.waits;
        if waits.waits.len() >= limits::WAITS {
            let message = format!(
                "{} calls wait on this board already; try again later.",
                limits::WAITS
            );
            return self.deliver(
                &wait.route,
                wait.party.as_ref(),
                Outcome::failure(Status::Unavailable, message),
            );
        }
        let id = earlier.map_or_else(
            || waits.waits.keys().next_back().map_or(1, |last| last + 1),
            |(id, _)| id,
        );
        waits.put(self.sql, id, wait)
    }

    /// Returns whether the call has been answered.
    fn try_answer(&mut self, wait: &mut Wait) -> Result<bool> {
        let me: Text = wait.agent().into();
        let is_over = wait.route.until <= self.now || me.is_empty();
        let has_mail = !is_over && self.clerk(|clerk| clerk.has_mail(&me))?;
        let (outcome, mark) = match (&wait.what, &wait.party) {
            (Waiting::Pull { claim, orphan_ms }, Some(party)) => {
                let pick = self.clerk(|clerk| clerk.pick_task(&me))?;
                wait.found_none = pick.is_none();
                let outcome = match pick.filter(|pick| is_over || !pick.is_leased()) {
                    Some(pick) => {
                        self.take_task(party, pick, claim.then_some(&*wait.origin), *orphan_ms)?
                    }
                    None if is_over => self.clerk(|clerk| Ok(clerk.no_task()))?,
                    None if has_mail && !wait.route.quiet => Outcome::failure(Status::None, WOKEN),
                    None => return Ok(false),
                };
                (self.record(&wait.route, &me, outcome, Vec::new())?, None)
            }
            _ if !is_over && !has_mail => return Ok(false),
            (Waiting::ListMessages(filter), _) => {
                self.clerk(|clerk| clerk.list_messages(&me, filter))?
            }
            (
                Waiting::ReadMessages {
                    include_read,
                    limit,
                },
                Some(_),
            ) => {
                let Delivery { outcome, mark } = self.clerk(|clerk| match include_read {
                    true => clerk.read_latest(&me, *limit),
                    false => clerk.read_unread(&me, *limit),
                })?;
                (outcome, Some(mark))
            }
            (_, None) => (
                Invalid::new("agent", "is required here; give your name").into(),
                None,
            ),
        };
        let outcome = outcome.with_some("note", wait.route.options.note.as_deref());
        self.deliver_with(&wait.route, wait.party.as_ref(), outcome, mark)
            .map(|()| true)
    }

    /// With `lease_from`, the task and a lease on its paths are taken together, or neither is.
    fn take_task(
        &mut self,
        party: &Party,
        pick: Pick,
        lease_from: Option<&str>,
        orphan_ms: u64,
    ) -> Result<Outcome> {
        let (mut outcome, resources) = (Outcome::ok(), pick.paths());
        if let Some(origin) = lease_from.filter(|_| !resources.is_empty()) {
            let claim = Claim {
                resources,
                mode: Mode::Exclusive,
                reason: pick
                    .title()
                    .chars()
                    .take(limits::TITLE_CHARS)
                    .collect::<String>()
                    .into(),
                ttl_ms: TTL_SECS_DEFAULT * 1_000,
                keep_ttl: true,
                renewal: Renewal::Activity,
                origin: origin.into(),
            };
            let reply = self.step(Command::Claim {
                by: party.clone(),
                claim,
                wait: engine::Wait::default(),
            })?;
            outcome = self.claim_result(
                party,
                origin,
                &reply,
                &ClaimOptions {
                    brief: true,
                    note: None,
                },
            )?;
            if !matches!(reply, Reply::Granted(_)) {
                let message = format!(
                    "The task {} was not taken. {}",
                    quoted(pick.title()),
                    outcome.message()
                );
                return Ok(outcome.with("message", message));
            }
        }
        self.clerk(|clerk| clerk.start_task(outcome, &party.agent, pick, orphan_ms))
    }

    /// Ends the waits that can end now. It costs nothing while nothing has happened on the board.
    pub fn settle_board(&mut self) -> Result<()> {
        while self.state.freeze.is_none() {
            if self.state.board.wake_at().is_some_and(|at| at <= self.now) {
                self.recover_orphans()?;
            }
            let stirred = self.state.board.take_stirred();
            let leases_ended = std::mem::take(&mut self.state.waits.leases_ended);
            let is_due = self.state.waits.wake_at.is_some_and(|at| at <= self.now);
            if !(stirred.mail || stirred.tasks || leases_ended || is_due) {
                break;
            }
            let mut none_ready = false;
            for id in Vec::from_iter(self.state.waits.waits.keys().copied()) {
                let Some(wait) = self.state.waits.waits.get_mut(&id) else {
                    continue;
                };
                wait.found_none = none_ready || (wait.found_none && !stirred.tasks);
                let may_pull = matches!(wait.what, Waiting::Pull { .. })
                    && !wait.found_none
                    && (stirred.tasks || leases_ended);
                let is_over = wait.route.until <= self.now;
                if wait.is_detached {
                    is_over
                        .then(|| self.state.waits.remove(self.sql, id))
                        .transpose()?;
                } else if is_over || may_pull || stirred.mail {
                    let mut wait = wait.clone();
                    if !(is_over || may_pull || self.clerk(|clerk| clerk.has_mail(wait.agent()))?) {
                        continue;
                    }
                    let is_answered = self.try_answer(&mut wait)?;
                    none_ready |= wait.found_none;
                    self.end_or_keep(id, wait, is_answered)?;
                }
            }
            if stirred.mail {
                Vec::from_iter(self.state.engine.waiters().cloned())
                    .iter()
                    .try_for_each(|waiter| self.wake_for_mail(waiter))?;
            }
        }
        Ok(())
    }

    fn end_or_keep(&mut self, id: u64, wait: Wait, is_answered: bool) -> Result<()> {
        if !is_answered {
            self.state.waits.waits.insert(id, wait);
            return Ok(());
        }
        self.state.waits.remove(self.sql, id)?;
        wait.party
            .map_or(Ok(()), |by| self.step(Command::Touch { by }).map(drop))
    }

    /// An agent that waits is not silent.
    fn recover_orphans(&mut self) -> Result<()> {
        let on_board = self
            .state
            .waits
            .waits
            .values()
            .filter(|wait| !wait.is_detached)
            .filter_map(|wait| wait.party.as_ref());
        let in_queue = self
            .state
            .engine
            .waiters()
            .filter(|waiter| !waiter.kept)
            .map(|waiter| &waiter.party);
        let waiting: Vec<Text> = on_board
            .chain(in_queue)
            .map(|party| party.agent.clone())
            .collect();
        self.clerk(|clerk| {
            waiting
                .iter()
                .try_for_each(|agent| clerk.note_activity(agent))?;
            clerk.recover_orphans()
        })
    }

    /// Ends a claim's call if its agent has mail. The claim keeps its place, as with `keep_place`.
    pub fn wake_for_mail(&mut self, waiter: &Arc<Waiter>) -> Result<()> {
        let is_waiting = |turn: &Self| {
            turn.state
                .engine
                .waiters_of(&waiter.party.agent)
                .any(|now| now.id == waiter.id && !now.kept)
        };
        if !self.clerk(|clerk| clerk.has_mail(&waiter.party.agent))? || !is_waiting(self) {
            return Ok(());
        }
        let mut route = Route::of(waiter)?;
        if route.quiet {
            return Ok(());
        }
        self.step(Command::Suspend { waiter: waiter.id })?;
        let wait = engine::Wait {
            duration_ms: 0,
            keep_place: true,
            ticket: waiter.ticket.clone(),
            route: waiter.route.clone(),
        };
        let reply = self.step(Command::Claim {
            by: waiter.party.clone(),
            claim: waiter.claim.clone(),
            wait,
        })?;
        route.options.note = matches!(reply, Reply::Refused(_)).then(|| WOKEN.to_owned());
        self.conclude(&route, &waiter.party, &waiter.claim.origin, reply)
    }

    /// Answers the waits that `is_meant` takes with `cancelled`.
    pub fn cancel_waits(&mut self, is_meant: impl Fn(u64) -> bool) -> Result<()> {
        for id in Vec::from_iter(
            self.state
                .waits
                .waits
                .keys()
                .copied()
                .filter(|id| is_meant(*id)),
        ) {
            if let Some(wait) = self.state.waits.remove(self.sql, id)? {
                self.deliver(&wait.route, None, cancelled())?;
            }
        }
        Ok(())
    }
}
