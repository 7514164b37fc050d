//! Agents in one checkout: whose a change is, and who is told when a command replaces it.

use std::fs;

use crate::support::*;

/// A checkout with three committed files, and scripts beside it that no hook can read.
fn shop() -> Sandbox {
    let sandbox = Sandbox::new();
    for file in ["a.txt", "b.txt", "c.txt"] {
        commit(&sandbox.checkout, file, "first\n");
    }
    write(&sandbox.base, "wipe", "git reset -q --hard; git clean -fdq");
    write(&sandbox.base, "format", "echo formatted > a.txt");
    write(&sandbox.base, "check", "true");
    sandbox
}

fn pair(sandbox: &Sandbox) -> [Conversation<'_>; 2] {
    ["ana", "ben"].map(|id| sandbox.conversation(&sandbox.checkout, id))
}

fn read(sandbox: &Sandbox, file: &str) -> String {
    fs::read_to_string(sandbox.checkout.join(file)).unwrap()
}

/// Runs the command that a piece of news gives, as a person would.
#[track_caller]
fn restore_as_told(sandbox: &Sandbox, news: &str) {
    let command = news
        .split('`')
        .find(|it| it.starts_with("leasehold restore"));
    let words: Vec<&str> = command.expect(news).split(' ').skip(1).collect();
    sandbox.cli(&words).exits(0);
}

#[test]
fn both_sides_hear_of_a_wipe_or_a_formatter_and_the_work_comes_back() {
    let sandbox = shop();
    let [ana, ben] = pair(&sandbox);
    ana.writes_file("a.txt", "ana's\n");
    ana.runs_line("echo new > new.txt");
    for (line, files) in [
        ("sh ../wipe", "a.txt, new.txt"),
        ("sh ../format; false", "a.txt"),
    ] {
        let said = ben.runs_line(line).said;
        assert!(
            said.contains("Your command") && said.contains(files),
            "{said}"
        );
        let news = ana.hears();
        assert!(
            news.contains("OVERWRITTEN") && news.contains(line),
            "{news}"
        );
        assert_eq!(ana.hears(), "");
        ana.end_turn();
        restore_as_told(&sandbox, &news);
        assert_eq!(read(&sandbox, "a.txt"), "ana's\n");
        assert_eq!(read(&sandbox, "new.txt"), "new\n");
    }
}

#[test]
fn a_commit_or_a_persons_edit_prompts_no_restore() {
    let sandbox = shop();
    let [ana, ben] = pair(&sandbox);
    let root = &sandbox.checkout;
    ana.writes_file("a.txt", "ana's\n");
    write(root, "a.txt", "formatted on save\n");
    assert_eq!(ben.runs_line("sh ../check").said, "");
    ben.begins_line("sleep 0");
    git(root, &["checkout", "a.txt"]);
    assert_eq!(ben.finishes_line("sleep 0"), "");
    assert_eq!(ana.hears(), "");

    ana.writes_file("b.txt", "ana's\n");
    write(
        &sandbox.base,
        "ship",
        "git commit -qam All; git checkout -q HEAD~",
    );
    assert_eq!(ben.runs_line("sh ../ship").said, "");
    assert_eq!(read(&sandbox, "b.txt"), "first\n");
    assert_eq!(ana.hears(), "");

    // The user rewinds instead of allowing the command.
    ana.writes_file("c.txt", "ana's\n");
    ben.begins_line("sh ../wipe");
    git(root, &["checkout", "c.txt"]);
    ben.end_turn();
    let news = ana.hears();
    assert!(
        news.contains("ask the user") && !news.contains("restore"),
        "{news}"
    );
}

#[test]
fn commands_that_overlap_are_not_told_apart() {
    let sandbox = shop();
    let [ana, ben] = pair(&sandbox);
    let cy = sandbox.conversation(&sandbox.checkout, "cy");
    ana.writes_file("a.txt", "ana's\n");
    cy.begins_line("sh ../check");
    let said = ben.runs_line("sh ../format").said;
    assert!(
        said.contains("not known that your command did it"),
        "{said}"
    );
    let news = ana.hears();
    assert!(news.contains("Which of them did it is not known"), "{news}");
    ana.end_turn();
    restore_as_told(&sandbox, &news);
    assert_eq!(read(&sandbox, "a.txt"), "ana's\n");
}

