//! The two ways to a key that nobody copies: an invitation, and consent to an OAuth client.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::IssuedKey;
use crate::key::Role;
use crate::params::Kind;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct NewInvite {
    /// The key's name. Default: the one that its taker gives.
    pub name: Option<String>,
    /// What the key may do. Default: agent.
    #[schemars(extend("enum" = ["admin", "agent", "relay", "viewer"]))]
    pub role: Option<Role>,
    /// Only these projects. Default: all.
    #[schemars(extend("kind" = Kind::Names))]
    pub projects: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Invite {
    /// The link is the server's URL, `/join#` and this.
    pub code: String,
    pub role: Role,
    pub expires_at: String,
}

/// The body of [`super::JOIN_PATH`].
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Join {
    /// From `POST /v1/invites`.
    #[schemars(extend("kind" = Kind::Name))]
    pub code: String,
    /// The key's name, unless the invitation has one. Digits are added if it is taken.
    #[schemars(extend("kind" = Kind::Name))]
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Joined {
    #[serde(flatten)]
    pub issued: IssuedKey,
    /// The tenant's name.
    pub tenant: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GrantRequest {
    /// The query that the client has sent to `/oauth/authorize`.
    #[schemars(extend("kind" = Kind::Name))]
    pub request: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GrantPreview {
    /// The name that the client gives itself.
    pub client: String,
    /// The host that vouches for that name, if the client has a metadata document.
    pub client_host: Option<String>,
    /// Where the browser will take the code: a host, or an application's scheme.
    pub destination: String,
    /// The code goes to a program on the person's machine, which may be any program there.
    pub is_local: bool,
    /// Where to send the browser if the person refuses.
    pub refusal: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NewGrant {
    /// The query that the client has sent to `/oauth/authorize`.
    #[schemars(extend("kind" = Kind::Name))]
    pub request: String,
    /// The one project that the client may use.
    #[schemars(extend("kind" = Kind::Name))]
    pub project: String,
    /// The client's name in leases.
    #[schemars(extend("kind" = Kind::Name))]
    pub agent: String,
    /// Whether it may use the tenant's devices too.
    pub devices: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GrantRedirect {
    /// Where to send the browser.
    pub redirect: String,
}
