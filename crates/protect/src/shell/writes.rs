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
    /// The new content builds on the old.
    Edit,
    Overwrite,
    Delete,
}

impl Command {
    /// Patterns are matched against the disk as it is now. Unknown words are left out.
    pub fn writes(&self) -> Vec<Write> {
        let mut writes = Vec::new();
        let mut note = |paths: Vec<PathBuf>, change| {
            writes.extend(paths.into_iter().map(|path| Write { path, change }));
        };
        for redirect in &self.redirects {
            match redirect {
                Redirect::Overwrite(file) => note(self.paths([file]), Change::Overwrite),
                Redirect::Append(file) => note(self.paths([file]), Change::Edit),
                Redirect::Read(_) | Redirect::Text(_) => {}
            }
        }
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
                note(self.paths(&read("").operands), Change::Edit)
            }
            "tee" | "truncate" => note(
                self.paths(&read("-s --size -r").operands),
                Change::Overwrite,
            ),
            "touch" => {
                let mut paths = self.paths(&read("-d -r -t").operands);
                paths.retain(|path| !path.exists());
                note(paths, Change::Edit);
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
        let sources = self.paths(sources);
        let is_folder = sources.len() > 1 || to.is_dir() || target.known_start().0.ends_with('/');
        let with_destination = |from: PathBuf| match from.file_name() {
            Some(name) if is_folder => (from.clone(), to.join(name)),
            _ => (from, to.clone()),
        };
        sources.into_iter().map(with_destination).collect()
    }

    /// The paths that these words name, as far as they are known.
    pub fn paths<'a>(&self, words: impl IntoIterator<Item = &'a Word>) -> Vec<PathBuf> {
        let directory = self.directory.as_deref();
        let names = words.into_iter().filter_map(|word| word.expand(directory));
        let names = names.flatten().filter(|name| !name.is_empty());
        names.filter_map(|name| join(directory, &name)).collect()
    }
}
