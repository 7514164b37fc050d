//! The kernel: what happens to every call, whatever its tool.
//!
//! It admits a call, replays it if it has been answered before, hands it to its [`Feature`], keeps
//! track of it while it is parked, and delivers its result. It owns the engine and writes each of
//! its steps. It knows no feature by name.
//!
//! A feature never calls another one's hooks. What it does through its [`Turn`] is queued, and the
//! kernel passes that on to all features, in order, once the feature has returned.

mod call;
pub(crate) mod calls;
pub(crate) mod connections;
pub(crate) mod delivery;
mod feature;
mod host;
pub(crate) mod parked;
pub(crate) mod restricted;
mod route;
mod turn;

pub(crate) use call::{Call, Caller, Failure};
pub(crate) use delivery::{Answer, Mark, NewGrant};
pub(crate) use feature::{Feature, Features};
pub use host::{Host, Input, Line, Output};
pub(crate) use parked::{Ending, Parked, Which};
pub(crate) use route::{ResultOptions, Route};
pub(crate) use turn::{Kernel, Turn};
