//! The commits that a checkout has made itself, as against those that it has pulled or switched to.

use std::collections::BTreeSet;
use std::io;
use std::time::{SystemTime, UNIX_EPOCH};

use leasehold_api::protection::Change;
use leasehold_git::{Head, Repository};

use super::CHANGES_MAX;

/// Files whose own last commit is looked up. The others get the branch's.
const TRACED_MAX: usize = 20;
/// Branches that are looked at besides the present one.
const LEFT_MAX: usize = 10;

pub struct Reflog {
    /// `None` if the checkout keeps no reflog.
    own: Option<BTreeSet<String>>,
    /// Each branch that was left, and when, in seconds; the newest first.
    left: Vec<(String, u64)>,
}

fn makes_a_commit(action: &str) -> bool {
    let (verb, rest) = action.split_once(": ").unwrap_or((action, ""));
    let only_moves = [
        "checkout",
        "reset",
        "clone",
        "branch",
        "Branch",
        "initial pull",
    ]
    .contains(&verb)
        || ["(start)", "(finish)", "(abort)"]
            .iter()
            .any(|step| verb.ends_with(step))
        || rest.starts_with("Fast-forward");
    verb.starts_with("commit") || !(only_moves || action.is_empty())
}

impl Reflog {
    pub fn read(repository: &Repository) -> io::Result<Self> {
        let format = ["--no-show-signature", "--date=unix", "--format=%H %gd %gs"];
        let log = match repository.head().commit {
            Some(_) => repository.run(
                &[
                    &["log", "--walk-reflogs", "-1000"],
                    &format[..],
                    &["HEAD", "--"],
                ]
                .concat(),
                "",
            )?,
            None => String::new(),
        };
        let mut own = BTreeSet::new();
        let mut left = Vec::new();
        for line in log.lines() {
            let mut fields = line.splitn(3, ' ');
            let [commit, time, action] = std::array::from_fn(|_| fields.next().unwrap_or_default());
            if makes_a_commit(action) {
                own.insert(commit.to_owned());
            }
            let branch = action
                .strip_prefix("checkout: moving from ")
                .and_then(|names| names.split(' ').next());
            left.extend(
                branch.map(str::to_owned).zip(
                    time.trim_matches(|c: char| !c.is_ascii_digit())
                        .parse()
                        .ok(),
                ),
            );
        }
        Ok(Self {
            own: (!log.is_empty()).then_some(own),
            left,
        })
    }

    /// The branches that this checkout has been on since then, but for the present one.
    pub fn branches_left(
        &self,
        repository: &Repository,
        since: SystemTime,
        present: &Head,
    ) -> Vec<Head> {
        let since = since
            .duration_since(UNIX_EPOCH)
            .map_or(0, |time| time.as_secs());
        let names: BTreeSet<&String> = self
            .left
            .iter()
            .filter(|(_, at)| *at >= since)
            .take(LEFT_MAX)
            .map(|(name, _)| name)
            .collect();
        let tip = |name: &String| {
            let commit = repository.object_id(&format!("refs/heads/{name}"))?;
            Some(Head::new(name, Some(commit)))
        };
        names
            .into_iter()
            .filter_map(tip)
            .filter(|tip| tip.branch != present.branch)
            .collect()
    }

    /// What this checkout's own commits have made of the wanted files, from `start` to `tip`.
    pub fn commits(
        &self,
        repository: &Repository,
        start: Option<&str>,
        tip: &Head,
        paths: &[&str],
        is_wanted: impl Fn(&str) -> bool,
    ) -> io::Result<Vec<Change>> {
        let Some(end) = tip.commit.as_deref().filter(|end| Some(*end) != start) else {
            return Ok(Vec::new());
        };
        let mut differences =
            repository.differences(&["diff-tree", &repository.tree(start)?, end], paths, "")?;
        differences.retain(|it| it.before != it.after && is_wanted(&it.path));
        let last_commit = |path: &str| {
            let arguments = ["--literal-pathspecs", "rev-list", "-1", end, "--", path];
            let found = repository.run(&arguments, "")?.trim().to_owned();
            let is_own = self.own.as_ref().is_none_or(|own| own.contains(&found));
            io::Result::Ok((is_own && !found.is_empty()).then_some(found))
        };
        let is_traced = differences.len() <= TRACED_MAX;
        let mut touched = None;
        let mut changes = Vec::new();
        for difference in differences.into_iter().take(CHANGES_MAX) {
            let path = &difference.path;
            let commit = match &self.own {
                None => last_commit(path)?,
                Some(own) => match is_traced.then(|| last_commit(path)) {
                    Some(Ok(commit)) => commit,
                    // A treeless clone cannot trace a file through the commits that it has pulled.
                    _ => {
                        let touched = match &touched {
                            Some(touched) => touched,
                            None => &*touched.insert(touched_by(repository, own, start, paths)?),
                        };
                        touched.contains(path).then(|| end.to_owned())
                    }
                },
            };
            if commit.is_some() {
                changes.push(Change {
                    path: difference.path,
                    branch: tip.branch.clone(),
                    base: difference.before,
                    blob: difference.after,
                    commit,
                    ..Change::default()
                });
            }
        }
        Ok(changes)
    }
}

/// The files that those of `commits` since `start` have changed.
fn touched_by(
    repository: &Repository,
    commits: &BTreeSet<String>,
    start: Option<&str>,
    paths: &[&str],
) -> io::Result<BTreeSet<String>> {
    let since = start
        .map(|start| repository.not_in(start, commits.iter()))
        .transpose()?;
    let input: String = commits
        .iter()
        .filter(|id| since.as_ref().is_none_or(|new| new.contains(*id)))
        .map(|id| format!("{id}\n"))
        .collect();
    let differences = repository.differences(
        &["diff-tree", "--stdin", "--root", "--no-commit-id"],
        paths,
        &input,
    )?;
    Ok(differences
        .into_iter()
        .map(|difference| difference.path)
        .collect())
}
