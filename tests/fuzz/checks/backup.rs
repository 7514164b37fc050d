//! The rows of a backup, separated by `|`. A project that takes them serves calls, and moves on.

use leasehold_api::json;
use leasehold_api::wire::{Backup, BackupRow};
use serde_json::{Value, json};

use super::object::Object;

/// A body may be written as JSON, so that a fuzzer need not keep its escapes right.
fn row(text: &[u8]) -> Option<BackupRow> {
    let (table, mut cells): BackupRow = json::read(text, json::CALL).ok()?;
    if let Some(body @ Value::Object(_)) = cells.last_mut() {
        *body = body.to_string().into();
    }
    Some((table, cells))
}

pub fn check(input: &[u8]) {
    let project = Object::new("fuzz");
    assert!(project.step(Backup::Begin { format: 1 }).is_ok());
    for row in input.split(|byte| *byte == b'|').filter_map(row) {
        project.step(Backup::Rows(vec![row]));
    }
    if !project.step(Backup::Finish {}).is_ok() {
        return;
    }
    for (tool, args) in [
        ("claim", json!({"agent": "ana", "paths": ["src", "ui"]})),
        ("task_pull", json!({"agent": "ana"})),
        (
            "memory_write",
            json!({"agent": "ana", "title": "Rounding", "body": "b"}),
        ),
        (
            "contract_publish",
            json!({"agent": "ana", "name": "Cart", "kind": "type", "shape": 1}),
        ),
        ("claims_log", json!({})),
        ("bridge_overview", json!({})),
    ] {
        project.call(tool, args);
    }
    let rows = project.export();
    let copy = Object::new("fuzz");
    for step in [
        Backup::Begin { format: 1 },
        Backup::Rows(rows),
        Backup::Finish {},
    ] {
        let outcome = copy.step(step);
        assert!(outcome.is_ok(), "an export is refused: {outcome:?}");
    }
}
