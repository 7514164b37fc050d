//! What the board adds to a claim and to a wake, in statements and in SQLite's own steps.

use std::cell::RefCell;

use leasehold_api::wire::{Call, ClientFrame};
use leasehold_service::sql::{Param, Row, Sql};
use leasehold_service::{Host, Input, Line, Result};
use leasehold_sql::Sqlite;
use serde_json::{Value, json};

use super::*;

/// Notes each of the board's statements, and the steps that it took.
struct Meter<'a>(&'a Sqlite, RefCell<Vec<(&'static str, u64)>>);

impl Sql for Meter<'_> {
    fn query(&self, statement: &'static str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        let before = self.0.steps(statement);
        let rows = self.0.query(statement, params)?;
        let tables = ["records", "keys", "words", "open_tasks", "readers"];
        if statement
            .split([' ', '\n'])
            .any(|word| tables.contains(&word))
        {
            self.1
                .borrow_mut()
                .push((statement, self.0.steps(statement) - before));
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
        false
    }
}

/// How many statements of the board's a call runs, and their steps in all.
fn measure(server: &mut Server, tool: &str, args: Value) -> (usize, u64) {
    let line = server.line("team", None, false);
    let frame = ClientFrame::Call(Call {
        tool: tool.into(),
        args: serde_json::from_value(args).unwrap(),
        ..Call::default()
    });
    let meter = Meter(&server.host.sqlite, RefCell::default());
    server
        .project
        .handle(&meter, server.now, vec![Input::Frame { line, frame }])
        .unwrap();
    let statements = meter.1.into_inner();
    (
        statements.len(),
        statements.iter().map(|(_, steps)| steps).sum(),
    )
}

fn fill(server: &mut Server, numbers: std::ops::Range<usize>) {
    for number in numbers {
        let paths = json!([format!("src/m{}/f{number}.rs", number % 2), "hot"]);
        server.ok(
            "ann",
            "memory_write",
            json!({"title": number, "body": "b", "paths": paths}),
        );
        server.ok(
            "ann",
            "notice_publish",
            json!({"kind": "moved", "summary": "s", "affected_paths": paths}),
        );
        server.task(json!({"title": "t", "paths": paths}));
        server.tell("ann", "busy", "m");
    }
}

#[test]
fn an_empty_board_adds_no_statement() {
    let mut server = Server::new();
    server.hold("ann", ["held.rs"], 60);
    for (tool, paths) in [("claim", "a.rs"), ("release", "a.rs"), ("claim", "held.rs")] {
        assert_eq!(
            measure(&mut server, tool, json!({"agent": "bob", "paths": [paths]})),
            (0, 0)
        );
    }
}

#[test]
fn a_claim_a_pull_and_a_wake_cost_the_same_however_full_the_board_is() {
    let mut server = Server::new();
    let mut costs = Vec::new();
    server.inbox("busy");
    for numbers in [0..250, 250..1_000] {
        let agent = format!("agent{}", numbers.end);
        fill(&mut server, numbers);
        server.sleep(1);
        server.project.unload();
        assert_eq!(measure(&mut server, "claims_list", json!({})), (0, 0));
        let mut cost = Vec::new();
        for (who, path) in [
            (&*agent, "src"),
            (&agent, "hot/a.rs"),
            (&agent, "src/m1/f1.rs"),
            (&agent, "docs/a.md"),
            ("busy", "x"),
        ] {
            cost.push(measure(
                &mut server,
                "claim",
                json!({"agent": who, "paths": [path]}),
            ));
            server.by(who, "release", json!({"inbox": false}));
        }
        assert_eq!([cost[1].0, cost[3].0], [3, 1], "{cost:?}");
        cost.push(measure(
            &mut server,
            "task_pull",
            json!({"agent": "puller", "orphan_secs": 0}),
        ));
        let task = server.call("task_list", json!({"limit": 1}))["tasks"][0]["id"].clone();
        server.ok(
            "puller",
            "task_update",
            json!({"task_id": task, "status": "done"}),
        );
        costs.push(cost);
    }
    for (small, large) in costs[0].iter().zip(&costs[1]) {
        assert!(
            large.0 <= small.0 && large.1 <= small.1 + small.1 / 10,
            "{costs:?}"
        );
    }
}

#[test]
fn a_brief_writes_one_row_for_all_its_notices() {
    let mut server = Server::new();
    fill(&mut server, 0..6);
    let mut written = |path: &str| {
        server.sleep(1);
        let before = server.rows_changed();
        server.hold("bob", [path], 60);
        server.rows_changed() - before
    };
    written("first");
    let plain = written("docs");
    assert_eq!(written("hot"), plain + 1);
}
