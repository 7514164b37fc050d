//! A change is forgotten once it has landed, or when its branch or its checkout is gone.

use super::*;

#[test]
fn two_branches_that_are_squashed_or_rebased_into_main_leave_it_clean() {
    for (mode, how) in [("block", "merge --squash"), ("inform", "cherry-pick -n")] {
        let sandbox = start_with(mode);
        let [ana, ben, cy] = ["ana", "ben", "cy"].map(|name| in_worktree(&sandbox, name));
        let main = in_main(&sandbox);
        ana.edits(&[2]);
        ben.edits(&[49]);
        // So no version in main is the same as either's.
        commit(&main.copy, "f", &lines(&[25]));
        for branch in ["ana", "ben"] {
            main.git(&format!("{how} {branch}"));
            main.git("commit -qm Land");
        }
        let landed = main.git("rev-parse HEAD");
        commit(&main.copy, "f", &lines(&[3, 25, 49]));
        main.is_current();

        ana.stale("f")
            .is(json!([{"branch": "ben", "commit": landed, "command": "git merge main"}]));
        cy.git("merge -q main");
        cy.is_current();
    }
}

#[test]
fn a_clone_that_never_had_the_branch_knows_its_squash() {
    let sandbox = start_with("block");
    let [ana, ben, forge] = ["ana", "ben", "forge"].map(|name| in_clone(&sandbox, name));
    ana.git("checkout -qb tax");
    ana.edits(&[2]);
    let last = ana.edits(&[2, 4]);
    ana.git("push -q origin tax");
    ana.stale("other");
    ben.stale("f")
        .is(json!([{"state": "pushed", "command": null}]));

    commit(&forge.copy, "f", &lines(&[49]));
    forge.git("push -q");
    ben.git("pull -q origin main");
    ben.stale("f").is(json!([{"commit": last}]));
    forge.git("pull -q --no-rebase --ff --squash origin tax");
    forge.git("commit -qm Land");
    forge.git("push -q origin main :tax");
    ben.git("fetch -q");
    ben.stale("f")
        .is(json!([{"state": "fetched", "command": "git merge origin/main"}]));
    ben.git("merge -q origin/main");
    ben.is_current();
}

#[test]
fn a_deleted_worktree_or_branch_takes_its_changes_along() {
    let sandbox = start_with("block");
    let [ana, ben] = ["ana", "ben"].map(|name| in_worktree(&sandbox, name));
    let main = in_main(&sandbox);
    ana.edits(&[2]);
    ana.under_lease("f", |copy| write(copy, "f", &lines(&[2, 3])));
    assert_eq!(main.stale("f").as_array().unwrap().len(), 2);
    main.git("worktree remove --force ../ana");
    main.git("branch -qD ana");
    main.is_current();

    // A commit that is amended, and a branch that is renamed, are not gone.
    ben.edits(&[49]);
    ben.git("commit -q --amend -m Amended");
    let amended = ben.git("rev-parse HEAD");
    main.stale("f").is(json!([{"commit": amended}]));
    ben.git("branch -m tax");
    ben.stale("other");
    main.stale("f").is(json!([{"branch": "tax"}]));
    main.git("worktree remove ../ben");
    main.is_current();
}

#[test]
fn another_machine_hears_that_a_branch_is_gone_but_keeps_what_reached_main() {
    let sandbox = start_with("block");
    let [ana, ben] = ["ana", "ben"].map(|name| in_clone(&sandbox, name));
    let (url, key) = (sandbox.url(), sandbox.agent_key());
    let seen_from_afar = || {
        let variables = [
            ("LEASEHOLD_URL", &*url),
            ("LEASEHOLD_KEY", &key),
            ("LEASEHOLD_HOME", "../far"),
        ];
        let mut stale = sandbox.command(&["stale", "--json"]);
        Finished::of(stale.current_dir(&ben.copy).envs(variables)).json()["stale"].clone()
    };
    ana.git("checkout -qb tax");
    ana.edits(&[2]);
    ana.git("push -q origin tax");
    ana.stale("other");
    seen_from_afar().is(json!([{"branch": "tax", "state": "pushed"}]));

    ana.git("checkout -q main");
    ana.git("branch -qD tax");
    ana.edits(&[49]);
    ana.git("push -q");
    ana.stale("other");
    std::fs::remove_dir_all(&ana.copy).unwrap();
    ben.stale("other");
    seen_from_afar().is(json!([{"branch": "main", "state": "pushed"}]));
}
