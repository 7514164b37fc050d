//! The suites, each of which prints its own table.

pub mod board;
pub mod cost;
pub mod hooks;
pub mod peers;
pub mod replay;
pub mod scale;
pub mod shim;
pub mod soak;
pub mod swarm;
pub mod tunnel;
pub mod worst;
