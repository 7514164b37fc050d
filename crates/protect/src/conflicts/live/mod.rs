//! Keeps a checkout in touch with the others: it reports its work, compares it with theirs, and
//! tells of conflicts.

mod base;
mod branches;
mod compare;
mod exchange;
mod landed;
mod left;
mod listing;
mod notes;
mod order;
mod peers;
mod round;
mod site;
mod tell;

use std::path::Path;
use std::time::{Duration, Instant};

use leasehold_client::{Client, Control};
use tokio::task::spawn_blocking;
use tokio::time::timeout_at;

pub(crate) use self::base::Base;
pub use self::listing::{Listing, list};
use self::round::Round;
use self::site::Site;

/// All of this ends this long after its hook began. An editor gives a hook 20 s.
const HOOK_LIMIT: Duration = Duration::from_secs(6);
/// Comparing stops sooner, so that what was found is kept and told.
const COMPARING_LIMIT: Duration = Duration::from_secs(3);

/// What has just happened in a checkout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// An edit or a shell command has changed files or the commit.
    Changed,
    TurnStart,
    TurnEnd,
    /// Someone has asked for the list.
    Asked,
}

/// Reports on the client's checkout, and posts each new conflict to the agents on both sides.
///
/// It fails in silence. The next hook starts from the working tree again, so nothing is lost.
pub async fn follow(client: &Client, control: &Control, moment: Moment, began: Instant) {
    let checkout = client.checkouts.select(None).ok();
    let site = checkout.and_then(|checkout| Site::of(client, &checkout, control, client.name()));
    let deadline = began + COMPARING_LIMIT;
    let Some(site) = site.filter(|site| site.is_tracked && Instant::now() < deadline) else {
        return;
    };
    let work = spawn_blocking(move || {
        let others = hear(site, moment, deadline).unwrap_or_default();
        for other in others.into_iter().take_while(|_| Instant::now() < deadline) {
            hear(other, Moment::Changed, deadline);
        }
    });
    let _ = timeout_at((began + HOOK_LIMIT).into(), work).await;
}

/// One round for an agent. Returns the sites, in this home folder, that have news of it to hear.
fn hear(site: Site, moment: Moment, deadline: Instant) -> Option<Vec<Site>> {
    if is_mid_merge(site.root()) {
        return None;
    }
    let mut round = Round::begin(site, moment, None, deadline).ok()?;
    round.run();
    // What is posted at a turn's end would be old by the next prompt, which looks again.
    if moment != Moment::TurnEnd {
        round.tell();
    }
    Some(round.others_to_tell())
}

/// Whether git has stopped part-way, so that the files are no branch's own work.
fn is_mid_merge(root: &Path) -> bool {
    let marks = [
        "MERGE_HEAD",
        "CHERRY_PICK_HEAD",
        "rebase-merge",
        "rebase-apply",
    ];
    leasehold_git::own_directory(root)
        .is_some_and(|own| marks.iter().any(|mark| own.join(mark).exists()))
}
