//! Who a client is, and where its codes may be sent.
//!
//! A client that registers gets its own metadata back under a MAC as its id, so nothing is stored.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use leasehold_api::json;
use leasehold_api::key::{self, Secrets};
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::{GRANT_TYPES, Refusal, refusal};
use crate::front::Objects;

const DOCUMENT_BYTES: usize = 10 * 1024;
const DOCUMENT_MS: u32 = 5_000;
const REDIRECTS_MAX: usize = 10;
/// They travel in the client's id, which must fit in a URL.
const REDIRECT_BYTES: usize = 2_000;
const NAME_CHARS: usize = 80;
/// A browser would run or show these itself, and not hand them to an application.
const FORBIDDEN_SCHEMES: [&str; 10] = [
    "javascript",
    "vbscript",
    "data",
    "blob",
    "file",
    "filesystem",
    "about",
    "ftp",
    "ws",
    "wss",
];

#[derive(Serialize, Deserialize)]
pub(super) struct Client {
    #[serde(default)]
    client_name: Option<String>,
    redirect_uris: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Registration {
    client_id: String,
    #[serde(flatten)]
    client: Client,
    token_endpoint_auth_method: &'static str,
    grant_types: [&'static str; 2],
    response_types: [&'static str; 1],
}

#[derive(Deserialize)]
struct Document {
    client_id: String,
    #[serde(flatten)]
    client: Client,
}

pub(super) enum Identified {
    Registered(Client),
    /// Its metadata is at this URL.
    Published(Url),
}

pub(super) fn register(secrets: Secrets<'_>, body: &[u8]) -> Result<Registration, Refusal> {
    let unreadable = || {
        refusal(
            "invalid_client_metadata",
            "Send up to 10 KiB of JSON with `redirect_uris`.",
        )
    };
    if body.len() > DOCUMENT_BYTES {
        return Err(unreadable());
    }
    let mut client: Client = json::read(body, json::CALL).map_err(|_| unreadable())?;
    client.client_name = Some(client.name());
    let uris = &client.redirect_uris;
    let bytes: usize = uris.iter().map(String::len).sum();
    let are_safe = uris.iter().all(|uri| safe_redirect(uri).is_some());
    if !(1..=REDIRECTS_MAX).contains(&uris.len()) || bytes > REDIRECT_BYTES || !are_safe {
        let rule = "Give 1 to 10 redirects, of 2,000 bytes in all, with no fragment. Each is https, \
                    http on loopback, or an application's own scheme.";
        return Err(refusal("invalid_redirect_uri", rule));
    }
    let metadata = BASE64.encode(serde_json::to_vec(&client).map_err(|_| unreadable())?);
    Ok(Registration {
        client_id: key::seal(secrets.current, &metadata),
        client,
        token_endpoint_auth_method: "none",
        grant_types: GRANT_TYPES,
        response_types: ["code"],
    })
}

pub(super) fn identify(secrets: Secrets<'_>, id: &str) -> Result<Identified, Refusal> {
    let registered = || serde_json::from_slice(&BASE64.decode(secrets.unseal(id)?).ok()?).ok();
    // A URL that parsing would change has dot segments, or another spelling of its host.
    let is_document = |url: &Url| {
        url.scheme() == "https"
            && url.as_str() == id
            && url.domain().is_some()
            && url.path() != "/"
            && url.fragment().is_none()
            && !url.authority().contains('@')
    };
    let published = || {
        Url::parse(id)
            .ok()
            .filter(is_document)
            .map(Identified::Published)
    };
    registered()
        .map(Identified::Registered)
        .or_else(published)
        .ok_or_else(|| {
            refusal(
                "invalid_client",
                "`client_id` is neither registered here nor the https URL of a metadata document.",
            )
        })
}

/// The runtime connects to public addresses only, whatever the name resolves to. Why a fetch has
/// failed is not told, since that would map the server's network.
pub(super) async fn fetch(objects: &impl Objects, url: &Url) -> Result<Client, Refusal> {
    let body = objects
        .fetch_public(url.as_str(), DOCUMENT_BYTES, DOCUMENT_MS)
        .await;
    let document = body
        .ok()
        .and_then(|body| json::read::<Document>(&body, json::CALL).ok());
    let document =
        document.filter(|it| it.client_id == url.as_str() && it.client.client_name.is_some());
    document.map(|document| document.client).ok_or_else(|| {
        let rule = "The client's metadata document cannot be used. It must be at a public address, with no \
                    redirect, and be up to 10 KiB of JSON with its own URL as `client_id`, a `client_name` and \
                    `redirect_uris`.";
        refusal("invalid_client", rule)
    })
}

impl Client {
    pub fn name(&self) -> String {
        let name = self.client_name.as_deref().unwrap_or("An unnamed client");
        name.chars()
            .filter(|it| !it.is_control())
            .take(NAME_CHARS)
            .collect()
    }

    /// The match is exact, except that a program on loopback may listen on any port.
    pub fn check_redirect(&self, uri: &str) -> Result<Url, Refusal> {
        let without_port = |uri: &str| {
            let mut url = safe_redirect(uri).filter(|url| url.scheme() == "http")?;
            url.set_port(None).ok().map(|()| url)
        };
        let portless = without_port(uri);
        let matches =
            |own: &String| own == uri || (portless.is_some() && without_port(own) == portless);
        let url = safe_redirect(uri).filter(|_| self.redirect_uris.iter().any(matches));
        url.ok_or_else(|| {
            refusal(
                "invalid_request",
                "`redirect_uri` is not one that the client has registered.",
            )
        })
    }
}

fn safe_redirect(uri: &str) -> Option<Url> {
    let url = Url::parse(uri).ok()?;
    let is_safe = match url.scheme() {
        "http" => is_loopback(&url),
        scheme => !FORBIDDEN_SCHEMES.contains(&scheme),
    };
    (is_safe && url.fragment().is_none() && !url.authority().contains('@')).then_some(url)
}

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
