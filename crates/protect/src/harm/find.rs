//! The harm of `find` with `-delete` or `-exec`, where its tests are of names, kinds and depths.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::places::{Places, is_folder, real};
use super::{Harm, files};
use crate::shell::{Command, Word};

enum Test {
    Name(Pattern, MatchOptions),
    Path(Pattern, MatchOptions),
    IsFolder(bool),
    MinDepth(usize),
    MaxDepth(usize),
}

#[derive(Default)]
struct Search {
    /// Each with the result that it must have.
    tests: Vec<(Test, bool)>,
    /// The command that each match is given to, without its `{}`.
    action: Vec<Word>,
}

pub(super) fn harms(command: &Command, places: &mut Places<'_>) -> Vec<Harm> {
    let directory = command.directory.as_deref();
    let words = command.arguments().iter();
    let words: Option<Vec<_>> = words.map(|word| word.expand(directory)).collect();
    let words = words.unwrap_or_default().concat();
    let is_start = |word: &&String| !word.starts_with(['-', '!', '(']);
    let (starts, expression) = words.split_at(words.iter().take_while(is_start).count());
    let Some(search) = Search::read(expression) else {
        return Vec::new();
    };
    let here = [".".to_owned()];
    let mut matches = BTreeSet::new();
    for start in if starts.is_empty() { &here } else { starts } {
        let folder = command.paths([&Word::Literal(start.clone())]).pop();
        if let Some(folder) = folder.as_deref().and_then(real) {
            matches.extend(search.matches(start, &folder, places));
        }
    }
    let matches = matches.iter().filter_map(|path| path.to_str());
    let mut words = search.action;
    words.extend(matches.map(|path| Word::Literal(path.to_owned())));
    let action = Command {
        words,
        directory: command.directory.clone(),
        ..Command::default()
    };
    files::harms(&action, places)
}

impl Search {
    /// `None` if it changes nothing, or has a test or an operator that is not known here.
    fn read(expression: &[String]) -> Option<Self> {
        let mut search = Self::default();
        let mut words = expression.iter().map(String::as_str);
        let mut wanted = true;
        while let Some(word) = words.next() {
            let options = MatchOptions {
                case_sensitive: !word.starts_with("-i"),
                ..MatchOptions::new()
            };
            let test = match word {
                "!" | "-not" => {
                    wanted = !wanted;
                    continue;
                }
                "-a" | "-and" | "-depth" | "-print" | "-xdev" => continue,
                "-delete" if search.action.is_empty() => {
                    search.action = vec![Word::Literal("rm".to_owned())];
                    continue;
                }
                "-exec" if search.action.is_empty() => {
                    let action = words
                        .by_ref()
                        .take_while(|word| !matches!(*word, ";" | "+"));
                    let action: Vec<_> = action.collect();
                    let action = action.strip_suffix(&["{}"])?.iter();
                    search.action = action.map(|&word| Word::Literal(word.to_owned())).collect();
                    continue;
                }
                // What follows the action does not narrow it.
                _ if !search.action.is_empty() => return None,
                "-name" | "-iname" => Test::Name(Pattern::new(words.next()?).ok()?, options),
                "-path" | "-ipath" => Test::Path(Pattern::new(words.next()?).ok()?, options),
                "-type" => match words.next()? {
                    "d" => Test::IsFolder(true),
                    "f" => Test::IsFolder(false),
                    _ => return None,
                },
                "-mindepth" => Test::MinDepth(words.next()?.parse().ok()?),
                "-maxdepth" => Test::MaxDepth(words.next()?.parse().ok()?),
                _ => return None,
            };
            search.tests.push((test, wanted));
            wanted = true;
        }
        (!search.action.is_empty()).then_some(search)
    }

    /// The uncommitted files that it finds in `folder`, and the folders around those.
    fn matches(&self, start: &str, folder: &Path, places: &mut Places<'_>) -> BTreeSet<PathBuf> {
        let (root, files) = places.changed_under(folder).unwrap_or_default();
        let mut candidates = BTreeSet::new();
        for file in files {
            candidates.extend(root.join(file).ancestors().map(Path::to_owned));
        }
        candidates.retain(|path| match path.strip_prefix(folder) {
            Ok(within) => self.accepts(start, within, path),
            Err(_) => false,
        });
        candidates
    }

    fn accepts(&self, start: &str, within: &Path, path: &Path) -> bool {
        let depth = within.iter().count();
        let shown = match depth {
            0 => start.to_owned(),
            _ => format!("{}/{}", start.trim_end_matches('/'), within.display()),
        };
        let name = shown.trim_end_matches('/').rsplit('/').next();
        self.tests.iter().all(|(test, wanted)| {
            let result = match test {
                Test::Name(pattern, options) => {
                    pattern.matches_with(name.unwrap_or_default(), *options)
                }
                Test::Path(pattern, options) => pattern.matches_with(&shown, *options),
                Test::IsFolder(is_wanted) => is_folder(path) == *is_wanted,
                Test::MinDepth(least) => depth >= *least,
                Test::MaxDepth(most) => depth <= *most,
            };
            result == *wanted
        })
    }
}
