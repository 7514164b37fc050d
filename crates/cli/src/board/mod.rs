//! The board from a shell: tasks, messages, notes and the person's queue.

mod folder;
pub mod markdown;
mod records;
pub mod tirith;

use clap::Subcommand;
use leasehold_api::board::{
    EscalationAnswer, EscalationAnswerArgs, EscalationList, EscalationListArgs, MemoryRead,
    MemoryReadArgs, MemorySearch, MemorySearchArgs, MessageList, MessageListArgs, MessageSend,
    MessageSendArgs, TaskCreate, TaskCreateArgs, TaskList, TaskListArgs, TaskPull, TaskPullArgs,
    TaskUpdate, TaskUpdateArgs,
};
use leasehold_api::lists::PageArgs;
use serde::Serialize;

use crate::arguments::{Page, integer};
use crate::call::{ToolCall, without_inbox};

#[derive(Subcommand)]
pub enum Command {
    /// List tasks, the last changed first
    Tasks {
        /// todo, in_progress, blocked, done or cancelled
        #[arg(long)]
        status: Option<String>,
        /// Only those that this agent has or finished
        #[arg(long, value_name = "NAME")]
        owner: Option<String>,
        #[command(flatten)]
        page: Page,
    },
    /// Create, take or change a task
    #[command(subcommand)]
    Task(TaskCommand),
    /// Show the project's messages, newest first
    Messages {
        /// Only those to or from this agent
        #[arg(long, value_name = "NAME")]
        with: Option<String>,
        #[command(flatten)]
        page: Page,
    },
    /// Send a message
    Send {
        /// An agent, '*' for the active ones, or all for later ones too
        to: String,
        text: String,
        /// Keep it for an agent that has not started yet
        #[arg(long)]
        force: bool,
    },
    /// Search the notes; with no words, list the newest
    Notes {
        words: Vec<String>,
        /// Only those about this path
        #[arg(long)]
        path: Option<String>,
        /// Only those with this tag
        #[arg(long)]
        tag: Option<String>,
        #[command(flatten)]
        page: Page,
    },
    /// Show one note
    Note {
        /// Its permalink, title or id
        name: String,
    },
    /// Show the questions and blocked agents that wait for a person
    Questions {
        /// Also the lead's, and closed ones
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        page: Page,
    },
    /// Answer and close a question, with the admin key
    Answer {
        /// From `questions`; its first characters will do
        id: String,
        /// Sent to the agent, from `human`
        reply: Option<String>,
    },
}

#[derive(Subcommand)]
pub enum TaskCommand {
    /// Create a task
    Add {
        title: String,
        /// What to do, and how to tell that it is done
        #[arg(long, short = 'm')]
        description: Option<String>,
        /// Higher is pulled first
        #[arg(long, allow_negative_numbers = true)]
        priority: Option<i32>,
        /// A task that must be finished first
        #[arg(long, value_name = "ID")]
        after: Vec<String>,
        /// A path that it will change
        #[arg(long = "path", value_name = "PATH")]
        paths: Vec<String>,
    },
    /// Take the next task
    Pull {
        /// Wait this long for one, at most 120
        #[arg(long, value_name = "TIME", value_parser = crate::duration::seconds)]
        wait: Option<u64>,
        /// Also lease its paths
        #[arg(long)]
        claim: bool,
    },
    /// Change a task's status
    Set {
        /// From `tasks`
        id: String,
        /// todo, in_progress, blocked, done or cancelled
        status: String,
        /// What happened, or what blocks it
        #[arg(long, short = 'm')]
        note: Option<String>,
        /// Override its owner or its dependencies
        #[arg(long)]
        force: bool,
    },
}

/// A task's status as the user wrote it. The tool reads it leniently, and words the refusal.
#[derive(Serialize)]
struct WrittenStatus {
    status: Option<String>,
}

impl Command {
    pub fn into_call(self) -> ToolCall {
        match self {
            Self::Tasks {
                status,
                owner,
                page,
            } => {
                let args = TaskListArgs {
                    owner,
                    page: page.into(),
                    ..TaskListArgs::default()
                };
                ToolCall::of::<TaskList>(&args).and(&WrittenStatus { status })
            }
            Self::Task(command) => command.into_call(),
            Self::Messages { with, page } => {
                let args = MessageListArgs {
                    with,
                    all: Some(true),
                    page: page.into(),
                    ..MessageListArgs::default()
                };
                ToolCall::of::<MessageList>(&args).and(&without_inbox())
            }
            Self::Send { to, text, force } => ToolCall::of::<MessageSend>(&MessageSendArgs {
                to,
                text,
                force: Some(force),
                ..MessageSendArgs::default()
            }),
            Self::Notes {
                words,
                path,
                tag,
                page,
            } => {
                let PageArgs { limit, before } = page.into();
                ToolCall::of::<MemorySearch>(&MemorySearchArgs {
                    query: Some(words.join(" ")),
                    path,
                    tag,
                    limit,
                    before,
                    ..MemorySearchArgs::default()
                })
            }
            Self::Note { name } => ToolCall::of::<MemoryRead>(&MemoryReadArgs {
                name,
                depth: Some(1),
            }),
            Self::Questions { all, page } => ToolCall::of::<EscalationList>(&EscalationListArgs {
                all: Some(all),
                page: page.into(),
            }),
            Self::Answer { id, reply } => {
                ToolCall::of::<EscalationAnswer>(&EscalationAnswerArgs { id, reply })
            }
        }
    }
}

impl TaskCommand {
    fn into_call(self) -> ToolCall {
        match self {
            Self::Add {
                title,
                description,
                priority,
                after,
                paths,
            } => ToolCall::of::<TaskCreate>(&TaskCreateArgs {
                title,
                description,
                priority: priority.map(i64::from),
                depends_on: Some(after),
                paths: Some(paths),
            }),
            Self::Pull { wait, claim } => ToolCall::of::<TaskPull>(&TaskPullArgs {
                wait_secs: wait.map(integer),
                claim: Some(claim),
                ..TaskPullArgs::default()
            }),
            Self::Set {
                id,
                status,
                note,
                force,
            } => {
                let args = TaskUpdateArgs {
                    task_id: id,
                    note,
                    force: Some(force),
                    ..TaskUpdateArgs::default()
                };
                let status = Some(status);
                ToolCall::of::<TaskUpdate>(&args).and(&WrittenStatus { status })
            }
        }
    }
}
