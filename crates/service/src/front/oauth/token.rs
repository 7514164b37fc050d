//! The token endpoint. Only a code or a refresh token that this server has made reaches a tenant.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use leasehold_api::Outcome;
use leasehold_api::key::Secrets;
use sha2::{Digest, Sha256};

use super::{Parameters, Refusal, refusal};
use crate::front::{Objects, Unreachable, codes};
use crate::tenant::{Message, TokenRequest, Tokens};

pub(super) async fn serve(
    objects: &impl Objects,
    secrets: Secrets<'_>,
    issuer: &str,
    body: &[u8],
) -> Result<Result<Tokens, Refusal>, Unreachable> {
    let request = match read(issuer, body) {
        Ok(request) => request,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let Some(tenant) = codes::tenant_of(secrets, &request.text).map(str::to_owned) else {
        return Ok(Err(refusal(
            "invalid_grant",
            "That is no code or refresh token of this server.",
        )));
    };
    let answer = objects
        .ask_tenant(&tenant, &Message::Token(request))
        .await?;
    Ok(answer
        .reply()
        .map_err(|failure: Outcome| refusal("invalid_grant", failure.message())))
}

fn read(issuer: &str, body: &[u8]) -> Result<TokenRequest, Refusal> {
    let form = Parameters::parse(body)?;
    let (text, challenge) = match form.required("grant_type")? {
        "authorization_code" => (
            form.required("code")?,
            Some(challenge_of(form.required("code_verifier")?)?),
        ),
        "refresh_token" => (form.required("refresh_token")?, None),
        _ => {
            return Err(refusal(
                "unsupported_grant_type",
                "Use `authorization_code` or `refresh_token`.",
            ));
        }
    };
    Ok(TokenRequest {
        text: text.to_owned(),
        challenge,
        client_id: form.required("client_id")?.to_owned(),
        redirect_uri: form.optional("redirect_uri")?.map(str::to_owned),
        audience: form.audience(issuer)?,
    })
}

fn challenge_of(verifier: &str) -> Result<String, Refusal> {
    if !(43..=128).contains(&verifier.len()) {
        return Err(refusal(
            "invalid_request",
            "`code_verifier` has 43 to 128 characters.",
        ));
    }
    Ok(BASE64.encode(Sha256::digest(verifier)))
}
