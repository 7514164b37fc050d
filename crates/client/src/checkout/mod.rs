//! Which checkout a call is about, and which project that belongs to.

mod commands;
mod config;
mod id;
mod path_list;
mod pools;
mod resolve;
mod workspace;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use leasehold_api::origin::Origin;
use leasehold_api::{Invalid, Outcome, names, paths};
use leasehold_core::fold;
use leasehold_git::{self as git, Repository};

pub use self::commands::{CommandRule, Takes};
pub use self::config::{
    OnBranches, OnEdit, OnGuard, OnOffline, OnShell, OnStale, Policy, policy_at,
};
pub use self::id::{
    of_checkout as id_of, of_machine as id_of_machine, of_repository as id_of_repository,
    start_ledgers,
};
pub use self::path_list::PathList;
pub use self::pools::{Pool, PoolKind, Pools};
use crate::server::unavailable;
use crate::settings::Settings;

/// Local clones of local clones are followed this far.
const HOPS_MAX: usize = 8;
const CACHED_MAX: usize = 256;

#[derive(Debug)]
pub struct Checkout {
    /// `None` for a `project` argument that does not exist on this machine.
    pub root: Option<PathBuf>,
    pub project: String,
    pub server: Option<String>,
    /// Tells this checkout from any other. Empty with no root.
    pub id: String,
    pub policy: Policy,
    repository: Option<Repository>,
    /// The files that decided all this, each with the time of its last change.
    sources: Vec<(PathBuf, Option<SystemTime>)>,
}

impl Checkout {
    /// The repository, if its copies are checked for staleness.
    pub fn tracked(&self) -> Option<&Repository> {
        if self.policy.stale == OnStale::Off {
            return None;
        }
        self.repository.as_ref()
    }
}

/// Finds checkouts, and remembers each until its configuration changes.
pub struct Checkouts {
    home: PathBuf,
    directory: PathBuf,
    paths_from_directory: bool,
    project: Option<String>,
    known: Mutex<HashMap<PathBuf, Arc<Checkout>>>,
    /// Set once `directory` has been found in a checkout, which spares each call a walk up the disk.
    is_in_checkout: AtomicBool,
}

impl Checkouts {
    pub fn new(settings: &Settings) -> Self {
        Self {
            home: settings.home.clone(),
            directory: settings.directory.clone(),
            paths_from_directory: settings.paths_from_directory,
            project: settings.project.clone(),
            known: Mutex::default(),
            is_in_checkout: AtomicBool::new(false),
        }
    }

    /// The checkout that a call's `project` argument selects, else the working directory's.
    pub fn select(&self, argument: Option<&str>) -> Result<Arc<Checkout>, Outcome> {
        let Some(typed) = argument.map(str::trim) else {
            return self.containing(&self.directory);
        };
        let path = self.directory.join(resolve::expand(typed));
        if path.exists() {
            return self.containing(&path);
        }
        let project = names::project(
            self.project
                .as_deref()
                .unwrap_or(&paths::plain_absolute(typed)),
        )?;
        let here = self.containing(&self.directory)?;
        // A model often gives the name of the checkout that it is in.
        let folder = here
            .root
            .as_deref()
            .and_then(Path::file_name)
            .map(|name| fold(&name.to_string_lossy()));
        if self.project.is_none()
            && (format!("/{}", here.project).ends_with(&format!("/{project}"))
                || folder.as_ref() == Some(&project))
        {
            return Ok(here);
        }
        Ok(Arc::new(Checkout {
            root: None,
            project,
            server: here.server.clone(),
            id: String::new(),
            policy: here.policy.clone(),
            repository: None,
            sources: Vec::new(),
        }))
    }

    fn containing(&self, path: &Path) -> Result<Arc<Checkout>, Outcome> {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let is_current = |checkout: &&Arc<Checkout>| {
            checkout
                .sources
                .iter()
                .all(|(path, changed)| changed_at(path) == *changed)
        };
        if let Some(checkout) = known.get(path).filter(is_current) {
            return Ok(checkout.clone());
        }
        let checkout = Arc::new(self.discover(path)?);
        if known.len() >= CACHED_MAX {
            known.clear();
        }
        known.insert(path.to_owned(), checkout.clone());
        Ok(checkout)
    }

