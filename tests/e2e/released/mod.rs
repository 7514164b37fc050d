//! This build against what release 0.1 answered. `tests/fixtures/README.md` has the formats.

mod replay;

use replay::differences::{Allowed, compare};
use replay::{Setup, check, recorded};

use crate::support::*;

macro_rules! scripts {
    ($($script:ident),*) => {$(
        #[test]
        fn $script() {
            check(stringify!($script), &Setup::only(env!("CARGO_BIN_EXE_leasehold").as_ref()));
        }
    )*};
}

scripts!(
    admin, backup, board, cli, devices, expiring, home, leases, listing, protection, remote, setup,
    team
);

#[test]
fn every_released_tool_has_a_recorded_success_and_refusal() {
    let listing = recorded("listing");
    let tools = listing["mcp tools/list {}"]["result"]["tools"].as_object();
    let tools = tools.unwrap();
    assert_eq!(tools.len(), 43);
    let steps: Vec<_> = ["leases", "board", "team", "devices"]
        .into_iter()
        .flat_map(recorded)
        .collect();
    for tool in tools.keys() {
        let statuses: Vec<&Value> = steps
            .iter()
            .filter(|(step, _)| step.contains(&format!("tool {tool} ")))
            .map(|(_, answer)| &answer["structuredContent"]["status"])
            .collect();
        assert!(statuses.iter().any(|status| *status == "ok"), "{tool}");
        assert!(statuses.iter().any(|status| *status != "ok"), "{tool}");
    }
}

#[test]
fn only_key_order_and_listed_differences_pass() {
    let was = json!({"a": 1, "rows": [{"text": "old words here"}]});
    let count = |now: Value, list: Value| {
        let allowed: Vec<Allowed> = serde_json::from_value(list).unwrap();
        let allowed: Vec<&Allowed> = allowed.iter().collect();
        let mut now = now;
        replay::differences::remove_added(&mut now, &allowed);
        compare(&was, &now, &allowed).len()
    };
    let rows = &was["rows"];
    assert_eq!(count(json!({"rows": rows, "a": 1}), json!([])), 0);
    assert_eq!(count(json!({"rows": rows}), json!([])), 1);
    assert_eq!(count(json!({"a": "1", "rows": []}), json!([])), 2);

    let now = json!({"a": 2, "b": 0, "rows": [{"text": "new words here"}]});
    assert_eq!(count(now.clone(), json!([])), 3);
    let list = json!([
        {"steps": "", "reason": "test", "added": "^/b$"},
        {"steps": "", "reason": "test", "changed": {"at": "/a", "to": 2}},
        {"steps": "", "reason": "test", "reworded": {"from": "old words", "to": "new words"}},
    ]);
    assert_eq!(count(now, list.clone()), 0);
    assert_eq!(
        count(json!({"a": 3, "rows": [{"text": "new words"}]}), list),
        2
    );
}
