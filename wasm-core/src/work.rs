//! Counts the work of comparing names, so that a search can stop at a limit.

use std::cell::Cell;

use crate::limits;

/// An allowance of steps, each about as costly as reading one byte.
///
/// A search that runs out ends early. What it found is right, but finding nothing then proves
/// nothing: ask [`Work::is_spent`] before concluding that a name is free.
#[derive(Debug)]
pub struct Work {
    spent: Cell<u64>,
    limit: u64,
}

/// The allowance of one call.
impl Default for Work {
    fn default() -> Self {
        Self::of(limits::WORK)
    }
}

impl Work {
    pub fn of(limit: u64) -> Self {
        Self {
            spent: Cell::new(0),
            limit,
        }
    }

    pub fn unlimited() -> Self {
        Self::of(u64::MAX)
    }

    /// Returns whether the steps were there to spend.
    #[inline]
    pub fn spend(&self, steps: usize) -> bool {
        self.spent
            .set(self.spent.get().saturating_add(steps as u64));
        !self.is_spent()
    }

    #[inline]
    pub fn is_spent(&self) -> bool {
        self.spent.get() > self.limit
    }

    pub fn spent(&self) -> u64 {
        self.spent.get()
    }
}
