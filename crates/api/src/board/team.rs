//! The team's tools, under Bridge's names: statuses, messages and the list of projects.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::prose::{bullets, heading};
use super::{Message, MessageSend, NewMessage, Recipient, SentMessage, Time, inputs, limits};
use crate::Invalid;
use crate::admin::ProjectRow;
use crate::leases::LeaseRow;
use crate::lists::PageArgs;
use crate::outcome::is_default;
use crate::paths::Root;
use crate::text::{counted, printable, remark};
use crate::tool::{Effect, Empty, Set, Tool};

pub struct Overview;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct OverviewArgs {
    /// `false` leaves the messages unread.
    pub mark_read: Option<bool>,
}

#[derive(Debug)]
pub struct OverviewInput {
    pub mark_read: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OverviewReply {
    #[serde(flatten)]
    pub unread: Messages,
    pub statuses: Vec<StatusRow>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub statuses_more: usize,
    pub claims: Vec<LeaseRow>,
    pub claims_total: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StatusRow {
    pub agent: String,
    #[serde(flatten)]
    pub text: StatusText,
    pub updated_at: Time,
}

impl Tool for Overview {
    const NAME: &str = "bridge_overview";
    const TITLE: &str = "See the team";
    const SET: Set = Set::Team;
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "Catch up when you start work; then say what you do with \
        `update_status`. Returns each agent's status in `statuses`, all `claims`, and your unread \
        `messages`.";
    const MAIN_FIELDS: &[&str] = &["statuses", "claims", "messages"];

    type Args = OverviewArgs;
    type Input = OverviewInput;
    type Reply = OverviewReply;
    type Refusal = Empty;

    fn check(args: OverviewArgs, _: Root<'_>) -> Result<OverviewInput, Invalid> {
        let mark_read = args.mark_read.unwrap_or(true);
        Ok(OverviewInput { mark_read })
    }

    fn text(reply: &OverviewReply) -> Vec<String> {
        let mut lines = reply.unread.lines("unread message");
        lines.push("Statuses:".to_owned());
        lines.extend(bullets(
            "statuses",
            &reply.statuses,
            reply.statuses_more,
            StatusRow::describe,
        ));
        let leases = counted(reply.claims_total as u64, "lease");
        lines.push(format!("{leases} in all:"));
        lines.extend(reply.claims.iter().map(LeaseRow::line));
        lines
    }
}

impl StatusRow {
    fn describe(&self) -> String {
        let mut text = format!("{} at {}", printable(&self.agent), self.updated_at);
        for (label, words) in [
            ("task", &self.text.task),
            ("progress", &self.text.progress),
            ("blockers", &self.text.blockers),
            ("next_step", &self.text.next_step),
        ] {
            if !words.is_empty() {
                text += &format!("; {label}{}", remark(words));
            }
        }
        text
    }
}

pub struct UpdateStatus;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct UpdateStatusArgs {
    /// What you are working on.
    pub task: String,
    /// How far you are.
    pub progress: Option<String>,
    /// What is in the way.
    pub blockers: Option<String>,
    /// What you do next.
    pub next_step: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StatusText {
    pub task: String,
    pub progress: String,
    pub blockers: String,
    pub next_step: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct UpdatedStatus {
    pub agent: String,
    pub unread: usize,
}

impl Tool for UpdateStatus {
    const NAME: &str = "update_status";
    const TITLE: &str = "Set your status";
    const SET: Set = Set::Team;
    const EFFECT: Effect = Effect::Write;
    const DESCRIPTION: &str = "Replace what `bridge_overview` shows others of your work. Returns \
        how many messages are `unread`.";
    const MAIN_FIELDS: &[&str] = &["unread"];
    // Bridge's agents are told how many messages wait, and then read them.
    const CARRIES_INBOX: bool = false;

    type Args = UpdateStatusArgs;
    type Input = StatusText;
    type Reply = UpdatedStatus;
    type Refusal = Empty;

    fn check(args: UpdateStatusArgs, _: Root<'_>) -> Result<StatusText, Invalid> {
        let part = |field, given: Option<String>| {
            inputs::text(field, given.unwrap_or_default(), limits::REMARK_BYTES)
        };
        Ok(StatusText {
            task: part("task", Some(args.task))?,
            progress: part("progress", args.progress)?,
            blockers: part("blockers", args.blockers)?,
            next_step: part("next_step", args.next_step)?,
        })
    }

    fn text(reply: &UpdatedStatus) -> Vec<String> {
        let unread = counted(reply.unread as u64, "unread message");
        vec![format!("ok: status set. You have {unread}.")]
    }
}

pub struct SendMessage;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct SendMessageArgs {
    /// The message.
    pub content: String,
    /// An agent, `human`, or `all`, the default.
    pub to: Option<String>,
}

impl Tool for SendMessage {
    const NAME: &str = "send_message";
    const TITLE: &str = "Leave a message";
    const SET: Set = Set::Team;
    const EFFECT: Effect = Effect::Write;
    const DESCRIPTION: &str = "Leave a message, also for agents that start later. They get it with \
        their next result or from `read_messages`. Returns the `message`.";
    const MAIN_FIELDS: &[&str] = &["message"];

    type Args = SendMessageArgs;
    type Input = NewMessage;
    type Reply = SentMessage;
    type Refusal = Empty;

    fn check(args: SendMessageArgs, _: Root<'_>) -> Result<NewMessage, Invalid> {
        Ok(NewMessage {
            to: inputs::optional_name("to", args.to)?.map_or(Recipient::All, Recipient::named),
            force: true,
            text: inputs::text("content", args.content, limits::MESSAGE_BYTES)?,
            reply_to: None,
            paths: Vec::new(),
        })
    }

    fn text(reply: &SentMessage) -> Vec<String> {
        MessageSend::text(reply)
    }
}

pub struct ReadMessages;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ReadMessagesArgs {
    /// The latest that you sent or received instead.
    pub include_read: Option<bool>,
    /// Rows, 1-200. Default 20.
    pub limit: Option<i64>,
    /// Wait this long for a new message. 0-120, default 0.
    pub wait_secs: Option<i64>,
}

/// It is stored while the call waits.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ReadInput {
    pub include_read: bool,
    pub limit: usize,
}

/// Messages in full, oldest first.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Messages {
    pub count: usize,
    /// With `include_read`: how many the caller has sent or received.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total: Option<usize>,
    pub messages: Vec<Message>,
    /// How many unread ones are left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub messages_more: usize,
}

impl Tool for ReadMessages {
    const NAME: &str = "read_messages";
    const TITLE: &str = "Read messages";
    const SET: Set = Set::Team;
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "Read your unread messages in full, or wait for one; answer with \
        `send_message`. Returns `messages`, oldest first, which then count as read.";
    const MAIN_FIELDS: &[&str] = &["messages"];

    type Args = ReadMessagesArgs;
    type Input = ReadInput;
    type Reply = Messages;
    type Refusal = Empty;

    fn check(args: ReadMessagesArgs, _: Root<'_>) -> Result<ReadInput, Invalid> {
        let page = PageArgs {
            limit: args.limit,
            before: None,
        };
        Ok(ReadInput {
            include_read: args.include_read.unwrap_or(false),
            limit: page.check()?.limit,
        })
    }

    fn text(reply: &Messages) -> Vec<String> {
        reply.lines("message")
    }
}

impl Messages {
    fn lines(&self, noun: &str) -> Vec<String> {
        let mut lines = vec![heading(self.messages.len(), self.total, noun)];
        lines.extend(bullets(
            "messages",
            &self.messages,
            self.messages_more,
            Message::describe,
        ));
        lines
    }
}

pub struct ListProjects;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReachableProjects {
    pub projects: Vec<ProjectRow>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub projects_more: usize,
}

impl Tool for ListProjects {
    const NAME: &str = "list_projects";
    const TITLE: &str = "List projects";
    const SET: Set = Set::Team;
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "See which projects your key can reach; `bridge_overview` shows one. \
        Returns `projects`, the most recently active first.";
    const MAIN_FIELDS: &[&str] = &["projects"];

    type Args = Empty;
    type Input = Empty;
    type Reply = ReachableProjects;
    type Refusal = Empty;

    fn check(args: Empty, _: Root<'_>) -> Result<Empty, Invalid> {
        Ok(args)
    }

    fn text(reply: &ReachableProjects) -> Vec<String> {
        let describe = |row: &ProjectRow| {
            let name = printable(&row.name);
            format!("{name}, last active {}", printable(&row.active_at))
        };
        let mut lines = vec![heading(reply.projects.len(), None, "project")];
        lines.extend(bullets(
            "projects",
            &reply.projects,
            reply.projects_more,
            describe,
        ));
        lines
    }
}
