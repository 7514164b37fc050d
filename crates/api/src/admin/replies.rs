//! What the admin routes answer. Times are RFC 3339, in UTC.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::key::Role;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TenantList {
    pub tenants: Vec<TenantRow>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TenantRow {
    pub name: String,
    pub id: String,
    pub created_at: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TenantCreated {
    pub id: String,
    pub name: String,
    pub tenant: TenantDetails,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TenantDeleted {
    pub id: String,
    /// How many projects are still to be erased. The tenant is gone once this is 0.
    pub remaining: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TenantAndKey {
    pub tenant: TenantDetails,
    pub key: OwnKey,
    /// The server's clock.
    #[serde(default)]
    pub now: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TenantDetails {
    pub id: String,
    pub name: String,
    /// Null leaves the choice to Cloudflare.
    pub location: Option<String>,
    pub quotas: Quotas,
}

/// A quota of 0 means no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Quotas {
    pub projects: u64,
    pub keys: u64,
    pub calls_per_minute: u64,
}

/// The key that made the request.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OwnKey {
    pub id: String,
    pub name: String,
    pub role: Role,
    /// Empty for all projects.
    pub projects: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct KeyList {
    pub keys: Vec<KeyRow>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct KeyRow {
    pub id: String,
    pub name: String,
    pub role: Role,
    /// Empty for all projects.
    pub projects: Vec<String>,
    pub created_at: String,
    pub expires_at: Option<String>,
    pub revoked_at: Option<String>,
    /// Set if a person has given the key to an OAuth client.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<GrantRow>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GrantRow {
    /// The name that the client gives itself.
    pub client: String,
    /// The id of the person's own key.
    pub maker: String,
    pub devices: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct KeyReleased {
    /// How many leases this request has ended.
    pub leases: u64,
    pub next: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct IssuedKey {
    #[serde(flatten)]
    pub details: KeyRow,
    /// The key itself. It is not stored, so it cannot be shown again.
    pub key: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProjectList {
    pub projects: Vec<ProjectRow>,
    /// There are more projects than are listed.
    pub truncated: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProjectRow {
    pub name: String,
    pub created_at: String,
    pub active_at: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProjectDeleted {
    pub project: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FleetDeleted {}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct UsageByDay {
    /// The newest day comes first.
    pub days: Vec<DayOfUsage>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DayOfUsage {
    /// Such as `2027-01-15`.
    pub day: String,
    pub calls: u64,
    pub refused: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SignInCode {
    pub code: String,
    pub expires_at: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SocketTicket {
    /// It is offered as the subprotocol `ticket.TICKET`.
    pub ticket: String,
    pub expires_at: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SignedIn {
    /// It is sent as a key is.
    pub token: String,
    pub expires_at: String,
}

/// The reply of `/healthz`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Health {
    pub version: String,
}
