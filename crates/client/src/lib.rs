//! Calls a Leasehold server on behalf of an agent: finds its checkout, project and server, names
//! the caller, and resends a call until it is answered.

pub mod checkout;
mod client;
pub mod digest;
pub mod encoding;
pub mod identity;
pub mod link;
pub mod logins;
pub mod processes;
mod sandbox;
pub mod server;
pub mod settings;

pub use client::fleet::{FleetWatch, announce_relay};
pub use client::tracking::{Caller, CopyTracker, Grant, OnReleased, Tracking, Warner};
pub use client::{AgentName, Client, Control, Project};
