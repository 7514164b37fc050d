//! The few agents and clients of the simulated project.

use std::fmt;

use leasehold_api::key::{Identity, Role};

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
