//! The board's results as prose. Other agents' long text is set off as a quotation, line by line.

use serde_json::Value;

use crate::catalogue::BoardTool;
use crate::text::{Row, counted, printable};
use crate::time::span;

/// How one row reads, on one line or several.
type Writer = fn(Row<'_>) -> String;

pub(crate) fn success(tool: BoardTool, result: Row<'_>) -> Vec<String> {
    let one = |verb: &str, field: &str, writer: Writer| {
        vec![format!("ok: {verb}{}", writer(result.row(field)))]
    };
    let list = |field: &str, noun: &str, writer: Writer| {
        let shown = result.rows(field).count() as u64;
        let total = counted(shown.max(result.number("total")), noun);
        let head = if result.has("total") {
            format!("ok: {shown} of {total}.")
        } else {
            format!("ok: {total}.")
        };
        std::iter::once(head)
            .chain(bullets(result, field, writer))
            .collect::<Vec<_>>()
    };
    let mut lines = match tool {
        BoardTool::TaskCreate => one("created ", "task", task),
        BoardTool::TaskPull => one("you now have ", "task", task),
        BoardTool::TaskUpdate => one("", "task", task),
        BoardTool::TaskList => list("tasks", "task", task),
        BoardTool::ContractPublish => one("published ", "contract", contract),
        BoardTool::ContractGet => {
            let history = bullets(result.row("contract"), "history", version);
            one("", "contract", contract)
                .into_iter()
                .chain(history)
                .collect()
        }
        BoardTool::ContractList => list("contracts", "contract", contract),
        BoardTool::NoticePublish => one("published ", "notice", notice),
        BoardTool::NoticeList => list("notices", "notice", notice),
        BoardTool::DecisionRecord => one("recorded ", "decision", decision),
        BoardTool::DecisionList => list("decisions", "decision", decision),
        BoardTool::MemoryWrite => one(
            if result.get("created") == true {
                "created "
            } else {
                "updated "
            },
            "note",
            digest,
        ),
        BoardTool::MemoryRead => one("", "note", |note| digest(note) + &quotation(note, "body")),
        BoardTool::MemorySearch => list("notes", "note", digest),
        BoardTool::MemoryDelete => one("deleted ", "removed", digest),
        BoardTool::MessageSend | BoardTool::SendMessage => one("sent ", "message", sent),
        BoardTool::MessageList | BoardTool::ReadMessages => list("messages", "message", message),
        BoardTool::Guide => guide(result),
        BoardTool::EscalationList => list("items", "item", escalation),
        BoardTool::EscalationAnswer => one("closed ", "answered", |item| item.text("id") + "."),
        BoardTool::Overview => {
            let mut lines = list("messages", "unread message", message);
            lines.push("Statuses:".to_owned());
            lines.extend(bullets(result, "statuses", status));
            lines.push(format!(
                "{} in all:",
                counted(result.number("claims_total"), "lease")
            ));
            lines
        }
        BoardTool::UpdateStatus => {
            vec![format!(
                "ok: status set. You have {}.",
                counted(result.number("unread"), "unread message")
            )]
        }
        BoardTool::ListProjects => list("projects", "project", |row| {
            format!(
                "{}, last active {}",
                row.text("name"),
                row.text("active_at")
            )
        }),
    };
    lines.extend(
        result
            .rows("related")
            .map(|row| format!("Related: {}", digest(row))),
    );
    lines.extend(result.rows("waiting_on").map(|row| {
        format!(
            "Take care: {} is at work on {}. Claim before you edit.",
            row.text("owner"),
            row.text("path")
        )
    }));
    lines.extend(result.rows("builds_on").map(|row| {
        let at = format!("{}{}", labelled(row, " on branch", "branch"), labelled(row, " at commit", "commit"));
        let advice = match row.get("in_your_copy").as_bool() {
            Some(true) => "Your copy has it.",
            Some(false) => {
                "Your copy LACKS that commit: fetch and merge it first, unless it came in by a squash or rebase."
            }
            None => "Make sure that your copy has it.",
        };
        format!("Builds on task {}{}, done by {}{at}. {advice}", row.text("id"), row.remark("title"), row.text("by"))
    }));
    if result.get("truncated") == true && !result.has("next_before") {
        lines.push("More match than are listed.".to_owned());
    }
    lines
}

/// What the board says with a grant.
pub(crate) fn brief(result: Row<'_>) -> Vec<String> {
    let sections: [(&str, &str, Writer); 5] = [
        ("notices", "notice_list", |row| {
            format!(
                "Notice from {}: {}{}",
                row.text("by"),
                row.text("kind"),
                row.remark("summary")
            )
        }),
        ("contracts", "contract_list", |row| {
            format!(
                "Contract{}: {}, version {}",
                row.remark("name"),
                row.text("kind"),
                row.text("version")
            )
        }),
        ("decisions", "decision_list", |row| {
            format!("Decision{}", row.remark("title"))
        }),
        ("memory", "memory_search", |row| {
            format!("Read first: {}", digest(row))
        }),
        ("tasks", "task_list", |row| {
            format!(
                "{} is at work here on task {}{}",
                row.text("owner"),
                row.text("id"),
                row.remark("title")
            )
        }),
    ];
    let mut lines = Vec::new();
    for (field, tool, writer) in sections.into_iter().filter(|_| result.has("more")) {
        lines.extend(result.rows(field).map(writer));
        let more = result.row("more").number(field);
        let at_least = if more >= super::limits::MORE_COUNTED as u64 {
            "at least "
        } else {
            ""
        };
        lines.extend(
            (more > 0).then(|| format!("... and {at_least}{more} more; `{tool}` shows them.")),
        );
    }
    lines
}

/// The board's part of `status`, if it has anything to say.
pub fn summary(result: Row<'_>) -> Option<String> {
    let counts = [
        ("tasks_open", "open task"),
        ("tasks_done", "finished task"),
        ("contracts", "contract"),
        ("notices", "notice"),
        ("decisions", "decision"),
        ("memory", "note"),
        ("needs_you", "open question"),
    ];
    let counts = counts.iter().filter(|(field, _)| result.number(field) > 0);
    let parts = counts.map(|(field, noun)| counted(result.number(field), noun));
    let parts: Vec<String> = parts
        .chain(
            result
                .has("lead")
                .then(|| format!("led by {}", result.text("lead"))),
        )
        .collect();
    (!parts.is_empty()).then(|| format!("Board: {}.", parts.join(", ")))
}

pub(crate) fn inbox_line(row: Row<'_>) -> String {
    let cut = if row.has("truncated") {
        "\n  It is cut here; `message_list` has it whole, as has `read_messages` with `include_read`."
    } else {
        ""
    };
    format!(
        "Message {} from {} at {}:{}{cut}",
        row.text("id"),
        row.text("from"),
        row.text("at"),
        quotation(row, "text")
    )
}

fn bullets(result: Row<'_>, field: &str, writer: Writer) -> Vec<String> {
    let more = result.number(&format!("{field}_more"));
    let rows = result.rows(field).map(|row| format!("- {}", writer(row)));
    rows.chain((more > 0).then(|| format!("... and {more} more in `{field}`.")))
        .collect()
}

/// Each line is marked, so that none can pass for a line of the result.
fn quotation(row: Row<'_>, field: &str) -> String {
    let line = |line: &str| {
        format!(
            "\n  > {}",
            line.split('\t')
                .map(printable)
                .collect::<Vec<_>>()
                .join("\t")
        )
    };
    row.get(field)
        .as_str()
        .unwrap_or_default()
        .lines()
        .map(line)
        .collect()
}

/// The label and the field, or nothing if the field is empty.
fn labelled(row: Row<'_>, label: &str, field: &str) -> String {
    let value = if row.get(field).is_array() {
        row.names(field, "")
    } else {
        row.text(field)
    };
    if value.is_empty() {
        value
    } else {
        format!("{label} {value}")
    }
}

fn task(row: Row<'_>) -> String {
    let note = |note: Row<'_>| {
        format!(
            "\n  {} at {}:{}",
            note.text("by"),
            note.text("at"),
            quotation(note, "text")
        )
    };
    format!(
        "task {}{}: {}{}{}, priority {}{}{}.{}{}",
        row.text("id"),
        row.remark("title"),
        row.text("status"),
        labelled(row, ", owner", "owner"),
        labelled(row, " by", "by"),
        row.text("priority"),
        labelled(row, "; paths", "paths"),
        labelled(row, "; after", "depends_on"),
        quotation(row, "description"),
        row.rows("notes").map(note).collect::<String>(),
    )
}

