//! The values that records of several kinds have: ids, paths, slugs and excerpts.

use leasehold_api::lists::json_bytes;
use leasehold_core::Resource;
use serde::Serialize;
use sha2::{Digest, Sha256};

const SLUG_BYTES: usize = 80;

/// An id in the shape of a UUID, the same for the same seed. Its first digits tell it from others.
pub(crate) fn id_from(seed: &str) -> String {
    let bits = Sha256::digest(seed)
        .iter()
        .take(16)
        .fold(0, |bits: u128, byte| bits << 8 | u128::from(*byte));
    let part = |shift: u32, width: u32| bits >> shift & ((1 << width) - 1);
    format!(
        "{:08x}-{:04x}-8{:03x}-8{:03x}-{:012x}",
        part(96, 32),
        part(80, 16),
        part(64, 12),
        part(48, 12),
        part(0, 48)
    )
}

/// The start of an id, which is enough to name a record in a message.
pub(crate) fn short(id: &str) -> String {
    id.chars().take(8).collect()
}

/// An imported path that cannot be read stays in its record, and matches nothing.
pub(crate) fn resources(paths: &[String]) -> Vec<Resource> {
    // With `./` in front, a name such as `~` is not taken for something else.
    paths
        .iter()
        .filter_map(|path| {
            Resource::path(path)
                .or_else(|_| Resource::path(&format!("./{path}")))
                .ok()
        })
        .collect()
}

/// Lower-case ASCII words, joined by dashes. It can be empty.
pub(crate) fn slug(title: &str) -> String {
    let words = title
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let joined = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    joined
        .get(..SLUG_BYTES)
        .unwrap_or(&joined)
        .trim_end_matches('-')
        .to_owned()
}

/// The text, or its start and `…`.
pub(crate) fn cut(text: &str, chars_max: usize) -> String {
    match text.char_indices().nth(chars_max) {
        Some((end, _)) => format!("{}…", text.get(..end).unwrap_or_default()),
        None => text.to_owned(),
    }
}

/// Drops the oldest entries beyond `count_max` or `bytes_max`. Returns how many went.
pub(crate) fn keep_newest<T: Serialize>(
    entries: &mut Vec<T>,
    count_max: usize,
    bytes_max: usize,
) -> usize {
    let mut bytes = 0;
    let mut kept = 0;
    for entry in entries.iter().rev().take(count_max) {
        bytes += json_bytes(entry);
        if bytes > bytes_max {
            break;
        }
        kept += 1;
    }
    let dropped = entries.len() - kept;
    entries.drain(..dropped);
    dropped
}
