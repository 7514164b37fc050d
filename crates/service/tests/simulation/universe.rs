//! The few agents and resources that the simulation uses.
//!
//! Overlap owes nothing to the engine: each resource lists the things that it reaches, and two
//! overlap when they share one.

use std::collections::BTreeSet;
use std::fmt;

use leasehold_api::key::{Identity, Role};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Path,
    Pattern,
    Lock,
}

/// The things, a letter each:
///
/// | Letters | Things |
/// |---|---|
/// | `f` `g` `h` | in `src/a.rs`: the body of `F`, `F::g` and `H` |
/// | `b` `n` | `src/b.rs`, `src/notes.md` |
/// | `c` `o` | `src/net/c.rs`, `src/net/notes.md` |
/// | `x` `y` | `srcs/x.rs`, `srcs/y.md` |
/// | `d` `e` `r` | `docs/demo.rs`, `docs/guide.md`, `README.md` |
/// | `1` `2` | two locks |
const RESOURCES: [(Kind, &str, &str); 17] = [
    (Kind::Path, ".", "fghbncoxyder"),
    (Kind::Path, "src", "fghbnco"),
    (Kind::Path, "src/a.rs", "fgh"),
    (Kind::Path, "src/a.rs#F", "fg"),
    (Kind::Path, "src/a.rs#F::g", "g"),
    (Kind::Path, "src/a.rs#H", "h"),
    (Kind::Path, "src/b.rs", "b"),
    (Kind::Path, "src/net", "co"),
    (Kind::Path, "src/net/c.rs", "c"),
    (Kind::Path, "srcs", "xy"),
    (Kind::Path, "docs", "de"),
    (Kind::Path, "README.md", "r"),
    (Kind::Pattern, "**/*.rs", "fghbcxd"),
    (Kind::Pattern, "**/*.md", "noyer"),
    (Kind::Pattern, "src/*.rs", "fghb"),
    (Kind::Lock, "db", "1"),
    (Kind::Lock, "src", "2"),
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource(usize);

pub type Resources = BTreeSet<Resource>;

impl Resource {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..RESOURCES.len()).map(Self)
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
        RESOURCES[self.0].1
    }

    pub fn is_lock(self) -> bool {
        RESOURCES[self.0].0 == Kind::Lock
    }

    fn things(self) -> &'static [u8] {
        RESOURCES[self.0].2.as_bytes()
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.things()
            .iter()
            .any(|thing| other.things().contains(thing))
    }

    /// Whether this is a directory, file or symbol with all of `other` in it.
    pub fn surrounds(self, other: Self) -> bool {
        RESOURCES[self.0].0 == Kind::Path
            && other
                .things()
                .iter()
                .all(|thing| self.things().contains(thing))
    }
}

pub fn any_overlap(left: &Resources, right: &Resources) -> bool {
    left.iter()
        .any(|one| right.iter().any(|other| one.overlaps(*other)))
}

impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{}",
            if self.is_lock() { "lock " } else { "" },
            self.name()
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Agent {
    pub name: &'static str,
    pub key: &'static str,
}

/// The long-lived clients, and the plain HTTP callers after them. `ann` is on two clients and a
/// plain caller of one key, and is another agent under a second key.
pub const CLIENTS: [(&str, &[&str]); 5] = [
    ("red", &["ann", "bob"]),
    ("red", &["ann", "cy"]),
    ("blue", &["ann", "dee"]),
    ("red", &["ann", "eve"]),
    (ADMIN_KEY, &["ops"]),
];
pub const LONG_LIVED_CLIENTS: usize = 3;
pub const ADMIN_KEY: &str = "root";

impl Agent {
    pub fn all() -> impl Iterator<Item = Self> {
        CLIENTS
            .into_iter()
            .flat_map(|(key, names)| names.iter().map(move |name| Self { name, key }))
    }

    /// From its name in a result or in the engine. A name that two keys use must say which.
    pub fn shown(text: &str) -> Self {
        let (name, key) = text
            .split_once('@')
            .map_or((text, None), |(name, key)| (name, Some(key)));
        assert!(
            name != "ann" || key.is_some(),
            "`ann` could be either key's"
        );
        let is_it = |agent: &Self| agent.name == name && key.is_none_or(|key| key == agent.key);
        Self::all()
            .find(is_it)
            .unwrap_or_else(|| panic!("nobody is called {text:?}"))
    }
}

pub fn identity(key: &str) -> Identity {
    Identity::named(
        key,
        if key == ADMIN_KEY {
            Role::Admin
        } else {
            Role::Agent
        },
    )
}

/// An agent, and the long-lived client that it speaks through, as `key/session`.
#[derive(Clone, PartialEq, Eq)]
pub struct Party {
    pub agent: Agent,
    pub session: Option<String>,
}

impl fmt::Debug for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}@{}",
            self.agent.name,
            self.session.as_deref().unwrap_or(self.agent.key)
        )
    }
}
