//! Stale copies: what this machine's checkouts have changed under lease, and what they lack.

mod judge;
mod ledger;
mod observe;
mod repository;

pub use judge::{Stale, judge};
pub use ledger::{Ledger, Pending, Watch};
pub use observe::{Observed, observe, refresh};
pub use repository::{Head, Repository};
