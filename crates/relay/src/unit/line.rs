//! A turn on a connection to the device, dialled when needed.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use leasehold_api::Object;
use leasehold_api::devices::{Failure, code};
use tokio::sync::OwnedMutexGuard;
use tokio::time::timeout;

use super::Unit;
use crate::bmahs::connection::Connection;
use crate::bmahs::profile::{self, Profile};
use crate::bmahs::wire::Reply;
use crate::bmahs::word;

/// How long lease traffic waits for the kept connection before it opens another.
const PATIENCE: Duration = Duration::from_millis(200);
/// How long a device has to answer the relay's own requests.
pub const PROMPT: Duration = Duration::from_secs(3);

pub struct Line {
    unit: Arc<Unit>,
    /// Where the kept connection goes back to. A second connection has no place, and is closed.
    place: Option<OwnedMutexGuard<Option<Connection>>>,
    connection: Option<Connection>,
}

impl Unit {
    fn on(self: &Arc<Self>, mut place: Option<OwnedMutexGuard<Option<Connection>>>) -> Line {
        Line {
            unit: self.clone(),
            connection: place.as_mut().and_then(|place| place.take()),
            place,
        }
    }

    /// The kept connection, after those who asked before.
    pub(super) async fn line_in_turn(self: &Arc<Self>) -> Line {
        self.on(Some(self.line.clone().lock_owned().await))
    }

    pub(super) fn line_if_free(self: &Arc<Self>) -> Option<Line> {
        Some(self.on(Some(self.line.clone().try_lock_owned().ok()?)))
    }

    /// The kept connection if it is soon free, or else a second one.
    pub(super) async fn line_now(self: &Arc<Self>) -> Line {
        self.on(timeout(PATIENCE, self.line.clone().lock_owned()).await.ok())
    }

    /// Takes over a connection that was opened to learn who is at an address.
    pub async fn adopt(self: &Arc<Self>, mut connection: Connection, hello: Object) {
        let Ok(mut line) = timeout(PROMPT, self.line_in_turn()).await else {
            return;
        };
        if line.is_open() || self.state().addresses.in_order().first() != Some(&connection.address)
        {
            return;
        }
        self.greet(&mut connection, hello).await;
        line.connection = Some(connection);
        self.probe_on(&mut line).await;
    }

    async fn dial(&self) -> Result<Connection, Failure> {
        let mut problem = "it has no address".to_owned();
        let addresses = self.state().addresses.in_order();
        for address in addresses {
            match Connection::open(address).await {
                Ok((mut connection, hello)) if word(&hello, "id") == self.id => {
                    self.greet(&mut connection, hello).await;
                    if connection.pending.is_none() {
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
        Err(self.offline(&problem))
    }

    /// Takes in a new connection's hello.
    async fn greet(&self, connection: &mut Connection, mut hello: Object) {
        let is_terse = profile::is_terse(&hello);
        let is_wanted = {
            let mut state = self.state();
            std::mem::take(&mut state.is_profile_in_doubt) || state.profile.is_none() || !is_terse
        };
        if is_wanted
            && is_terse
            && let Ok(Ok(Ok(more))) = timeout(
                PROMPT,
                connection.call("describe", self.params(None, Object::new())),
            )
            .await
        {
            hello.extend(more);
        }
        let profile =
            is_wanted.then(|| Profile::read(&self.id, &self.redact(hello), &self.hub.rules));
        let mut state = self.state();
        if let Some(profile) = profile.filter(|profile| state.profile.as_deref() != Some(profile)) {
            state.profile = Some(Arc::new(profile));
            self.hub.mark_changed(&self.id);
        }
        state.addresses.answered(connection.address);
        state.online = !state.is_mute;
        self.publish(&mut state);
    }

    fn params(&self, token: Option<&str>, mut args: Object) -> Object {
        args.insert("agent".to_owned(), self.hub.agent.as_str().into());
        args.extend(token.map(|token| ("token".to_owned(), token.into())));
        args
    }
}

impl Line {
    pub fn is_kept(&self) -> bool {
        self.place.is_some()
    }

    /// Whether it has a sound connection to the device's best address. Any other is closed.
    pub fn is_open(&mut self) -> bool {
        let best = self.unit.state().addresses.in_order().first().copied();
        let is_open = self
            .connection
            .as_mut()
            .is_some_and(|open| Some(open.address) == best && open.is_usable());
        if !is_open {
            self.close();
        }
        is_open
    }

    /// Fails with `offline`.
    pub async fn open(&mut self) -> Result<SocketAddr, Failure> {
        if !self.is_open() {
            let dialled = self.unit.dial().await;
            // A device may refuse a second connection and be well.
            if dialled.is_err() && self.is_kept() {
                let mut state = self.unit.state();
                state.online = false;
                self.unit.publish(&mut state);
            }
            self.connection = Some(dialled?);
        }
        self.connection
            .as_ref()
            .map(|open| open.address)
            .ok_or_else(|| self.unit.offline("it has no connection"))
    }

    /// Sends on the connection that [`Self::open`] has just checked. Fails with `unknown-outcome`.
    pub async fn send(
        &mut self,
        action: &str,
        token: Option<&str>,
        args: Object,
    ) -> Result<Reply, Failure> {
        let unit = &self.unit;
        let connection = self
            .connection
            .as_mut()
            .ok_or_else(|| unit.offline("it has no connection"))?;
        let reply = connection.call(action, unit.params(token, args)).await;
        let reply = reply.map_err(|problem| {
            Failure::new(
                code::UNKNOWN_OUTCOME,
                format!("{} gave no reply: {problem}", unit.id),
            )
        })?;
        let mut state = unit.state();
        state.addresses.answered(connection.address);
        if !state.online {
            (state.online, state.is_mute) = (true, false);
            unit.publish(&mut state);
        }
        Ok(reply)
    }

    /// One of the relay's own requests. None of them is a command, so any failure is `offline`.
    pub async fn ask(
        &mut self,
        action: &str,
        token: Option<&str>,
        args: Object,
    ) -> Result<Reply, Failure> {
        self.open().await?;
        match timeout(PROMPT, self.send(action, token, args)).await {
            Ok(reply) => reply.map_err(|failure| Failure::new(code::OFFLINE, failure.error)),
            Err(_) => Err(self.unit.offline(&format!(
                "it did not answer `{action}` in {} s",
                PROMPT.as_secs()
            ))),
        }
    }

    pub fn close(&mut self) {
        let Some(connection) = self.connection.take() else {
            return;
        };
        if connection
            .pending
            .as_ref()
            .is_some_and(|pending| pending.action == "occupy")
        {
            self.unit
                .hub
                .spawn(self.unit.clone().await_late_token(connection));
        }
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        match &mut self.place {
            Some(place)
                if self
                    .connection
                    .as_ref()
                    .is_some_and(|open| open.pending.is_none()) =>
            {
                **place = self.connection.take();
            }
            _ => self.close(),
        }
    }
}
