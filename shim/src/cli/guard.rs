//! `leasehold guard`: refuses a commit that touches what others hold.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};

use leasehold_core::Resource;
use leasehold_protocol::protection::{PATHS, Request};
use leasehold_protocol::{Invalid, Outcome, Status, text};

use super::output::Output;
use crate::checkout::{OnGuard, OnOffline};
use crate::client::Client;
use crate::settings::{self, Settings};

const BYPASS: &str = "To commit all the same: LEASEHOLD_GUARD=off git commit";

pub async fn run(settings: Settings, warn: bool, output: Output) -> Result<i32, Outcome> {
    let mode = match settings::variable("LEASEHOLD_GUARD").map(|mode| mode.to_ascii_lowercase()).as_deref() {
        Some("off" | "0" | "false" | "no") => return Ok(0),
        _ if warn => Some(OnGuard::Warn),
        Some("warn") => Some(OnGuard::Warn),
        Some("refuse" | "on" | "1") => Some(OnGuard::Refuse),
        None => None,
        Some(_) => return Err(Invalid::new("LEASEHOLD_GUARD", "must be off, warn or refuse").into()),
    };
    let agent = settings.agent.clone();
    let client = Client::brief(settings.impatient(), String::new());
    let checkout = client.checkouts.select(None)?;
    let mut verdict = Outcome::ok();
    // Long paths make a long request.
    for paths in staged()?.chunks(PATHS / 5) {
        let request = Request::Guard { checkout: checkout.id.clone(), agent: agent.clone(), paths: paths.to_vec() };
        verdict = client.protect(request).await;
        if verdict.status() != Status::Ok {
            break;
        }
    }
    let refuses = mode.unwrap_or(checkout.policy.guard) == OnGuard::Refuse
        && match verdict.status() {
            Status::Ok => false,
            Status::Conflict => true,
            _ => checkout.policy.offline == OnOffline::Block,
        };
    if output.json {
        output.show(&verdict.with("refused", refuses), String::new);
    } else if verdict.status() != Status::Ok {
        let unchecked = if verdict.status() == Status::Conflict { "" } else { "This commit could not be checked. " };
        let label = if refuses { "commit refused" } else { "warning" };
        eprintln!("leasehold: {label}: {unchecked}{}", text::printable(verdict.message()));
        text::details(&verdict).iter().for_each(|line| eprintln!("{line}"));
        if refuses {
            eprintln!("Unstage those paths or try again later. {BYPASS}");
        }
    }
    Ok(i32::from(refuses))
}

/// What the commit changes, with both ends of a rename. A merge changes only what differs from
/// both of its sides. Git's environment is kept, since `git commit -a` stages in another index.
fn staged() -> Result<Vec<String>, Invalid> {
    let against = |revision: &[&str]| {
        let mut git = Command::new("git");
        git.args(["diff", "--cached", "--name-only", "-z", "--no-renames", "--no-relative"]).args(revision).arg("--");
        let output = git.stdin(Stdio::null()).output().ok().filter(|output| output.status.success())?;
        Some(String::from_utf8_lossy(&output.stdout).split_terminator('\0').map(str::to_owned).collect::<BTreeSet<_>>())
    };
    let ours = against(&[])
        .ok_or_else(|| Invalid::new("guard", "could not ask git what is staged; run it in a git checkout"))?;
    let theirs = against(&["MERGE_HEAD"]);
    let changed = ours.into_iter().filter(|path| theirs.as_ref().is_none_or(|theirs| theirs.contains(path)));
    Ok(changed.map(|path| leasable(&path)).collect())
}

/// A name that no lease can have may still lie in a directory that is leased.
fn leasable(path: &str) -> String {
    let path = format!("./{}", path.replace(|c: char| c.is_control() || c == '*', "\u{fffd}"));
    let mut outwards = std::iter::successors(Some(path.as_str()), |path| Some(path.rsplit_once('/')?.0));
    outwards.find(|path| Resource::path(path).is_ok()).unwrap_or(".").to_owned()
}
