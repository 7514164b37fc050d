//! A temporary repository that borrows a checkout's objects, and takes all that git writes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;
use std::{fs, io};

use leasehold_api::conflicts::FileChange;
use leasehold_git::{Git, common_directory};
use tempfile::TempDir;

/// The largest file whose lines are compared.
pub const FILE_BYTES: u64 = 8 << 20;
const SHA256_DIGITS: usize = 64;

/// No hook is run, and no time goes on keeping what is about to be deleted.
const SETTINGS: [&str; 7] = [
    "core.hooksPath=/dev/null",
    "core.fsync=none",
    "core.compression=0",
    "core.safecrlf=false",
    "core.splitIndex=false",
    "core.sparseCheckout=false",
    "fastimport.unpackLimit=0",
];

pub struct Scratch(TempDir);

/// A commit to be made. A path with no blob is deleted.
#[derive(Default)]
pub struct Draft<'a> {
    pub parent: Option<&'a str>,
    pub files: Vec<(&'a str, Option<&'a str>)>,
}

/// The sizes of the blobs that are at hand, by their ids.
pub type Sizes = BTreeMap<String, u64>;

impl Scratch {
    /// `any_id` is the id of any object, which shows the kind of hash in use.
    pub fn new(roots: &[&Path], any_id: &str) -> io::Result<Self> {
        let folder = tempfile::tempdir()?;
        let at = |name: &str| folder.path().join(name);
        let mut stores = String::new();
        for root in roots {
            let common = common_directory(root).ok_or(io::Error::other("not a git checkout"))?;
            let _ = writeln!(stores, "{}", common.join("objects").display());
        }
        let config = match any_id.len() {
            SHA256_DIGITS => {
                "[core]\nrepositoryformatversion=1\n[extensions]\nobjectformat=sha256\n"
            }
            _ => "[core]\nrepositoryformatversion=0\n",
        };
        fs::create_dir_all(at("objects/info"))?;
        fs::create_dir(at("refs"))?;
        fs::write(at("objects/info/alternates"), stores)?;
        fs::write(at("config"), config)?;
        fs::write(at("HEAD"), "ref: refs/heads/main\n")?;
        Ok(Self(folder))
    }

    /// Git with the settings and attributes of the checkout at `root`.
    pub fn git_in(&self, root: &Path) -> Git {
        let git = Git::reading(root)
            .with_variable("GIT_OBJECT_DIRECTORY", self.0.path().join("objects"))
            .with_variable("GIT_INDEX_FILE", self.0.path().join("index"));
        (SETTINGS.iter()).fold(git, |git, setting| git.args(&["-c", setting]))
    }

    /// Runs git with no checkout. Here an object that a partial clone lacks is merely missing.
    pub fn run(&self, arguments: &[&str], input: &str) -> io::Result<Vec<u8>> {
        let git = self.git_in(self.0.path()).args(&["--bare"]).args(arguments);
        git.run_for_bytes(input).map_err(io::Error::other)
    }

