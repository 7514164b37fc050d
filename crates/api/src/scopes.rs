//! Locks that belong to a machine or a tenant, and not to one project.
//!
//! Each such scope is a project of its own under a reserved name, with only the lease tools. A call
//! goes to one of them. Whoever routes it also asks the others where [`Reach`] says so.

use leasehold_core::{ResourceKind, Selection};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::board::Inbox;
use crate::leases::{
    CheckInput, ClaimInput, ClaimsList, LeasePage, ListInput, News, Release, Released, Renew,
    Renewed,
};
use crate::outcome::Note;
use crate::request::Request;
use crate::{Invalid, Outcome, Status, protection};

pub const TENANT_PROJECT: &str = ".leasehold/tenant";
pub const MACHINE_PREFIX: &str = ".leasehold/machine/";
/// Machines of one tenant that have used their scope.
pub const MACHINES: u64 = 1_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    #[default]
    Project,
    Machine,
    Tenant,
}

impl Scope {
    pub const WIDER: [Self; 2] = [Self::Machine, Self::Tenant];

    pub fn name(self) -> &'static str {
        match self {
            Self::Project => "project",
            Self::Machine => "machine",
            Self::Tenant => "tenant",
        }
    }

    /// The scope that a project's stored name stands for.
    pub fn of_project(name: &str) -> Self {
        if name == TENANT_PROJECT {
            Self::Tenant
        } else if name.starts_with(MACHINE_PREFIX) {
            Self::Machine
        } else {
            Self::Project
        }
    }

    /// What follows the names of a scope's locks in prose.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Project => "",
            Self::Machine => " (machine scope)",
            Self::Tenant => " (tenant scope)",
        }
    }

    /// Refuses a call that cannot be made in this scope.
    pub fn check(self, request: &Request) -> Result<(), Invalid> {
        let name = self.name();
        if request.scope.is_some_and(|asked| asked != self) {
            let problem = match request.scope {
                Some(Self::Machine) => "`machine` needs a client on that machine, which is \
                    `leasehold mcp` or the command line; from here, use `tenant`"
                    .to_owned(),
                _ => format!("differs from that of the project that was addressed, `{name}`"),
            };
            return Err(Invalid::new("scope", problem));
        }
        if self == Self::Project {
            return Ok(());
        }
        if !request.tool.is_scoped {
            let problem = format!("belongs to a project; the {name} scope has only locks");
            return Err(Invalid::new("tool", problem));
        }
        let claim = request.input::<ClaimInput>().map(|input| &input.claim);
        let mut resources = claim.into_iter().flat_map(|claim| claim.wanted());
        if resources.any(|one| one.kind() != ResourceKind::Lock || one.is_lead()) {
            let problem = format!(
                "belong to the project, and one claim has one scope; claim them apart from the \
                 {name}'s locks"
            );
            return Err(Invalid::new("paths", problem));
        }
        Ok(())
    }
}

impl std::str::FromStr for Scope {
    type Err = &'static str;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let is_it = |scope: &Self| scope.name().eq_ignore_ascii_case(typed.trim());
        let all = [Self::Project, Self::Machine, Self::Tenant];
        all.into_iter()
            .find(is_it)
            .ok_or("must be project, machine or tenant")
    }
}

pub fn machine_project(id: &str) -> String {
    format!("{MACHINE_PREFIX}{id}")
}

/// How far a call that names no scope goes beyond its project.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Project,
    /// It is made in each scope where its agent has claimed, and [`merge`] joins the results.
    Own,
    /// Likewise, in every scope.
    All,
    /// If the project has no such lease, the other scopes are tried.
    WhereFound,
}

impl Reach {
    pub fn of(request: &Request) -> Self {
        let is_safety_check = request.agent.as_deref() == Some(protection::SHELL_HOOK);
        if request.scope.is_some() || !request.tool.is_scoped || is_safety_check {
            return Self::Project;
        }
        if let Some(ListInput {
            path,
            all,
            query,
            page,
        }) = request.input()
        {
            return match all {
                _ if path.is_some() || query.is_some() || page.before.is_some() => Self::Project,
                true => Self::All,
                false => Self::Own,
            };
        }
        match request.input() {
            Some(Selection::All) => Self::Own,
            Some(Selection::Exactly(named)) => {
                let are_locks = named.iter().all(|one| one.kind() == ResourceKind::Lock);
                if are_locks {
                    Self::WhereFound
                } else {
                    Self::Project
                }
            }
            _ if request.tool.is::<Renew>() => Self::Own,
            _ if request.input::<CheckInput>().is_some() => Self::WhereFound,
            _ => Self::Project,
        }
    }
}

/// One result from the project's and from that of the same call in `scope`.
pub fn merge(request: &Request, scope: Scope, first: Outcome, second: &Outcome) -> Outcome {
    let tool = request.tool;
    // A server from before scopes refuses the argument, and has nothing there.
    if second.status() == Status::Unavailable && !first.status().is_error() {
        let (name, cause) = (scope.name(), second.bare_message());
        let note = format!("The {name} scope was not reached: {cause}.");
        return first.replace(&Note { note: Some(note) });
    }
    let merged = if !second.is_ok() || first.status().is_error() {
        first
    } else if !first.is_ok() {
        let (news, inbox) = (first.part::<News>(), first.part::<Inbox>());
        return with_news(second.clone().replace(&inbox), news);
    } else if tool.is::<Release>() {
        joined(first, second, Released::absorb)
    } else if tool.is::<Renew>() {
        joined(first, second, Renewed::absorb)
    } else if tool.is::<ClaimsList>() {
        joined(first, second, LeasePage::absorb)
    } else {
        first
    };
    with_news(merged, second.part())
}

fn joined<T>(first: Outcome, second: &Outcome, absorb: fn(&mut T, T)) -> Outcome
where
    T: Serialize + serde::de::DeserializeOwned,
{
    let (Some(mut all), Some(more)) = (first.part(), second.part()) else {
        return first;
    };
    absorb(&mut all, more);
    first.replace(&all)
}

/// Adds another scope's news to a result's own.
pub fn with_news(outcome: Outcome, more: Option<News>) -> Outcome {
    let Some(more) = more.filter(|news| !news.is_empty()) else {
        return outcome;
    };
    let mut news: News = outcome.part().unwrap_or_default();
    news.absorb(more);
    outcome.replace(&news)
}
