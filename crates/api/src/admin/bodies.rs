//! What callers send to the admin routes. Each field's doc comment is its description.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::LOCATIONS;
use crate::key::Role;
use crate::params::Kind;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NewTenant {
    /// 1 to 64 letters, digits, `-`, `_` and `.`.
    #[schemars(extend("kind" = Kind::Name))]
    pub name: String,
    /// Only for a restore: the id that the tenant had, which its keys name.
    pub id: Option<String>,
    #[serde(flatten)]
    pub settings: TenantChanges,
}

/// A setting that is left out stays as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct TenantChanges {
    /// Where Cloudflare should place new projects.
    #[schemars(extend("enum" = LOCATIONS))]
    pub location: Option<String>,
    /// Quota of projects; 0 for none. Root secret only.
    pub projects: Option<i64>,
    /// Quota of live keys; 0 for none. Root secret only.
    pub keys: Option<i64>,
    /// Rate limit; 0 for none. Root secret only.
    pub calls_per_minute: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NewKey {
    /// 1 to 64 letters, digits, `-`, `_` and `.`.
    #[schemars(extend("kind" = Kind::Name))]
    pub name: String,
    /// What the key may do.
    pub role: Role,
    /// Only these projects. Default: all.
    #[schemars(extend("kind" = Kind::Names))]
    pub projects: Option<Vec<String>>,
    /// 1 to 3650. Default: never.
    pub expires_in_days: Option<i64>,
}

/// The body of a route that works in parts.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Resume {
    /// The last reply's `next`.
    pub from: Option<String>,
}

/// The body of [`super::SESSIONS_PATH`].
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct SignIn {
    /// From `POST /v1/codes`.
    #[schemars(extend("kind" = Kind::Name))]
    pub code: String,
}
