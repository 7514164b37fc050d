//! Protects agents' work without their asking: editor hooks, the commit guard, the set-up of both,
//! and warnings about stale copies.

pub mod conflicts;
pub mod copies;
pub mod editors;
pub mod guard;
pub mod harm;
pub mod hook;
pub mod setup;
pub mod shell;
pub mod snapshots;
mod sources;
pub mod work;

pub use copies::tracker;
