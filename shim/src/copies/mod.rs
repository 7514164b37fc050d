//! Stale copies: what this machine's checkouts have changed under lease, and what they lack.

mod judge;
mod ledger;
mod observe;
mod reflog;
mod repository;

pub use judge::{Stale, judge};
pub use ledger::{Ledger, Pending, Watch};
pub use observe::{Observed, observe, refresh};
pub use repository::{Head, Repository};

/// Changes of each sort that one look at a checkout reports.
const CHANGES_MAX: usize = 5_000;
