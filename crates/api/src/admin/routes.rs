//! Each admin route, once.

use serde::{Deserialize, Serialize};

use super::*;
use crate::Empty;

/// Gives the operations, the route of each, and the list of all routes.
macro_rules! operations {
    ($($name:ident,)*) => {
        /// Names a route in the front's message to a tenant, in the log and in the OpenAPI document.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Operation {
            $($name,)*
        }

        impl Operation {
            pub const fn route(self) -> Route {
                match self {
                    $(Self::$name => Route::of::<$name>(),)*
                }
            }
        }

        pub const ROUTES: &[Route] = &[$(Operation::$name.route(),)*];
    };
}

operations! {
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
    DeleteFleet,
    Usage,
    CreateCode,
    CreateTicket,
    EndSession,
    CreateInvite,
    ReleaseKey,
    PreviewGrant,
    CreateGrant,
    CreateToken,
    BackUpTenant,
    RestoreTenant,
    Metrics,
}

pub struct ListTenants;

impl AdminRoute for ListTenants {
    const OPERATION: Operation = Operation::ListTenants;
    const METHOD: &str = "GET";
    const PATH: &str = "/v1/tenants";
    const ACCESS: Access = Access::Operator;
    const SUMMARY: &str = "List the tenants";
    type Body = Empty;
    type Reply = TenantList;
}

pub struct CreateTenant;

impl AdminRoute for CreateTenant {
    const OPERATION: Operation = Operation::CreateTenant;
    const METHOD: &str = "POST";
    const PATH: &str = "/v1/tenants";
    const ACCESS: Access = Access::Operator;
    const SUMMARY: &str = "Create a tenant";
    type Body = NewTenant;
    type Reply = TenantCreated;
}

pub struct DeleteTenant;

impl AdminRoute for DeleteTenant {
    const OPERATION: Operation = Operation::DeleteTenant;
    const METHOD: &str = "DELETE";
    const PATH: &str = "/v1/tenants/{tenant}";
    const ACCESS: Access = Access::Operator;
    const SUMMARY: &str = "Delete a tenant and all its data; repeat until `remaining` is 0";
    type Body = Empty;
    type Reply = TenantDeleted;
}

pub struct ShowTenant;

impl AdminRoute for ShowTenant {
    const OPERATION: Operation = Operation::ShowTenant;
    const METHOD: &str = "GET";
    const PATH: &str = "/v1/tenant";
    const ACCESS: Access = Access::Anyone;
    const SUMMARY: &str = "Show this key and its tenant";
    type Body = Empty;
    type Reply = TenantAndKey;
}

pub struct UpdateTenant;

impl AdminRoute for UpdateTenant {
    const OPERATION: Operation = Operation::UpdateTenant;
    const METHOD: &str = "PATCH";
    const PATH: &str = "/v1/tenant";
    const ACCESS: Access = Access::Admin;
    const SUMMARY: &str = "Set the location hint or the quotas";
    type Body = TenantChanges;
    type Reply = TenantAndKey;
}

pub struct ListKeys;

impl AdminRoute for ListKeys {
    const OPERATION: Operation = Operation::ListKeys;
    const METHOD: &str = "GET";
    const PATH: &str = "/v1/keys";
    const ACCESS: Access = Access::Admin;
    const SUMMARY: &str = "List the keys, without their secrets";
    type Body = Empty;
    type Reply = KeyList;
}

pub struct CreateKey;

impl AdminRoute for CreateKey {
    const OPERATION: Operation = Operation::CreateKey;
    const METHOD: &str = "POST";
    const PATH: &str = "/v1/keys";
    const ACCESS: Access = Access::Admin;
    const SUMMARY: &str = "Create a key, which is shown this once";
    type Body = NewKey;
    type Reply = IssuedKey;
}

pub struct RotateKey;

impl AdminRoute for RotateKey {
    const OPERATION: Operation = Operation::RotateKey;
    const METHOD: &str = "POST";
    const PATH: &str = "/v1/keys/{id}/rotate";
    const ACCESS: Access = Access::Admin;
    const SUMMARY: &str = "Replace a key's secret; its agents and leases stay its own";
    type Body = Empty;
    type Reply = IssuedKey;
}

pub struct RevokeKey;

impl AdminRoute for RevokeKey {
    const OPERATION: Operation = Operation::RevokeKey;
    const METHOD: &str = "DELETE";
    const PATH: &str = "/v1/keys/{id}";
    const ACCESS: Access = Access::Admin;
    const SUMMARY: &str = "Revoke a key";
    type Body = Empty;
    type Reply = KeyRow;
}

pub struct ListProjects;

impl AdminRoute for ListProjects {
    const OPERATION: Operation = Operation::ListProjects;
    const METHOD: &str = "GET";
    const PATH: &str = "/v1/projects";
    const ACCESS: Access = Access::Member;
    const SUMMARY: &str = "List the projects, most recently active first";
    type Body = Empty;
    type Reply = ProjectList;
}

pub struct DeleteProject;

impl AdminRoute for DeleteProject {
    const OPERATION: Operation = Operation::DeleteProject;
    const METHOD: &str = "DELETE";
    const PATH: &str = "/v1/projects/{project}";
    const ACCESS: Access = Access::Admin;
    const SUMMARY: &str = "Delete a project's leases and history";
    type Body = Empty;
    type Reply = ProjectDeleted;
}

