//! What a tenant is asked, and the replies that only other parts of the server see.
//!
//! During a deploy the two sides can be of different versions, so these only ever gain fields.

use leasehold_api::Object;
use leasehold_api::admin::{Join, Operation, Quotas, TenantDetails};
use leasehold_api::key::{GrantTerms, Identity, Role};
use serde::{Deserialize, Serialize};

use crate::admission::{Report, Verdict};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// Gets the route's reply. Creating and deleting a tenant take several messages, so they get
    /// [`Registered`] and [`TenantId`].
    Admin(AdminRequest),
    /// Trades a one-time code for a token.
    Redeem { code: String },
    /// Uses up a socket's ticket, and gets the [`Identity`] that made it.
    RedeemTicket { ticket: String },
    /// Trades an invitation's code for a key.
    Join(Join),
    /// Gets a [`GrantCode`].
    Consent(Box<Consent>),
    /// Gets [`Tokens`].
    Token(TokenRequest),
    /// Gets a [`VerdictReply`].
    Report(Report),
    /// Gets a [`LocationHint`].
    Location,
    /// Gets the [`TenantId`] of the tenant with this name or id.
    Resolve { tenant: String },
    /// Sets up a new tenant's object from the body that registered it, and gets [`SetUp`].
    #[serde(rename = "found")]
    SetUp { name: String, body: Object },
    /// Revokes every key, and gets the next [`ProjectsToErase`].
    Close,
    /// Unlists projects that have been erased, and gets how many are [`Remaining`].
    Forget { projects: Vec<String> },
    /// Frees a tenant's name.
    Unregister { id: String },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AdminRequest {
    pub caller: Identity,
    /// The caller's key is the root secret itself.
    #[serde(rename = "operator")]
    pub is_operator: bool,
    pub operation: Operation,
    /// The value of the path's `{name}`.
    pub argument: String,
    /// It is read only once the caller is known to be allowed.
    pub body: Object,
}

impl AdminRequest {
    /// A request with no argument and no body, and without the operator's rights.
    pub fn plain(caller: &Identity, operation: Operation) -> Self {
        Self {
            caller: caller.clone(),
            is_operator: false,
            operation,
            argument: String::new(),
            body: Object::new(),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct VerdictReply {
    pub verdict: Verdict,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LocationHint {
    pub location: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TenantId {
    pub id: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Registered {
    pub id: String,
    pub name: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SetUp {
    pub tenant: TenantDetails,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ProjectsToErase {
    /// A tenant whose storage is gone already leaves this out.
    #[serde(default)]
    pub projects: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Remaining {
    pub remaining: u64,
}

/// A person's yes to an OAuth request, which the front has checked.
#[derive(Debug, Serialize, Deserialize)]
pub struct Consent {
    pub maker: Identity,
    pub project: String,
    pub terms: GrantTerms,
    pub client_id: String,
    pub client_name: String,
    pub redirect_uri: String,
    pub challenge: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GrantCode {
    pub code: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TokenRequest {
    /// A code or a refresh token, whose MAC is good.
    pub text: String,
    /// What the client's PKCE verifier hashes to. A refresh has none.
    pub challenge: Option<String>,
    pub client_id: String,
    pub redirect_uri: Option<String>,
    pub audience: String,
}

/// Its fields are OAuth's.
#[derive(Debug, Serialize, Deserialize)]
pub struct Tokens {
    pub access_token: String,
    pub token_type: String,
    pub expires_in: u64,
    pub refresh_token: String,
}

/// The next objects in which to end the leases of some keys.
#[derive(Debug, Serialize, Deserialize)]
pub struct Eviction {
    /// Whom the objects will take for an admin.
    pub admin: Identity,
    pub keys: Vec<String>,
    pub projects: Vec<String>,
    pub next: Option<String>,
}

/// What the tenant itself knows of its metrics.
#[derive(Debug, Serialize, Deserialize)]
pub struct Figures {
    /// Whom the objects will take for an admin.
    pub admin: Identity,
    pub tenant: String,
    pub quotas: Quotas,
    pub calls_today: u64,
    pub refused_today: u64,
    pub projects: u64,
    /// The projects that were active last.
    pub recent: Vec<String>,
    pub keys: Vec<(Role, u64)>,
}
