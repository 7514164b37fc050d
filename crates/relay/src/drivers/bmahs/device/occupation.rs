//! The relay's occupation of a device. Its token is kept for as long as a lease needs it.

use std::sync::Arc;
use std::time::Duration;

use leasehold_api::Object;
use leasehold_api::devices::uplink::EndCause;
use leasehold_api::devices::{Failure, Outsider, code, limits};
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::guard::ConnectionGuard;
use super::{BmahsDevice, State};
use crate::drivers::bmahs::protocol::connection::Connection;
use crate::drivers::bmahs::protocol::wire::Reply;
use crate::drivers::bmahs::protocol::{object, profile, seconds, word};

/// The occupation outlasts the lease, so that its token can still close streams at the deadline.
const GRACE_SECS: u64 = 5;
/// A device takes 9,999 to mean endless.
const TTL_SECS_MAX: u64 = 9_998;
const TOKEN_BYTES_MAX: usize = 1024;
const TOKENS_REMEMBERED: usize = 4;
const LATE_TOKEN_WAIT: Duration = Duration::from_secs(60);
/// After this many attempts, a stream that will not close no longer delays the release.
const STOP_ATTEMPTS_MAX: u32 = 3;

pub struct Occupation {
    pub token: String,
    since: Instant,
    /// When it ends by the device's own clock, if the device said.
    until: Option<u64>,
    /// This is set when the occupation may end before the lease does.
    pub renew_at: Option<Instant>,
    /// The token has been used since the last probe. On some devices that shortens the occupation.
    pub is_used: bool,
}

/// Whether the device refused the token, and so did not run the request.
pub fn is_token_refused(reply: &Reply) -> bool {
    reply
        .as_ref()
        .is_err_and(|refusal| matches!(word(refusal, "code"), "unauthorized" | code::OCCUPIED))
}

impl State {
    /// Starts an occupation under this token, unless the token is unusable.
    pub(super) fn keep_token(&mut self, token: &str) -> Option<&mut Occupation> {
        if token.is_empty() || token.len() > TOKEN_BYTES_MAX {
            return None;
        }
        if !self.knows_token(token) {
            self.recent_tokens.push_front(token.to_owned());
            self.recent_tokens.truncate(TOKENS_REMEMBERED);
        }
        Some(self.occupation.insert(Occupation {
            token: token.to_owned(),
            since: Instant::now(),
            until: None,
            renew_at: None,
            is_used: false,
        }))
    }

    pub(super) fn knows_token(&self, token: &str) -> bool {
        self.recent_tokens.iter().any(|known| known == token)
    }

    /// Whether the relay occupies the device, or may have streams open on it.
    pub(super) fn is_held(&self) -> bool {
        self.occupation.is_some() || !self.stops.is_empty() || self.has_unknown_streams
    }

    /// Asks for a renewal if `who` shows that the occupation was lost or shortened.
    pub(super) fn check_occupation(&mut self, holder: Option<&Outsider>) {
        let is_lost = holder.is_none() || self.outsider.is_some();
        let Some(occupation) = &mut self.occupation else {
            return;
        };
        let was_used = std::mem::take(&mut occupation.is_used);
        let is_shortened = match (holder, occupation.until) {
            (Some(holder), Some(granted)) if holder.until != 0 => {
                holder.until.saturating_add(1) < granted
            }
            _ => was_used,
        };
        if is_lost || is_shortened {
            occupation.renew_at = Some(Instant::now());
        }
    }

    /// Decides which streams this attempt at a release closes.
    fn plan_stops(&mut self) {
        if std::mem::take(&mut self.has_unknown_streams)
            && let Some(profile) = &self.profile
        {
            self.stops.extend(profile.all_stops());
        }
        self.stop_attempts += 1;
        // Without a token, a stop could occupy the device anew or close an outsider's stream.
        let lacks_token = self.is_exclusive() && self.occupation.is_none();
        if lacks_token || self.stop_attempts > STOP_ATTEMPTS_MAX {
            self.stops.clear();
        }
    }
}

