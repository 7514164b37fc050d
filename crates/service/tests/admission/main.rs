//! The front, an object's admission and tenants, with no Worker and on a virtual clock. Expected
//! values are model-labelled.

mod admin;
mod batch;
mod entrance;
mod mcp;
mod metering;
mod object;
mod routing;
mod server;
mod tenant;

/// 2027-01-15T08:00:00Z.
const START: u64 = 1_800_000_000_000;
const SECRET: &str = "the secret of these tests, long enough";
