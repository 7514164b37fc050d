//! The branch that a checkout's work will be merged into.

use leasehold_api::Invalid;
use leasehold_api::text::quoted;
use leasehold_git::{Head, Repository, common_directory, top_folder};
use serde::{Deserialize, Serialize};

/// The usual names, for a repository whose remote names no default branch.
const NAMES: [&str; 4] = ["main", "master", "trunk", "develop"];
const REMOTE: &str = "refs/remotes/origin/";
const LOCAL: &str = "refs/heads/";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Base {
    pub name: String,
    pub tip: String,
}

impl Base {
    pub fn named(repository: &Repository, name: &str) -> Result<Self, Invalid> {
        let problem = || {
            let name = quoted(name);
            let problem = format!("{name} is no branch or commit here; fetch it, or name another");
            Invalid::new("base", problem)
        };
        let tip = repository.object_id(&format!("{name}^{{commit}}"));
        Ok(Self {
            tip: tip.ok_or_else(problem)?,
            name: Head::new(name, None).branch,
        })
    }

    /// The default branch of `origin`, else one with a usual name, else the main checkout's.
    /// `None` before the first commit.
    pub fn usual(repository: &Repository) -> Option<Self> {
        let head = &repository.head();
        Self::by_name(repository, head).or_else(|| {
            let common = common_directory(&repository.root)?;
            let main = Repository::open(top_folder(&common)).map(|main| main.head());
            let Head { branch, commit } = main.unwrap_or_else(|| head.clone());
            Some(Self {
                name: branch,
                tip: commit?,
            })
        })
    }

    fn by_name(repository: &Repository, head: &Head) -> Option<Self> {
        let patterns = NAMES.map(|name| [format!("{REMOTE}{name}"), format!("{LOCAL}{name}")]);
        let default = format!("{REMOTE}HEAD");
        let format = "--format=%(refname) %(objectname) %(symref)";
        let mut arguments = vec!["for-each-ref", format, &default];
        arguments.extend(patterns.iter().flatten().map(String::as_str));
        let listing = repository.run(&arguments, "").ok()?;
        let find = |reference: &str| {
            let mut rest = listing.lines().filter_map(|it| it.strip_prefix(reference));
            rest.find_map(|rest| rest.strip_prefix(' ')?.split_once(' '))
        };
        let tip_of =
            |prefix: &str, name: &str| Some(find(&format!("{prefix}{name}"))?.0.to_owned());

        let named = find(&default)
            .and_then(|(tip, target)| Some((target.strip_prefix(REMOTE)?, Some(tip.to_owned()))));
        let exists = |name: &&str| tip_of(REMOTE, name).or(tip_of(LOCAL, name)).is_some();
        let usual = || NAMES.into_iter().find(exists);
        let (name, remote) = named.or_else(|| usual().map(|it| (it, tip_of(REMOTE, it))))?;
        let local = match NAMES.contains(&name) {
            true => tip_of(LOCAL, name),
            false => repository.object_id(&format!("{LOCAL}{name}")),
        };
        // Where branches are merged without a push, the local branch is the one that has them.
        let is_ahead = |local: &String, remote: &String| {
            let question = ["merge-base", "--is-ancestor", remote, local];
            head.branch != name && local != remote && repository.run(&question, "").is_ok()
        };
        let (name, tip) = match (local, remote) {
            (Some(local), Some(remote)) if is_ahead(&local, &remote) => (name.to_owned(), local),
            (_, Some(remote)) => (format!("origin/{name}"), remote),
            (local, None) => (name.to_owned(), local?),
        };
        Some(Self { name, tip })
    }
}
