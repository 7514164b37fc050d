//! The relay's occupancy of a device: its token, kept for as long as a lease needs it and no longer.

use std::sync::Arc;
use std::time::Duration;

use leasehold_api::Object;
use leasehold_api::devices::uplink::EndCause;
use leasehold_api::devices::{Failure, Outsider, code, limits};
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::line::Line;
use super::{State, Unit};
use crate::bmahs::connection::Connection;
use crate::bmahs::{object, profile, seconds, word};

/// The device's own lease outlasts ours, so that the token still closes streams at the deadline.
const GRACE_SECS: u64 = 5;
/// One more means endless.
const TTL_SECS_MAX: u64 = 9_998;
const TOKEN_BYTES: usize = 1024;
const TOKENS_REMEMBERED: usize = 4;
const LATE_TOKEN: Duration = Duration::from_secs(60);
/// After this many, a stream that the device will not close no longer holds up its release.
const STOP_TRIES: u32 = 3;

pub struct Hold {
    pub token: String,
    taken: Instant,
    /// When it ends by the device's own clock, if the device said.
    until: Option<u64>,
    /// Set when the device's lease may end before ours.
    pub renew_at: Option<Instant>,
    /// The token has been used since the last look, which on some devices shortens the lease.
    pub is_used: bool,
}

/// Whether the device refused the token, and so did not run the request.
pub fn is_token_refused(refusal: &Object) -> bool {
    matches!(word(refusal, "code"), "unauthorized" | code::OCCUPIED)
}

impl State {
    pub(super) fn keep_token(&mut self, token: &str) -> Option<&mut Hold> {
        if token.is_empty() || token.len() > TOKEN_BYTES {
            return None;
        }
        if !self.tokens.iter().any(|known| known == token) {
            self.tokens.push_front(token.to_owned());
            self.tokens.truncate(TOKENS_REMEMBERED);
        }
        let hold = Hold {
            token: token.to_owned(),
            taken: Instant::now(),
            until: None,
            renew_at: None,
            is_used: false,
        };
        Some(self.hold.insert(hold))
    }

    /// Whether the device is still held, or has streams open, for a lease that is over.
    pub(super) fn owes_release(&self) -> bool {
        self.live_lease().is_none()
            && (self.hold.is_some() || !self.stops.is_empty() || self.has_unknown_streams)
    }

    /// Compares the hold with what `who` said.
    pub(super) fn check_hold(&mut self, holder: Option<&Outsider>) {
        let is_lost = holder.is_none() || self.outsider.is_some();
        let Some(hold) = &mut self.hold else { return };
        let is_used = std::mem::take(&mut hold.is_used);
        let is_short = match (
            holder
                .map(|holder| holder.until)
                .filter(|until| *until != 0),
            hold.until,
        ) {
            (Some(now), Some(granted)) => now + 1 < granted,
            _ => is_used,
        };
        if is_lost || is_short {
            hold.renew_at = Some(Instant::now());
        }
    }
}

impl Unit {
    /// Occupies the device until past `deadline`, and returns its reply. The caller has `control`.
    pub(super) async fn take_hold(
        &self,
        line: &mut Line,
        deadline: Instant,
    ) -> Result<Object, Failure> {
        let asked = Instant::now();
        let left = deadline.saturating_duration_since(asked).as_secs() + 1;
        let ttl = (left + GRACE_SECS).clamp(limits::TTL_SECS_MIN, TTL_SECS_MAX);
        let args = object(json!({"ttl": ttl}));
        let mut token = self.state().token();
        let mut reply = line.ask("occupy", token.as_deref(), args.clone()).await?;
        if token.is_some() && reply.as_ref().is_err_and(is_token_refused) {
            (token, self.state().hold) = (None, None);
            reply = line.ask("occupy", None, args).await?;
        }
        let reply = match reply {
            Ok(reply) => reply,
            Err(refusal) if is_token_refused(&refusal) => {
                return Err(self.held_by_outsider(line, refusal).await);
            }
            Err(refusal) => return Err(self.failure(refusal)),
        };
        {
            let mut state = self.state();
            let given = Some(word(&reply, "token"))
                .filter(|given| !given.is_empty())
                .or(token.as_deref());
            let hold = state.keep_token(given.unwrap_or_default()).ok_or_else(|| {
                Failure::new(
                    "internal-error",
                    format!("{} gave no usable token", self.id),
                )
            })?;
            let granted = ["lease", "lease_sec", "lease_security", "ttl"]
                .iter()
                .find_map(|name| seconds(&reply, name));
            hold.until = seconds(&reply, "until").filter(|until| *until != 0);
            hold.renew_at = granted
                .filter(|secs| (1..ttl).contains(secs))
                .map(|secs| asked + Duration::from_secs(secs) / 2);
            state.outsider = None;
            self.publish(&mut state);
        }
        Ok(self.redact(reply))
    }

