//! `claim` and `claim_files`.

use std::fmt;

use leasehold_core::{self as engine, Mode, Rejection, Renewal};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::inputs::{self, at_least_zero};
use super::{
    ConflictRow, Expiry, LeaseMode, NewResources, OneResource, RenewedResources, WaiterRow,
};
use crate::outcome::is_default;
use crate::params::Kind;
use crate::paths::Root;
use crate::scopes::Scope;
use crate::text::{Part, name_list, printable, section};
use crate::tool::{Effect, Set, Tool};
use crate::{Invalid, limits};

pub struct Claim;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ClaimArgs {
    /// Relative to the repository root: `src/a.rs`, `src` (all in it), `.` (everything),
    /// `src/a.rs#Type::method`, `**/*.sql`. Give these, `locks` or both.
    #[schemars(extend("kind" = Kind::Paths))]
    pub paths: Option<Vec<String>>,
    /// What you are doing; shown to agents that you block.
    pub reason: Option<String>,
    /// Lease length, 1-86400. Default 600.
    pub ttl_secs: Option<i64>,
    /// Queue this long if blocked, first come first served. 0-120, default 0.
    pub wait_secs: Option<i64>,
    /// If the wait runs out, keep your place for 60 s; repeat the claim to resume.
    pub keep_place: Option<bool>,
    /// `shared` admits other shared holders. Default `exclusive`.
    pub mode: Option<LeaseMode>,
    /// Names of things that are not files, such as `db-migrations`.
    #[schemars(extend("kind" = Kind::Names))]
    pub locks: Option<Vec<String>>,
    /// `false` leaves out what the board has on these paths.
    #[schemars(extend("unlisted" = true))]
    pub brief: Option<bool>,
    /// Locks that are alike, such as ports: take any that is free. See `chosen`.
    #[schemars(extend("kind" = Kind::Names))]
    pub any_of: Option<Vec<String>>,
    /// How many of `any_of`, or of the slots. Default 1.
    pub count: Option<i64>,
    /// Let this many hold each of `locks` at once.
    pub slots: Option<i64>,
    /// A pool from `.leasehold.toml`, in place of `any_of` or `slots`.
    pub pool: Option<String>,
}

#[derive(Debug)]
pub struct ClaimInput {
    pub claim: engine::Claim,
    pub keep_place: bool,
    pub brief: bool,
    /// Says that the lease's length was cut to its limit.
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Granted {
    pub agent: String,
    /// Null if everything was held already.
    pub claim_id: Option<String>,
    #[serde(flatten)]
    pub new: NewResources,
    #[serde(flatten)]
    pub renewed: RenewedResources,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: LeaseMode,
    #[serde(flatten)]
    pub expiry: Expiry,
    pub fence: u64,
    /// The members of `any_of` that are held, and then the numbers of the slots.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub chosen: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub scope: Scope,
}

/// How a member of a pool, or a slot, stands in [`Granted::chosen`].
pub fn chosen_name(member: &engine::Resource) -> String {
    let slot = member.slot_number();
    slot.map_or_else(|| member.to_string(), |number| number.to_string())
}

/// The engine's refusal of a claim that breaks a limit, with the argument that is at fault.
pub fn invalid_claim(rejection: Rejection) -> Invalid {
    let field = match rejection {
        Rejection::Ttl => "ttl_secs",
        Rejection::Reason => "reason",
        Rejection::Members | Rejection::WantedTwice => "any_of",
        Rejection::Slots => "slots",
        Rejection::Count => "count",
        Rejection::SharedPool => "mode",
        _ => "paths",
    };
    Invalid::new(field, rejection.to_string())
}

impl Tool for Claim {
    const NAME: &str = "claim";
    const TITLE: &str = "Claim paths";
    const SET: Set = Set::Claims;
    const EFFECT: Effect = Effect::Write;
    const DESCRIPTION: &str = "Lease files, directories, symbols or named locks before you change \
        them; all or nothing. Claiming what you hold renews it. To look without taking, use \
        `claims_list`. Returns `ok` with `claim_id`, `fence` and `expires_at`, or `conflict` with \
        each holder, reason and expiry: then do not edit.";
    const MAIN_FIELDS: &[&str] = &[
        "new_paths",
        "renewed_paths",
        "expires_at",
        "fence",
        "conflicts",
    ];
    const IS_SCOPED: bool = true;

