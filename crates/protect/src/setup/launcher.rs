//! The command by which editors and git start Leasehold.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::editors::SERVER;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launcher {
    program: String,
    arguments: Vec<String>,
    /// Asked for by name, so it replaces the command that a file has.
    pub(super) is_chosen: bool,
}

impl Launcher {
    /// The launcher in a command line that ends in `tail`, if that line runs Leasehold and nothing
    /// else.
    pub(super) fn within(line: &str, tail: &[&str]) -> Option<Self> {
        let mut words = shlex::split(line)?;
        let ending = words.split_off(words.len().checked_sub(tail.len())?);
        let is_operator = |word: &String| word.ends_with([';', '&', '|']);
        if ending != tail || words.iter().any(is_operator) {
            return None;
        }
        Self::of(words)
    }

    pub(super) fn of(mut words: Vec<String>) -> Option<Self> {
        let names_leasehold = |word: &String| {
            let word = word.to_lowercase();
            word.starts_with("@leasehold/")
                || word
                    .rsplit(['/', '\\'])
                    .next()
                    .is_some_and(|name| name.contains(SERVER))
        };
        let is_ours = words.iter().any(names_leasehold)
            && !words.iter().any(|word| word.contains(char::is_control));
        is_ours.then(|| Self {
            program: words.remove(0),
            arguments: words,
            is_chosen: false,
        })
    }

    pub fn program(&self) -> &str {
        &self.program
    }

    pub(super) fn words(&self) -> Vec<String> {
        [std::slice::from_ref(&self.program), &self.arguments].concat()
    }

    pub(super) fn arguments(&self) -> &[String] {
        &self.arguments
    }

    /// Whether it names a place on this machine, which a committed file should not.
    pub fn is_local(&self) -> bool {
        self.arguments
            .iter()
            .chain([&self.program])
            .any(|word| Path::new(word).is_absolute())
    }

    pub fn locate(&self, root: &Path) -> Option<PathBuf> {
        locate(&self.program, root)
    }
}

/// Where a shell in `root` finds this program.
pub fn locate(program: &str, root: &Path) -> Option<PathBuf> {
    which::which_in(program, std::env::var_os("PATH"), root).ok()
}

/// One word for a shell. Only a NUL cannot be quoted, and no path or launcher has one.
pub fn shell_word(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

/// PowerShell takes a line that starts with a quote for a string. So a Windows path gets forward
/// slashes, and quotes only around the characters that need them, which bash reads in the same way.
fn program_word(program: &str) -> String {
    let has_drive = program
        .get(1..3)
        .is_some_and(|after| matches!(after, ":\\" | ":/"));
    if !has_drive {
        return shell_word(program);
    }
    let quote = |character: char| match character {
        '\\' => "/".to_owned(),
        '$' | '`' => format!("'{character}'"),
        _ if character.is_alphanumeric() || ":/._-".contains(character) => character.to_string(),
        _ => format!("\"{character}\""),
    };
    // In PowerShell, two double quotes in a row would stand for one.
    program
        .chars()
        .map(quote)
        .collect::<String>()
        .replace("\"\"", "")
}

impl Default for Launcher {
    fn default() -> Self {
        Self {
            program: SERVER.to_owned(),
            arguments: Vec::new(),
            is_chosen: false,
        }
    }
}

/// As a shell reads it.
impl fmt::Display for Launcher {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&program_word(&self.program))?;
        self.arguments
            .iter()
            .try_for_each(|word| write!(formatter, " {}", shell_word(word)))
    }
}

impl FromStr for Launcher {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        // A program's path needs no second pair of quotes.
        let launcher = if Path::new(typed).is_file() {
            Self::of(vec![typed.to_owned()])
        } else {
            Self::within(typed, &[])
        };
        let problem = "must be one command with `leasehold` in its name or an argument, such as \
                       `npx leasehold`";
        launcher
            .map(|launcher| Self {
                is_chosen: true,
                ..launcher
            })
            .ok_or_else(|| problem.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::Launcher;

    #[test]
    fn a_windows_path_never_starts_a_line_with_a_quote() {
        let path = r"C:\Program Files (x86)\Lease$\leasehold.exe";
        let line = Launcher::of(vec![path.to_owned()]).unwrap().to_string();
        assert_eq!(
            line,
            r#"C:/Program" "Files" ("x86")"/Lease'$'/leasehold.exe"#
        );
        assert_eq!(
            Launcher::within(&line, &[]).unwrap().program(),
            path.replace('\\', "/")
        );
    }
}
