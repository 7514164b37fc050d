//! Stored rows that cannot be read.

use leasehold_api::devices::Success;
use leasehold_api::wire::{Backup, Call, ClientFrame};
use leasehold_service::{Error, Input};
use serde_json::{Value, json};

use crate::backups::{export, import, step};
use crate::fleet::Site;
use crate::harness::*;

fn damage(server: &mut Server, statement: &str) {
    if !statement.contains("journal") {
        server.checkpoint();
    }
    let changed = server.host.sqlite.0.execute(statement, []).unwrap();
    assert!(changed > 0, "{statement}");
    server.project.unload();
}

fn try_call(server: &mut Server, tool: &str, args: Value) -> Result<(), Error> {
    let line = server.line("team", None, false);
    let frame = ClientFrame::Call(Call {
        tool: tool.to_owned(),
        args: serde_json::from_value(args).unwrap(),
        ..Call::default()
    });
    let inputs = vec![Input::Frame { line, frame }];
    let handled = server.project.handle(&server.host, server.now, inputs);
    server.host.lines.pop();
    handled.map(drop)
}

/// It has a row in each table, and Ann holds `held.rs`.
fn busy_project() -> Server {
    let mut server = Server::new();
    server.hold("cy", "lapsed.rs", 5);
    server.sleep(6);
    server.connect("one");
    server.ok(
        "ann",
        "claim",
        json!({"paths": ["held.rs"], "request_id": "r"}),
    );
    server.begin(
        "bob",
        "claim",
        json!({"paths": ["held.rs"], "wait_secs": 60}),
    );
    server.begin("dee", "message_list", json!({"wait_secs": 60}));
    server.task(json!({"title": "first"}));
    server.task(json!({"title": "second"}));
    server.ok(
        "ann",
        "memory_write",
        json!({"title": "Money", "body": "cents", "paths": ["src"]}),
    );
    server.tell("bob", "ann", "hello");
    server.inbox("ann");
    server
}

