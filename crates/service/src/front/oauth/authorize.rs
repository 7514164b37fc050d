//! An authorization request, and a person's answer to it.

use leasehold_api::admin::{GrantPreview, GrantRedirect, GrantRequest, NewGrant};
use leasehold_api::key::{GrantTerms, Identity, Secrets};
use leasehold_api::{Outcome, Status};
use url::Url;

use super::client::{self, Identified};
use super::{Parameters, Refusal, refusal};
use crate::front::{Objects, Unreachable};
use crate::tenant::{Consent, GrantCode, Message};

/// The length of a SHA-256 in base64 without padding.
const CHALLENGE_BYTES: usize = 43;

pub(super) struct Authorization {
    client_id: String,
    client: Identified,
    redirect_uri: String,
    challenge: String,
    audience: String,
    state: Option<String>,
}

/// One whose client is known, and owns the redirect.
struct Verified {
    request: Authorization,
    client_name: String,
    redirect: Url,
}

/// Checks all that needs no fetch.
pub(super) fn check(
    secrets: Secrets<'_>,
    issuer: &str,
    query: &Parameters,
) -> Result<Authorization, Refusal> {
    let (client_id, redirect_uri) = (
        query.required("client_id")?,
        query.required("redirect_uri")?,
    );
    let client = client::identify(secrets, client_id)?;
    if let Identified::Registered(client) = &client {
        client.check_redirect(redirect_uri)?;
    }
    if query.required("response_type")? != "code" {
        return Err(refusal(
            "unsupported_response_type",
            "`response_type` must be `code`.",
        ));
    }
    let challenge = query.required("code_challenge")?;
    if query.required("code_challenge_method")? != "S256" || challenge.len() != CHALLENGE_BYTES {
        return Err(refusal("invalid_request", "PKCE with `S256` is required."));
    }
    Ok(Authorization {
        client_id: client_id.to_owned(),
        client,
        redirect_uri: redirect_uri.to_owned(),
        challenge: challenge.to_owned(),
        audience: query.audience(issuer)?,
        state: query.optional("state")?.map(str::to_owned),
    })
}

async fn verify(
    objects: &impl Objects,
    secrets: Secrets<'_>,
    issuer: &str,
    query: &str,
) -> Result<Verified, Outcome> {
    let verified = async {
        let request = check(
            secrets,
            issuer,
            &Parameters::parse(query.trim_start_matches('?').as_bytes())?,
        )?;
        let client = match &request.client {
            Identified::Registered(client) => client,
            Identified::Published(url) => &client::fetch(objects, url).await?,
        };
        let (client_name, redirect) =
            (client.name(), client.check_redirect(&request.redirect_uri)?);
        Ok(Verified {
            request,
            client_name,
            redirect,
        })
    };
    let failure = |refusal: Refusal| Outcome::failure(Status::Invalid, refusal.error_description);
    verified.await.map_err(failure)
}

impl Verified {
    /// Where the browser takes the answer. `iss` tells a client of several servers whose it is.
    fn answer(&self, issuer: &str, name: &str, value: &str) -> String {
        let mut url = self.redirect.clone();
        let state = self.request.state.iter().map(|state| ("state", state));
        url.query_pairs_mut()
            .append_pair(name, value)
            .extend_pairs(state)
            .append_pair("iss", issuer);
        url.into()
    }
}

pub async fn preview(
    objects: &impl Objects,
    secrets: Secrets<'_>,
    issuer: &str,
    asked: GrantRequest,
) -> Outcome {
    let verified = match verify(objects, secrets, issuer, &asked.request).await {
        Ok(verified) => verified,
        Err(failure) => return failure,
    };
    let redirect = &verified.redirect;
    let is_web = matches!(redirect.scheme(), "http" | "https");
    Outcome::of(&GrantPreview {
        client: verified.client_name.clone(),
        client_host: match &verified.request.client {
            Identified::Published(url) => url.host_str().map(str::to_owned),
            Identified::Registered(_) => None,
        },
        destination: match is_web {
            true => redirect.authority().to_owned(),
            false => format!("{}://{}", redirect.scheme(), redirect.authority()),
        },
        is_local: !is_web || client::is_loopback(redirect),
        refusal: verified.answer(issuer, "error", "access_denied"),
    })
}

pub async fn consent(
    objects: &impl Objects,
    secrets: Secrets<'_>,
    issuer: &str,
    maker: &Identity,
    grant: NewGrant,
) -> Result<Outcome, Unreachable> {
    let verified = match verify(objects, secrets, issuer, &grant.request).await {
        Ok(verified) => verified,
        Err(failure) => return Ok(failure),
    };
    let request = &verified.request;
    let consent = Message::Consent(Box::new(Consent {
        maker: maker.clone(),
        project: grant.project,
        terms: GrantTerms {
            agent: grant.agent,
            devices: grant.devices.unwrap_or(false),
            audience: request.audience.clone(),
        },
        client_id: request.client_id.clone(),
        client_name: verified.client_name.clone(),
        redirect_uri: request.redirect_uri.clone(),
        challenge: request.challenge.clone(),
    }));
    Ok(
        match objects.ask_tenant(&maker.tenant, &consent).await?.reply() {
            Ok(GrantCode { code }) => Outcome::of(&GrantRedirect {
                redirect: verified.answer(issuer, "code", &code),
            }),
            Err(refusal) => refusal,
        },
    )
}
