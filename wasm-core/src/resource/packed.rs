//! A resource in one allocation, since a project holds up to 110,000 of them.
//!
//! It is text, so that its parts can be lent as text: a byte of flags, two lengths of three
//! seven-bit digits, the key, and the name as shown. Most paths are their own key but for its
//! slashes, and then the flags and the key are all.

use std::sync::Arc;

pub(super) const PATTERN: u8 = 1;
pub(super) const LOCK: u8 = 1 << 1;
/// Its name has an extension, but it is known to be a directory.
pub(super) const MARKED_DIRECTORY: u8 = 1 << 2;
/// Nothing lies beneath what it names: it has an anchor, or looks like a file.
pub(super) const LEAF: u8 = 1 << 3;
pub(super) const ANCHORED: u8 = 1 << 4;
const KEY_ONLY: u8 = 1 << 5;

const KEY_AT: usize = 7;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Packed(Arc<str>);

impl Packed {
    /// `cut` is where the anchor starts in the text, or else where the stem ends in the key.
    pub fn new(flags: u8, key: &str, text: &str, cut: usize) -> Self {
        let mut packed = String::with_capacity(KEY_AT + key.len() + text.len());
        packed.push(flags.into());
        for length in [key.len(), cut] {
            packed.extend([14, 7, 0].map(|shift| char::from((length >> shift) as u8 & 0x7f)));
        }
        packed.extend([key, text]);
        Self(packed.into())
    }

    /// A path with no wildcard or anchor, which folding leaves as it is.
    pub fn of_folded(flags: u8, path: &str) -> Self {
        let mut packed = String::with_capacity(path.len() + 3);
        packed.push((flags | KEY_ONLY).into());
        packed.extend(["/", path, "/"]);
        Self(packed.into())
    }

    /// Whether any of these flags is set.
    #[inline]
    pub fn has(&self, flags: u8) -> bool {
        self.0
            .as_bytes()
            .first()
            .is_some_and(|own| own & flags != 0)
    }

    #[inline]
    fn length_at(&self, at: usize) -> usize {
        match self.0.as_bytes().get(at..at + 3) {
            Some(&[high, middle, low]) => {
                usize::from(high) << 14 | usize::from(middle) << 7 | usize::from(low)
            }
            _ => 0,
        }
    }

    #[inline]
    pub fn cut(&self) -> usize {
        self.length_at(4)
    }

    #[inline]
    pub fn key(&self) -> &str {
        let key = if self.has(KEY_ONLY) {
            self.0.get(1..)
        } else {
            self.0.get(KEY_AT..KEY_AT + self.length_at(1))
        };
        key.unwrap_or_default()
    }

    #[inline]
    pub fn stem(&self) -> &[u8] {
        let stem = match self.0.as_bytes() {
            [flags, key @ ..] if flags & KEY_ONLY != 0 => Some(key),
            all if self.has(PATTERN) => all.get(KEY_AT..KEY_AT + self.cut()),
            all => all.get(KEY_AT..KEY_AT + self.length_at(1)),
        };
        stem.unwrap_or_default()
    }

    #[inline]
    pub fn text(&self) -> &str {
        let text = if self.has(KEY_ONLY) {
            self.0.get(2..self.0.len() - 1)
        } else {
            self.0.get(KEY_AT + self.length_at(1)..)
        };
        text.unwrap_or_default()
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }
}
