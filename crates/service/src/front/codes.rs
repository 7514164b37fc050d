//! The routes that take a one-time code in place of a key. A made-up code reaches no object.

use leasehold_api::admin::{Join, SignIn};
use leasehold_api::arguments;
use leasehold_api::key::Secrets;
use serde::de::DeserializeOwned;

use super::{Objects, Unreachable};
use crate::admission::http::Response;
use crate::admission::unauthorized;
use crate::tenant::Message;

/// The id of the tenant that has issued a code or a refresh token, if this server has.
pub(super) fn tenant_of<'a>(secrets: Secrets<'_>, code: &'a str) -> Option<&'a str> {
    secrets
        .unseal(code)?
        .split_once('.')
        .map(|(tenant, _)| tenant)
}

/// A body that cannot be read is refused as a wrong code is.
fn read<T: DeserializeOwned + Default>(body: &[u8]) -> T {
    T::deserialize(&arguments::parse_json(body).unwrap_or_default()).unwrap_or_default()
}

/// Trades a code for a dashboard's token.
pub async fn sign_in(
    objects: &impl Objects,
    secrets: Secrets<'_>,
    body: &[u8],
) -> Result<Response, Unreachable> {
    let SignIn { code } = read(body);
    Ok(Response::of(
        &match tenant_of(secrets.only_current(), &code) {
            Some(tenant) => {
                objects
                    .ask_tenant(tenant, &Message::Redeem { code: code.clone() })
                    .await?
            }
            None => {
                unauthorized("That is no code of this server. Run `leasehold dashboard` again.")
            }
        },
    ))
}

/// Trades an invitation's code for a key.
pub async fn join(
    objects: &impl Objects,
    secrets: Secrets<'_>,
    body: &[u8],
) -> Result<Response, Unreachable> {
    let join: Join = read(body);
    Ok(Response::of(
        &match tenant_of(secrets.only_current(), &join.code) {
            Some(tenant) => {
                objects
                    .ask_tenant(tenant, &Message::Join(join.clone()))
                    .await?
            }
            None => unauthorized(
                "That is no invitation of this server. Copy the whole link, with the part after `#`, or ask for another.",
            ),
        },
    ))
}
