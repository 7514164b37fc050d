//! Counts what leases and waiters take up, against the limits.

use std::iter::Sum;
use std::ops::{Add, Sub};

use crate::{Claim, Resource, ResourceKind, limits};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Usage {
    pub resources: usize,
    pub patterns: usize,
    pub bytes: usize,
}

impl Usage {
    pub const LIVE_LIMIT: Self = Self {
        resources: limits::LIVE_RESOURCES,
        patterns: limits::LIVE_PATTERNS,
        bytes: limits::LIVE_BYTES,
    };

    /// With no resources there is no lease, so no reason either.
    pub fn of(resources: &[Resource], reason: &str) -> Self {
        let reason = if resources.is_empty() { "" } else { reason };
        Self {
            resources: resources.len(),
            patterns: resources
                .iter()
                .filter(|resource| resource.kind() == ResourceKind::Pattern)
                .count(),
            bytes: resources
                .iter()
                .map(|resource| resource.as_str().len())
                .sum::<usize>()
                + reason.len(),
        }
    }

    pub fn of_claim(claim: &Claim) -> Self {
        let members = claim.choices.iter().map(|it| Self::of(&it.members, ""));
        let reason = Self {
            bytes: claim.reason.len(),
            ..Self::default()
        };
        Self::of(&claim.resources, "") + members.sum() + reason
    }

    pub fn fits(self, limit: Self) -> bool {
        self.resources <= limit.resources
            && self.patterns <= limit.patterns
            && self.bytes <= limit.bytes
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

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}

impl Sub for Usage {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, usize::saturating_sub)
    }
}
