//! The tools that act on one lease by its id: `claim_check`, `claim_transfer` and `claim_break`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Blocked, LeaseDetails, Resources, inputs};
use crate::Invalid;
use crate::names::ClaimRef;
use crate::params::Kind;
use crate::paths::Root;
use crate::text::printable;
use crate::tool::{Effect, Set, Tool};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OneLease {
    pub claim_id: String,
    #[serde(flatten)]
    pub lease: LeaseDetails,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

pub struct ClaimCheck;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ClaimCheckArgs {
    /// The id from `claim` or `claims_list`, or its first 8 digits.
    #[schemars(extend("kind" = Kind::Name))]
    pub claim_id: String,
    /// The fence that you were granted. A transfer changes it.
    pub fence: Option<i64>,
}

#[derive(Debug)]
pub struct CheckInput {
    pub lease: ClaimRef,
    pub fence: Option<u64>,
}

impl Tool for ClaimCheck {
    const NAME: &str = "claim_check";
    const TITLE: &str = "Check a lease";
    const SET: Set = Set::Advanced;
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "Verify one lease just before a step that cannot be undone, such as \
        a deploy. To find leases by path use `claims_list`. Returns `ok` with its `owner`, \
        `fence` and `expires_at`; `not_found` if it has ended; `conflict` if its fence is not the \
        one given.";
    const MAIN_FIELDS: &[&str] = &["owner", "fence", "expires_at"];
    const IS_SCOPED: bool = true;

    type Args = ClaimCheckArgs;
    type Input = CheckInput;
    type Reply = OneLease;
    type Refusal = OneLease;

    fn check(args: ClaimCheckArgs, _: Root<'_>) -> Result<CheckInput, Invalid> {
        Ok(CheckInput {
            lease: ClaimRef::parse(&args.claim_id)?,
            fence: args.fence.map(inputs::at_least_zero),
        })
    }

    fn text(reply: &OneLease) -> Vec<String> {
        vec![format!("ok: {}", reply.lease.line(&reply.claim_id))]
    }
}

pub struct ClaimTransfer;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ClaimTransferArgs {
    /// The id from `claim` or `claims_list`, or its first 8 digits.
    #[schemars(extend("kind" = Kind::Name))]
    pub claim_id: String,
    /// The agent that takes it, as `name` or `name@key-name`.
    #[schemars(extend("kind" = Kind::Name))]
    pub to: String,
}

#[derive(Debug)]
pub struct TransferInput {
    pub lease: ClaimRef,
    pub to: String,
}

/// Names the holder, when a transfer is refused because the lease is another agent's.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OtherOwner {
    pub owner: String,
}

impl Tool for ClaimTransfer {
    const NAME: &str = "claim_transfer";
    const TITLE: &str = "Hand over a lease";
    const SET: Set = Set::Advanced;
    const EFFECT: Effect = Effect::Write;
    const DESCRIPTION: &str = "Hand one of your leases to another agent with no gap in which a \
        waiter could take it. To give it to whoever is next, use `release`. Returns the new \
        `owner`, `fence` and `expires_at`, or `conflict` if another lease of yours overlaps it.";
    const MAIN_FIELDS: &[&str] = ClaimCheck::MAIN_FIELDS;
    const IS_SCOPED: bool = true;

    type Args = ClaimTransferArgs;
    type Input = TransferInput;
    type Reply = OneLease;
    type Refusal = Blocked;

    fn check(args: ClaimTransferArgs, _: Root<'_>) -> Result<TransferInput, Invalid> {
        let to = args.to.trim();
        if to.is_empty() {
            let problem = "is blank; name the agent that takes the lease";
            return Err(Invalid::new("to", problem));
        }
        Ok(TransferInput {
            lease: ClaimRef::parse(&args.claim_id)?,
            to: to.to_owned(),
        })
    }

    fn text(reply: &OneLease) -> Vec<String> {
        ClaimCheck::text(reply)
    }
}

pub struct ClaimBreak;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ClaimBreakArgs {
    /// The id from `claim` or `claims_list`, or its first 8 digits.
    #[schemars(extend("kind" = Kind::Name))]
    pub claim_id: String,
    /// Why; shown to the holder.
    #[schemars(extend("kind" = Kind::Name))]
    pub reason: String,
    /// Break it only under this fence, and so not after a transfer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fence: Option<i64>,
}

#[derive(Debug)]
pub struct BreakInput {
    pub fence: Option<u64>,
    pub lease: ClaimRef,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Broken {
    pub claim_id: String,
    pub owner: String,
    #[serde(flatten)]
    pub resources: Resources,
}

impl Tool for ClaimBreak {
    const NAME: &str = "claim_break";
    const TITLE: &str = "Break a lease";
    const SET: Set = Set::Advanced;
    const EFFECT: Effect = Effect::Admin;
    const DESCRIPTION: &str = "End another agent's lease, when it is dead or stuck. Needs an \
        admin key; for your own leases use `release`. It is recorded, and the holder is told. \
        Returns the `owner` and `paths`; `not_found`; or `conflict` if its fence is not the one given.";
    const MAIN_FIELDS: &[&str] = &["owner", "paths"];
    const DESTRUCTIVE: bool = true;
    const IS_SCOPED: bool = true;

    type Args = ClaimBreakArgs;
    type Input = BreakInput;
    type Reply = Broken;
    type Refusal = OneLease;

    fn check(args: ClaimBreakArgs, _: Root<'_>) -> Result<BreakInput, Invalid> {
        let reason = reason_for_break(args.reason)?;
        Ok(BreakInput {
            fence: args.fence.map(inputs::at_least_zero),
            lease: ClaimRef::parse(&args.claim_id)?,
            reason,
        })
    }

    fn text(reply: &Broken) -> Vec<String> {
        let owner = printable(&reply.owner);
        vec![format!(
            "ok: broke the lease of {owner} on {}.",
            reply.resources
        )]
    }
}

pub(crate) fn reason_for_break(typed: String) -> Result<String, Invalid> {
    let reason = inputs::reason("reason", Some(typed))?;
    if reason.is_empty() {
        let problem = "is blank; say why, for the holder and the history";
        return Err(Invalid::new("reason", problem));
    }
    Ok(reason)
}
