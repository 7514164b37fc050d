//! Counts the cases that a run reaches, so that it cannot pass by reaching none.

use std::collections::BTreeMap;
use std::fmt;

/// Defines `Case`, and `ALL` of them.
macro_rules! cases {
    ($($case:ident),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Case { $($case),* }

        const ALL: &[Case] = &[$(Case::$case),*];
    };
}
pub(crate) use cases;

pub struct Coverage<Case> {
    pub steps: u64,
    counts: BTreeMap<Case, u64>,
}

impl<Case: Copy + Ord> Coverage<Case> {
    pub fn of(all: &[Case]) -> Self {
        Self {
            steps: 0,
            counts: all.iter().map(|case| (*case, 0)).collect(),
        }
    }

    pub fn count(&mut self, case: Case) {
        *self.counts.entry(case).or_default() += 1;
    }

    pub fn missed(&self) -> Vec<Case> {
        let unseen = self.counts.iter().filter(|(_, count)| **count == 0);
        unseen.map(|(case, _)| *case).collect()
    }
}

impl<Case: fmt::Debug> fmt::Display for Coverage<Case> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.counts
            .iter()
            .try_for_each(|(case, count)| writeln!(f, "{count:>10} {case:?}"))
    }
}
