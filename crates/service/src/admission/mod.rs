//! What stands between an object's callers and its [`Project`](crate::Project): who is let in, and
//! which inputs are committed together.
//!
//! Nothing here waits or reads a clock. The host passes the time in, and performs each wait that
//! [`Batcher`] asks for.

mod alarm;
mod batch;
mod budget;
pub mod entrance;
mod gate;
pub mod http;
mod meter;
mod verdict;

pub use self::batch::{Batcher, Check, Failure, Next, Question, Runtime, object_name};
pub use self::budget::Budget;
pub use self::gate::{Gate, Ruling};
pub use self::verdict::{
    KeyDigest, Rate, Report, Standing, Verdict, revoked, try_again_in, unauthorized,
};
