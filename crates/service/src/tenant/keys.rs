//! A tenant's keys. Only the hash of each key's nonce is stored, so storage gives no key away.

use leasehold_api::admin::{IssuedKey, KeyList, KeyRow, NewKey, PROJECTS_PER_KEY};
use leasehold_api::key::{self, Identity};
use leasehold_api::{Invalid, Status, names, time};
use leasehold_core::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Answer, DAY_MS, Transaction, over_quota, plain_name, refuse};
use crate::Result;
use crate::admission::KeyDigest;
use crate::sql::Param;

/// A revoked key stays listed this long.
const REVOKED_KEPT_MS: u64 = 30 * DAY_MS;
/// The names of the default tenant's keys that are signed without being stored.
const BUILT_IN: [&str; 3] = ["root", "local", "relay"];
/// A key carries the names of its projects, and must still fit in a header.
const PROJECT_BYTES_MAX: usize = 2_048;
/// The `revoked_at` of a key that is live.
const NOT_REVOKED: Timestamp = 0;

#[derive(Serialize, Deserialize)]
struct StoredKey {
    /// It has no nonce.
    identity: Identity,
    created_at: Timestamp,
}

impl StoredKey {
    fn into_row(self, revoked_at: Timestamp) -> KeyRow {
        KeyRow {
            id: self.identity.id,
            name: self.identity.name,
            role: self.identity.role,
            projects: self.identity.projects,
            created_at: time::format(self.created_at),
            expires_at: self.identity.expires_at.map(time::format),
            revoked_at: (revoked_at != NOT_REVOKED).then(|| time::format(revoked_at)),
        }
    }
}

