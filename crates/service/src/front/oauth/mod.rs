//! OAuth 2.1 for remote MCP, as the MCP specification's authorization pages describe it.
//!
//! Nothing is stored, and nothing is fetched, before a person who is signed in asks for it.

mod authorize;
mod client;
mod token;

use leasehold_api::key::Secrets;
use serde::Serialize;
use url::form_urlencoded;

pub(super) use self::authorize::{consent, preview};
use super::{Objects, Request, Unreachable};
use crate::admission::http::Response;

/// `/mcp` offers no OAuth, since some clients drop a fixed header once a server does.
const RESOURCE_PATH: &str = "/oauth/mcp";
const RESOURCE_METADATA_PATH: &str = "/.well-known/oauth-protected-resource";
pub const AUTHORIZE_PATH: &str = "/oauth/authorize";
const TOKEN_PATH: &str = "/oauth/token";
const REGISTER_PATH: &str = "/oauth/register";
const GRANT_TYPES: [&str; 2] = ["authorization_code", "refresh_token"];
const FORM_BYTES: usize = 16 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoint {
    ResourceMetadata,
    ServerMetadata,
    Register,
    Authorize,
    Token,
}

impl Endpoint {
    pub(super) fn at(path: &str) -> Option<Self> {
        match path {
            "/.well-known/oauth-authorization-server" => Some(Self::ServerMetadata),
            REGISTER_PATH => Some(Self::Register),
            AUTHORIZE_PATH => Some(Self::Authorize),
            TOKEN_PATH => Some(Self::Token),
            _ => {
                let resource = path.strip_prefix(RESOURCE_METADATA_PATH)?;
                (resource.is_empty() || is_resource(resource)).then_some(Self::ResourceMetadata)
            }
        }
    }
}

pub fn is_resource(path: &str) -> bool {
    path.strip_suffix('/').unwrap_or(path) == RESOURCE_PATH
}

/// The server's own URL. Behind a proxy the request itself is plain http, but OAuth allows that
/// only on loopback.
pub(super) fn issuer(request: &dyn Request) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-:[]".contains(&byte);
    let host = request
        .header("host")
        .filter(|host| host.bytes().all(is_plain));
    let host = host.unwrap_or_default().to_ascii_lowercase();
    let is_local =
        url::Url::parse(&format!("http://{host}")).is_ok_and(|url| client::is_loopback(&url));
    let is_proxied = request
        .header("x-forwarded-proto")
        .is_some_and(|it| it == "https");
    match is_local && !is_proxied {
        true => format!("http://{host}"),
        false => format!("https://{}", host.trim_end_matches(":443")),
    }
}

pub(super) fn resource(request: &dyn Request) -> String {
    issuer(request) + RESOURCE_PATH
}

/// The `WWW-Authenticate` of a 401 at the resource, from which a client starts.
pub fn challenge(request: &dyn Request) -> String {
    let error = match request.header("authorization") {
        Some(_) => ", error=\"invalid_token\"",
        None => "",
    };
    let issuer = issuer(request);
    format!("Bearer resource_metadata=\"{issuer}{RESOURCE_METADATA_PATH}{RESOURCE_PATH}\"{error}")
}

/// A refusal in OAuth's shape.
#[derive(Debug, Serialize)]
struct Refusal {
    error: &'static str,
    error_description: String,
}

fn refusal(error: &'static str, description: impl Into<String>) -> Refusal {
    Refusal {
        error,
        error_description: description.into(),
    }
}

/// The parameters of a query or a form. A blank one counts as missing.
struct Parameters(Vec<(String, String)>);

impl Parameters {
    fn parse(form: &[u8]) -> Result<Self, Refusal> {
        if form.len() > FORM_BYTES {
            return Err(refusal("invalid_request", "The request is over 16 KiB."));
        }
        Ok(Self(form_urlencoded::parse(form).into_owned().collect()))
    }

    fn optional(&self, name: &str) -> Result<Option<&str>, Refusal> {
        let mut found = self
            .0
            .iter()
            .filter(|(it, value)| it == name && !value.is_empty());
        match (found.next(), found.next()) {
            (_, Some(_)) => Err(refusal(
                "invalid_request",
                format!("`{name}` is given twice."),
            )),
            (first, None) => Ok(first.map(|(_, value)| value.as_str())),
        }
    }