fn calls() -> [(&'static str, Value); 5] {
    [
        (
            "claim",
            json!({"agent": "ann", "paths": ["held.rs"], "request_id": "r"}),
        ),
        ("claim", json!({"agent": "cy", "paths": ["src"]})),
        ("claims_log", json!({})),
        ("task_list", json!({})),
        ("memory_search", json!({"query": "cents"})),
    ]
}

#[test]
fn an_unreadable_row_costs_at_most_one_retry_and_is_reported() {
    let tables = "history lapses requests waiters sessions board_waits readers records board";
    for (table, body) in tables
        .split(' ')
        .flat_map(|table| [(table, "{\"cut"), (table, "7")])
    {
        let mut server = busy_project();
        damage(&mut server, &format!("UPDATE {table} SET body = '{body}'"));
        let fails =
            |(tool, args): &(&str, Value)| try_call(&mut server, tool, args.clone()).is_err();
        assert!(calls().into_iter().filter(fails).count() <= 1, "{table}");
        let status = server.call("status", json!({}));
        assert!(
            prose("status", &status).contains(&format!("of `{table}`")),
            "{table}: {status}"
        );
        let refused = server.by("eve", "claim", json!({"paths": ["held.rs"]}));
        assert_eq!(refused["status"], "conflict", "{table}");
        let rows = export(&mut server, |_, _| {});
        assert!(
            rows.iter()
                .any(|(name, cells)| name == "set_aside" && cells[4] == body)
        );
        assert_eq!(
            import(rows).rows_in("set_aside"),
            server.rows_in("set_aside")
        );
        server.now += 8 * 24 * 3_600_000;
        assert_eq!(server.call("status", json!({}))["load_errors"], json!([]));
    }
}

#[test]
fn a_damaged_line_stops_the_project_only_if_it_may_be_a_lease() {
    for (change, is_stopped) in [
        (
            "UPDATE history SET earlier = replace(earlier, 'last_fence', 'x')",
            false,
        ),
        (
            "UPDATE journal SET body = replace(body, 'last_fence', 'x')",
            false,
        ),
        (
            "UPDATE journal SET body = replace(body, '\"outcome\"', '')",
            false,
        ),
        (
            "UPDATE journal SET body = replace(body, 'ttl_ms', 'x')",
            true,
        ),
        ("UPDATE journal SET body = 'cut' WHERE slot = 1", true),
        ("DELETE FROM journal WHERE slot = 1", true),
    ] {
        let mut server = busy_project();
        damage(&mut server, change);
        let fails =
            |(tool, args): &(&str, Value)| try_call(&mut server, tool, args.clone()).is_err();
        assert_eq!(
            calls().into_iter().filter(fails).count() > 1,
            is_stopped,
            "{change}"
        );
        assert_eq!(
            import(export(&mut server, |_, _| {})).call("status", json!({}))["memory"],
            1
        );
        let claim = json!({"agent": "eve", "paths": ["held.rs"]});
        if is_stopped {
            let refusal = try_call(&mut server, "claim", claim.clone());
            assert!(matches!(refusal, Err(Error::UnreadableLease)), "{change}");
            step(&mut server, Backup::Reset {});
        }
        let expected = if is_stopped { "ok" } else { "conflict" };
        assert_eq!(server.call("claim", claim)["status"], expected, "{change}");
    }
}

#[test]
fn the_board_keeps_its_other_records_and_mends_what_it_derived() {
    let mut server = busy_project();
    damage(
        &mut server,
        "UPDATE records SET body = '{}' WHERE body LIKE '%first%'",
    );
    damage(
        &mut server,
        "UPDATE records SET digest = '{', paths = '', keys = '' WHERE body LIKE '%cents%'",
    );
    // The export is the first to meet the damage.
    assert_eq!(
        import(export(&mut server, |_, _| {})).call("status", json!({}))["tasks_open"],
        1
    );
    assert_has(
        &server.call("status", json!({})),
        json!({"tasks_open": 1, "tasks_done": 0, "memory": 1}),
    );
    assert_eq!(
        server.ok("eve", "task_pull", json!({}))["task"]["title"],
        "second"
    );
    assert_eq!(
        server.ok("eve", "claim", json!({"paths": ["src"]}))["memory"][0]["title"],
        "Money"
    );
}

#[test]
fn with_an_unreadable_lease_nothing_is_granted_until_an_admin_resets() {
    let mut server = busy_project();
    let fence = server.hold("ann", "other.rs", 60)["fence"].as_u64();
    damage(
        &mut server,
        "UPDATE leases SET body = '{}' WHERE body LIKE '%held.rs%'",
    );
    let claim = json!({"agent": "eve", "paths": ["held.rs"]});
    let refusal = try_call(&mut server, "claim", claim.clone()).unwrap_err();
    assert!(refusal.to_string().contains("admin project reset"));

    let mut copy = import(export(&mut server, |_, _| {}));
    assert_eq!(copy.call("status", json!({}))["tasks_open"], 2);
    assert!(try_call(&mut server, "claim", claim.clone()).is_err());

    assert_eq!(step(&mut server, Backup::Reset {})["status"], "ok");
    assert!(server.call("claim", claim)["fence"].as_u64() > fence);
    assert_has(
        &server.call("status", json!({})),
        json!({"claims": 1, "waiting": 0, "tasks_open": 2}),
    );
    let line = server.line("team", None, false);
    let step = Backup::Reset {};
    server.frame(&line, ClientFrame::Backup { id: 0, step });
    assert_eq!(server.result(0)["status"], "denied");
}

#[test]
fn a_project_with_an_unreadable_lease_is_read_only_once_a_minute() {
    let mut server = busy_project();
    damage(&mut server, "UPDATE leases SET body = 'x' || body");
    assert!(try_call(&mut server, "status", json!({})).is_err());

    let mend = "UPDATE leases SET body = substr(body, 2)";
    server.host.sqlite.0.execute(mend, []).unwrap();
    let refusal = try_call(&mut server, "status", json!({}));
    assert!(matches!(refusal, Err(Error::UnreadableLease)));
    server.now += 60_000;
    assert!(try_call(&mut server, "status", json!({})).is_ok());
}

#[test]
fn a_job_that_the_release_stored_too_deep_ends_and_its_command_is_not_sent_again() {
    let mut site = Site::new();
    site.occupy("a", "one");
    let args = json!({"agent": "a", "device": "one", "action": "on", "request_id": "r"});
    let call = site.begin("bmahs_call", args.clone());
    assert_eq!(site.asks().len(), 1);
    let deep = "[".repeat(122) + &"]".repeat(122);
    let statement =
        format!(r#"UPDATE jobs SET body = replace(body, '"args":{{}}', '"args":{{"x":{deep}}}')"#);
    damage(&mut site.server, &statement);

    let devices = site.server.call("bmahs_devices", json!({}));
    assert!(
        prose("bmahs_devices", &devices).contains("1 unreadable row of `jobs`"),
        "{devices}"
    );
    assert_eq!(site.server.result(call)["code"], "unknown-outcome");
    assert_eq!(
        site.server.call("bmahs_call", args)["code"],
        "unknown-outcome"
    );
    assert_eq!((site.asks(), site.server.rows_in("jobs")), (Vec::new(), 0));
}

#[test]
fn a_device_stays_blocked_whatever_row_of_its_fleet_is_lost() {
    for column in [
        "holds SET body",
        "relays SET body",
        "devices SET summary",
        "devices SET operations",
    ] {
        let mut site = Site::new();
        let fence = site.occupy("a", "one");
        damage(&mut site.server, &format!("UPDATE {column} = '7'"));
        let _ = try_call(&mut site.server, "bmahs_devices", json!({}));
        site.reconnect("boot", vec![("one".to_owned(), fence)], Vec::new());
        let occupy = json!({"agent": "b", "device": "one"});
        let refused = site.server.call("bmahs_occupy", occupy.clone());
        assert_eq!(refused["code"], "occupied", "{column}: {refused}");

        assert!(!export(&mut site.server, |_, _| {}).is_empty());
        assert_eq!(step(&mut site.server, Backup::Reset {})["status"], "ok");
        site.heard();
        assert!(site.is_dropped, "the relay is not told to ask what stands");
        site.reconnect("boot", vec![("one".to_owned(), fence)], Vec::new());
        let call = site.begin("bmahs_occupy", occupy);
        site.answer_all(&Ok(Success::default()));
        assert!(site.server.result(call)["fence"].as_u64() > Some(fence));
    }
}
