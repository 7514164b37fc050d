//! Reads the files of a board's folder. What is damaged is noted, and the rest is still read.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use leasehold_api::board::Time;
use serde::Serialize;
use serde_json::Value;

/// Of folders within `memory/`. It also ends a loop of links.
const DEPTH_MAX: usize = 8;
const FILE_BYTES_MAX: u64 = 256 * 1024 * 1024;

/// Where a record was read.
#[derive(Clone, Serialize)]
pub struct Place {
    pub file: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
}

#[derive(Serialize)]
pub struct Problem {
    #[serde(flatten)]
    pub place: Place,
    pub error: String,
}

pub struct Folder {
    pub root: PathBuf,
    pub problems: Vec<Problem>,
}

impl Folder {
    pub fn note(&mut self, file: &str, line: Option<usize>, error: impl ToString) {
        self.problems.push(Problem {
            place: Place {
                file: file.to_owned(),
                line,
            },
            error: error.to_string(),
        });
    }

    /// The files under `folder` with this extension, by name, relative to the root.
    pub fn files(&mut self, folder: &str, extension: &str) -> Vec<String> {
        let entries = match without_links(&self.root, folder).and_then(fs::read_dir) {
            Ok(entries) => entries,
            Err(error) if error.kind() == ErrorKind::NotFound => return Vec::new(),
            Err(error) => {
                self.note(folder, None, error);
                return Vec::new();
            }
        };
        let mut files = Vec::new();
        for entry in entries
            .flatten()
            .filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
        {
            let path = entry.path();
            let name = format!("{folder}/{}", entry.file_name().to_string_lossy());
            if path.is_dir() && name.matches('/').count() <= DEPTH_MAX {
                files.extend(self.files(&name, extension));
            } else if path
                .extension()
                .is_some_and(|found| found.eq_ignore_ascii_case(extension))
            {
                files.push(name);
            } else {
                self.note(
                    &name,
                    None,
                    format!("it is no .{extension} file, and was passed over"),
                );
            }
        }
        files.sort();
        files
    }

    /// `None` if it is missing or cannot be read.
    pub fn text(&mut self, file: &str) -> Option<String> {
        let read = without_links(&self.root, file).and_then(|path| match fs::metadata(&path)? {
            about if about.is_file() && about.len() <= FILE_BYTES_MAX => fs::read(&path),
            _ => Err(io::Error::other("it is no plain file, or is over 256 MiB")),
        });
        let bytes = match read {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == ErrorKind::NotFound => return None,
            Err(error) => {
                self.note(file, None, error);
                return None;
            }
        };
        let (text, is_guessed) = decode(&bytes);
        if is_guessed {
            self.note(
                file,
                None,
                "it is not UTF-8; its other bytes were read as Latin-1, so check them",
            );
        }
        Some(text)
    }

    /// The objects of a JSON list, of JSON lines or of a file with one. After a damaged one, it
    /// goes on at the next line that opens an object as the first one did.
    pub fn objects(&mut self, file: &str) -> Vec<(Place, Value)> {
        let Some(text) = self.text(file) else {
            return Vec::new();
        };
        let is_between = |c: char| c.is_whitespace() || matches!(c, '[' | ']' | ',' | '\u{feff}');
        let opener = text
            .lines()
            .find(|line| line.trim_start().starts_with('{'))
            .and_then(|line| line.split('{').next());
        let opener = format!("\n{}{{", opener.unwrap_or_default());
        let mut objects = Vec::new();
        let mut at = 0;
        let mut line = 1;
        while let Some(gap) = text[at..].find(|c| !is_between(c)) {
            line += text[at..at + gap].matches('\n').count();
            let rest = &text[at + gap..];
            let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
            let length = match values.next() {
                Some(Ok(value)) if value.is_object() => {
                    objects.push((
                        Place {
                            file: file.to_owned(),
                            line: Some(line),
                        },
                        value,
                    ));
                    values.byte_offset()
                }
                other => {
                    let cause = other.and_then(Result::err).map(|error| error.to_string());
                    let cause = cause.as_deref().map_or("no object", |cause| {
                        cause.split(" at line").next().unwrap_or(cause)
                    });
                    self.note(
                        file,
                        Some(line),
                        format!("what starts here is not valid JSON ({cause})"),
                    );
                    rest.find(&opener).unwrap_or(rest.len())
                }
            };
            line += rest[..length].matches('\n').count();
            at += gap + length;
        }
        objects
    }
}

/// A cloned repository could link to any file of this machine's, so no link from the root on is
/// followed.
pub fn without_links(root: &Path, relative: &str) -> io::Result<PathBuf> {
    let path = root.join(relative);
    match path
        .ancestors()
        .take(Path::new(relative).iter().count() + 1)
        .find(|part| part.is_symlink())
    {
        Some(link) => Err(io::Error::other(format!(
            "{} is a link, which is not followed",
            link.display()
        ))),
        None => Ok(path),
    }
}

/// The text, and whether its encoding had to be guessed.
pub fn decode(bytes: &[u8]) -> (String, bool) {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&Vec::from_iter(
            rest.as_chunks().0.iter().copied().map(unit),
        ))
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => (wide(rest, u16::from_le_bytes), false),
        [0xfe, 0xff, rest @ ..] => (wide(rest, u16::from_be_bytes), false),
        _ => {
            let chunks = bytes.utf8_chunks();
            let text = chunks.flat_map(|chunk| {
                chunk
                    .valid()
                    .chars()
                    .chain(chunk.invalid().iter().map(|byte| char::from(*byte)))
            });
            (text.collect(), str::from_utf8(bytes).is_err())
        }
    }
}

pub fn modified(path: &Path) -> Time {
    let since = fs::metadata(path)
        .and_then(|about| about.modified())
        .ok()
        .and_then(|at| at.duration_since(UNIX_EPOCH).ok());
    Time(since.map_or(0, |since| since.as_millis() as u64))
}
