//! The Leasehold lease engine.
//!
//! [`Engine::step`] is the only way to change anything: a time and a [`Command`] go in, and a
//! [`Step`] comes out. The engine has no I/O, no clock and no randomness.

// One panic resets every object in a Worker's isolate.
#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::string_slice
)]

mod choice;
mod command;
mod engine;
mod index;
pub mod json;
mod lease;
pub mod limits;
#[cfg(feature = "plugin")]
mod plugin;
mod reader;
mod records;
mod resource;
mod sharing;
mod sorted;
mod work;

pub use choice::Choice;
pub use command::*;
pub use engine::{AgentSummary, Engine, Held, Page, SnapshotError, Totals};
pub use index::Index;
pub use lease::{Lease, Terms};
pub use reader::LeaseReader;
pub use records::*;
pub use resource::{NameError, Resource, ResourceKind, fold, has_extension, is_absolute};
pub use work::Work;
