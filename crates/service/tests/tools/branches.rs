//! The exchange between checkouts, and the conflicts that the server lists from it.

use std::cell::Cell;

use leasehold_api::conflicts::{
    BranchState, Exchange, Exchanged, FileChange, Finding, Findings, Hunk, OtherCheckout, Summary,
    limits,
};
use leasehold_api::key::Role;
use leasehold_api::protection::Request;
use leasehold_api::wire::{Backup, Call, ClientFrame, FLEET, ServerFrame};
use leasehold_service::sql::{self, Param, Row, Sql};
use leasehold_service::{Host, Input, Line, Output, Result};
use leasehold_sql::Sqlite;
use serde_json::{Value, json};

use crate::harness::{Server, assert_has, column, numbered, prose};

/// The work of `agent` on a branch of its own name. `edit` tells one content from another.
fn state(agent: &str, paths: &[impl AsRef<str>], edit: u32) -> BranchState {
    let file = |path: &str| FileChange {
        path: path.to_owned(),
        old: Some("0".repeat(40)),
        new: Some(format!("{edit:040x}")),
        hunks: vec![Hunk::default()],
        ..FileChange::default()
    };
    BranchState {
        agent: agent.to_owned(),
        branch: format!("{agent}-work"),
        base_branch: "origin/main".to_owned(),
        summary: Summary {
            files: paths.iter().map(|path| file(path.as_ref())).collect(),
            ..Summary::default()
        },
        ..BranchState::default()
    }
}

/// A checkout has its agent's name as its id.
fn report(state: &BranchState) -> Exchange {
    Exchange {
        state: Some(state.clone()),
        ..read(&state.agent)
    }
}

fn read(checkout: &str) -> Exchange {
    Exchange {
        checkout: checkout.to_owned(),
        ..Exchange::default()
    }
}

fn finding(own: &BranchState, other: Option<&BranchState>, path: &str, kind: &str) -> Finding {
    let other = other.map(|state| OtherCheckout {
        checkout: state.agent.clone(),
        state: state.clone(),
        ..OtherCheckout::default()
    });
    Finding::new(&own.summary, other.as_ref(), path, kind, vec![(3, 5)])
}

fn found(own: &BranchState, rows: Vec<Finding>) -> Exchange {
    let is_cut = false;
    Exchange {
        findings: Some(Findings { rows, is_cut }),
        ..report(own)
    }
}

fn frame(request: Exchange) -> ClientFrame {
    let request = Box::new(Request::Branch(Box::new(request)));
    ClientFrame::Protect { id: 0, request }
}

fn send(server: &mut Server, key: &str, frame: ClientFrame) -> Value {
    let mut line = server.line(key, None, false);
    if key == "viewer" {
        line.key.role = Role::Viewer;
    }
    server.frame(&line, frame);
    server.result(0)
}

#[track_caller]
fn exchange(server: &mut Server, key: &str, request: Exchange) -> Exchanged {
    let result = send(server, key, frame(request));
    assert_eq!(result["status"], "ok", "{result}");
    serde_json::from_value(result).unwrap()
}

fn knowing(checkout: &str, reply: &Exchanged) -> Exchange {
    let version = |other: &OtherCheckout| (other.checkout.clone(), other.version.clone());
    Exchange {
        known: reply.changed.iter().map(version).collect(),
        ..read(checkout)
    }
}

fn list(server: &mut Server) -> Value {
    server.call("conflicts_list", json!({}))
}

/// A watched host that counts the bytes which are read from storage.
struct Meter<'a>(&'a Sqlite, Cell<usize>);

impl Sql for Meter<'_> {
    fn query(&self, statement: &'static str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        let rows = self.0.query(statement, params)?;
        for cell in rows.iter().flat_map(|row| &row.0) {
            if let sql::Cell::Text(text) = cell {
                self.1.set(self.1.get() + text.len());
            }
        }
        Ok(rows)
    }

    fn transaction(&self, body: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.0.transaction(body)
    }
}

impl Host for Meter<'_> {
    fn sql(&self) -> &dyn Sql {
        self
    }

    fn lines(&self) -> Vec<Line> {
        Vec::new()
    }

    fn is_watched(&self) -> bool {
        true
    }
}

