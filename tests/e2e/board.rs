//! The board through the shim and the command line. Its rules are tested natively.

use std::fs;

use crate::support::*;

fn tirith_folder(sandbox: &Sandbox) -> std::path::PathBuf {
    let folder = sandbox.checkout.join(".tirith");
    copy_folder(
        &repository_root().join("tests/fixtures/tirith-folder"),
        &folder,
    );
    folder
}

#[test]
fn mail_wakes_a_waiter_arrives_in_order_and_is_not_repeated_after_a_restart() {
    for transport in TRANSPORTS {
        let sandbox = Sandbox::new();
        let mut shim = sandbox.shim_over(transport);
        shim.claim("ana", "f").ok();
        let waiting = shim.begin_wait("ben", "f");
        sandbox.await_waiters(1);
        sandbox
            .cli(&["send", "ben", "take another file", "--agent", "ana"])
            .exits(0);
        shim.finish(waiting).is(
            json!({"status": "conflict", "position": 1, "inbox": [{"text": "take another file"}]}),
        );

        for text in ["one", "two"] {
            shim.call(
                "send_message",
                json!({"agent": "ana", "to": "ben", "content": text}),
            )
            .ok();
        }
        shim.call("status", json!({"agent": "ben"}))
            .is(json!({"inbox": [{"text": "one"}, {"text": "two"}]}));
        sandbox.kill_server();
        assert!(
            shim.call("status", json!({"agent": "ben"}))
                .ok()
                .get("inbox")
                .is_none()
        );
    }
}

#[test]
fn mail_that_a_killed_shim_never_acknowledged_comes_again() {
    let sandbox = Sandbox::new();
    sandbox.cli(&["send", "ben", "hello", "--force"]).exits(0);
    let first = sandbox
        .shim()
        .call("status", json!({"agent": "ben"}))
        .is(json!({"inbox": [{"text": "hello"}]}));
    let mut shim = sandbox.shim();
    shim.call("status", json!({"agent": "ben"}))
        .is(json!({"inbox": first["inbox"]}));
    shim.close();
    assert!(
        sandbox
            .call("status", json!({"agent": "ben"}))
            .get("inbox")
            .is_none()
    );
}

#[test]
fn a_waiting_pull_outlasts_a_restart_and_takes_one_task() {
    let sandbox = Sandbox::new();
    let mut shim = sandbox.shim();
    shim.call("status", json!({})).ok();
    let waiting = shim.begin("task_pull", json!({"agent": "ben", "wait_secs": 80}));
    sandbox.kill_server();
    for title in ["first", "second"] {
        sandbox.cli(&["task", "add", title]).exits(0);
    }
    shim.finish(waiting)
        .is(json!({"task": {"title": "first", "owner": "ben"}}));
    sandbox
        .cli(&["tasks", "--status", "todo", "--json"])
        .json()
        .is(json!({"tasks": [{"title": "second"}]}));
}

#[test]
fn a_pull_says_whether_the_copy_has_the_work_that_the_task_builds_on() {
    let sandbox = Sandbox::new();
    commit(&sandbox.checkout, "f", "one\n");
    let [ana, ben] = ["ana", "ben"].map(|name| sandbox.worktree(name));
    let add = |more: &[&str]| {
        let added = sandbox
            .cli(&[&["task", "add", "Work", "--path", "f", "--json"], more].concat())
            .exits(0)
            .json();
        added["task"]["id"].as_str().unwrap().to_owned()
    };
    let first = add(&[]);
    let second = add(&["--after", &first]);
    let run = |copy, agent, words: &[&str]| {
        sandbox
            .cli_in(copy, &[words, &["--agent", agent, "--json"]].concat())
            .exits(0)
            .json()
    };

    run(&ana, "ana", &["task", "pull", "--claim"])
        .is(json!({"task": {"id": first}, "new_paths": ["f"]}));
    let work = commit(&ana, "f", "two\n");
    run(&ana, "ana", &["release"]);
    run(&ana, "ana", &["task", "set", &first, "done"])
        .is(json!({"task": {"branch": "ana", "commit": work}}));

    let expected = json!({"builds_on": [{"commit": work, "in_your_copy": false}], "stale": [{"path": "f", "changed_by": "ana"}]});
    run(&ben, "ben", &["task", "pull", "--claim"]).is(expected.clone());
    run(&ben, "ben", &["release"]);
    run(&ben, "ben", &["task", "set", &second, "todo"]);

    // Where stale copies are refused, the task is taken and its paths are not.
    write(&ben, ".leasehold.toml", "stale = \"refuse\"\n");
    run(&ben, "ben", &["task", "pull", "--claim"])
        .is(expected)
        .is(json!({"task": {"owner": "ben"}}));
    run(&ben, "ben", &["claims"]).is(json!({"claims": []}));

    run(&ben, "ben", &["task", "set", &second, "todo"]);
    git(&ben, &["merge", "-q", "ana"]);
    let pulled = run(&ben, "ben", &["task", "pull", "--claim"])
        .is(json!({"builds_on": [{"in_your_copy": true}]}));
    assert!(
        pulled.get("stale").is_none() && pulled.get("changes").is_none(),
        "{pulled}"
    );
}

