//! Reads names as people and models type them.

use super::{Resource, ResourceKind, has_extension, last_segment, names_lead};
use crate::limits;

/// Why a name cannot be leased. Each message follows the name in a sentence.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    #[error("is blank; use `.` for the whole project")]
    Blank,
    #[error("is longer than {0} bytes")]
    TooLong(usize),
    #[error("contains a control character; give one plain name an entry")]
    ControlCharacter,
    #[error("is outside the project; give a path inside it, relative to its root")]
    Outside,
    #[error("has no symbol after `#`; write `file#Symbol`, or leave the anchor out")]
    EmptyAnchor,
    #[error("has an anchor, which only a single file can have; name the file")]
    AnchorWithoutFile,
}

/// Whether a path starts at a disk's root, a home folder or a URL, on any platform.
pub fn is_absolute(path: &str) -> bool {
    let is_separator = |byte: &u8| matches!(byte, b'/' | b'\\');
    match path.as_bytes() {
        [first, ..] if is_separator(first) => true,
        [b'~', rest @ ..] => rest.first().is_none_or(is_separator),
        [drive, b':', rest @ ..] if drive.is_ascii_alphabetic() => {
            rest.first().is_none_or(is_separator)
        }
        _ => path.split_once(":/").is_some_and(|(scheme, _)| {
            !scheme.is_empty() && scheme.bytes().all(|b| b.is_ascii_alphabetic())
        }),
    }
}

impl Resource {
    /// Reads a file, directory, `file#Symbol` or pattern, relative to the project's root.
    pub fn path(typed: &str) -> Result<Self, NameError> {
        let typed = checked(typed, limits::PATH_BYTES)?;
        if is_absolute(typed) {
            return Err(NameError::Outside);
        }
        let typed = typed.replace('\\', "/");
        let (path, anchor) = Self::split_typed(&typed);
        let symbol = anchor.map(tidy_symbol).transpose()?;
        let directory = matches!(last_segment(path), "" | "." | "..");
        let path = tidy_path(path)?;
        if symbol.is_none() && names_lead(&path) {
            return Ok(Self::from_lock_name(&path));
        }
        let is_pattern = path.contains('*');
        if is_pattern && path.len() > limits::SHORT_NAME_BYTES {
            return Err(NameError::TooLong(limits::SHORT_NAME_BYTES));
        }
        if symbol.is_some() && (is_pattern || directory) {
            return Err(NameError::AnchorWithoutFile);
        }
        Ok(Self::from_parts(&path, symbol.as_deref(), directory))
    }

    /// Reads the name of a lock.
    pub fn lock(typed: &str) -> Result<Self, NameError> {
        checked(typed, limits::SHORT_NAME_BYTES).map(Self::from_lock_name)
    }

    /// Whether reading some name could have given this. A stored name is not read again, and an
    /// untidy one would miss its overlaps.
    pub(crate) fn is_well_formed(&self) -> bool {
        let (name, symbol) = self.split_anchor();
        let is_plain = |text: &str, bytes_max| {
            (1..=bytes_max).contains(&text.len()) && !text.contains(char::is_control)
        };
        let is_tidy = || {
            !name.contains('\\')
                && name
                    .split('/')
                    .all(|segment| !matches!(segment, "" | "." | ".."))
        };
        match self.kind() {
            ResourceKind::Lock => {
                let is_slot = |number| (1..=limits::MEMBERS).contains(&number);
                is_plain(name, limits::SHORT_NAME_BYTES) && self.slot_number().is_none_or(is_slot)
            }
            ResourceKind::Pattern => {
                is_plain(name, limits::SHORT_NAME_BYTES) && is_tidy() && symbol.is_none()
            }
            ResourceKind::Path => {
                is_plain(name, limits::PATH_BYTES)
                    && (self.key() == "/" || is_tidy())
                    // Tidying turns each `.` into `::`.
                    && symbol.is_none_or(|symbol| is_plain(symbol, 2 * limits::PATH_BYTES))
            }
        }
    }