/// Runs the frames as one batch, and also gives the bytes that it read.
fn batch(server: &mut Server, frames: Vec<ClientFrame>) -> (Output, usize) {
    let line = server.line("team", None, true);
    let input = |frame| Input::Frame {
        line: line.clone(),
        frame,
    };
    let meter = Meter(&server.host.sqlite, Cell::new(0));
    let inputs = frames.into_iter().map(input).collect();
    let output = server.project.handle(&meter, server.now, inputs).unwrap();
    (output, meter.1.get())
}

#[test]
fn a_state_is_passed_on_once_for_each_change_and_outlasts_a_restart() {
    let mut server = Server::new();
    let ana = state("ana", &["a.rs"], 1);
    let first = exchange(&mut server, "team", report(&ana));
    assert!(first.has_state && first.live.is_empty());
    let heard = exchange(&mut server, "other", read("ben"));
    assert!(!heard.has_state);
    assert_eq!(heard.changed[0].state, ana);
    assert_eq!(heard.changed[0].key_name, "team");

    server.restart();
    let rows = vec![finding(&ana, None, "a.rs", "content")];
    exchange(&mut server, "team", found(&ana, rows));
    let again = exchange(&mut server, "other", knowing("ben", &heard));
    assert_eq!((again.live, again.changed), (vec!["ana".into()], vec![]));

    let edited = state("ana", &["a.rs"], 2);
    exchange(&mut server, "team", report(&edited));
    let again = exchange(&mut server, "other", knowing("ben", &heard));
    assert_eq!(again.changed[0].state, edited);
}

#[test]
fn an_unchanged_report_writes_nothing_until_it_must_keep_its_checkout_live() {
    let mut server = Server::new();
    let ana = state("ana", &["a.rs"], 1);
    let request = found(&ana, vec![finding(&ana, None, "a.rs", "content")]);
    let (output, _) = batch(&mut server, vec![frame(request.clone())]);
    assert_eq!(output.events, [ServerFrame::BranchesChanged {}]);
    let written = server.rows_changed();
    server.sleep(limits::RENEW_MS / 1_000 - 1);
    let (output, _) = batch(&mut server, vec![frame(request.clone())]);
    assert_eq!((server.rows_changed(), output.events), (written, vec![]));

    server.sleep(1);
    exchange(&mut server, "team", read("ana"));
    assert_eq!(server.rows_changed(), written);
    exchange(&mut server, "team", request);
    assert_eq!(server.rows_changed(), written + 1);
    server.sleep(limits::LIVE_MS / 1_000 - 1);
    assert_has(&list(&mut server), json!({"conflicts": [{}]}));
    server.sleep(1);
    let rows = ["checkouts", "checkout_parts"].map(|table| server.rows_in(table));
    assert_eq!(rows, [0, 0]);
    assert_has(&list(&mut server), json!({"conflicts": []}));
    assert!(!exchange(&mut server, "team", read("ana")).has_state);
}

#[test]
fn an_exchange_reads_only_the_states_that_it_sends() {
    let mut server = Server::new();
    for name in numbered("other", 20) {
        let other = state(&name, &numbered("f", 50), 1);
        exchange(&mut server, "team", report(&other));
    }
    let heard = exchange(&mut server, "team", read("ana"));
    assert_eq!(heard.changed.len(), 20);
    let edit = Exchange {
        state: Some(state("ana", &["a.rs"], 1)),
        ..knowing("ana", &heard)
    };
    assert_eq!(batch(&mut server, vec![frame(edit.clone())]).1, 0);
    let changed = state("other7.rs", &["b.rs"], 2);
    exchange(&mut server, "team", report(&changed));
    let bytes = json!(changed).to_string().len();
    assert_eq!(batch(&mut server, vec![frame(edit)]).1, bytes);
}

