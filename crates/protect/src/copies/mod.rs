//! Stale copies: what this machine's checkouts have changed under lease, and what they lack.

mod advice;
mod aside;
mod judge;
pub mod landed;
mod ledger;
mod observe;
mod reflog;
mod refresh;
mod reports;
mod tracker;

pub(crate) use tracker::{Occasion, finish_turn, note_work, release_claims};
pub use tracker::{list_stale, tracker};

/// The most changes of each kind that one look at a checkout reports.
const CHANGES_MAX: usize = 5_000;
