//! Sends a command with the token that it needs, and notes the streams that it opens or closes.

use std::sync::Arc;

use leasehold_api::Object;
use leasehold_api::devices::{Answer, Failure, Success, TOKEN_FREE, UI_START, Work, code};

use super::BmahsDevice;
use super::guard::ConnectionGuard;
use super::occupation::is_token_refused;
use crate::driver::Command;
use crate::drivers::bmahs::protocol::profile::{Profile, StreamStop, UI_STOP};
use crate::drivers::bmahs::protocol::wire::{self, Reply};
use crate::drivers::bmahs::protocol::{screen, word};

/// How many streams one lease may leave open.
const STREAMS_MAX: usize = 64;

/// One action on its way to the device.
struct Call<'a> {
    device: &'a BmahsDevice,
    profile: &'a Profile,
    connection: ConnectionGuard,
    command: &'a mut Command,
    action: String,
}

pub async fn run(device: Arc<BmahsDevice>, work: Work, command: &mut Command) -> Answer {
    let profile = device.profile()?;
    let mut call = Call {
        device: &device,
        profile: &profile,
        connection: device.kept_connection().await,
        command,
        action: work.action().to_owned(),
    };
    match work {
        Work::Invoke { args, .. } => call.invoke(args).await,
        Work::Screenshot { max_width } => call.screenshot(max_width).await,
    }
}

impl Call<'_> {
    fn is_token_free(&self) -> bool {
        TOKEN_FREE.contains(&self.action.as_str())
    }

    async fn invoke(&mut self, args: Object) -> Answer {
        let mut reply = self.send_with_token(args).await?;
        if self.is_token_free()
            && let Ok(description) = &mut reply
        {
            self.profile.withhold(description);
        }
        self.answer_of(reply)
    }

    async fn screenshot(&mut self, max_width: Option<u64>) -> Answer {
        let device = self.device;
        let args = match self.profile.device.operation(UI_START) {
            Some(start) => screen::start_args(start, max_width),
            None => Object::new(),
        };
        let control = self.connection.open().await?;
        let started = self.send_with_token(args).await?;
        let started = started.map_err(|refusal| device.failure(refusal))?;
        let token = device.state().token();
        let token = token.as_deref();
        let bytes_max = self.command.image_bytes_max();
        let answer = match screen::address(word(&started, "ui"), control, self.profile.host) {
            Ok(address) => screen::capture(address, token.unwrap_or_default(), bytes_max).await,
            Err(failure) => Err(failure),
        };
        self.command.keep_answer(answer);
        // If this fails, the kept answer stands and the stream is closed when the lease ends.
        let _ = self.connection.ask(UI_STOP, token, Object::new()).await?;
        device.state().stops.retain(|stop| stop.action != UI_STOP);
        // The caller gets the kept answer in place of this one, which saves copying the image.
        Ok(Success::default())
    }

    fn answer_of(&self, reply: Reply) -> Answer {
        let fields = reply.map_err(|refusal| self.device.failure(refusal))?;
        Ok(Success {
            fields: wire::without_envelope(self.device.redact(fields)),
            ..Success::default()
        })
    }

    /// If the device refuses the token, this occupies it again and sends once more.
    async fn send_with_token(&mut self, args: Object) -> Result<Reply, Failure> {
        let device = self.device;
        self.connection.open().await?;
        if !device.state().is_exclusive() || self.is_token_free() {
            return self.send(None, args).await;
        }
        let mut tried = None;
        if device.slot.live().is_some() {
            tried = device.state().token();
        }
        if let Some(token) = &tried {
            let reply = self.send(Some(token), args.clone()).await?;
            if !is_token_refused(&reply) {
                return Ok(reply);
            }
            self.command.mark_not_run();
        }

        let control = device.slot.control().await;
        self.command.check(device.state().occupancy())?;
        if device.slot.live().is_none() {
            return self.read_without_lease(args).await;
        }
        // An extension of the lease may have brought a new token meanwhile.
        let current = device.state().token();
        if current.is_none() || current == tried {
            device.renew(&mut self.connection).await?;
        }
        drop(control);
        self.connection.open().await?;
        let token = device.state().token().ok_or_else(|| self.command.stale())?;
        self.send(Some(&token), args).await
    }

    /// Occupies an exclusive device for one read. The caller holds the control lock.
    async fn read_without_lease(&mut self, args: Object) -> Result<Reply, Failure> {
        let device = self.device;
        let now = tokio::time::Instant::now();
        let held_by_outsider = match device.occupy(&mut self.connection, now).await {
            Ok(_) => None,
            // Some devices let anyone read, so the read is still tried.
            Err(failure) if failure.code == code::OCCUPIED => Some(failure),
            Err(failure) => return Err(failure),
        };
        self.connection.open().await?;
        let token = device.state().token();
        let reply = self.send(token.as_deref(), args).await?;
        if let Some(failure) = held_by_outsider
            && is_token_refused(&reply)
        {
            return Err(failure);
        }
        self.command.keep_answer(self.answer_of(reply.clone()));
        // If this fails, the watching task tries again.
        let _ = device.vacate(&mut self.connection).await;
        Ok(reply)
    }

    /// This is the only place where a command is sent.
    async fn send(&mut self, token: Option<&str>, args: Object) -> Result<Reply, Failure> {
        let mut stop = None;
        if self.command.is_leased() {
            stop = self.profile.stop_for(&self.action, &args);
        }
        let is_new_stop = self.start(stop.as_ref(), token.is_some())?;
        let reply = self
            .connection
            .send(&self.action, token, args.clone())
            .await?;

        // One lock covers both changes, so that a release never misses an open stream.
        let mut state = self.device.state();
        if is_new_stop {
            state.stops.retain(|known| Some(known) != stop.as_ref());
        }
        let Ok(fields) = &reply else { return Ok(reply) };
        if stop.is_some() {
            // The reply may name the stream, so the stop is worked out again with its fields.
            let known = args.into_iter().chain(fields.clone()).collect();
            if let Some(exact) = self.profile.stop_for(&self.action, &known)
                && !state.stops.contains(&exact)
                && state.stops.len() < STREAMS_MAX
            {
                state.stops.push(exact);
            }
        } else {
            // The holder may have closed a stream itself.
            let is_this_call = |stop: &StreamStop| stop.action == self.action && stop.args == args;
            state.stops.retain(|stop| !is_this_call(stop));
        }
        // A device may replace the token in any reply, or be occupied by a command that had none.
        let echoed = word(fields, "token");
        if state.is_exclusive()
            && !self.is_token_free()
            && !state.knows_token(echoed)
            && let Some(occupation) = state.keep_token(echoed)
        {
            occupation.is_used = true;
            drop(state);
            self.device.store_soon();
        }
        Ok(reply)
    }

    /// Checks the lease a last time, and notes `stop` now, because a stream may open even if no
    /// reply comes. Returns whether `stop` is new.
    fn start(&mut self, stop: Option<&StreamStop>, uses_token: bool) -> Result<bool, Failure> {
        let mut state = self.device.state();
        self.command.start(state.occupancy())?;
        let new_stop = stop.filter(|stop| !state.stops.contains(stop));
        if let Some(stop) = new_stop {
            if state.stops.len() >= STREAMS_MAX {
                let id = self.device.id();
                let problem = format!("this lease has too many streams open on {id}");
                return Err(Failure::new(code::BUSY, problem));
            }
            state.stops.push(stop.clone());
        }
        if uses_token && let Some(occupation) = &mut state.occupation {
            occupation.is_used = true;
        }
        Ok(new_stop.is_some())
    }
}
