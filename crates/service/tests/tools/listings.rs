//! `claims_list`, `claims_log` and `status`.

use serde_json::{Value, json};

use crate::harness::{Server, assert_has, column, numbered, prose};

/// Follows `next_before` to the end, and returns each row's first path and the number of pages.
fn walk(server: &mut Server, tool: &str, list: &str, limit: u64) -> (Vec<String>, usize) {
    let (mut paths, mut pages, mut before) = (Vec::new(), 0, Value::Null);
    while pages == 0 || !before.is_null() {
        let page = server.call(tool, json!({"limit": limit, "before": before}));
        before = page["next_before"].clone();
        assert_eq!(page["truncated"], !before.is_null());
        assert_eq!(
            prose(tool, &page).contains("More follow"),
            !before.is_null()
        );
        assert!(page.to_string().len() < 36_000);
        paths.extend(
            page[list]
                .as_array()
                .unwrap()
                .iter()
                .map(|row| row["paths"][0].as_str().unwrap().to_owned()),
        );
        pages += 1;
    }
    (paths, pages)
}

#[test]
fn pages_give_each_row_once_even_within_one_millisecond() {
    let mut server = Server::new();
    let mut paths = numbered("f", 30);
    for path in &paths {
        server.hold("ann", path.as_str(), 60);
    }
    paths.reverse();
    assert_eq!(
        walk(&mut server, "claims_list", "claims", 10),
        (paths.clone(), 3)
    );
    assert_eq!(walk(&mut server, "claims_log", "entries", 7), (paths, 5));
}

#[test]
fn a_page_that_is_cut_by_size_still_leads_on() {
    let mut server = Server::new();
    let mut paths = numbered(&"x".repeat(4_000), 20);
    for path in &paths {
        server.hold("ann", path.as_str(), 60);
    }
    paths.reverse();
    assert_eq!(
        walk(&mut server, "claims_list", "claims", 200),
        (paths.clone(), 3)
    );
    assert_eq!(walk(&mut server, "claims_log", "entries", 200), (paths, 3));
}

#[test]
fn a_list_is_the_callers_own_plus_the_path_or_else_everyones() {
    let mut server = Server::new();
    for (agent, path) in [("ann", "a.rs"), ("bob", "src/b.rs"), ("cy", "docs")] {
        server.hold(agent, path, 60);
        server.sleep(1);
    }
    for (args, owners) in [
        (json!({}), json!(["cy", "bob", "ann"])),
        (json!({"agent": "ann"}), json!(["ann"])),
        (json!({"agent": "ann", "path": ""}), json!(["ann"])),
        (
            json!({"agent": "ann", "path": "src"}),
            json!(["bob", "ann"]),
        ),
        (
            json!({"agent": "ann", "path": "src", "all": true}),
            json!(["bob"]),
        ),
        (json!({"before": "2027-01-15T08:00:01Z"}), json!(["ann"])),
    ] {
        assert_eq!(
            column(&server.call("claims_list", args.clone())["claims"], "owner"),
            owners,
            "{args}"
        );
    }
}

#[test]
fn the_log_tells_who_held_waited_for_and_lost_a_path() {
    let mut server = Server::new();
    server.hold("ann", "a.rs", 5);
    server.hold("cy", "other.rs", 60);
    server.wait(json!({"agent": "bob", "paths": ["a.rs"], "wait_secs": 9, "reason": "fix"}));
    server.sleep(6);
    assert_eq!(
        prose(
            "claims_log",
            &server.call("claims_log", json!({"path": "A.rs"}))
        ),
        "ok: 4 events, newest first.\n\
         - 2027-01-15T08:00:05.000Z bob claimed a.rs (\"fix\") after waiting 5s [key team]\n\
         - 2027-01-15T08:00:05.000Z ann lost a.rs: it expired [key team]\n\
         - 2027-01-15T08:00:00.000Z bob began to wait for a.rs [key team]\n\
         - 2027-01-15T08:00:00.000Z ann claimed a.rs [key team]"
    );
    assert_has(
        &server.call("claims_log", json!({"owner": "cy"})),
        json!({"entries": [{"paths": ["other.rs"]}]}),
    );
}

