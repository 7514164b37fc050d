//! From a [`Verdict`] to what the hook's process prints.

use super::{Answer, Event, Kind, Verdict};
use crate::editors::Editor;

/// The exit code is always 0, since editors disagree on what the others mean.
pub fn answer(event: &Event, verdict: Verdict) -> Answer {
    let answers = &event.editor.answers;
    let can_block = event.kind.is_before_tool();
    let mut stderr = String::new();
    let reply = match verdict {
        Verdict::Pass => (answers.pass)(&event.kind),
        Verdict::Block(reason) if can_block => Some((answers.block)(&reason)),
        Verdict::Warn(warning) | Verdict::Block(warning) => {
            stderr = format!("{warning}\n");
            (answers.warn)(event, &warning)
        }
    };
    Answer {
        stdout: reply.map(|reply| format!("{reply}\n")).unwrap_or_default(),
        stderr,
        code: 0,
    }
}

/// The answer to a payload that cannot be read. The line that `init` writes hides the exit code
/// from the editor, so the answer is also a warning.
pub fn unreadable(editor: Editor, problem: &str) -> Answer {
    let event = Event {
        editor,
        cwd: None,
        conversation: None,
        subagent: None,
        kind: Kind::Other,
        follows_failure: false,
    };
    let warning = format!("leasehold: this edit was not checked: {problem}");
    Answer {
        code: 1,
        ..answer(&event, Verdict::Warn(warning))
    }
}
