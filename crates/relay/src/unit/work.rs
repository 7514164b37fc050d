//! Runs a command at most once, and only while its lease is live.

use std::sync::Arc;
use std::time::Duration;

use leasehold_api::Object;
use leasehold_api::devices::{
    Answer, Failure, Success, TOKEN_FREE, UI_START, Work, arguments, code, is_read,
};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::hold::is_token_refused;
use super::line::Line;
use super::{State, Unit};
use crate::bmahs::profile::{Profile, UI_STOP};
use crate::bmahs::wire::Reply;
use crate::bmahs::{screen, text, word};

/// Streams that one lease may leave open.
const STREAMS_MAX: usize = 64;

/// One piece of work on its way.
struct Job<'a> {
    unit: &'a Arc<Unit>,
    profile: &'a Profile,
    fence: Option<u64>,
    /// The command has been sent, and the device has not said that it refused the token.
    may_have_run: bool,
    /// The device's answer, kept here in case time runs out while tidying up.
    answer: Option<Answer>,
}

impl Unit {
    pub async fn work(
        self: &Arc<Self>,
        fence: Option<u64>,
        work: Work,
        image_bytes: usize,
    ) -> Answer {
        let asked = Instant::now();
        let profile = self
            .state()
            .profile
            .clone()
            .ok_or_else(|| self.offline("its hello has not been read"))?;
        let (work, _) = arguments::prepare(&profile.device, work)?;
        // The token-free actions pass `prepare` whether or not they are listed.
        if !self.hub.rules.allows(&self.id, work.action()) {
            return Err(Failure::new(
                code::DENIED,
                format!("the operator denies `{}` on {}", work.action(), self.id),
            ));
        }
        let over = self.permit(&self.state(), fence, work.action())?;
        let full = |_| {
            Failure::new(
                code::BUSY,
                format!("too many commands are waiting for {}", self.id),
            )
        };
        let _place = self.queue.try_acquire().map_err(full)?;

        let secs = profile.device.timeout_secs(work.action());
        let mut job = Job {
            unit: self,
            profile: &profile,
            fence,
            may_have_run: false,
            answer: None,
        };
        let has_lease_ended = tokio::select! {
            biased;
            outcome = job.run(work, image_bytes) => return job.answer.unwrap_or(outcome),
            () = over.cancelled() => true,
            () = sleep_until(asked + Duration::from_secs(secs)) => false,
        };
        let unknown = |why: String| Failure::new(code::UNKNOWN_OUTCOME, why);
        job.answer
            .unwrap_or(Err(match (job.may_have_run, has_lease_ended) {
                (true, true) => unknown(format!("the lease ended before {} replied", self.id)),
                (true, false) => unknown(format!("{} did not reply within {secs} s", self.id)),
                (false, true) => self.stale(fence.unwrap_or_default()),
                (false, false) => Failure::new(
                    code::BUSY,
                    format!(
                        "{} was busy for {secs} s; the command was not sent",
                        self.id
                    ),
                ),
            }))
    }

    /// Whether the action may run now. What it returns is cancelled when that stops being so.
    fn permit(
        &self,
        state: &State,
        fence: Option<u64>,
        action: &str,
    ) -> Result<CancellationToken, Failure> {
        match fence {
            Some(fence) => state
                .lease_under(fence)
                .map(|lease| lease.over.clone())
                .ok_or_else(|| self.stale(fence)),
            None if is_read(action) => Ok(CancellationToken::new()),
            None if state.live_lease().is_some() => Err(Failure::new(
                code::OCCUPIED,
                format!("{} is leased", self.id),
            )),
            None if state.is_exclusive() => Err(Failure::new(
                code::NO_TOKEN,
                format!("{} needs a lease", self.id),
            )),
            None => Ok(CancellationToken::new()),
        }
    }
}

