//! What can be leased, and when two such things overlap.

mod bytes;
mod glob;
mod packed;
mod parse;
mod trigrams;

use std::borrow::Cow;
use std::fmt;

use icu_normalizer::{ComposingNormalizer, DecomposingNormalizer};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub(crate) use bytes::{compare, shared_len, starts_with};
use packed::{ANCHORED, LEAF, LOCK, MARKED_DIRECTORY, PATTERN, Packed};
pub use parse::{NameError, is_absolute};
pub(crate) use trigrams::Trigrams;

use crate::Work;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResourceKind {
    /// A file, a directory or a symbol in a file.
    Path,
    /// A path with `*` or `**` in it.
    Pattern,
    /// A name that is no file, or one slot of it. It overlaps only itself and its slots.
    Lock,
}

/// A name that has been checked and folded. Cheap to clone.
#[derive(Clone, PartialEq, Eq)]
pub struct Resource(Packed);

/// Steps of comparing two names, beyond reading them.
const PAIR_STEPS: usize = 12;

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
    let cased: String = DecomposingNormalizer::new_nfd()
        .normalize(text)
        .chars()
        .flat_map(char::to_lowercase)
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
        .collect();
    ComposingNormalizer::new_nfc()
        .normalize(&cased)
        .into_owned()
}

/// Whether a file name ends in `.something`. A leading dot does not count.
pub fn has_extension(name: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(stem, extension)| !stem.is_empty() && !extension.is_empty())
}

impl Resource {
    /// `path` is tidy already: empty for the root, else segments joined by single slashes.
    fn from_parts(path: &str, symbol: Option<&str>, directory: bool) -> Self {
        let flag = |flag: u8, is_set: bool| if is_set { flag } else { 0 };
        let looks_like_file = has_extension(last_segment(path));
        let flags = match symbol {
            Some(_) => ANCHORED | LEAF,
            None if directory => flag(MARKED_DIRECTORY, looks_like_file),
            None => flag(LEAF, looks_like_file),
        };
        let is_plain = |byte: u8| byte.is_ascii() && !byte.is_ascii_uppercase() && byte != b'*';
        if symbol.is_none() && !path.is_empty() && path.bytes().all(is_plain) {
            return Self(Packed::of_folded(flags, path));
        }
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
        let literal = key.split('*').next().unwrap_or_default();
        let mut cut = literal.trim_end_matches(|c| c != '/').len();
        if let Some(symbol) = symbol {
            cut = text.len();
            text.push('#');
            text.push_str(symbol);
            for level in fold(symbol).split("::") {
                key.push(SYMBOL_MARK);
                key.push_str(level);
                key.push('/');
            }
        }
        let flags = flags | flag(PATTERN, path.contains('*'));
        Self(Packed::new(flags, &key, &text, cut))
    }

    fn from_lock_name(name: &str) -> Self {
        let key = if names_lead(name) {
            LEAD_KEY.to_owned()
        } else {
            format!("lock:{}\0", fold(name))
        };
        Self(Packed::new(LOCK, &key, name, key.len()))
    }

    /// One of this lock's slots. It has the lock's name, and lies beneath it as a file does beneath
    /// its directory.
    pub fn slot(&self, number: usize) -> Self {
        let key = format!("{}{number}\0", self.whole_key());
        Self(Packed::new(LOCK, &key, self.as_str(), key.len()))
    }

    /// Which of its lock's slots this is. They count from 1.
    pub fn slot_number(&self) -> Option<usize> {
        self.key().split('\0').nth(1)?.parse().ok()
    }

    /// The key of a slot's lock, and else its own.
    pub(crate) fn whole_key(&self) -> &str {
        self.key().split_inclusive('\0').next().unwrap_or_default()
    }

    /// The lock whose holder leads a project.
    pub fn lead() -> Self {
        Self::from_lock_name(LEAD_NAMES[0])
    }

    pub fn is_lead(&self) -> bool {
        self.key() == LEAD_KEY
    }

    #[inline]
    pub fn kind(&self) -> ResourceKind {
        if self.0.has(PATTERN) {
            ResourceKind::Pattern
        } else if self.0.has(LOCK) {
            ResourceKind::Lock
        } else {
            ResourceKind::Path
        }
    }

    /// The name as shown to people.
    pub fn as_str(&self) -> &str {
        self.0.text()
    }

    /// The folded name. Two spellings of one resource have one key. Every level ends in a terminator, so an
    /// ancestor's key is a plain prefix.
    pub fn key(&self) -> &str {
        self.0.key()
    }