#[test]
fn a_key_cannot_overwrite_or_forget_anothers_checkout() {
    let mut server = Server::new();
    let ana = state("ana", &["a.rs"], 1);
    exchange(&mut server, "team", report(&ana));
    let gone = || Exchange {
        gone: vec!["ana".to_owned()],
        ..Exchange::default()
    };
    let written = server.rows_changed();
    let forged = found(&state("ana", &["b.rs"], 2), Vec::new());
    let findings_alone = Exchange {
        state: None,
        ..forged.clone()
    };
    for request in [forged, findings_alone] {
        let reply = exchange(&mut server, "other", request);
        assert!(!reply.has_state);
        assert!(reply.refused.unwrap().contains("72 hours"));
    }
    assert_eq!(exchange(&mut server, "other", gone()).live, ["ana"]);
    for (key, request) in [
        ("viewer", gone()),
        ("viewer", report(&ana)),
        ("relay", read("")),
    ] {
        assert_eq!(send(&mut server, key, frame(request))["status"], "denied");
    }
    assert_eq!(exchange(&mut server, "viewer", read("")).live, ["ana"]);
    assert_eq!(server.rows_changed(), written);

    for key in ["team", "root"] {
        exchange(&mut server, "team", report(&ana));
        assert!(exchange(&mut server, key, gone()).live.is_empty());
    }
    let in_fleet = send(&mut Server::named(FLEET), "team", frame(report(&ana)));
    assert_eq!(in_fleet["status"], "denied");
}

#[test]
fn a_malformed_report_or_findings_without_a_state_store_nothing() {
    let mut server = Server::new();
    list(&mut server);
    let written = server.rows_changed();
    let outside = frame(report(&state("ana", &["../a.rs"], 1)));
    let refusal = json!({"status": "invalid", "field": "state"});
    assert_has(&send(&mut server, "team", outside), refusal);
    let findings_alone = Exchange {
        findings: Some(Findings::default()),
        ..read("ana")
    };
    let reply = exchange(&mut server, "team", findings_alone);
    assert_eq!(reply, Exchanged::default());
    assert_eq!(server.rows_changed(), written);
}

#[test]
fn a_full_project_takes_a_new_checkout_only_in_place_of_a_silent_one() {
    let mut server = Server::new();
    for name in numbered("c", limits::CHECKOUTS) {
        exchange(&mut server, "team", report(&state(&name, &["a.rs"], 1)));
        server.sleep(1);
    }
    let late = report(&state("late", &["a.rs"], 1));
    let reply = exchange(&mut server, "team", late.clone());
    assert!(reply.refused.unwrap().contains("100 live checkouts"));
    assert_eq!((reply.has_state, reply.changed.len()), (false, 100));
    server.sleep(limits::IDLE_MS / 1_000);
    exchange(&mut server, "team", report(&state("c0.rs", &["a.rs"], 1)));
    let reply = exchange(&mut server, "team", late);
    assert_eq!((reply.has_state, reply.live.len()), (true, 99));
    assert!(!reply.live.contains(&"c1.rs".to_owned()));
}

#[test]
fn large_states_are_cut_and_paged_and_a_batch_holds_only_so_many() {
    let mut server = Server::new();
    let paths = numbered("f", limits::FILES + 1);
    for name in ["ana", "ben"] {
        exchange(&mut server, "team", report(&state(name, &paths, 1)));
    }
    let first = exchange(&mut server, "team", read("cy"));
    let summary = &first.changed[0].state.summary;
    assert_eq!((summary.files.len(), summary.is_cut), (limits::FILES, true));
    assert_eq!((first.changed.len(), first.more), (1, true));
    let second = exchange(&mut server, "team", knowing("cy", &first));
    assert_eq!((&*second.changed[0].checkout, second.more), ("ben", false));
    assert_has(&list(&mut server), json!({"truncated": true}));

    let (output, bytes) = batch(&mut server, vec![frame(read("ben")); 40]);
    assert!(bytes < limits::BATCH_BYTES + limits::PAGE_BYTES, "{bytes}");
    let last = json!({"result": {"result": {"more": true, "changed": []}}});
    assert_has(&json!(output.frames[39].1), last);
    assert_eq!(exchange(&mut server, "team", read("ben")).changed.len(), 1);
}