    /// Some devices tell a rival only `unauthorized`, so `who` supplies the holder.
    pub(super) async fn held_by_outsider(&self, line: &mut Line, refusal: Object) -> Failure {
        let mut holder =
            profile::holder(&self.redact(refusal.clone())).filter(|named| !named.holder.is_empty());
        if holder.is_none()
            && let Ok(Ok(who)) = line.ask("who", None, Object::new()).await
        {
            holder = profile::holder(&self.redact(who));
        }
        if holder.is_none() && word(&refusal, "code") != code::OCCUPIED {
            return self.failure(refusal);
        }
        let outsider = holder.unwrap_or_default();
        let mut state = self.state();
        state.outsider =
            Some(outsider.clone()).filter(|outsider| outsider.holder != self.hub.agent);
        self.publish(&mut state);
        let held = Failure::new(
            code::OCCUPIED,
            format!("{} is held outside Leasehold", self.id),
        );
        Failure {
            outsider: Some(outsider),
            ..held
        }
    }

    /// Occupies the device again for the live lease, which ends if an outsider has it. The caller has `control`.
    pub(super) async fn renew_hold(self: &Arc<Self>, line: &mut Line) -> Result<(), Failure> {
        let lease = self
            .state()
            .live_lease()
            .map(|lease| (lease.fence, lease.deadline));
        let Some((fence, deadline)) = lease else {
            return Ok(());
        };
        let taken = self.take_hold(line, deadline).await;
        if taken
            .as_ref()
            .is_err_and(|failure| failure.code == code::OCCUPIED)
        {
            self.revoke(fence, EndCause::Vanished);
        }
        self.store_soon();
        taken.map(drop)
    }

    /// Closes the streams, then releases the device. What fails stays owed. The caller has `control`.
    pub(super) async fn release_hold(&self, line: &mut Line) -> Result<(), Failure> {
        line.open().await?;
        let token = {
            let mut state = self.state();
            if std::mem::take(&mut state.has_unknown_streams) {
                let all = state
                    .profile
                    .as_ref()
                    .map(|profile| profile.all_stops())
                    .unwrap_or_default();
                state.stops.extend(all);
            }
            state.failed_stops += 1;
            // Without a token, a stop could occupy the device anew or close an outsider's stream.
            if state.failed_stops > STOP_TRIES || (state.is_exclusive() && state.hold.is_none()) {
                state.stops.clear();
            }
            state.token()
        };
        while let Some(stop) = { self.state().stops.last().cloned() } {
            // A refusal means that there is no such stream.
            let _ = line.ask(&stop.action, token.as_deref(), stop.args).await?;
            self.state().stops.pop();
        }
        self.state().failed_stops = 0;
        if let Some(token) = token {
            let reply = line.ask("release", Some(&token), Object::new()).await?;
            match reply {
                Err(refusal) if word(&refusal, "code") == code::BUSY => {
                    return Err(self.failure(refusal));
                }
                _ => drop(self.state().hold.take_if(|hold| hold.token == token)),
            }
        }
        Ok(())
    }

    /// An `occupy` that was given up on may still succeed, and only its token can free the device.
    pub(super) async fn await_late_token(self: Arc<Self>, mut connection: Connection) {
        let Some(sent) = connection.pending.as_ref().map(|pending| pending.sent) else {
            return;
        };
        let Ok(Ok(Ok(reply))) = timeout(LATE_TOKEN, connection.reply()).await else {
            return;
        };
        drop(connection);
        let _control = self.control.lock().await;
        {
            let mut state = self.state();
            if state.hold.as_ref().is_none_or(|hold| hold.taken < sent) {
                state.keep_token(word(&reply, "token"));
            }
            state.next_probe = None;
        }
        self.store_soon();
        self.attention.notify_one();
    }
}
