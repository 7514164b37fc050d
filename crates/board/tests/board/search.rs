//! Searching notes, and what their Markdown says.

use leasehold_sql::Sql;
use serde_json::json;

use crate::TestBoard;

fn board_with_notes() -> TestBoard {
    let mut board = TestBoard::new();
    for (title, body, kind) in [
        ("OAuth tokens", "They expire hourly.", "gotcha"),
        (
            "Clock skew",
            "Allow 30 s when checking tokens. The DB is in UTC.\n- [ops] ntp drifts #Time",
            "fact",
        ),
        (
            "缓存失效",
            "写入数据库之后，先删缓存。锁要最后释放。",
            "lesson",
        ),
        (
            "Straße",
            "Café au lait: キャッシュを消す. 캐시를 지운다",
            "note",
        ),
    ] {
        board.call(
            "memory_write",
            json!({"title": title, "body": body, "kind": kind}),
        );
    }
    board
}

#[test]
fn words_are_found_in_any_script_case_and_length() {
    let mut board = board_with_notes();
    for (query, titles) in [
        ("TOKEN", &["OAuth tokens", "Clock skew"][..]),
        ("auth", &["OAuth tokens"]),
        ("db", &["Clock skew"]),
        (
            "how is the skew of the tokens",
            &["Clock skew", "OAuth tokens"],
        ),
        ("缓存", &["缓存失效"]),
        ("锁", &["缓存失效"]),
        ("如何更新数据库", &["缓存失效"]),
        ("存缓", &[]),
        ("STRASSE cafe\u{301}", &["Straße"]),
        ("キャッシュ", &["Straße"]),
        ("캐시", &["Straße"]),
        ("\"* NEAR( -: ^", &[]),
        ("!!!", &[]),
    ] {
        assert_eq!(board.found(json!({"query": query})), titles, "{query}");
    }
}

#[test]
fn filters_narrow_a_search_and_edits_leave_nothing_behind() {
    let mut board = board_with_notes();
    assert_eq!(
        board.found(json!({"query": "tokens", "kind": "fact"})),
        ["Clock skew"]
    );
    assert_eq!(board.found(json!({"tag": "#time"})), ["Clock skew"]);
    assert!(
        board
            .found(json!({"query": "tokens", "path": "src"}))
            .is_empty()
    );
    let page = board.call("memory_search", json!({"query": "tokens", "limit": 1}));
    assert_eq!(
        (&page["truncated"], &page["notes"][0]["score"]),
        (&json!(true), &json!(100))
    );
    board.call(
        "memory_write",
        json!({"title": "Clock skew", "body": "Gone."}),
    );
    board.call("memory_delete", json!({"name": "oauth tokens"}));
    assert!(board.found(json!({"query": "tokens"})).is_empty());
    assert_eq!(
        board.call("decision_list", json!({"query": "?"}))["total"],
        0
    );
}

#[test]
fn checkboxes_links_and_code_are_no_observations_and_links_are_followed_to_a_depth() {
    let mut board = TestBoard::new();
    let body = "# Head\n- [ ] todo\n- [x] done\n- [docs](http://x) link\n\
        ```\n- [code] no\n```\n* [fact] yes #A\n- [[b]]";
    let note = board.call("memory_write", json!({"title": "a", "body": body}))["note"].clone();
    assert_eq!(note["observations"].as_array().unwrap().len(), 1);
    assert_eq!(
        note["relations"],
        json!([{"kind": "relates_to", "target": "b"}])
    );
    board.call(
        "memory_write",
        json!({"title": "B", "body": "- needs [[a]]"}),
    );
    board.call(
        "memory_write",
        json!({"title": "c", "body": "- needs [[B]]"}),
    );
    let related = [0, 1, 2].map(|depth| {
        board.call("memory_read", json!({"name": "a", "depth": depth}))["related"]
            .as_array()
            .unwrap()
            .len()
    });
    assert_eq!(related, [0, 1, 2]);
    let twin = board.call("memory_write", json!({"title": "A!", "body": "b"}));
    assert_eq!(
        twin["note"]["permalink"],
        format!("a-{}", &twin["note"]["id"].as_str().unwrap()[..8])
    );
}

#[test]
fn a_word_that_repeats_itself_is_indexed_briefly_and_still_found() {
    let mut board = TestBoard::new();
    let body = format!("{} needle {}", "a".repeat(100_000), "ha ".repeat(10_000));
    board.call("memory_write", json!({"title": "long", "body": body}));
    let indexed = "SELECT sum(length(block)) FROM words_data";
    let bytes = board.sql.query(indexed, &[]).unwrap()[0].number(0).unwrap();
    assert!(bytes < 5_000, "the index has {bytes} bytes");
    for query in ["a".repeat(1_000), "needle".to_owned(), "ha".to_owned()] {
        assert_eq!(board.found(json!({"query": query})), ["long"]);
    }
}

#[test]
fn a_long_query_finds_only_the_decisions_that_have_all_of_it() {
    let mut board = TestBoard::new();
    let run = "a".repeat(1_000);
    for (title, end) in [("one", "b"), ("two", "c")] {
        let text = format!("{run}{end}, then {run}!{end}");
        board.call(
            "decision_record",
            json!({"title": title, "decision": text, "rationale": "x"}),
        );
    }
    for (query, total) in [
        (run.clone(), 2),
        (format!("{run}B"), 1),
        (format!("{run}!C"), 1),
        (format!("{run}a"), 0),
    ] {
        assert_eq!(
            board.call("decision_list", json!({"query": query}))["total"],
            total
        );
    }
}
