//! The routes that manage tenants and keys. The router and the OpenAPI document both come from
//! [`ROUTES`].

mod backups;
mod bodies;
mod joining;
mod replies;
mod routes;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::backups::*;
pub use self::bodies::*;
pub use self::joining::*;
pub use self::replies::*;
pub use self::routes::*;
use crate::key::{Identity, Role};
use crate::params::{self, Param};

/// Lets the root secret act in a tenant other than the default one, by its name or id.
pub const TENANT_HEADER: &str = "leasehold-tenant";
/// Trades a one-time code for a token. It takes no key.
pub const SESSIONS_PATH: &str = "/v1/sessions";

/// Trades an invitation's code for a key. It takes none itself.
pub const JOIN_PATH: &str = "/v1/join";
/// The page of an invitation's link, whose fragment is the code.
pub const JOIN_PAGE: &str = "/join";
pub const INVITE_MS: u64 = 60 * 60 * 1_000;

pub const LOCATIONS: &[&str] = &[
    "any", "wnam", "enam", "sam", "weur", "eeur", "apac", "apac-ne", "apac-se", "oc", "afr", "me",
];
/// How long a one-time code can be traded for a token, and a ticket can open a socket.
pub const CODE_MS: u64 = 60_000;
/// How long a dashboard stays signed in.
pub const SESSION_MS: u64 = 12 * 60 * 60 * 1_000;
/// How long an object trusts what the tenant last said about a key.
pub const VERDICT_MS: u64 = 20_000;
pub const PROJECTS_PER_KEY: usize = 16;

/// The one definition of an admin route.
pub trait AdminRoute {
    const OPERATION: Operation;
    const METHOD: &str;
    /// It has at most one `{name}`.
    const PATH: &str;
    const ACCESS: Access;
    const SUMMARY: &str;

    /// It is read as leniently as a tool's arguments are.
    type Body: Serialize + DeserializeOwned + JsonSchema;
    /// The fields of a result whose status is `ok`.
    type Reply: Serialize + DeserializeOwned + JsonSchema;
}

/// Who may use a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Operator,
    Admin,
    Member,
    Anyone,
}

impl Access {
    /// `is_operator` says that the caller's key is the root secret itself.
    pub fn allows(self, caller: &Identity, is_operator: bool) -> bool {
        match self {
            Self::Operator => is_operator,
            Self::Admin => caller.role == Role::Admin && caller.projects.is_empty(),
            Self::Member => caller.role != Role::Relay,
            Self::Anyone => true,
        }
    }

    /// What a caller needs, in words.
    pub fn needs(self) -> &'static str {
        match self {
            Self::Operator => "the root secret",
            Self::Admin => "an admin key for all projects",
            Self::Member => "an admin, agent or viewer key",
            Self::Anyone => "any key",
        }
    }
}

/// An [`AdminRoute`] with its types erased.
#[derive(Debug)]
pub struct Route {
    pub operation: Operation,
    pub method: &'static str,
    pub path: &'static str,
    pub access: Access,
    pub summary: &'static str,
    pub body_params: fn() -> Vec<Param>,
    /// Adds the type of the reply to a generator, and refers to it.
    pub reply_schema: fn(&mut SchemaGenerator) -> Schema,
}

impl Route {
    const fn of<R: AdminRoute>() -> Self {
        Self {
            operation: R::OPERATION,
            method: R::METHOD,
            path: R::PATH,
            access: R::ACCESS,
            summary: R::SUMMARY,
            body_params: params::of::<R::Body>,
            reply_schema: SchemaGenerator::subschema_for::<R::Reply>,
        }
    }

    /// The decoded value of its `{name}`, which is empty if it has none. It is `None` if `path`
    /// is another route's.
    pub fn argument(&self, path: &str) -> Option<String> {
        let path = path.trim_end_matches('/');
        let Some((before, after)) = self.around_argument() else {
            return (path == self.path).then(String::new);
        };
        let encoded = path.strip_prefix(before)?.strip_suffix(after)?;
        if encoded.is_empty() || encoded.contains('/') {
            return None;
        }
        let decoded = percent_decode_str(encoded).decode_utf8().ok()?;
        Some(decoded.into_owned())
    }

    /// Its path, with `argument` in place of any `{name}`.
    pub fn path_with(&self, argument: &str) -> String {
        let Some((before, after)) = self.around_argument() else {
            return self.path.to_owned();
        };
        let encoded = utf8_percent_encode(argument, NON_ALPHANUMERIC);
        format!("{before}{encoded}{after}")
    }

    fn around_argument(&self) -> Option<(&'static str, &'static str)> {
        let (before, rest) = self.path.split_once('{')?;
        let (_, after) = rest.split_once('}')?;
        Some((before, after))
    }
}

/// The method and path of an operation, with `argument` in place.
pub fn address(operation: Operation, argument: &str) -> (&'static str, String) {
    let route = operation.route();
    (route.method, route.path_with(argument))
}
