//! `message_send`, `message_list`, and the inbox that rides along on any result.

use leasehold_core::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::prose::{labelled, labelled_list, page_lines, quotation};
use super::{Paging, Time, inputs, limits};
use crate::Invalid;
use crate::lists::{Page, PageArgs};
use crate::outcome::is_default;
use crate::params::Kind;
use crate::paths::Root;
use crate::text::{Part, printable, section};
use crate::tool::{Effect, Empty, Set, Tool};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Message {
    pub id: String,
    pub from: String,
    pub to: String,
    pub text: String,
    pub reply_to: Option<String>,
    #[serde(default)]
    pub paths: Vec<String>,
    pub at: Time,
    /// Who got a message that was sent to several agents.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audience: Option<Vec<String>>,
}

impl Message {
    pub(super) fn describe(&self) -> String {
        format!(
            "{} to {} at {}, id {}{}{}:{}",
            printable(&self.from),
            printable(&self.to),
            self.at,
            printable(&self.id),
            labelled(", in reply to", self.reply_to.as_deref()),
            labelled_list(", about", &self.paths),
            quotation(&self.text),
        )
    }
}

pub struct MessageSend;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct MessageSendArgs {
    /// An agent, `*` for all active ones, or `human` to ask a person.
    #[schemars(extend("kind" = Kind::Name))]
    pub to: String,
    /// The first 1,000 characters show in an inbox.
    pub text: String,
    /// The id of the message that it answers.
    pub reply_to: Option<String>,
    /// What it is about.
    #[schemars(extend("kind" = Kind::Paths))]
    pub paths: Option<Vec<String>>,
    /// Keep it for an agent that has not started yet.
    pub force: Option<bool>,
}

#[derive(Debug)]
pub struct NewMessage {
    pub to: Recipient,
    /// Whether a name that nobody has used yet is accepted.
    pub force: bool,
    pub text: String,
    pub reply_to: Option<String>,
    pub paths: Vec<String>,
}

#[derive(Debug)]
pub enum Recipient {
    Agent(String),
    /// The agents that are active now.
    Active,
    /// The agents that are active now, and those that come later.
    All,
    Human,
}

impl Recipient {
    pub(super) fn named(name: String) -> Self {
        match name.to_ascii_lowercase().as_str() {
            "*" => Self::Active,
            "all" => Self::All,
            "human" => Self::Human,
            _ => Self::Agent(name),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SentMessage {
    pub message: Message,
    /// Says that nobody has got it yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// The refusal of a message to a name that nobody has used.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct UnknownRecipient {
    pub active: Vec<String>,
}

impl Tool for MessageSend {
    const NAME: &str = "message_send";
    const TITLE: &str = "Send a message";
    const SET: Set = Set::Board;
    const EFFECT: Effect = Effect::Write;
    const DESCRIPTION: &str = "Send a message. It arrives as `inbox` on the recipient's next \
        result, ends any wait of theirs, and stays in `message_list`. Returns the `message`, or \
        `not_found` for an unknown name.";
    const MAIN_FIELDS: &[&str] = &["message"];

    type Args = MessageSendArgs;
    type Input = NewMessage;
    type Reply = SentMessage;
    type Refusal = UnknownRecipient;

    fn check(args: MessageSendArgs, root: Root<'_>) -> Result<NewMessage, Invalid> {
        Ok(NewMessage {
            to: Recipient::named(inputs::name("to", args.to)?),
            force: args.force.unwrap_or(false),
            text: inputs::text("text", args.text, limits::MESSAGE_BYTES)?,
            reply_to: inputs::optional_name("reply_to", args.reply_to)?,
            paths: inputs::paths(root, "paths", args.paths)?.unwrap_or_default(),
        })
    }

    fn text(SentMessage { message, .. }: &SentMessage) -> Vec<String> {
        vec![format!(
            "ok: sent message {} to {}{}.",
            printable(&message.id),
            printable(&message.to),
            labelled_list(":", message.audience.as_deref().unwrap_or_default())
        )]
    }
}

pub struct MessageList;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct MessageListArgs {
    /// Only those to or from this agent.
    pub with: Option<String>,
    /// Only from this time on, such as 2026-01-31T12:00:00Z.
    pub since: Option<String>,
    /// Only those not delivered before.
    pub unread: Option<bool>,
    /// Wait this long for a new message. 0-120, default 0.
    pub wait_secs: Option<i64>,
    /// Everyone's messages.
    #[schemars(extend("unlisted" = true))]
    pub all: Option<bool>,
    #[serde(flatten)]
    pub page: PageArgs,
}

/// It is stored while the call waits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MessageFilter {
    pub with: Option<String>,
    pub since: Option<Timestamp>,
    pub unread: bool,
    pub all: bool,
    pub page: Page,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct MessagePage {
    #[serde(flatten)]
    pub paging: Paging,
    pub messages: Vec<Message>,
}

impl Tool for MessageList {
    const NAME: &str = "message_list";
    const TITLE: &str = "List messages";
    const SET: Set = Set::Board;
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "Read your messages in full, or wait for one; answer with \
        `message_send`. Returns `messages` that you sent or received, newest first.";
    const MAIN_FIELDS: &[&str] = &["messages", "total"];

    type Args = MessageListArgs;
    type Input = MessageFilter;
    type Reply = MessagePage;
    type Refusal = Empty;

    fn check(args: MessageListArgs, _: Root<'_>) -> Result<MessageFilter, Invalid> {
        Ok(MessageFilter {
            with: inputs::optional_name("with", args.with)?,
            since: inputs::time("since", args.since)?,
            unread: args.unread.unwrap_or(false),
            all: args.all.unwrap_or(false),
            page: args.page.check()?,
        })
    }

    fn text(page: &MessagePage) -> Vec<String> {
        page_lines(&page.paging, "message", &page.messages, Message::describe)
    }
}

/// Rides along on any result: the caller's unread messages, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Inbox {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inbox: Vec<InboxRow>,
    #[serde(skip_serializing_if = "is_default")]
    pub inbox_more: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct InboxRow {
    pub id: String,
    pub from: String,
    pub text: String,
    /// Only the start of the text is here.
    #[serde(default, skip_serializing_if = "is_default")]
    pub truncated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<String>,
    pub at: Time,
}

impl Part for Inbox {
    fn lines(&self) -> Vec<String> {
        section("inbox", &self.inbox, self.inbox_more, InboxRow::line)
    }
}

impl InboxRow {
    pub fn line(&self) -> String {
        let mut line = format!(
            "Message {} from {} at {}{}:{}",
            printable(&self.id),
            printable(&self.from),
            self.at,
            labelled(", in reply to", self.reply_to.as_deref()),
            quotation(&self.text)
        );
        if self.truncated {
            line += "\n  It is cut here; `message_list` has it whole, as has `read_messages` \
                with `include_read`.";
        }
        line
    }
}
