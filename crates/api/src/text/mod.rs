//! Results as prose, for clients that show a model only text. The prose is enough to act on.

mod advice;
mod words;

pub use advice::ADVICE;
pub(crate) use advice::advice;
use serde::Deserialize;
use serde::de::DeserializeOwned;
pub use words::{
    counted, more_follow, name_list, printable, printable_json, quotation, quoted, remark, section,
};

use crate::board::{Brief, Inbox};
use crate::catalogue::ToolInfo;
use crate::devices::{DeviceFields, HeldOffline, NearMisses};
use crate::leases::{Blocked, News, PreviousOwners, Unreleased, Waiters};
use crate::outcome::Note;
use crate::protection::StaleCopies;
use crate::{Object, Outcome, time};

/// Fields that the results of several tools may carry, and how they read.
pub trait Part: DeserializeOwned {
    fn lines(&self) -> Vec<String>;

    /// What to do about a list that was cut short. It is shown after all the lists.
    fn cut_hint(&self) -> Option<&'static str> {
        None
    }
}

/// Without a tool, the outcome is shown as a failure is.
pub fn render(tool: Option<&ToolInfo>, outcome: &Outcome) -> String {
    render_fields(tool, &outcome.to_object())
}

pub(crate) fn render_fields(tool: Option<&ToolInfo>, result: &Object) -> String {
    let text = |field| {
        printable(
            result
                .get(field)
                .and_then(|text| text.as_str())
                .unwrap_or(""),
        )
    };
    let status = text("status");
    let mut lines = match tool {
        Some(tool) if status == "ok" => success_lines(tool, result),
        _ => vec![format!("{status}: {}", text("message"))],
    };
    lines.extend(detail_lines(result));
    lines.join("\n")
}

/// The lists and warnings that any result may carry, a line each.
pub fn details(outcome: &Outcome) -> Vec<String> {
    detail_lines(&outcome.to_object())
}

fn success_lines(tool: &ToolInfo, result: &Object) -> Vec<String> {
    let Some(mut lines) = (tool.text)(result) else {
        // A server of another version has sent this. Its JSON is better than nothing.
        let json = serde_json::to_string(result).unwrap_or_default();
        return vec![format!("ok: {}", printable(&json))];
    };
    lines.extend(lines_of::<Brief>(result));
    lines
}

fn detail_lines(result: &Object) -> Vec<String> {
    // No other part sees what a device wrote, so a device cannot speak for Leasehold.
    let (from_device, ours) = DeviceFields::split(result);
    let parts = [
        lines_of::<NearMisses>,
        lines_of::<Blocked>,
        lines_of::<Waiters>,
        lines_of::<StaleCopies>,
        lines_of::<PreviousOwners>,
        lines_of::<News>,
        lines_of::<Inbox>,
        cut_hint_of::<StaleCopies>,
        cut_hint_of::<Blocked>,
        lines_of::<HeldOffline>,
        lines_of::<Unreleased>,
        lines_of::<Retry>,
        lines_of::<Note>,
    ];
    let mut lines = from_device.unwrap_or_default().lines();
    lines.extend(parts.iter().flat_map(|lines| lines(&ours)));
    lines
}

fn lines_of<P: Part>(result: &Object) -> Vec<String> {
    P::deserialize(result).map_or_else(|_| Vec::new(), |part| part.lines())
}

fn cut_hint_of<P: Part>(result: &Object) -> Vec<String> {
    let hint = P::deserialize(result).ok().and_then(|part| part.cut_hint());
    hint.into_iter().map(str::to_owned).collect()
}

/// The part of a refusal for a quota or a rate limit that says when it ends.
#[derive(Deserialize)]
struct Retry {
    retry_after_secs: u64,
}

impl Part for Retry {
    fn lines(&self) -> Vec<String> {
        vec![format!(
            "Try again in {}.",
            time::span(self.retry_after_secs)
        )]
    }
}

impl Part for Note {
    fn lines(&self) -> Vec<String> {
        self.note.iter().map(|note| printable(note)).collect()
    }
}
