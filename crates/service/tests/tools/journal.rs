//! The journal and the packed rows: what they save, and that nothing can tell them from plain rows.

use leasehold_api::limits::HISTORY_ENTRIES;
use leasehold_api::wire::{Backup, BackupRow, ClientFrame};
use leasehold_service::{Error, Input};
use serde_json::{Value, json};

use crate::harness::{Server, column};

/// A request id as a client makes it, whose clock is this much behind.
fn timed_id(server: &Server, behind_ms: u64, number: usize) -> String {
    format!("{:011x}{number:016x}", server.now - behind_ms)
}

fn claim(server: &mut Server, number: usize, id: &str) -> Value {
    let args = json!({"agent": "ann", "paths": [format!("{number}.rs")], "ttl_secs": 3_600, "request_id": id});
    server.call("claim", args)
}

/// Claims with every kind of id, and returns each id with its fence.
fn claim_many(server: &mut Server, count: usize) -> Vec<(String, Value)> {
    let one = |number| {
        // Some share a millisecond, and fill a page with it.
        server.now += if (100..350).contains(&number) { 0 } else { 20 };
        let id = match number % 8 {
            0 => format!("plain é\"{number}"),
            1 => timed_id(server, 3_000, number),
            2 => timed_id(server, 100_000, number),
            _ => timed_id(server, 0, number),
        };
        let fence = claim(server, number, &id)["fence"].take();
        assert!(fence.is_u64());
        (id, fence)
    };
    (0..count).map(one).collect()
}

fn assert_replayed(server: &mut Server, made: &[(String, Value)]) {
    for (number, (id, fence)) in made.iter().enumerate() {
        let again = claim(server, number, id);
        assert_eq!(again["fence"], *fence, "{id}");
        assert_eq!(again["new_paths"], json!([format!("{number}.rs")]), "{id}");
    }
}

fn logged(server: &mut Server) -> Vec<Value> {
    let (mut seqs, mut before) = (Vec::new(), Value::Null);
    loop {
        let page = server.call("claims_log", json!({"limit": 37, "before": before}));
        seqs.extend_from_slice(column(&page["entries"], "seq").as_array().unwrap());
        before = page["next_before"].clone();
        if before.is_null() {
            return seqs;
        }
    }
}

fn backup(server: &mut Server, step: Backup) -> Value {
    let line = server.line("root", None, false);
    server.frame(&line, ClientFrame::Backup { id: 0, step });
    let result = server.result(0);
    assert_eq!(result["status"], "ok", "{result}");
    result
}

#[test]
fn every_outcome_and_entry_is_found_wherever_it_is_kept() {
    let mut server = Server::new();
    let made = claim_many(&mut server, 500);
    assert!(server.rows_in("packed_requests") > 2 && server.rows_in("history") < 20);
    let all = Vec::from_iter((1..=500).rev().map(Value::from));
    let before = server.rows_changed();
    assert_eq!(logged(&mut server), all);
    assert_eq!(server.rows_changed(), before);
    server.restart();
    assert_replayed(&mut server, &made);
    assert_eq!(logged(&mut server), all);
    // After ten minutes a key is new again, and its claim only renews.
    server.sleep(600);
    for (number, (id, _)) in made.iter().enumerate().step_by(7) {
        assert_eq!(claim(&mut server, number, id)["new_paths"], json!([]));
    }
}

#[test]
fn a_move_carries_a_row_for_each_record() {
    let mut server = Server::new();
    let made = claim_many(&mut server, 500);
    backup(&mut server, Backup::Freeze {});
    let mut copy = Server::new();
    copy.now = server.now;
    backup(&mut copy, Backup::Begin { format: 1 });
    let mut rows: Vec<BackupRow> = Vec::new();
    loop {
        let after = rows.last().cloned();
        let mut page = backup(
            &mut server,
            Backup::Export {
                live: true,
                after,
                resume: None,
            },
        );
        let page: Vec<BackupRow> = serde_json::from_value(page["rows"].take()).unwrap();
        if page.is_empty() {
            break;
        }
        rows.extend(page.clone());
        backup(&mut copy, Backup::Rows(page));
    }
    for table in ["history", "leases", "requests"] {
        assert_eq!(rows.iter().filter(|(name, _)| name == table).count(), 500);
    }
    assert_eq!(backup(&mut copy, Backup::Finish {})["leases"], 500);
    assert_replayed(&mut copy, &made);
    assert_eq!(logged(&mut copy).len(), 500);
}

#[test]
fn a_damaged_journal_stops_the_project_rather_than_freeing_its_paths() {
    for damage in [
        "UPDATE journal SET body = 'L1' WHERE slot = 1",
        "DELETE FROM journal WHERE slot = 1",
    ] {
        let mut server = Server::new();
        claim_many(&mut server, 3);
        server.host.sqlite.0.execute(damage, []).unwrap();
        server.restart();
        let result = (server.project).handle(&server.host, server.now, vec![Input::Alarm]);
        assert!(matches!(result, Err(Error::UnreadableLease)), "{result:?}");
    }
}

/// Every call is a batch of its own, which is the dearest way to be busy.
#[test]
fn a_busy_call_changes_little_more_than_one_row_and_storage_stays_level() {
    let mut server = Server::new();
    let line = server.connect("one");
    let run = |server: &mut Server, rounds: u64| {
        let before = server.rows_changed();
        for round in 0..rounds {
            let path = format!("{}.rs", server.now);
            if round % 5 == 0 {
                server.hold("bob", format!("left/{path}"), 1);
            }
            for tool in ["claim", "release"] {
                server.sleep(1);
                let args =
                    json!({"agent": "ann", "paths": [path], "request_id": timed_id(server, 0, 0)});
                assert_eq!(server.call_on(&line, tool, args)["status"], "ok");
            }
        }
        server.rows_changed() - before
    };
    let bytes = |server: &Server| -> u64 {
        let used = "SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        (server.host.sqlite.0.query_row(used, [], |row| row.get(0))).unwrap()
    };
    // Until the history is full, nothing is pruned from it.
    run(&mut server, HISTORY_ENTRIES / 2);
    let (full, lapses) = (bytes(&server), server.rows_in("lapses"));
    // A lapse is four more rows: written, told and pruned, in the batch of its alarm.
    let (calls, changed) = (2_200, run(&mut server, 1_000) - 4 * 200);
    assert!(changed * 10 <= calls * 12, "{changed} rows");
    assert!(
        bytes(&server) <= full + full / 50,
        "{full} grew to {}",
        bytes(&server)
    );
    assert!(server.rows_in("lapses") <= lapses + 10);
}
