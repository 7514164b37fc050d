//! The Leasehold Worker: routing and keys in front, a Durable Object for each project behind.
//!
//! `entry.js` is the module that the runtime loads. It rebuilds all this after a trap.

// One panic resets every object in the isolate.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, clippy::string_slice)]

mod batch;
mod bindings;
mod budget;
mod front;
mod http;
mod lines;
mod object;
mod storage;
