//! Conflicts between branches: what checkouts tell each other, and what they find.

mod exchange;
mod findings;
pub mod limits;
mod list;
mod summary;

pub use exchange::{BranchState, Exchange, Exchanged, OtherCheckout};
pub use findings::{CLEAN, Finding, Findings, UNKNOWN};
pub use list::*;
pub use summary::*;

use crate::catalogue::ToolInfo;

pub(crate) fn tools() -> Vec<ToolInfo> {
    vec![ToolInfo::of::<ConflictsList>()]
}
