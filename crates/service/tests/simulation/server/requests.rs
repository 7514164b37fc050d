//! What callers ask for. A request's tag goes into whatever it makes, as a lease's reason, a task's
//! title, a message's text or a command's argument, so that all of those can be traced back.

use std::fmt;

use serde_json::{Value, json};

use super::keys::Role;
use crate::names::Resources;
use crate::outcome::Outcome;

pub const TAG: &str = "tag:";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Agent {
    pub name: String,
    /// The name of its key.
    pub key: String,
}

impl Agent {
    /// From a row that names it in `field`, and has its `key_name`.
    pub fn of_row(row: &Value, field: &str) -> Self {
        let (Some(shown), Some(key)) = (row[field].as_str(), row["key_name"].as_str()) else {
            panic!("{row} does not say whose it is");
        };
        Self {
            name: shown.split('@').next().unwrap().to_owned(),
            key: key.to_owned(),
        }
    }

    /// Results leave the key out while no other uses the name.
    pub fn is_shown_as(&self, shown: &str) -> bool {
        shown == self.name || shown == format!("{self:?}")
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.key)
    }
}

#[derive(Clone, Debug)]
pub enum Action {
    Status,
    Claim {
        resources: Resources,
        shared: bool,
        ttl_secs: u64,
        /// A hook makes it, and confines it to this checkout.
        zone: Option<&'static str>,
    },
    /// With no resources, all.
    Release(Resources),
    Break {
        claim_id: String,
    },
    CreateTask {
        priority: i64,
        depends_on: Vec<String>,
        paths: Resources,
    },
    Pull {
        claim: bool,
        orphan_secs: u64,
    },
    SetTask {
        id: String,
        status: &'static str,
    },
    Send {
        to: Agent,
    },
    Read,
    Devices,
    /// With no devices, any light.
    Occupy {
        devices: Vec<&'static str>,
        ttl_secs: u64,
    },
    Command {
        device: &'static str,
    },
    /// With no device, all.
    Free {
        device: Option<&'static str>,
    },
}

impl Action {
    pub fn is_read(&self) -> bool {
        matches!(self, Self::Status | Self::Read | Self::Devices)
    }

    pub fn is_allowed_to(&self, role: Role) -> bool {
        match role {
            Role::Admin => true,
            Role::Agent => !matches!(self, Self::Break { .. }),
            Role::Viewer => self.is_read(),
            Role::Relay => false,
        }
    }
}

#[derive(Debug)]
pub struct Request {
    pub number: usize,
    pub place: usize,
    pub client: usize,
    pub agent: Agent,
    /// Each client counts from 1, so other keys and tenants use the same ones.
    pub id: String,
    pub action: Action,
    pub wait_secs: u64,
    pub made_at: u64,
    /// The first that the server gave, whether or not that arrived.
    pub outcome: Option<Outcome>,
    pub is_heard: bool,
    /// It was under way in a commit whose answers were never sent.
    pub may_have_run: bool,
    /// Its client has exited, and will not send it again.
    pub is_given_up: bool,
}

/// The number of the request that this text is the tag of.
pub fn tagged(text: &Value) -> Option<usize> {
    let (_place, number) = text.as_str()?.strip_prefix(TAG)?.split_once(':')?;
    number.parse().ok()
}

impl Request {
    pub fn tool_and_args(&self) -> (&'static str, Value) {
        let tag = format!("{TAG}{}:{}", self.place, self.number);
        let names = |all: &Resources, locks: bool| {
            let chosen = all.iter().filter(|one| one.is_lock() == locks);
            Vec::from_iter(chosen.map(|one| one.name()))
        };
        let (tool, mut args) = match &self.action {
            Action::Status => ("status", json!({})),
            Action::Claim {
                resources,
                shared,
                ttl_secs,
                ..
            } => (
                "claim",
                json!({
                    "paths": names(resources, false), "locks": names(resources, true), "reason": tag,
                    "mode": if *shared { "shared" } else { "exclusive" }, "ttl_secs": ttl_secs,
                }),
            ),
            Action::Release(resources) if resources.is_empty() => ("release", json!({})),
            Action::Release(resources) => (
                "release",
                json!({"paths": names(resources, false), "locks": names(resources, true)}),
            ),
            Action::Break { claim_id } => {
                ("claim_break", json!({"claim_id": claim_id, "reason": tag}))
            }
            Action::CreateTask {
                priority,
                depends_on,
                paths,
            } => (
                "task_create",
                json!({"title": tag, "priority": priority, "depends_on": depends_on, "paths": names(paths, false)}),
            ),
            Action::Pull { claim, orphan_secs } => (
                "task_pull",
                json!({"claim": claim, "orphan_secs": orphan_secs}),
            ),
            Action::SetTask { id, status } => {
                ("task_update", json!({"task_id": id, "status": status}))
            }
            Action::Send { to } => (
                "message_send",
                json!({"to": format!("{to:?}"), "text": tag}),
            ),
            Action::Read => ("read_messages", json!({"limit": 3})),
            Action::Devices => ("bmahs_devices", json!({})),
            Action::Occupy { devices, ttl_secs } if devices.is_empty() => {
                ("bmahs_occupy", json!({"type": "light", "ttl": ttl_secs}))
            }
            Action::Occupy { devices, ttl_secs } => {
                ("bmahs_occupy", json!({"devices": devices, "ttl": ttl_secs}))
            }
            Action::Command { device } => (
                "bmahs_call",
                json!({"device": device, "action": "on", "args": {"tag": tag}}),
            ),
            Action::Free { device } => ("bmahs_release", json!({"device": device})),
        };
        args["agent"] = json!(self.agent.name);
        if self.wait_secs > 0 {
            args["wait_secs"] = json!(self.wait_secs);
        }
        (tool, args)
    }

    pub fn zone(&self) -> Option<&'static str> {
        match self.action {
            Action::Claim { zone, .. } => zone,
            _ => None,
        }
    }
}