    type Args = ClaimArgs;
    type Input = ClaimInput;
    type Reply = Granted;
    type Refusal = Blocked;

    fn check(args: ClaimArgs, root: Root<'_>) -> Result<ClaimInput, Invalid> {
        let resources = inputs::paths_and_locks(root, args.paths, args.locks)?;
        let any_of = inputs::locks("any_of", args.any_of)?;
        if args.pool.is_some() {
            let problem = "is looked up in .leasehold.toml, which only a local client reads; give \
                its members as `any_of`, or `locks` with `slots`";
            return Err(Invalid::new("pool", problem));
        }
        if resources.is_empty() && any_of.is_empty() {
            let problem = "is missing or empty; give at least one path, or `locks`";
            return Err(Invalid::new("paths", problem));
        }
        let ttl_secs_max = engine::limits::TTL_MS / 1_000;
        let ttl_secs = args
            .ttl_secs
            .map_or(limits::TTL_SECS_DEFAULT, at_least_zero);
        if !(1..=ttl_secs_max).contains(&ttl_secs) {
            let problem = format!("must be from 1 to {ttl_secs_max}");
            return Err(Invalid::new("ttl_secs", problem));
        }
        let claim = engine::Claim {
            resources,
            mode: args.mode.unwrap_or_default().into(),
            reason: inputs::reason("reason", args.reason)?.into(),
            ttl_ms: ttl_secs * 1_000,
            keep_ttl: args.ttl_secs.is_none(),
            renewal: Renewal::Activity,
            origin: "".into(),
            zone: "".into(),
            choices: Vec::new(),
        };
        let amount = |number: Option<i64>| number.map(|it| usize::try_from(it).unwrap_or(0));
        let claim = claim.with_pools(any_of, amount(args.count), amount(args.slots));
        Ok(ClaimInput {
            claim: claim.map_err(invalid_claim)?,
            keep_place: args.keep_place.unwrap_or(false),
            brief: args.brief.unwrap_or(true),
            note: None,
        })
    }

    fn text(grant: &Granted) -> Vec<String> {
        vec![format!("ok: {grant}")]
    }
}

impl fmt::Display for Granted {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut what = Vec::new();
        if !self.new.is_empty() {
            what.push(format!("claimed {}", self.new));
        }
        if !self.renewed.is_empty() {
            what.push(format!("renewed {}", self.renewed));
        }
        let id = match &self.claim_id {
            Some(id) => format!("claim_id {}, ", printable(id)),
            None => String::new(),
        };
        let chosen = match self.chosen.as_slice() {
            [] => String::new(),
            chosen => format!("Chosen: {}. ", name_list(chosen, 0)),
        };
        write!(
            formatter,
            "{}{}{}, {}. {chosen}{id}fence {}.",
            what.join("; "),
            self.mode.suffix(),
            self.scope.suffix(),
            self.expiry,
            self.fence
        )
    }
}

pub struct ClaimFiles;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ClaimFilesArgs {
    /// Paths relative to the repository root, or absolute.
    #[schemars(extend("kind" = Kind::Paths))]
    pub files: Vec<String>,
    /// What you are doing; shown to agents that you block.
    pub note: Option<String>,
    /// Lease length. Default 60, at most 1440.
    pub ttl_minutes: Option<i64>,
}

impl Tool for ClaimFiles {
    const NAME: &str = "claim_files";
    const TITLE: &str = "Claim files";
    const SET: Set = Set::Files;
    const EFFECT: Effect = Effect::Write;
    const DESCRIPTION: &str = "Lease files for a fixed time before you edit them; if any is \
        taken, none is claimed. The same leases as `claim`, which can also wait and is renewed by \
        activity; this one is renewed only by claiming again or `renew`. Returns `ok` with \
        `expires_at`, or `conflict` with each holder, note and expiry.";
    const MAIN_FIELDS: &[&str] = Claim::MAIN_FIELDS;