fn contract(row: Row<'_>) -> String {
    let (id, name, consumers) = (
        row.text("id"),
        row.remark("name"),
        labelled(row, " for", "consumers"),
    );
    format!(
        "{} contract {id}{name}{consumers}: {}",
        row.text("kind"),
        version(row.row("current"))
    )
}

fn version(row: Row<'_>) -> String {
    let (number, by, at) = (
        row.text("version"),
        row.text("published_by"),
        row.text("published_at"),
    );
    let shape = printable(&row.get("shape").to_string());
    format!(
        "version {number} by {by} at {at}.{}\n  Shape: {shape}",
        quotation(row, "notes")
    )
}

fn notice(row: Row<'_>) -> String {
    format!(
        "{} notice {} by {} at {}{}{}{}:{}",
        row.text("kind"),
        row.text("id"),
        row.text("published_by"),
        row.text("published_at"),
        labelled(row, "; from", "from"),
        labelled(row, "; to", "to"),
        labelled(row, "; affects", "affected_paths"),
        quotation(row, "summary"),
    )
}

fn decision(row: Row<'_>) -> String {
    let why = Some(quotation(row, "rationale"))
        .filter(|why| !why.is_empty())
        .map(|why| format!("\n  Because:{why}"));
    format!(
        "decision {}{} by {} at {}{}:{}{}{}",
        row.text("permalink"),
        row.remark("title"),
        row.text("recorded_by"),
        row.text("recorded_at"),
        labelled(row, "; affects", "affects_paths"),
        quotation(row, "decision"),
        why.unwrap_or_default(),
        labelled(row, "\n  Turned down:", "alternatives"),
    )
}