#[test]
fn a_person_answers_a_question_from_the_shell() {
    let sandbox = Sandbox::new();
    sandbox
        .cli(&[
            "send",
            "human",
            "May I drop\u{1b}[2J the table?",
            "--agent",
            "ben",
        ])
        .exits(0);
    let shown = sandbox.cli(&["questions"]).exits(0).stdout;
    assert!(
        shown.contains("the table?") && !shown.contains('\u{1b}'),
        "{shown}"
    );
    let id = sandbox.cli(&["questions", "--json"]).json()["items"][0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    sandbox
        .call("escalation_answer", json!({"id": id}))
        .has_status("denied");
    sandbox.cli(&["answer", &id[..8], "No"]).exits(0);
    sandbox
        .cli(&["messages", "--json"])
        .json()
        .is(json!({"messages": [{"from": "human"}, {"from": "ben"}]}));
    sandbox
        .call("status", json!({"agent": "ben"}))
        .is(json!({"needs_you": 0, "inbox": [{"from": "human", "text": "No"}]}));
}

#[test]
fn a_folder_that_tirith_wrote_is_imported_once() {
    let sandbox = Sandbox::new();
    tirith_folder(&sandbox);
    let import = || {
        sandbox
            .cli(&["import", "tirith", ".", "--json"])
            .exits(0)
            .json()
            .is(json!({"problems": []}))
    };
    let counts = json!({"tasks": 5, "contracts": 1, "notices": 3, "decisions": 1, "notes": 2, "messages": 4});
    for fate in ["added", "unchanged"] {
        let imported = import();
        for (kind, count) in counts.as_object().unwrap() {
            assert_eq!(imported["records"][kind], json!({fate: count}), "{kind}");
        }
    }
    sandbox
        .cli(&["notes", "rounding", "--json"])
        .json()
        .is(json!({"notes": [{"permalink": "rounding-a-trap-really"}]}));
}

#[test]
fn damage_in_a_folder_is_reported_and_costs_nothing_else() {
    let sandbox = Sandbox::new();
    let folder = tirith_folder(&sandbox);
    let tasks = fs::read_to_string(folder.join("runtime/tasks.json")).unwrap();
    fs::write(
        folder.join("runtime/tasks.json"),
        tasks.replace(": \"API\"", " \"API\""),
    )
    .unwrap();
    let notices = fs::read_to_string(folder.join("notices.jsonl")).unwrap();
    fs::write(
        folder.join("notices.jsonl"),
        format!("\u{feff}<<<<<<< HEAD\n{notices}").replace('\n', "\r\n"),
    )
    .unwrap();
    fs::write(folder.join("memory/latin.md"), b"# Caf\xe9\n\nBy hand.\n").unwrap();
    sandbox.cli(&["import", "tirith", ".tirith", "--json"]).json().is(json!({
        "records": {"tasks": {"added": 3}, "notices": {"added": 3}, "notes": {"added": 3}},
        "problems": [{"file": "runtime/tasks.json", "line": 24}, {"file": "notices.jsonl", "line": 1}, {"file": "memory/latin.md"}, {"file": "runtime/tasks.json"}],
    }));
    sandbox
        .cli(&["note", "latin", "--json"])
        .json()
        .is(json!({"note": {"title": "Caf\u{e9}"}}));
}

#[test]
fn a_markdown_export_reads_back_and_never_overwrites_an_edit() {
    let (source, target) = (Sandbox::new(), Sandbox::new());
    let note = json!({"title": "Rounding: \"a trap\"", "body": "---\n\u{5206}\u{4f4d}\n- [fact] cents #money\n", "paths": ["src/pay"], "tags": ["money"]});
    let decision = json!({"title": "Cents", "decision": "Integers\n## Rationale", "alternatives": ["line1\nline2"]});
    let written = source.call("memory_write", note.clone()).ok();
    source.call("decision_record", decision.clone()).ok();
    let export = || {
        source
            .cli(&["export", "--markdown", "--json"])
            .exits(0)
            .json()
    };
    export().is(json!({"notes": 1, "decisions": 1, "written": 2}));
    export().is(json!({"written": 0, "kept": []}));

    target
        .cli(&["import", "tirith", source.checkout.to_str().unwrap()])
        .exits(0);
    let permalink = written["note"]["permalink"].as_str().unwrap();
    target
        .call("memory_read", json!({"name": permalink}))
        .is(json!({"note": note}));
    target
        .call("decision_list", json!({}))
        .is(json!({"decisions": [decision]}));

    let file = source
        .checkout
        .join(format!(".leasehold/memory/{permalink}.md"));
    let edited = fs::read_to_string(&file).unwrap().replace("cents", "pence");
    fs::write(&file, &edited).unwrap();
    export().is(json!({"written": 0, "kept": ["*"]}));
    assert_eq!(fs::read_to_string(&file).unwrap(), edited);
    source.cli(&["import", "tirith", ".leasehold"]).exits(0);
    export().is(json!({"written": 1, "kept": []}));

    let update = |body: &str| {
        source
            .call(
                "memory_write",
                json!({"title": note["title"], "body": body}),
            )
            .ok()
    };
    update("pounds");
    export().is(json!({"written": 1, "kept": []}));
    fs::write(&file, fs::read_to_string(&file).unwrap() + "and pence\n").unwrap();
    update("guineas");
    export().is(json!({"written": 0, "kept": ["*"]}));
}

#[test]
fn no_link_in_a_folder_is_followed() {
    let sandbox = Sandbox::new();
    let (folder, outside) = (tirith_folder(&sandbox), sandbox.base.join("outside"));
    write(&outside, "diary.md", "Private\n");
    std::os::unix::fs::symlink(&outside, folder.join("memory/linked")).unwrap();
    let imported = sandbox.cli(&["import", "tirith", ".", "--json"]).json();
    imported
        .is(json!({"records": {"notes": {"added": 2}}, "problems": [{"file": "memory/linked"}]}));
    std::os::unix::fs::symlink(&outside, sandbox.checkout.join(".leasehold")).unwrap();
    sandbox.cli(&["export", "--markdown"]).exits(2);
    assert_eq!(fs::read_dir(outside).unwrap().count(), 1);
}
