//! An order in which to merge branches.
//!
//! Each pair that conflicts is met once in any order, by whichever merges later. So the order makes
//! as many branches as it can merge with no conflict, and leaves the conflicts to the few others.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Merge {
    pub branch: String,
    /// The branches before it that it conflicts with.
    pub meets: Vec<String>,
}

/// `pairs` has the indexes of the branches that conflict. A branch comes after those that it is
/// stacked on, and the rest of the choice is greedy.
pub fn merge_order(
    branches: &[&str],
    pairs: &BTreeSet<(usize, usize)>,
    is_stacked_on: impl Fn(usize, usize) -> bool,
) -> Vec<Merge> {
    let conflict = |a: usize, b: usize| pairs.contains(&(a, b)) || pairs.contains(&(b, a));
    let met = |a: usize, among: &[usize]| among.iter().filter(|b| conflict(a, **b)).count();
    let mut left = Vec::from_iter(0..branches.len());
    let (mut merged, mut order) = (Vec::new(), Vec::new());
    while !left.is_empty() {
        let mut clean = left.clone();
        clean.retain(|branch| met(*branch, &merged) == 0);
        let cost = |&branch: &usize| {
            let must_wait = left.iter().any(|other| is_stacked_on(branch, *other));
            let conflicts = (met(branch, &merged), met(branch, &clean));
            (must_wait, conflicts, branches[branch])
        };
        let Some(next) = left.iter().copied().min_by_key(cost) else {
            break;
        };
        let earlier = merged.iter().filter(|earlier| conflict(next, **earlier));
        order.push(Merge {
            branch: branches[next].to_owned(),
            meets: earlier.map(|at| branches[*at].to_owned()).collect(),
        });
        left.retain(|branch| *branch != next);
        merged.push(next);
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_other_branch_of_a_chain_merges_cleanly() {
        let pairs = BTreeSet::from([(0, 1), (1, 2), (2, 3), (3, 4)]);
        let order = merge_order(&["e", "a", "c", "b", "d"], &pairs, |_, _| false);
        let order = order.iter().map(|it| (it.branch.as_str(), it.meets.len()));
        let expected = [("d", 0), ("c", 0), ("e", 0), ("a", 2), ("b", 2)];
        assert_eq!(Vec::from_iter(order), expected);
    }
}
