//! The commit guard: refuses a commit that touches what others hold.

mod authors;
mod plan;
mod rehearsal;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub(crate) use authors::commit_words;
use leasehold_api::leases::Blocked;
use leasehold_api::protection::{Origin, PATHS, Request};
use leasehold_api::{Invalid, Outcome, Status, text};
use leasehold_client::Client;
use leasehold_client::checkout::{self, OnGuard, OnOffline, PathList};
use leasehold_client::identity::Speaker;
use leasehold_client::settings::{self, Settings};
use leasehold_core::Resource;
use leasehold_git::Git;
pub(crate) use plan::{commits, is_guarded, root_of};
pub(crate) use rehearsal::Rehearsal;

use crate::work::Work;
use crate::{editors, tracker};

pub const VARIABLE: &str = "LEASEHOLD_GUARD";
const LEAVE_OUT: &str = "Leave those paths out: `git commit -m MESSAGE -- FILE...` commits only the files that you name.";
/// It does not name the bypass, which is for the user to decide on.
const ASK_USER: &str = "Do not undo another agent's changes, or commit them by other means. If these \
    paths must go in now, ask the user.";

/// Long paths make a long request, so one carries fewer than the server allows.
const PATHS_PER_REQUEST: usize = PATHS / 5;

/// Each path, and whether it is deleted. A rename is one change and one deletion.
type Paths = BTreeMap<String, bool>;

/// What one command commits.
pub(crate) struct Taken {
    committed: Paths,
    /// What a merge brings in. That is no new work, but it changes files under others in the checkout.
    arriving: Paths,
}

impl Taken {
    /// Takes out the paths that are in the list.
    fn split_off(&mut self, list: &PathList) -> Self {
        let listed = |paths: &mut Paths| {
            paths
                .extract_if(.., |path, _| list.contains(path))
                .collect()
        };
        Self {
            committed: listed(&mut self.committed),
            arriving: listed(&mut self.arriving),
        }
    }
}

impl From<Paths> for Taken {
    fn from(committed: Paths) -> Self {
        Self {
            committed,
            arriving: Paths::new(),
        }
    }
}

pub struct Ruling {
    /// `conflict` if others hold a path. Any other failure means that nothing was checked.
    pub outcome: Outcome,
    pub is_refused: bool,
    /// Whose work the commit takes, which they do not hold.
    pub warning: Option<String>,
    /// A line that commits only the committer's own files, and what that leaves out.
    own_commit: Option<String>,
}

impl Ruling {
    /// What an agent is told to do about a refusal.
    pub fn advice(&self) -> String {
        match (self.outcome.status(), &self.own_commit) {
            (Status::Conflict, Some(line)) => format!(
                "This commits only the files that you alone have changed:\n  {line}\n{ASK_USER}"
            ),
            (Status::Conflict, None) => format!("{LEAVE_OUT} {ASK_USER}"),
            _ => "Tell the user; `leasehold doctor` shows what is wrong.".to_owned(),
        }
    }

    /// Who holds what, or why the commit was not checked.
    pub fn explanation(&self) -> String {
        let unchecked = match self.outcome.status() {
            Status::Conflict => "",
            _ => "This commit could not be checked. ",
        };
        let mut lines = vec![format!(
            "{unchecked}{}",
            text::printable(&self.outcome.message())
        )];
        lines.extend(text::details(&self.outcome));
        lines.join("\n")
    }
}

/// Checks what is staged in the working directory. Returns `None` if the guard is turned off.
pub async fn check(settings: Settings, only_warn: bool) -> Result<Option<Ruling>, Invalid> {
    let committer = Committer {
        settings,
        speaker: editors::speaker_of_environment(),
        choice: settings::variable(VARIABLE),
        words: commit_words(None),
        directory: None,
    };
    let problem = "could not ask git what is staged; run it in a git checkout";
    let taken = || {
        staged(Git::inheriting)
            .map(Taken::from)
            .ok_or_else(|| Invalid::new("guard", problem))
    };
    committer.rule(only_warn, taken).await
}