    /// The name without its anchor, and the anchor's symbol.
    pub fn split_anchor(&self) -> (&str, Option<&str>) {
        let anchor_at = self.0.has(ANCHORED).then(|| self.0.cut());
        match anchor_at.and_then(|at| self.as_str().split_at_checked(at)) {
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
        self.0.has(MARKED_DIRECTORY)
    }

    /// The part of the key that everything it names starts with.
    pub fn stem(&self) -> &str {
        let stem = self.key().get(..self.stem_bytes().len());
        stem.unwrap_or_default()
    }

    #[inline]
    pub(crate) fn stem_bytes(&self) -> &[u8] {
        self.0.stem()
    }

    /// Whether it is a file or a symbol, which overlaps a pattern only by matching all of it.
    #[inline]
    pub(crate) fn is_one_file(&self) -> bool {
        self.0.has(LEAF) && !self.0.has(PATTERN)
    }

    /// The bytes that it takes in memory, however many clones there are.
    pub fn weight(&self) -> usize {
        16 + self.0.bytes()
    }

    /// Whether a change to one could be a change to the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.overlaps_within(other, &Work::unlimited())
    }

    /// As [`Resource::overlaps`], but it may miss an overlap once the work is spent.
    pub fn overlaps_within(&self, other: &Self, work: &Work) -> bool {
        let (stem, other_stem) = (self.stem_bytes(), other.stem_bytes());
        let shared = shared_len(stem, other_stem);
        let has_work = work.spend(PAIR_STEPS + shared / 4);
        let (is_above, is_beneath) = (shared == stem.len(), shared == other_stem.len());
        if (is_above && !self.0.has(PATTERN)) || (is_beneath && !other.0.has(PATTERN)) {
            return true;
        }
        if !(has_work && (is_above || is_beneath)) {
            return false;
        }
        let (path, other_path) = (self.folded_path(work), other.folded_path(work));
        let are_leaves = self.0.has(LEAF) && other.0.has(LEAF);
        (!are_leaves || glob::tails_agree(path.as_bytes(), other_path.as_bytes(), work))
            && glob::paths_intersect(
                &self.segments(path, work),
                &other.segments(other_path, work),
                work,
            )
    }

    /// Whether `other` is this literal name, or lies beneath it.
    pub fn contains(&self, other: &Self) -> bool {
        !self.0.has(PATTERN) && starts_with(other.stem_bytes(), self.stem_bytes())
    }

    /// Whether this is `other`, and known to reach at least as far.
    pub(crate) fn stands_for(&self, other: &Self) -> bool {
        self.key() == other.key() && self.is_marked_directory() >= other.is_marked_directory()
    }

    /// The key without any anchor.
    #[inline]
    fn folded_path(&self, work: &Work) -> &str {
        if !self.0.has(ANCHORED) {
            return self.key();
        }
        let path = self.key().split(SYMBOL_MARK).next().unwrap_or_default();
        work.spend(path.len() / 2);
        path
    }

    /// The segments of its folded path. A directory ends in `**`.
    fn segments<'a>(&self, path: &'a str, work: &Work) -> glob::Segments<'a> {
        let mut segments: glob::Segments<'_> = path
            .split('/')
            .filter(|segment| !segment.is_empty())
            .collect();
        if !self.0.has(LEAF) {
            segments.push(glob::ANY_DEPTH);
        }
        work.spend(PAIR_STEPS * (2 + segments.len()) + path.len() / 2);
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
enum Stored<'a> {
    Path(#[serde(borrow)] Cow<'a, str>),
    Directory(#[serde(borrow)] Cow<'a, str>),
    Symbol(#[serde(borrow)] Cow<'a, str>, #[serde(borrow)] Cow<'a, str>),
    Lock(#[serde(borrow)] Cow<'a, str>),
    Slot(#[serde(borrow)] Cow<'a, str>, usize),
}

impl Serialize for Resource {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = match self.split_anchor() {
            (name, _) if self.kind() == ResourceKind::Lock => match self.slot_number() {
                Some(number) => Stored::Slot(name.into(), number),
                None => Stored::Lock(name.into()),
            },
            (file, Some(symbol)) => Stored::Symbol(file.into(), symbol.into()),
            (path, None) if self.is_marked_directory() => Stored::Directory(path.into()),
            (path, None) => Stored::Path(path.into()),
        };
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Resource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match Stored::deserialize(deserializer)? {
            Stored::Path(path) if path == "." => Self::from_parts("", None, false),
            Stored::Path(path) => Self::from_parts(&path, None, false),
            Stored::Directory(path) => Self::from_parts(&path, None, true),
            Stored::Symbol(file, symbol) => Self::from_parts(&file, Some(&symbol), false),
            Stored::Lock(name) => Self::from_lock_name(&name),
            Stored::Slot(name, number) => Self::from_lock_name(&name).slot(number),
        })
    }
}