#[test]
fn a_log_entry_counts_the_names_that_it_leaves_out() {
    let mut server = Server::new();
    server.hold("ann", numbered(&"x".repeat(100), 500), 60);
    let entry = &server.call("claims_log", json!({}))["entries"][0];
    assert_eq!(
        entry["paths_more"],
        500 - entry["paths"].as_array().unwrap().len()
    );
}

#[test]
fn status_counts_everything_and_lists_some() {
    let mut server = Server::new();
    for path in numbered("f", 60) {
        server.hold(&path, path.as_str(), 60);
        server.wait(json!({"agent": "bob", "paths": [path], "wait_secs": 9}));
    }
    let status = server.call("status", json!({"verbose": true}));
    let counts = json!({"project": "shop", "claims": 60, "agents_active": 60, "waiting": 60});
    assert_has(&status, counts);
    assert_has(
        &status,
        json!({"waiters_more": 40, "agents_truncated": true}),
    );
    assert_eq!(status["agents"].as_array().unwrap().len(), 50);
}

/// Follows a search to its end, and returns one field of each row and the number of pages.
fn search(
    server: &mut Server,
    tool: &str,
    list: &str,
    field: &str,
    query: &str,
) -> (Vec<Value>, usize) {
    let (mut found, mut pages, mut before) = (Vec::new(), 0, Value::Null);
    while pages == 0 || !before.is_null() {
        let page = server.call(tool, json!({"query": query, "before": before, "limit": 2}));
        found.extend(
            page[list]
                .as_array()
                .unwrap()
                .iter()
                .map(|row| row[field].clone()),
        );
        (before, pages) = (page["next_before"].clone(), pages + 1);
    }
    (found, pages)
}

#[test]
fn a_search_finds_any_lease_by_any_of_its_texts_in_bounded_pages() {
    let mut server = Server::new();
    let first = server.call(
        "claim",
        json!({"agent": "Zoë", "paths": ["Old/Ünique.rs"], "reason": "the oldest"}),
    );
    for at in 0..20_000 {
        server.hold(
            &format!("agent-{}", at % 50),
            format!("generated/{at}.rs"),
            600,
        );
    }
    let short = &first["claim_id"].as_str().unwrap()[..8];
    for query in [" old/üNIQUE ", "ZOË", "oldest", short] {
        let (owners, pages) = search(&mut server, "claims_list", "claims", "owner", query);
        assert_eq!(owners, ["Zoë"], "{query}");
        assert!(pages > 1, "one call read every lease");
    }
    let (paths, _) = search(
        &mut server,
        "claims_list",
        "claims",
        "paths",
        "generated/1999",
    );
    assert_eq!(paths.len(), 11);
    assert_has(
        &server.call("claim_check", json!({"claim_id": short})),
        json!({"owner": "Zoë"}),
    );
    assert_has(
        &server.call("claims_list", json!({"query": "q".repeat(501)})),
        json!({"field": "query"}),
    );
}

#[test]
fn a_search_finds_any_task_in_bounded_pages() {
    let mut server = Server::new();
    server.call(
        "task_create",
        json!({"agent": "a", "title": "First", "description": "Ärger with cents"}),
    );
    for at in 0..1_100 {
        server.call(
            "task_create",
            json!({"agent": "a", "title": format!("Chore {at}")}),
        );
    }
    assert_eq!(
        search(&mut server, "task_list", "tasks", "title", "ärger"),
        (vec![json!("First")], 2)
    );
    assert_eq!(
        search(&mut server, "task_list", "tasks", "title", "chore 109")
            .0
            .len(),
        11
    );
}
