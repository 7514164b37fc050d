//! The routes that manage tenants and keys. The router and the OpenAPI document both come from
//! [`ROUTES`].

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::catalogue::{Kind, Param, optional, required};

/// Lets the root secret act in a tenant other than the default one, by its name or id.
pub const TENANT_HEADER: &str = "leasehold-tenant";
/// Trades a one-time code for a token. It is the one API route that takes no key.
pub const SESSIONS_PATH: &str = "/v1/sessions";

pub const LOCATIONS: &[&str] = &[
    "any", "wnam", "enam", "sam", "weur", "eeur", "apac", "apac-ne", "apac-se", "oc", "afr", "me",
];
pub const CODE_MS: u64 = 60_000;
/// How long a dashboard stays signed in.
pub const SESSION_MS: u64 = 12 * 60 * 60 * 1_000;
/// How long an object trusts its last word from the tenant about a key.
pub const VERDICT_MS: u64 = 20_000;
pub const PROJECTS_PER_KEY: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    ListTenants,
    CreateTenant,
    DeleteTenant,
    ShowTenant,
    UpdateTenant,
    ListKeys,
    CreateKey,
    RotateKey,
    RevokeKey,
    ListProjects,
    DeleteProject,
    Usage,
    CreateCode,
    EndSession,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The root secret.
    Operator,
    /// An admin key that is not limited to some projects.
    Admin,
    /// Any key but a relay's.
    Member,
    /// Any key.
    Anyone,
}

#[derive(Debug)]
pub struct Route {
    pub operation: Operation,
    pub method: &'static str,
    /// With at most one `{name}`.
    pub path: &'static str,
    pub access: Access,
    pub summary: &'static str,
    pub body: &'static [Param],
}

const fn route(
    operation: Operation,
    method: &'static str,
    path: &'static str,
    access: Access,
    summary: &'static str,
) -> Route {
    Route {
        operation,
        method,
        path,
        access,
        summary,
        body: &[],
    }
}

const NAME: Param = required(
    "name",
    Kind::Name,
    "1 to 64 letters, digits, `-`, `_` and `.`.",
);
const LOCATION: Param = optional(
    "location",
    Kind::Choice(LOCATIONS),
    "Where Cloudflare should place new projects.",
);
const MAX_PROJECTS: Param = optional(
    "projects",
    Kind::Integer,
    "Quota of projects; 0 for none. Root secret only.",
);
const MAX_KEYS: Param = optional(
    "keys",
    Kind::Integer,
    "Quota of live keys; 0 for none. Root secret only.",
);
const MAX_CALLS: Param = optional(
    "calls_per_minute",
    Kind::Integer,
    "Rate limit; 0 for none. Root secret only.",
);

pub const ROUTES: &[Route] = &[
    route(
        Operation::ListTenants,
        "GET",
        "/v1/tenants",
        Access::Operator,
        "List the tenants",
    ),
    Route {
        body: &[NAME, LOCATION, MAX_PROJECTS, MAX_KEYS, MAX_CALLS],
        ..route(
            Operation::CreateTenant,
            "POST",
            "/v1/tenants",
            Access::Operator,
            "Create a tenant",
        )
    },
    route(
        Operation::DeleteTenant,
        "DELETE",
        "/v1/tenants/{tenant}",
        Access::Operator,
        "Delete a tenant and all its data; repeat until `remaining` is 0",
    ),
    route(
        Operation::ShowTenant,
        "GET",
        "/v1/tenant",
        Access::Anyone,
        "Show this key and its tenant",
    ),
    Route {
        body: &[LOCATION, MAX_PROJECTS, MAX_KEYS, MAX_CALLS],
        ..route(
            Operation::UpdateTenant,
            "PATCH",
            "/v1/tenant",
            Access::Admin,
            "Set the location hint or the quotas",
        )
    },
    route(
        Operation::ListKeys,
        "GET",
        "/v1/keys",
        Access::Admin,
        "List the keys, without their secrets",
    ),
    Route {
        body: &[
            NAME,
            required(
                "role",
                Kind::Choice(&["admin", "agent", "relay", "viewer"]),
                "What the key may do.",
            ),
            optional(
                "projects",
                Kind::Names,
                "Only these projects. Default: all.",
            ),
            optional(
                "expires_in_days",
                Kind::Integer,
                "1 to 3650. Default: never.",
            ),
        ],
        ..route(
            Operation::CreateKey,
            "POST",
            "/v1/keys",
            Access::Admin,
            "Create a key, which is shown this once",
        )
    },
    route(
        Operation::RotateKey,
        "POST",
        "/v1/keys/{id}/rotate",
        Access::Admin,
        "Replace a key's secret; its agents and leases stay its own",
    ),
    route(
        Operation::RevokeKey,
        "DELETE",
        "/v1/keys/{id}",
        Access::Admin,
        "Revoke a key",
    ),
    route(
        Operation::ListProjects,
        "GET",
        "/v1/projects",
        Access::Member,
        "List the projects, most recently active first",
    ),
    route(
        Operation::DeleteProject,
        "DELETE",
        "/v1/projects/{project}",
        Access::Admin,
        "Delete a project's leases and history",
    ),
    route(
        Operation::Usage,
        "GET",
        "/v1/usage",
        Access::Admin,
        "Calls served and refused, by UTC day",
    ),
    route(
        Operation::CreateCode,
        "POST",
        "/v1/codes",
        Access::Member,
        "Make a one-time code that signs a dashboard in",
    ),
    route(
        Operation::EndSession,
        "DELETE",
        "/v1/sessions/current",
        Access::Member,
        "Sign this dashboard's token out",
    ),
];

impl Route {
    /// The decoded value of its `{name}`, empty if it has none; or `None` if this is another path.
    pub fn argument(&self, path: &str) -> Option<String> {
        let path = path.trim_end_matches('/');
        let Some((before, after)) = self
            .path
            .split_once('{')
            .and_then(|(before, rest)| Some((before, rest.split_once('}')?.1)))
        else {
            return (path == self.path).then(String::new);
        };
        let argument = path
            .strip_prefix(before)?
            .strip_suffix(after)
            .filter(|argument| !argument.is_empty() && !argument.contains('/'))?;
        Some(
            percent_decode_str(argument)
                .decode_utf8()
                .ok()?
                .into_owned(),
        )
    }
}

/// The method and path of an operation, with `argument` in place.
pub fn address(operation: Operation, argument: &str) -> (&'static str, String) {
    let Some(route) = ROUTES.iter().find(|route| route.operation == operation) else {
        return ("GET", String::new());
    };
    let encoded =
        percent_encoding::utf8_percent_encode(argument, percent_encoding::NON_ALPHANUMERIC)
            .to_string();
    (
        route.method,
        route
            .path
            .split('/')
            .map(|part| {
                if part.starts_with('{') {
                    &encoded
                } else {
                    part
                }
            })
            .collect::<Vec<_>>()
            .join("/"),
    )
}
