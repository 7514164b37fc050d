//! A project's board: tasks, contracts, notices, decisions, notes, messages and escalations.
//!
//! All of it stays in SQL. A [`Board`] holds only counts and small caches, so that a call which
//! has nothing to do with the board runs no statement. A [`Clerk`] does the work of one moment.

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

mod brief;
mod clerk;
mod contracts;
mod decisions;
mod escalations;
mod fields;
mod guide;
mod import;
mod mail;
pub mod markdown;
mod notes;
mod notices;
mod readers;
mod state;
mod statuses;
mod store;
mod tasks;

pub use clerk::{Clerk, Team};
pub use decisions::Decision;
pub use fields::Time;
pub use mail::Delivery;
pub use notes::Note;
pub use state::{Board, Stirred};
pub use store::SCHEMA;
pub use tasks::Pick;
