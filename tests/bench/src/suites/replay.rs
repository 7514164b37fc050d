//! Replays a repository's merges as two machines would see them, and scores the prediction against
//! `git merge-tree`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use leasehold_api::conflicts::{BranchState, Summary};
use leasehold_protect::conflicts::{Kind, Meeting, predict, summarise_commit};

use crate::server::{git, scratch};

#[derive(clap::Args)]
pub struct Options {
    /// A git repository on this disk, with its history. It is only read
    repository: PathBuf,
    /// Replay only the latest merges
    #[arg(long, value_name = "COUNT")]
    merges: Option<usize>,
    /// Name each file that was missed or falsely warned of
    #[arg(long)]
    errors: bool,
}

#[derive(Default)]
struct Score {
    merges: usize,
    conflicting_files: usize,
    found: usize,
    warnings: usize,
    true_warnings: usize,
    /// Shared files that were rightly passed in silence.
    clean: usize,
    unknown: usize,
    renamed: usize,
}

pub fn run(options: &Options) -> Result<()> {
    let source = &options.repository;
    let source = (source.canonicalize())
        .with_context(|| format!("{} is no folder; clone it first", source.display()))?;
    // Git writes each merge's tree, so it works in a clone that borrows the objects.
    let folder = scratch()?;
    let root = folder.path();
    let clone = ["clone", "-q", "--shared", "--no-checkout"];
    git(
        root,
        &[&clone[..], &[&source.to_string_lossy(), "."]].concat(),
    )?;

    let listing = git(root, &["log", "--merges", "--format=%H %P"])?;
    let mut score = Score::default();
    for line in listing.lines() {
        if Some(score.merges) == options.merges {
            break;
        }
        if let [merge, ours, theirs] = line.split(' ').collect::<Vec<_>>()[..]
            && have_diverged(root, ours, theirs)
        {
            let errors = replay(root, ours, theirs, &mut score)
                .with_context(|| format!("could not replay {merge}"))?;
            for error in errors.iter().filter(|_| options.errors) {
                println!("{merge}: {error}");
            }
        }
    }
    ensure!(score.merges > 0, "it has no merge of two diverged branches");
    score.print(git(root, &["rev-parse", "--short", "HEAD"])?.trim());
    Ok(())
}

/// Otherwise there is nothing to merge, or no common base.
fn have_diverged(root: &Path, ours: &str, theirs: &str) -> bool {
    let base = git(root, &["merge-base", ours, theirs]);
    base.is_ok_and(|base| ![ours, theirs].contains(&base.trim()))
}

/// Adds one merge to the score, and describes each error.
fn replay(root: &Path, ours: &str, theirs: &str, score: &mut Score) -> Result<Vec<String>> {
    let own = as_sent(summarise_commit(root, theirs, ours)?);
    let other = as_sent(summarise_commit(root, ours, theirs)?);
    let unmerged = unmerged_files(root, ours, theirs)?;
    let (mut found, mut errors) = (BTreeSet::new(), Vec::new());
    for meeting in predict(root, &own, &other) {
        let names = names(&own, &meeting);
        let conflicting = Vec::from_iter(unmerged.iter().filter(|it| names.contains(&it.as_str())));
        match meeting.kind {
            Kind::Unknown => score.unknown += 1,
            Kind::Renamed => score.renamed += 1,
            Kind::Clean => score.clean += usize::from(conflicting.is_empty()),
            kind if conflicting.is_empty() => {
                score.warnings += 1;
                errors.push(format!("false {} in {}", kind.name(), meeting.path));
            }
            _ => {
                score.warnings += 1;
                score.true_warnings += 1;
                found.extend(conflicting);
            }
        }
    }
    let missed = unmerged.iter().filter(|path| !found.contains(path));
    errors.extend(missed.map(|path| format!("missed {path}")));
    score.merges += 1;
    score.conflicting_files += unmerged.len();
    score.found += found.len();
    Ok(errors)
}

/// Cut to the limits of what goes to the server.
fn as_sent(summary: Summary) -> Summary {
    let mut state = BranchState {
        summary,
        ..BranchState::default()
    };
    state.fit();
    state.summary
}

/// Git may report a renamed file under any of its names.
fn names<'a>(own: &'a Summary, meeting: &'a Meeting) -> Vec<&'a str> {
    let ours = own.files.iter().filter(|file| file.path == meeting.path);
    let files = ours.chain([&meeting.theirs]);
    let names = files.flat_map(|file| file.from.iter().chain([&file.path]));
    names.map(String::as_str).collect()
}

fn unmerged_files(root: &Path, ours: &str, theirs: &str) -> Result<BTreeSet<String>> {
    let output = Command::new("git")
        .current_dir(root)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .args([
            "merge-tree",
            "--name-only",
            "--no-messages",
            "-z",
            ours,
            theirs,
        ])
        .output()?;
    ensure!(
        matches!(output.status.code(), Some(0 | 1)),
        "git merge-tree failed; it needs git 2.38 or later: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    let listing = String::from_utf8_lossy(&output.stdout);
    // The merged tree's id comes first.
    let paths = listing.split_terminator('\0').skip(1);
    Ok(paths.map(str::to_owned).collect())
}

impl Score {
    fn print(&self, head: &str) {
        let share = |part: usize, whole: usize| match whole {
            0 => "none".to_owned(),
            _ => format!(
                "{part} of {whole} ({:.1}%)",
                100.0 * part as f64 / whole as f64
            ),
        };
        println!(
            "| Up to | Merges | Conflicting files found | Warnings that were true | Clean, and passed | `unknown` | `renamed` |\n|---|--:|--:|--:|--:|--:|--:|"
        );
        println!(
            "| {head} | {} | {} | {} | {} | {} | {} |",
            self.merges,
            share(self.found, self.conflicting_files),
            share(self.true_warnings, self.warnings),
            self.clean,
            self.unknown,
            self.renamed
        );
    }
}
