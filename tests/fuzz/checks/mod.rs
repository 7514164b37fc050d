//! The checks that the fuzzers share with `seeded.rs`, which is part of `cargo test`.

pub mod backup;
pub mod device;
pub mod hook;
mod object;
pub mod shell;
