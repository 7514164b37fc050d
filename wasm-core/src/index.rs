//! Finds the resources that overlap a given one without looking at the others.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Bound;

use smallvec::SmallVec;

use crate::Resource;

/// Resources, each with the id of whatever holds it.
///
/// Entries sort by stem, so all that lies beneath a directory is one range. A pattern is filed
/// under the directory before its first wildcard.
#[derive(Debug, Default)]
pub struct Index {
    buckets: BTreeMap<Stem, Bucket>,
}

type Bucket = SmallVec<[(Resource, u64); 1]>;

impl Index {
    pub fn insert(&mut self, resource: &Resource, id: u64) {
        let bucket = self.buckets.entry(Stem(resource.clone())).or_default();
        // In id order, so that results do not depend on the order of loading.
        let at = bucket
            .partition_point(|(other, other_id)| (*other_id, other.key()) <= (id, resource.key()));
        bucket.insert(at, (resource.clone(), id));
    }

    pub fn remove(&mut self, resource: &Resource, id: u64) {
        let stem = resource.stem().as_bytes();
        let Some(bucket) = self.buckets.get_mut(stem) else {
            return;
        };
        bucket.retain(|(other, other_id)| *other_id != id || other != resource);
        if bucket.is_empty() {
            self.buckets.remove(stem);
        }
    }

    /// Entries that overlap `resource`: ancestors first, then those beneath it.
    pub fn overlapping<'a>(
        &'a self,
        resource: &'a Resource,
    ) -> impl Iterator<Item = (&'a Resource, u64)> {
        let stem = resource.stem().as_bytes();
        let beneath = self
            .buckets
            .range::<[u8], _>((Bound::Excluded(stem), Bound::Unbounded))
            .take_while(move |(other, _)| other.bytes().starts_with(stem))
            .map(|(_, bucket)| bucket);
        entries(self.at_or_above(stem).chain(beneath)).filter(|(other, _)| other.overlaps(resource))
    }

    /// Entries with the same key as `resource`.
    pub(crate) fn exactly<'a>(
        &'a self,
        resource: &'a Resource,
    ) -> impl Iterator<Item = (&'a Resource, u64)> {
        entries(self.buckets.get(resource.stem().as_bytes()).into_iter())
            .filter(|(other, _)| other.key() == resource.key())
    }

    /// Entries that are `resource` or a directory or file around it, nearest first.
    pub(crate) fn containing<'a>(
        &'a self,
        resource: &'a Resource,
    ) -> impl Iterator<Item = (&'a Resource, u64)> {
        entries(self.at_or_above(resource.stem().as_bytes()))
            .filter(|(other, _)| other.contains(resource))
    }

    /// Every entry, in the order of their stems.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Resource, u64)> {
        entries(self.buckets.values())
    }

    /// Buckets whose stem is a prefix of `stem`. Each look-up skips every level that the
    /// nearest entry does not share, so a deep path costs no more than a shallow one.
    fn at_or_above<'a>(&'a self, stem: &'a [u8]) -> impl Iterator<Item = &'a Bucket> {
        let mut rest = stem;
        std::iter::from_fn(move || {
            while !rest.is_empty() {
                let (nearest, bucket) = self
                    .buckets
                    .range::<[u8], _>((Bound::Unbounded, Bound::Included(rest)))
                    .next_back()?;
                let shared = nearest
                    .bytes()
                    .iter()
                    .zip(rest)
                    .take_while(|(a, b)| a == b)
                    .count();
                if shared == nearest.bytes().len() {
                    rest = rest.get(..shared.saturating_sub(1))?;
                    return Some(bucket);
                }
                rest = rest.get(..shared)?;
            }
            None
        })
    }
}

fn entries<'a>(
    buckets: impl Iterator<Item = &'a Bucket>,
) -> impl Iterator<Item = (&'a Resource, u64)> {
    buckets.flatten().map(|(resource, id)| (resource, *id))
}

/// A resource that compares by its stem.
#[derive(Debug)]
struct Stem(Resource);

impl Stem {
    fn bytes(&self) -> &[u8] {
        self.0.stem().as_bytes()
    }
}

impl Borrow<[u8]> for Stem {
    fn borrow(&self) -> &[u8] {
        self.bytes()
    }
}

impl Ord for Stem {
    fn cmp(&self, other: &Self) -> Ordering {
        self.bytes().cmp(other.bytes())
    }
}

impl PartialOrd for Stem {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Stem {
    fn eq(&self, other: &Self) -> bool {
        self.bytes() == other.bytes()
    }
}

impl Eq for Stem {}
