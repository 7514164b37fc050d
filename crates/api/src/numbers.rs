//! `sequence_next`: numbers that are handed out once.

use leasehold_core::Resource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Invalid;
use crate::catalogue::ToolInfo;
use crate::params::Kind;
use crate::paths::Root;
use crate::text::{printable, quoted};
use crate::tool::{Effect, Empty, Set, Tool};

/// Counters in one project.
pub const COUNTERS: u64 = 1_000;
/// It has room for a time written as `20261231235959`, and is exact in JavaScript.
pub const NUMBER_MAX: u64 = 999_999_999_999_999;

pub(crate) fn tools() -> Vec<ToolInfo> {
    vec![ToolInfo::of::<SequenceNext>()]
}

pub struct SequenceNext;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct SequenceArgs {
    /// The counter, such as `migrations`.
    #[schemars(extend("kind" = Kind::Name))]
    pub name: String,
    /// One above the highest number that your files use.
    pub at_least: Option<i64>,
}

#[derive(Debug)]
pub struct SequenceInput {
    pub name: String,
    pub at_least: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Numbered {
    pub name: String,
    pub number: u64,
}

impl Tool for SequenceNext {
    const NAME: &str = "sequence_next";
    const TITLE: &str = "Take a number";
    const SET: Set = Set::Numbers;
    const EFFECT: Effect = Effect::Write;
    const DESCRIPTION: &str = "Get the number for a new migration or decision record, so that no \
        other branch uses it too. It needs no `claim`. Returns `number`, which nobody else gets.";
    const MAIN_FIELDS: &[&str] = &["number"];
    const IDEMPOTENT: bool = false;

    type Args = SequenceArgs;
    type Input = SequenceInput;
    type Reply = Numbered;
    type Refusal = Empty;

    fn check(args: SequenceArgs, _: Root<'_>) -> Result<SequenceInput, Invalid> {
        let name = Resource::lock(&args.name).map_err(|error| {
            let problem = match error {
                leasehold_core::NameError::Blank => "is blank; name the counter".to_owned(),
                error => format!("{} {error}", quoted(&args.name)),
            };
            Invalid::new("name", problem)
        })?;
        let at_least = u64::try_from(args.at_least.unwrap_or(1)).ok();
        let at_least = at_least.filter(|number| *number <= NUMBER_MAX);
        let out_of_range = || Invalid::new("at_least", format!("must be from 0 to {NUMBER_MAX}"));
        Ok(SequenceInput {
            name: name.as_str().to_owned(),
            at_least: at_least.ok_or_else(out_of_range)?,
        })
    }

    fn text(reply: &Numbered) -> Vec<String> {
        let name = printable(&reply.name);
        vec![format!("ok: number {} of {name} is yours.", reply.number)]
    }
}
