//! One-time codes and tickets, and the sessions that codes are traded for.

use leasehold_api::admin::{CODE_MS, SESSION_MS, SignInCode, SignedIn, SocketTicket};
use leasehold_api::key::{self, Identity};
use leasehold_api::{Empty, Status, time};
use leasehold_core::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{AdminRequest, Answer, Transaction, refuse};
use crate::Result;
use crate::admission::unauthorized;
use crate::sql::Param;

/// Making a code or a ticket drops all but this many of the tenant's earlier ones.
const CODES_KEPT: u64 = 100;
/// A session past this many ends the oldest of its key.
const SESSIONS_PER_KEY: u64 = 100;

/// What a row of `codes` is for. It is part of the hash, so a ticket never passes for a code.
#[derive(Clone, Copy)]
pub(super) enum Use {
    SignIn,
    Socket,
    Grant,
}

impl Use {
    fn hash(self, text: &str) -> String {
        match self {
            Self::SignIn => key::hash(text),
            Self::Socket => key::hash(&format!("ticket {text}")),
            Self::Grant => key::hash(&format!("grant {text}")),
        }
    }
}

impl Transaction<'_> {
    pub(super) fn create_code(&self, caller: &Identity) -> Answer<SignInCode> {
        // A session made from another would stay open after the first one signed out.
        if caller.session.is_some() {
            return refuse(
                Status::Denied,
                "A code needs a key, not a dashboard's token.",
            );
        }
        Ok(SignInCode {
            code: self.issue_once(Use::SignIn, caller)?,
            expires_at: time::format(self.now + CODE_MS),
        })
    }

    /// A browser can send a socket's credential only in a header that logs may keep.
    pub(super) fn create_ticket(&self, caller: &Identity) -> Answer<SocketTicket> {
        Ok(SocketTicket {
            ticket: self.issue_once(Use::Socket, caller)?,
            expires_at: time::format(self.now + CODE_MS),
        })
    }

    /// The socket's object then checks the key and its session, as it does for any caller.
    pub(super) fn redeem_ticket(&self, ticket: &str) -> Answer<Identity> {
        let message = "The ticket has been used or has expired. Get another from POST /v1/tickets.";
        Ok(self
            .take_once(Use::Socket, ticket)?
            .ok_or_else(|| unauthorized(message))?)
    }

    /// A new text that names its tenant under a MAC, so that a made-up one reaches no object.
    pub(super) fn new_code(&self) -> String {
        key::seal(
            self.secrets.current,
            &format!("{}.{}", self.tenant.id, self.random),
        )
    }

    pub(super) fn issue_once(&self, purpose: Use, body: &impl Serialize) -> Result<String> {
        self.sql.execute(
            "DELETE FROM codes WHERE expires_at <= ?
                OR hash NOT IN (SELECT hash FROM codes ORDER BY expires_at DESC LIMIT ?)",
            &[self.now.into(), CODES_KEPT.into()],
        )?;
        let text = self.new_code();
        self.sql.execute(
            "INSERT INTO codes VALUES (?, ?, ?)",
            &[
                Param::Text(&purpose.hash(&text)),
                (self.now + CODE_MS).into(),
                Param::Text(&serde_json::to_string(body)?),
            ],
        )?;
        Ok(text)
    }

    pub(super) fn take_once<T: DeserializeOwned>(
        &self,
        purpose: Use,
        text: &str,
    ) -> Result<Option<T>> {
        let rows = self.sql.query(
            "DELETE FROM codes WHERE hash = ? AND expires_at > ? RETURNING body",
            &[Param::Text(&purpose.hash(text)), self.now.into()],
        )?;
        rows.first().map(|row| row.json(0)).transpose()
    }

    /// The token is the code's own key with a session and an early expiry, so revoking the key
    /// ends the token too.
    pub(super) fn redeem(&self, code: &str) -> Answer<SignedIn> {
        let Some(identity) = self.take_once(Use::SignIn, code)? else {
            let message = "The code has been used or has expired. Run `leasehold dashboard` again.";
            return Err(unauthorized(message).into());
        };
        Ok(self.sign(&self.start_session(identity)?))
    }

    pub(super) fn create_token(&self, operator: &Identity) -> Answer<SignedIn> {
        Ok(self.sign(&self.start_session(operator.clone())?))
    }

    /// Whom this tenant's objects will take for the admin who asks. They do not know the operator.
    pub(super) fn admin_for(&self, request: &AdminRequest) -> Result<Identity> {
        let caller = request.caller.clone();
        if !request.is_operator || self.tenant.is_default() {
            return Ok(caller);
        }
        // These come every few seconds, and must not push out the session of a running backup.
        let id = "root-brief".to_owned();
        self.start_session(Identity {
            id,
            expires_at: Some(self.now + CODE_MS),
            ..caller
        })
    }

    fn start_session(&self, identity: Identity) -> Result<Identity> {
        let key_expires_at = identity.expires_at.unwrap_or(Timestamp::MAX);
        let expires_at = key_expires_at.min(self.now + SESSION_MS);
        self.store_session(&identity.id, expires_at)?;
        Ok(Identity {
            expires_at: Some(expires_at),
            session: Some(self.random.to_owned()),
            has_old_signature: false,
            ..identity
        })
    }

    fn sign(&self, session: &Identity) -> SignedIn {
        SignedIn {
            token: session.sign(self.secrets.current),
            expires_at: time::format(session.expires_at.unwrap_or_default()),
        }
    }

    fn store_session(&self, key_id: &str, expires_at: Timestamp) -> Result<()> {
        let key_id = Param::Text(key_id);
        self.sql.execute(
            "DELETE FROM sessions WHERE expires_at <= ?1 OR hash IN (
                SELECT hash FROM sessions WHERE key = ?2
                ORDER BY expires_at DESC LIMIT -1 OFFSET ?3)",
            &[self.now.into(), key_id, (SESSIONS_PER_KEY - 1).into()],
        )?;
        let hash = key::hash(self.random);
        self.sql.execute(
            "INSERT INTO sessions VALUES (?, ?, ?)",
            &[Param::Text(&hash), key_id, expires_at.into()],
        )
    }

    pub(super) fn has_session(&self, hash: &str) -> Result<bool> {
        let statement = "SELECT 1 FROM sessions WHERE hash = ?";
        Ok(!self.sql.query(statement, &[hash.into()])?.is_empty())
    }

    pub(super) fn end_session(&self, caller: &Identity) -> Answer<Empty> {
        let Some(session) = &caller.session else {
            let message = "This is a key, not a dashboard's token. Revoke it to end it.";
            return refuse(Status::NotFound, message);
        };
        self.sql.execute(
            "DELETE FROM sessions WHERE hash = ?",
            &[Param::Text(&key::hash(session))],
        )?;
        Ok(Empty {})
    }
}
