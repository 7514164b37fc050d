//! Counts what leases and waiters take up, against the limits.

use std::ops::{Add, Sub};

use crate::{Resource, ResourceKind};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Usage {
    pub resources: usize,
    pub patterns: usize,
    pub bytes: usize,
}

impl Usage {
    pub fn of(resources: &[Resource], reason: &str) -> Self {
        Self {
            resources: resources.len(),
            patterns: resources.iter().filter(|resource| resource.kind() == ResourceKind::Pattern).count(),
            bytes: resources.iter().map(|resource| resource.as_str().len()).sum::<usize>() + reason.len(),
        }
    }

    fn combine(self, other: Self, with: fn(usize, usize) -> usize) -> Self {
        Self {
            resources: with(self.resources, other.resources),
            patterns: with(self.patterns, other.patterns),
            bytes: with(self.bytes, other.bytes),
        }
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, usize::saturating_add)
    }
}

impl Sub for Usage {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, usize::saturating_sub)
    }
}