    type Args = ClaimFilesArgs;
    type Input = ClaimInput;
    type Reply = Granted;
    type Refusal = Blocked;

    fn check(args: ClaimFilesArgs, root: Root<'_>) -> Result<ClaimInput, Invalid> {
        let limit = engine::limits::TTL_MS / 60_000;
        let minutes = args
            .ttl_minutes
            .map_or(limits::TTL_MINUTES_DEFAULT, at_least_zero);
        let note = if minutes == 0 {
            Some("`ttl_minutes` was raised to the least, 1.".to_owned())
        } else if minutes > limit {
            let hours = limit / 60;
            Some(format!(
                "`ttl_minutes` was capped at {limit} ({hours} hours)."
            ))
        } else {
            None
        };
        Ok(ClaimInput {
            claim: engine::Claim {
                resources: inputs::files(root, &args.files)?,
                mode: Mode::Exclusive,
                reason: inputs::reason("note", args.note)?.into(),
                ttl_ms: minutes.clamp(1, limit) * 60_000,
                keep_ttl: false,
                renewal: Renewal::Explicit,
                origin: "".into(),
                zone: "".into(),
                choices: Vec::new(),
            },
            keep_place: false,
            brief: true,
            note,
        })
    }

    fn text(grant: &Granted) -> Vec<String> {
        Claim::text(grant)
    }
}

/// What is in the way of a claim that was refused.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Blocked {
    pub conflicts: Vec<ConflictRow>,
    /// The commit guard counts the conflicts that it leaves out.
    #[serde(skip_serializing_if = "is_default")]
    pub conflicts_more: usize,
    /// A claim only says that there are more.
    #[serde(skip_serializing_if = "is_default")]
    pub conflicts_truncated: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub queued_behind: Vec<WaiterRow>,
    #[serde(skip_serializing_if = "is_default")]
    pub queued_behind_more: usize,
    /// The cycle that waiting would close.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deadlock: Vec<DeadlockRow>,
    #[serde(skip_serializing_if = "is_default")]
    pub deadlock_more: usize,
    /// The place in the queue that is kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place_kept_until: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DeadlockRow {
    pub agent: String,
    #[serde(flatten)]
    pub resource: OneResource,
    pub held_by: String,
}

impl Part for Blocked {
    fn lines(&self) -> Vec<String> {
        let mut lines = section(
            "conflicts",
            &self.conflicts,
            self.conflicts_more,
            ConflictRow::line,
        );
        lines.extend(section(
            "queued_behind",
            &self.queued_behind,
            self.queued_behind_more,
            |row| format!("- Ahead of you: {row}{}", row.who.suffix()),
        ));
        lines.extend(section(
            "deadlock",
            &self.deadlock,
            self.deadlock_more,
            |row| {
                let agent = printable(&row.agent);
                let holder = printable(&row.held_by);
                format!("- {agent} waits for {}, held by {holder}.", row.resource)
            },
        ));
        lines
    }

    fn cut_hint(&self) -> Option<&'static str> {
        self.conflicts_truncated
            .then_some("More is in the way than is listed; `claims_list` with `path` shows it all.")
    }
}

/// Rides on a grant: who lost these resources lately, without releasing them.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PreviousOwners {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub previous_owner: Vec<PreviousOwnerRow>,
    #[serde(skip_serializing_if = "is_default")]
    pub previous_owner_more: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PreviousOwnerRow {
    #[serde(flatten)]
    pub resource: OneResource,
    pub owner: String,
    pub reaped_at: String,
}

impl Part for PreviousOwners {
    fn lines(&self) -> Vec<String> {
        let line = |row: &PreviousOwnerRow| {
            format!(
                "Take care: {} lost {} at {} without releasing it, and may have left work \
                 unfinished.",
                printable(&row.owner),
                row.resource,
                printable(&row.reaped_at)
            )
        };
        section(
            "previous_owner",
            &self.previous_owner,
            self.previous_owner_more,
            line,
        )
    }
}
