//! A result as prose, for clients that show a model only text. It is enough to act on.

use serde_json::Value;

use crate::catalogue::ToolId;
use crate::time::span;
use crate::{Object, Outcome, Status, board};

/// Names in one line of prose.
const NAMES_MAX: usize = 20;

/// Escapes what could break a line, drive a terminal or reorder the text around it.
pub fn printable(text: &str) -> String {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) {
            shown.extend(c.escape_default())
        } else {
            shown.push(c)
        }
    }
    shown
}

/// A result, or one of its rows. A missing field reads as empty, so that any version renders.
#[derive(Clone, Copy)]
pub struct Row<'a>(Option<&'a Object>);

impl<'a> From<&'a Outcome> for Row<'a> {
    fn from(outcome: &'a Outcome) -> Self {
        Self(Some(&outcome.0))
    }
}

impl<'a> From<&'a Value> for Row<'a> {
    fn from(value: &'a Value) -> Self {
        Self(value.as_object())
    }
}

impl<'a> Row<'a> {
    pub(crate) fn get(self, field: &str) -> &'a Value {
        self.0
            .and_then(|fields| fields.get(field))
            .unwrap_or(&Value::Null)
    }

    pub fn has(self, field: &str) -> bool {
        !self.get(field).is_null()
    }

    /// The field, safe to print.
    pub fn text(self, field: &str) -> String {
        match self.get(field) {
            Value::Null => String::new(),
            Value::String(text) => printable(text),
            other => printable(&other.to_string()),
        }
    }

    pub fn number(self, field: &str) -> u64 {
        self.get(field).as_u64().unwrap_or(0)
    }

    fn items(self, field: &str) -> &'a [Value] {
        self.get(field).as_array().map_or(&[], Vec::as_slice)
    }

    /// The object in a field.
    pub fn row(self, field: &str) -> Self {
        self.get(field).into()
    }

    pub fn rows(self, field: &str) -> impl Iterator<Item = Row<'a>> + use<'a> {
        self.items(field).iter().map(Row::from)
    }

    /// The paths in one field and the locks in another, as one list that says when it is cut.
    pub fn names(self, paths: &str, locks: &str) -> String {
        let texts = |field| {
            self.items(field)
                .iter()
                .filter_map(Value::as_str)
                .map(printable)
        };
        let all = texts(paths).chain(texts(locks).map(|name| format!("lock {name}")));
        let shown: Vec<String> = all.take(NAMES_MAX).collect();
        let cut = |field| {
            self.number(&format!("{field}_more"))
                .saturating_add(self.items(field).len() as u64)
        };
        match cut(paths)
            .saturating_add(cut(locks))
            .saturating_sub(shown.len() as u64)
        {
            0 => shown.join(", "),
            more => format!("{} and {more} more", shown.join(", ")),
        }
    }

    pub fn resources(self) -> String {
        self.names("paths", "locks")
    }

    /// The one path or lock that a row is about.
    fn resource(self) -> String {
        if self.has("lock") {
            format!("lock {}", self.text("lock"))
        } else {
            self.text("path")
        }
    }

    fn reason(self) -> String {
        self.remark("reason")
    }

    /// Another agent's words, in quotes that they cannot close.
    pub(crate) fn remark(self, field: &str) -> String {
        let words = self.text(field).replace('"', "\\\"");
        if words.is_empty() {
            words
        } else {
            format!(" (\"{words}\")")
        }
    }

    fn shared(self) -> &'static str {
        if self.get("mode") == "shared" {
            " shared"
        } else {
            ""
        }
    }

    fn expiry(self) -> String {
        format!(
            "until {} (in {})",
            self.text("expires_at"),
            span(self.number("expires_in_secs"))
        )
    }
}

pub fn render(tool: Option<ToolId>, outcome: &Outcome) -> String {
    let result = Row::from(outcome);
    let mut lines = match tool.filter(|_| outcome.status() == Status::Ok) {
        Some(tool) => success(tool, outcome),
        None => vec![format!(
            "{}: {}",
            result.text("status"),
            result.text("message")
        )],
    };
    lines.extend(details(outcome));
    lines.join("\n")
}

