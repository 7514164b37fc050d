//! What agents on different branches hear of each other, and what `leasehold conflicts` lists.

use std::path::{Path, PathBuf};

use crate::support::*;

const FILE: &str = "cart.rs";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    Worktrees,
    /// Each has a home folder of its own, so they meet only through the server.
    Clones,
}

const LAYOUTS: [Layout; 2] = [Layout::Worktrees, Layout::Clones];

/// A checkout, and the machine that it is on.
struct Desk<'a> {
    machine: &'a Sandbox,
    root: PathBuf,
    branch: &'a str,
}

/// Fifty lines, with these in place of some.
fn text(changes: &[(usize, &str)]) -> String {
    let line = |number| match changes.iter().find(|(at, _)| *at == number) {
        Some((_, changed)) => format!("{changed}\n"),
        None => format!("line {number}\n"),
    };
    (1..=50).map(line).collect()
}

fn start() -> Sandbox {
    let sandbox = Sandbox::new();
    let root = &sandbox.checkout;
    write(root, ".leasehold.toml", "branches = \"inform\"\n");
    write(root, "CHANGELOG.md", "# Changes\n\n- First\n");
    write(root, "deps.lock", "left 1\nright 1\n");
    commit(root, FILE, &text(&[]));
    sandbox
}

/// Runs a test with checkouts on the branches `tax` and `sale`, and the one that has `main`.
fn with_team(layout: Layout, test: impl FnOnce(&Desk, &Desk, &Path)) {
    let sandbox = start();
    if layout == Layout::Worktrees {
        let [tax, sale] = ["tax", "sale"].map(|branch| Desk::worktree(&sandbox, branch));
        return test(&tax, &sale, &sandbox.checkout);
    }
    let (url, key) = (sandbox.url(), sandbox.agent_key());
    let machines = [(); 2].map(|()| Sandbox::new().using(&url, &key));
    let [tax, sale] = [(0, "tax"), (1, "sale")].map(|(number, branch)| {
        let root = sandbox.clone_as(branch);
        git(&root, &["switch", "-q", "-c", branch]);
        Desk {
            machine: &machines[number],
            root,
            branch,
        }
    });
    test(&tax, &sale, &sandbox.clone_as("trunk"));
}

impl<'a> Desk<'a> {
    fn worktree(machine: &'a Sandbox, branch: &'a str) -> Self {
        Self {
            machine,
            root: machine.worktree(branch),
            branch,
        }
    }

    fn agent(&self) -> Conversation<'_> {
        self.machine.conversation(&self.root, self.branch)
    }

    /// What the agent hears round an edit, which must go ahead.
    #[track_caller]
    fn writes(&self, file: &str, text: &str) -> String {
        let ran = self.agent().writes_file(file, text);
        assert!(!ran.is_refused, "{}", ran.said);
        ran.said
    }

    fn runs(&self, line: &str) -> String {
        self.agent().runs_line(line).said
    }

    /// Ends the turn, and returns what the agent hears as the next begins.
    fn next_turn(&self) -> String {
        self.agent().end_turn();
        let answer = self.agent().send("UserPromptSubmit", "", Value::Null);
        let said = answer["hookSpecificOutput"]["additionalContext"].as_str();
        said.unwrap_or_default().to_owned()
    }

    #[track_caller]
    fn conflicts(&self, code: i32) -> Value {
        let finished = self.machine.cli_in(&self.root, &["conflicts", "--json"]);
        finished.exits(code).json()
    }

    /// Puts the branch's commits on `main`, in the checkout at `trunk`, under new ids.
    fn land(&self, trunk: &Path, is_squash: bool) {
        git(
            trunk,
            &["fetch", "-q", self.root.to_str().unwrap(), self.branch],
        );
        if is_squash {
            git(trunk, &["merge", "-q", "--squash", "FETCH_HEAD"]);
            git(trunk, &["commit", "-q", "-m", "Squash"]);
        } else {
            git(trunk, &["cherry-pick", "-x", "FETCH_HEAD"]);
        }
        if !git(trunk, &["remote"]).is_empty() {
            git(trunk, &["push", "-q"]);
        }
    }
}

#[track_caller]
fn assert_one_conflict(said: &str, parts: &[&str]) {
    assert_eq!(said.matches("CONFLICT").count(), 1, "in:\n{said}");
    for part in parts {
        assert!(said.contains(part), "{part:?} in:\n{said}");
    }
}

