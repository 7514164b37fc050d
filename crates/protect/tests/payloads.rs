//! Every payload that `cargo xtask editors --record` took from a real editor reads as its event.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use leasehold_protect::editors::Editor;
use leasehold_protect::hook::{self, Event, Kind};
use serde_json::Value;

/// A line for each payload: `EDITOR/SCENARIO NAME => EVENT`.
const EXPECTED: &str = include_str!("payloads.txt");

fn describe(event: &Event) -> String {
    let kind = match &event.kind {
        Kind::Edit(paths) => format!("will edit {}", paths.join(" ")),
        Kind::Edited(paths) => format!("edited {}", paths.join(" ")),
        Kind::ToolCall {
            tool, arguments, ..
        } => format!("will call {tool} {}", arguments["paths"]),
        Kind::Shell(command) => format!("will run {}", command.text),
        Kind::Work(command) if event.follows_failure => format!("failed to run {}", command.text),
        Kind::Work(command) => format!("ran {}", command.text),
        other => format!("{other:?}"),
    };
    match &event.subagent {
        Some(subagent) => format!("{subagent}: {kind}"),
        None => kind,
    }
}

fn read_recording(editor: Editor, file: &Path) -> Vec<String> {
    let scenario = file.file_stem().unwrap().display();
    let payloads: BTreeMap<String, Value> =
        serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let mut lines = Vec::new();
    for (name, payload) in payloads {
        let place = format!("{}/{scenario} {name}", editor.name);
        let event = hook::read(editor, payload.to_string().as_bytes()).expect(&place);
        assert_eq!(event.editor, editor, "{place}");
        assert_eq!(event.cwd.as_deref(), Some(Path::new("/shop")), "{place}");
        let conversation = event.conversation.as_deref();
        assert_eq!(conversation, Some("the-conversation"), "{place}");
        lines.push(format!("{place} => {}", describe(&event)));
    }
    lines
}

#[test]
fn every_recorded_payload_reads_as_its_event() {
    let recordings = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/payloads");
    let mut lines = Vec::new();
    for folder in fs::read_dir(recordings).unwrap().map(Result::unwrap) {
        let editor = folder.file_name().to_str().unwrap().parse().unwrap();
        for file in fs::read_dir(folder.path()).unwrap().map(Result::unwrap) {
            lines.extend(read_recording(editor, &file.path()));
        }
    }
    for expected in EXPECTED.lines() {
        let found = lines.iter().position(|line| line == expected);
        lines.remove(found.unwrap_or_else(|| panic!("no `{expected}` in {lines:#?}")));
    }
    assert!(lines.is_empty(), "payloads.txt lacks {lines:#?}");
}