fn success(tool: ToolId, outcome: &Outcome) -> Vec<String> {
    let result = Row::from(outcome);
    let labelled =
        |label: &str, names: String| (!names.is_empty()).then(|| format!("{label} {names}"));
    let head = match tool {
        ToolId::Claim | ToolId::ClaimFiles => {
            let new = labelled("claimed", result.names("new_paths", "new_locks"));
            let renewed = labelled("renewed", result.names("renewed_paths", "renewed_locks"));
            let id = labelled("claim_id", result.text("claim_id"))
                .map(|id| id + ", ")
                .unwrap_or_default();
            let what = new
                .into_iter()
                .chain(renewed)
                .collect::<Vec<_>>()
                .join("; ");
            format!(
                "ok: {what}{}, {}. {id}fence {}.",
                result.shared(),
                result.expiry(),
                result.text("fence")
            )
        }
        ToolId::Release | ToolId::ReleaseFiles => {
            let released = labelled("released", result.names("released", "released_locks"));
            format!("ok: {}.", released.as_deref().unwrap_or("released nothing"))
        }
        ToolId::Renew => {
            format!(
                "ok: renewed {}, the last {}.",
                counted(result.number("count"), "lease"),
                result.expiry()
            )
        }
        ToolId::ClaimsList => format!(
            "ok: {} of {}.",
            result.text("count"),
            counted(result.number("total"), "lease")
        ),
        ToolId::Status => format!(
            "ok: project {} has {} held by {}, and {}. Leasehold {}.",
            result.text("project"),
            counted(result.number("claims"), "lease"),
            counted(result.number("agents_active"), "agent"),
            counted(result.number("waiting"), "waiter"),
            result.text("version"),
        ),
        ToolId::ClaimCheck | ToolId::ClaimTransfer => format!("ok: {}", lease(result, "claim_id")),
        ToolId::ClaimBreak => format!(
            "ok: broke the lease of {} on {}.",
            result.text("owner"),
            result.resources()
        ),
        ToolId::Device(_) => return crate::devices::text::success(outcome),
        ToolId::Board(tool) => board::text::success(tool, result).join("\n"),
        ToolId::ClaimsLog => format!(
            "ok: {}, newest first.",
            counted(result.number("count"), "event")
        ),
    };
    let mut lines = vec![head];
    lines.extend(board::text::summary(result).filter(|_| tool == ToolId::Status));
    lines.extend(board::text::brief(result));
    lines.extend(
        result
            .rows("claims")
            .map(|row| format!("- {}", lease(row, "id"))),
    );
    lines.extend(
        result
            .rows("entries")
            .map(|row| format!("- {} {}", row.text("at"), entry(row))),
    );
    lines.extend(result.rows("agents").map(|row| {
        let until = labelled(" until", row.text("expires_at")).unwrap_or_default();
        let tasks = Some(row.number("tasks_in_progress")).filter(|count| *count > 0);
        let tasks = tasks
            .map(|count| format!(", and has {}", counted(count, "task")))
            .unwrap_or_default();
        format!(
            "- {} holds {}{until}{tasks}",
            row.text("agent"),
            counted(row.number("paths_count"), "path")
        )
    }));
    if result.get("agents_truncated") == true {
        lines.push("More agents are active than are listed.".to_owned());
    }
    lines.extend(labelled(
        "More follow: call again with before =",
        result.text("next_before"),
    ));
    lines
}

