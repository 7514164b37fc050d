//! Bytes as a hook's standard input, from each editor.

use leasehold_api::text::printable;
use leasehold_protect::editors::Editor;
use leasehold_protect::hook::{self, Answer, Kind, Verdict};
use serde_json::Value;

pub fn check(input: &[u8]) {
    for editor in Editor::all() {
        let event = match hook::read(editor, input) {
            Ok(event) => event,
            Err(problem) => {
                assert!(
                    problem.len() < 2_000 && printable(&problem) == problem,
                    "{problem:?}"
                );
                assert_is_read(&hook::unreadable(editor, &problem));
                continue;
            }
        };
        if let Kind::Edit(paths) | Kind::Edited(paths) = &event.kind {
            assert!(!paths.is_empty(), "an edit of no file would pass unchecked");
        }
        let text = String::from_utf8_lossy(input).into_owned();
        for verdict in [
            Verdict::Pass,
            Verdict::Warn(text.clone()),
            Verdict::Block(text),
        ] {
            assert_is_read(&hook::answer(&event, verdict));
        }
    }
}

/// An editor reads nothing, or one object.
fn assert_is_read(answer: &Answer) {
    let is_object = serde_json::from_str(&answer.stdout).is_ok_and(|json: Value| json.is_object());
    assert!(answer.stdout.is_empty() || is_object, "{answer:?}");
}
