//! What can be leased, and when two such things overlap.

mod glob;
mod parse;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

pub use parse::{NameError, is_absolute};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResourceKind {
    /// A file, a directory or a symbol in a file.
    Path,
    /// A path with `*` or `**` in it.
    Pattern,
    /// A name that is no file. It overlaps only itself.
    Lock,
}

/// A name that has been checked and folded. Cheap to clone.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Resource(Arc<Name>);

#[derive(PartialEq, Eq)]
struct Name {
    /// The key and then the text, in one allocation.
    both: Box<str>,
    text_at: usize,
    /// Where `#symbol` starts in the text.
    anchor_at: Option<u16>,
    kind: ResourceKind,
    /// Its name has an extension, but it is known to be a directory.
    marked_directory: bool,
}

/// Sets a symbol apart from a child of the same name. No name holds a control character.
const SYMBOL_MARK: char = '\u{1}';

/// Two spellings of one lock, which are written as paths. No directory or pattern covers it, so a
/// wide claim cannot depose or block the lead.
const LEAD_NAMES: [&str; 2] = [".leasehold/lead", ".tirith/lead"];
const LEAD_KEY: &str = "lock:.leasehold/lead\0";

fn names_lead(name: &str) -> bool {
    LEAD_NAMES
        .iter()
        .any(|lead| name.eq_ignore_ascii_case(lead))
}

/// Folds letter case and Unicode form, as a case-insensitive disk does.
pub fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    // The round trip through upper case also merges letters with two lower forms, such as σ and ς.
    text.nfd()
        .flat_map(char::to_lowercase)
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
        .nfc()
        .collect()
}

/// Whether a file name ends in `.something`. A leading dot does not count.
pub fn has_extension(name: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(stem, extension)| !stem.is_empty() && !extension.is_empty())
}

impl Resource {
    /// `path` is tidy already: empty for the root, else segments joined by single slashes.
    fn from_parts(path: &str, symbol: Option<&str>, directory: bool) -> Self {
        let mut text = if path.is_empty() {
            ".".to_owned()
        } else {
            path.to_owned()
        };
        let mut key = if path.is_empty() {
            "/".to_owned()
        } else {
            format!("/{}/", fold(path))
        };
        let anchor_at = symbol.and_then(|_| u16::try_from(text.len()).ok());
        if let Some(symbol) = symbol {
            text.push('#');
            text.push_str(symbol);
            for level in fold(symbol).split("::") {
                key.push(SYMBOL_MARK);
                key.push_str(level);
                key.push('/');
            }
        }
        let kind = if path.contains('*') {
            ResourceKind::Pattern
        } else {
            ResourceKind::Path
        };
        let marked_directory = directory && symbol.is_none() && has_extension(last_segment(path));
        Self(Arc::new(Name {
            both: [&*key, &*text].concat().into(),
            text_at: key.len(),
            anchor_at,
            kind,
            marked_directory,
        }))
    }

    fn from_lock_name(name: &str) -> Self {
        let key = if names_lead(name) {
            LEAD_KEY.to_owned()
        } else {
            format!("lock:{}\0", fold(name))
        };
        Self(Arc::new(Name {
            both: [&key, name].concat().into(),
            text_at: key.len(),
            anchor_at: None,
            kind: ResourceKind::Lock,
            marked_directory: false,
        }))
    }

    /// The lock whose holder leads a project.
    pub fn lead() -> Self {
        Self::from_lock_name(LEAD_NAMES[0])
    }

    pub fn is_lead(&self) -> bool {
        self.key() == LEAD_KEY
    }

    pub fn kind(&self) -> ResourceKind {
        self.0.kind
    }

    /// The name as shown to people.
    pub fn as_str(&self) -> &str {
        self.0.both.get(self.0.text_at..).unwrap_or_default()
    }

    /// The folded name. Two spellings of one resource have one key. Every level ends in a terminator, so an
    /// ancestor's key is a plain prefix.
    pub fn key(&self) -> &str {
        self.0.both.get(..self.0.text_at).unwrap_or_default()
    }

