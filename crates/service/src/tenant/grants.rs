//! OAuth grants. Each is a stored key, of which its client only ever gets short-lived tokens.

use leasehold_api::admin::GrantRow;
use leasehold_api::key::{self, GrantTerms, Identity, Role};
use leasehold_api::scopes::Scope;
use leasehold_api::{Effect, Invalid, Status, names};
use leasehold_core::Timestamp;
use serde::{Deserialize, Serialize};

use super::keys::{NOT_REVOKED, StoredKey};
use super::sessions::Use;
use super::{Answer, Consent, DAY_MS, GrantCode, TokenRequest, Tokens, Transaction, refuse};
use crate::Result;
use crate::admission::KeyDigest;
use crate::sql::Param;

const TOKEN_SECS: u64 = 3_600;
/// A grant that is not refreshed for this long ends.
const IDLE_MS: u64 = 90 * DAY_MS;
/// A grant past this many ends the oldest of its maker.
const GRANTS_PER_KEY: u64 = 20;

#[derive(Serialize, Deserialize)]
pub(super) struct StoredGrant {
    /// The id of the person's key.
    maker: String,
    client_hash: String,
    client_name: String,
    terms: GrantTerms,
    /// The hashes of the last refresh token that was used, and of its successor. The first stays
    /// good until the second is used, so a lost reply does no harm.
    refresh_hashes: [String; 2],
}

impl StoredGrant {
    pub fn into_row(self) -> GrantRow {
        GrantRow {
            client: self.client_name,
            maker: self.maker,
            devices: self.terms.devices,
        }
    }
}

