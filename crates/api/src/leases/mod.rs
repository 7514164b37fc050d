//! The tools for leases on files, symbols and locks.

mod claim;
mod handover;
mod inputs;
mod listings;
mod names;
mod news;
mod release;
mod rows;
mod status;
mod who;

pub use claim::*;
pub use handover::*;
pub use listings::*;
pub use names::*;
pub use news::*;
pub use release::*;
pub use rows::*;
pub use status::*;
pub use who::*;

use crate::catalogue::ToolInfo;

pub(crate) fn tools() -> Vec<ToolInfo> {
    vec![
        ToolInfo::of::<Claim>(),
        ToolInfo::of::<Release>(),
        ToolInfo::of::<Renew>(),
        ToolInfo::of::<ClaimsList>(),
        ToolInfo::of::<ProjectStatus>(),
        ToolInfo::of::<ClaimFiles>(),
        ToolInfo::of::<ReleaseFiles>(),
        ToolInfo::of::<ClaimCheck>(),
        ToolInfo::of::<ClaimTransfer>(),
        ToolInfo::of::<ClaimBreak>(),
        ToolInfo::of::<ClaimsLog>(),
    ]
}
