//! A project's board: tasks, contracts, notices, decisions, notes, messages and escalations.
//!
//! All of it stays in SQL. [`BoardState`] holds only totals and small caches, so that a call which
//! has nothing to do with the board runs no statement. A [`Board`] joins that state to the storage
//! and the time for the length of one operation.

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

mod backup;
mod board;
mod brief;
mod contracts;
mod decisions;
mod escalations;
mod fields;
pub mod guide;
mod import;
mod mail;
pub mod markdown;
mod notes;
mod notices;
mod readers;
mod repair;
mod state;
mod statuses;
mod store;
mod tasks;

pub use backup::{RecordsPage, is_reader, is_record, records_by_id};
pub use board::{Attempt, Board, Stop, Team, to_outcome};
pub use mail::WithMark;
pub use repair::repair;
pub use state::{BoardState, Changes};
pub use store::SCHEMA;
pub use tasks::NextTask;
