//! `leasehold guard`: refuses a commit that touches what others hold.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};

use leasehold_api::protection::{Origin, PATHS, Request};
use leasehold_api::{Invalid, Outcome, Status, text};
use leasehold_core::Resource;

use super::output::Output;
use crate::checkout::{self, OnGuard, OnOffline};
use crate::client::Client;
use crate::conversation::Speaker;
use crate::settings::{self, Settings};

const BYPASS: &str = "If a holder is you, name it in LEASEHOLD_AGENT. To commit all the same: LEASEHOLD_GUARD=off git commit";

pub async fn run(
    settings: Settings,
    warn: bool,
    refusal_code: u8,
    output: Output,
) -> Result<i32, Outcome> {
    let mode = match settings::variable("LEASEHOLD_GUARD")
        .map(|mode| mode.to_ascii_lowercase())
        .as_deref()
    {
        Some("off" | "0" | "false" | "no") => return Ok(0),
        _ if warn => Some(OnGuard::Warn),
        Some("warn") => Some(OnGuard::Warn),
        Some("refuse" | "on" | "1") => Some(OnGuard::Refuse),
        None => None,
        Some(_) => {
            return Err(Invalid::new("LEASEHOLD_GUARD", "must be off, warn or refuse").into());
        }
    };
    let (agent, policy) = (
        settings.agent.clone(),
        checkout::policy_at(&settings.directory),
    );
    let verdict = ask(
        &Client::brief(settings.impatient(), String::new()),
        agent,
        staged()?,
    )
    .await;
    let refuses = mode.unwrap_or(policy.guard) == OnGuard::Refuse
        && match verdict.status() {
            Status::Ok => false,
            Status::Conflict => true,
            _ => policy.offline == OnOffline::Block,
        };
    if output.json {
        output.show(&verdict.with("refused", refuses), String::new);
    } else if verdict.status() != Status::Ok {
        let unchecked = if verdict.status() == Status::Conflict {
            ""
        } else {
            "This commit could not be checked. "
        };
        let label = if refuses { "commit refused" } else { "warning" };
        eprintln!(
            "leasehold: {label}: {unchecked}{}",
            text::printable(verdict.message())
        );
        text::details(&verdict)
            .iter()
            .for_each(|line| eprintln!("{line}"));
        if refuses {
            eprintln!("Unstage those paths or try again later. {BYPASS}");
        }
    }
    Ok(if refuses { refusal_code.into() } else { 0 })
}

async fn ask(
    client: &Client,
    agent: Option<String>,
    (changed, deleted): (Vec<String>, Vec<String>),
) -> Outcome {
    let checkout = match client.checkouts.select(None) {
        Ok(checkout) => checkout.id.clone(),
        Err(failure) => return failure,
    };
    let conversation = Speaker::of_environment().unwrap_or_default().conversation;
    let origin = Origin {
        checkout,
        conversation,
        ..Origin::default()
    };
    for (paths, deleted) in [(changed, false), (deleted, true)] {
        // Long paths make a long request.
        for paths in paths.chunks(PATHS / 5) {
            let request = Request::Guard {
                origin: origin.clone(),
                agent: agent.clone(),
                paths: paths.to_vec(),
                deleted,
            };
            let verdict = client.protect(request).await;
            if verdict.status() != Status::Ok {
                return verdict;
            }
        }
    }
    Outcome::ok()
}

/// What the commit changes and what it deletes; a rename is both. A merge changes only what differs from
/// both of its sides. Git's environment is kept, since `git commit -a` stages in another index.
fn staged() -> Result<(Vec<String>, Vec<String>), Invalid> {
    let against = |revision: &[&str]| {
        let mut git = Command::new("git");
        git.args([
            "diff",
            "--cached",
            "--name-only",
            "-z",
            "--no-renames",
            "--no-relative",
        ])
        .args(revision)
        .arg("--");
        let output = git
            .stdin(Stdio::null())
            .output()
            .ok()
            .filter(|output| output.status.success())?;
        Some(
            String::from_utf8_lossy(&output.stdout)
                .split_terminator('\0')
                .map(str::to_owned)
                .collect::<BTreeSet<_>>(),
        )
    };
    let ours = against(&[]).ok_or_else(|| {
        Invalid::new(
            "guard",
            "could not ask git what is staged; run it in a git checkout",
        )
    })?;
    let theirs = against(&["MERGE_HEAD"]);
    let changed = ours
        .into_iter()
        .filter(|path| theirs.as_ref().is_none_or(|theirs| theirs.contains(path)));
    let gone = against(&["--diff-filter=D"]).unwrap_or_default();
    let (deleted, changed): (Vec<_>, Vec<_>) = changed.partition(|path| gone.contains(path));
    let leasable = |paths: Vec<String>| paths.iter().map(|path| leasable(path)).collect();
    Ok((leasable(changed), leasable(deleted)))
}

/// A name that no lease can have may still lie in a directory that is leased.
fn leasable(path: &str) -> String {
    let path = format!("./{}", checkout::literal(path));
    let mut outwards =
        std::iter::successors(Some(path.as_str()), |path| Some(path.rsplit_once('/')?.0));
    outwards
        .find(|path| Resource::path(path).is_ok())
        .unwrap_or(".")
        .to_owned()
}
