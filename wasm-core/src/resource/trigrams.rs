//! A filter that rules a pattern out for many files at once.
//!
//! A file that matches a pattern has every run of three literal bytes that the pattern has.

use super::Resource;
use crate::Work;

const BITS: u32 = 12;

/// The runs of three bytes in some files' keys, hashed.
#[derive(Debug)]
pub(crate) struct Trigrams([u64; (1 << BITS) / 64]);

impl Default for Trigrams {
    fn default() -> Self {
        Self([0; _])
    }
}

/// The word and the bit for the last three bytes of `recent`.
#[inline]
fn slot(recent: u32) -> (usize, u64) {
    let hash = (recent & 0xff_ffff).wrapping_mul(0x9e37_79b1) >> (u32::BITS - BITS);
    (hash as usize / 64, 1 << (hash % 64))
}

impl Trigrams {
    pub fn of(file: &Resource) -> Self {
        let mut trigrams = Self::default();
        trigrams.add(file);
        trigrams
    }

    pub fn add(&mut self, file: &Resource) {
        let mut recent = 0;
        for byte in file.key().as_bytes() {
            recent = recent << 8 | u32::from(*byte);
            let (word, bit) = slot(recent);
            if let Some(word) = self.0.get_mut(word) {
                *word |= bit;
            }
        }
    }

    /// Whether one of the files could match the pattern.
    pub fn admit(&self, pattern: &Resource, work: &Work) -> bool {
        let key = pattern.key().as_bytes();
        let (mut recent, mut run) = (0, 0);
        // From the end, where patterns differ most.
        let missing = key.iter().rev().position(|byte| {
            recent = recent >> 8 | u32::from(*byte) << 16;
            run = if *byte == b'*' { 0 } else { run + 1 };
            let (word, bit) = slot(recent);
            run >= 3 && self.0.get(word).is_some_and(|word| word & bit == 0)
        });
        work.spend(8 + missing.unwrap_or(key.len()));
        missing.is_none()
    }
}