impl Job<'_> {
    async fn run(&mut self, work: Work, image_bytes: usize) -> Answer {
        let mut line = self.unit.line_in_turn().await;
        match work {
            Work::Invoke { action, args } => {
                let mut reply = self.command(&mut line, &action, args).await?;
                if let (Ok(fields), true) = (&mut reply, TOKEN_FREE.contains(&action.as_str())) {
                    self.profile.withhold(fields);
                }
                self.answer_of(reply)
            }
            Work::Screenshot { max_width } => {
                self.screenshot(&mut line, max_width, image_bytes).await
            }
        }
    }

    fn answer_of(&self, reply: Reply) -> Answer {
        let fields = reply.map_err(|refusal| self.unit.failure(refusal))?;
        Ok(Success {
            fields: text::payload(self.unit.redact(fields)),
            ..Success::default()
        })
    }

    /// Sends the command with whatever token it needs.
    async fn command(
        &mut self,
        line: &mut Line,
        action: &str,
        args: Object,
    ) -> Result<Reply, Failure> {
        let unit = self.unit;
        line.open().await?;
        let (is_exclusive, token) = {
            let state = unit.state();
            (state.is_exclusive(), state.live_lease().and(state.token()))
        };
        if !is_exclusive || TOKEN_FREE.contains(&action) {
            return self.send(line, action, None, args).await;
        }
        if let Some(token) = &token {
            let reply = self.send(line, action, Some(token), args.clone()).await?;
            if !reply.as_ref().is_err_and(is_token_refused) {
                return Ok(reply);
            }
            self.may_have_run = false;
        }
        let control = unit.control.lock().await;
        unit.permit(&unit.state(), self.fence, action)?;
        if unit.state().live_lease().is_none() {
            return self.read_unleased(line, action, args).await;
        }
        // An extension may have replaced the token meanwhile.
        if unit.state().token().is_none_or(|now| Some(now) == token) {
            unit.renew_hold(line).await?;
        }
        drop(control);
        line.open().await?;
        let token = unit
            .state()
            .token()
            .ok_or_else(|| unit.stale(self.fence.unwrap_or_default()))?;
        self.send(line, action, Some(&token), args).await
    }

    /// Holds an exclusive device just long enough to read it. The caller has `control`.
    async fn read_unleased(
        &mut self,
        line: &mut Line,
        action: &str,
        args: Object,
    ) -> Result<Reply, Failure> {
        let unit = self.unit;
        let held = match unit.take_hold(line, Instant::now()).await {
            // Some devices let anyone read.
            Err(failure) if failure.code == code::OCCUPIED => Some(failure),
            taken => taken.map(|_| None)?,
        };
        line.open().await?;
        let token = unit.state().token();
        let reply = self.send(line, action, token.as_deref(), args).await?;
        if let Some(held) = held.filter(|_| reply.as_ref().is_err_and(is_token_refused)) {
            return Err(held);
        }
        self.answer = Some(self.answer_of(reply.clone()));
        // If this fails the release stays owed, and the device's task sees to it.
        let _ = unit.release_hold(line).await;
        Ok(reply)
    }

    /// The last check of the lease, and the only place where a command is sent.
    async fn send(
        &mut self,
        line: &mut Line,
        action: &str,
        token: Option<&str>,
        args: Object,
    ) -> Result<Reply, Failure> {
        let unit = self.unit;
        // Noted beforehand, because the stream may open though no reply comes.
        let stop = self
            .fence
            .and_then(|_| self.profile.stop_for(action, &args));
        let mut is_new_stop = false;
        {
            let mut state = unit.state();
            unit.permit(&state, self.fence, action)?;
            if let Some(stop) = stop.as_ref().filter(|stop| !state.stops.contains(stop)) {
                if state.stops.len() >= STREAMS_MAX {
                    return Err(Failure::new(
                        code::BUSY,
                        format!("this lease has too many streams open on {}", unit.id),
                    ));
                }
                state.stops.push(stop.clone());
                is_new_stop = true;
            }
            if let Some(hold) = state.hold.as_mut().filter(|_| token.is_some()) {
                hold.is_used = true;
            }
        }
        self.may_have_run = true;
        let reply = line.send(action, token, args.clone()).await?;

        let mut state = unit.state();
        if is_new_stop {
            state.stops.retain(|known| Some(known) != stop.as_ref());
        }
        let Ok(fields) = &reply else { return Ok(reply) };
        if stop.is_some() {
            let exact = self
                .profile
                .stop_for(action, &args.into_iter().chain(fields.clone()).collect());
            let exact = exact
                .filter(|exact| !state.stops.contains(exact) && state.stops.len() < STREAMS_MAX);
            state.stops.extend(exact);
        } else {
            state
                .stops
                .retain(|known| known.action != action || known.args != args);
        }
        // A device may replace the token in any reply, or be occupied by a command that had none.
        let echoed = word(fields, "token");
        if state.is_exclusive()
            && !TOKEN_FREE.contains(&action)
            && !state.tokens.iter().any(|known| known == echoed)
            && let Some(hold) = state.keep_token(echoed)
        {
            hold.is_used = true;
            drop(state);
            unit.store_soon();
        }
        Ok(reply)
    }

    async fn screenshot(
        &mut self,
        line: &mut Line,
        max_width: Option<u64>,
        image_bytes: usize,
    ) -> Answer {
        let unit = self.unit;
        let start = self.profile.device.operation(UI_START);
        let args = start
            .map(|start| screen::start_args(start, max_width))
            .unwrap_or_default();
        let control = line.open().await?;
        let started = self
            .command(line, UI_START, args)
            .await?
            .map_err(|refusal| unit.failure(refusal))?;
        let token = unit.state().token();
        let answer = match screen::address(word(&started, "ui"), control, self.profile.host) {
            Ok(address) => {
                screen::capture(address, token.as_deref().unwrap_or_default(), image_bytes).await
            }
            Err(failure) => Err(failure),
        };
        self.answer = Some(answer);
        // If this fails, the stream is closed when the lease ends.
        if line
            .ask(UI_STOP, token.as_deref(), Object::new())
            .await
            .is_ok()
        {
            unit.state().stops.retain(|stop| stop.action != UI_STOP);
        }
        self.answer.take().unwrap_or_else(|| Ok(Success::default()))
    }
}
