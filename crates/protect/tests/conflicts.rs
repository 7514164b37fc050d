//! Predicted merges, against what git then does.
#![cfg(unix)]

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use leasehold_api::conflicts::{Summary, limits};
use leasehold_git::Git;
use leasehold_protect::conflicts::{Cache, Kind, Meeting, exact, predict, summarise, their_lines};

/// A repository on `main`, and two clones that have none of each other's work.
struct World {
    _folder: tempfile::TempDir,
    main: PathBuf,
    ours: PathBuf,
    theirs: PathBuf,
}

fn try_git(root: &Path, line: &str) -> Option<String> {
    let git = Git::isolated(&[("PATH", std::env::var_os("PATH").unwrap())]).in_directory(root);
    let git = git.args(&["-c", "user.name=a", "-c", "user.email=a@example.invalid"]);
    git.args(&Vec::from_iter(line.split(' '))).run().ok()
}

#[track_caller]
fn git(root: &Path, line: &str) -> String {
    try_git(root, line).expect(line)
}

fn write(root: &Path, path: &str, text: &str) {
    fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    fs::write(root.join(path), text).unwrap();
}

fn commit(root: &Path) {
    git(root, "add -A");
    git(root, "commit -q --allow-empty -m Work");
}

/// Thirty lines, with this text in place of some.
fn text(changes: &[(usize, &str)]) -> String {
    let line = |number| match changes.iter().find(|(at, _)| *at == number) {
        Some((_, changed)) => (*changed).to_owned(),
        None => format!("line {number}\n"),
    };
    (1..=30).map(line).collect()
}

fn summary(root: &Path) -> Summary {
    summarise(root, "origin/main", &mut Cache::default()).unwrap()
}

fn kinds(meetings: &[Meeting]) -> Vec<(&str, Kind)> {
    meetings
        .iter()
        .map(|it| (it.path.as_str(), it.kind))
        .collect()
}

impl World {
    fn new(files: &[&str]) -> Self {
        Self::cloned_with(files, "")
    }

    fn cloned_with(files: &[&str], option: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let [main, ours, theirs] = ["main", "ours", "theirs"].map(|it| folder.path().join(it));
        git(folder.path(), "init -q -b main main");
        git(&main, "config uploadpack.allowFilter true");
        for file in files {
            write(&main, file, &text(&[]));
        }
        commit(&main);
        for name in ["ours", "theirs"] {
            let line = format!("clone -q {option}file://{} {name}", main.display());
            git(folder.path(), &line);
        }
        Self {
            _folder: folder,
            main,
            ours,
            theirs,
        }
    }

    fn predict(&self) -> Vec<Meeting> {
        predict(&self.ours, &summary(&self.ours), &summary(&self.theirs))
    }

    fn exact(&self) -> Vec<Meeting> {
        let (own, other) = (summary(&self.ours), summary(&self.theirs));
        exact(&self.ours, &own, &other, Some(&self.theirs))
    }

    /// Commits both sides and merges them. Returns the files that git stops at.
    fn merge(&self) -> BTreeSet<String> {
        commit(&self.ours);
        commit(&self.theirs);
        try_git(&self.ours, "pull -q --no-rebase --no-edit ../theirs");
        let unmerged = git(&self.ours, "diff --name-only --diff-filter=U");
        unmerged.lines().map(str::to_owned).collect()
    }
}

