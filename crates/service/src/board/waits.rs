//! Calls that wait for a task or a message. Each is a row, so that the object can hibernate
//! under it.

use std::collections::BTreeMap;

use leasehold_api::board::{MessageFilter, PullInput, ReadInput, limits};
use leasehold_api::limits::TTL_SECS_DEFAULT;
use leasehold_api::outcome::Cause;
use leasehold_api::text::quoted;
use leasehold_api::{Invalid, Outcome, Status, Tool};
use leasehold_board::NextTask;
use leasehold_core::{self as engine, Claim, Command, Mode, Party, Renewal, Timestamp};
use serde::{Deserialize, Serialize};

use super::BoardFeature;
use crate::kernel::{Answer, Call, Parked, ResultOptions, Route, Turn, Which};
use crate::sql::{Param, Sql};
use crate::{Result, leases};

pub(super) const WOKEN_BY_MAIL: &str =
    "The wait ended early because you have a message. Call again to go on waiting.";

/// A row of `board_waits`. Its field names are stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Wait {
    /// `None` for a caller with no name, which never waits.
    pub party: Option<Party>,
    pub route: Route,
    pub what: Awaited,
    /// Where the call is from, for a lease that comes with a task.
    origin: String,
    /// Its line has been cut. It keeps its place and deadline for the call to be sent again.
    #[serde(skip)]
    pub is_cut: bool,
    /// No task was ready when it last looked, so no lease that ends can help it.
    #[serde(skip)]
    pub found_no_task: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Awaited {
    Pull(PullInput),
    ListMessages(MessageFilter),
    ReadMessages(ReadInput),
}

impl Wait {
    pub fn agent(&self) -> &str {
        self.party.as_ref().map_or("", |party| &party.agent)
    }

    fn answer(&self, outcome: Outcome) -> Answer {
        Answer::new(self.route.clone(), self.party.clone(), outcome)
    }

    /// An answer that shows mail by itself, up to `mark`.
    fn answer_with_mail(&self, outcome: Outcome, mark: u64) -> Answer {
        let mut answer = self.answer(outcome);
        answer.shows_mail = true;
        answer.mark.mail = mark;
        answer
    }
}

#[derive(Debug, Default)]
pub(super) struct Waits {
    /// The ids are in order of arrival.
    by_id: BTreeMap<u64, Wait>,
    wake_at: Option<Timestamp>,
}

impl Waits {
    pub fn load(sql: &dyn Sql) -> Result<Self> {
        let mut waits = Self::default();
        for row in sql.query("SELECT id, body FROM board_waits", &[])? {
            waits.by_id.insert(row.number(0)?, row.json(1)?);
        }
        waits.reschedule();
        Ok(waits)
    }

    pub fn wake_at(&self) -> Option<Timestamp> {
        self.wake_at
    }

    pub fn weight(&self) -> usize {
        1_000 * self.by_id.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, &Wait)> {
        self.by_id.iter().map(|(id, wait)| (*id, wait))
    }

    pub fn get_mut(&mut self, id: u64) -> Option<&mut Wait> {
        self.by_id.get_mut(&id)
    }

    pub fn parked(&self, which: Which<'_>) -> Vec<Parked> {
        let mut parked = Vec::new();
        for (id, wait) in self.iter() {
            if wait
                .party
                .as_ref()
                .is_some_and(|party| which.matches(party, &wait.route))
            {
                parked.push(Parked {
                    id,
                    route: wait.route.clone(),
                    is_awaited: !wait.is_cut,
                });
            }
        }
        parked
    }

    pub fn cut(&mut self, id: u64) {
        if let Some(wait) = self.get_mut(id) {
            wait.is_cut = true;
        }
    }

    fn next_id(&self) -> u64 {
        self.by_id.keys().next_back().map_or(1, |last| last + 1)
    }

    fn put(&mut self, sql: &dyn Sql, id: u64, wait: Wait) -> Result<()> {
        let body = serde_json::to_string(&wait)?;
        sql.execute(
            "INSERT OR REPLACE INTO board_waits VALUES (?, ?)",
            &[id.into(), Param::Text(&body)],
        )?;
        self.by_id.insert(id, wait);
        self.reschedule();
        Ok(())
    }

    pub fn remove(&mut self, sql: &dyn Sql, id: u64) -> Result<Option<Wait>> {
        sql.execute("DELETE FROM board_waits WHERE id = ?", &[id.into()])?;
        let wait = self.by_id.remove(&id);
        self.reschedule();
        Ok(wait)
    }

    fn reschedule(&mut self) {
        self.wake_at = self.by_id.values().map(|wait| wait.route.until).min();
    }
}

