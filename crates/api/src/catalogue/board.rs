//! The board's tools, under Tirith's names.

use super::leases::{BEFORE, LIMIT};
use super::{
    BoardTool, Effect, Kind, Output, Param, Set, Tool, ToolId, optional, required, unlisted,
};
use crate::board::{CONTRACT_KINDS, GUIDE_TOPICS, NOTE_KINDS, NOTICE_KINDS, TASK_STATUSES};

pub(super) const MAIL_WAIT: Param = optional(
    "wait_secs",
    Kind::Integer,
    "Wait this long for a new message. 0-120, default 0.",
);
const PATH: Param = optional("path", Kind::Path, "Only those that overlap this path.");
const SINCE: Param = optional(
    "since",
    Kind::Text,
    "Only from this time on, such as 2026-01-31T12:00:00Z.",
);
const NOTE_NAME: Param = required("name", Kind::Name, "Its permalink, title or id.");
const SILENCE: Param = unlisted(
    "orphan_secs",
    Kind::Integer,
    "A task that you start returns to `todo` once you are silent this long. Default 1800; 0 is never.",
);

pub(super) const TOOLS: &[Tool] = &[
    Tool {
        id: ToolId::Board(BoardTool::TaskCreate),
        name: "task_create",
        title: "Create a task",
        set: Set::Board,
        effect: Effect::Write,
        description: "Put a piece of work on the board, for an agent to take with `task_pull`. While there is a lead, \
            only the lead may. Returns the `task`.",
        own_params: &[
            required("title", Kind::Text, "One line."),
            optional(
                "description",
                Kind::Text,
                "What to do, and how to tell that it is done.",
            ),
            optional(
                "priority",
                Kind::Integer,
                "Higher is pulled first. Default 0.",
            ),
            optional(
                "depends_on",
                Kind::Names,
                "Ids of tasks that must be finished first.",
            ),
            optional("paths", Kind::Paths, "What it will change."),
        ],
        output: &[("task", Output::Object)],
    },
    Tool {
        id: ToolId::Board(BoardTool::TaskPull),
        name: "task_pull",
        title: "Take the next task",
        set: Set::Board,
        effect: Effect::Write,
        description: "Take the most urgent ready task, preferring one whose paths are free. Finish it with \
            `task_update`. Returns the `task`, with `waiting_on` if others are on its paths; or `none`.",
        own_params: &[
            optional(
                "wait_secs",
                Kind::Integer,
                "Wait this long for a task with free paths. 0-120, default 0.",
            ),
            optional(
                "claim",
                Kind::Flag,
                "Also lease its paths, in the same step.",
            ),
            SILENCE,
        ],
        output: &[("task", Output::Object), ("waiting_on", Output::Rows)],
    },
    Tool {
        id: ToolId::Board(BoardTool::TaskUpdate),
        name: "task_update",
        title: "Update a task",
        set: Set::Board,
        effect: Effect::Write,
        description: "Change a task's status, add a note or edit it. `blocked` with a note tells the lead or a person. \
            Ids are in `task_list`. Returns the `task`, or `conflict` if it is another agent's or not ready.",
        own_params: &[
            required("task_id", Kind::Name, "Its id, or the start of it."),
            optional(
                "status",
                Kind::Choice(TASK_STATUSES),
                "`todo` hands it back.",
            ),
            optional("note", Kind::Text, "What happened, or what blocks it."),
            optional(
                "force",
                Kind::Flag,
                "Override its owner or its dependencies. Recorded.",
            ),
            optional("title", Kind::Text, "A new title."),
            optional("priority", Kind::Integer, "A new priority."),
            unlisted("description", Kind::Text, "A new description."),
            unlisted("depends_on", Kind::Names, "Replaces its dependencies."),
            unlisted("paths", Kind::Paths, "Replaces its paths."),
            unlisted(
                "branch",
                Kind::Text,
                "With `done`: the branch that has the work. The shim fills it in.",
            ),
            unlisted(
                "commit",
                Kind::Text,
                "With `done`: the commit that has the work. The shim fills it in.",
            ),
            SILENCE,
        ],
        output: &[("task", Output::Object)],
    },
    Tool {
        id: ToolId::Board(BoardTool::TaskList),
        name: "task_list",
        title: "List tasks",
        set: Set::Board,
        effect: Effect::Read,
        description: "See the tasks; to take one, use `task_pull`. Returns `tasks`, the last changed first.",
        own_params: &[
            optional("status", Kind::Choice(TASK_STATUSES), "Only this status."),
            optional(
                "owner",
                Kind::Text,
                "Only those that this agent has or finished.",
            ),
            LIMIT,
            BEFORE,
        ],
        output: &[("tasks", Output::Rows), ("total", Output::Integer)],
    },
    Tool {
        id: ToolId::Board(BoardTool::ContractPublish),
        name: "contract_publish",
        title: "Publish a contract",
        set: Set::Board,
        effect: Effect::Write,
        description: "Fix the shape of an interface before others build on it; they read it with `contract_get`. The \
            same name again makes a new version and notifies its consumers. Returns the `contract`.",
        own_params: &[
            required("name", Kind::Name, "Such as `POST /sessions`."),
            required(
                "kind",
                Kind::Choice(CONTRACT_KINDS),
                "What sort of interface it is.",
            ),
            required("shape", Kind::Json, "Its definition, as any JSON."),
            optional(
                "consumers",
                Kind::Paths,
                "Paths that depend on it. Leave out to keep them.",
            ),
            optional("notes", Kind::Text, "What changed."),
            optional(
                "expected_version",
                Kind::Integer,
                "`conflict` unless this is current; 0 if it must be new.",
            ),
        ],
        output: &[("contract", Output::Object)],
    },
    Tool {
        id: ToolId::Board(BoardTool::ContractGet),
        name: "contract_get",
        title: "Read a contract",
        set: Set::Board,
        effect: Effect::Read,
        description: "Read one contract before coding against it; `contract_list` finds them. Returns the `contract` \
            with its `current` version and `history`.",
        own_params: &[required("name", Kind::Name, "Its name or id.")],
        output: &[("contract", Output::Object)],
    },
    Tool {
        id: ToolId::Board(BoardTool::ContractList),
        name: "contract_list",
        title: "List contracts",
        set: Set::Board,
        effect: Effect::Read,
        description: "Find contracts by consumer or kind; for one by name use `contract_get`. Returns `contracts`, the \
            last published first.",
        own_params: &[
            PATH,
            optional("kind", Kind::Choice(CONTRACT_KINDS), "Only this kind."),
            LIMIT,
            BEFORE,
        ],
        output: &[("contracts", Output::Rows), ("total", Output::Integer)],
    },
    Tool {
        id: ToolId::Board(BoardTool::NoticePublish),
        name: "notice_publish",
        title: "Announce a change",
        set: Set::Board,
        effect: Effect::Write,
        description: "Announce a change that breaks other code. Holders of those paths get it at once, and others \
            with their next `claim` there. Returns the `notice`.",
        own_params: &[
            required("kind", Kind::Choice(NOTICE_KINDS), "What sort of change."),
            required(
                "summary",
                Kind::Text,
                "What changed, and what callers must do.",
            ),
            required("affected_paths", Kind::Paths, "Code that has to follow."),
            optional("from", Kind::Text, "The old name or form."),
            optional("to", Kind::Text, "The new one."),
            optional("contract_id", Kind::Text, "A contract that it is about."),
        ],
        output: &[("notice", Output::Object)],
    },
    Tool {
        id: ToolId::Board(BoardTool::NoticeList),
        name: "notice_list",
        title: "List notices",
        set: Set::Board,
        effect: Effect::Read,
        description: "Read announced changes, beyond those that came with a `claim`. Returns `notices`, newest first.",
        own_params: &[
            PATH,
            SINCE,
            optional(
                "unread",
                Kind::Flag,
                "Only those new to you, on paths that you hold; marks them seen.",
            ),
            optional("all", Kind::Flag, "With `unread`: on any path."),
            LIMIT,
            BEFORE,
        ],
        output: &[("notices", Output::Rows), ("total", Output::Integer)],
    },
    Tool {
        id: ToolId::Board(BoardTool::DecisionRecord),
        name: "decision_record",
        title: "Record a decision",
        set: Set::Board,
        effect: Effect::Write,
        description: "Record a choice that others must follow, for good; for what may change use `memory_write`. \
            Returns the `decision`.",
        own_params: &[
            required("title", Kind::Text, "One line."),
            required("decision", Kind::Text, "What was decided."),
            optional("rationale", Kind::Text, "Why."),
            optional("alternatives", Kind::Texts, "What was turned down."),
            optional("affects_paths", Kind::Paths, "Where it applies."),
        ],
        output: &[("decision", Output::Object)],
    },
    Tool {
        id: ToolId::Board(BoardTool::DecisionList),
        name: "decision_list",
        title: "List decisions",
        set: Set::Board,
        effect: Effect::Read,
        description: "Check what is settled before you use `decision_record`. Returns `decisions`, newest first.",
        own_params: &[
            PATH,
            optional("query", Kind::Text, "Only those that contain this text."),
            LIMIT,
            BEFORE,
        ],
        output: &[("decisions", Output::Rows), ("total", Output::Integer)],
    },
    Tool {
        id: ToolId::Board(BoardTool::MemoryWrite),
        name: "memory_write",
        title: "Write a note",
        set: Set::Board,
        effect: Effect::Write,
        description: "Keep what the next agent should know; it comes with any `claim` on its paths. The same title \
            updates a note, keeping the fields that you leave out. Returns the `note`.",
        own_params: &[
            required("title", Kind::Text, "One line."),
            required(
                "body",
                Kind::Text,
                "Markdown. `- [category] fact #tag` and `- kind [[Other title]]` are indexed.",
            ),
            optional("kind", Kind::Choice(NOTE_KINDS), "Default `note`."),
            optional("paths", Kind::Paths, "What it is about."),
            optional("tags", Kind::Names, "Words to find it by."),
            optional(
                "permalink",
                Kind::Text,
                "The note to update, to change its title.",
            ),
            optional(
                "if_updated_at",
                Kind::Text,
                "`conflict` unless this is still its `updated_at`.",
            ),
        ],
        output: &[("note", Output::Object), ("created", Output::Flag)],
    },
    Tool {
        id: ToolId::Board(BoardTool::MemoryRead),
        name: "memory_read",
        title: "Read a note",
        set: Set::Board,
        effect: Effect::Read,
        description: "Read a whole note that a claim or `memory_search` showed. Returns the `note`, and `related` ones.",
        own_params: &[
            NOTE_NAME,
            optional(
                "depth",
                Kind::Integer,
                "Links to follow for `related`, 0-3. Default 0.",
            ),
        ],
        output: &[("note", Output::Object), ("related", Output::Rows)],
    },
    Tool {
        id: ToolId::Board(BoardTool::MemorySearch),
        name: "memory_search",
        title: "Search notes",
        set: Set::Board,
        effect: Effect::Read,
        description: "Find what earlier agents learnt. Returns `notes` as excerpts, the best match first, or the \
            newest with no `query`; `memory_read` gives one whole.",
        own_params: &[
            optional("query", Kind::Text, "Words, in any language."),
            PATH,
            optional("kind", Kind::Choice(NOTE_KINDS), "Only this kind."),
            optional("tag", Kind::Text, "Only this tag."),
            SINCE,
            optional("limit", Kind::Integer, "Rows, 1-50. Default 10."),
            unlisted(
                "before",
                Kind::Text,
                "With no `query`: `next_before` of the last page.",
            ),
        ],
        output: &[("notes", Output::Rows), ("truncated", Output::Flag)],
    },
    Tool {
        id: ToolId::Board(BoardTool::MemoryDelete),
        name: "memory_delete",
        title: "Delete a note",
        set: Set::Board,
        effect: Effect::Write,
        description: "Delete a note that is wrong; to correct one use `memory_write`. Returns what was `removed`.",
        own_params: &[NOTE_NAME],
        output: &[("removed", Output::Object)],
    },
    Tool {
        id: ToolId::Board(BoardTool::MessageSend),
        name: "message_send",
        title: "Send a message",
        set: Set::Board,
        effect: Effect::Write,
        description: "Send a message. It arrives as `inbox` on the recipient's next result, ends any wait of theirs, \
            and stays in `message_list`. Returns the `message`, or `not_found` for an unknown name.",
        own_params: &[
            required(
                "to",
                Kind::Name,
                "An agent, `*` for all active ones, or `human` to ask a person.",
            ),
            required(
                "text",
                Kind::Text,
                "The first 1,000 characters show in an inbox.",
            ),
            optional(
                "reply_to",
                Kind::Text,
                "The id of the message that it answers.",
            ),
            optional("paths", Kind::Paths, "What it is about."),
            optional(
                "force",
                Kind::Flag,
                "Keep it for an agent that has not started yet.",
            ),
        ],
        output: &[("message", Output::Any)],
    },
    Tool {
        id: ToolId::Board(BoardTool::MessageList),
        name: "message_list",
        title: "List messages",
        set: Set::Board,
        effect: Effect::Read,
        description: "Read your messages in full, or wait for one; answer with `message_send`. Returns `messages` that \
            you sent or received, newest first.",
        own_params: &[
            optional("with", Kind::Text, "Only those to or from this agent."),
            SINCE,
            optional("unread", Kind::Flag, "Only those not delivered before."),
            MAIL_WAIT,
            unlisted("all", Kind::Flag, "Everyone's messages."),
            LIMIT,
            BEFORE,
        ],
        output: &[("messages", Output::Rows), ("total", Output::Integer)],
    },
    Tool {
        id: ToolId::Board(BoardTool::Guide),
        name: "guide",
        title: "How to work here",
        set: Set::Board,
        effect: Effect::Read,
        description: "Learn how agents work together here, from `claim` to the lead's role. Returns the steps, rules \
            and tools for a topic.",
        own_params: &[optional(
            "topic",
            Kind::Choice(GUIDE_TOPICS),
            "Default `overview`.",
        )],
        output: &[("topic", Output::Text)],
    },
    Tool {
        id: ToolId::Board(BoardTool::EscalationList),
        name: "escalation_list",
        title: "What needs a person",
        set: Set::Advanced,
        effect: Effect::Read,
        description: "See the questions and blocked agents that wait for a person, who closes them with \
            `escalation_answer`. Returns `items`, newest first.",
        own_params: &[
            optional("all", Kind::Flag, "Also the lead's, and closed ones."),
            LIMIT,
            BEFORE,
        ],
        output: &[("items", Output::Rows), ("total", Output::Integer)],
    },
    Tool {
        id: ToolId::Board(BoardTool::EscalationAnswer),
        name: "escalation_answer",
        title: "Answer as the person",
        set: Set::Advanced,
        effect: Effect::Admin,
        description: "Close an item of `escalation_list`. Needs an admin key. Returns `answered`; the agent gets the \
            reply as a message from `human`.",
        own_params: &[
            required("id", Kind::Name, "The item's id, or the start of it."),
            optional("reply", Kind::Text, "Leave out to close it without a word."),
        ],
        output: &[("answered", Output::Object)],
    },
];