    /// The name without its anchor, and the anchor's symbol.
    pub fn split_anchor(&self) -> (&str, Option<&str>) {
        match self
            .0
            .anchor_at
            .and_then(|at| self.as_str().split_at_checked(at.into()))
        {
            Some((file, anchor)) => (file, anchor.strip_prefix('#')),
            None => (self.as_str(), None),
        }
    }

    /// The file of a symbol; any other path itself; `None` for a lock.
    pub fn without_anchor(&self) -> Option<Self> {
        match self.split_anchor() {
            _ if self.kind() == ResourceKind::Lock => None,
            (file, Some(_)) => Some(Self::from_parts(file, None, false)),
            (_, None) => Some(self.clone()),
        }
    }

    /// Text that [`Resource::path`] reads as this path again.
    pub fn to_typed(&self) -> String {
        format!(
            "./{self}{}",
            if self.is_marked_directory() { "/" } else { "" }
        )
    }

    /// Whether a trailing slash says that a name with an extension is a directory.
    pub fn is_marked_directory(&self) -> bool {
        self.0.marked_directory
    }

    /// The part of the key that everything it names starts with.
    pub fn stem(&self) -> &str {
        let key = self.key();
        if self.kind() != ResourceKind::Pattern {
            return key;
        }
        let literal = key.split('*').next().unwrap_or_default();
        literal.trim_end_matches(|c| c != '/')
    }

    /// Whether a change to one could be a change to the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        if self.contains(other) || other.contains(self) {
            return true;
        }
        let kinds = [self.kind(), other.kind()];
        kinds.contains(&ResourceKind::Pattern)
            && !kinds.contains(&ResourceKind::Lock)
            && glob::paths_intersect(&self.segments(), &other.segments())
    }

    /// Whether `other` is this literal name, or lies beneath it.
    pub fn contains(&self, other: &Self) -> bool {
        self.kind() != ResourceKind::Pattern && other.stem().starts_with(self.key())
    }

    /// Whether this is `other`, and known to reach at least as far.
    pub(crate) fn stands_for(&self, other: &Self) -> bool {
        self.key() == other.key() && self.is_marked_directory() >= other.is_marked_directory()
    }

    /// The folded segments without any anchor. A directory ends in `**`.
    fn segments(&self) -> glob::Segments<'_> {
        let path = self.key().split(SYMBOL_MARK).next().unwrap_or_default();
        let mut segments: glob::Segments<'_> = path
            .split('/')
            .filter(|segment| !segment.is_empty())
            .collect();
        let looks_like_file = segments.last().is_some_and(|name| has_extension(name));
        if self.0.anchor_at.is_none() && (self.is_marked_directory() || !looks_like_file) {
            segments.push(glob::ANY_DEPTH);
        }
        segments
    }
}

fn last_segment(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.is_marked_directory() { "/" } else { "" };
        write!(f, "{:?}({self}{slash})", self.kind())
    }
}

/// The stored form. It is never parsed again, so later spelling rules cannot change its meaning.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stored {
    Path(String),
    Directory(String),
    Symbol(String, String),
    Lock(String),
}

impl From<Resource> for Stored {
    fn from(resource: Resource) -> Self {
        match resource.split_anchor() {
            (name, _) if resource.kind() == ResourceKind::Lock => Self::Lock(name.into()),
            (file, Some(symbol)) => Self::Symbol(file.into(), symbol.into()),
            (path, None) if resource.is_marked_directory() => Self::Directory(path.into()),
            (path, None) => Self::Path(path.into()),
        }
    }
}

impl From<Stored> for Resource {
    fn from(stored: Stored) -> Self {
        match stored {
            Stored::Path(path) if path == "." => Self::from_parts("", None, false),
            Stored::Path(path) => Self::from_parts(&path, None, false),
            Stored::Directory(path) => Self::from_parts(&path, None, true),
            Stored::Symbol(file, symbol) => Self::from_parts(&file, Some(&symbol), false),
            Stored::Lock(name) => Self::from_lock_name(&name),
        }
    }
}