impl BoardFeature {
    /// Serves a tool that may wait. The call is answered now if it can be, and parked if not.
    pub(super) fn wait<T: Tool>(
        &mut self,
        turn: &mut Turn<'_>,
        call: Call,
        awaited: impl FnOnce(T::Input) -> Awaited,
    ) -> Result<()> {
        let (caller, input) = call.open::<T>()?;
        caller.touch(turn)?;
        if let Some(earlier) = caller.resumes {
            self.waits.remove(turn.sql, earlier)?;
        }
        let mut wait = Wait {
            party: caller.named().cloned(),
            route: caller.route,
            what: awaited(input),
            origin: caller.origin.stored(),
            is_cut: false,
            found_no_task: false,
        };
        if let Some(answer) = self.try_answer(turn, &mut wait)? {
            turn.answer(answer);
            return Ok(());
        }
        let limit = limits::WAITS;
        if self.waits.by_id.len() >= limit {
            let message = format!("{limit} calls wait on this board already; try again later.");
            turn.answer(wait.answer(Outcome::failure(Status::Unavailable, message)));
            return Ok(());
        }
        let id = caller.resumes.unwrap_or_else(|| self.waits.next_id());
        self.waits.put(turn.sql, id, wait)
    }

    /// The call's answer, or `None` if it goes on waiting.
    pub(super) fn try_answer(
        &mut self,
        turn: &mut Turn<'_>,
        wait: &mut Wait,
    ) -> Result<Option<Answer>> {
        let is_over = wait.route.until <= turn.now || wait.party.is_none();
        let mut board = self.board(turn);
        let has_mail = !is_over && board.has_mail(wait.agent())?;
        let mut answer = match (&wait.what, &wait.party) {
            (Awaited::Pull(input), Some(party)) => {
                let next = board.next_task(&party.agent)?;
                wait.found_no_task = next.is_none();
                let answer = match next {
                    Some(next) if is_over || !next.is_leased() => {
                        self.take_task(turn, wait, party, next, *input)?
                    }
                    _ if is_over => wait.answer(board.no_task()),
                    _ if has_mail && !wait.route.quiet => {
                        wait.answer(Outcome::failure(Status::None, WOKEN_BY_MAIL))
                    }
                    _ => return Ok(None),
                };
                // The kernel keeps a grant for a retry itself, once the features have added to it.
                if answer.grant.is_none() {
                    turn.record(&wait.route, &party.agent, &answer.outcome)?;
                }
                answer
            }
            _ if !is_over && !has_mail => return Ok(None),
            (Awaited::ListMessages(filter), _) => {
                match board.list_messages(wait.agent(), filter)? {
                    (page, Some(mark)) => wait.answer_with_mail(Outcome::of(&page), mark),
                    (page, None) => wait.answer(Outcome::of(&page)),
                }
            }
            (Awaited::ReadMessages(input), Some(party)) => {
                let read = if input.include_read {
                    board.read_latest(&party.agent, input.limit)?
                } else {
                    board.read_unread(&party.agent, input.limit)?
                };
                wait.answer_with_mail(Outcome::of(&read.reply), read.mark)
            }
            (_, None) => {
                wait.answer(Invalid::new("agent", "is required here; give your name").into())
            }
        };
        answer.outcome = answer.outcome.and_note(wait.route.options.note.clone());
        Ok(Some(answer))
    }

    /// With `claim`, the task and a lease on its paths are taken together, or neither is.
    fn take_task(
        &mut self,
        turn: &mut Turn<'_>,
        wait: &Wait,
        party: &Party,
        next: NextTask,
        input: PullInput,
    ) -> Result<Answer> {
        let mut answer = wait.answer(Outcome::ok());
        if input.claim && !next.paths().is_empty() {
            answer = claim_paths(turn, wait, party, &next)?;
        }
        if answer.outcome.is_ok() {
            let started = self
                .board(turn)
                .start_task(&party.agent, next, input.orphan_ms)?;
            answer.outcome.add(&started);
        } else {
            let title = quoted(next.title());
            let message = format!(
                "The task {title} was not taken. {}",
                answer.outcome.message()
            );
            answer.outcome = answer.outcome.replace(&Cause {
                message: Some(message),
                ..Cause::default()
            });
        }
        Ok(answer)
    }
}

fn claim_paths(turn: &mut Turn<'_>, wait: &Wait, party: &Party, next: &NextTask) -> Result<Answer> {
    let reason: String = next.title().chars().take(limits::TITLE_CHARS).collect();
    let claim = Claim {
        resources: next.paths(),
        mode: Mode::Exclusive,
        reason: reason.into(),
        ttl_ms: TTL_SECS_DEFAULT * 1_000,
        keep_ttl: true,
        renewal: Renewal::Activity,
        origin: wait.origin.as_str().into(),
        zone: "".into(),
        choices: Vec::new(),
    };
    let reply = turn.step(Command::Claim {
        by: party.clone(),
        claim,
        wait: engine::Wait::default(),
    })?;
    let route = Route {
        options: ResultOptions {
            brief: true,
            ..ResultOptions::default()
        },
        ..wait.route.clone()
    };
    Ok(leases::claim_answer(
        turn,
        route,
        party,
        &wait.origin,
        reply,
    ))
}
