//! What an object reports to its tenant, and what the tenant then allows it.
//!
//! During a deploy the two can be of different versions, so these types only ever gain fields.

use leasehold_api::key::{self, Identity};
use leasehold_api::outcome::{Cause, is_default};
use leasehold_api::{Outcome, Status};
use leasehold_core::Timestamp;
use serde::{Deserialize, Serialize};

/// Enough of a key for its tenant to say whether it is live, and too little to use it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KeyDigest {
    pub id: String,
    /// The hash of its nonce. A key that was signed without being stored has none.
    pub hash: Option<String>,
    /// The hash of a dashboard's session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// [`Identity::terms`], if an earlier root secret signed the key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terms: Option<String>,
}

impl KeyDigest {
    pub fn of(identity: &Identity) -> Self {
        Self {
            id: identity.id.clone(),
            hash: identity.nonce.as_deref().map(key::hash),
            session: identity.session.as_deref().map(key::hash),
            terms: identity.has_old_signature.then(|| identity.terms()),
        }
    }
}

/// Whether the reporting project exists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// It has only been read or watched, so it stores nothing and is not listed.
    Blank,
    /// Its first write is waiting for room in the tenant's quota of projects.
    #[serde(rename = "founding")]
    NeedsRoom,
    #[default]
    Stored,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// Empty for the fleet, and for the front when it only asks about a key.
    pub project: String,
    #[serde(default)]
    pub standing: Standing,
    /// The keys to check, in sorted order.
    pub keys: Vec<KeyDigest>,
    /// Calls served since the last report.
    pub calls: u64,
    /// Calls refused since the last report.
    pub refused: u64,
    /// How many of `calls` use none of this minute's rate, such as those of a report that failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub late: u64,
}

impl Report {
    /// Whether there is anything to bill. Without that, the tenant only checks the keys.
    pub fn has_counts(&self) -> bool {
        self.calls + self.refused > 0
    }
}

/// The default is the verdict of a tenant that does not exist: no key is live.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Verdict {
    /// Those of the report's keys that are live, in the same order.
    pub live: Vec<KeyDigest>,
    /// Set if the tenant has no room for this project.
    pub refusal: Option<Outcome>,
    pub rate: Option<Rate>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rate {
    pub per_minute: u64,
    /// Calls that all the tenant's objects have reported in this minute.
    pub used: u64,
    pub resets_at: Timestamp,
}

/// The refusal for a key that was once good.
pub fn revoked() -> Outcome {
    unauthorized("The key has been revoked or has expired. Ask an admin for another.")
}

/// A refusal that tells the caller to get another key, token or code. Over HTTP it is a 401.
pub fn unauthorized(message: &str) -> Outcome {
    Outcome::failure(Status::Denied, message).and(&Cause {
        revoked: true,
        ..Cause::default()
    })
}

/// A refusal for a quota or a rate limit. Over HTTP it is a 429.
pub fn try_again_in(secs: u64, message: String) -> Outcome {
    Outcome::failure(Status::Unavailable, message).and(&Cause {
        retry_after_secs: Some(secs),
        ..Cause::default()
    })
}
