//! The admin's commands against a local server whose disk is full or whose data is damaged.

use leasehold_api::admin::{ShowTenant, TenantAndKey};
use leasehold_api::{Empty, Outcome, Status};
use leasehold_client::checkout::Checkouts;
use leasehold_client::server::{Server, unavailable};
use leasehold_client::settings::Settings;
use leasehold_runtime::Trouble;

use crate::admin::Routes;

/// The checkout's server and project.
fn here(settings: &Settings) -> Option<(Server, String)> {
    let checkout = Checkouts::new(settings).select(None).ok()?;
    let server = Server::choose(settings, checkout.server.as_deref()).ok()?;
    Some((server, checkout.project.clone()))
}

/// Names the cause of a command's failure, if that is the local server's storage. `target` is the
/// project or fleet that the command named, if it is not about the checkout's own project.
pub fn explain(settings: &Settings, target: Option<String>, failure: Outcome) -> Outcome {
    here(settings)
        .filter(|_| failure.status() == Status::Unavailable)
        .and_then(|(server, own)| server.storage_failure(&target.unwrap_or(own)))
        .unwrap_or(failure)
}

/// After a deletion has failed: deletes the files of the project or fleet if they are damaged,
/// since the server cannot. `project` is in its stored form. Returns whether it did.
pub async fn discard_if_damaged(
    settings: &Settings,
    routes: &Routes<'_>,
    project: &str,
) -> Result<bool, Outcome> {
    let Some((Server::Local { local, .. }, _)) = here(settings) else {
        return Ok(false);
    };
    let shown = routes.request::<ShowTenant>("", &Empty {}).await;
    let TenantAndKey { tenant, .. } = shown.reply()?;
    let storage = local.storage();
    let is_damaged = matches!(
        storage.cause_of_failure(&tenant.id, project),
        Some(Trouble::DamagedProject { .. } | Trouble::DamagedFleet(_))
    );
    if is_damaged {
        storage.discard(&tenant.id, project).map_err(unavailable)?;
    }
    Ok(is_damaged)
}
