//! The Leasehold Worker: routing and keys in front, and Durable Objects for projects, fleets and tenants.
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

mod admin;
mod batch;
mod bindings;
mod budget;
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
