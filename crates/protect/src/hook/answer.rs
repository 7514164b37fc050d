//! From a [`Verdict`] to what the hook's process prints.

use super::{Answer, Event, Verdict};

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
