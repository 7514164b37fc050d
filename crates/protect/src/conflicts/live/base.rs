//! The branch that a checkout's work will be merged into.

use leasehold_api::Invalid;
use leasehold_api::text::quoted;
use leasehold_git::{Head, Repository};
use serde::{Deserialize, Serialize};

use crate::sources::Sources;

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

    /// The copy of [`Sources::base`] that has the most. With none, a checkout is its own base.
    /// `None` before the first commit.
    pub fn usual(repository: &Repository) -> Option<Self> {
        let sources = Sources::read(repository).ok()?;
        let copy = |is_remote: bool| {
            let mut all = sources.all.iter().filter(|source| {
                Some(&source.branch) == sources.base.as_ref()
                    && source.remote.is_some() == is_remote
            });
            all.find_map(|source| {
                Some(Self {
                    name: Head::new(&source.name(), None).branch,
                    tip: source.tip.clone()?,
                })
            })
        };
        // Where branches are merged without a push, the local branch is the one that has them.
        let is_ahead = |local: &Self, remote: &Self| {
            let question = ["merge-base", "--is-ancestor", &remote.tip, &local.tip];
            local.tip != remote.tip && repository.run(&question, "").is_ok()
        };
        match (copy(false), copy(true)) {
            (Some(local), Some(remote)) if is_ahead(&local, &remote) => Some(local),
            (local, remote) => remote.or(local).or_else(|| {
                let Head { branch, commit } = repository.head();
                Some(Self {
                    name: branch,
                    tip: commit?,
                })
            }),
        }
    }

    /// Whether it is this branch, or a remote's copy of it.
    pub fn is(&self, branch: &str) -> bool {
        self.name == branch || self.name.split_once('/').is_some_and(|it| it.1 == branch)
    }

    /// Stands for the advice to merge it for the sake of this file. A conflict and a stale copy
    /// both lead to that, and whichever comes first gives it.
    pub fn advice_key(&self, path: &str) -> String {
        format!("merge {} {path}", self.tip)
    }
}
