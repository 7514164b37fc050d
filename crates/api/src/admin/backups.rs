//! What a backup has of a tenant itself. Backups outlive releases, so these only ever gain fields.

use leasehold_core::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{KeyRow, TenantDetails};
use crate::key::Role;
use crate::params::Kind;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TenantRecords {
    /// Only the first page has it.
    pub settings: Option<TenantDetails>,
    /// One for the root secret and each previous one. They show whether a server has the secrets that signed the keys, and give none away.
    pub signatures: Vec<String>,
    /// Days since 1970, each with the calls that were served and refused.
    pub usage: Vec<[u64; 3]>,
    pub keys: Vec<KeyRecord>,
}

/// A key without its secret.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct KeyRecord {
    pub id: String,
    pub name: String,
    pub role: Role,
    pub projects: Vec<String>,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub revoked_at: Option<Timestamp>,
    pub hash: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct TenantPage {
    pub records: TenantRecords,
    /// The names of projects, each of which is exported by itself.
    pub projects: Vec<String>,
    pub next: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TenantRestore {
    /// As a page of the backup has them.
    #[schemars(extend("kind" = Kind::Object))]
    pub records: TenantRecords,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct TenantRestored {
    /// The live keys that were brought back.
    pub keys: Vec<KeyRow>,
    /// The names of keys that were left out, since a later key has the name or the quota is full.
    pub left_out: Vec<String>,
    /// This server lacks the root secret that signed the keys, so it will refuse them.
    pub lacks_secret: bool,
}
