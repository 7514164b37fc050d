//! The rows that the results of several tools share.

use std::fmt;

use leasehold_core::{Mode, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{OneResource, Resources, Who};
use crate::outcome::is_default;
use crate::protection::Origin;
use crate::scopes::Scope;
use crate::text::{name_list, printable, remark};
use crate::time;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LeaseMode {
    #[default]
    Exclusive,
    Shared,
}

impl LeaseMode {
    /// The word that follows a shared lease's paths.
    pub(super) fn suffix(self) -> &'static str {
        match self {
            Self::Exclusive => "",
            Self::Shared => " shared",
        }
    }
}

impl From<Mode> for LeaseMode {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Exclusive => Self::Exclusive,
            Mode::Shared => Self::Shared,
        }
    }
}

impl From<LeaseMode> for Mode {
    fn from(mode: LeaseMode) -> Self {
        match mode {
            LeaseMode::Exclusive => Self::Exclusive,
            LeaseMode::Shared => Self::Shared,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Expiry {
    pub expires_at: String,
    pub expires_in_secs: u64,
}

impl Expiry {
    pub fn new(now: Timestamp, expires_at: Timestamp) -> Self {
        Self {
            expires_at: time::format(expires_at),
            expires_in_secs: time::secs_between(now, expires_at),
        }
    }
}

impl fmt::Display for Expiry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let left = time::span(self.expires_in_secs);
        let at = printable(&self.expires_at);
        write!(formatter, "until {at} (in {left})")
    }
}

/// Where a lease was claimed from, as far as that is known.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Source {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub checkout: String,
    #[serde(flatten)]
    pub who: Who,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub conversation: String,
    /// An edit hook took the lease.
    #[serde(skip_serializing_if = "is_default")]
    pub hook: bool,
}

impl Source {
    pub fn of_stored(key_name: &str, origin: &str) -> Self {
        let origin = Origin::of_stored(origin);
        Self {
            who: Who::new(key_name, &origin),
            checkout: origin.checkout,
            conversation: origin.conversation,
            hook: origin.hook.is_some(),
        }
    }
}

/// All that there is to say of a live lease, except its id.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LeaseDetails {
    pub owner: String,
    #[serde(flatten)]
    pub resources: Resources,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: LeaseMode,
    /// An edit hook's lease that other checkouts' hooks may share.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclusive_in_checkout: bool,
    pub reason: String,
    pub claimed_at: String,
    #[serde(flatten)]
    pub expiry: Expiry,
    pub ttl_secs: u64,
    pub last_seen: String,
    pub fence: u64,
    #[serde(flatten)]
    pub source: Source,
    /// The numbers of the slots that it has of its locks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slots: Vec<usize>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub scope: Scope,
}

impl LeaseDetails {
    /// Its paths and locks, with their slots and scope.
    pub fn holding(&self) -> String {
        let slots = match self.slots.as_slice() {
            [] => String::new(),
            slots => format!(
                " (slot {})",
                name_list(slots.iter().map(usize::to_string), 0)
            ),
        };
        format!("{}{slots}{}", self.resources, self.scope.suffix())
    }

    pub(super) fn line(&self, id: &str) -> String {
        let reach = if self.exclusive_in_checkout {
            " in its checkout"
        } else {
            self.mode.suffix()
        };
        format!(
            "{} holds {}{}{} {}. claim_id {}, fence {}.{}",
            printable(&self.owner),
            self.holding(),
            reach,
            remark(&self.reason),
            self.expiry,
            printable(id),
            self.fence,
            self.source.who.suffix()
        )
    }
}

/// A lease in a listing.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LeaseRow {
    pub id: String,
    #[serde(flatten)]
    pub lease: LeaseDetails,
}

impl LeaseRow {
    pub fn line(&self) -> String {
        format!("- {}", self.lease.line(&self.id))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct WaiterRow {
    pub agent: String,
    #[serde(flatten)]
    pub resources: Resources,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: LeaseMode,
    pub reason: String,
    pub since: String,
    pub waited_secs: u64,
    /// No call is waiting just now, but the agent keeps its place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept: bool,
    /// Only listings give the place in the queue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<usize>,
    #[serde(flatten)]
    pub who: Who,
    /// The members of a pool, of which it needs `count` beside its paths and locks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub any_of: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub any_of_more: usize,
    /// How many members it needs, or else how many slots.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<usize>,
    /// How many slots each of its locks has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slots: Option<usize>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub scope: Scope,
}

impl WaiterRow {
    /// All that it waits for, with its scope.
    pub fn wanting(&self) -> String {
        let count = self.count.unwrap_or(1);
        let mut parts = Vec::from_iter((!self.resources.is_empty()).then(|| match self.slots {
            Some(slots) if self.any_of.is_empty() => {
                format!("{} ({count} of {slots} slots)", self.resources)
            }
            _ => self.resources.to_string(),
        }));
        if !self.any_of.is_empty() {
            let members = name_list(&self.any_of, self.any_of_more);
            parts.push(format!("any {count} of {members}"));
        }
        parts.join(" and ") + self.scope.suffix()
    }
}

impl fmt::Display for WaiterRow {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{} has waited {} for {}{}{}.",
            printable(&self.agent),
            time::span(self.waited_secs),
            self.wanting(),
            self.mode.suffix(),
            remark(&self.reason)
        )
    }
}

/// A lease that is in the way of a resource that was asked for.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ConflictRow {
    #[serde(flatten)]
    pub requested: OneResource,
    /// The name under which it is held.
    pub overlaps: String,
    pub owner: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: LeaseMode,
    pub reason: String,
    #[serde(flatten)]
    pub expiry: Expiry,
    pub last_seen: String,
    pub idle_secs: u64,
    pub claim_id: String,
    #[serde(flatten)]
    pub source: Source,
}

impl ConflictRow {
    pub fn line(&self) -> String {
        let is_same = self.overlaps == self.requested.path;
        format!(
            "- {}: {} holds {}{}{} {}; last seen {} ago.{}",
            self.requested,
            printable(&self.owner),
            printable(if is_same { "it" } else { &self.overlaps }),
            self.mode.suffix(),
            remark(&self.reason),
            self.expiry,
            time::span(self.idle_secs),
            self.source.who.suffix()
        )
    }
}
