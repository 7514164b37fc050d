//! `decision_record` and `decision_list`.

use leasehold_core::Resource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::limits::{LINKS, REMARK_BYTES, TEXT_BYTES};
use super::prose::{labelled_list, page_lines, quotation};
use super::{LeadOnly, Paging, Time, inputs};
use crate::Invalid;
use crate::lists::{Page, PageArgs};
use crate::params::Kind;
use crate::paths::Root;
use crate::text::{printable, remark};
use crate::tool::{Effect, Empty, Set, Tool};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    pub id: String,
    #[serde(default)]
    pub permalink: String,
    pub title: String,
    pub decision: String,
    #[serde(default)]
    pub rationale: String,
    #[serde(default)]
    pub alternatives: Vec<String>,
    #[serde(default)]
    pub affects_paths: Vec<String>,
    pub recorded_by: String,
    pub recorded_at: Time,
}

impl Decision {
    fn describe(&self) -> String {
        let mut text = format!(
            "decision {}{} by {} at {}{}:{}",
            printable(&self.permalink),
            remark(&self.title),
            printable(&self.recorded_by),
            self.recorded_at,
            labelled_list("; affects", &self.affects_paths),
            quotation(&self.decision),
        );
        if !self.rationale.is_empty() {
            text += &format!("\n  Because:{}", quotation(&self.rationale));
        }
        text + &labelled_list("\n  Turned down:", &self.alternatives)
    }
}

pub struct DecisionRecord;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct DecisionRecordArgs {
    /// One line.
    pub title: String,
    /// What was decided.
    pub decision: String,
    /// Why.
    pub rationale: Option<String>,
    /// What was turned down.
    pub alternatives: Option<Vec<String>>,
    /// Where it applies.
    #[schemars(extend("kind" = Kind::Paths))]
    pub affects_paths: Option<Vec<String>>,
}

#[derive(Debug)]
pub struct NewDecision {
    pub title: String,
    pub decision: String,
    pub rationale: String,
    pub alternatives: Vec<String>,
    pub paths: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DecisionReply {
    pub decision: Decision,
}

impl Tool for DecisionRecord {
    const NAME: &str = "decision_record";
    const TITLE: &str = "Record a decision";
    const SET: Set = Set::Board;
    const EFFECT: Effect = Effect::Write;
    const DESCRIPTION: &str = "Record a choice that others must follow, for good; for what may \
        change use `memory_write`. Returns the `decision`.";
    const MAIN_FIELDS: &[&str] = &["decision"];

    type Args = DecisionRecordArgs;
    type Input = NewDecision;
    type Reply = DecisionReply;
    type Refusal = LeadOnly;

    fn check(args: DecisionRecordArgs, root: Root<'_>) -> Result<NewDecision, Invalid> {
        Ok(NewDecision {
            title: inputs::name("title", args.title)?,
            decision: inputs::text("decision", args.decision, TEXT_BYTES)?,
            rationale: inputs::text("rationale", args.rationale.unwrap_or_default(), TEXT_BYTES)?,
            alternatives: inputs::list("alternatives", args.alternatives, LINKS, REMARK_BYTES)?
                .unwrap_or_default(),
            paths: inputs::paths(root, "affects_paths", args.affects_paths)?.unwrap_or_default(),
        })
    }

    fn text(reply: &DecisionReply) -> Vec<String> {
        vec![format!("ok: recorded {}", reply.decision.describe())]
    }
}

pub struct DecisionList;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct DecisionListArgs {
    /// Only those that overlap this path.
    #[schemars(extend("kind" = Kind::Path))]
    pub path: Option<String>,
    /// Only those that contain this text.
    pub query: Option<String>,
    #[serde(flatten)]
    pub page: PageArgs,
}

#[derive(Debug)]
pub struct DecisionFilter {
    pub path: Option<Resource>,
    pub query: Option<String>,
    pub page: Page,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DecisionPage {
    #[serde(flatten)]
    pub paging: Paging,
    pub decisions: Vec<Decision>,
}

impl Tool for DecisionList {
    const NAME: &str = "decision_list";
    const TITLE: &str = "List decisions";
    const SET: Set = Set::Board;
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "Check what is settled before you use `decision_record`. Returns \
        `decisions`, newest first.";
    const MAIN_FIELDS: &[&str] = &["decisions", "total"];

    type Args = DecisionListArgs;
    type Input = DecisionFilter;
    type Reply = DecisionPage;
    type Refusal = Empty;

    fn check(args: DecisionListArgs, root: Root<'_>) -> Result<DecisionFilter, Invalid> {
        Ok(DecisionFilter {
            path: root.read_optional("path", args.path.as_deref())?,
            query: inputs::optional_text("query", args.query, REMARK_BYTES)?,
            page: args.page.check()?,
        })
    }

    fn text(page: &DecisionPage) -> Vec<String> {
        page_lines(
            &page.paging,
            "decision",
            &page.decisions,
            Decision::describe,
        )
    }
}
