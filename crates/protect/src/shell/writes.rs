//! The files that a command visibly writes: by a redirect, or as one of a few common tools.

use std::path::PathBuf;

use super::{Arguments, Command, Redirect, Word, join};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    /// A file, or a folder with all that is in it.
    pub path: PathBuf,
    pub change: Change,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// The old content stays.
    Append,
    /// The new content builds on the old.
    Edit,
    Overwrite,
    Delete,
}

impl Command {
    /// Patterns are matched against the disk as it is now. Unknown words are left out.
    pub fn writes(&self) -> Vec<Write> {
        [self.redirected_writes(), self.program_writes()].concat()
    }

    pub fn redirected_writes(&self) -> Vec<Write> {
        let mut writes = Vec::new();
        for redirect in &self.redirects {
            let (file, change) = match redirect {
                Redirect::Overwrite(file) => (file, Change::Overwrite),
                Redirect::Append(file) => (file, Change::Append),
                Redirect::Read(_) | Redirect::Text(_) => continue,
            };
            let paths = self.paths([file]).into_iter();
            writes.extend(paths.map(|path| Write { path, change }));
        }
        writes
    }

    pub fn program_writes(&self) -> Vec<Write> {
        let mut writes = Vec::new();
        let mut note = |paths: Vec<PathBuf>, change| {
            writes.extend(paths.into_iter().map(|path| Write { path, change }));
        };
        let read = |valued| Arguments::read(self.arguments(), valued);
        match self.program().unwrap_or_default() {
            "sed" | "gsed" | "perl" => {
                let arguments = match self.program() {
                    Some("perl") => read("-e -E -i? -I? -M?"),
                    _ => read("-e --expression -f --file -i?"),
                };
                // BSD's `sed -i ''` gives its empty suffix as a word of its own.
                let operands = arguments
                    .operands
                    .iter()
                    .filter(|word| word.literal() != Some(""));
                let has_script = arguments
                    .values("-e -E --expression -f --file")
                    .next()
                    .is_some();
                if arguments.has("-i --in-place") {
                    note(
                        self.paths(operands.skip(usize::from(!has_script))),
                        Change::Edit,
                    );
                }
            }
            "tee" if read("").has("-a --append") => {
                note(self.paths(&read("").operands), Change::Append)
            }
            "tee" | "truncate" => note(
                self.paths(&read("-s --size -r").operands),
                Change::Overwrite,
            ),
            "touch" => {
                let mut paths = self.paths(&read("-d -r -t").operands);
                paths.retain(|path| !path.exists());
                note(paths, Change::Append);
            }
            "rm" | "unlink" => note(self.paths(&read("").operands), Change::Delete),
            program @ ("cp" | "mv") => {
                for (from, to) in self.moves(&read("-t --target-directory -S --suffix")) {
                    note(vec![to], Change::Overwrite);
                    if program == "mv" {
                        note(vec![from], Change::Delete);
                    }
                }
            }
            _ => {}
        }
        writes
    }

    /// The source and the destination of each file that `cp`, `mv` or `git mv` is given.
    pub fn moves(&self, arguments: &Arguments) -> Vec<(PathBuf, PathBuf)> {
        let folder = arguments.values("-t --target-directory").next();
        let (target, sources) = match (folder, arguments.operands.split_last()) {
            (Some(folder), _) => (folder, &arguments.operands[..]),
            (None, Some(split)) => split,
            (None, None) => return Vec::new(),
        };
        let Some(to) = self.paths([target]).pop() else {
            return Vec::new();
        };
        let is_folder =
            self.paths(sources).len() > 1 || to.is_dir() || target.known_start().0.ends_with('/');
        let is_inside = is_folder && !arguments.has("-T --no-target-directory");
        let mut moves = Vec::new();
        for source in sources {
            // `folder/.` stands for what is in the folder.
            let is_contents = source.known_start().0.rsplit('/').next() == Some(".");
            for from in self.paths([source]) {
                let name = from.file_name().filter(|_| is_inside && !is_contents);
                let destination = name.map_or_else(|| to.clone(), |name| to.join(name));
                moves.push((from, destination));
            }
        }
        moves
    }

    /// The paths that these words name, as far as they are known.
    pub fn paths<'a>(&self, words: impl IntoIterator<Item = &'a Word>) -> Vec<PathBuf> {
        let directory = self.directory.as_deref();
        let names = words.into_iter().filter_map(|word| word.expand(directory));
        let names = names.flatten().filter(|name| !name.is_empty());
        names.filter_map(|name| join(directory, &name)).collect()
    }
}
