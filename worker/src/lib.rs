//! The Leasehold Worker: glue between Cloudflare and `leasehold_service`, which has the rules.
//!
//! `entry.js` is the module that the runtime loads. It rebuilds all this after a trap.

// One panic resets every object in the isolate.
#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::string_slice
)]

mod batch;
mod bindings;
mod dashboard;
mod front;
mod http;
mod lines;
mod log;
mod mcp;
mod object;
mod objects;
mod storage;
mod tenant_object;
