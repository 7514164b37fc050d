//! Resources as results name them: paths in one field, and locks in another.

use std::fmt;

use leasehold_core::{Resource, ResourceKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::lists::{Cut, cut, cut_aside};
use crate::outcome::is_default;
use crate::text::{name_list, printable};

/// The lead's lock is claimed as a path, and so it is shown as one.
fn is_lock(resource: &Resource) -> bool {
    resource.kind() == ResourceKind::Lock && !resource.is_lead()
}

fn names(resources: &[Resource], locks: bool) -> Vec<String> {
    let chosen = resources.iter().filter(|one| is_lock(one) == locks);
    let mut chosen = Vec::from_iter(chosen);
    // Slots have their lock's name, which is shown once.
    chosen.dedup_by(|one, last| one.slot_number().is_some() && one.as_str() == last.as_str());
    chosen.iter().map(|one| one.as_str().to_owned()).collect()
}

/// Defines a list of resources under the given field names. A reply takes it in with `flatten`.
macro_rules! resource_list {
    ($name:ident { $paths:ident, $paths_more:ident, $locks:ident, $locks_more:ident }) => {
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        pub struct $name {
            pub $paths: Vec<String>,
            #[serde(default, skip_serializing_if = "is_default")]
            pub $paths_more: usize,
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            pub $locks: Vec<String>,
            #[serde(default, skip_serializing_if = "is_default")]
            pub $locks_more: usize,
        }

        impl $name {
            pub fn of(resources: &[Resource]) -> Self {
                Self::cut_by(resources, |names| cut(names.len(), names))
            }

            /// Only the first few, for a row that the caller did not ask for.
            pub fn few_of(resources: &[Resource]) -> Self {
                Self::cut_by(resources, |names| cut_aside(names.len(), names))
            }

            fn cut_by(resources: &[Resource], cut: fn(Vec<String>) -> Cut<String>) -> Self {
                let paths = cut(names(resources, false));
                let locks = cut(names(resources, true));
                Self {
                    $paths: paths.rows,
                    $paths_more: paths.more,
                    $locks: locks.rows,
                    $locks_more: locks.more,
                }
            }

            pub fn is_empty(&self) -> bool {
                self.$paths.is_empty() && self.$locks.is_empty()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                let locks = self.$locks.iter().map(|name| format!("lock {name}"));
                let more = self.$paths_more.saturating_add(self.$locks_more);
                formatter.write_str(&name_list(self.$paths.iter().cloned().chain(locks), more))
            }
        }
    };
}

resource_list!(Resources {
    paths,
    paths_more,
    locks,
    locks_more
});
resource_list!(NewResources {
    new_paths,
    new_paths_more,
    new_locks,
    new_locks_more
});
resource_list!(RenewedResources {
    renewed_paths,
    renewed_paths_more,
    renewed_locks,
    renewed_locks_more
});
resource_list!(ReleasedResources {
    released,
    released_more,
    released_locks,
    released_locks_more
});
resource_list!(NotHeld {
    not_held,
    not_held_more,
    not_held_locks,
    not_held_locks_more
});

/// The one resource that a row is about. A lock's name is in both fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct OneResource {
    pub path: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock: Option<String>,
}

impl OneResource {
    pub fn of(resource: &Resource) -> Self {
        let path = resource.as_str().to_owned();
        Self {
            lock: is_lock(resource).then(|| path.clone()),
            path,
        }
    }
}

impl fmt::Display for OneResource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.lock {
            Some(lock) => write!(formatter, "lock {}", printable(lock)),
            None => formatter.write_str(&printable(&self.path)),
        }
    }
}
