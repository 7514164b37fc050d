//! The snapshot store, on real files.
#![cfg(unix)]

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::time::Duration;

use leasehold_api::{Outcome, Status};
use leasehold_git::Git;
use leasehold_protect::snapshots::{LIMITS, Label, Limits, Saved, Skip, Store};

struct World {
    base: tempfile::TempDir,
    root: PathBuf,
    store: Store,
}

fn names(paths: &[&str]) -> Vec<String> {
    paths.iter().map(|path| (*path).to_owned()).collect()
}

/// Bytes that do not compress.
fn noise(seed: u64, length: usize) -> Vec<u8> {
    let step = |it: &u64| Some(it.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    let states = std::iter::successors(Some(seed), step).skip(2);
    states.map(|it| (it >> 56) as u8).take(length).collect()
}

impl World {
    fn new(limits: Limits) -> Self {
        let base = tempfile::tempdir().unwrap();
        let root = base.path().join("shop");
        fs::create_dir(&root).unwrap();
        let store = Store::of(&base.path().join("home"), &root).with_limits(limits);
        let world = Self { base, root, store };
        world.git(&["init", "-q"]);
        world
    }

    fn git(&self, arguments: &[&str]) -> String {
        let path = std::env::var_os("PATH").unwrap();
        let git = Git::isolated(&[("PATH", path)]).in_directory(&self.root);
        git.args(arguments).run().unwrap()
    }

    fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.root.join(path).parent().unwrap()).unwrap();
        fs::write(self.root.join(path), bytes).unwrap();
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    fn save(&self, paths: &[&str]) -> Saved {
        self.store.save(&names(paths), &Label::default()).unwrap()
    }

    /// Writes and saves a file, and returns the snapshot's id.
    fn edit(&self, path: &str, bytes: impl AsRef<[u8]>) -> String {
        self.write(path, bytes);
        self.save(&[path]).id.unwrap()
    }

    fn restore(&self, paths: &[&str], from: Option<&str>) -> Result<String, Outcome> {
        self.store.restore(&self.store.choose(&names(paths), from)?)
    }

    fn count(&self, within: &str) -> usize {
        self.store.list(within).unwrap().len()
    }

    /// Every blob in the store, as git itself reads them.
    fn blobs(&self) -> String {
        let folder = self.store.folder().to_str().unwrap();
        self.git(&[
            "--git-dir",
            folder,
            "cat-file",
            "--batch-all-objects",
            "--batch",
        ])
    }
}

#[test]
fn bytes_modes_links_and_odd_names_come_back_and_that_can_be_undone() {
    let world = World::new(LIMITS);
    let files = ["d/a\n\"b\" é", "-rf", "*", "x#y:1", "back\\slash", " "];
    let bytes = b"one\r\ntwo\0\xff";
    world.write(".gitattributes", "* text=auto eol=lf\n");
    for (file, mode) in files.iter().zip([0o600, 0o755, 0o444].iter().cycle()) {
        world.write(file, bytes);
        fs::set_permissions(world.root.join(file), PermissionsExt::from_mode(*mode)).unwrap();
    }
    symlink("../nowhere", world.root.join("link")).unwrap();
    let all = [&files[..], &["link"]].concat();
    let before = world.save(&all);
    assert_eq!(before.skipped, []);

    world.git(&["clean", "-qfd"]);
    let undo = world.restore(&[], before.id.as_deref()).unwrap();
    assert_eq!(world.save(&all).versions, before.versions);
    assert_eq!(fs::read(world.root.join(files[0])).unwrap(), bytes);
    let mode = |path: PathBuf| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(world.root.join("-rf")), 0o755);
    assert_eq!(mode(world.store.folder().to_owned()), 0o700);
    let target = fs::read_link(world.root.join("link")).unwrap();
    assert_eq!(target, PathBuf::from("../nowhere"));

    world.restore(&[], Some(&undo)).unwrap();
    assert_eq!(world.git(&["status", "--porcelain"]), "");
    assert_eq!(world.git(&["count-objects"]), "0 objects, 0 kilobytes\n");
}

#[test]
fn an_unchanged_file_adds_nothing_and_any_id_gives_it_as_it_was_then() {
    let world = World::new(LIMITS);
    let first = world.edit("a", "a1");
    assert_eq!(world.save(&["a"]).id, Some(first));
    world.write("b", "b1");
    let both = world.save(&["a", "b"]).id;
    assert_eq!(world.count(""), 2);
    world.edit("a", "a2");
    world.edit("b", "b2");
    world.restore(&["a", "b"], both.as_deref()).unwrap();
    assert_eq!([world.read("a"), world.read("b")], ["a1", "b1"]);
    world.restore(&["a"], None).unwrap();
    assert_eq!(world.read("a"), "a2");
    for (paths, from) in [
        (&["c"], None),
        (&["c"], both.as_deref()),
        (&["a"], Some("f")),
    ] {
        let failure = world.restore(paths, from).unwrap_err();
        assert_eq!(failure.status(), Status::NotFound);
    }
}

