//! A tenant's keys, of which only hashes are stored.

use leasehold_api::admin::PROJECTS_PER_KEY;
use leasehold_api::args::Args;
use leasehold_api::key::{self, DEFAULT_TENANT, Identity, Role};
use leasehold_api::{Invalid, Outcome, Status, names, time};
use leasehold_core::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Answer, Desk, over_quota, plain_name};
use crate::Result;
use crate::sql::{Param, Row};
use crate::store::DAY_MS;

/// A revoked key stays listed this long.
const REVOKED_KEPT_MS: u64 = 30 * DAY_MS;
/// The default tenant's keys that are signed without being stored.
const BUILT_IN: [&str; 3] = ["root", "local", "relay"];

/// Enough of a key for its tenant to say whether it is live.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KeyRef {
    id: String,
    /// `None` for a key that the root secret's holder signed without storing it.
    hash: Option<String>,
    /// The hash of a dashboard's session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    session: Option<String>,
}

impl KeyRef {
    pub fn of(key: &Identity) -> Self {
        let hash = |secret: &Option<String>| secret.as_deref().map(key::hash);
        Self {
            id: key.id.clone(),
            hash: hash(&key.nonce),
            session: hash(&key.session),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct StoredKey {
    /// Without its nonce.
    identity: Identity,
    created_at: Timestamp,
}

impl Desk<'_> {
    pub(super) fn is_live(&self, key: &KeyRef) -> Result<bool> {
        if let Some(session) = &key.session
            && !self.has_session(session)?
        {
            return Ok(false);
        }
        let Some(hash) = &key.hash else {
            return Ok(self.tenant.id == DEFAULT_TENANT);
        };
        Ok(!self
            .sql
            .query(
                "SELECT 1 FROM keys WHERE id = ? AND hash = ? AND revoked_at = 0",
                &[Param::Text(&key.id), Param::Text(hash)],
            )?
            .is_empty())
    }

    pub(super) fn create_key(&self, args: &Args) -> Answer {
        let identity = match self.new_identity(args) {
            Ok(identity) => identity,
            Err(invalid) => return Ok(invalid.into()),
        };
        self.retire_expired()?;
        self.sql.execute(
            "DELETE FROM keys WHERE revoked_at BETWEEN 1 AND ?",
            &[self.now.saturating_sub(REVOKED_KEPT_MS).into()],
        )?;
        let counts = self.sql.query(
            "SELECT count(*), coalesce(sum(name = ?), 0) FROM keys WHERE revoked_at = 0",
            &[Param::Text(&identity.name)],
        )?;
        let count = |column| counts.first().map_or(Ok(0), |row| row.number(column));
        if count(1)? > 0
            || (self.tenant.id == DEFAULT_TENANT && BUILT_IN.contains(&identity.name.as_str()))
        {
            return Ok(Outcome::failure(
                Status::Conflict,
                format!(
                    "A key is named {} already. Choose another name, or rotate or revoke that one.",
                    identity.name
                ),
            ));
        }
        if (1..=count(0)?).contains(&self.settings.quotas.keys) {
            return Ok(over_quota("keys", self.settings.quotas.keys, "Revoke one"));
        }
        self.issue(StoredKey {
            identity,
            created_at: self.now,
        })
    }

    /// An expired key frees its name and its place in the quota, as a revoked one does.
    fn retire_expired(&self) -> Result<()> {
        self.sql.execute(
            "UPDATE keys SET revoked_at = body ->> '$.identity.expires_at'
                WHERE revoked_at = 0 AND body ->> '$.identity.expires_at' <= ?",
            &[self.now.into()],
        )
    }

    fn new_identity(&self, args: &Args) -> std::result::Result<Identity, Invalid> {
        let role = Role::deserialize(serde_json::json!(args.text("role")))
            .map_err(|_| Invalid::new("role", "is not a role"))?;
        let projects = args.list("projects").into_iter().flatten().map(|name| {
            names::project(name).map_err(|invalid| Invalid::new("projects", invalid.problem))
        });
        let projects: Vec<String> = projects.collect::<std::result::Result<_, _>>()?;
        // They travel in the key, and a key in a header.
        if projects.len() > PROJECTS_PER_KEY
            || projects.iter().map(String::len).sum::<usize>() > 2_048
        {
            return Err(Invalid::new(
                "projects",
                format!("takes at most {PROJECTS_PER_KEY} names, of 2,048 bytes in all"),
            ));
        }
        let days = args.integer("expires_in_days").map(|days| {
            u64::try_from(days)
                .ok()
                .filter(|days| (1..=3_650).contains(days))
        });
        let days = days
            .map(|days| {
                days.ok_or_else(|| Invalid::new("expires_in_days", "must be from 1 to 3650"))
            })
            .transpose()?;
        Ok(Identity {
            tenant: self.tenant.id.clone(),
            // The tenant is part of it, so that the id alone is enough to revoke it.
            id: format!(
                "{}-{}",
                self.tenant.id,
                key::hash(self.random)
                    .chars()
                    .take(key::ID_DIGITS)
                    .collect::<String>()
            ),
            name: plain_name(args)?,
            role,
            projects,
            expires_at: days.map(|days| self.now + days * DAY_MS),
            nonce: None,
            session: None,
        })
    }

    /// Gives the key a new secret, and shows it this once.
    fn issue(&self, stored: StoredKey) -> Answer {
        let StoredKey { identity, .. } = &stored;
        self.sql.execute(
            "INSERT OR REPLACE INTO keys VALUES (?, ?, 0, ?, ?)",
            &[
                Param::Text(&identity.id),
                Param::Text(&identity.name),
                Param::Text(&key::hash(self.random)),
                Param::Text(&serde_json::to_string(&stored)?),
            ],
        )?;
        let key = Identity {
            nonce: Some(self.random.to_owned()),
            ..identity.clone()
        }
        .sign(self.secret);
        Ok(described(Outcome::ok(), &stored, 0).with("key", key))
    }

    /// A key is given by its id, or by its name while it is live.
    fn key_id(&self, typed: &str) -> Result<String> {
        let typed = typed.trim().to_ascii_lowercase();
        let rows = self.sql.query(
            "SELECT id FROM keys WHERE id = ?1 OR (name = ?1 AND revoked_at = 0) ORDER BY id = ?1 DESC",
            &[Param::Text(&typed)],
        )?;
        rows.first()
            .map_or(Ok(typed), |row| row.text(0).map(str::to_owned))
    }

    pub(super) fn rotate_key(&self, typed: &str) -> Answer {
        self.retire_expired()?;
        let id = self.key_id(typed)?;
        match self
            .sql
            .query(
                "SELECT body FROM keys WHERE id = ? AND revoked_at = 0",
                &[Param::Text(&id)],
            )?
            .first()
        {
            Some(row) => self.issue(row.json(0)?),
            None => Ok(no_key()),
        }
    }

    pub(super) fn revoke_key(&self, typed: &str) -> Answer {
        let id = self.key_id(typed)?;
        let id = Param::Text(&id);
        self.sql.execute(
            "UPDATE keys SET revoked_at = ? WHERE id = ? AND revoked_at = 0",
            &[self.now.into(), id],
        )?;
        match self
            .sql
            .query("SELECT body, revoked_at FROM keys WHERE id = ?", &[id])?
            .first()
        {
            Some(row) => Ok(described(Outcome::ok(), &row.json(0)?, row.number(1)?)),
            None => Ok(no_key()),
        }
    }

    pub(super) fn list_keys(&self) -> Answer {
        let listed = |row: &Row| {
            Ok(described(
                crate::tools::row(),
                &row.json(0)?,
                row.number(1)?,
            ))
        };
        let rows = self.sql.query(
            "SELECT body, revoked_at FROM keys ORDER BY revoked_at, name LIMIT 5000",
            &[],
        )?;
        Ok(Outcome::ok().with("keys", rows.iter().map(listed).collect::<Result<Vec<_>>>()?))
    }
}

fn described(
    outcome: Outcome,
    StoredKey {
        identity,
        created_at,
    }: &StoredKey,
    revoked_at: Timestamp,
) -> Outcome {
    outcome
        .with("id", identity.id.as_str())
        .with("name", identity.name.as_str())
        .with("role", serde_json::json!(identity.role))
        .with("projects", identity.projects.clone())
        .with("created_at", time::format(*created_at))
        .with("expires_at", identity.expires_at.map(time::format))
        .with(
            "revoked_at",
            (revoked_at > 0).then(|| time::format(revoked_at)),
        )
}

fn no_key() -> Outcome {
    Outcome::failure(
        Status::NotFound,
        "This tenant has no such key, or it has ended. `leasehold admin key list` shows them.",
    )
}
