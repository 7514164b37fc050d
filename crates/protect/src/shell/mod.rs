//! Reads a shell's command line as the simple commands that it would run.
//!
//! Nothing of the line is run. Each branch counts as taken, so a [`Script`] lists what may run.

mod arguments;
mod git;
mod programs;
mod suggestion;
mod walk;
mod words;
mod writes;

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

pub use arguments::Arguments;
pub use git::GitCall;
pub use suggestion::Suggestion;
pub use words::Word;
pub use writes::{Change, Write};

/// Linux lets one argument, such as that of `bash -c`, be no longer.
pub const LINE_BYTES: usize = 128 << 10;
/// Brackets, compound commands, shells and functions inside one another.
pub const DEPTH: usize = 64;
/// Commands in one line, counting each round of a loop.
pub const COMMANDS: usize = 10_000;
const TIME_LIMIT: Duration = Duration::from_secs(3);
/// The parser recurses, at worst once for each byte. A stack takes memory only as it is used.
const STACK_BYTES: usize = (16 << 20) + LINE_BYTES * 4_096;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Script {
    /// In the order in which they would start.
    pub commands: Vec<Command>,
    /// Why the line may run more than `commands`. Each cause is listed once.
    pub unread: Vec<Unread>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unread {
    /// It is too long, too deep or too slow to read.
    Limit,
    Syntax,
    /// A program's name, or text that a shell is to run, is known only once the line runs.
    Computed,
    /// A shell runs a file, or its standard input.
    ScriptFile,
}

/// One program that starts, without wrappers such as `env` and `sudo`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Command {
    /// The program and its arguments. There are none if it only redirects.
    pub words: Vec<Word>,
    /// `None` if it is unknown, as after `cd "$(mktemp -d)"`.
    pub directory: Option<PathBuf>,
    /// What the line has put in its environment.
    pub assignments: BTreeMap<String, Word>,
    pub redirects: Vec<Redirect>,
    /// The line may end before it does, as after `&`.
    pub is_background: bool,
}

/// A redirect to or from a file. One that only joins two descriptors is left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Redirect {
    Read(Word),
    Overwrite(Word),
    Append(Word),
    /// A here-document or here-string.
    Text(Word),
}

/// Reads a line that a POSIX shell, or bash, would start in `directory`.
pub fn read(line: &str, directory: &Path) -> Script {
    let (line, directory) = (line.to_owned(), directory.to_owned());
    let (sender, receiver) = mpsc::channel();
    // On a thread of its own, the parser can neither hold up its caller nor take it down.
    let _ = thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || sender.send(walk::Reader::read(&line, directory)));
    receiver.recv_timeout(TIME_LIMIT).unwrap_or(Script {
        commands: Vec::new(),
        unread: vec![Unread::Limit],
    })
}

impl Command {
    /// The program's name, without its folder or `.exe`.
    pub fn program(&self) -> Option<&str> {
        let name = self.words.first()?.literal()?.rsplit(['/', '\\']).next()?;
        Some(name.strip_suffix(".exe").unwrap_or(name))
    }

    pub fn arguments(&self) -> &[Word] {
        self.words.get(1..).unwrap_or_default()
    }

    /// The value that the line gives this variable, if it is known.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.assignments.get(name)?.literal()
    }
}

/// Where `path` leads from `directory`. Like `cd`, it takes `..` without following symlinks.
fn join(directory: Option<&Path>, path: &str) -> Option<PathBuf> {
    let path = Path::new(path);
    let start = if path.is_absolute() { path } else { directory? };
    let mut joined = PathBuf::new();
    for part in start.join(path).components() {
        if part == Component::ParentDir {
            joined.pop();
        } else {
            joined.push(part);
        }
    }
    Some(joined)
}

/// The folder that a word names.
pub(crate) fn folder(directory: Option<&Path>, word: &Word) -> Option<PathBuf> {
    match word.expand(directory)?.as_slice() {
        [only] => join(directory, only),
        _ => None,
    }
}