pub(crate) struct Committer {
    pub settings: Settings,
    /// A person in their own terminal has none.
    pub speaker: Option<Speaker>,
    /// The value of [`VARIABLE`].
    pub choice: Option<String>,
    /// From [`commit_words`].
    pub words: Option<Vec<String>>,
    /// Where the committer's shell is. Git's hook finds that out by itself.
    pub directory: Option<PathBuf>,
}

impl Committer {
    pub async fn rule(
        self,
        only_warn: bool,
        taken: impl FnOnce() -> Result<Taken, Invalid>,
    ) -> Result<Option<Ruling>, Invalid> {
        let policy = checkout::policy_at(&self.settings.directory);
        let Some(mode) = mode(self.choice.as_deref(), only_warn, policy.guard)? else {
            return Ok(None);
        };
        let mut taken = taken()?;
        taken.split_off(&policy.ignore);
        let mut warned_of = taken.split_off(&policy.warn);
        let mut outcome = self.ask_server(&taken).await;
        let is_rest_free = outcome.is_ok();
        if is_rest_free {
            outcome = self.ask_server(&warned_of).await;
        }
        taken.committed.append(&mut warned_of.committed);
        let is_objection = match outcome.status() {
            Status::Ok => false,
            Status::Conflict => !is_rest_free,
            _ => policy.offline == OnOffline::Block,
        };
        let mut ruling = Ruling {
            outcome,
            is_refused: is_objection && mode == OnGuard::Refuse,
            warning: None,
            own_commit: None,
        };
        if let Some(speaker) = &self.speaker {
            let home = &self.settings.home;
            let work = Work::read(home, checkout::root_of(&self.settings.directory));
            if ruling.outcome.status() == Status::Conflict {
                ruling.own_commit = self.own_commit(&work, &taken.committed, &ruling.outcome);
            } else if !ruling.is_refused {
                ruling.warning = authors::warning(home, &work, speaker, &taken.committed);
            }
        }
        Ok(Some(ruling))
    }

    fn own_commit(&self, work: &Work, paths: &Paths, refusal: &Outcome) -> Option<String> {
        let speaker = self.speaker.as_ref()?;
        let conflicts = refusal.part::<Blocked>().unwrap_or_default().conflicts;
        let held = conflicts.iter().map(|row| Resource::path(&row.overlaps));
        let held: Vec<_> = held.flatten().collect();
        let is_free = |path: &str| {
            let file = Resource::path(&leasable(path));
            file.is_ok_and(|file| !held.iter().any(|held| held.overlaps(&file)))
        };
        let is_own = |path: &str| {
            let change = work.changes().get(path);
            change.is_some_and(|change| change.is_only_by(speaker))
        };
        let names = paths.keys().map(String::as_str);
        let own: Vec<_> = names.filter(|path| is_own(path) && is_free(path)).collect();
        // Git runs its hook at the root, and says in this variable where it was itself run.
        let prefix = settings::variable("GIT_PREFIX").unwrap_or_default();
        let directory = self.directory.clone();
        let directory = directory.unwrap_or_else(|| self.settings.directory.join(prefix));
        let line = authors::commit_line(work.root(), &directory, self.words.as_ref()?, &own)?;
        Some(match authors::left_out(work, speaker, paths, &own) {
            Some(note) => format!("{line}\n{note}"),
            None => line,
        })
    }

