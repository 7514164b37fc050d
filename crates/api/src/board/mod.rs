//! The tools of the board, under Tirith's names, and those of the team, under Bridge's.
//!
//! The board stores [`Task`], [`Contract`], [`Notice`], [`Decision`], [`MemoryNote`], [`Message`]
//! and their digests as they are shown, so a change to one of those is a change to storage.

mod brief;
mod contracts;
mod decisions;
mod escalations;
mod guide;
mod import;
mod inputs;
pub mod limits;
mod mail;
mod notes;
mod notices;
mod prose;
mod shared;
mod task;
mod tasks;
mod team;

pub use brief::*;
pub use contracts::*;
pub use decisions::*;
pub use escalations::*;
pub use guide::*;
pub use import::*;
pub use mail::*;
pub use notes::*;
pub use notices::*;
pub use shared::*;
pub use task::*;
pub use tasks::*;
pub use team::*;

use crate::catalogue::ToolInfo;

pub(crate) fn tools() -> Vec<ToolInfo> {
    vec![
        ToolInfo::of::<TaskCreate>(),
        ToolInfo::of::<TaskPull>(),
        ToolInfo::of::<TaskUpdate>(),
        ToolInfo::of::<TaskList>(),
        ToolInfo::of::<ContractPublish>(),
        ToolInfo::of::<ContractGet>(),
        ToolInfo::of::<ContractList>(),
        ToolInfo::of::<NoticePublish>(),
        ToolInfo::of::<NoticeList>(),
        ToolInfo::of::<DecisionRecord>(),
        ToolInfo::of::<DecisionList>(),
        ToolInfo::of::<MemoryWrite>(),
        ToolInfo::of::<MemoryRead>(),
        ToolInfo::of::<MemorySearch>(),
        ToolInfo::of::<MemoryDelete>(),
        ToolInfo::of::<MessageSend>(),
        ToolInfo::of::<MessageList>(),
        ToolInfo::of::<Guide>(),
        ToolInfo::of::<EscalationList>(),
        ToolInfo::of::<EscalationAnswer>(),
        ToolInfo::of::<Overview>(),
        ToolInfo::of::<UpdateStatus>(),
        ToolInfo::of::<SendMessage>(),
        ToolInfo::of::<ReadMessages>(),
        ToolInfo::of::<ListProjects>(),
    ]
}