    /// Splits a typed path into the name on disk and the text of its anchor. A line range
    /// stands for the whole file, so it is dropped.
    pub fn split_typed(typed: &str) -> (&str, Option<&str>) {
        let last_plain_text = typed.rfind(['.', '/', '\\']);
        let mut name_at = 0;
        for (at, mark) in typed.match_indices(['#', '/', '\\']) {
            let (Some(name), Some(text)) = (typed.get(name_at..at), typed.get(at + 1..)) else {
                continue;
            };
            if mark != "#" {
                name_at = at + 1;
            } else if !name.is_empty()
                && !text.is_empty()
                && (last_plain_text < Some(at) || has_extension(name))
            {
                let file = without_line_suffix(typed.get(..at).unwrap_or_default().trim_end());
                let text = without_line_suffix(text.trim_start());
                let is_lines = text.starts_with('L') || has_extension(name);
                return (
                    file,
                    Some(text).filter(|text| !(is_lines && is_line_range(text))),
                );
            }
        }
        (without_line_suffix(typed), None)
    }
}

fn checked(typed: &str, bytes_max: usize) -> Result<&str, NameError> {
    let name = typed.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    if name.is_empty() {
        Err(NameError::Blank)
    } else if name.len() > bytes_max {
        Err(NameError::TooLong(bytes_max))
    } else if name.contains(char::is_control) {
        Err(NameError::ControlCharacter)
    } else {
        Ok(name)
    }
}

/// `10`, `10-20`, `L10-L20` or `L10C3-L12C5`.
fn is_line_range(text: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    text.splitn(2, '-').all(|end| {
        end.strip_prefix('L')
            .unwrap_or(end)
            .splitn(2, 'C')
            .all(is_number)
    })
}

/// Drops `:10`, `:10-20` and `:10:5`.
fn without_line_suffix(mut path: &str) -> &str {
    while let Some(file) = path
        .rsplit_once(':')
        .filter(|(_, lines)| is_line_range(lines))
        .map(|(file, _)| file.trim_end())
        .filter(|file| !file.ends_with(':') && !matches!(last_segment(file), "" | "." | ".."))
    {
        path = file;
    }
    path
}

fn tidy_path(path: &str) -> Result<String, NameError> {
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => {
                segments.pop().ok_or(NameError::Outside)?;
            }
            name => segments.push(name),
        }
    }
    Ok(segments.join("/"))
}

/// Gives every language's spelling one form: `(*S).H`, `S<T>.H()` and `S/H` are all `S::H`.
fn tidy_symbol(typed: &str) -> Result<String, NameError> {
    let plain = without_generics(typed).replace("::", "/");
    let levels: Vec<String> = plain
        .split(['.', '/'])
        .map(|level| {
            let level = level.trim();
            let level = level.strip_suffix("()").unwrap_or(level);
            let receiver = level
                .strip_prefix('(')
                .and_then(|inner| inner.strip_suffix(')'));
            let level = receiver.map_or(level, |inner| inner.trim_start_matches('*'));
            level.split_whitespace().collect::<Vec<_>>().join(" ")
        })
        .filter(|level| !level.is_empty())
        .collect();
    if levels.is_empty() {
        Err(NameError::EmptyAnchor)
    } else {
        Ok(levels.join("::"))
    }
}

/// Drops each `<...>`. A bracket with no partner, as in `operator<`, stays.
fn without_generics(symbol: &str) -> String {
    let mut plain = String::with_capacity(symbol.len());
    let mut open = Vec::new();
    for c in symbol.chars() {
        if c == '<' {
            open.push(plain.len());
        } else if c == '>'
            && let Some(at) = open.pop()
        {
            plain.truncate(at);
            continue;
        }
        plain.push(c);
    }
    plain
}