#[test]
fn a_change_that_keeps_the_size_and_the_time_is_seen() {
    let world = World::new(LIMITS);
    world.write("a", "one");
    std::thread::sleep(Duration::from_millis(2_100));
    let first = world.save(&["a"]);
    let file = fs::File::open(world.root.join("a")).unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    world.write("a", "two");
    file.set_modified(modified).unwrap();
    std::thread::sleep(Duration::from_millis(2_100));
    assert_ne!(world.save(&["a"]).versions, first.versions);
}

#[test]
fn a_folder_gets_back_what_was_lost_and_keeps_what_is_in_order() {
    let world = World::new(LIMITS);
    for file in ["d/fine", "d/bens", "d/formatted", "d/removed", "d2"] {
        world.edit(file, "old");
        world.edit(file, "work");
    }
    let label = Label {
        agent: Some("ana".to_owned()),
        before: Some("fmt".to_owned()),
    };
    let noted = world
        .store
        .note(&world.save(&["d/formatted"]).versions, &label);
    world
        .store
        .note(&world.save(&["d/bens"]).versions, &label)
        .unwrap();
    world.edit("d/formatted", "mangled");
    world.edit("d/bens", "mangled");
    let entry = world.store.list("d/formatted").unwrap().remove(1);
    assert_eq!((entry.agent, entry.before), (label.agent, label.before));
    assert_eq!(Some(entry.id), noted.unwrap().id);
    for file in ["d/removed", "d2"] {
        fs::remove_file(world.root.join(file)).unwrap();
        world.save(&[file]);
    }
    world.restore(&["d"], None).unwrap();
    for file in ["d/fine", "d/bens", "d/formatted", "d/removed"] {
        assert_eq!(world.read(file), "work");
    }
    assert!(!world.root.join("d2").exists());
}

#[test]
fn a_restore_that_cannot_be_whole_changes_nothing() {
    let world = World::new(Limits {
        file_bytes: 10,
        ..LIMITS
    });
    let outside = world.base.path().join("outside");
    fs::create_dir(&outside).unwrap();
    let files = ["a", "big", "d/x", "folder", "link"];
    files.iter().for_each(|file| world.write(file, "saved"));
    let id = world.save(&files).id;
    world.git(&["clean", "-qfd"]);
    world.write("big", "more than ten bytes");
    world.write("folder/x", "x");
    symlink(&outside, world.root.join("d")).unwrap();
    symlink(outside.join("target"), world.root.join("link")).unwrap();
    let status = world.git(&["status", "--porcelain"]);
    for file in ["big", "d/x", "folder"] {
        let failure = world.restore(&["a", file], id.as_deref()).unwrap_err();
        assert!(failure.message().contains(file), "{failure:?}");
        assert_eq!(world.git(&["status", "--porcelain"]), status);
    }
    world.restore(&["link"], id.as_deref()).unwrap();
    assert_eq!(world.read("link"), "saved");
    assert_eq!(fs::read_dir(outside).unwrap().count(), 0);

    let skipped = world.save(&["big", "../x", ".git/config"]).skipped;
    let reasons: Vec<_> = skipped.into_iter().map(|(_, reason)| reason).collect();
    let too_large = Skip::TooLarge { limit: 10 };
    assert_eq!(reasons, [too_large, Skip::BadName, Skip::BadName]);
}

#[test]
fn a_version_that_is_only_staged_is_saved() {
    let world = World::new(LIMITS);
    world.write("a", b"staged\n\xff");
    world.git(&["add", "a"]);
    world.edit("a", "on disk");
    let save = || {
        world
            .store
            .save_staged(&names(&["a", "b"]), &Label::default())
    };
    let id = save().unwrap().id;
    assert_eq!(save().unwrap().id, id);
    fs::remove_dir_all(world.root.join(".git")).unwrap();
    world.write("a", "reset");
    world.restore(&["a"], None).unwrap();
    assert_eq!(world.read("a"), "on disk");
    world.restore(&[], id.as_deref()).unwrap();
    assert_eq!(fs::read(world.root.join("a")).unwrap(), b"staged\n\xff");
}

