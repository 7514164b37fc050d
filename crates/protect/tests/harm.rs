//! What a line is foreseen to harm, against what bash and git then really do.
#![cfg(unix)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use leasehold_protect::harm::{self, Deed, Harm};
use leasehold_protect::shell;
use tempfile::TempDir;

/// `old` differs in `clean.txt`, `wide` also has `src/new.txt`, and `clash` cannot be merged.
const HISTORY: &str = r#"
    git init -q -b main; git config user.name t; git config user.email t@example.invalid
    mkdir src spare
    for f in clean.txt theirs.txt gone.txt mine.txt src/staged.txt 'src/m[1].txt' src/m1.txt \
        spare/m1.txt; do echo one >"$f"; done
    echo ignored >.gitignore; ln -s theirs.txt link; ln -s src folder-link
    git add -A; git commit -qm one
    git checkout -qb old; echo old >clean.txt; git commit -qam old
    git checkout -qb wide; echo wide >src/new.txt; git add -A; git commit -qm wide
    git checkout -qb clash main; echo clash >clean.txt; git commit -qam clash
    git checkout -q main; echo two >clean.txt; git commit -qam two
    git branch same; git update-ref refs/remotes/origin/far old
    git config remote.origin.fetch '+refs/heads/*:refs/remotes/origin/*'
"#;
const WORK: &str = r#"
    mkdir fresh; rm gone.txt
    for f in theirs.txt src/staged.txt src/m1.txt src/new.txt fresh/deep.log added.txt \
        mine.txt 'src/m[1].txt' "it's \$new"; do echo "work on $f" >"$f"; done
    git add src/staged.txt added.txt
"#;
const OWN: [&str; 3] = ["mine.txt", "src/m[1].txt", "it's $new"];
const THEIRS: [&str; 7] = [
    "theirs.txt",
    "gone.txt",
    "added.txt",
    "src/staged.txt",
    "src/m1.txt",
    "src/new.txt",
    "fresh/deep.log",
];

type Files = BTreeSet<String>;

struct Checkout {
    _folder: TempDir,
    root: PathBuf,
}

impl Checkout {
    fn empty() -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap().join("repo");
        fs::create_dir(&root).unwrap();
        Self {
            _folder: folder,
            root,
        }
    }

    /// `before` runs between the last commit and the uncommitted work.
    fn new(before: &str) -> Self {
        let checkout = Self::empty();
        assert!(checkout.run(&format!("set -e\n{HISTORY}\n{before}\n{WORK}")));
        checkout
    }

    fn copy(&self) -> Self {
        let copy = Self::empty();
        let from = self.root.display();
        copy.run(&format!("cp -a {from}/. . && git update-index --refresh"));
        copy
    }

    fn run(&self, line: &str) -> bool {
        let mut bash = Command::new("bash");
        bash.args(["-c", line]).current_dir(&self.root);
        bash.env("GIT_CONFIG_GLOBAL", "/dev/null");
        bash.output().unwrap().status.success()
    }

    fn foresee(&self, line: &str) -> Vec<Harm> {
        let changed = |_: &Path| OWN.into_iter().chain(THEIRS).map(str::to_owned).collect();
        harm::foresee(&shell::read(line, &self.root), &self.root, &changed)
    }

    fn read(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.root.join(file)).ok()
    }

    fn contents(&self) -> BTreeMap<&'static str, Option<String>> {
        let files = OWN.into_iter().chain(THEIRS);
        files.map(|file| (file, self.read(file))).collect()
    }

    /// Runs a line, and returns the uncommitted files that it changed.
    fn changed_by(&self, line: &str) -> Files {
        let before = self.contents();
        self.run(line);
        let after = self.contents();
        let changed = before.keys().filter(|file| before[*file] != after[*file]);
        changed.map(|file| (*file).to_owned()).collect()
    }
}

fn files_of(harms: &[Harm]) -> Files {
    harms.iter().flat_map(|harm| harm.files.clone()).collect()
}

fn has(harms: &[Harm], deed: Deed) -> bool {
    harms.iter().any(|harm| harm.deed == deed)
}