#[test]
fn seeded_edits_conflict_exactly_where_git_says() {
    let names = Vec::from_iter((0..300).map(|number| format!("{number}.txt")));
    let world = World::new(&Vec::from_iter(names.iter().map(String::as_str)));
    let mut state = 14_u64;
    let mut below = |bound: usize| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (state >> 33) as usize % bound
    };
    for (name, root) in (names.iter()).flat_map(|it| [(it, &world.ours), (it, &world.theirs)]) {
        let edits = Vec::from_iter((0..=below(3)).map(|_| {
            let at = 1 + below(30);
            let texts = [
                String::new(),
                format!("new {at}\n"),
                format!("line {at}\nmore {at}\n"),
            ];
            (at, texts[below(3)].clone())
        }));
        write(
            root,
            name,
            &text(&Vec::from_iter(edits.iter().map(|it| (it.0, &*it.1)))),
        );
    }
    let conflicts = |meetings: Vec<Meeting>| {
        let conflicts = meetings.into_iter().filter(|it| it.kind != Kind::Clean);
        BTreeSet::from_iter(conflicts.map(|it| it.path))
    };
    let (predicted, checked) = (conflicts(world.predict()), conflicts(world.exact()));
    let unmerged = world.merge();
    assert!((30..270).contains(&unmerged.len()), "{}", unmerged.len());
    assert_eq!(predicted, unmerged);
    assert_eq!(checked, unmerged);
}

#[test]
fn each_kind_of_whole_file_conflict_is_named() {
    let world = World::new(&[]);
    let files = ["deleted", "renamed", "twice", "dropped", "old/moved"];
    let own_text = |name: &str, change| text(&[(2, change)]).replace("line", name);
    for name in files {
        write(&world.main, name, &own_text(name, "two\n"));
    }
    write(&world.main, "logo", "\0");
    commit(&world.main);
    let (ours, theirs) = (&world.ours, &world.theirs);
    for (root, side) in [(ours, "ours\n"), (theirs, "theirs\n")] {
        git(root, "pull -q");
        write(root, "added", side);
        write(root, "same", "same\n");
        write(root, "logo", &format!("\0{side}"));
        fs::rename(root.join("twice"), root.join(side.trim())).unwrap();
    }
    write(ours, "deleted", &own_text("deleted", "ours\n"));
    write(ours, "renamed", &own_text("renamed", "ours\n"));
    write(ours, "old/new", "new\n");
    git(ours, "mv dropped kept");
    git(theirs, "rm -q deleted dropped");
    git(theirs, "mv renamed elsewhere");
    git(theirs, "mv old fresh");
    let expected = [
        ("added", Kind::AddAdd),
        ("deleted", Kind::DeleteEdit),
        ("kept", Kind::RenameDelete),
        ("logo", Kind::Binary),
        ("old/new", Kind::Folder),
        ("ours", Kind::RenameRename),
        ("renamed", Kind::Renamed),
        ("same", Kind::Clean),
    ];
    assert_eq!(kinds(&world.predict()), expected);
    assert_eq!(kinds(&world.exact()), expected);
}

#[test]
fn ranges_are_moved_between_different_bases_or_else_unknown() {
    let world = World::new(&["near", "far"]);
    let longer = |changes| "top\n".repeat(10) + &text(changes);
    write(&world.main, "near", &longer(&[]));
    write(&world.main, "far", &longer(&[]));
    commit(&world.main);
    git(&world.theirs, "pull -q");
    write(&world.theirs, "near", &longer(&[(15, "theirs\n")]));
    write(&world.theirs, "far", &longer(&[(15, "theirs\n")]));
    write(&world.ours, "near", &text(&[(15, "ours\n")]));
    write(&world.ours, "far", &text(&[(25, "ours\n")]));

    let unfetched = [("far", Kind::Unknown), ("near", Kind::Unknown)];
    assert_eq!(kinds(&world.predict()), unfetched);
    git(&world.ours, "fetch -q");
    let meetings = world.predict();
    assert_eq!(
        kinds(&meetings),
        [("far", Kind::Clean), ("near", Kind::Content)]
    );
    assert_eq!(meetings[1].lines, [(15, 15)]);
    assert_eq!(world.merge(), BTreeSet::from(["near".to_owned()]));
}

