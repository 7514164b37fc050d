//! Statuses and messages, under Bridge's names.

use super::board::MAIL_WAIT;
use super::{BoardTool, Effect, Kind, Output, Set, Tool, ToolId, optional, required};

pub(super) const TOOLS: &[Tool] = &[
    Tool {
        id: ToolId::Board(BoardTool::Overview),
        name: "bridge_overview",
        title: "See the team",
        set: Set::Team,
        effect: Effect::Read,
        description: "Catch up when you start work; then say what you do with `update_status`. Returns each agent's \
            status in `statuses`, all `claims`, and your unread `messages`.",
        own_params: &[optional(
            "mark_read",
            Kind::Flag,
            "`false` leaves the messages unread.",
        )],
        output: &[
            ("statuses", Output::Rows),
            ("claims", Output::Rows),
            ("messages", Output::Rows),
        ],
    },
    Tool {
        id: ToolId::Board(BoardTool::UpdateStatus),
        name: "update_status",
        title: "Set your status",
        set: Set::Team,
        effect: Effect::Write,
        description: "Replace what `bridge_overview` shows others of your work. Returns how many messages are `unread`.",
        own_params: &[
            required("task", Kind::Text, "What you are working on."),
            optional("progress", Kind::Text, "How far you are."),
            optional("blockers", Kind::Text, "What is in the way."),
            optional("next_step", Kind::Text, "What you do next."),
        ],
        output: &[("unread", Output::Integer)],
    },
    Tool {
        id: ToolId::Board(BoardTool::SendMessage),
        name: "send_message",
        title: "Leave a message",
        set: Set::Team,
        effect: Effect::Write,
        description: "Leave a message, also for agents that start later. They get it with their next result or from \
            `read_messages`. Returns the `message`.",
        own_params: &[
            required("content", Kind::Text, "The message."),
            optional(
                "to",
                Kind::Text,
                "An agent, `human`, or `all`, the default.",
            ),
        ],
        output: &[("message", Output::Any)],
    },
    Tool {
        id: ToolId::Board(BoardTool::ReadMessages),
        name: "read_messages",
        title: "Read messages",
        set: Set::Team,
        effect: Effect::Read,
        description: "Read your unread messages in full, or wait for one; answer with `send_message`. Returns \
            `messages`, oldest first, which then count as read.",
        own_params: &[
            optional(
                "include_read",
                Kind::Flag,
                "The latest that you sent or received instead.",
            ),
            optional("limit", Kind::Integer, "Rows, 1-200. Default 20."),
            MAIL_WAIT,
        ],
        output: &[("messages", Output::Rows)],
    },
    Tool {
        id: ToolId::Board(BoardTool::ListProjects),
        name: "list_projects",
        title: "List projects",
        set: Set::Team,
        effect: Effect::Read,
        description: "See which projects your key can reach; `bridge_overview` shows one. Returns `projects`, the \
            most recently active first.",
        own_params: &[],
        output: &[("projects", Output::Rows)],
    },
];