fn digest(row: Row<'_>) -> String {
    format!(
        "{} {}{}{}{}; updated_at {}.{}",
        row.text("kind"),
        row.text("permalink"),
        row.remark("title"),
        labelled(row, "; paths", "paths"),
        labelled(row, "; tags", "tags"),
        row.text("updated_at"),
        quotation(row, "excerpt"),
    )
}

fn sent(row: Row<'_>) -> String {
    format!(
        "message {} to {}{}.",
        row.text("id"),
        row.text("to"),
        labelled(row, ":", "audience")
    )
}

fn message(row: Row<'_>) -> String {
    format!(
        "{} to {} at {}, id {}{}{}:{}",
        row.text("from"),
        row.text("to"),
        row.text("at"),
        row.text("id"),
        labelled(row, ", in reply to", "reply_to"),
        labelled(row, ", about", "paths"),
        quotation(row, "text"),
    )
}

fn escalation(row: Row<'_>) -> String {
    let state = match row.has("outcome") {
        true => format!("closed: {}", row.text("outcome")),
        false => format!(
            "has waited {} for the {}",
            span(row.number("waited_secs")),
            row.text("route")
        ),
    };
    let (id, agent, trigger) = (row.text("id"), row.text("agent"), row.text("trigger"));
    format!(
        "{id} from {agent} ({trigger}{}), {state}:{}",
        labelled(row, ",", "tag"),
        quotation(row, "text")
    )
}

fn status(row: Row<'_>) -> String {
    let part = |field: &str| {
        let words = row.remark(field);
        if words.is_empty() {
            words
        } else {
            format!("; {field}{words}")
        }
    };
    let parts: String = ["task", "progress", "blockers", "next_step"]
        .map(part)
        .concat();
    format!("{} at {}{parts}", row.text("agent"), row.text("updated_at"))
}

fn guide(result: Row<'_>) -> Vec<String> {
    let texts = |field| {
        result
            .get(field)
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .map(printable)
    };
    let mut lines = vec![format!(
        "ok: {}{}",
        result.text("purpose"),
        result.text("summary")
    )];
    lines.extend(
        texts("loop")
            .zip(1..)
            .map(|(step, number)| format!("{number}. {step}")),
    );
    lines.extend(
        result
            .rows("tools")
            .map(|row| format!("- `{}`: {}", row.text("tool"), row.text("when"))),
    );
    lines.extend(texts("rules").map(|rule| format!("- {rule}")));
    lines.extend(
        result
            .has("topics")
            .then(|| format!("Topics: {}.", result.names("topics", ""))),
    );
    lines
}
