//! The commit guard: refuses a commit that touches what others hold.

use std::collections::BTreeSet;

use leasehold_api::protection::{Origin, PATHS, Request};
use leasehold_api::{Invalid, Outcome, Status};
use leasehold_client::Client;
use leasehold_client::checkout::{self, OnGuard, OnOffline};
use leasehold_client::settings::{self, Settings};
use leasehold_core::Resource;
use leasehold_git::Git;

use crate::{editors, tracker};

/// Long paths make a long request, so one carries fewer than the server allows.
const PATHS_PER_REQUEST: usize = PATHS / 5;

pub struct Ruling {
    /// `conflict` if others hold a staged path. Any other failure means that nothing was checked.
    pub outcome: Outcome,
    pub is_refused: bool,
}

/// Checks what is staged in the working directory. Returns `None` if the guard is turned off.
pub async fn check(settings: Settings, only_warn: bool) -> Result<Option<Ruling>, Invalid> {
    let policy = checkout::policy_at(&settings.directory);
    let Some(mode) = mode(only_warn, policy.guard)? else {
        return Ok(None);
    };
    let staged = Staged::read()?;
    let outcome = ask_server(settings, staged).await;
    let is_objection = match outcome.status() {
        Status::Ok => false,
        Status::Conflict => true,
        _ => policy.offline == OnOffline::Block,
    };
    Ok(Some(Ruling {
        outcome,
        is_refused: is_objection && mode == OnGuard::Refuse,
    }))
}

/// `None` if the guard is turned off.
fn mode(only_warn: bool, of_project: OnGuard) -> Result<Option<OnGuard>, Invalid> {
    let chosen = settings::variable("LEASEHOLD_GUARD").map(|mode| mode.to_ascii_lowercase());
    match chosen.as_deref() {
        Some("off" | "0" | "false" | "no") => Ok(None),
        _ if only_warn => Ok(Some(OnGuard::Warn)),
        Some("warn") => Ok(Some(OnGuard::Warn)),
        Some("refuse" | "on" | "1") => Ok(Some(OnGuard::Refuse)),
        Some(_) => Err(Invalid::new(
            "LEASEHOLD_GUARD",
            "must be off, warn or refuse",
        )),
        None => Ok(Some(of_project)),
    }
}

async fn ask_server(settings: Settings, staged: Staged) -> Outcome {
    let agent = settings.agent.clone();
    let client = Client::brief(settings.impatient(), String::new(), tracker());
    let checkout = match client.checkouts.select(None) {
        Ok(checkout) => checkout.id.clone(),
        Err(failure) => return failure,
    };
    let origin = Origin {
        checkout,
        conversation: editors::speaker_of_environment()
            .unwrap_or_default()
            .conversation,
        ..Origin::default()
    };
    for (paths, deleted) in [(staged.changed, false), (staged.deleted, true)] {
        for paths in paths.chunks(PATHS_PER_REQUEST) {
            let request = Request::Guard {
                origin: origin.clone(),
                agent: agent.clone(),
                paths: paths.to_vec(),
                deleted,
            };
            let outcome = client.protect(request).await;
            if !outcome.is_ok() {
                return outcome;
            }
        }
    }
    Outcome::ok()
}

/// The paths of the coming commit. A rename is one change and one deletion.
#[derive(Default)]
struct Staged {
    changed: Vec<String>,
    deleted: Vec<String>,
}

impl Staged {
    fn read() -> Result<Self, Invalid> {
        let Some(mut paths) = staged_paths(&[]) else {
            let problem = "could not ask git what is staged; run it in a git checkout";
            return Err(Invalid::new("guard", problem));
        };
        // A merge changes only what differs from both of its sides.
        if let Some(against_theirs) = staged_paths(&["MERGE_HEAD"]) {
            paths.retain(|path| against_theirs.contains(path));
        }
        let deleted = staged_paths(&["--diff-filter=D"]).unwrap_or_default();
        let mut staged = Self::default();
        for path in paths {
            if deleted.contains(&path) {
                staged.deleted.push(leasable(&path));
            } else {
                staged.changed.push(leasable(&path));
            }
        }
        Ok(staged)
    }
}

/// What `git diff --cached` lists with these further arguments, unless it fails.
fn staged_paths(arguments: &[&str]) -> Option<BTreeSet<String>> {
    let listing = Git::inheriting()
        .args(&["diff", "--cached", "--name-only", "-z"])
        .args(&["--no-renames", "--no-relative"])
        .args(arguments)
        .arg("--")
        .run()
        .ok()?;
    Some(listing.split_terminator('\0').map(str::to_owned).collect())
}

/// The path, or its nearest folder that a lease can name. A file whose own name cannot be leased
/// may still lie in a directory that is.
fn leasable(path: &str) -> String {
    let path = format!("./{}", checkout::literal(path));
    let mut outwards =
        std::iter::successors(Some(path.as_str()), |path| Some(path.rsplit_once('/')?.0));
    outwards
        .find(|path| Resource::path(path).is_ok())
        .unwrap_or(".")
        .to_owned()
}