impl BmahsDevice {
    /// Occupies the device until after `deadline`, and returns its reply.
    /// The caller holds the control lock.
    pub(super) async fn occupy(
        &self,
        connection: &mut ConnectionGuard,
        deadline: Instant,
    ) -> Result<Object, Failure> {
        let asked = Instant::now();
        let left = deadline.saturating_duration_since(asked).as_secs() + 1;
        let ttl = (left + GRACE_SECS).clamp(limits::TTL_SECS_MIN, TTL_SECS_MAX);
        let args = object(json!({"ttl": ttl}));
        let mut token = self.state().token();
        let mut reply = connection
            .ask("occupy", token.as_deref(), args.clone())
            .await?;
        if token.is_some() && is_token_refused(&reply) {
            token = None;
            self.state().occupation = None;
            reply = connection.ask("occupy", None, args).await?;
        }
        let is_taken = is_token_refused(&reply);
        let reply = match reply {
            Ok(reply) => reply,
            Err(refusal) if is_taken => {
                return Err(self.held_by_outsider(connection, refusal).await);
            }
            Err(refusal) => return Err(self.failure(refusal)),
        };
        let token = match word(&reply, "token") {
            "" => token.as_deref().unwrap_or_default(),
            given => given,
        };
        {
            let mut state = self.state();
            let Some(occupation) = state.keep_token(token) else {
                let problem = format!("{} gave no usable token", self.id());
                return Err(Failure::new("internal-error", problem));
            };
            occupation.until = seconds(&reply, "until").filter(|until| *until != 0);
            if let Some(granted) = granted_secs(&reply)
                && (1..ttl).contains(&granted)
            {
                occupation.renew_at = Some(asked + Duration::from_secs(granted) / 2);
            }
            state.outsider = None;
            self.publish(&mut state);
        }
        Ok(self.redact(reply))
    }

    /// Some devices tell a rival only `unauthorized`, so this asks `who` for the holder.
    async fn held_by_outsider(&self, connection: &mut ConnectionGuard, refusal: Object) -> Failure {
        let mut holder =
            profile::holder(&self.redact(refusal.clone())).filter(|named| !named.holder.is_empty());
        if holder.is_none()
            && let Ok(Ok(who)) = connection.ask("who", None, Object::new()).await
        {
            holder = profile::holder(&self.redact(who));
        }
        if holder.is_none() && word(&refusal, "code") != code::OCCUPIED {
            return self.failure(refusal);
        }
        let holder = holder.unwrap_or_default();
        let mut state = self.state();
        state.outsider = if holder.holder == self.agent {
            None
        } else {
            Some(holder.clone())
        };
        self.publish(&mut state);
        let problem = format!("{} is held outside Leasehold", self.id());
        Failure {
            outsider: Some(holder),
            ..Failure::new(code::OCCUPIED, problem)
        }
    }

    /// Occupies the device again for the live lease, and ends that lease if an outsider has the
    /// device. The caller holds the control lock.
    pub(super) async fn renew(&self, connection: &mut ConnectionGuard) -> Result<(), Failure> {
        let Some(lease) = self.slot.live() else {
            return Ok(());
        };
        let occupied = self.occupy(connection, lease.deadline).await;
        if matches!(&occupied, Err(failure) if failure.code == code::OCCUPIED) {
            self.slot.revoke(lease.fence, EndCause::Vanished);
        }
        self.store_soon();
        occupied?;
        Ok(())
    }

    /// Closes the streams, then releases the device. Whatever fails is left for the next attempt.
    /// The caller holds the control lock.
    pub(super) async fn vacate(&self, connection: &mut ConnectionGuard) -> Result<(), Failure> {
        connection.open().await?;
        self.state().plan_stops();
        let token = self.state().token();
        loop {
            let Some(stop) = self.state().stops.last().cloned() else {
                break;
            };
            // A refusal means that there is no such stream, which is as good as closing it.
            let _ = connection
                .ask(&stop.action, token.as_deref(), stop.args)
                .await?;
            self.state().stops.pop();
        }
        self.state().stop_attempts = 0;
        let Some(token) = token else {
            return Ok(());
        };
        let reply = connection
            .ask("release", Some(&token), Object::new())
            .await?;
        if let Err(refusal) = reply
            && word(&refusal, "code") == code::BUSY
        {
            return Err(self.failure(refusal));
        }
        let mut state = self.state();
        if state.token() == Some(token) {
            state.occupation = None;
        }
        Ok(())
    }

    /// An `occupy` that timed out may still succeed, and then only its token can free the device.
    pub(super) async fn await_late_token(
        self: Arc<Self>,
        mut connection: Connection,
        sent: Instant,
    ) {
        let Ok(Ok(Ok(reply))) = timeout(LATE_TOKEN_WAIT, connection.reply()).await else {
            return;
        };
        drop(connection);
        let _control = self.slot.control().await;
        {
            let mut state = self.state();
            let current = state.occupation.as_ref();
            if current.is_none_or(|occupation| occupation.since < sent) {
                state.keep_token(word(&reply, "token"));
            }
            state.next_probe = None;
        }
        self.store_soon();
        self.wake_watcher.notify_one();
    }
}

/// How long an occupation the device granted. Devices differ in what they call it.
fn granted_secs(reply: &Object) -> Option<u64> {
    ["lease", "lease_sec", "lease_security", "ttl"]
        .iter()
        .find_map(|name| seconds(reply, name))
}
