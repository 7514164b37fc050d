//! Writes saved versions back into a checkout.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;
use std::{fmt, fs};

use leasehold_api::text::quoted;
use leasehold_api::{Outcome, Status};
use leasehold_client::identity::Speaker;
use leasehold_client::settings::Settings;
use tempfile::TempPath;

use super::journal::Source;
use super::save::Draft;
use super::{Label, Limits, Plan, Store, Version, disk};
use crate::guard::{Committer, Taken};

const COMMAND: &str = "leasehold restore";

/// Asks the server, by the commit guard's rule, whether others hold any of the plan's files. The
/// answer is `conflict` if so. Any other failure means that nothing was checked.
pub async fn check_leases(settings: Settings, speaker: Option<Speaker>, plan: &Plan) -> Outcome {
    let committer = Committer {
        settings,
        speaker,
        choice: Some("refuse".to_owned()),
        words: None,
        directory: None,
    };
    let changes = plan
        .iter()
        .map(|(path, version)| (path.clone(), *version == Version::Deleted));
    let taken = Taken::from(changes.collect::<BTreeMap<_, _>>());
    match committer.rule(false, || Ok(taken)).await {
        Ok(ruling) => ruling.map_or_else(Outcome::ok, |ruling| ruling.outcome),
        Err(invalid) => invalid.into(),
    }
}

impl Store {
    /// Carries out a plan, and returns the id of the snapshot that undoes it. Every file is made
    /// ready before the first is replaced.
    pub fn restore(&self, plan: &Plan) -> Result<String, Outcome> {
        let failure = |cause| self.failure(&cause);
        let _lock = self.lock().map_err(failure)?;
        let mut drafts = Vec::new();
        for (path, version) in plan {
            let is_planned =
                |folder: &&str| plan.get(*folder).is_some_and(|it| it.blob().is_some());
            if let Some(folder) = disk::folders(path).find(is_planned)
                && version.blob().is_some()
            {
                let problem = format!("{} was saved as a file too; name only one", quoted(folder));
                return Err(refusal(path, problem));
            }
            drafts.push(self.prepare(path, version)?);
        }
        let undo = self.save_replaced(plan)?;
        for (path, draft) in plan.keys().zip(drafts) {
            self.replace(path, draft).map_err(|cause| {
                let message = format!(
                    "{} could not be written: {cause}. The files before it were restored; \
                     `{COMMAND} --from {undo}` undoes that.",
                    quoted(path)
                );
                Outcome::failure(Status::Unavailable, message)
            })?;
        }
        Ok(undo)
    }

    /// Checks the way to `path`, and writes the version under a temporary name on the same disk.
    fn prepare(&self, path: &str, version: &Version) -> Result<Option<TempPath>, Outcome> {
        if !disk::is_inside(path) {
            return Err(refusal(path, "it is not within the checkout"));
        }
        let Some(blob) = version.blob() else {
            return Ok(None);
        };
        if let Some(obstacle) = disk::obstacle(&self.root, path) {
            let problem = format!("{} is not a folder now; move it away", quoted(obstacle));
            return Err(refusal(path, problem));
        }
        let full = self.root.join(path);
        if is_folder(&full) && fs::read_dir(&full).is_ok_and(|mut it| it.next().is_some()) {
            return Err(refusal(path, "it is a folder now; move that away"));
        }
        let bytes = self.get(blob).map_err(|cause| refusal(path, cause))?;
        let folder = full.ancestors().skip(1).find(|folder| folder.is_dir());
        let draft = draft(folder.unwrap_or(&self.root), version, &bytes);
        draft.map(Some).map_err(|cause| refusal(path, cause))
    }

    fn save_replaced(&self, plan: &Plan) -> Result<String, Outcome> {
        let failure = |cause| self.failure(&cause);
        // No hook is waiting for this save.
        let store = self.clone().with_limits(Limits {
            save_time: std::time::Duration::MAX,
            ..self.limits
        });
        let mut draft = Draft::new(&store, Source::Disk);
        for path in plan.keys() {
            draft.read(path).map_err(failure)?;
        }
        let saved = draft.finish(&Label::default()).map_err(failure)?;
        let unsaved = |path, reason: &dyn fmt::Display| {
            let problem = format!("what is there now cannot be saved, as {reason}; move it away");
            refusal(path, problem)
        };
        if let Some((path, reason)) = saved.skipped.first() {
            return Err(unsaved(path, reason));
        }
        for (path, version) in &saved.versions {
            if let Some(blob) = version.blob() {
                self.get(blob).map_err(|cause| unsaved(path, &cause))?;
            }
        }
        let label = Label {
            agent: None,
            before: Some(COMMAND.to_owned()),
        };
        let undo = self.append(Source::Note, &label, saved.versions.clone());
        undo.map_err(failure)
    }

    fn replace(&self, path: &str, draft: Option<TempPath>) -> io::Result<()> {
        let full = self.root.join(path);
        let Some(draft) = draft else {
            return match disk::find(&self.root, path) {
                Ok(Some(_)) => fs::remove_file(full),
                _ => Ok(()),
            };
        };
        // A link may have appeared since, if only under a name that differs in case.
        if disk::obstacle(&self.root, path).is_some() {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        if is_folder(&full) {
            fs::remove_dir(&full)?;
        }
        fs::create_dir_all(full.parent().unwrap_or(&self.root))?;
        Ok(draft.persist(full)?)
    }
}

fn is_folder(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|it| it.is_dir())
}

fn draft(folder: &Path, version: &Version, bytes: &[u8]) -> io::Result<TempPath> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".leasehold-");
    if matches!(version, Version::Link { .. }) {
        let link = builder.make_in(folder, |path| disk::make_link(bytes, path))?;
        return Ok(link.into_temp_path());
    }
    let mut file = builder.tempfile_in(folder)?;
    file.write_all(bytes)?;
    #[cfg(unix)]
    if let Version::File { mode, .. } = version {
        let permissions = std::os::unix::fs::PermissionsExt::from_mode(*mode);
        file.as_file().set_permissions(permissions)?;
    }
    Ok(file.into_temp_path())
}

fn refusal(path: &str, problem: impl fmt::Display) -> Outcome {
    let path = quoted(path);
    let message = format!("{path} cannot be restored: {problem}. Nothing was changed.");
    Outcome::failure(Status::Conflict, message)
}
