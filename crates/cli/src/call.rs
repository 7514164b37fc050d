//! One call of a tool from a shell, and who makes it.

use std::io::Read;

use leasehold_api::arguments::{parse_json, to_object, too_large};
use leasehold_api::catalogue::CommonArgs;
use leasehold_api::scopes::Scope;
use leasehold_api::{Effect, Invalid, Object, Outcome, Tool, limits};
use leasehold_client::checkout::Checkouts;
use leasehold_client::server::Server;
use leasehold_client::settings::{self, Settings};
use leasehold_client::{Client, Control};
use leasehold_protect::{editors, tracker};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::output::Output;
use crate::signals;

/// A call with its types erased, so that all commands can send and print theirs in one way.
pub struct ToolCall {
    pub tool: String,
    pub arguments: Object,
    needs_admin: bool,
}

impl ToolCall {
    pub fn of<T: Tool>(args: &T::Args) -> Self {
        Self {
            tool: T::NAME.to_owned(),
            arguments: to_object(args),
            needs_admin: T::EFFECT == Effect::Admin,
        }
    }

    /// A call as `leasehold call` takes it. It never acts as the admin unasked.
    pub fn by_name(tool: String, json: &str) -> Result<Self, Invalid> {
        Ok(Self {
            tool,
            arguments: read_json(json)?,
            needs_admin: false,
        })
    }

    /// Adds the arguments that are set in `more`.
    pub fn and(mut self, more: &impl Serialize) -> Self {
        self.arguments.extend(to_object(more));
        self
    }

    /// Sends the call and prints its result.
    pub async fn run(self, settings: Settings, output: Output) -> Result<i32, Outcome> {
        let tool = self.tool.clone();
        let outcome = self.send_once(settings).await?;
        output.result(&tool, &outcome)
    }

    /// Sends the call through a client of its own, under the user's name.
    pub async fn send_once(self, mut settings: Settings) -> Result<Outcome, Outcome> {
        if self.needs_admin {
            act_as_admin(&mut settings)?;
        }
        let name = own_name(&settings)?;
        let control = control(signals::interrupted());
        let client = Client::brief(settings.for_one_call(), name, tracker());
        Ok(self.send(&client, &control).await)
    }

    pub async fn send(self, client: &Client, control: &Control) -> Outcome {
        client.call_with(&self.tool, self.arguments, control).await
    }
}

/// Leaves the agent's messages for a later call, because nobody reads them in this result.
pub fn without_inbox() -> CommonArgs {
    CommonArgs {
        inbox: Some(false),
        ..CommonArgs::default()
    }
}

/// Calls a tool for the command's own use, and so without taking the agent's messages.
pub async fn quietly<T: Tool>(client: &Client, args: &T::Args) -> Outcome {
    client
        .call_as::<T>(args, &without_inbox(), &Control::default())
        .await
}

/// Like [`quietly`], in one scope only.
pub async fn quietly_in<T: Tool>(client: &Client, scope: Scope, args: &T::Args) -> Outcome {
    let common = CommonArgs::quietly_in(scope);
    client
        .call_as::<T>(args, &common, &Control::default())
        .await
}

/// A call from an editor's shell speaks for that editor's conversation.
pub fn control(cancel: CancellationToken) -> Control {
    Control {
        cancel,
        speaker: editors::speaker_of_environment(),
        ..Control::default()
    }
}

/// Changes to the admin's own key, if this person has one beside the agents'.
fn act_as_admin(settings: &mut Settings) -> Result<(), Outcome> {
    let named = Checkouts::new(settings).select(None)?.server.clone();
    let key_of = |settings: &Settings| {
        Server::choose(settings, named.as_deref()).map(|server| match server {
            Server::Local { key, .. } => key,
            Server::Remote(address) => Some(address.key),
        })
    };
    if key_of(settings)? != key_of(&settings.as_admin())? {
        settings.is_admin = true;
        // Under another key, the user's usual name would become ambiguous.
        settings.agent.get_or_insert_with(|| "admin".to_owned());
        settings.is_agent_explicit = true;
    }
    Ok(())
}

/// The name of the conversation whose shell this is, unless the command was given another. Else it
/// is one that is the same for this user in this checkout every time.
pub fn own_name(settings: &Settings) -> Result<String, Outcome> {
    if let Some(speaker) = editors::speaker_of_environment()
        && !settings.is_agent_explicit
    {
        // A name that the conversation does not have was set for this command, or for its script.
        let first_name = speaker.first_name(&settings.home);
        if settings.agent.iter().all(|given| *given == first_name) {
            return Ok(speaker.name(&settings.home));
        }
    }
    if let Some(name) = &settings.agent {
        return Ok(name.clone());
    }
    let checkout = Checkouts::new(settings).select(None)?;
    let user = settings::user_name();
    let user: String = user.chars().filter(|c| !c.is_control()).take(32).collect();
    Ok(format!("{user}-{:.6}", checkout.id))
}

/// Reads a JSON object from an argument, or from stdin if that is `-`.
pub fn read_json(typed: &str) -> Result<Object, Invalid> {
    let mut json = typed.as_bytes().to_vec();
    if typed == "-" {
        json.clear();
        let read = std::io::stdin()
            .take(limits::FRAME_BYTES as u64 + 1)
            .read_to_end(&mut json);
        read.map_err(|error| {
            Invalid::new("arguments", format!("cannot be read from stdin ({error})"))
        })?;
    }
    if json.len() > limits::FRAME_BYTES {
        return Err(too_large());
    }
    parse_json(&json)
}