    fn required(&self, name: &str) -> Result<&str, Refusal> {
        let missing = || refusal("invalid_request", format!("`{name}` is missing."));
        self.optional(name)?.ok_or_else(missing)
    }

    /// The URL that tokens are for. A client may ask for no other.
    fn audience(&self, issuer: &str) -> Result<String, Refusal> {
        let audience = format!("{issuer}{RESOURCE_PATH}");
        let is_ours = |asked: &str| {
            let url = url::Url::parse(asked)
                .ok()
                .filter(|url| url.fragment().is_none());
            url.is_some_and(|url| {
                url.origin().ascii_serialization() == issuer && is_resource(url.path())
            })
        };
        if !self.optional("resource")?.is_none_or(is_ours) {
            return Err(refusal(
                "invalid_target",
                format!("`resource` must be {audience}."),
            ));
        }
        Ok(audience)
    }
}

#[derive(Serialize)]
struct ResourceMetadata {
    resource: String,
    resource_name: &'static str,
    authorization_servers: [String; 1],
    bearer_methods_supported: [&'static str; 1],
}

#[derive(Serialize)]
struct ServerMetadata {
    authorization_endpoint: String,
    token_endpoint: String,
    registration_endpoint: String,
    issuer: String,
    response_types_supported: [&'static str; 1],
    grant_types_supported: [&'static str; 2],
    code_challenge_methods_supported: [&'static str; 1],
    token_endpoint_auth_methods_supported: [&'static str; 1],
    authorization_response_iss_parameter_supported: bool,
    client_id_metadata_document_supported: bool,
}

fn server_metadata(issuer: String) -> ServerMetadata {
    ServerMetadata {
        authorization_endpoint: format!("{issuer}{AUTHORIZE_PATH}"),
        token_endpoint: format!("{issuer}{TOKEN_PATH}"),
        registration_endpoint: format!("{issuer}{REGISTER_PATH}"),
        issuer,
        response_types_supported: ["code"],
        grant_types_supported: GRANT_TYPES,
        code_challenge_methods_supported: ["S256"],
        token_endpoint_auth_methods_supported: ["none"],
        authorization_response_iss_parameter_supported: true,
        client_id_metadata_document_supported: true,
    }
}

/// `None` asks the host to show the consent page.
pub async fn serve(
    objects: &impl Objects,
    secrets: Secrets<'_>,
    request: &dyn Request,
    endpoint: Endpoint,
    body: &[u8],
) -> Result<Option<Response>, Unreachable> {
    let issuer = issuer(request);
    let refused = |refusal: Refusal| Response::json(400, &refusal);
    let response = match (request.method(), endpoint) {
        // Anyone can register a redirect, so a faulty request is never sent back to one.
        ("GET", Endpoint::Authorize) => {
            let fault = authorize::check(secrets, &issuer, &Parameters(request.query())).err();
            return Ok(fault.map(refused));
        }
        ("OPTIONS", _) => Response::empty(204).with_header("access-control-allow-headers", "*"),
        ("GET", Endpoint::ResourceMetadata) => Response::json(
            200,
            &ResourceMetadata {
                resource: resource(request),
                resource_name: "Leasehold",
                authorization_servers: [issuer],
                bearer_methods_supported: ["header"],
            },
        ),
        ("GET", Endpoint::ServerMetadata) => Response::json(200, &server_metadata(issuer)),
        ("POST", Endpoint::Register) => client::register(secrets, body)
            .map_or_else(refused, |client| Response::json(201, &client)),
        ("POST", Endpoint::Token) => {
            let tokens = token::serve(objects, secrets, &issuer, body).await?;
            tokens.map_or_else(refused, |tokens| Response::json(200, &tokens))
        }
        (_, Endpoint::Register | Endpoint::Token) => Response::wrong_method("POST"),
        _ => Response::wrong_method("GET"),
    };
    // These routes take no cookie, so any page may call them.
    Ok(Some(
        response.with_header("access-control-allow-origin", "*"),
    ))
}
