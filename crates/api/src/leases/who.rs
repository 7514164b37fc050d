//! Who stands behind an agent's name.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::protection::Origin;
use crate::text::printable;

/// The server vouches for the key. The rest is what the agent's client said, if anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Who {
    /// The name of the access key, which in a team is a person's.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub key_name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub editor: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub machine: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub branch: String,
}

impl Who {
    pub fn new(key_name: &str, origin: &Origin) -> Self {
        Self {
            key_name: key_name.to_owned(),
            editor: origin.editor.clone(),
            machine: origin.machine.clone(),
            branch: origin.branch.clone(),
        }
    }

    /// The end of a line about the agent, such as ` [key ana, editor claude, branch main]`.
    pub fn suffix(&self) -> String {
        let facts = [
            ("key", &self.key_name),
            ("editor", &self.editor),
            ("machine", &self.machine),
            ("branch", &self.branch),
        ];
        let known: Vec<String> = facts
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(label, value)| format!("{label} {}", printable(value)))
            .collect();
        if known.is_empty() {
            return String::new();
        }
        format!(" [{}]", known.join(", "))
    }
}
