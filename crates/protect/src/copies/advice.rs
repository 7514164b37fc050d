//! What an agent is told to do about a change that its copy lacks.

use std::path::Path;

use leasehold_api::protection::{Recorded, StaleRow, StaleState};
use leasehold_client::identity::Speaker;

use super::judge::Stale;
use super::landed::file;
use crate::sources::{Source, merge_command, shell_word};
use crate::work::Work;

const ABANDONED: &str = "If it was abandoned, `leasehold stale --dismiss PATH` clears this.";

/// The rows that `speaker` is shown in the checkout at `root`.
pub fn rows(home: &Path, root: &Path, speaker: Option<&Speaker>, stale: &[Stale]) -> Vec<StaleRow> {
    let is_shared = stale.iter().any(|it| it.source.is_some())
        && Work::read(home, root).has_others_work(speaker);
    stale.iter().map(|it| row(it, is_shared)).collect()
}

/// The names are this repository's own. None that another agent chose goes into a command.
fn command(source: &Source, needs_fetch: bool) -> Option<String> {
    let merge = merge_command(&source.name())?;
    match &source.remote {
        Some(remote) if needs_fetch => {
            Some(format!("git fetch {} && {merge}", shell_word(remote)?))
        }
        _ => Some(merge),
    }
}

fn row(stale: &Stale, is_shared: bool) -> StaleRow {
    let Recorded {
        change, changed_by, ..
    } = &stale.record;
    let needs_fetch = !stale.has_landed;
    let merge = (stale.source.as_ref()).and_then(|source| command(source, needs_fetch));
    let mut command = None;
    let advice = match (stale.state, merge) {
        (StaleState::Unknown, _) => {
            "Your copy could not be checked against it. Fetch, or ask, before editing.".to_owned()
        }
        (StaleState::Uncommitted, _) => {
            format!("It is not committed yet. Ask for it, or edit other files first. {ABANDONED}")
        }
        (_, None) => format!(
            "It has not reached your upstream or base branch, so do not merge it. Keep your edit \
             clear of it, or edit other files first. {ABANDONED}"
        ),
        (_, Some(_)) if is_shared => "Someone else has uncommitted work in this checkout, so \
             leave its branch as it is until that is committed. Edit other files first."
            .to_owned(),
        (StaleState::Unpushed, Some(merge)) => format!(
            "It is not pushed yet. Once it is, commit your own files and run `{merge}` before \
             editing. {ABANDONED}"
        ),
        (_, Some(merge)) => {
            let advice = format!("Before editing, commit your own files and run `{merge}`.");
            command = Some(merge);
            advice
        }
    };
    StaleRow {
        path: file(change).to_owned(),
        changed_by: changed_by.clone(),
        branch: change.branch.clone(),
        commit: change.commit.clone(),
        state: stale.state,
        command,
        advice,
    }
}