    /// Those of these objects that are at hand.
    pub fn sizes<'a>(&self, names: impl Iterator<Item = &'a String>) -> io::Result<Sizes> {
        let names: BTreeSet<&String> = names.collect();
        let input: String = names.iter().flat_map(|name| [name, "\n"]).collect();
        let output = self.run(&["cat-file", "--batch-check=%(objectsize)"], &input)?;
        let output = String::from_utf8_lossy(&output);
        let answers = names.into_iter().zip(output.lines());
        Ok(answers
            .filter_map(|(name, size)| Some((name.clone(), size.parse().ok()?)))
            .collect())
    }

    /// The blobs that these files of a checkout would be committed as. Each path comes with its
    /// committed blob, whose line ends decide whether git converts the file's. Large files get an
    /// id, but are not stored.
    pub fn store(
        &self,
        root: &Path,
        files: &[(&str, Option<&str>)],
    ) -> io::Result<BTreeMap<String, String>> {
        let (mut committed, mut small, mut large) = (String::new(), String::new(), String::new());
        for (path, blob) in files {
            let found = root.join(path).symlink_metadata();
            let Some(file) = found.ok().filter(|it| !it.is_dir()) else {
                continue;
            };
            if let Some(blob) = blob {
                let _ = write!(committed, "100644 {blob}\t{path}\0");
            }
            let list = if file.len() > FILE_BYTES {
                &mut large
            } else {
                &mut small
            };
            list.extend([path, "\0"]);
        }
        if small.is_empty() && large.is_empty() {
            return Ok(BTreeMap::new());
        }
        let _ = fs::remove_file(self.0.path().join("index"));
        let steps: [(&[&str], String); 3] = [
            (&["--index-info"], committed),
            (&["--stdin"], small),
            (&["--info-only", "--stdin"], large),
        ];
        for (options, input) in steps.iter().filter(|(_, input)| !input.is_empty()) {
            let update = ["update-index", "--add", "--remove", "--replace", "-z"];
            let git = self.git_in(root).args(&update).args(options);
            git.run_with(input).map_err(io::Error::other)?;
        }
        let listing = self.git_in(root).args(&["ls-files", "--stage", "-z"]).run();
        let entry = |entry: &str| {
            let (about, path) = entry.split_once('\t')?;
            Some((path.to_owned(), about.split(' ').nth(1)?.to_owned()))
        };
        let listing = listing.map_err(io::Error::other)?;
        Ok(listing.split('\0').filter_map(entry).collect())
    }

    /// Finds these files' blobs, and takes those that are uncommitted from `checkout`.
    pub fn gather(&self, checkout: Option<&Path>, files: &[&FileChange]) -> io::Result<Sizes> {
        let blobs = || files.iter().flat_map(|it| [&it.old, &it.new]).flatten();
        let sizes = self.sizes(blobs())?;
        let Some(root) = checkout else {
            return Ok(sizes);
        };
        let is_wanted = |file: &&&FileChange| {
            let is_small = |it: fs::Metadata| it.len() <= FILE_BYTES;
            file.new.as_ref().is_some_and(|id| !sizes.contains_key(id))
                && root.join(&file.path).symlink_metadata().is_ok_and(is_small)
        };
        let wanted = files.iter().filter(is_wanted).map(|file| {
            let old = file.old.as_deref().filter(|id| sizes.contains_key(*id));
            (file.path.as_str(), old)
        });
        match self.store(root, &Vec::from_iter(wanted))?.is_empty() {
            true => Ok(sizes),
            false => self.sizes(blobs()),
        }
    }

    /// Makes two commits. The cost follows the paths that they name, and not the size of the tree.
    pub fn commit(&self, drafts: [Draft<'_>; 2]) -> io::Result<[String; 2]> {
        let mut script = String::new();
        for draft in drafts {
            script.push_str("reset refs/heads/main\ncommit refs/heads/main\nmark :1\n");
            script.push_str("committer Leasehold <> 0 +0000\ndata 0\n");
            if let Some(parent) = draft.parent {
                let _ = writeln!(script, "from {parent}");
            }
            // Deletions go first, since a folder may take a file's place.
            let mut files = draft.files;
            files.sort_by_key(|(_, blob)| blob.is_some());
            for (path, blob) in files {
                let path = path.replace('\\', "\\\\").replace('"', "\\\"");
                let path = path.replace('\n', "\\n");
                let _ = match blob {
                    Some(blob) => writeln!(script, "M 100644 {blob} \"{path}\""),
                    None => writeln!(script, "D \"{path}\""),
                };
            }
            script.push_str("\nget-mark :1\n");
        }
        script.push_str("reset refs/heads/main\n");
        let output = self.run(&["fast-import", "--quiet"], &script)?;
        let ids = Vec::from_iter(String::from_utf8_lossy(&output).lines().map(str::to_owned));
        (ids.try_into()).map_err(|_| io::Error::other("git made no commit"))
    }
}
