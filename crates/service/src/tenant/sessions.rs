//! The dashboard's one-time codes, and the sessions that they are traded for.

use leasehold_api::admin::{CODE_MS, SESSION_MS};
use leasehold_api::key::{self, Identity};
use leasehold_api::{Outcome, Status, time};
use leasehold_core::Timestamp;

use super::{Answer, Desk, revoked};
use crate::Result;
use crate::sql::Param;

const CODES_MAX: u64 = 100;
/// One more ends the key's oldest.
const SESSIONS_PER_KEY: u64 = 100;

impl Desk<'_> {
    /// The code names its tenant under a MAC, so that a made-up one reaches no object.
    pub(super) fn create_code(&self, caller: &Identity) -> Answer {
        // The second session would outlive the first one's signing out.
        if caller.session.is_some() {
            return Ok(Outcome::failure(
                Status::Denied,
                "A code needs a key, not a dashboard's token.",
            ));
        }
        self.sql.execute(
            "DELETE FROM codes WHERE expires_at <= ? OR hash NOT IN (SELECT hash FROM codes ORDER BY expires_at DESC LIMIT ?)",
            &[self.now.into(), CODES_MAX.into()],
        )?;
        let code = key::seal(self.secret, &format!("{}.{}", self.tenant.id, self.random));
        let (hash, body) = (key::hash(&code), serde_json::to_string(caller)?);
        self.sql.execute(
            "INSERT INTO codes VALUES (?, ?, ?)",
            &[
                Param::Text(&hash),
                (self.now + CODE_MS).into(),
                Param::Text(&body),
            ],
        )?;
        Ok(Outcome::ok()
            .with("code", code)
            .with("expires_at", time::format(self.now + CODE_MS)))
    }

    /// The token is the same key with a session and an early expiry, so revoking the key ends it too.
    pub(super) fn redeem(&self, code: &str) -> Answer {
        let rows = self.sql.query(
            "DELETE FROM codes WHERE hash = ? AND expires_at > ? RETURNING body",
            &[Param::Text(&key::hash(code)), self.now.into()],
        )?;
        let Some(identity) = rows
            .first()
            .map(|row| row.json::<Identity>(0))
            .transpose()?
        else {
            return Ok(revoked().with(
                "message",
                "The code has been used or has expired. Run `leasehold dashboard` again.",
            ));
        };
        let expires_at = identity
            .expires_at
            .unwrap_or(Timestamp::MAX)
            .min(self.now + SESSION_MS);
        let id = Param::Text(&identity.id);
        self.sql.execute(
            "DELETE FROM sessions WHERE expires_at <= ?1
                OR hash IN (SELECT hash FROM sessions WHERE key = ?2 ORDER BY expires_at DESC LIMIT -1 OFFSET ?3)",
            &[self.now.into(), id, (SESSIONS_PER_KEY - 1).into()],
        )?;
        self.sql.execute(
            "INSERT INTO sessions VALUES (?, ?, ?)",
            &[Param::Text(&key::hash(self.random)), id, expires_at.into()],
        )?;
        let token = Identity {
            expires_at: Some(expires_at),
            session: Some(self.random.to_owned()),
            ..identity
        }
        .sign(self.secret);
        Ok(Outcome::ok()
            .with("token", token)
            .with("expires_at", time::format(expires_at)))
    }

    pub(super) fn has_session(&self, hash: &str) -> Result<bool> {
        Ok(!self
            .sql
            .query("SELECT 1 FROM sessions WHERE hash = ?", &[hash.into()])?
            .is_empty())
    }

    pub(super) fn end_session(&self, caller: &Identity) -> Answer {
        let Some(session) = &caller.session else {
            return Ok(Outcome::failure(
                Status::NotFound,
                "This is a key, not a dashboard's token. Revoke it to end it.",
            ));
        };
        self.sql
            .execute(
                "DELETE FROM sessions WHERE hash = ?",
                &[Param::Text(&key::hash(session))],
            )
            .map(|()| Outcome::ok())
    }
}
