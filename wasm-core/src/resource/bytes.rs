//! Compares names eight bytes at a time. WebAssembly's `memcmp` takes them one by one.

use std::cmp::Ordering;

/// How many bytes both start with.
#[inline]
pub(crate) fn shared_len(left: &[u8], right: &[u8]) -> usize {
    let (mut left, mut right, mut shared) = (left, right, 0);
    while let (Some((one, left_rest)), Some((other, right_rest))) = (
        left.split_first_chunk::<8>(),
        right.split_first_chunk::<8>(),
    ) {
        let difference = u64::from_le_bytes(*one) ^ u64::from_le_bytes(*other);
        if difference != 0 {
            return shared + difference.trailing_zeros() as usize / 8;
        }
        (left, right, shared) = (left_rest, right_rest, shared + 8);
    }
    shared + left.iter().zip(right).take_while(|(a, b)| a == b).count()
}

#[inline]
pub(crate) fn compare(left: &[u8], right: &[u8]) -> Ordering {
    let shared = shared_len(left, right);
    left.get(shared).cmp(&right.get(shared))
}

#[inline]
pub(crate) fn starts_with(name: &[u8], start: &[u8]) -> bool {
    name.len() >= start.len() && shared_len(name, start) == start.len()
}
