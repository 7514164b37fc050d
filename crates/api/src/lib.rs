//! What clients and the Worker agree on: the tool catalogue, arguments, results, keys and frames.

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
pub mod args;
pub mod board;
pub mod catalogue;
pub mod devices;
pub mod key;
pub mod limits;
pub mod mcp;
pub mod names;
pub mod openapi;
pub mod outcome;
pub mod paths;
pub mod protection;
pub mod reference;
pub mod request;
pub mod text;
pub mod time;
pub mod wire;

pub use outcome::{Invalid, Outcome, Status};

pub type Object = serde_json::Map<String, serde_json::Value>;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
