//! The sole use of a connection to the device, which is dialled when it is needed.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use leasehold_api::Object;
use leasehold_api::devices::{Failure, code};
use tokio::sync::OwnedMutexGuard;
use tokio::time::timeout;

use super::BmahsDevice;
use crate::drivers::bmahs::protocol::connection::Connection;
use crate::drivers::bmahs::protocol::profile::{self, Profile};
use crate::drivers::bmahs::protocol::wire::Reply;
use crate::drivers::bmahs::protocol::word;

/// How long lease traffic waits for the kept connection before it opens another.
const KEPT_WAIT: Duration = Duration::from_millis(200);
/// How long a device has to answer the relay's own requests.
const REPLY_WAIT: Duration = Duration::from_secs(3);

type KeptLock = OwnedMutexGuard<Option<Connection>>;

pub struct ConnectionGuard {
    device: Arc<BmahsDevice>,
    /// The kept connection is put back here on drop. A second connection has no lock, and closes.
    kept: Option<KeptLock>,
    connection: Option<Connection>,
}

impl BmahsDevice {
    fn guard(self: &Arc<Self>, mut kept: Option<KeptLock>) -> ConnectionGuard {
        ConnectionGuard {
            device: self.clone(),
            connection: kept.as_mut().and_then(|kept| kept.take()),
            kept,
        }
    }

    /// Waits for the kept connection, behind those who asked before.
    pub(super) async fn kept_connection(self: &Arc<Self>) -> ConnectionGuard {
        self.guard(Some(self.kept_connection.clone().lock_owned().await))
    }

    pub(super) fn kept_connection_if_free(self: &Arc<Self>) -> Option<ConnectionGuard> {
        let kept = self.kept_connection.clone().try_lock_owned().ok()?;
        Some(self.guard(Some(kept)))
    }

    /// The kept connection if it is soon free, or else a second one.
    pub(super) async fn any_connection(self: &Arc<Self>) -> ConnectionGuard {
        let kept = timeout(KEPT_WAIT, self.kept_connection.clone().lock_owned()).await;
        self.guard(kept.ok())
    }

    /// Takes over a connection that was opened to learn which device is at an address.
    pub async fn adopt(self: &Arc<Self>, mut connection: Connection, hello: Object) {
        let Ok(mut kept) = timeout(REPLY_WAIT, self.kept_connection()).await else {
            return;
        };
        if kept.is_open() || self.state().addresses.best() != Some(connection.address) {
            return;
        }
        self.take_hello(&mut connection, hello).await;
        kept.connection = Some(connection);
        self.probe_on(&mut kept).await;
    }

    async fn dial(&self) -> Result<Connection, Failure> {
        let mut problem = "it has no address".to_owned();
        let addresses = self.state().addresses.best_first();
        for address in addresses {
            match Connection::open(address).await {
                Ok((mut connection, hello)) if word(&hello, "id") == self.id() => {
                    self.take_hello(&mut connection, hello).await;
                    if connection.unanswered.is_none() {
                        return Ok(connection);
                    }
                    problem = "it does not answer".to_owned();
                }
                Ok(_) => {
                    problem = "another device has its address".to_owned();
                    self.state().addresses.remove(|known, _| known == address);
                }
                Err(found) => problem = found,
            }
            self.state().addresses.failed(address);
        }
        Err(self.slot.offline(&problem))
    }

    /// Updates the device's profile and status from a new connection's hello.
    async fn take_hello(&self, connection: &mut Connection, hello: Object) {
        let profile = self.read_profile(connection, hello).await;
        let mut state = self.state();
        if let Some(profile) = profile
            && state.profile.as_deref() != Some(&profile)
        {
            state.profile = Some(Arc::new(profile));
            self.hub().mark_changed(self.id());
        }
        state.addresses.answered(connection.address);
        state.online = !state.is_mute;
        self.publish(&mut state);
    }