/// The lists and warnings that any result may carry, a line each.
pub fn details(outcome: &Outcome) -> Vec<String> {
    let result = Row::from(outcome);
    let mut lines: Vec<String> = crate::devices::text::details(outcome).collect();
    let mut section = |field: &str, line: &dyn Fn(Row<'_>) -> String| {
        lines.extend(result.rows(field).map(line));
        let more = result.number(&format!("{field}_more"));
        lines.extend((more > 0).then(|| format!("... and {more} more in `{field}`.")));
    };
    section("conflicts", &|row| {
        let via = if row.text("overlaps") == row.text("path") {
            String::new()
        } else {
            format!(" {}", row.text("overlaps"))
        };
        let holds = if via.is_empty() {
            "holds it".to_owned()
        } else {
            format!("holds{via}")
        };
        let seen = span(row.number("idle_secs"));
        format!(
            "- {}: {} {holds}{}{} {}; last seen {seen} ago.",
            row.resource(),
            row.text("owner"),
            row.shared(),
            row.reason(),
            row.expiry()
        )
    });
    section("queued_behind", &|row| {
        format!("- Ahead of you: {}", waiter(row))
    });
    section("deadlock", &|row| {
        format!(
            "- {} waits for {}, held by {}.",
            row.text("agent"),
            row.resource(),
            row.text("held_by")
        )
    });
    section("waiters", &|row| format!("- Waiting: {}", waiter(row)));
    section("stale", &crate::protection::stale_line);
    section("previous_owner", &|row| {
        format!(
            "Take care: {} lost {} at {} without releasing it, and may have left work unfinished.",
            row.text("owner"),
            row.resource(),
            row.text("reaped_at")
        )
    });
    section("lost", &|row| {
        let how = match row.text("cause").as_str() {
            "broken" => format!("was broken by {}{}", row.text("by"), row.reason()),
            "expired" => "expired".to_owned(),
            _ => "had ended".to_owned(),
        };
        // Only device results have `ok`.
        let advice = match outcome.0.contains_key("ok") {
            true => "Others may have used it; occupy it again and read its state",
            false => "Stop editing it; claim it again and reread it",
        };
        format!(
            "LOST: your lease on {} {how} at {}. {advice}.",
            row.resource(),
            row.text("at")
        )
    });
    section("expiring", &|row| {
        format!(
            "Expiring: activity no longer renews {}; it is yours {}. Call `renew` to keep it.",
            row.resources(),
            row.expiry()
        )
    });
    section("waiting_for_you", &|row| {
        format!(
            "Waiting for you: {} Release as soon as you can.",
            waiter(row)
        )
    });
    section("inbox", &board::text::inbox_line);
    if result.has("stale_truncated") {
        lines.push(
            "Only the newest changes were checked against your copy; claim narrower paths."
                .to_owned(),
        );
    }
    if result.has("conflicts_truncated") {
        lines.push(
            "More is in the way than is listed; `claims_list` with `path` shows it all.".to_owned(),
        );
    }
    for (field, locks, label) in [
        ("held_offline", "", "Yours, but offline"),
        ("not_held", "not_held_locks", "Not held by you"),
        ("still_held", "", "Still yours, under another name"),
    ] {
        lines.extend(
            Some(result.names(field, locks))
                .filter(|names| !names.is_empty())
                .map(|names| format!("{label}: {names}.")),
        );
    }
    if result.has("still_held_truncated") {
        lines.push("You hold more there than is listed; `claims_list` shows it all.".to_owned());
    }
    lines.extend(result.get("note").as_str().map(printable));
    lines
}

fn lease(row: Row<'_>, id: &str) -> String {
    let (owner, fence) = (row.text("owner"), row.text("fence"));
    format!(
        "{owner} holds {}{}{} {}. claim_id {}, fence {fence}.",
        row.resources(),
        row.shared(),
        row.reason(),
        row.expiry(),
        row.text(id)
    )
}

fn waiter(row: Row<'_>) -> String {
    format!(
        "{} has waited {} for {}{}{}.",
        row.text("agent"),
        span(row.number("waited_secs")),
        row.resources(),
        row.shared(),
        row.reason()
    )
}

/// One history entry, without its time.
pub fn entry(row: Row<'_>) -> String {
    let (agent, what) = (
        row.text("agent"),
        format!("{}{}", row.resources(), row.shared()),
    );
    let waited = span(row.number("waited_ms") / 1_000);
    match row.text("event").as_str() {
        "granted" if row.number("waited_ms") > 0 => {
            format!(
                "{agent} claimed {what}{} after waiting {waited}",
                row.reason()
            )
        }
        "granted" => format!("{agent} claimed {what}{}", row.reason()),
        "released" => format!("{agent} released {what}"),
        "expired" => format!("{agent} lost {what}: it expired"),
        "broken" => format!(
            "{agent} lost {what}: {} broke it{}",
            row.text("by"),
            row.remark("why")
        ),
        "transferred" => format!("{agent} was handed {what} by {}", row.text("by")),
        "refused" => format!("{agent} was refused {what}"),
        "queued" => format!("{agent} began to wait for {what}"),
        "left" => format!("{agent} stopped waiting for {what} after {waited}"),
        other => format!("{agent}: {other} {what}"),
    }
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