#[test]
fn edits_far_apart_in_one_file_go_ahead_and_nobody_is_told() {
    for layout in LAYOUTS {
        with_team(layout, |tax, sale, _| {
            assert_eq!(tax.writes(FILE, &text(&[(2, "tax")])), "");
            assert_eq!(sale.writes(FILE, &text(&[(49, "sale")])), "");
            assert_eq!(tax.next_turn() + &sale.next_turn(), "");
            sale.conflicts(0).is(json!({
                "conflicts": [], "overlaps": [{"path": FILE, "branch": "tax"}],
            }));
        });
    }
}

#[test]
fn both_hear_once_of_a_line_at_the_top_of_the_changelog() {
    let log = |entry: &str, end: &str| format!("# Changes\n\n- {entry}\n- First\n{end}");
    for layout in LAYOUTS {
        with_team(layout, |tax, sale, _| {
            assert_eq!(tax.writes("CHANGELOG.md", &log("Tax", "")), "");
            let said = sale.writes("CHANGELOG.md", &log("Sale", ""));
            assert_one_conflict(&said, &["CHANGELOG.md", "line 3", "branch tax", "claude/"]);
            assert!(
                !said.contains("git merge") && !said.contains("stash"),
                "{said}"
            );
            let is_on_this_disk = layout == Layout::Worktrees;
            assert_eq!(said.contains("- Tax"), is_on_this_disk, "{said}");

            let said = match layout {
                Layout::Worktrees => tax.agent().hears(),
                Layout::Clones => tax.next_turn(),
            };
            assert_one_conflict(&said, &["CHANGELOG.md", "line 3", "branch sale"]);

            assert_eq!(sale.writes("CHANGELOG.md", &log("Sale", "\nEnd\n")), "");
            assert_eq!(sale.runs("git commit -qam Sale"), "");
            assert_eq!(tax.next_turn() + &sale.next_turn(), "");
            tax.conflicts(1).is(json!({"conflicts": [
                {"path": "CHANGELOG.md", "kind": "content", "branch": "sale", "lines": [[3, 3]]},
            ]}));
        });
    }
}

#[test]
fn a_new_conflicting_hunk_is_news_and_a_result_says_it() {
    with_team(Layout::Worktrees, |tax, sale, _| {
        tax.writes(FILE, &text(&[(2, "tax"), (30, "tax")]));
        assert_one_conflict(&sale.writes(FILE, &text(&[(2, "sale")])), &["line 2"]);
        assert_one_conflict(&tax.agent().hears(), &["line 2"]);
        let said = sale.writes(FILE, &text(&[(2, "sale"), (30, "sale")]));
        assert_one_conflict(&said, &["30"]);

        let result = tax
            .agent()
            .call(&mut tax.machine.shim(), "conflicts_list", json!({}));
        assert_one_conflict(result["news"].as_str().unwrap(), &["30", "branch sale"]);
        result.is(json!({"conflicts": [{"path": FILE, "lines": [[2, 2], [30, 30]]}]}));
    });
}

#[test]
fn what_was_squashed_or_rebased_into_main_is_forgotten() {
    for (layout, is_squash) in LAYOUTS.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        with_team(layout, |tax, sale, trunk| {
            for (desk, line) in [(tax, 2), (sale, 49)] {
                desk.writes(FILE, &text(&[(line, desk.branch)]));
                desk.runs("git commit -qam Work");
                desk.land(trunk, is_squash);
            }
            // New work on the very line that has landed, while the old branch is still checked out.
            let main = match layout {
                Layout::Worktrees => "main",
                Layout::Clones => "origin/main",
            };
            let said = sale.runs(&format!("git fetch -q --all; git switch -qc next {main}"))
                + &sale.writes(FILE, &text(&[(2, "next"), (49, "sale")]))
                + &sale.next_turn()
                + &tax.runs("git fetch -q --all")
                + &tax.next_turn();
            assert!(!said.contains("CONFLICT"), "{layout:?}: {said}");
            for desk in [sale, tax] {
                desk.conflicts(0)
                    .is(json!({"conflicts": [], "overlaps": []}));
            }
        });
    }
}

