//! The git commands that take chosen files.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Deed, Kind, Run};
use crate::harm::files::of_transfer;
use crate::shell::{Arguments, GitCall, Word};

impl Run<'_, '_> {
    pub(super) fn restore(&mut self) {
        let given = self.given;
        let is_staged = given.has("-S --staged");
        if given.operands.is_empty() || (is_staged && !given.has("-W --worktree")) {
            return;
        }
        let head = Word::Literal("HEAD".to_owned());
        let source = given.values("-s --source").last();
        if is_staged {
            let both = ["--staged", "--worktree"];
            self.restore_from(source.or(Some(&head)), &both, &given.operands);
        } else {
            self.restore_from(source, &[], &given.operands);
        }
    }

    /// The files become those of `source`, or else of the index.
    pub(super) fn restore_from(&mut self, source: Option<&Word>, options: &[&str], specs: &[Word]) {
        let Some(source) = source else {
            let files = self.files(Kind::Unstaged, specs);
            if self.given.has("--ours --theirs -m --merge --conflict") {
                return self.note(Deed::Discard, files);
            }
            return self.note_narrowable(Deed::Discard, files, &["restore"]);
        };
        let mut files = self.files(Kind::Tracked, specs);
        let Some((name, tree)) = source
            .literal()
            .and_then(|name| Some((name, self.tree(name)?)))
        else {
            return self.note(Deed::Discard, files);
        };
        // Unlike `restore`, `checkout` leaves a file alone that its source lacks.
        if self.call.subcommand == "checkout" && !self.given.has("--no-overlay") {
            let listing = ["ls-tree", "-r", "-z", "--name-only", "--full-tree", &tree];
            files = &files & &self.list(&listing);
        }
        files.extend(self.in_the_way_of(&tree, specs));
        let source = format!("--source={name}");
        let narrower = [&["restore", &source], options].concat();
        self.note_narrowable(Deed::Discard, files, &narrower);
    }

    pub(super) fn checkout_index(&mut self) {
        if !self.given.has("-f --force") || self.given.has("--prefix --temp") {
            return;
        }
        let here = [Word::Literal(".".to_owned())];
        let given = self.given;
        if given.has("-a --all") {
            self.restore_from(None, &[], &here);
        } else if !given.operands.is_empty() {
            self.restore_from(None, &[], &given.operands);
        }
    }

    pub(super) fn stash(&mut self) {
        let given = self.given;
        let words = &given.operands[..];
        if words.is_empty() || given.separator == Some(0) {
            return self.push_stash(words);
        }
        match self.operand(0) {
            Some("push") => self.push_stash(&words[1..]),
            Some("save") => self.push_stash(&[]),
            Some("branch") => self.branch_from_stash(),
            Some("drop" | "clear") => self.drop_stash(),
            _ => {}
        }
    }

    fn push_stash(&mut self, specs: &[Word]) {
        let given = self.given;
        let mut narrower = vec!["stash", "push"];
        let mut kind = Kind::Tracked;
        if given.has("-S --staged") {
            kind = Kind::Staged;
            narrower.push("--staged");
        } else if given.has("-k --keep-index") {
            kind = Kind::Unstaged;
            narrower.push("--keep-index");
        }
        let mut files = self.files(kind, specs);
        if given.has("-u --include-untracked -a --all") {
            files.extend(self.files(Kind::Untracked, specs));
            narrower.push("-u");
        }
        if let Some(message) = given.values("-m --message").find_map(Word::literal) {
            narrower.extend(["-m", message]);
        }
        self.note_narrowable(Deed::Stash, files, &narrower);
    }

    fn drop_stash(&mut self) {
        let mut calls = self.earlier.iter().filter_map(GitCall::of);
        let is_renumbered = calls.any(|call| {
            let action = call.arguments.first().and_then(Word::literal);
            call.subcommand == "stash" && !matches!(action, Some("list" | "show"))
        });
        let stashes = match (self.operand(0), self.given.operands.get(1)) {
            (Some("clear"), _) => self.list(&["stash", "list", "-z", "--format=%H"]),
            _ if is_renumbered => return,
            (_, None) => BTreeSet::from(["stash".to_owned()]),
            (_, Some(word)) => match word.literal() {
                Some(name) if name.parse::<usize>().is_ok() => [format!("stash@{{{name}}}")].into(),
                Some(name) if !name.starts_with('-') => [name.to_owned()].into(),
                _ => return,
            },
        };
        let mut files = BTreeSet::new();
        for stash in &stashes {
            let (base, untracked) = (format!("{stash}^1"), format!("{stash}^3"));
            files.extend(self.list(&["diff-tree", "-r", "-z", "--name-only", &base, stash]));
            let listing = ["ls-tree", "-r", "-z", "--name-only", "--full-tree"];
            files.extend(self.list(&[&listing[..], &[&untracked]].concat()));
        }
        self.note(Deed::DropStash, files);
    }

