//! An agent of the demo that calls tools, with a checkout of its own.

use std::fs;
use std::path::Path;

use leasehold_api::{Outcome, Status, Tool, catalogue, text};
use leasehold_client::server::unavailable;
use leasehold_client::settings::Settings;
use leasehold_client::{AgentName, Client};
use leasehold_protect::tracker;
use serde_json::Value;

use super::Step;
use crate::call::ToolCall;
use crate::output::Output;

pub struct Agent {
    pub name: &'static str,
    pub client: Client,
    output: Output,
}

impl Agent {
    pub fn new(
        name: &'static str,
        settings: &Settings,
        scratch: &Path,
        output: Output,
    ) -> Result<Self, Outcome> {
        let directory = scratch.join(name);
        // The `.git` marks the root, in case the scratch folder lies inside a repository.
        fs::create_dir_all(directory.join(".git")).map_err(unavailable)?;
        // It is empty, so git could not look for changes in it.
        fs::write(
            directory.join(".leasehold.toml"),
            "project = \"demo\"\nstale = \"off\"\n",
        )
        .map_err(unavailable)?;
        Ok(Self {
            name,
            client: Client::connected(
                Settings {
                    directory,
                    ..settings.clone()
                },
                AgentName::Lasting(name.to_owned()),
                tracker(),
            ),
            output,
        })
    }

    pub async fn call<T: Tool>(&self, args: &T::Args, expected: Status) -> Result<(), Outcome> {
        self.announce(&ToolCall::of::<T>(args));
        self.report(T::NAME, &self.client.call::<T>(args).await, expected)
    }

    pub fn announce(&self, call: &ToolCall) {
        let arguments = Value::Object(call.arguments.clone());
        let line = format!("{:>5} > {} {arguments}", self.name, call.tool);
        self.output.say(&line);
    }

    pub fn report(&self, tool: &str, outcome: &Outcome, expected: Status) -> Result<(), Outcome> {
        let step = Step {
            agent: self.name,
            tool,
            result: outcome,
        };
        step.show(
            self.output,
            &text::render(catalogue::find(tool).ok(), outcome),
        );
        if outcome.status() == expected {
            Ok(())
        } else {
            Err(unavailable(format!(
                "the demo expected {expected:?} from `{tool}`"
            )))
        }
    }
}