#[test]
fn a_deleted_worktree_is_forgotten_on_the_server_too() {
    with_team(Layout::Worktrees, |tax, sale, trunk| {
        tax.writes(FILE, &text(&[(2, "tax")]));
        tax.agent().end_turn();
        sale.next_turn();
        git(trunk, &["worktree", "remove", "--force", "../tax"]);
        git(trunk, &["branch", "-qD", "tax"]);
        let said = sale.writes(FILE, &text(&[(2, "sale")]));
        assert!(!said.contains("CONFLICT"), "{said}");
        sale.conflicts(0).is(json!({"conflicts": []}));

        let (url, key) = (sale.machine.url(), sale.machine.agent_key());
        let far = Sandbox::new().using(&url, &key);
        let clone = sale.machine.clone_as("far");
        git(
            &clone,
            &["remote", "set-url", "origin", trunk.to_str().unwrap()],
        );
        write(&clone, FILE, &text(&[(2, "far")]));
        let listed = far.cli_in(&clone, &["conflicts", "--json"]).exits(1).json();
        listed.is(json!({"conflicts": [{"branch": "sale"}]}));
    });
}

#[test]
fn a_lockfile_or_a_rename_in_the_shell_counts() {
    for layout in LAYOUTS {
        with_team(layout, |tax, sale, _| {
            tax.writes("notes.md", "Starts the server\n");
            assert_eq!(tax.runs("printf 'left 2\\nright 1\\n' > deps.lock"), "");
            let said = sale.writes("deps.lock", "left 3\nright 1\n");
            assert_one_conflict(&said, &["deps.lock", "line 1", "branch tax"]);

            tax.runs("mv cart.rs basket.rs");
            let said = sale.writes(FILE, &text(&[(2, "sale")]));
            let note = "on branch tax";
            assert!(
                said.contains("Possible conflict in cart.rs") && said.contains(note),
                "{said}"
            );
            assert!(said.contains("renamed cart.rs to basket.rs"), "{said}");
        });
    }
}

#[test]
fn a_merge_of_the_base_branch_is_advised_only_when_the_checkout_is_ones_own() {
    with_team(Layout::Worktrees, |tax, sale, trunk| {
        sale.next_turn();
        commit(trunk, FILE, &text(&[(2, "main")]));
        let said = tax.writes(FILE, &text(&[(2, "tax")]));
        assert_one_conflict(
            &said,
            &["line 2", "Commit your own files", "`git merge main`"],
        );
        tax.writes(FILE, &text(&[]));

        let other = sale.machine.conversation(&sale.root, "other");
        other.writes_file("notes.md", "Unfinished\n");
        let said = sale.writes(FILE, &text(&[(2, "sale")]));
        assert_one_conflict(&said, &["line 2", "base branch main"]);
        assert!(!said.contains("git "), "{said}");
        assert_eq!(other.writes_file("notes.md", "Finished\n").said, "");
    });
}

#[test]
fn a_fetch_tells_of_a_conflict_with_what_has_landed() {
    with_team(Layout::Clones, |tax, sale, trunk| {
        sale.writes("notes.md", "At work\n");
        assert_eq!(tax.writes(FILE, &text(&[(2, "tax")])), "");
        commit(trunk, FILE, &text(&[(2, "main")]));
        git(trunk, &["push", "-q"]);
        let said = tax.runs("git fetch -q");
        assert_one_conflict(&said, &["line 2", "`git merge origin/main`"]);
    });
}

#[test]
fn an_agent_alone_hears_nothing_and_ci_sees_the_base_branch() {
    let sandbox = start();
    let root = &sandbox.checkout;
    git(root, &["branch", "tax"]);
    commit(root, FILE, &text(&[(2, "main")]));
    git(root, &["switch", "-q", "tax"]);
    let tax = Desk {
        machine: &sandbox,
        root: root.clone(),
        branch: "tax",
    };
    assert_eq!(
        tax.writes(FILE, &text(&[(2, "tax")])) + &tax.next_turn(),
        ""
    );
    tax.conflicts(1)
        .is(json!({"conflicts": [{"path": FILE, "branch": "main"}]}));
    let against = sandbox.cli(&["conflicts", "--base", "tax", "--json"]);
    against.exits(1).json().is(json!({"base": "tax"}));
    let refusal = sandbox.cli(&["conflicts", "--base", "nowhere"]).exits(2);
    assert!(refusal.stderr.contains("nowhere"), "{}", refusal.stderr);
}

