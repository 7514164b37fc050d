//! What an agent is told to do, and how often.

use super::*;

#[test]
fn under_inform_only_what_has_reached_the_upstream_or_the_base_is_stale() {
    let sandbox = start_with("inform");
    let [ana, ben] = ["ana", "ben"].map(|name| in_clone(&sandbox, name));
    ana.git("checkout -qb tax");
    ben.git("checkout -qb cart");
    ana.under_lease("f", |copy| write(copy, "f", &lines(&[2])));
    ben.is_current();
    ana.git("commit -qam Tax");
    ana.git("push -q origin tax");
    ana.stale("other");
    ben.git("fetch -q");
    ben.is_current();

    // A branch that is stacked on another has that as its upstream.
    ben.git("branch -q -u origin/tax");
    ben.stale("f")
        .is(json!([{"command": "git merge origin/tax"}]));
    ben.git("branch --unset-upstream");

    ana.git("checkout -q main");
    ana.edits(&[49]);
    ben.is_current();
    ana.git("push -q");
    ana.stale("other");
    let command = "git fetch origin && git merge origin/main";
    ben.stale("f")
        .is(json!([{"branch": "main", "command": command}]));
}

#[test]
fn a_hook_says_it_once_and_again_only_when_there_is_something_to_merge() {
    let sandbox = start_with("block");
    let ana = in_worktree(&sandbox, "ana");
    let ben = sandbox.conversation(&sandbox.worktree("ben"), "ben");
    let turn = || {
        let said = ben.writes_file("f", &lines(&[49])).said;
        ben.end_turn();
        said
    };
    ana.edits(&[2]);
    let said = turn();
    assert!(said.contains("do not merge it"), "{said}");
    assert!(!said.contains("git "), "{said}");
    ana.edits(&[2, 3]);
    assert_eq!(turn(), "");

    git(&sandbox.checkout, &["merge", "-q", "ana"]);
    let said = turn();
    let advice = "commit your own files and run `git merge main`";
    assert!(said.contains(advice), "{said}");
    assert_eq!(turn(), "");
}

#[test]
fn no_command_is_advised_while_anothers_work_is_in_the_checkout() {
    let sandbox = start_with("inform");
    let shared = sandbox.worktree("shared");
    in_main(&sandbox).edits(&[2]);
    let [ben, cy] = ["ben", "cy"].map(|name| sandbox.conversation(&shared, name));
    cy.writes_file("g", "cy's\n");
    let said = ben.writes_file("f", &lines(&[49])).said;
    assert!(said.contains("Someone else has uncommitted"), "{said}");
    assert!(!said.contains("git "), "{said}");
    ben.end_turn();
    cy.end_turn();

    git(&shared, &["add", "g"]);
    git(&shared, &["commit", "-q", "-m", "Add"]);
    let said = ben.writes_file("f", &lines(&[48])).said;
    assert!(said.contains("`git merge main`"), "{said}");
}