    fn discover(&self, path: &Path) -> Result<Checkout, Outcome> {
        let path = dunce::canonicalize(path).map_err(|error| {
            Invalid::new(
                "project",
                format!("{} cannot be read ({error})", path.display()),
            )
        })?;
        let directory = if path.is_dir() {
            &path
        } else {
            path.parent().unwrap_or(&path)
        };
        let root = root_of(directory);
        let repository = git::common_directory(root);
        let settings_folder = settings_folder(root);
        let mut files = vec![
            root.join(config::FILE),
            settings_folder.join(config::FILE),
            repository
                .clone()
                .unwrap_or_else(|| root.join(".git"))
                .join("config"),
        ];
        files.dedup();
        let sources = files
            .into_iter()
            .map(|path| (path.clone(), changed_at(&path)))
            .collect();
        let config = config::read(&settings_folder)?;
        let policy = Policy::of(std::slice::from_ref(&config));
        let project = match (self.project.clone().or(config.project), repository) {
            (Some(named), _) => named,
            (None, Some(repository)) => repository_id(repository)?,
            (None, None) => local_id(root),
        };
        Ok(Checkout {
            root: Some(root.to_owned()),
            project: names::project(&project)?,
            server: config.server,
            id: id::of_checkout(root, &self.home),
            policy,
            repository: Repository::open(root),
            sources,
        })
    }
}

/// The origin's name, following origins that are folders on this machine.
fn repository_id(mut repository: PathBuf) -> Result<String, Outcome> {
    for _ in 0..HOPS_MAX {
        let Some(url) = git::origin_url(&repository).map_err(needs_git)? else {
            break;
        };
        match leasehold_api::origin::parse(&url) {
            Origin::Hosted(name) => return Ok(name),
            Origin::Folder(folder) => {
                let folder = git::top_folder(&repository).join(resolve::expand(&folder));
                let with_suffix = || dunce::canonicalize(folder.with_added_extension("git"));
                let folder = dunce::canonicalize(&folder)
                    .or_else(|_| with_suffix())
                    .unwrap_or(folder);
                repository = git::common_directory(&folder).unwrap_or(folder);
            }
        }
    }
    Ok(local_id(git::top_folder(&repository)))
}

/// Without git there is no answer, because a guess could name the wrong project.
fn needs_git(failure: git::Failure) -> Outcome {
    let cause = match failure {
        git::Failure::Exited {
            complaint: None, ..
        } => "it failed".to_owned(),
        other => other.to_string(),
    };
    unavailable(format!(
        "git is needed to tell which project this is ({cause}); mend that, or set \
         LEASEHOLD_PROJECT"
    ))
}

/// A file's name as a lease can have it: no pattern, and no control character.
pub fn literal(file: &str) -> String {
    file.replace(|c: char| c.is_control() || c == '*', "\u{fffd}")
}

/// Whether `leasehold init` has been run for the checkout around this folder.
pub fn is_set_up(directory: &Path) -> bool {
    settings_folder(directory).join(config::FILE).exists()
}

/// The folder whose settings file applies here. A worktree that has none takes its main
/// checkout's, or it could end up in another project or on another server.
pub fn settings_folder(directory: &Path) -> PathBuf {
    let root = root_of(directory);
    if !root.join(config::FILE).exists()
        && let Some(repository) = git::common_directory(root)
        && git::top_folder(&repository).join(config::FILE).exists()
    {
        return git::top_folder(&repository).to_owned();
    }
    root.to_owned()
}

/// A repository wins over a nearer settings file, so that one file has one name in it.
pub fn root_of(directory: &Path) -> &Path {
    let marked = |marker: &str| {
        directory
            .ancestors()
            .find(|folder| folder.join(marker).exists())
    };
    marked(".git")
        .or_else(|| marked(config::FILE))
        .unwrap_or(directory)
}

/// The checkouts that have the one at `root` as a submodule, from the nearest outwards.
pub fn superprojects(root: &Path) -> impl Iterator<Item = &Path> {
    std::iter::successors(superproject(root), |inner| superproject(inner))
}

fn superproject(root: &Path) -> Option<&Path> {
    let outer = root_of(root.parent()?);
    let listed = std::fs::read_to_string(outer.join(".gitmodules")).ok()?;
    let within = root.strip_prefix(outer).ok()?;
    let mut settings = listed.lines().filter_map(|line| line.split_once('='));
    let is_listed = settings.any(|(name, value)| {
        name.trim() == "path" && Path::new(value.trim().trim_matches('"')) == within
    });
    is_listed.then_some(outer)
}

/// A readable name for a folder that exists only on this machine.
fn local_id(folder: &Path) -> String {
    let name: String = folder
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .chars()
        .filter(|c| !c.is_control())
        .take(40)
        .collect();
    format!("local/{name}-{}", id::of_folder(folder))
}

fn changed_at(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|meta| meta.modified()).ok()
}