#[test]
fn committed_work_alone_gives_a_listing_and_a_merge_order_with_no_server() {
    let sandbox = start();
    let [both, tax, sale] = ["both", "tax", "sale"].map(|name| Desk::worktree(&sandbox, name));
    commit(&both.root, FILE, &text(&[(2, "both"), (49, "both")]));
    commit(&tax.root, FILE, &text(&[(2, "with tax")]));
    commit(&sale.root, FILE, &text(&[(49, "on sale")]));

    tax.conflicts(1).is(json!({
        "conflicts": [{"path": FILE, "branch": "both", "lines": [[2, 2]]}],
        "overlaps": [{"branch": "sale"}],
        "between_others": [{"path": FILE, "side": {"branch": "both"}, "branch": "sale"}],
        "merge_order": [
            {"branch": "sale", "meets": []},
            {"branch": "tax", "meets": []},
            {"branch": "both", "meets": ["sale", "tax"]},
        ],
    }));
    let shown = sandbox
        .cli_in(&both.root, &["conflicts", "--diff"])
        .exits(1)
        .stdout;
    assert!(
        shown.contains("with tax") && shown.contains("on sale"),
        "{shown}"
    );
    assert!(sandbox.local().find().unwrap().is_none());
}

#[test]
fn a_clone_in_ci_sees_the_fetched_branches_but_not_a_squashed_one() {
    let sandbox = start();
    let root = &sandbox.checkout;
    for (branch, line) in [("tax", 2), ("sale", 2), ("done", 30)] {
        git(root, &["switch", "-qc", branch, "main"]);
        commit(root, FILE, &text(&[(line, branch)]));
    }
    git(root, &["switch", "-q", "main"]);
    commit(root, "notes.md", "Before the squash\n");
    commit(root, FILE, &text(&[(30, "done")]));

    let job = sandbox.clone_as("job");
    let list = |code| {
        sandbox
            .cli_in(&job, &["conflicts", "--json"])
            .exits(code)
            .json()
    };
    let order = json!([{"branch": "origin/sale"}, {"branch": "origin/tax"}]);
    list(1).is(json!({
        "base": "origin/main",
        "conflicts": [{"side": {"branch": "origin/sale"}, "branch": "origin/tax"}],
        "merge_order": order,
    }));
    git(&job, &["switch", "-q", "--detach", "origin/tax"]);
    list(1).is(json!({"conflicts": [{"branch": "origin/sale", "lines": [[2, 2]]}]}));
    git(&job, &["branch", "-qrD", "origin/sale"]);
    list(0).is(json!({"conflicts": [], "between_others": []}));
}

#[test]
fn work_that_a_person_has_dropped_or_a_branch_that_was_left_is_no_conflict() {
    with_team(Layout::Worktrees, |tax, sale, _| {
        tax.writes(FILE, &text(&[(2, "tax")]));
        git(&tax.root, &["checkout", "-q", "."]);
        assert_eq!(sale.writes(FILE, &text(&[(2, "sale")])), "");

        tax.writes(FILE, &text(&[(30, "tax")]));
        tax.runs("git commit -qam Tax");
        git(&tax.root, &["switch", "-qc", "next", "main"]);
        git(&tax.root, &["branch", "-qD", "tax"]);
        assert_eq!(sale.writes(FILE, &text(&[(30, "sale")])), "");
    });
}

#[test]
fn a_pull_request_counts_after_its_checkout_has_moved_on_until_it_lands_or_closes() {
    for has_landed in [true, false] {
        with_team(Layout::Clones, |tax, sale, trunk| {
            tax.writes(FILE, &text(&[(2, "tax"), (20, "tax"), (40, "tax")]));
            assert_one_conflict(&sale.writes(FILE, &text(&[(2, "sale")])), &["branch tax"]);
            tax.runs("git commit -qam Tax && git push -q origin tax");
            tax.runs("git switch -qc next origin/main");
            assert_eq!(sale.next_turn(), "");
            let said = sale.writes(FILE, &text(&[(2, "sale"), (20, "sale")]));
            assert_one_conflict(&said, &["20", "branch tax"]);
            let said = tax.writes(FILE, &text(&[(40, "next")]));
            assert_one_conflict(&said, &["line 40", "branch tax"]);
            tax.runs("git checkout -q .");

            match has_landed {
                true => tax.land(trunk, true),
                false => drop(git(trunk, &["push", "-q", "origin", ":tax"])),
            }
            tax.runs("git fetch -qp");
            tax.next_turn();
            sale.conflicts(0).is(json!({"conflicts": []}));
        });
    }
}

