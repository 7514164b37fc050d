//! `guide`. The pages themselves are with the board.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::inputs;
use crate::Invalid;
use crate::paths::Root;
use crate::text::{name_list, printable};
use crate::tool::{Effect, Empty, Set, Tool};

pub const GUIDE_TOPICS: &[&str] = &[
    "overview",
    "claims",
    "tasks",
    "contracts",
    "notices",
    "decisions",
    "memory",
    "messages",
    "lead",
    "roles",
    "server",
];

pub struct Guide;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct GuideArgs {
    /// Default `overview`.
    #[schemars(extend("kind" = inputs::one_of(GUIDE_TOPICS)))]
    pub topic: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GuidePage {
    pub topic: String,
    pub message: String,
    #[serde(flatten)]
    pub content: GuideContent,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum GuideContent {
    Overview {
        purpose: String,
        #[serde(rename = "loop")]
        steps: Vec<String>,
        rules: Vec<String>,
        tools: ToolsByTopic,
        topics: Vec<String>,
    },
    Topic {
        summary: String,
        tools: Vec<ToolAdvice>,
        rules: Vec<String>,
    },
}

/// The names of each topic's tools.
// It is a list here and an object in JSON, so that the topics are written in the guide's order.
#[derive(Clone, Debug, JsonSchema)]
pub struct ToolsByTopic(
    #[schemars(with = "BTreeMap<String, Vec<String>>")] pub Vec<(String, Vec<String>)>,
);

impl Serialize for ToolsByTopic {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(topic, tools)| (topic, tools)))
    }
}

impl<'de> Deserialize<'de> for ToolsByTopic {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let topics = BTreeMap::deserialize(deserializer)?;
        Ok(Self(topics.into_iter().collect()))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ToolAdvice {
    pub tool: String,
    pub when: String,
}

impl Tool for Guide {
    const NAME: &str = "guide";
    const TITLE: &str = "How to work here";
    const SET: Set = Set::Board;
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "Learn how agents work together here, from `claim` to the lead's \
        role. Returns the steps, rules and tools for a topic.";
    const MAIN_FIELDS: &[&str] = &["topic"];

    type Args = GuideArgs;
    type Input = GuideArgs;
    type Reply = GuidePage;
    type Refusal = Empty;

    fn check(args: GuideArgs, _: Root<'_>) -> Result<GuideArgs, Invalid> {
        Ok(args)
    }

    fn text(page: &GuidePage) -> Vec<String> {
        let bullet = |rule: &String| format!("- {}", printable(rule));
        let mut lines = Vec::new();
        match &page.content {
            GuideContent::Overview {
                purpose,
                steps,
                rules,
                topics,
                ..
            } => {
                lines.push(format!("ok: {}", printable(purpose)));
                for (step, number) in steps.iter().zip(1..) {
                    lines.push(format!("{number}. {}", printable(step)));
                }
                lines.extend(rules.iter().map(bullet));
                lines.push(format!("Topics: {}.", name_list(topics, 0)));
            }
            GuideContent::Topic {
                summary,
                tools,
                rules,
            } => {
                lines.push(format!("ok: {}", printable(summary)));
                for ToolAdvice { tool, when } in tools {
                    lines.push(format!("- `{}`: {}", printable(tool), printable(when)));
                }
                lines.extend(rules.iter().map(bullet));
            }
        }
        lines
    }
}
