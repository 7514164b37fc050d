//! `escalation_list` and `escalation_answer`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::prose::{labelled, page_lines, quotation};
use super::{Paging, Time, inputs, limits};
use crate::Invalid;
use crate::lists::{Page, PageArgs};
use crate::params::Kind;
use crate::paths::Root;
use crate::text::printable;
use crate::time;
use crate::tool::{Effect, Empty, Set, Tool};

pub struct EscalationList;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct EscalationListArgs {
    /// Also the lead's, and closed ones.
    pub all: Option<bool>,
    #[serde(flatten)]
    pub page: PageArgs,
}

#[derive(Debug)]
pub struct EscalationFilter {
    pub all: bool,
    pub page: Page,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct EscalationPage {
    #[serde(flatten)]
    pub paging: Paging,
    pub items: Vec<EscalationRow>,
    pub lead: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct EscalationRow {
    pub id: String,
    pub at: Time,
    pub waited_secs: u64,
    pub agent: String,
    /// What raised it, such as `task_blocked`.
    pub trigger: String,
    pub task: Option<String>,
    pub text: String,
    pub paths: Vec<String>,
    /// What it seems to be about, such as `credentials`.
    pub tag: Option<String>,
    /// Who was asked: `lead` or `human`.
    pub route: String,
    /// How it was closed. Null while it is open.
    pub outcome: Option<String>,
}

impl Tool for EscalationList {
    const NAME: &str = "escalation_list";
    const TITLE: &str = "What needs a person";
    const SET: Set = Set::Advanced;
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "See the questions and blocked agents that wait for a person, who \
        closes them with `escalation_answer`. Returns `items`, newest first.";
    const MAIN_FIELDS: &[&str] = &["items", "total"];
    const TAKES_REQUEST_KEY: bool = true;

    type Args = EscalationListArgs;
    type Input = EscalationFilter;
    type Reply = EscalationPage;
    type Refusal = Empty;

    fn check(args: EscalationListArgs, _: Root<'_>) -> Result<EscalationFilter, Invalid> {
        Ok(EscalationFilter {
            all: args.all.unwrap_or(false),
            page: args.page.check()?,
        })
    }

    fn text(page: &EscalationPage) -> Vec<String> {
        page_lines(&page.paging, "item", &page.items, EscalationRow::describe)
    }
}

impl EscalationRow {
    fn describe(&self) -> String {
        let state = match &self.outcome {
            Some(outcome) => format!("closed: {}", printable(outcome)),
            None => {
                let waited = time::span(self.waited_secs);
                format!("has waited {waited} for the {}", printable(&self.route))
            }
        };
        format!(
            "{} from {} ({}{}), {state}:{}",
            printable(&self.id),
            printable(&self.agent),
            printable(&self.trigger),
            labelled(",", self.tag.as_deref()),
            quotation(&self.text)
        )
    }
}

pub struct EscalationAnswer;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct EscalationAnswerArgs {
    /// The item's id, or the start of it.
    #[schemars(extend("kind" = Kind::Name))]
    pub id: String,
    /// Leave out to close it without a word.
    pub reply: Option<String>,
}

/// A person's answer to an escalation.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PersonsAnswer {
    pub id: String,
    pub reply: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AnsweredEscalation {
    pub answered: PersonsAnswer,
}

impl Tool for EscalationAnswer {
    const NAME: &str = "escalation_answer";
    const TITLE: &str = "Answer as the person";
    const SET: Set = Set::Advanced;
    const EFFECT: Effect = Effect::Admin;
    const DESCRIPTION: &str = "Close an item of `escalation_list`. Needs an admin key. Returns \
        `answered`; the agent gets the reply as a message from `human`.";
    const MAIN_FIELDS: &[&str] = &["answered"];

    type Args = EscalationAnswerArgs;
    type Input = PersonsAnswer;
    type Reply = AnsweredEscalation;
    type Refusal = Empty;

    fn check(args: EscalationAnswerArgs, _: Root<'_>) -> Result<PersonsAnswer, Invalid> {
        Ok(PersonsAnswer {
            id: inputs::name("id", args.id)?,
            reply: inputs::optional_text("reply", args.reply, limits::MESSAGE_BYTES)?,
        })
    }

    fn text(reply: &AnsweredEscalation) -> Vec<String> {
        vec![format!("ok: closed {}.", printable(&reply.answered.id))]
    }
}