#[test]
fn a_change_that_pre_commit_stashes_keeps_its_author_and_is_reported() {
    let sandbox = shop();
    let behind = sandbox.worktree("behind");
    let [ana, ben] = pair(&sandbox);
    ana.writes_file("a.txt", "ana's\n");
    let line = "sh ../check pre-commit";
    ben.begins_line(line);
    git(&sandbox.checkout, &["checkout", "a.txt"]);
    ana.end_turn();
    write(&sandbox.checkout, "a.txt", "ana's\n");
    let stale = sandbox.cli_in(&behind, &["stale", "--json"]).json();
    stale.is(json!({"stale": [{"path": "a.txt", "state": "uncommitted"}]}));
    assert_eq!(ben.finishes_line(line), "");
    assert_eq!(ana.hears(), "");

    ben.runs_line("sh ../wipe");
    assert!(ana.hears().contains("OVERWRITTEN"));
}

#[test]
fn a_subagents_work_passes_to_its_parent() {
    let sandbox = shop();
    let [ana, ben] = pair(&sandbox);
    let helper = ana.subagent("helper");
    helper.writes_file("a.txt", "the helper's\n");
    assert_eq!(ana.runs_line("sh ../format").said, "");
    helper.writes_file("b.txt", "the helper's\n");
    helper.end_turn();
    ben.runs_line("sh ../wipe");
    let news = ana.hears();
    assert!(
        news.contains("OVERWRITTEN") && news.contains("a.txt, b.txt"),
        "{news}"
    );
}

#[test]
fn a_command_is_followed_into_another_worktree_even_if_it_removes_it() {
    let sandbox = shop();
    let other = sandbox.worktree("other");
    let ana = sandbox.conversation(&other, "ana");
    let ben = sandbox.conversation(&sandbox.checkout, "ben");
    write(&sandbox.base, "remove", "rm -r \"$1\"");
    ana.writes_file("a.txt", "ana's\n");
    let said = ben.runs_line("cd ../other && sh ../format").said;
    assert!(said.contains("leasehold restore a.txt --from"), "{said}");
    ana.writes_file("b.txt", "ana's\n");
    ana.end_turn();
    let said = ben.runs_line("sh ../remove ../other").said;
    assert!(said.contains("leasehold restore b.txt --from"), "{said}");
    let about_b = said.lines().find(|it| it.contains("restore b.txt"));
    restore_as_told(&sandbox, about_b.unwrap());
    assert_eq!(read(&sandbox, "b.txt"), "ana's\n");
}

#[test]
fn a_released_set_up_saves_and_tells_with_the_hooks_that_it_has() {
    let sandbox = shop();
    let [ana, ben] = pair(&sandbox);
    ana.may_edit("a.txt");
    write(&sandbox.checkout, "a.txt", "ana's\n");
    assert_eq!(ben.finishes_line("sh ../check"), "");
    assert!(
        ben.finishes_line("git reset --hard")
            .contains("Your command")
    );
    let news = ana.finishes_line("true");
    ana.end_turn();
    restore_as_told(&sandbox, &news);
    assert_eq!(read(&sandbox, "a.txt"), "ana's\n");
}

#[test]
fn a_skipped_file_and_a_failed_snapshot_are_each_named_once() {
    let sandbox = shop();
    let [ana, _] = pair(&sandbox);
    let grow = "head -c 11000000 /dev/zero >> big.bin";
    assert!(
        ana.runs_line(grow)
            .said
            .contains("No snapshot was taken of big.bin")
    );
    assert_eq!(ana.runs_line(grow).said, "");

    let snapshots = sandbox.home.join("snapshots");
    fs::remove_dir_all(&snapshots).unwrap();
    fs::write(snapshots, "in the way").unwrap();
    assert!(
        ana.runs_line("echo one > a.txt")
            .said
            .contains("are failing")
    );
    assert_eq!(ana.runs_line("echo two > a.txt").said, "");
    assert_eq!(read(&sandbox, "a.txt"), "two\n");
}

#[test]
fn the_holder_of_one_symbol_hears_once_of_anothers_in_the_file() {
    let sandbox = shop();
    let [ana, ben] = pair(&sandbox);
    let mut shim = sandbox.shim();
    ana.call(&mut shim, "claim", json!({"paths": ["core.py#Context"]}))
        .ok();
    assert_eq!(ana.writes_file("core.py", "1").said, "");
    ben.call(&mut shim, "claim", json!({"paths": ["core.py#Option"]}))
        .ok();
    let said = ben.writes_file("core.py", "2").said;
    assert!(
        said.contains("core.py#Context") && said.contains("may be in their part"),
        "{said}"
    );
    assert!(!said.contains("core.py#Option"), "{said}");
    assert_eq!(ben.writes_file("core.py", "3").said, "");
}

