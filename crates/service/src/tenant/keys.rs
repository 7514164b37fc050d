//! A tenant's keys. Only the hash of each key's nonce is stored, so storage gives no key away.

use leasehold_api::admin::{IssuedKey, KeyList, KeyRow, NewKey, PROJECTS_PER_KEY};
use leasehold_api::key::{self, Identity};
use leasehold_api::wire::FLEET;
use leasehold_api::{Invalid, Status, names, time};
use leasehold_core::Timestamp;
use serde::{Deserialize, Serialize};

use super::grants::StoredGrant;
use super::{AdminRequest, Answer, DAY_MS, Eviction, Transaction, over_quota, plain_name, refuse};
use crate::Result;
use crate::admission::KeyDigest;
use crate::sql::Param;

/// A revoked key stays listed this long.
const REVOKED_LISTED_MS: u64 = 30 * DAY_MS;
/// This many revoked keys are remembered, so that no restore brings them back. As many grants are.
const REVOKED_KEPT: u64 = 10_000;
/// One request visits this many projects, which is below the Free plan's limit on subrequests.
const EVICTED_AT_ONCE: usize = 30;
/// The names of the default tenant's keys that are signed without being stored.
const BUILT_IN: [&str; 3] = ["root", "local", "relay"];
/// A key carries the names of its projects, and must still fit in a header.
const PROJECT_BYTES_MAX: usize = 2_048;
/// The `revoked_at` of a key that is live.
pub(super) const NOT_REVOKED: Timestamp = 0;

#[derive(Serialize, Deserialize)]
pub(super) struct StoredKey {
    /// It has no nonce.
    pub identity: Identity,
    pub created_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<StoredGrant>,
}

impl StoredKey {
    pub fn into_row(self, revoked_at: Timestamp) -> KeyRow {
        KeyRow {
            id: self.identity.id,
            name: self.identity.name,
            role: self.identity.role,
            projects: self.identity.projects,
            created_at: time::format(self.created_at),
            expires_at: self.identity.expires_at.map(time::format),
            revoked_at: (revoked_at != NOT_REVOKED).then(|| time::format(revoked_at)),
            grant: self.grant.map(StoredGrant::into_row),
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
            // The operator has a session in place of a key in any other tenant.
            return Ok(self.tenant.is_default() || key.session.is_some());
        };
        let rows = self.sql.query(
            "SELECT body FROM keys WHERE id = ? AND hash = ? AND revoked_at = 0",
            &[Param::Text(&key.id), Param::Text(hash)],
        )?;
        Ok(match (rows.first(), &key.terms) {
            (Some(row), Some(terms)) => row.json::<StoredKey>(0)?.identity.terms() == *terms,
            (row, _) => row.is_some(),
        })
    }

    pub(super) fn create_key(&self, new: &NewKey) -> Answer<IssuedKey> {
        let identity = self.new_identity(new)?;
        self.check_room_for_key(&identity.name)?;
        self.issue(StoredKey {
            identity,
            created_at: self.now,
            grant: None,
        })
    }

    /// The key, if it has not been revoked.
    pub(super) fn live_key(&self, id: &str) -> Result<Option<StoredKey>> {
        let statement = "SELECT body FROM keys WHERE id = ? AND revoked_at = 0";
        let rows = self.sql.query(statement, &[id.into()])?;
        rows.first().map(|row| row.json(0)).transpose()
    }

    pub(super) fn rotate_key(&self, typed: &str) -> Answer<IssuedKey> {
        self.retire_expired()?;
        let id = self.key_id(typed)?;
        match self.live_key(&id)? {
            Some(stored) if stored.grant.is_none() => {
                // Whoever had the old text may have given itself a grant, or an invitation.
                self.end_offspring(&id)?;
                self.issue(stored)
            }
            Some(_) => refuse(
                Status::Conflict,
                "An OAuth client renews its own tokens. Revoke its key to end them.",
            ),
            None => no_such_key(),
        }
    }

    pub(super) fn revoke_key(&self, typed: &str) -> Answer<KeyRow> {
        let id = self.key_id(typed)?;
        self.revoke(&id)?;
        let statement = "SELECT body, revoked_at FROM keys WHERE id = ?";
        match self.sql.query(statement, &[Param::Text(&id)])?.first() {
            Some(row) => Ok(row.json::<StoredKey>(0)?.into_row(row.number(1)?)),
            None => no_such_key(),
        }
    }

    pub(super) fn revoke(&self, id: &str) -> Result<()> {
        let statement = "UPDATE keys SET revoked_at = ? WHERE id = ? AND revoked_at = 0";
        self.sql.execute(statement, &[self.now.into(), id.into()])?;
        self.end_offspring(id)
    }

