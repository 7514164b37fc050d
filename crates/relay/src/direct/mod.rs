//! The direct path: a shim's calls and streams straight to the relay, under the ticket of one lease.

mod channel;
mod client;
mod server;
mod signed;

pub use client::{Client, NotSent};
pub(crate) use server::{serve, serve_tunnel};

/// The largest image on this path, before base64.
pub const IMAGE_BYTES: usize = 32 << 20;
