//! What can be claimed, and what overlaps. It owes nothing to the engine: a name reaches some of
//! the symbols in a made-up tree, and two names overlap when they reach the same one.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::LazyLock;

const PATHS: [&str; 19] = [
    ".",
    "src",
    "src/a.rs",
    "src/a.rs#F",
    "src/a.rs#F::g",
    "src/a.rs#Fg",
    "src/b.rs",
    "src/net",
    "src/net/c.rs",
    "srcs",
    "docs",
    "README.md",
    "**/*.rs",
    "**/*.md",
    "*.md",
    "src/*.rs",
    "src/**/c*.rs",
    "*/net/*.rs",
    "s*c/a*.rs",
];
const LOCKS: [&str; 4] = ["db", "src", "p1", "p2"];
/// The members that a pool may have. The first lock is the one that has slots.
pub const MEMBERS: [Resource; 3] = [Resource::Lock(1), Resource::Lock(2), Resource::Lock(3)];

/// Each folder of the tree, three deep, has all of these folders and files. So any two names that
/// could ever meet do so here.
const FOLDERS: [&str; 5] = ["src", "sync", "srcs", "docs", "net"];
const FILES: [&str; 6] = ["a.rs", "ab.rs", "b.rs", "c.rs", "README.md", "notes.md"];
const SYMBOLS: [&[&str]; 3] = [&["F"], &["F", "g"], &["Fg"]];

/// For each path, the numbers of the symbols that it reaches.
static REACH: LazyLock<[BTreeSet<usize>; PATHS.len()]> = LazyLock::new(|| {
    let mut folders = vec![Vec::new()];
    let mut symbols = Vec::new();
    while let Some(folder) = folders.pop() {
        let inside = |name| [folder.as_slice(), &[name]].concat();
        for file in FILES {
            symbols.extend(SYMBOLS.map(|symbol| (inside(file), symbol)));
        }
        if folder.len() < 3 {
            folders.extend(FOLDERS.map(inside));
        }
    }
    PATHS.map(|name| {
        let is_reached = |at: &usize| reaches(name, &symbols[*at].0, symbols[*at].1);
        (0..symbols.len()).filter(is_reached).collect()
    })
});

static OVERLAP: LazyLock<[[bool; PATHS.len()]; PATHS.len()]> = LazyLock::new(|| {
    let all = || REACH.each_ref();
    all().map(|one| all().map(|other| !one.is_disjoint(other)))
});

fn reaches(name: &str, file: &[&str], symbol: &[&str]) -> bool {
    let (path, anchor) = name.split_once('#').unwrap_or((name, ""));
    let path = Vec::from_iter(path.split('/').filter(|part| *part != "."));
    let anchor = Vec::from_iter(anchor.split_terminator("::"));
    if name.contains('*') {
        matches_path(&path, file)
    } else {
        file.starts_with(&path) && symbol.starts_with(&anchor)
    }
}

fn matches_path(pattern: &[&str], path: &[&str]) -> bool {
    match (pattern, path) {
        (["**", rest @ ..], _) => (0..=path.len()).any(|at| matches_path(rest, &path[at..])),
        ([first, rest @ ..], [name, below @ ..]) => {
            matches_name(first, name) && matches_path(rest, below)
        }
        _ => pattern.is_empty() && path.is_empty(),
    }
}

fn matches_name(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, rest)) => name
            .strip_prefix(start)
            .is_some_and(|end| (0..=end.len()).any(|at| matches_name(rest, &end[at..]))),
        None => pattern == name,
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    /// A folder, a file, a symbol or a pattern.
    Path(usize),
    Lock(usize),
    /// A slot of the first lock, by its number.
    Slot(usize),
}

pub type Resources = BTreeSet<Resource>;

impl Resource {
    pub fn all() -> impl Iterator<Item = Self> {
        let paths = (0..PATHS.len()).map(Self::Path);
        paths.chain((0..LOCKS.len()).map(Self::Lock))
    }

    /// From its name in a result.
    pub fn shown(name: &str, is_lock: bool) -> Self {
        let is_it = |resource: &Self| {
            resource.is_lock() == is_lock && resource.name().eq_ignore_ascii_case(name)
        };
        Self::all()
            .find(is_it)
            .unwrap_or_else(|| panic!("nobody claimed {name:?}"))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Path(at) => PATHS[at],
            Self::Lock(at) => LOCKS[at],
            Self::Slot(_) => LOCKS[0],
        }
    }

    pub fn is_lock(self) -> bool {
        !matches!(self, Self::Path(_))
    }

    /// What results call it: a slot goes by the name of its lock.
    pub fn whole(self) -> Self {
        match self {
            Self::Slot(_) => Self::Lock(0),
            other => other,
        }
    }

    /// Whether it is neither a pattern nor a lock.
    pub fn is_path(self) -> bool {
        !self.is_lock() && !self.name().contains('*')
    }

    pub fn overlaps(self, other: Self) -> bool {
        match (self, other) {
            (Self::Path(one), Self::Path(other)) => OVERLAP[one][other],
            _ => self == other || self.surrounds(other) || other.surrounds(self),
        }
    }

    /// Whether this is a folder, file, symbol or lock with all of `other` in it.
    pub fn surrounds(self, other: Self) -> bool {
        match (self, other) {
            (Self::Path(one), Self::Path(other)) => {
                self.is_path() && REACH[one].is_superset(&REACH[other])
            }
            (Self::Lock(0), Self::Slot(_)) => true,
            _ => false,
        }
    }
}

pub fn wholes(resources: &Resources) -> Resources {
    resources.iter().map(|one| one.whole()).collect()
}

pub fn any_overlap(left: &Resources, right: &Resources) -> bool {
    left.iter()
        .any(|one| right.iter().any(|other| one.overlaps(*other)))
}

/// Whether both are confined, and to different checkouts.
pub fn are_apart(zone: Option<&str>, other: Option<&str>) -> bool {
    zone.is_some() && other.is_some() && zone != other
}

/// Whether two resources, each with its zone, cannot both be held exclusively. Two checkouts may
/// each have the very same name, but not names that merely overlap.
pub fn clash(one: (Resource, Option<&str>), other: (Resource, Option<&str>)) -> bool {
    one.0.overlaps(other.0) && !(one.0 == other.0 && are_apart(one.1, other.1))
}

impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_lock() { "lock " } else { "" };
        match self {
            Self::Slot(number) => write!(f, "slot {number}"),
            _ => write!(f, "{kind}{}", self.name()),
        }
    }
}
