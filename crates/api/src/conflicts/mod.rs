//! Conflicts between branches: what checkouts tell each other, and what they find.

mod summary;

pub use summary::*;