    async fn ask_server(&self, taken: &Taken) -> Outcome {
        let agent = self.settings.agent.clone();
        let caller = self
            .speaker
            .as_ref()
            .map(|speaker| speaker.name(&self.settings.home));
        let client = Client::brief(self.settings.clone().impatient(), String::new(), tracker());
        let checkout = match client.checkouts.select(None) {
            Ok(checkout) => checkout.id.clone(),
            Err(failure) => return failure,
        };
        let speaker = self.speaker.clone().unwrap_or_default();
        let origin = Origin {
            checkout,
            conversation: speaker.conversation,
            subagent: speaker.subagent,
            ..Origin::default()
        };
        for deleted in [false, true] {
            let paths = taken
                .committed
                .iter()
                .filter(|(_, is_deleted)| **is_deleted == deleted);
            let paths: Vec<_> = paths.map(|(path, _)| leasable(path)).collect();
            for paths in paths.chunks(PATHS_PER_REQUEST) {
                let request = Request::Guard {
                    origin: origin.clone(),
                    agent: agent.clone(),
                    paths: paths.to_vec(),
                    deleted,
                    caller: caller.clone(),
                    runs: settings::leases_of_run(),
                    arriving: Vec::new(),
                };
                let outcome = client.protect(request).await;
                if !outcome.is_ok() {
                    return outcome;
                }
            }
        }
        let arriving: Vec<_> = taken.arriving.keys().map(|path| leasable(path)).collect();
        for paths in arriving.chunks(PATHS_PER_REQUEST) {
            let request = Request::Guard {
                origin: origin.clone(),
                agent: agent.clone(),
                paths: Vec::new(),
                deleted: false,
                caller: caller.clone(),
                runs: settings::leases_of_run(),
                arriving: paths.to_vec(),
            };
            let outcome = client.protect(request).await;
            if !outcome.is_ok() {
                return outcome;
            }
        }
        Outcome::ok()
    }
}

/// `None` if the guard is turned off.
fn mode(
    choice: Option<&str>,
    only_warn: bool,
    of_project: OnGuard,
) -> Result<Option<OnGuard>, Invalid> {
    let chosen = choice.map(str::to_ascii_lowercase);
    match chosen.as_deref() {
        Some("off" | "0" | "false" | "no") => Ok(None),
        _ if only_warn => Ok(Some(OnGuard::Warn)),
        Some("warn") => Ok(Some(OnGuard::Warn)),
        Some("refuse" | "on" | "1") => Ok(Some(OnGuard::Refuse)),
        Some(_) => Err(Invalid::new(VARIABLE, "must be off, warn or refuse")),
        None => Ok(Some(of_project)),
    }
}

/// What the index would commit, unless git fails.
fn staged(git: impl Fn() -> Git) -> Option<Paths> {
    let against = |revisions: &[&str]| changed_paths(git().args(&["diff", "--cached"]), revisions);
    let mut paths = against(&[])?;
    // A merge changes only what differs from both of its sides.
    if let Some(against_theirs) = against(&["MERGE_HEAD"]) {
        paths.retain(|path, _| against_theirs.contains_key(path));
    }
    Some(paths)
}

/// What `git diff` or `git log` lists for these revisions, unless it fails.
fn changed_paths(git: Git, revisions: &[&str]) -> Option<Paths> {
    let listing = git
        .args(&[
            "--name-status",
            "-z",
            "--no-renames",
            "--no-relative",
            "--end-of-options",
        ])
        .args(revisions)
        .arg("--")
        .run()
        .ok()?;
    let mut fields = listing.split('\0');
    let mut paths = Paths::new();
    while let (Some(state), Some(path)) = (fields.next(), fields.next()) {
        paths.insert(path.to_owned(), state == "D");
    }
    Some(paths)
}

/// The path, or its nearest folder that a lease can name. A file whose own name cannot be leased
/// may still lie in a directory that is.
pub(crate) fn leasable(path: &str) -> String {
    let path = format!("./{}", checkout::literal(path));
    let mut outwards =
        std::iter::successors(Some(path.as_str()), |path| Some(path.rsplit_once('/')?.0));
    outwards
        .find(|path| Resource::path(path).is_ok())
        .unwrap_or(".")
        .to_owned()
}
