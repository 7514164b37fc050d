//! The board from a shell: tasks, messages, notes and the person's queue.

mod folder;
pub mod markdown;
pub mod tirith;

use clap::Subcommand;
use serde_json::{Value, json};

use super::arguments::Page;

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
        #[arg(long, value_name = "SECS")]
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

impl Command {
    pub fn needs_admin(&self) -> bool {
        matches!(self, Self::Answer { .. })
    }

    /// The tool that does it, and its arguments.
    pub fn into_call(self) -> (String, Value) {
        let (tool, arguments) = match self {
            Self::Tasks {
                status,
                owner,
                page,
            } => (
                "task_list",
                page.of(json!({"status": status, "owner": owner})),
            ),
            Self::Task(TaskCommand::Add {
                title,
                description,
                priority,
                after,
                paths,
            }) => (
                "task_create",
                json!({"title": title, "description": description, "priority": priority, "depends_on": after, "paths": paths}),
            ),
            Self::Task(TaskCommand::Pull { wait, claim }) => {
                ("task_pull", json!({"wait_secs": wait, "claim": claim}))
            }
            Self::Task(TaskCommand::Set {
                id,
                status,
                note,
                force,
            }) => (
                "task_update",
                json!({"task_id": id, "status": status, "note": note, "force": force}),
            ),
            Self::Messages { with, page } => (
                "message_list",
                page.of(json!({"all": true, "with": with, "inbox": false})),
            ),
            Self::Send { to, text, force } => (
                "message_send",
                json!({"to": to, "text": text, "force": force}),
            ),
            Self::Notes {
                words,
                path,
                tag,
                page,
            } => (
                "memory_search",
                page.of(json!({"query": words.join(" "), "path": path, "tag": tag})),
            ),
            Self::Note { name } => ("memory_read", json!({"name": name, "depth": 1})),
            Self::Questions { all, page } => ("escalation_list", page.of(json!({"all": all}))),
            Self::Answer { id, reply } => ("escalation_answer", json!({"id": id, "reply": reply})),
        };
        (tool.to_owned(), arguments)
    }
}
