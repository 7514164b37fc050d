//! The leases that others hold in one checkout.

use std::path::Path;

use leasehold_api::catalogue::CommonArgs;
use leasehold_api::leases::{ClaimsList, ClaimsListArgs, LeaseDetails, LeasePage};
use leasehold_api::limits::PAGE_ROWS;
use leasehold_api::lists::PageArgs;
use leasehold_api::protection::SHELL_HOOK;
use leasehold_client::identity::Speaker;
use leasehold_client::settings::{self, Settings};
use leasehold_client::{Client, Control};
use leasehold_core::Resource;

use crate::tracker;

/// How many of a project's newest leases are looked at.
const LEASES: usize = 2_000;

pub(super) struct Holder {
    pub name: String,
    /// Empty if the lease was not taken in an editor.
    pub conversation: String,
    pub is_of_hook: bool,
    pub paths: Vec<Resource>,
}

/// One for each lease. There are none if the server does not answer.
pub(super) async fn in_checkout(
    settings: &Settings,
    speaker: &Speaker,
    root: &Path,
) -> Vec<Holder> {
    let names = speaker.names(&settings.home, settings.agent.as_deref());
    let is_own = |lease: &LeaseDetails| {
        lease.source.conversation == speaker.conversation
            || names.own.contains(&lease.owner)
            || names.parents.contains(&lease.owner)
    };
    let settings = Settings {
        directory: root.to_owned(),
        agent: None,
        ..settings.clone()
    };
    let client = Client::brief(settings, SHELL_HOOK.to_owned(), tracker());
    let Ok(checkout) = client.checkouts.select(None) else {
        return Vec::new();
    };
    let mut leases = all_leases(&client).await;
    leases.retain(|lease| lease.source.checkout == checkout.id && !is_own(lease));
    let holder = |lease: LeaseDetails| {
        let paths = lease.resources.paths.iter();
        Holder {
            paths: paths.filter_map(|path| Resource::path(path).ok()).collect(),
            name: lease.owner,
            conversation: lease.source.conversation,
            is_of_hook: lease.source.hook,
        }
    };
    leases.into_iter().map(holder).collect()
}

/// Those of a `leasehold run` around the editor are left out.
async fn all_leases(client: &Client) -> Vec<LeaseDetails> {
    let runs = settings::leases_of_run();
    let mut leases = Vec::new();
    let mut args = ClaimsListArgs {
        query: None,
        path: None,
        all: Some(true),
        page: PageArgs {
            limit: i64::try_from(PAGE_ROWS).ok(),
            before: None,
        },
    };
    let (common, control) = (CommonArgs::default(), Control::default());
    while leases.len() < LEASES {
        let outcome = client.call_as::<ClaimsList>(&args, &common, &control).await;
        let Ok(page) = outcome.reply::<LeasePage>() else {
            break;
        };
        let rows = page
            .claims
            .into_iter()
            .filter(|row| !runs.contains(&row.id));
        leases.extend(rows.map(|row| row.lease));
        if page.count == 0 || page.next_before.is_none() {
            break;
        }
        args.page.before = page.next_before;
    }
    leases
}
