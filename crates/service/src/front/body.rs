//! How much of a request's body is read.

use leasehold_api::limits::FRAME_BYTES;
use leasehold_api::{Outcome, arguments};

use crate::admission::http::Response;

/// An oversized body is read and dropped up to this size, so that its sender sees the refusal
/// and not a broken connection.
const DRAINED_BYTES_MAX: usize = 16 * FRAME_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    AtOnce,
    /// Read it through [`Chunks`].
    InChunks,
    /// Answer [`too_large`] without reading it.
    Refuse,
}

impl Reading {
    /// `declared` is the request's `Content-Length`.
    pub fn for_length(declared: Option<u64>) -> Self {
        match declared {
            Some(length) if length <= FRAME_BYTES as u64 => Self::AtOnce,
            Some(length) if length > DRAINED_BYTES_MAX as u64 => Self::Refuse,
            _ => Self::InChunks,
        }
    }
}

/// Collects a body that may be too large, without keeping more than the limit.
#[derive(Debug, Default)]
pub struct Chunks {
    kept: Vec<u8>,
    length: usize,
}

impl Chunks {
    pub fn wants_more(&self) -> bool {
        self.length <= DRAINED_BYTES_MAX
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.length += chunk.len();
        if self.length <= FRAME_BYTES {
            self.kept.extend_from_slice(chunk);
        }
    }

    /// The body, or `None` if it is too large.
    pub fn finish(self) -> Option<Vec<u8>> {
        (self.length <= FRAME_BYTES).then_some(self.kept)
    }
}

pub fn too_large() -> Response {
    Response::result(413, &Outcome::from(arguments::too_large()))
}
