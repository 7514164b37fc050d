//! The git commands that move a whole checkout.

use std::collections::BTreeSet;

use super::{Deed, Kind, Run};
use crate::harm::places::real;

const RESTORE_ALL: [&str; 4] = ["restore", "--source=HEAD", "--staged", "--worktree"];

impl Run<'_, '_> {
    /// Notes a switch, unless the files stay as they are. Returns whether it is one.
    fn switch_to(&mut self, tree: Option<&str>) -> bool {
        let is_switch = tree.is_some() && tree != self.tree("HEAD").as_deref();
        if is_switch {
            self.note(Deed::Switch, BTreeSet::new());
        }
        is_switch
    }

    /// Every tracked file becomes that of `tree`, or else of the present commit.
    fn force(&mut self, tree: Option<&str>) {
        let mut files = self.files(Kind::Tracked, &[]);
        if self.switch_to(tree) {
            files.extend(self.in_the_way_of(tree.unwrap_or_default(), &[]));
            self.note(Deed::Discard, files);
        } else {
            self.note_narrowable(Deed::Discard, files, &RESTORE_ALL);
        }
    }

    /// What `reset --merge` discards. It gives up on a file that has changed since it was staged.
    fn discard_staged(&mut self) {
        let files = self.files(Kind::Staged, &[]);
        self.note(Deed::Discard, files);
    }

    pub(super) fn reset(&mut self) {
        if !self.given.has("--hard --merge --keep") {
            return;
        }
        let tree = self.operand(0).and_then(|revision| self.tree(revision));
        if self.given.has("--hard") {
            return self.force(tree.as_deref());
        }
        self.switch_to(tree.as_deref());
        if self.given.has("--merge") {
            self.discard_staged();
        }
    }

    /// The tree of a branch, which may as yet exist only on a remote.
    fn tree_of_branch(&self, name: &str) -> Option<String> {
        self.tree(name).or_else(|| {
            let pattern = format!("refs/remotes/*/{name}");
            let trees = self.ask(&["for-each-ref", "--format=%(tree)", &pattern])?;
            let is_plain = !name.contains(['*', '?', '[']);
            trees.lines().next().filter(|_| is_plain).map(str::to_owned)
        })
    }

    pub(super) fn checkout(&mut self) {
        let given = self.given;
        let names_tree = given.separator != Some(0);
        let first = self.operand(0).filter(|_| names_tree);
        let tree = first.and_then(|name| self.tree_of_branch(name));
        let has_source = match given.separator {
            Some(before) => before > 0,
            None => tree.is_some() || given.has("-b -B --orphan --detach -t --track"),
        };
        let specs = given.operands.get(usize::from(has_source)..);
        match specs.unwrap_or_default() {
            [] => self.change_branch(tree.as_deref()),
            specs if has_source => {
                let source = given.operands.first();
                self.restore_from(source, &["--staged", "--worktree"], specs);
            }
            specs => self.restore_from(None, &[], specs),
        }
    }

    pub(super) fn switch(&mut self) {
        if self.given.has("--orphan") {
            self.note(Deed::Switch, BTreeSet::new());
        }
        let tree = self.operand(0).and_then(|name| self.tree_of_branch(name));
        self.change_branch(tree.as_deref());
    }

    fn change_branch(&mut self, tree: Option<&str>) {
        if self.given.has("-f --force --discard-changes") {
            self.force(tree);
        } else {
            self.switch_to(tree);
        }
    }

    pub(super) fn read_tree(&mut self) {
        if !self.given.has("-u") || self.given.has("--prefix") {
            return;
        }
        let last = self.given.operands.last().and_then(|word| word.literal());
        let tree = last.and_then(|revision| self.tree(revision));
        if self.given.has("--reset") {
            self.force(tree.as_deref());
        } else {
            self.switch_to(tree.as_deref());
        }
    }

    pub(super) fn bisect(&mut self) {
        let revisions = self.given.separator.unwrap_or(self.given.operands.len());
        let moves = match self.operand(0) {
            Some("start") => revisions > 2 && !self.given.has("--no-checkout"),
            Some("good" | "bad" | "old" | "new" | "skip" | "run" | "reset") => {
                self.is_under_way(&["BISECT_START"])
            }
            _ => false,
        };
        if moves {
            self.note(Deed::Switch, BTreeSet::new());
        }
    }

    /// Whether git has one of the files that mark an unfinished operation.
    fn is_under_way(&self, marks: &[&str]) -> bool {
        let folder = leasehold_git::own_directory(&self.root);
        folder.is_some_and(|folder| marks.iter().any(|mark| folder.join(mark).exists()))
    }

    /// `merge`, `pull`, `rebase`, `cherry-pick`, `revert` and `am`. Git itself stops them short of
    /// uncommitted work, except when they stash it or are given up.
    pub(super) fn combine(&mut self) {
        let name = self.call.subcommand.as_str();
        if self.given.has("--abort --skip") {
            let marks: &[&str] = match name {
                "merge" => &["MERGE_HEAD"],
                "rebase" | "am" => &["rebase-merge", "rebase-apply"],
                _ => &["CHERRY_PICK_HEAD", "REVERT_HEAD", "sequencer"],
            };
            if self.is_under_way(marks) {
                let is_hard = name == "rebase";
                let files = self.files(if is_hard { Kind::Tracked } else { Kind::Staged }, &[]);
                self.note(Deed::Discard, files);
            }
            return;
        }
        let is_resumed = self
            .given
            .has("--continue --quit --edit-todo --show-current-patch");
        if is_resumed || !matches!(name, "merge" | "pull" | "rebase") {
            return;
        }
        if name == "rebase" {
            let branch = self.operand(1).and_then(|branch| self.tree(branch));
            self.switch_to(branch.as_deref());
        }
        if self.stashes_first(name) {
            let files = self.files(Kind::Tracked, &[]);
            self.note(Deed::Stash, files);
        }
    }

    fn stashes_first(&self, name: &str) -> bool {
        if self.given.has("--autostash --no-autostash") {
            return !self.given.has("--no-autostash");
        }
        let rebases = match name {
            "pull" if self.given.has("-r --rebase --no-rebase") => !self.given.has("--no-rebase"),
            "pull" => self.setting("pull.rebase") == Some(true),
            _ => name == "rebase",
        };
        let key = if rebases { "rebase" } else { "merge" };
        self.setting(&format!("{key}.autoStash")) == Some(true)
    }

    pub(super) fn worktree(&mut self) {
        let (Some("remove" | "move"), Some(word)) = (self.operand(0), self.given.operands.get(1))
        else {
            return;
        };
        let paths = self.command().paths([word]);
        let paths: Vec<_> = paths.iter().filter_map(|path| real(path)).collect();
        for root in leasehold_git::worktrees(&self.root) {
            // Git also takes the last parts of a worktree's path as its name.
            let is_named = word.literal().is_some_and(|name| root.ends_with(name));
            if paths.contains(&root) || (paths.is_empty() && is_named) {
                self.harms.push(self.places.removal_of(&root));
            }
        }
    }

    pub(super) fn branch_from_stash(&mut self) {
        let stash = self.operand(2).unwrap_or("stash");
        let base = self.tree(&format!("{stash}^"));
        self.switch_to(base.as_deref());
    }
}