/// Each line must harm something, and just what was foreseen. Returns those that can be narrowed.
/// A narrowed line must do the same to the caller's files, and nothing to the others.
#[track_caller]
fn assert_foreseen<'a>(template: &Checkout, lines: &[&'a str]) -> Vec<&'a str> {
    let (mut wrong, mut narrowed) = (Vec::new(), Vec::new());
    for line in lines {
        let checkout = template.copy();
        let harms = checkout.foresee(line);
        let foreseen = (files_of(&harms), has(&harms, Deed::Switch));
        let clean = checkout.read("clean.txt");
        let changed = checkout.changed_by(line);
        let has_switched = checkout
            .read("clean.txt")
            .is_some_and(|now| Some(now) != clean);
        let found = (changed, has_switched);
        if harms.is_empty() || foreseen != found {
            wrong.push(format!("{line}: foresaw {foreseen:?}, found {found:?}"));
        }
        for harm in &harms {
            let own: Vec<_> = OWN
                .into_iter()
                .filter(|file| harm.files.contains(*file))
                .collect();
            let Some(narrower) = harm.limited_to(&own, &checkout.root) else {
                continue;
            };
            let other = template.copy();
            let foreseen = files_of(&other.foresee(&narrower));
            let changed = other.changed_by(&narrower);
            let is_same = own
                .iter()
                .all(|file| other.read(file) == checkout.read(file));
            if !is_same
                || changed != foreseen
                || changed != own.iter().map(|&f| f.to_owned()).collect()
            {
                wrong.push(format!("{line}: `{narrower}` changed {changed:?}"));
            }
            narrowed.push(*line);
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    narrowed
}

#[test]
fn a_command_that_takes_many_files_can_be_narrowed_to_the_callers_own() {
    let lines = [
        "git reset --hard",
        "git reset -q --hard same",
        "cd src && git reset --hard HEAD",
        "git checkout .",
        "git -C src checkout -- .",
        "git checkout -- '*.txt'",
        "git checkout HEAD -- .",
        "git checkout wide src",
        "git checkout -f",
        "git checkout -fb new",
        "git switch --discard-changes same",
        "git restore .",
        "git restore :/ ':!theirs.txt'",
        "git restore -SW .",
        "git restore --source wide src",
        "git stash",
        "git stash -u",
        "git stash save 'a message'",
        "git stash push -m \"it's mine\" -- src",
        "git stash --keep-index",
        "git clean -f",
        "git clean -fdx",
        "git clean -fd -e '*.log'",
        "git -c clean.requireForce=false clean",
        "git rm -rf src",
        "git read-tree --reset -u HEAD",
        "git checkout-index -af",
        "git diff | git apply -R",
        "git diff src >../p && git apply -R ../p",
        "bash -c 'env A=1 git -c alias.wipe=\"reset --hard\" wipe'",
        "rm -rf src",
        "cd src; rm *.txt",
        "sed -i -e s/work/play/ src/*.txt mine.txt",
        "perl -pi -e s/work/play/ mine.txt theirs.txt",
        "truncate -s 0 mine.txt theirs.txt",
        "find . -name 'm*.txt' -delete",
        "find src -type f -exec sed -i s/work/play/ {} +",
    ];
    assert_eq!(assert_foreseen(&Checkout::new(""), &lines), lines);
}

#[test]
fn other_harm_is_foreseen_file_for_file() {
    assert_foreseen(
        &Checkout::new(""),
        &[
            "git checkout old",
            "git checkout --detach old",
            "git checkout -b new old",
            "git checkout far",
            "git checkout -",
            "git checkout -f wide",
            "git switch old",
            "git switch -c new old",
            "git reset --hard wide",
            "git reset --keep old",
            "git reset --merge",
            "git checkout theirs.txt",
            "git checkout -- gone.txt",
            "git stash --staged",
            "git add -A && git reset --hard",
            "git reset && git clean -fd",
            "git clean -f fresh",
            "cd src && git clean -f",
            "git mv theirs.txt moved",
            "git mv -f spare/m1.txt src",
            "mv src moved",
            "mv spare/m1.txt src",
            "cp clean.txt theirs.txt",
            "cp -r spare/. src",
            "cp -rT spare src",
            "echo x >theirs.txt",
            "echo x >link",
            "echo x | tee folder-link/new.txt",
            "for f in theirs added; do rm $f.txt; done",
            "find . -type d -name fresh -exec rm -rf {} +",
            "find . -maxdepth 1 -iname 'T*' ! -name '*.log' -delete",
        ],
    );
}

#[test]
fn what_harms_nothing_is_not_taken_for_harm() {
    let template = Checkout::new("");
    for line in [
        "git checkout -b new",
        "git checkout same",
        "git switch -c new",
        "git checkout -- clean.txt src/staged.txt",
        "git checkout old -- clean.txt",
        "git reset",
        "git reset --soft HEAD~",
        "git reset --keep",
        "git restore --staged .",
        "git rm --cached -f theirs.txt",
        "git rm theirs.txt",
        "git mv -n theirs.txt moved",
        "git mv spare/m1.txt src",
        "git clean -nfd",
        "git clean -d",
        "git clean -fdX",
        "git stash list; git stash create",
        "git merge --abort; git rebase --abort",
        "git diff | git apply -R --check",
        "git add -A && git commit -m x && git reset --hard && git clean -fd",
        "git commit -m 'git reset --hard'; echo git stash # rm -rf src",
        "cat <<'END'\ngit clean -fd\nEND",
        "rm src; rm -r link folder-link spare",
        "cp -r spare src; cp -n clean.txt theirs.txt; cp theirs.txt copy",
        "sed s/work/play/ theirs.txt >../out",
        "find . -name '*.txt'; find . -name '*.pyc' -delete",
    ] {
        let checkout = template.copy();
        assert_eq!(checkout.foresee(line), [], "{line}");
        assert_eq!(checkout.changed_by(line), Files::new(), "{line}");
    }
    // An append keeps what is there, and the rest cannot be read.
    for line in [
        "echo x >>theirs.txt",
        "rm $(ls)",
        "git checkout -- \"$F\"",
        "git clean -f $F",
    ] {
        assert_eq!(template.foresee(line), [], "{line}");
    }
}

#[test]
fn giving_up_a_merge_or_a_rebase_discards_work() {
    for (start, end) in [
        ("git merge clash", "git merge --abort"),
        ("git cherry-pick clash", "git cherry-pick --abort"),
        ("git rebase clash", "git rebase --abort"),
        ("git rebase clash", "git rebase --skip"),
    ] {
        let checkout = Checkout::new(&format!("{start} || true"));
        let mut foreseen = files_of(&checkout.foresee(end));
        assert!(foreseen.remove("clean.txt"), "{end}");
        assert_eq!(foreseen, checkout.changed_by(end), "{end}");
    }
}

#[test]
fn an_autostash_takes_what_a_stash_does() {
    let checkout = Checkout::new("");
    let stashed = checkout.copy().changed_by("git stash");
    // The rebase stops at a conflict, and so keeps its stash.
    for line in [
        "git rebase --autostash clash",
        "git -c rebase.autoStash=true rebase clash",
    ] {
        assert_eq!(files_of(&checkout.foresee(line)), stashed);
        assert_eq!(checkout.copy().changed_by(line), stashed);
    }
    assert_eq!(checkout.foresee("git pull --rebase"), []);
    checkout.run("git config rebase.autoStash true");
    assert_eq!(files_of(&checkout.foresee("git pull --rebase")), stashed);
    assert_eq!(
        checkout.foresee("git pull; git rebase --no-autostash old"),
        []
    );
}

#[test]
fn a_patch_in_reverse_and_a_dropped_stash_name_their_files() {
    let checkout = Checkout::new("");
    checkout.run("git diff theirs.txt >../p");
    let foreseen = files_of(&checkout.foresee("git apply -R ../p"));
    assert_eq!(foreseen, Files::from(["theirs.txt".to_owned()]));
    assert_eq!(foreseen, checkout.changed_by("git apply -R ../p"));
    let stashed = checkout.changed_by("git stash -u");
    for line in ["git stash drop", "git stash drop 0", "git stash clear"] {
        let harms = checkout.foresee(line);
        assert!(has(&harms, Deed::DropStash));
        assert_eq!(files_of(&harms), stashed, "{line}");
    }
}

#[test]
fn the_removal_of_a_worktree_is_foreseen() {
    let checkout = Checkout::new("");
    let tree = checkout.root.join("ignored/tree");
    for (line, is_removed) in [
        ("git worktree remove --force ignored/tree", true),
        ("git worktree remove tree", true),
        ("rm -rf ignored", true),
        ("git clean -ffdx", true),
        ("git clean -fdx", false),
        ("git clean -ffd", false),
        ("git worktree prune; rm -rf ignored/tree/spare", false),
    ] {
        checkout.run("git worktree prune; git worktree add --detach ignored/tree");
        let is_removal = |harm: &Harm| harm.deed == Deed::RemoveCheckout && harm.root == tree;
        assert_eq!(
            checkout.foresee(line).iter().any(is_removal),
            is_removed,
            "{line}"
        );
        checkout.run(line);
        assert_eq!(!tree.exists(), is_removed, "{line}");
    }
}

#[test]
fn a_narrower_line_works_from_any_folder_and_is_never_for_no_files() {
    let template = Checkout::new("");
    for line in ["git reset --hard", "rm mine.txt theirs.txt"] {
        let checkout = template.copy();
        let harm = checkout.foresee(line).remove(0);
        assert_eq!(harm.limited_to(&[], &checkout.root), None);
        assert_eq!(harm.limited_to(&["a\nb"], &checkout.root), None);
        let narrower = harm.limited_to(&["mine.txt"], &checkout.root.join("src"));
        let changed = checkout.changed_by(&format!("cd src && {}", narrower.unwrap()));
        assert_eq!(changed, Files::from(["mine.txt".to_owned()]));
    }
}