#[test]
fn a_stacked_branch_conflicts_only_with_what_came_after_it() {
    let world = World::new(&["file"]);
    write(&world.theirs, "file", &text(&[(5, "first\n")]));
    commit(&world.theirs);
    git(&world.ours, "pull -q ../theirs");
    write(
        &world.ours,
        "file",
        &text(&[(5, "second\n"), (20, "ours\n")]),
    );
    assert_eq!(kinds(&world.predict()), []);

    write(
        &world.theirs,
        "file",
        &text(&[(5, "first\n"), (28, "theirs\n")]),
    );
    assert_eq!(kinds(&world.predict()), [("file", Kind::Clean)]);
    write(
        &world.theirs,
        "file",
        &text(&[(5, "first\n"), (20, "theirs\n")]),
    );
    let meetings = world.predict();
    assert_eq!(kinds(&meetings), [("file", Kind::Content)]);
    assert_eq!(meetings[0].lines, [(20, 20)]);
}

#[test]
fn the_merge_attribute_is_followed() {
    let world = World::new(&["log", "lock"]);
    write(
        &world.ours,
        ".gitattributes",
        "log merge=union\nlock -merge\n",
    );
    for (root, at) in [(&world.ours, 2), (&world.theirs, 20)] {
        write(root, "log", &text(&[(2, &format!("{at}\n"))]));
        write(root, "lock", &text(&[(at, "changed\n")]));
    }
    assert_eq!(
        kinds(&world.predict()),
        [("lock", Kind::Binary), ("log", Kind::Clean)]
    );
    assert_eq!(world.merge(), BTreeSet::from(["lock".to_owned()]));
}

#[test]
fn any_kind_of_clone_will_do_and_keeps_no_trace() {
    for option in [
        "",
        "--filter=tree:0 ",
        "--depth=1 ",
        "--ref-format=reftable ",
    ] {
        let probe = tempfile::tempdir().unwrap();
        if option.contains("reftable")
            && try_git(probe.path(), "init -q --ref-format=reftable").is_none()
        {
            continue;
        }
        let world = World::cloned_with(&["a b/ü \"q\".txt"], option);
        write(&world.ours, "a b/ü \"q\".txt", &text(&[(2, "ours\n")]));
        commit(&world.ours);
        write(
            &world.theirs,
            "a b/ü \"q\".txt",
            &text(&[(2, "secret words\n")]),
        );
        let stored = || [&world.ours, &world.theirs].map(|it| git(it, "count-objects -v"));
        let before = stored();

        let meetings = world.exact();
        assert_eq!(
            kinds(&meetings),
            [("a b/ü \"q\".txt", Kind::Content)],
            "{option}"
        );
        let shown = their_lines(&world.ours, &meetings[0], Some(&world.theirs)).unwrap();
        assert!(shown.ends_with("-line 2\n+secret words"), "{shown}");
        assert_eq!(their_lines(&world.ours, &meetings[0], None), None);
        let sent = serde_json::to_string(&summary(&world.theirs)).unwrap();
        assert!(!sent.contains("secret"), "{sent}");
        assert_eq!(stored(), before);
    }
}

#[test]
fn a_cache_never_changes_the_answer() {
    let world = World::new(&["one", "two"]);
    let (root, mut cache) = (&world.ours, Cache::default());
    let steps: [&dyn Fn(); 6] = [
        &|| write(root, "one", &text(&[(2, "edit\n")])),
        &|| fs::rename(root.join("two"), root.join("three")).unwrap(),
        &|| commit(root),
        &|| write(root, "three", "Nothing like it\n"),
        &|| write(root, "one", &text(&[])),
        &|| drop(git(root, "reset -q --hard origin/main")),
    ];
    for (number, step) in steps.iter().enumerate() {
        step();
        let cached = summarise(root, "origin/main", &mut cache).unwrap();
        assert_eq!(cached, summary(root), "step {number}");
        assert_eq!(cached.files.is_empty(), number == 5);
    }
}

#[test]
fn a_heap_of_untracked_files_is_cut_and_hides_no_edit() {
    let world = World::new(&["zebra"]);
    write(&world.ours, "zebra", &text(&[(2, "ours\n")]));
    for number in 0..limits::FILES {
        write(&world.ours, &format!("heap/{number}"), "");
    }
    let summary = summary(&world.ours);
    assert!(summary.is_cut && summary.files.len() == limits::FILES);
    assert_eq!(summary.files.last().unwrap().path, "zebra");
}