    /// Ends the grants and invitations that a key has made.
    fn end_offspring(&self, id: &str) -> Result<()> {
        self.sql.execute(
            "DELETE FROM invites WHERE body ->> '$.maker' = ?",
            &[id.into()],
        )?;
        self.sql.execute(
            "UPDATE keys SET revoked_at = ? WHERE revoked_at = 0 AND body ->> '$.grant.maker' = ?",
            &[self.now.into(), id.into()],
        )
    }

    /// The front then visits the objects. The fleet comes first, as its name is empty.
    pub(super) fn plan_eviction(&self, request: &AdminRequest, from: &str) -> Answer<Eviction> {
        self.retire_expired()?;
        let id = self.key_id(&request.argument)?;
        if self.live_key(&id)?.is_some() {
            return refuse(
                Status::Conflict,
                "That key is live, and could claim again. Revoke it first.",
            );
        }
        let grants = "SELECT id FROM keys WHERE body ->> '$.grant.maker' = ? ORDER BY revoked_at DESC LIMIT 100";
        let mut keys = self.texts(grants, &[Param::Text(&id)])?;
        keys.push(id);
        let mut projects = Vec::from_iter((from == FLEET).then(String::new));
        projects.extend(self.projects_from(from, EVICTED_AT_ONCE + 1)?);
        let next = projects.get(EVICTED_AT_ONCE).cloned();
        projects.truncate(EVICTED_AT_ONCE);
        Ok(Eviction {
            admin: self.admin_for(request)?,
            keys,
            projects,
            next,
        })
    }

    pub(super) fn list_keys(&self) -> Answer<KeyList> {
        let statement = "SELECT body, revoked_at FROM keys WHERE revoked_at = 0 OR revoked_at > ?
            ORDER BY revoked_at, name LIMIT 5000";
        let since = self.now.saturating_sub(REVOKED_LISTED_MS);
        let mut keys = Vec::new();
        for row in self.sql.query(statement, &[since.into()])? {
            keys.push(row.json::<StoredKey>(0)?.into_row(row.number(1)?));
        }
        Ok(KeyList { keys })
    }

    pub(super) fn new_identity(&self, new: &NewKey) -> Answer<Identity> {
        let projects = project_names(new.projects.as_deref().unwrap_or_default())?;
        let expires_at = match new.expires_in_days.map(u64::try_from) {
            None => None,
            Some(Ok(days @ 1..=3_650)) => Some(self.now + days * DAY_MS),
            Some(_) => return Err(Invalid::new("expires_in_days", "must be from 1 to 3650").into()),
        };
        Ok(Identity {
            tenant: self.tenant.id.clone(),
            id: self.id_from(self.random),
            projects,
            expires_at,
            ..Identity::named(&plain_name(&new.name)?, new.role)
        })
    }

    /// The tenant is part of a key's id, so that the id alone is enough to revoke the key.
    pub(super) fn id_from(&self, seed: &str) -> String {
        let digits: String = key::hash(seed).chars().take(key::ID_DIGITS).collect();
        format!("{}-{digits}", self.tenant.id)
    }

    /// Refuses a name that is taken, or a key past the quota.
    pub(super) fn check_room_for_key(&self, name: &str) -> Answer<()> {
        self.retire_expired()?;
        self.check_name_and_quota(name)
    }

    pub(super) fn check_name_and_quota(&self, name: &str) -> Answer<()> {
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
        )?;
        for is_grant in [0, 1] {
            self.sql.execute(
                "DELETE FROM keys WHERE id IN (SELECT id FROM keys
                    WHERE revoked_at > 0 AND (body -> '$.grant' IS NOT NULL) = ?
                    ORDER BY revoked_at DESC LIMIT -1 OFFSET ?)",
                &[is_grant, REVOKED_KEPT].map(Param::Number),
            )?;
        }
        Ok(())
    }

    /// `hash` is that of the key's nonce.
    pub(super) fn store_key(
        &self,
        stored: &StoredKey,
        hash: &str,
        revoked_at: Timestamp,
    ) -> Result<()> {
        self.sql.execute(
            "INSERT OR REPLACE INTO keys VALUES (?, ?, ?, ?, ?)",
            &[
                Param::Text(&stored.identity.id),
                Param::Text(&stored.identity.name),
                revoked_at.into(),
                hash.into(),
                Param::Text(&serde_json::to_string(stored)?),
            ],
        )
    }

    /// Gives the key a new nonce, which ends any earlier text of it.
    fn issue(&self, stored: StoredKey) -> Answer<IssuedKey> {
        self.store_key(&stored, &key::hash(self.random), NOT_REVOKED)?;
        let identity = Identity {
            nonce: Some(self.random.to_owned()),
            ..stored.identity.clone()
        };
        Ok(IssuedKey {
            details: stored.into_row(NOT_REVOKED),
            key: identity.sign(self.secrets.current),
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
pub(super) fn project_names(typed: &[String]) -> Answer<Vec<String>> {
    let mut projects = Vec::new();
    for name in typed {
        match names::project_or_remote(name) {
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