impl Transaction<'_> {
    pub(super) fn is_live(&self, key: &KeyDigest) -> Result<bool> {
        if let Some(session) = &key.session
            && !self.has_session(session)?
        {
            return Ok(false);
        }
        let Some(hash) = &key.hash else {
            return Ok(self.tenant.is_default());
        };
        let rows = self.sql.query(
            "SELECT 1 FROM keys WHERE id = ? AND hash = ? AND revoked_at = 0",
            &[Param::Text(&key.id), Param::Text(hash)],
        )?;
        Ok(!rows.is_empty())
    }

    pub(super) fn create_key(&self, new: &NewKey) -> Answer<IssuedKey> {
        let identity = self.new_identity(new)?;
        self.retire_expired()?;
        self.sql.execute(
            "DELETE FROM keys WHERE revoked_at BETWEEN 1 AND ?",
            &[self.now.saturating_sub(REVOKED_KEPT_MS).into()],
        )?;
        self.check_room_for_key(&identity.name)?;
        self.issue(StoredKey {
            identity,
            created_at: self.now,
        })
    }

    pub(super) fn rotate_key(&self, typed: &str) -> Answer<IssuedKey> {
        self.retire_expired()?;
        let id = self.key_id(typed)?;
        let statement = "SELECT body FROM keys WHERE id = ? AND revoked_at = 0";
        match self.sql.query(statement, &[Param::Text(&id)])?.first() {
            Some(row) => self.issue(row.json(0)?),
            None => no_such_key(),
        }
    }

    pub(super) fn revoke_key(&self, typed: &str) -> Answer<KeyRow> {
        let id = self.key_id(typed)?;
        self.sql.execute(
            "UPDATE keys SET revoked_at = ? WHERE id = ? AND revoked_at = 0",
            &[self.now.into(), Param::Text(&id)],
        )?;
        let statement = "SELECT body, revoked_at FROM keys WHERE id = ?";
        match self.sql.query(statement, &[Param::Text(&id)])?.first() {
            Some(row) => Ok(row.json::<StoredKey>(0)?.into_row(row.number(1)?)),
            None => no_such_key(),
        }
    }

    pub(super) fn list_keys(&self) -> Answer<KeyList> {
        let statement = "SELECT body, revoked_at FROM keys ORDER BY revoked_at, name LIMIT 5000";
        let mut keys = Vec::new();
        for row in self.sql.query(statement, &[])? {
            keys.push(row.json::<StoredKey>(0)?.into_row(row.number(1)?));
        }
        Ok(KeyList { keys })
    }

    fn new_identity(&self, new: &NewKey) -> Answer<Identity> {
        let projects = project_names(new.projects.as_deref().unwrap_or_default())?;
        let expires_at = match new.expires_in_days.map(u64::try_from) {
            None => None,
            Some(Ok(days @ 1..=3_650)) => Some(self.now + days * DAY_MS),
            Some(_) => return Err(Invalid::new("expires_in_days", "must be from 1 to 3650").into()),
        };
        let hash = key::hash(self.random);
        let digits: String = hash.chars().take(key::ID_DIGITS).collect();
        Ok(Identity {
            tenant: self.tenant.id.clone(),
            // The tenant is part of the id, so that the id alone is enough to revoke the key.
            id: format!("{}-{digits}", self.tenant.id),
            name: plain_name(&new.name)?,
            role: new.role,
            projects,
            expires_at,
            nonce: None,
            session: None,
        })
    }

    /// Refuses a name that is taken, or a key past the quota.
    fn check_room_for_key(&self, name: &str) -> Answer<()> {
        let counts = self.sql.query(
            "SELECT count(*), coalesce(sum(name = ?), 0) FROM keys WHERE revoked_at = 0",
            &[Param::Text(name)],
        )?;
        let count = |column| counts.first().map_or(Ok(0), |row| row.number(column));
        let live = count(0)?;
        let namesakes = count(1)?;
        if namesakes > 0 || (self.tenant.is_default() && BUILT_IN.contains(&name)) {
            let message = format!(
                "A key is named {name} already. Choose another name, or rotate or revoke that one."
            );
            return refuse(Status::Conflict, message);
        }
        let quota = self.settings.quotas.keys;
        if quota > 0 && live >= quota {
            return Err(over_quota("keys", quota, "Revoke one").into());
        }
        Ok(())
    }

    /// An expired key frees its name and its place in the quota, as a revoked one does.
    fn retire_expired(&self) -> Result<()> {
        self.sql.execute(
            "UPDATE keys SET revoked_at = body ->> '$.identity.expires_at'
                WHERE revoked_at = 0 AND body ->> '$.identity.expires_at' <= ?",
            &[self.now.into()],
        )
    }

    /// Gives the key a new nonce, which ends any earlier text of it.
    fn issue(&self, stored: StoredKey) -> Answer<IssuedKey> {
        self.sql.execute(
            "INSERT OR REPLACE INTO keys VALUES (?, ?, 0, ?, ?)",
            &[
                Param::Text(&stored.identity.id),
                Param::Text(&stored.identity.name),
                Param::Text(&key::hash(self.random)),
                Param::Text(&serde_json::to_string(&stored)?),
            ],
        )?;
        let identity = Identity {
            nonce: Some(self.random.to_owned()),
            ..stored.identity.clone()
        };
        Ok(IssuedKey {
            details: stored.into_row(NOT_REVOKED),
            key: identity.sign(self.secret),
        })
    }

    /// A key is given by its id, or by its name while it is live.
    fn key_id(&self, typed: &str) -> Answer<String> {
        let rows = self.sql.query(
            "SELECT id FROM keys WHERE id = ?1 OR (name = ?1 AND revoked_at = 0)
                ORDER BY id = ?1 DESC",
            &[Param::Text(&typed.trim().to_ascii_lowercase())],
        )?;
        match rows.first() {
            Some(row) => Ok(row.text(0)?.to_owned()),
            None => no_such_key(),
        }
    }
}

/// The projects that a new key is limited to, in their stored form.
fn project_names(typed: &[String]) -> Answer<Vec<String>> {
    let mut projects = Vec::new();
    for name in typed {
        match names::project(name) {
            Ok(project) => projects.push(project),
            Err(invalid) => return Err(Invalid::new("projects", invalid.problem).into()),
        }
    }
    let bytes: usize = projects.iter().map(String::len).sum();
    if projects.len() > PROJECTS_PER_KEY || bytes > PROJECT_BYTES_MAX {
        let problem = format!("takes at most {PROJECTS_PER_KEY} names, of 2,048 bytes in all");
        return Err(Invalid::new("projects", problem).into());
    }
    Ok(projects)
}

fn no_such_key<T>() -> Answer<T> {
    refuse(
        Status::NotFound,
        "This tenant has no such key, or it has ended. `leasehold admin key list` shows them.",
    )
}