    pub(super) fn clean(&mut self) {
        let given = self.given;
        let forces = given.options.iter();
        let forces = forces.filter(|(name, _)| name == "-f" || name == "--force");
        let forces = forces.count();
        if given.has("-i --interactive")
            || (forces == 0 && self.setting("clean.requireForce") != Some(false))
        {
            return;
        }
        let excluded = given.values("-e --exclude");
        let Some(excluded) = excluded.map(Word::text).collect::<Option<Vec<_>>>() else {
            return;
        };
        let here = [Word::Literal(".".to_owned())];
        let has_specs = !given.operands.is_empty();
        let specs = if has_specs {
            &given.operands[..]
        } else {
            &here
        };
        let enters_folders = has_specs || given.has("-d");
        if forces > 1 && enters_folders && excluded.is_empty() {
            self.clean_worktrees(specs);
        }
        if given.has("-X") {
            return;
        }
        let others = ["ls-files", "-z", "--full-name", "-o"];
        let mut spared = BTreeSet::new();
        if !excluded.is_empty() {
            let mut question = [&others[..], &["-i"]].concat();
            question.extend(excluded.iter().flat_map(|pattern| ["-x", *pattern]));
            spared.extend(self.list(&question));
        }
        if !enters_folders {
            let entries = self.list(&[&others[..], &["--directory"]].concat());
            spared.extend(entries.into_iter().filter(|entry| entry.ends_with('/')));
        }
        let spared: BTreeSet<&Path> = spared.iter().map(Path::new).collect();
        let mut files = self.files(Kind::Untracked, specs);
        // A folder among the untracked files is another repository.
        files.retain(|file| {
            let mut outwards = Path::new(file).ancestors();
            !outwards.any(|path| spared.contains(path))
                && !self.root.join(file).join(".git").exists()
        });
        self.note_narrowable(Deed::Delete, files, &["clean", "-f"]);
    }

    /// With `-ff`, `clean` also removes the worktrees that editors keep inside a checkout.
    fn clean_worktrees(&mut self, specs: &[Word]) {
        for folder in self.command().paths(specs) {
            for root in self.places.checkouts_in(&folder) {
                if root == self.root {
                    continue;
                }
                let question = ["check-ignore", "--", &root.to_string_lossy()];
                let is_ignored = self.ask(&question).is_some();
                if self.given.has("-x") || is_ignored == self.given.has("-X") {
                    self.harms.push(self.places.removal_of(&root));
                }
            }
        }
    }

    /// Without `-f`, git itself refuses to remove a changed file.
    pub(super) fn remove(&mut self) {
        let given = self.given;
        if given.has("-f --force") && !given.has("--cached") && !given.operands.is_empty() {
            let mut files = self.files(Kind::Tracked, &given.operands);
            files.retain(|file| self.root.join(file).symlink_metadata().is_ok());
            self.note_narrowable(Deed::Delete, files, &["rm", "-f"]);
        }
    }

    pub(super) fn rename(&mut self) {
        let mut harms = of_transfer(&self.command(), self.given, true, self.places);
        if !self.given.has("-f --force") {
            harms.retain(|harm| harm.deed != Deed::Overwrite);
        }
        self.harms.extend(harms);
    }

    /// A patch that is applied in reverse takes changes back.
    pub(super) fn apply(&mut self) {
        let only_looks = "--check --cached --stat --numstat --summary";
        let is_narrowed = self.given.has("-p --directory --include --exclude");
        if !self.given.has("-R --reverse") || self.given.has(only_looks) || is_narrowed {
            return;
        }
        if let Some(files) = self.diff_before() {
            return self.note_narrowable(Deed::Discard, files, &["restore"]);
        }
        let mut named = BTreeSet::new();
        for patch in self.command().paths(&self.given.operands) {
            if patch.is_file() {
                let rows = self.list(&["apply", "--numstat", "-z", &patch.to_string_lossy()]);
                let paths = rows.iter().filter_map(|row| row.splitn(3, '\t').nth(2));
                named.extend(paths.map(str::to_owned));
            }
        }
        let changed = &self.files(Kind::Tracked, &[]) | &self.files(Kind::Untracked, &[]);
        self.note(Deed::Discard, &named & &changed);
    }

    /// The files of a plain `git diff` just before this command, whose patch it is taken to get.
    fn diff_before(&mut self) -> Option<BTreeSet<String>> {
        let command = self.earlier.last()?;
        let call = GitCall::of(command).filter(|call| call.subcommand == "diff")?;
        let written = command.redirected_writes().into_iter();
        let written: Vec<_> = written.map(|write| write.path).collect();
        let mut patches = self.given.operands.clone();
        patches.retain(|word| word.literal() != Some("-"));
        let given = Arguments::read(&call.arguments, "");
        let is_plain = !given.has("--cached --staged") && call.directory == self.call.directory;
        let patches = command.paths(&patches);
        (is_plain && patches == written).then(|| self.files(Kind::Unstaged, &given.operands))
    }
}