pub struct DeleteFleet;

impl AdminRoute for DeleteFleet {
    const OPERATION: Operation = Operation::DeleteFleet;
    const METHOD: &str = "DELETE";
    const PATH: &str = "/v1/fleet";
    const ACCESS: Access = Access::Admin;
    const SUMMARY: &str = "Delete the devices' leases and history; relays report the devices again";
    type Body = Empty;
    type Reply = FleetDeleted;
}

pub struct Usage;

impl AdminRoute for Usage {
    const OPERATION: Operation = Operation::Usage;
    const METHOD: &str = "GET";
    const PATH: &str = "/v1/usage";
    const ACCESS: Access = Access::Admin;
    const SUMMARY: &str = "Calls served and refused, by UTC day";
    type Body = Empty;
    type Reply = UsageByDay;
}

pub struct CreateCode;

impl AdminRoute for CreateCode {
    const OPERATION: Operation = Operation::CreateCode;
    const METHOD: &str = "POST";
    const PATH: &str = "/v1/codes";
    const ACCESS: Access = Access::Member;
    const SUMMARY: &str = "Make a one-time code that signs a dashboard in";
    type Body = Empty;
    type Reply = SignInCode;
}

pub struct CreateTicket;

impl AdminRoute for CreateTicket {
    const OPERATION: Operation = Operation::CreateTicket;
    const METHOD: &str = "POST";
    const PATH: &str = "/v1/tickets";
    const ACCESS: Access = Access::Member;
    const SUMMARY: &str = "Make a one-use ticket that signs a browser's socket in";
    type Body = Empty;
    type Reply = SocketTicket;
}

pub struct EndSession;

impl AdminRoute for EndSession {
    const OPERATION: Operation = Operation::EndSession;
    const METHOD: &str = "DELETE";
    const PATH: &str = "/v1/sessions/current";
    const ACCESS: Access = Access::Member;
    const SUMMARY: &str = "Sign this dashboard's token out";
    type Body = Empty;
    type Reply = Empty;
}

pub struct CreateInvite;

impl AdminRoute for CreateInvite {
    const OPERATION: Operation = Operation::CreateInvite;
    const METHOD: &str = "POST";
    const PATH: &str = "/v1/invites";
    const ACCESS: Access = Access::Admin;
    const SUMMARY: &str = "Make a code that can be traded for a key once, within an hour";
    type Body = NewInvite;
    type Reply = Invite;
}

pub struct ReleaseKey;

impl AdminRoute for ReleaseKey {
    const OPERATION: Operation = Operation::ReleaseKey;
    const METHOD: &str = "POST";
    const PATH: &str = "/v1/keys/{id}/release";
    const ACCESS: Access = Access::Admin;
    const SUMMARY: &str = "End a revoked key's leases and devices; repeat until there is no `next`";
    type Body = Resume;
    type Reply = KeyReleased;
}

pub struct PreviewGrant;

impl AdminRoute for PreviewGrant {
    const OPERATION: Operation = Operation::PreviewGrant;
    const METHOD: &str = "POST";
    const PATH: &str = "/v1/grants/preview";
    const ACCESS: Access = Access::Member;
    const SUMMARY: &str = "Check an OAuth request, and say who makes it";
    type Body = GrantRequest;
    type Reply = GrantPreview;
}

pub struct CreateGrant;

impl AdminRoute for CreateGrant {
    const OPERATION: Operation = Operation::CreateGrant;
    const METHOD: &str = "POST";
    const PATH: &str = "/v1/grants";
    const ACCESS: Access = Access::Member;
    const SUMMARY: &str = "Agree to an OAuth request";
    type Body = NewGrant;
    type Reply = GrantRedirect;
}

pub struct CreateToken;

impl AdminRoute for CreateToken {
    const OPERATION: Operation = Operation::CreateToken;
    const METHOD: &str = "POST";
    const PATH: &str = "/v1/tenant/token";
    const ACCESS: Access = Access::Operator;
    const SUMMARY: &str = "Make a token that is an admin of the tenant's projects for 12 hours";
    type Body = Empty;
    type Reply = SignedIn;
}

pub struct BackUpTenant;

impl AdminRoute for BackUpTenant {
    const OPERATION: Operation = Operation::BackUpTenant;
    const METHOD: &str = "POST";
    const PATH: &str = "/v1/tenant/backup";
    const ACCESS: Access = Access::Admin;
    const SUMMARY: &str =
        "Read a page of the tenant's settings, keys and projects; repeat until there is no `next`";
    type Body = Resume;
    type Reply = TenantPage;
}

pub struct RestoreTenant;

impl AdminRoute for RestoreTenant {
    const OPERATION: Operation = Operation::RestoreTenant;
    const METHOD: &str = "POST";
    const PATH: &str = "/v1/tenant/restore";
    const ACCESS: Access = Access::Admin;
    const SUMMARY: &str = "Merge in a page of a backup; a key that is known here stays as it is";
    type Body = TenantRestore;
    type Reply = TenantRestored;
}

pub struct Metrics;

impl AdminRoute for Metrics {
    const OPERATION: Operation = Operation::Metrics;
    const METHOD: &str = "GET";
    const PATH: &str = "/metrics";
    const ACCESS: Access = Access::Admin;
    const SUMMARY: &str = "The tenant's figures, in Prometheus's text format";
    type Body = Empty;
    type Reply = Empty;
}