#[test]
fn a_finding_is_listed_once_and_only_while_both_files_are_as_they_were() {
    let mut server = Server::new();
    assert!(
        list(&mut server)["note"]
            .to_string()
            .contains("No checkout")
    );
    let paths = ["a.rs", "b.rs", "c.rs"];
    let [ana, ben, cy] = [("ana", 1), ("ben", 2), ("cy", 3)].map(|(who, n)| state(who, &paths, n));
    exchange(&mut server, "team", report(&cy));
    let rows = vec![
        finding(&ana, Some(&ben), "a.rs", "content"),
        finding(&ana, Some(&cy), "a.rs", "content"),
        finding(&ana, Some(&ben), "b.rs", "clean"),
        finding(&ana, None, "c.rs", "content"),
    ];
    exchange(&mut server, "team", found(&ana, rows));
    server.sleep(1);
    let rows = vec![
        finding(&ben, Some(&ana), "a.rs", "content"),
        finding(&ben, Some(&ana), "b.rs", "unknown"),
    ];
    exchange(&mut server, "other", found(&ben, rows));
    server.restart();
    let listed = list(&mut server);
    let expected = json!({
        "conflicts": [
            {"path": "a.rs", "agent": "ana", "side": {"agent": "ben"}, "lines": [[3, 5]]},
            {"path": "a.rs", "agent": "cy", "branch": "cy-work", "side": {"agent": "ana"}},
            {"path": "c.rs", "agent": "", "branch": "origin/main", "checkout": null},
        ],
        "overlaps": [{"path": "b.rs", "agent": "ben"}],
        "branches": [{"agent": "ben", "key_name": "other", "files": 3}, {}, {}],
        "hot_files": [{"path": "a.rs", "pairs": 2}, {"path": "c.rs", "pairs": 1}],
        "note": null,
    });
    assert_has(&listed, expected);
    let line = "- a.rs lines 3-5 (content): ben on branch ben-work and ana on branch ana-work";
    assert!(prose("conflicts_list", &listed).contains(line));
    let with_diff = server.call("conflicts_list", json!({"diff": true}));
    assert!(with_diff["note"].to_string().contains("passed over `diff`"));

    let mut edited = ben.clone();
    edited.summary.files[0].new = Some("9".repeat(40));
    exchange(&mut server, "other", report(&edited));
    let expected = json!({"conflicts": [{"agent": "cy"}, {"agent": ""}], "overlaps": [{}]});
    assert_has(&list(&mut server), expected);
    let gone = Exchange {
        gone: vec!["cy".to_owned()],
        ..Exchange::default()
    };
    exchange(&mut server, "team", gone);
    assert_has(&list(&mut server), json!({"conflicts": [{"path": "c.rs"}]}));
}

#[test]
fn a_pair_with_many_conflicts_hides_no_other_and_a_batch_reads_the_findings_once() {
    let mut server = Server::new();
    let paths = numbered("src/f", limits::FINDINGS + 1);
    let [ana, zed] = [state("ana", &paths, 1), state("zed", &["z.rs"], 1)];
    let rows = paths
        .iter()
        .map(|path| finding(&ana, None, path, "content"));
    exchange(&mut server, "team", found(&ana, rows.collect()));
    let rows = vec![finding(&zed, None, "z.rs", "content")];
    exchange(&mut server, "team", found(&zed, rows));
    let listed = list(&mut server);
    let shown = column(&listed["conflicts"], "path");
    let shown = shown.as_array().unwrap();
    assert!(shown.contains(&json!("z.rs")));
    let more = limits::FINDINGS + 1 - shown.len();
    assert_has(&listed, json!({"conflicts_more": more, "truncated": true}));

    let call = ClientFrame::Call(Call {
        tool: "conflicts_list".to_owned(),
        ..Call::default()
    });
    let heard = exchange(&mut server, "team", read("zed"));
    let edit = |edit| {
        frame(Exchange {
            state: Some(state("zed", &["z.rs"], edit)),
            ..knowing("zed", &heard)
        })
    };
    batch(&mut server, vec![edit(2)]);
    let (_, once) = batch(&mut server, vec![call.clone(), edit(3)]);
    let (_, twice) = batch(&mut server, vec![call.clone(), edit(3), edit(4), call]);
    assert!(once > 0 && twice < once * 3 / 2, "{once} {twice}");
}

#[test]
fn checkouts_stay_out_of_a_backup_and_an_import_clears_them() {
    let mut server = Server::new();
    exchange(&mut server, "team", report(&state("ana", &["a.rs"], 1)));
    let mut backup = |step| send(&mut server, "root", ClientFrame::Backup { id: 0, step });
    let (live, after) = (true, None);
    let page = backup(Backup::Export {
        live,
        after,
        resume: None,
    });
    assert_has(&page, json!({"format": 1, "rows": []}));
    backup(Backup::Begin { format: 1 });
    assert_eq!(backup(Backup::Finish {})["status"], "ok");
    assert!(!exchange(&mut server, "team", read("ana")).has_state);
}
