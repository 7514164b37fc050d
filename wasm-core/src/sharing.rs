//! Keeps one copy of the terms that leases share, and of each origin, and knows their weight.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Terms, Text};

/// Bytes of a copy with its entry here, beyond its text.
const TERMS_WEIGHT: usize = 128;
const ORIGIN_WEIGHT: usize = 48;

/// Each value comes with how many use it.
#[derive(Debug, Default)]
pub(crate) struct Sharing {
    terms: BTreeMap<Shared, (Arc<Terms>, usize)>,
    origins: BTreeMap<Text, (Text, usize)>,
    weight: usize,
}

impl Sharing {
    /// Counts one more user of these terms, and returns the copy that it should keep.
    pub fn share(&mut self, terms: &Arc<Terms>) -> Arc<Terms> {
        if let Some((known, users)) = self.terms.get_mut(&Shared(terms.clone())) {
            *users += 1;
            return known.clone();
        }
        let origin = &terms.origin;
        let (origin, users) = self.origins.entry(origin.clone()).or_insert_with(|| {
            self.weight += ORIGIN_WEIGHT + origin.len();
            (origin.clone(), 0)
        });
        *users += 1;
        let mut terms = terms.clone();
        if !Arc::ptr_eq(origin, &terms.origin) {
            Arc::make_mut(&mut terms).origin = origin.clone();
        }
        self.weight += weight_of(&terms);
        self.terms.insert(Shared(terms.clone()), (terms.clone(), 1));
        terms
    }

    pub fn give_up(&mut self, terms: &Arc<Terms>) {
        if !count_down(&mut self.terms, &Shared(terms.clone())) {
            return;
        }
        let mut freed = weight_of(terms);
        if count_down(&mut self.origins, &terms.origin) {
            freed += ORIGIN_WEIGHT + terms.origin.len();
        }
        self.weight = self.weight.saturating_sub(freed);
    }

    pub fn weight(&self) -> usize {
        self.weight
    }
}

fn weight_of(terms: &Terms) -> usize {
    TERMS_WEIGHT + terms.reason.len() + terms.zone.len()
}

/// Returns whether that was the last user.
fn count_down<K: Ord, V>(counted: &mut BTreeMap<K, (V, usize)>, key: &K) -> bool {
    let Some((_, users)) = counted.get_mut(key) else {
        return false;
    };
    *users -= 1;
    *users == 0 && counted.remove(key).is_some()
}

/// Terms that equal themselves without being read.
#[derive(Debug, PartialEq, Eq)]
struct Shared(Arc<Terms>);

impl Ord for Shared {
    fn cmp(&self, other: &Self) -> Ordering {
        if Arc::ptr_eq(&self.0, &other.0) {
            Ordering::Equal
        } else {
            self.0.cmp(&other.0)
        }
    }
}

impl PartialOrd for Shared {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