#[test]
fn a_conflict_is_not_repeated_for_a_reviewers_copy_or_after_a_rebase() {
    with_team(Layout::Clones, |tax, sale, trunk| {
        tax.writes(FILE, &text(&[(30, "tax")]));
        tax.runs("git commit -qam Tax && git push -q origin tax");
        assert_one_conflict(&sale.writes(FILE, &text(&[(30, "sale")])), &["line 30"]);
        let review = tax.machine.conversation(trunk, "review");
        review.runs_line("git fetch -q && git switch -q tax");
        assert_eq!(sale.next_turn(), "");
        sale.conflicts(1).is(json!({
            "conflicts": [{"branch": "tax"}],
            "merge_order": [{"branch": "sale"}, {"branch": "tax"}],
        }));

        git(trunk, &["switch", "-q", "main"]);
        commit(trunk, FILE, &format!("a\nb\nc\n{}", text(&[])));
        git(trunk, &["push", "-q"]);
        let said = sale.runs("git commit -qam Sale && git pull -q --rebase origin main");
        assert_eq!(said + &sale.next_turn(), "");
        sale.conflicts(1)
            .is(json!({"conflicts": [{"lines": [[33, 33]]}]}));
    });
}

#[test]
fn a_conflict_that_ends_before_its_notice_is_read_is_not_told_until_it_is_back() {
    with_team(Layout::Worktrees, |tax, sale, _| {
        tax.writes(FILE, &text(&[(2, "tax")]));
        for is_idle in [false, true] {
            sale.writes(FILE, &text(&[(2, "sale")]));
            if is_idle {
                tax.agent().end_turn();
            }
            sale.writes(FILE, &text(&[]));
            match is_idle {
                true => assert_eq!(tax.next_turn(), ""),
                false => assert_eq!(tax.agent().hears(), ""),
            }
        }
        sale.writes(FILE, &text(&[(2, "sale")]));
        assert_one_conflict(&tax.next_turn(), &["line 2"]);
    });
}

#[test]
fn a_merge_is_advised_once_whether_a_conflict_or_a_stale_copy_comes_first() {
    for is_conflict_first in [true, false] {
        with_team(Layout::Worktrees, |tax, sale, trunk| {
            if is_conflict_first {
                sale.writes(FILE, &text(&[(2, "sale")]));
            }
            tax.writes(FILE, &text(&[(2, "tax")]));
            tax.runs("git commit -qam Tax");
            tax.agent().end_turn();
            tax.land(trunk, true);
            let said = sale.next_turn() + &sale.writes(FILE, &text(&[(2, "on sale")]));
            assert_eq!(said.matches("`git merge main`").count(), 1, "{said}");
            assert_eq!(said.contains("STALE"), !is_conflict_first, "{said}");
            assert!(said.contains("your base branch main"), "{said}");
        });
    }
}

#[test]
fn a_listing_with_a_branch_that_has_no_checkout_still_reaches_the_server() {
    with_team(Layout::Worktrees, |tax, _, trunk| {
        git(trunk, &["switch", "-qc", "old"]);
        commit(trunk, FILE, &text(&[(2, "old")]));
        git(trunk, &["switch", "-q", "main"]);
        tax.writes(FILE, &text(&[(2, "tax")]));
        let listed = tax.conflicts(1);
        assert_eq!(listed["note"], Value::Null);
        listed.is(json!({"conflicts": [{"branch": "old"}]}));
    });
}

#[test]
fn a_stacked_branch_merges_after_its_parent_and_a_shallow_clone_does_not_pass() {
    let sandbox = start();
    let root = &sandbox.checkout;
    git(root, &["branch", "-m", "develop"]);
    for branch in ["tax", "sale"] {
        git(root, &["switch", "-qc", branch]);
        commit(root, FILE, &text(&[(2, branch)]));
    }
    git(root, &["switch", "-q", "develop"]);
    let listed = sandbox.cli(&["conflicts", "--json"]).exits(0).json();
    let order = json!([{"branch": "tax"}, {"branch": "sale"}]);
    listed.is(json!({"base": "develop", "merge_order": order}));

    git(root, &["switch", "-q", "sale"]);
    let url = format!("file://{}", root.display());
    let clone = [
        "clone",
        "-q",
        "--depth=1",
        "--no-single-branch",
        &url,
        "job",
    ];
    git(&sandbox.base, &clone);
    let job = sandbox.base.join("job");
    let refusal = sandbox.cli_in(&job, &["conflicts", "--base", "origin/develop"]);
    assert!(refusal.exits(2).stderr.contains("--unshallow"));
}