impl Transaction<'_> {
    pub(super) fn consent(&self, mut consent: Consent) -> Answer<GrantCode> {
        consent.project = names::project_or_remote(&consent.project)?;
        consent.terms.agent = names::agent("agent", &consent.terms.agent)?.to_owned();
        if Scope::of_project(&consent.project) != Scope::Project {
            return Err(
                Invalid::new("project", "must be a repository's, and no wider scope").into(),
            );
        }
        let allowed = &consent.maker.projects;
        if !allowed.is_empty() && !allowed.contains(&consent.project) {
            let problem = format!("must be one that your key is for: {}", allowed.join(", "));
            return Err(Invalid::new("project", problem).into());
        }
        self.check_room_for_key("")?;
        Ok(GrantCode {
            code: self.issue_once(Use::Grant, &consent)?,
        })
    }

    pub(super) fn token(&self, request: &TokenRequest) -> Answer<Tokens> {
        let stored = match request.challenge {
            Some(_) => self.redeem_grant(request)?,
            None => self.find_refreshed(request)?,
        };
        self.issue_tokens(stored, &request.text)
    }

    fn redeem_grant(&self, request: &TokenRequest) -> Answer<StoredKey> {
        let id = self.id_from(&request.text);
        let Some(consent) = self.take_once::<Consent>(Use::Grant, &request.text)? else {
            // A code that comes twice has been seen by someone else.
            self.revoke(&id)?;
            return dead("The code has been used or has expired.");
        };
        let is_other_redirect = |uri: &String| *uri != consent.redirect_uri;
        if request.challenge.as_ref() != Some(&consent.challenge)
            || request.client_id != consent.client_id
            || request.audience != consent.terms.audience
            || request.redirect_uri.as_ref().is_some_and(is_other_redirect)
        {
            return dead("The verifier, client or redirect is not that of the code's request.");
        }
        let maker = consent.maker;
        if !self.is_live(&KeyDigest::of(&maker))? || self.is_old(&request.text) {
            return dead("The key of the person who agreed has ended.");
        }
        self.sql.execute(
            "UPDATE keys SET revoked_at = ? WHERE id IN (SELECT id FROM keys
                WHERE revoked_at = 0 AND body ->> '$.grant.maker' = ?
                ORDER BY body ->> '$.identity.expires_at' DESC LIMIT -1 OFFSET ?)",
            &[
                self.now.into(),
                Param::Text(&maker.id),
                (GRANTS_PER_KEY - 1).into(),
            ],
        )?;
        let name = format!("{:.50}.oauth-{:.6}", maker.name, key::hash(&id));
        self.check_room_for_key(&name)?;
        let role = if maker.role.allows(Effect::Write) {
            Role::Agent
        } else {
            Role::Viewer
        };
        Ok(StoredKey {
            identity: Identity {
                tenant: self.tenant.id.clone(),
                id,
                projects: vec![consent.project],
                ..Identity::named(&name, role)
            },
            created_at: self.now,
            grant: Some(StoredGrant {
                maker: maker.id,
                client_hash: key::hash(&consent.client_id),
                client_name: consent.client_name,
                terms: consent.terms,
                refresh_hashes: Default::default(),
            }),
        })
    }

    /// Whether a previous root secret has sealed it.
    fn is_old(&self, sealed: &str) -> bool {
        self.secrets.only_current().unseal(sealed).is_none()
    }

    fn find_refreshed(&self, request: &TokenRequest) -> Answer<StoredKey> {
        let id = request.text.split('.').nth(1).unwrap_or_default();
        let stored = self
            .live_key(id)?
            .filter(|it| !it.identity.has_expired(self.now));
        let Some(grant) = stored.as_ref().and_then(|stored| stored.grant.as_ref()) else {
            return dead("The grant has ended.");
        };
        if grant.client_hash != key::hash(&request.client_id)
            || grant.terms.audience != request.audience
        {
            return dead("The refresh token is another client's, or for another server.");
        }
        let is_known = grant.refresh_hashes.contains(&key::hash(&request.text));
        // A previous secret may have leaked, so what it alone vouches for ends nothing.
        if self.is_old(&request.text) && !is_known {
            return dead("The refresh token has been replaced.");
        }
        if self.is_old(&request.text) && self.live_key(&grant.maker)?.is_none() {
            self.revoke(id)?;
            return dead("The root secret that made this grant has been replaced.");
        }
        if !is_known {
            // Two parties have this grant's tokens, and one of them is a thief.
            self.revoke(id)?;
            return dead("The refresh token has been replaced, so its grant has been ended.");
        }
        stored.map_or_else(|| dead("The grant has ended."), Ok)
    }

    /// The new refresh token follows from the one that was `used`, so a retry gets the same.
    fn issue_tokens(&self, mut stored: StoredKey, used: &str) -> Answer<Tokens> {
        let secret = self.secrets.current;
        let derive = |text: &str| key::hash(&key::seal(secret, &format!("derived {text}")));
        let Some(grant) = &mut stored.grant else {
            return dead("The grant has ended.");
        };
        let Identity { tenant, id, .. } = &stored.identity;
        let refresh_token = key::seal(secret, &format!("{tenant}.{id}.{}", derive(used)));
        grant.refresh_hashes = [used, &refresh_token].map(key::hash);
        let ends_at = self.expiry_of(&grant.maker)?.min(self.now + IDLE_MS);
        let expires_at = ends_at.min(self.now + TOKEN_SECS * 1_000);
        // It stays the same, so that a refresh ends no token that is still in use.
        let nonce = derive(id);
        let token = Identity {
            expires_at: Some(expires_at),
            nonce: Some(nonce.clone()),
            grant: Some(Box::new(grant.terms.clone())),
            ..stored.identity.clone()
        };
        stored.identity.expires_at = Some(ends_at);
        self.store_key(&stored, &key::hash(&nonce), NOT_REVOKED)?;
        Ok(Tokens {
            access_token: token.sign(secret),
            token_type: "Bearer".to_owned(),
            expires_in: expires_at.saturating_sub(self.now) / 1_000,
            refresh_token,
        })
    }

    fn expiry_of(&self, id: &str) -> Result<Timestamp> {
        let expiry = self.live_key(id)?.and_then(|it| it.identity.expires_at);
        Ok(expiry.unwrap_or(Timestamp::MAX))
    }
}

fn dead<T>(why: &str) -> Answer<T> {
    refuse(Status::Denied, why)
}
