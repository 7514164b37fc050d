//! Exports are complete, end, and import.

use leasehold_api::wire::{Backup, BackupRow, ClientFrame, ExportPage};
use serde_json::{Value, json};

use crate::harness::*;

pub fn step(server: &mut Server, step: Backup) -> Value {
    let line = server.line("root", None, false);
    server.frame(&line, ClientFrame::Backup { id: 0, step });
    server.result(0)
}

fn page(server: &mut Server, after: Option<BackupRow>, resume: Option<String>) -> ExportPage {
    let live = true;
    let page = step(
        server,
        Backup::Export {
            live,
            after,
            resume,
        },
    );
    assert_eq!(page["status"], "ok", "{page}");
    serde_json::from_value(page).unwrap()
}

/// `meanwhile` runs after each page.
pub fn export(
    server: &mut Server,
    mut meanwhile: impl FnMut(&mut Server, &[BackupRow]),
) -> Vec<BackupRow> {
    let (mut rows, mut resume) = (Vec::new(), Some(String::new()));
    for _ in 0..20 {
        let page = page(server, None, resume);
        if page.rows.is_empty() {
            return rows;
        }
        meanwhile(server, &page.rows);
        rows.extend(page.rows);
        resume = page.next;
    }
    panic!("the export does not end");
}

/// Release 0.1 names its place by three cells, and leaves out long ones.
fn export_as_released(server: &mut Server) -> Vec<BackupRow> {
    let short = |cell: &Value| match cell {
        Value::String(text) if text.len() > 1_024 => Value::Null,
        _ => cell.clone(),
    };
    let mut rows: Vec<BackupRow> = Vec::new();
    loop {
        let key =
            |(table, cells): &BackupRow| (table.clone(), cells.iter().take(3).map(short).collect());
        let page = page(server, rows.last().map(key), None);
        if page.rows.is_empty() {
            return rows;
        }
        rows.extend(page.rows);
    }
}

/// Each step is sent twice, as it may be.
pub fn import(rows: Vec<BackupRow>) -> Server {
    let mut copy = Server::new();
    for next in [
        Backup::Begin { format: 1 },
        Backup::Rows(rows.clone()),
        Backup::Rows(rows),
        Backup::Finish {},
    ] {
        assert_eq!(step(&mut copy, next)["status"], "ok");
    }
    copy
}

fn count(rows: &[BackupRow], table: &str) -> usize {
    rows.iter().filter(|(name, _)| name == table).count()
}

#[test]
fn no_change_is_lost_wherever_a_page_ends() {
    for first_files in [199, 200] {
        let mut server = Server::new();
        server.hold("ann", "a.rs", 60);
        let mut record = |path: String, states: &[&str]| {
            for state in states {
                let change = json!({"path": path, "checkout": "c", "branch": "b", "blob": "b".repeat(40), "commit": (*state == "committed").then(|| "a".repeat(40))});
                let frame = json!({"protect": {"id": 0, "request": {"report": {"agent": "ann", "changes": [change], "watched": []}}}});
                let line = server.line("team", None, false);
                server.frame(&line, serde_json::from_value(frame).unwrap());
            }
        };
        numbered("a", first_files - 3)
            .into_iter()
            .for_each(|path| record(path, &["open"]));
        record(format!("b/{}", "long/".repeat(300) + "x"), &["open"]);
        numbered("c", 52)
            .into_iter()
            .for_each(|path| record(path, &["committed", "open"]));
        let stored = server.rows_in("changes") as usize;
        assert_eq!(stored, first_files + 102);
        assert_eq!(count(&export(&mut server, |_, _| {}), "changes"), stored);
        assert_eq!(count(&export_as_released(&mut server), "changes"), stored);
    }
}

#[test]
fn an_export_ends_and_has_every_record_although_writes_outrun_it() {
    let mut server = Server::new();
    let write = |server: &mut Server, table: &str| {
        for number in 0..210 {
            match table {
                "history" => server.hold("ann", format!("{}/{number}", server.now), 60),
                "records" => server.ok(
                    "ann",
                    "memory_write",
                    json!({"title": number, "body": server.now}),
                ),
                _ => return,
            };
        }
        server.now += 1;
    };
    write(&mut server, "history");
    write(&mut server, "records");
    let rows = export(&mut server, |server, page| write(server, &page[0].0));
    assert_eq!(count(&rows, "history"), 210);
    assert_eq!(import(rows).call("status", json!({}))["memory"], 210);
}

#[test]
fn a_backup_of_the_release_imports_and_comes_out_as_it_went_in() {
    let file = include_str!("../../../../tests/fixtures/release-0.1/recorded/backup.jsonl");
    let rows: Vec<BackupRow> = file
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect();
    assert_eq!(rows.len(), 10);
    let mut server = import(rows.clone());
    assert_eq!(page(&mut server, None, None).format, 1);
    assert_eq!(export_as_released(&mut server), rows);
}