    /// A terse hello needs a `describe` as well, so it is skipped while the profile is trusted.
    async fn read_profile(
        &self,
        connection: &mut Connection,
        mut hello: Object,
    ) -> Option<Profile> {
        let needs_profile = {
            let mut state = self.state();
            std::mem::take(&mut state.is_profile_in_doubt) || state.profile.is_none()
        };
        if profile::is_terse(&hello) {
            if !needs_profile {
                return None;
            }
            let describe = connection.call("describe", self.params(None, Object::new()));
            if let Ok(Ok(Ok(description))) = timeout(REPLY_WAIT, describe).await {
                hello.extend(description);
            }
        }
        let hello = self.redact(hello);
        Some(Profile::read(self.id(), &hello, self.hub().rules()))
    }

    fn params(&self, token: Option<&str>, mut args: Object) -> Object {
        args.insert("agent".to_owned(), self.agent.as_str().into());
        if let Some(token) = token {
            args.insert("token".to_owned(), token.into());
        }
        args
    }
}

impl ConnectionGuard {
    pub fn is_kept(&self) -> bool {
        self.kept.is_some()
    }

    /// Whether it has a sound connection to the device's best address. Any other is closed.
    pub fn is_open(&mut self) -> bool {
        let best = self.device.state().addresses.best();
        if let Some(connection) = &mut self.connection
            && Some(connection.address) == best
            && connection.is_usable()
        {
            return true;
        }
        self.close();
        false
    }

    /// Dials if it must, and returns the device's address. It fails with `offline`.
    pub async fn open(&mut self) -> Result<SocketAddr, Failure> {
        if self.is_open()
            && let Some(connection) = &self.connection
        {
            return Ok(connection.address);
        }
        let dialled = self.device.dial().await;
        // A healthy device may refuse a second connection, so only the kept one counts.
        if dialled.is_err() && self.is_kept() {
            let mut state = self.device.state();
            state.online = false;
            self.device.publish(&mut state);
        }
        Ok(self.connection.insert(dialled?).address)
    }

    /// Sends on the connection that [`Self::open`] has just checked. It fails with
    /// `unknown-outcome`.
    pub async fn send(
        &mut self,
        action: &str,
        token: Option<&str>,
        args: Object,
    ) -> Result<Reply, Failure> {
        let device = &self.device;
        let Some(connection) = &mut self.connection else {
            return Err(device.slot.offline("it has no connection"));
        };
        let reply = connection.call(action, device.params(token, args)).await;
        let reply = reply.map_err(|problem| {
            let problem = format!("{} gave no reply: {problem}", device.id());
            Failure::new(code::UNKNOWN_OUTCOME, problem)
        })?;
        let mut state = device.state();
        state.addresses.answered(connection.address);
        if !state.online {
            state.online = true;
            state.is_mute = false;
            device.publish(&mut state);
        }
        Ok(reply)
    }

    /// Sends one of the relay's own requests. They are safe to repeat, so any failure is `offline`.
    pub async fn ask(
        &mut self,
        action: &str,
        token: Option<&str>,
        args: Object,
    ) -> Result<Reply, Failure> {
        self.open().await?;
        let Ok(reply) = timeout(REPLY_WAIT, self.send(action, token, args)).await else {
            let secs = REPLY_WAIT.as_secs();
            let problem = format!("it did not answer `{action}` in {secs} s");
            return Err(self.device.slot.offline(&problem));
        };
        reply.map_err(|failure| Failure::new(code::OFFLINE, failure.error))
    }

    pub fn close(&mut self) {
        if let Some(connection) = self.connection.take()
            && let Some(request) = &connection.unanswered
            && request.action == "occupy"
        {
            let sent = request.sent;
            let late_token = self.device.clone().await_late_token(connection, sent);
            self.device.hub().spawn(late_token);
        }
    }
}

impl Drop for ConnectionGuard {
    fn drop(&mut self) {
        if let Some(kept) = &mut self.kept
            && let Some(connection) = &self.connection
            && connection.unanswered.is_none()
        {
            **kept = self.connection.take();
        } else {
            self.close();
        }
    }
}
