//! On what terms an edit claims each of its files: in which checkouts, and whether a clash stops it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use leasehold_client::checkout::{self, Checkouts, OnBranches, OnEdit, Policy};
use leasehold_git::{Git, looks_binary};

/// In the order of claiming, so that a refusal leaves behind the leases that hinder least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    /// Other checkouts may edit their own copies meanwhile.
    Checkout,
    /// Every checkout, under `branches = "block"`.
    Project,
    /// Every checkout, in spite of `branches = "inform"`.
    Unmergeable,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Terms {
    pub only_warns: bool,
    pub reach: Reach,
    /// The repository that the files are in. A claim comes from one checkout.
    repository: PathBuf,
}

pub(super) struct Edited {
    /// As the editor gave it.
    pub given: String,
    /// From the root of the checkout that claims it. Empty if that cannot be told.
    pub name: String,
    /// From the root of its own repository, which may be a submodule, starting with `./`.
    in_repository: String,
}

/// Sorts the files by their terms, and leaves out those that the project ignores.
pub(super) fn sort(checkouts: &Checkouts, files: Vec<String>) -> BTreeMap<Terms, Vec<Edited>> {
    let Ok(here) = checkouts.select(None) else {
        // The settings file is faulty, and the claim will say so.
        let terms = Terms {
            only_warns: false,
            reach: Reach::Project,
            repository: PathBuf::new(),
        };
        let unplaced = |given| Edited {
            given,
            name: String::new(),
            in_repository: String::new(),
        };
        return BTreeMap::from([(terms, files.into_iter().map(unplaced).collect())]);
    };
    let policy = &here.policy;
    let mut by_repository = BTreeMap::<_, Vec<_>>::new();
    for given in files {
        let name = checkouts.resolve(&here, &given).unwrap_or_default();
        let name = name.trim_start_matches("./").to_owned();
        if policy.ignore.contains(&name) {
            continue;
        }
        let root = checkouts.holding(&here, &given).root.clone();
        let path = root.unwrap_or_default().join(&name);
        let repository = checkout::root_of(path.parent().unwrap_or(&path));
        let within = path.strip_prefix(repository).unwrap_or(&path);
        let in_repository = format!("./{}", within.display());
        let file = Edited {
            given,
            name,
            in_repository,
        };
        by_repository
            .entry(repository.to_owned())
            .or_default()
            .push(file);
    }
    let mut sorted = BTreeMap::<_, Vec<_>>::new();
    for (repository, files) in by_repository {
        let reaches = reaches(policy, &repository, &files);
        for (file, reach) in files.into_iter().zip(reaches) {
            let terms = Terms {
                only_warns: policy.edits == OnEdit::Warn || policy.warn.contains(&file.name),
                reach,
                repository: repository.clone(),
            };
            sorted.entry(terms).or_default().push(file);
        }
    }
    sorted
}

/// One for each file. An ordinary edit costs one run of git, in either mode.
fn reaches(policy: &Policy, repository: &Path, files: &[Edited]) -> Vec<Reach> {
    let mut reaches = match policy.branches {
        OnBranches::Block => vec![Reach::Project; files.len()],
        OnBranches::Inform => by_merging(policy, repository, files),
    };
    if reaches.iter().any(|reach| *reach != Reach::Checkout) {
        let ignored = ask(repository, &["check-ignore"], files);
        for (file, reach) in files.iter().zip(&mut reaches) {
            if ignored.contains(&file.in_repository) {
                *reach = Reach::Checkout;
            }
        }
    }
    reaches
}

fn by_merging(policy: &Policy, repository: &Path, files: &[Edited]) -> Vec<Reach> {
    // For each file in turn, git gives its name, the attribute and the value.
    let fields = ask(repository, &["check-attr", "merge"], files);
    let mut drivers = fields.iter().skip(2).step_by(3).map(String::as_str);
    let reach = |file: &Edited| {
        let driver = drivers.next().unwrap_or("unspecified");
        let is_binary = || match driver {
            "unset" | "binary" | "lfs" => true,
            "unspecified" | "set" | "text" | "union" => {
                looks_binary(&repository.join(&file.in_repository))
            }
            // The project has a program of its own that merges the file.
            _ => false,
        };
        if policy
            .exclusive
            .verdict(&file.name)
            .unwrap_or_else(is_binary)
        {
            Reach::Unmergeable
        } else {
            Reach::Checkout
        }
    };
    files.iter().map(reach).collect()
}

/// The fields of git's answer about these files. A folder that is no repository has none.
fn ask(repository: &Path, question: &[&str], files: &[Edited]) -> Vec<String> {
    let input: String = files
        .iter()
        .flat_map(|file| [&file.in_repository, "\0"])
        .collect();
    let git = Git::reading(repository)
        .args(question)
        .args(&["-z", "--stdin"]);
    let answer = git.run_with(&input).unwrap_or_default();
    answer.split_terminator('\0').map(str::to_owned).collect()
}
