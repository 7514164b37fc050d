//! What a project's Durable Object does with each call, with no knowledge of Cloudflare.
//!
//! The host gathers [`Input`]s and hands them to [`Project::handle`], which steps the engine and
//! commits in one transaction. The host then sends the [`Output`].

// One panic resets every object in a Worker's isolate.
#![cfg_attr(
    not(test),
    deny(
        clippy::unwrap_used,
        clippy::expect_used,
        clippy::panic,
        clippy::indexing_slicing,
        clippy::string_slice
    )
)]

pub mod admission;
mod backup;
mod board;
mod branches;
mod features;
mod fleet;
pub mod front;
mod kernel;
mod leases;
mod numbers;
mod project;
mod protection;
mod store;
pub mod tenant;

pub use kernel::{Host, Input, Line, Output};
pub use leasehold_sql::{self as sql, Error, Result};
pub use project::Project;
pub use store::FORMAT;
