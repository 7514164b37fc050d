//! Where a process stands on Linux. A sandbox or a container can give it a network and process ids
//! of its own, and then a port or a pid that was recorded elsewhere means something else.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Each is `None` on other systems, and in a record of release 0.1.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Namespaces {
    network: Option<PathBuf>,
    processes: Option<PathBuf>,
}

impl Namespaces {
    pub fn own() -> Self {
        Self {
            network: fs::read_link("/proc/self/ns/net").ok(),
            processes: fs::read_link("/proc/self/ns/pid").ok(),
        }
    }

    pub fn has_other_network(&self) -> bool {
        differ(&self.network, &Self::own().network)
    }

    pub fn has_other_processes(&self) -> bool {
        differ(&self.processes, &Self::own().processes)
    }
}

fn differ(one: &Option<PathBuf>, other: &Option<PathBuf>) -> bool {
    one.is_some() && other.is_some() && one != other
}