#[test]
fn a_command_that_ran_beside_an_agents_own_does_not_stop_it() {
    let sandbox = shop();
    let [ana, ben] = pair(&sandbox);
    let cy = sandbox.conversation(&sandbox.checkout, "cy");
    ana.writes_file("a.txt", "ana's\n");
    ben.begins_line("sh ../check");
    ana.runs_line("echo scratch > new.txt; echo ana > b.txt");
    ana.runs_line("sh ../format");
    ben.finishes_line("sh ../check");
    assert!(ben.runs_line("rm new.txt").is_refused);
    for line in ["rm new.txt", "git checkout a.txt"] {
        let ran = ana.runs_line(line);
        assert!(!ran.is_refused, "{}", ran.said);
    }
    // What she wrote meanwhile is known well enough to be offered back.
    cy.runs_line("sh ../wipe");
    let news = ana.hears();
    assert!(news.contains("restore b.txt"), "{news}");
    assert!(!ben.hears().contains("b.txt"));
}

#[test]
fn work_keeps_its_author_when_its_commit_is_undone() {
    let sandbox = shop();
    let [ana, ben] = pair(&sandbox);
    ana.runs_line("echo ana > a.txt");
    write(&sandbox.checkout, "c.txt", "a person's\n");
    ben.writes_file("b.txt", "ben's\n");
    ben.runs_line("git commit -qam All");
    ben.runs_line("git reset -q HEAD~");
    let said = ben.runs_line("git reset --hard").said;
    assert!(said.contains("mid-turn: a.txt\n"), "{said}");
    assert!(said.contains("--worktree -- b.txt\n"), "{said}");
}

#[test]
fn a_change_on_top_of_a_commit_is_not_its_authors() {
    let sandbox = shop();
    let [ana, ben] = pair(&sandbox);
    ana.runs_line("echo ana > a.txt; echo ana > b.txt");
    commit(&sandbox.checkout, "b.txt", "ana\n");
    write(&sandbox.checkout, "b.txt", "a person's\n");
    assert_eq!(ben.runs_line("git checkout b.txt").said, "");
    let said = ben.runs_line("git commit -qam All && sh ../format").said;
    assert!(!said.contains("Your command"), "{said}");
    assert_eq!(ana.hears(), "");
}

#[test]
fn work_that_is_back_from_a_stash_is_no_news_and_keeps_its_author_through_a_merge() {
    let sandbox = shop();
    let [ana, ben] = pair(&sandbox);
    commit(&sandbox.checkout, "a.txt", "1\n2\n3\n4\n");
    ana.writes_file("a.txt", "1\n2\n3\nana's\n");
    ana.writes_file("b.txt", "ana's\n");
    ana.end_turn();
    ben.runs_line("git stash -q");
    commit(&sandbox.checkout, "a.txt", "pulled\n2\n3\n4\n");
    ben.runs_line("git stash pop -q");
    assert_eq!(read(&sandbox, "a.txt"), "pulled\n2\n3\nana's\n");
    assert_eq!(ana.hears(), "");
    assert!(ben.runs_line("git checkout a.txt").is_refused);
}

#[test]
fn a_restore_is_not_scolded_or_answered_with_another_and_news_shows_no_assigned_value() {
    let sandbox = shop();
    let [ana, ben] = pair(&sandbox);
    ana.writes_file("a.txt", "ana's\n");
    ben.runs_line("TOKEN=hunter2 sh ../format");
    let news = ana.hears();
    assert!(news.contains("TOKEN=… sh ../format"), "{news}");
    ana.end_turn();
    ana.begins_line("sh ../check restore");
    restore_as_told(&sandbox, &news);
    let said = ana.finishes_line("sh ../check restore");
    assert!(
        said.contains("put back your work") && !said.contains("--from"),
        "{said}"
    );
    let news = ben.hears();
    assert!(news.contains("Ask the user before you restore"), "{news}");
}

#[test]
fn a_suggested_commit_names_the_committers_work_that_it_leaves_out() {
    let sandbox = shop();
    let [ana, ben] = pair(&sandbox);
    ana.writes_file("a.txt", "ana's\n");
    ben.writes_file("b.txt", "ben's\n");
    ben.writes_file("c.txt", "ben's\n");
    write(&sandbox.checkout, "c.txt", "formatted on save\n");
    let said = ben.runs_line("git commit -am All").said;
    assert!(
        said.contains("-- b.txt\nIt leaves out your work in c.txt,"),
        "{said}"
    );
}
