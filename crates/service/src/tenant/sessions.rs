//! The dashboard's one-time codes, and the sessions that they are traded for.

use leasehold_api::admin::{CODE_MS, SESSION_MS, SignInCode, SignedIn};
use leasehold_api::key::{self, Identity};
use leasehold_api::{Empty, Status, time};
use leasehold_core::Timestamp;

use super::{Answer, Transaction, refuse};
use crate::Result;
use crate::admission::unauthorized;
use crate::sql::Param;

/// Making a code drops all but this many of the tenant's earlier ones.
const CODES_KEPT: u64 = 100;
/// A session past this many ends the oldest of its key.
const SESSIONS_PER_KEY: u64 = 100;

impl Transaction<'_> {
    /// The code names its tenant under a MAC, so that a made-up one reaches no object.
    pub(super) fn create_code(&self, caller: &Identity) -> Answer<SignInCode> {
        // A session made from another would stay open after the first one signed out.
        if caller.session.is_some() {
            return refuse(
                Status::Denied,
                "A code needs a key, not a dashboard's token.",
            );
        }
        self.sql.execute(
            "DELETE FROM codes WHERE expires_at <= ?
                OR hash NOT IN (SELECT hash FROM codes ORDER BY expires_at DESC LIMIT ?)",
            &[self.now.into(), CODES_KEPT.into()],
        )?;
        let code = key::seal(self.secret, &format!("{}.{}", self.tenant.id, self.random));
        let expires_at = self.now + CODE_MS;
        self.sql.execute(
            "INSERT INTO codes VALUES (?, ?, ?)",
            &[
                Param::Text(&key::hash(&code)),
                expires_at.into(),
                Param::Text(&serde_json::to_string(caller)?),
            ],
        )?;
        Ok(SignInCode {
            code,
            expires_at: time::format(expires_at),
        })
    }

    /// The token is the code's own key with a session and an early expiry, so revoking the key
    /// ends the token too.
    pub(super) fn redeem(&self, code: &str) -> Answer<SignedIn> {
        let rows = self.sql.query(
            "DELETE FROM codes WHERE hash = ? AND expires_at > ? RETURNING body",
            &[Param::Text(&key::hash(code)), self.now.into()],
        )?;
        let Some(row) = rows.first() else {
            let message = "The code has been used or has expired. Run `leasehold dashboard` again.";
            return Err(unauthorized(message).into());
        };
        let mut identity: Identity = row.json(0)?;
        let key_expires_at = identity.expires_at.unwrap_or(Timestamp::MAX);
        let expires_at = key_expires_at.min(self.now + SESSION_MS);
        self.store_session(&identity.id, expires_at)?;
        identity.expires_at = Some(expires_at);
        identity.session = Some(self.random.to_owned());
        Ok(SignedIn {
            token: identity.sign(self.secret),
            expires_at: time::format(expires_at),
        })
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