#[test]
fn forgetting_purges_the_bytes_their_copies_and_the_command() {
    let world = World::new(LIMITS);
    world.write("kept", "harmless");
    let label = Label {
        agent: None,
        before: Some("echo hunter2 > .env".to_owned()),
    };
    world.store.save(&names(&["kept"]), &label).unwrap();
    world.edit(".env", "hunter2");
    world.edit("copy", "hunter2");
    assert!(world.blobs().contains("hunter2"));
    let forgotten = world.store.forget(".env").unwrap();
    assert_eq!(Vec::from_iter(forgotten.copies), ["copy"]);
    let journal = fs::read_to_string(world.store.folder().join("journal")).unwrap();
    assert!(!(world.blobs() + &journal).contains("hunter2"));
    assert!(world.blobs().contains("harmless"));
    assert_eq!(world.count(""), 1);
    world.save(&["copy"]);
    assert_eq!(world.count("copy"), 1);
}

#[test]
fn the_oldest_go_first_and_a_flood_is_saved_in_parts() {
    let total_bytes = 400_000;
    let world = World::new(Limits {
        total_bytes,
        ..LIMITS
    });
    let ids: Vec<_> = (0..60).map(|n| world.edit("a", noise(n, 16_000))).collect();
    assert!(world.store.check().unwrap().bytes <= total_bytes);
    let entries = world.store.list("").unwrap();
    let kept: Vec<_> = entries.into_iter().rev().map(|entry| entry.id).collect();
    assert!(kept.len() > 10 && ids.ends_with(&kept), "{kept:?}");
    world.restore(&[], Some(&ids[50])).unwrap();
    assert_eq!(fs::read(world.root.join("a")).unwrap(), noise(50, 16_000));

    world.write("b", noise(100, 110_000));
    world.write("c", "c");
    let skipped = world.save(&["b", "c"]).skipped;
    assert_eq!(skipped, [("c".to_owned(), Skip::TooMuch)]);
    assert_eq!(world.save(&["b", "c"]).skipped, []);
}

#[test]
fn a_large_busy_file_does_not_push_out_a_small_one() {
    let world = World::new(Limits {
        total_bytes: 400_000,
        file_bytes: 50_000,
        ..LIMITS
    });
    world.edit("a.rs", "work");
    world.edit("a.rs", "wiped");
    let ids: Vec<_> = (0..20)
        .map(|n| world.edit("db", noise(n, 45_000)))
        .collect();
    assert_eq!(world.count("db"), 4);
    world.restore(&["a.rs", "db"], None).unwrap();
    assert_eq!(world.read("a.rs"), "work");
    assert!(world.restore(&[], Some(&ids[0])).is_err());
}

#[test]
fn old_versions_expire_unless_they_are_still_on_disk() {
    let mut world = World::new(LIMITS);
    world.edit("a", "replaced");
    world.edit("a", "lying there");
    world.store = world.store.with_limits(Limits {
        age: Duration::ZERO,
        ..LIMITS
    });
    // Without its record of the last pruning, the store prunes at once.
    fs::remove_file(world.store.folder().join("growth")).unwrap();
    world.edit("b", "new");
    let blobs = world.blobs();
    assert!(blobs.contains("lying there") && !blobs.contains("replaced"));
    assert_eq!(world.count("a"), 1);
}

#[test]
fn racing_and_killed_writers_lose_no_other_snapshot() {
    let world = &World::new(LIMITS);
    world.edit("first", "x");
    let journal = world.store.folder().join("journal");
    let mut journal = fs::File::options().append(true).open(journal).unwrap();
    journal.write_all(b"\n{\"id\":\"cut sho").unwrap();
    let work = |file: &'static str| {
        move || Vec::from_iter((0..15).map(|n| (file, n, world.edit(file, format!("{file}{n}")))))
    };
    let saved = std::thread::scope(|scope| {
        let threads = ["a", "b", "c", "d"].map(|file| scope.spawn(work(file)));
        threads.map(|thread| thread.join().unwrap()).concat()
    });
    assert_eq!(world.count(""), 61);
    for (file, n, id) in saved {
        world.restore(&[file], Some(&id)).unwrap();
        assert_eq!(world.read(file), format!("{file}{n}"));
    }
}

#[test]
fn a_damaged_version_is_never_written_back() {
    let world = World::new(LIMITS);
    world.write("a", "one");
    let saved = world.save(&["a"]);
    let (folder, name) = saved.versions["a"].blob().unwrap().split_at(2);
    let objects = world.store.folder().join("objects");
    fs::write(objects.join(folder).join(name), "rot").unwrap();
    world.write("a", "two");
    let failure = world.restore(&["a"], None).unwrap_err();
    assert!(failure.message().contains("damaged"));
    assert_eq!(world.read("a"), "two");
    world.edit("a", "one");
    assert!(world.blobs().contains("one"));
}
