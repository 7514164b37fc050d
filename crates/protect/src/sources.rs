//! The branches that a checkout may be advised to merge: its upstream, and its base.

use std::collections::BTreeMap;
use std::io;

use leasehold_git::{Repository, common_directory, top_folder};

pub const REMOTE: &str = "origin";
/// For a repository whose remote names no default branch.
const USUAL_BASES: [&str; 4] = ["main", "master", "trunk", "develop"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub remote: Option<String>,
    pub branch: String,
    /// `None` if it has never been fetched.
    pub tip: Option<String>,
}

impl Source {
    /// Such as `origin/main`.
    pub fn name(&self) -> String {
        match &self.remote {
            Some(remote) => format!("{remote}/{}", self.branch),
            None => self.branch.clone(),
        }
    }

    fn reference(&self) -> String {
        let kind = self.remote.as_ref().map_or("heads", |_| "remotes");
        format!("refs/{kind}/{}", self.name())
    }
}

#[derive(Default)]
pub struct Sources {
    /// The upstream comes first, and a remote's branch before the local one.
    pub all: Vec<Source>,
    /// The branch that work is merged into: the default branch of `origin`, else one with a usual
    /// name, else the main checkout's.
    pub base: Option<String>,
}

impl Sources {
    pub fn read(repository: &Repository) -> io::Result<Self> {
        let own = repository.branch();
        let names = USUAL_BASES.into_iter().chain(["HEAD", &own]);
        let asked = Vec::from_iter(names.flat_map(|name| {
            [
                format!("refs/heads/{name}"),
                format!("refs/remotes/{REMOTE}/{name}"),
            ]
        }));
        let format =
            "--format=%(refname) %(objectname) %(symref) %(upstream) %(upstream:remotename)";
        let mut arguments = vec!["for-each-ref", format];
        arguments.extend(asked.iter().map(String::as_str));
        let listing = repository.run(&arguments, "")?;
        let refs = BTreeMap::from_iter(listing.lines().map(|line| {
            let mut fields = line.split(' ');
            let [name, rest @ ..]: [&str; 5] =
                std::array::from_fn(|_| fields.next().unwrap_or_default());
            (name, rest)
        }));
        let source = |remote: Option<&str>, branch: &str| {
            let mut source = Source {
                remote: remote.map(str::to_owned),
                branch: branch.to_owned(),
                tip: None,
            };
            let reference = source.reference();
            source.tip = match refs.get(reference.as_str()) {
                Some([tip, ..]) => Some((*tip).to_owned()),
                None if asked.contains(&reference) => None,
                None => repository.object_id(&reference),
            };
            source
        };

        let remote_prefix = format!("refs/remotes/{REMOTE}/");
        let has_remote = refs.keys().any(|name| name.starts_with(&remote_prefix));
        let default = refs
            .get(format!("{remote_prefix}HEAD").as_str())
            .and_then(|[_, target, ..]| target.strip_prefix(&remote_prefix));
        let exists = |name: &&str| {
            let mut places = [Some(REMOTE), None].into_iter();
            places.any(|remote| source(remote, name).tip.is_some())
        };
        let base = default
            .or_else(|| USUAL_BASES.into_iter().find(exists))
            .map(str::to_owned)
            .or_else(|| main_checkouts_branch(repository));

        let mut all = Vec::new();
        if let Some([_, _, upstream, remote]) = refs.get(format!("refs/heads/{own}").as_str()) {
            let far = upstream.strip_prefix(&format!("refs/remotes/{remote}/"));
            all.extend(far.map(|branch| source(Some(remote), branch)));
            let near = upstream.strip_prefix("refs/heads/");
            all.extend(near.map(|branch| source(None, branch)));
        }
        let mut others = Vec::new();
        if has_remote {
            let branches = Some(&own).filter(|own| *own != "HEAD").into_iter();
            others.extend(branches.chain(&base).map(|it| source(Some(REMOTE), it)));
        }
        let local = base.iter().map(|base| source(None, base));
        others.extend(local.filter(|it| it.tip.is_some() && it.branch != own));
        for other in others {
            if !all.contains(&other) {
                all.push(other);
            }
        }
        Ok(Self { all, base })
    }

    /// Where a push to this branch arrives, if that is one of them.
    pub fn remote_of(&self, branch: &str) -> Option<&Source> {
        let mut all = self.all.iter();
        all.find(|source| source.remote.is_some() && source.branch == branch)
    }
}

/// The command that merges one of this repository's own branches.
pub fn merge_command(name: &str) -> Option<String> {
    Some(format!("git merge {}", shell_word(name)?))
}

/// `None` for a name that git would take for an option.
pub fn shell_word(name: &str) -> Option<String> {
    let quoted = shlex::try_quote(name).ok()?;
    (!name.starts_with('-')).then(|| quoted.into_owned())
}

fn main_checkouts_branch(repository: &Repository) -> Option<String> {
    let common = common_directory(&repository.root)?;
    let branch = Repository::open(top_folder(&common))?.branch();
    (branch != "HEAD").then_some(branch)
}
