//! What clients and the Worker agree on: each tool once, wire frames and access keys.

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

pub mod admin;
pub mod arguments;
pub mod board;
pub mod catalogue;
mod coerce;
pub mod conflicts;
pub mod devices;
pub mod json;
pub mod key;
pub mod leases;
pub mod limits;
pub mod lists;
pub mod mcp;
pub mod names;
pub mod numbers;
pub mod openapi;
pub mod origin;
pub mod outcome;
pub mod params;
pub mod paths;
pub mod protection;
pub mod reference;
pub mod request;
pub mod schema;
pub mod scopes;
pub mod text;
pub mod time;
pub mod tool;
pub mod typescript;
pub mod wire;

pub use outcome::{Invalid, Outcome, Status};
pub use tool::{Effect, Empty, Set, Tool};

pub type Object = serde_json::Map<String, serde_json::Value>;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
