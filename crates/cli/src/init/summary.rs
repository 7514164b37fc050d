//! What `leasehold init` prints.

use std::path::Path;

use leasehold_api::text::printable;
use leasehold_api::{Empty, Outcome, Status};
use leasehold_protect::setup::{Action, Step};
use serde::Serialize;

use super::Report;
use crate::output::{Output, exit_code};
use crate::table;

#[derive(Serialize)]
pub struct Summary {
    root: String,
    dry_run: bool,
    changed: bool,
    editors: Vec<String>,
    files: Vec<FileRow>,
    notes: Vec<String>,
    /// These become the result's `message`.
    #[serde(skip)]
    failures: Vec<String>,
    #[serde(skip)]
    is_for_user: bool,
    #[serde(skip)]
    is_removal: bool,
}

#[derive(Serialize)]
struct FileRow {
    path: String,
    action: &'static str,
    #[serde(rename = "for")]
    purpose: String,
}

impl Summary {
    pub(super) fn of(report: Report, root: &Path, dry_run: bool) -> Self {
        let mut summary = Self {
            root: root.display().to_string(),
            dry_run,
            changed: false,
            editors: report.editors.iter().map(ToString::to_string).collect(),
            files: Vec::new(),
            notes: report.notes,
            failures: Vec::new(),
            is_for_user: report.is_for_user,
            is_removal: report.is_removal,
        };
        for step in report.steps {
            let path = step.path.strip_prefix(root).unwrap_or(&step.path);
            let path = path.display().to_string();
            match &step.result {
                Ok(Action::Unchanged) => {}
                Ok(_) => summary.changed = true,
                Err(cause) => summary.failures.push(printable(&format!(
                    "{path} was left alone: {cause}. Mend that, and run this again."
                ))),
            }
            summary.files.push(FileRow {
                path,
                action: action(&step),
                purpose: step.purpose,
            });
            summary.notes.extend(step.note);
        }
        summary
    }

    /// Returns the exit code.
    pub fn show(&self, output: Output) -> i32 {
        self.show_with(&Empty {}, output)
    }

    /// `more` has further fields for JSON.
    pub fn show_with(&self, more: &impl Serialize, output: Output) -> i32 {
        let outcome = if self.failures.is_empty() {
            Outcome::of(self)
        } else {
            Outcome::failure(Status::Invalid, self.failures.join(" ")).and(self)
        };
        output.show(&outcome.clone().and(more), || self.prose());
        if !output.json {
            for failure in &self.failures {
                eprintln!("{failure}");
            }
        }
        exit_code(outcome.status())
    }

    fn prose(&self) -> String {
        let rows = self.files.iter().map(|file| {
            [
                file.action.to_owned(),
                printable(&file.path),
                printable(&file.purpose),
            ]
        });
        let closing = if self.dry_run {
            "This was a dry run: nothing was changed."
        } else if !self.changed {
            "Nothing was changed."
        } else if self.is_for_user {
            "Restart your editors."
        } else {
            "Commit and push the changed files, and restart your editors."
        };
        let check = if self.changed && !self.dry_run && !self.is_removal {
            " `leasehold doctor` checks the setup."
        } else {
            ""
        };
        let mut notes: Vec<String> = self.notes.iter().map(|note| printable(note)).collect();
        notes.push(format!("{closing}{check}"));
        let prose = format!("{}\n\n{}", table::align(rows.collect()), notes.join("\n"));
        prose.trim_start().to_owned()
    }
}

fn action(step: &Step) -> &'static str {
    match step.result {
        Ok(Action::Created) => "created",
        Ok(Action::Updated) => "updated",
        Ok(Action::Deleted) => "deleted",
        Ok(Action::Unchanged) => "unchanged",
        Err(_) => "failed",
    }
}
