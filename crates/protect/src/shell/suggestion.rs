//! Writes a command line that an agent can run as it stands.

use std::path::{Path, PathBuf};

use leasehold_api::text::printable;

/// A longer line would crowd out the rest of a refusal.
const LINE_BYTES: usize = 4_000;

/// Commands on files of the checkout at `root`, for a shell in `directory`.
pub struct Suggestion<'a> {
    root: &'a Path,
    directory: PathBuf,
}

impl<'a> Suggestion<'a> {
    pub fn new(root: &'a Path, directory: &Path) -> Self {
        let directory = dunce::canonicalize(directory).unwrap_or_else(|_| directory.to_owned());
        Self { root, directory }
    }

    /// These words, and then the files. `None` for no files, since many commands then take all;
    /// and for a line that is too long, or cannot be shown as it is.
    pub fn line(&self, words: &[impl AsRef<str>], files: &[&str]) -> Option<String> {
        let mut words: Vec<String> = words.iter().map(|word| word.as_ref().to_owned()).collect();
        if words.first()? == "git" {
            if self.directory != self.root {
                words.splice(1..1, ["-C".to_owned(), self.root.to_str()?.to_owned()]);
            }
            words.extend(files.iter().map(|file| pathspec(file)));
        } else {
            for file in files {
                words.push(self.path(file)?);
            }
        }
        let quoted: Option<Vec<_>> = words.iter().map(|word| quote(word)).collect();
        let line = quoted?.join(" ");
        (!files.is_empty() && line.len() <= LINE_BYTES && printable(&line) == line).then_some(line)
    }

    fn path(&self, file: &str) -> Option<String> {
        let path = self.root.join(file);
        let path = path
            .strip_prefix(&self.directory)
            .unwrap_or(&path)
            .to_str()?;
        let start = if path.starts_with('-') { "./" } else { "" };
        Some(format!("{start}{path}"))
    }
}

/// Git expands patterns itself, whatever the shell's quotes.
fn pathspec(file: &str) -> String {
    if file.starts_with(':') || file.contains(['*', '?', '[', '\\']) {
        return format!(":(literal){file}");
    }
    file.to_owned()
}

fn quote(word: &str) -> Option<String> {
    // An option reads better with only its value in quotes.
    if let Some((option, value)) = word.split_once('=')
        && option.starts_with("--")
    {
        return Some(format!(
            "{}={}",
            quote(option)?,
            shlex::try_quote(value).ok()?
        ));
    }
    Some(shlex::try_quote(word).ok()?.into_owned())
}
