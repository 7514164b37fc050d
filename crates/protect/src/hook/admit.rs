//! Whether a hook acts on an event. An editor may run several for one event: the project's, the
//! user's, a plugin's, and those that were set up for Claude Code.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::Duration;

use leasehold_client::settings::Settings;
use tempfile::NamedTempFile;

use super::{Event, Kind};
use crate::editors::Editor;
use crate::setup::{Records, Scope, digest_name};

/// How long the first hook to see an event keeps it. It outlasts that hook's own run.
const KEPT: Duration = Duration::from_secs(20);

pub fn admit(settings: &Settings, event: &Event, installed_for: Editor, scope: Scope) -> bool {
    let directory = event.cwd.as_deref().unwrap_or(&settings.directory);
    let records = Records::of(&settings.home, directory);
    if scope != Scope::Project && !records.is_joined() {
        return false;
    }
    records.note_hook(event.editor);
    if event.kind == Kind::Other {
        return true;
    }
    let folder = settings.home.join("events");
    if matches!(event.kind, Kind::TurnEnd | Kind::SessionEnd) {
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            remove_if_old(&entry.path());
        }
    }
    // Acting twice is safer than not acting.
    is_first(&folder, event, &format!("{installed_for} {scope}")).unwrap_or(true)
}

/// The first hook also gets every repeat of the event, so an edit that is tried again is checked
/// again.
fn is_first(folder: &Path, event: &Event, hook: &str) -> io::Result<bool> {
    let path = folder.join(digest_name(format!("{event:?}").as_bytes()));
    remove_if_old(&path);
    fs::create_dir_all(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(hook.as_bytes())?;
    match file.persist_noclobber(&path) {
        Ok(_) => Ok(true),
        Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => {
            Ok(fs::read_to_string(&path)? == hook)
        }
        Err(failure) => Err(failure.error),
    }
}

fn remove_if_old(path: &Path) {
    let written = path.metadata().and_then(|file| file.modified());
    if written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT)) {
        let _ = fs::remove_file(path);
    }
}
