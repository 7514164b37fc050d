//! Finds the resources that overlap a given one without looking at the others.

use std::cmp::Ordering;

use crate::resource::{Trigrams, compare, shared_len, starts_with};
use crate::sorted::{Block, Place, Sorted};
use crate::{Resource, ResourceKind, Work};

/// Steps of finding a place, beyond reading the name.
const SEARCH_STEPS: usize = 64;
/// Steps of coming to a block, or to an entry in it.
const VISIT_STEPS: usize = 20;
/// Fewer names than this are compared one by one, which costs less than their trigrams.
const FILTERED_FROM: usize = 16;
/// Likewise, a file is compared with each pattern until that has read this many of its bytes.
const FILTERED_FROM_BYTES: usize = 128;

/// Resources, each with the id of whatever holds it.
///
/// Entries sort by stem, so all that lies beneath a directory is one range. A pattern is filed
/// under the directory before its first wildcard.
#[derive(Debug, Default)]
pub struct Index {
    entries: Sorted<Entry, Box<Summary>>,
}

pub(crate) type Entry = (Resource, u64);

/// What lets a pattern skip a block of entries.
#[derive(Debug)]
struct Summary {
    /// Of the entries that are single files.
    files: Trigrams,
    /// A bit for each other entry.
    others: u128,
}

impl Summary {
    fn of(entries: &[Entry]) -> Box<Self> {
        let (mut files, mut others) = (Trigrams::default(), 0);
        for (at, (resource, _)) in entries.iter().enumerate() {
            if resource.is_one_file() {
                files.add(resource);
            } else {
                others |= 1 << at;
            }
        }
        Box::new(Self { files, others })
    }
}

/// Ids come before keys, so that results do not depend on the order of loading.
fn order(left: (&Resource, u64), right: (&Resource, u64)) -> Ordering {
    compare(left.0.stem_bytes(), right.0.stem_bytes())
        .then(left.1.cmp(&right.1))
        .then_with(|| left.0.key().cmp(right.0.key()))
}

fn borrowed((resource, id): &Entry) -> (&Resource, u64) {
    (resource, *id)
}

impl Index {
    pub fn insert(&mut self, resource: &Resource, id: u64) {
        let place = self.place_of(resource, id);
        self.entries.insert_at(place, (resource.clone(), id));
    }

    pub fn remove(&mut self, resource: &Resource, id: u64) {
        let place = self.place_of(resource, id);
        let is_it = |entry: &Entry| order(borrowed(entry), (resource, id)).is_eq();
        if self.entries.at(place).is_some_and(is_it) {
            self.entries.remove_at(place);
        }
    }

    fn place_of(&self, resource: &Resource, id: u64) -> Place {
        self.entries
            .place(|entry| order(borrowed(entry), (resource, id)).is_lt())
    }

    /// Adds many entries with one sort.
    pub fn extend(&mut self, mut entries: Vec<(Resource, u64)>) {
        entries.extend(std::mem::take(&mut self.entries).into_items());
        entries.sort_by(|left, right| order(borrowed(left), borrowed(right)));
        self.entries = entries.into_iter().collect();
    }

    /// Adds an entry that follows all the others.
    pub(crate) fn push(&mut self, resource: &Resource, id: u64) {
        self.entries.push((resource.clone(), id));
    }

    /// Takes out the entries of these ids, in one pass.
    pub(crate) fn extract(&mut self, is_taken: impl Fn(u64) -> bool, take: impl FnMut(Entry)) {
        self.entries.extract(|(_, id)| is_taken(*id), take);
    }

    /// Entries that overlap `resource`: ancestors first, then those beneath it.
    pub fn overlapping<'a>(
        &'a self,
        resource: &'a Resource,
        work: &'a Work,
    ) -> impl Iterator<Item = (&'a Resource, u64)> {
        let stem = resource.stem_bytes();
        let end = self.place_after(stem, work);
        let (mut patterns, mut trigrams) = (0, None);
        let may_overlap = move |(other, _): &&Entry| {
            if other.kind() != ResourceKind::Pattern || !resource.is_one_file() {
                return true;
            }
            patterns += 1;
            if patterns * stem.len() < FILTERED_FROM_BYTES || resource.contains(other) {
                return true;
            }
            let of_file = || Box::new(Trigrams::of(resource));
            trigrams.get_or_insert_with(of_file).admit(other, work)
        };
        let above = self
            .at_or_above(stem, end, work)
            .take_while(|_| !work.is_spent())
            .filter(may_overlap);
        let is_beneath = move |(other, _): &Entry| starts_with(other.stem_bytes(), stem);
        let beneath = self
            .entries
            .blocks_from(end)
            .take_while(move |(block, skipped)| {
                block.items().get(*skipped).is_some_and(is_beneath) && work.spend(VISIT_STEPS)
            })
            .flat_map(|(block, skipped)| candidates(block, skipped, resource, work))
            .take_while(move |entry| is_beneath(entry) && work.spend(VISIT_STEPS));
        above
            .chain(beneath)
            .filter(|(other, _)| other.overlaps_within(resource, work))
            .map(borrowed)
    }

    /// Entries with the same key as `resource`.
    pub fn exactly<'a>(
        &'a self,
        resource: &'a Resource,
    ) -> impl Iterator<Item = (&'a Resource, u64)> {
        let stem = resource.stem_bytes();
        self.entries
            .items_from(self.place_before(stem))
            .take_while(move |(other, _)| compare(other.stem_bytes(), stem).is_eq())
            .filter(|(other, _)| other.kind() == resource.kind())
            .filter(|(other, _)| {
                other.kind() != ResourceKind::Pattern || other.key() == resource.key()
            })
            .map(borrowed)
    }

    /// Entries that lie beneath `resource`. Nothing meters it, so it is for a lock's few slots.
    pub(crate) fn beneath<'a>(
        &'a self,
        resource: &'a Resource,
    ) -> impl Iterator<Item = (&'a Resource, u64)> {
        let stem = resource.stem_bytes();
        self.entries
            .items_from(self.place_after(stem, &Work::unlimited()))
            .take_while(move |(other, _)| starts_with(other.stem_bytes(), stem))
            .map(borrowed)
    }

    /// Entries that are `resource` or a directory or file around it, nearest first.
    pub(crate) fn containing<'a>(
        &'a self,
        resource: &'a Resource,
        work: &'a Work,
    ) -> impl Iterator<Item = (&'a Resource, u64)> {
        let stem = resource.stem_bytes();
        self.at_or_above(stem, self.place_after(stem, work), work)
            .take_while(|_| work.spend(4))
            .filter(|(other, _)| other.kind() != ResourceKind::Pattern)
            .map(borrowed)
    }

    /// Every entry, in the order of their stems.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Resource, u64)> {
        self.entries.iter().map(borrowed)
    }

    fn place_before(&self, stem: &[u8]) -> Place {
        self.entries
            .place(|(other, _)| compare(other.stem_bytes(), stem).is_lt())
    }

    fn place_after(&self, stem: &[u8], work: &Work) -> Place {
        let read = if self.entries.is_empty() {
            0
        } else {
            stem.len()
        };
        work.spend(SEARCH_STEPS + 2 * read);
        self.entries
            .place(|(other, _)| compare(other.stem_bytes(), stem).is_le())
    }

    /// Entries whose stem is a prefix of `stem`, which all lie before `end`. Each look-up skips
    /// every level that the nearest entry does not share, so a deep path costs no more than a
    /// shallow one.
    fn at_or_above<'a>(
        &'a self,
        stem: &'a [u8],
        end: Place,
        work: &'a Work,
    ) -> impl Iterator<Item = &'a Entry> {
        let (mut rest, mut first_end) = (stem, Some(end));
        let next_level = move || {
            while !rest.is_empty() && !work.is_spent() {
                let end = first_end.take();
                let end = end.unwrap_or_else(|| self.place_after(rest, work));
                let nearest = self.entries.just_before(end)?.0.stem_bytes();
                let shared = shared_len(nearest, rest);
                let is_level = shared == nearest.len();
                let above = rest.get(..shared.saturating_sub(is_level.into()))?;
                let level = above.iter().rposition(|byte| matches!(byte, b'/' | 0));
                rest = above.get(..level.map_or(0, |at| at + 1))?;
                if is_level {
                    return Some(self.entries.between(self.place_before(nearest), end));
                }
            }
            None
        };
        std::iter::from_fn(next_level).flatten()
    }
}

/// The entries of a block, after the skipped ones, that `resource` has to be compared with.
fn candidates<'a>(
    block: &'a Block<Entry, Box<Summary>>,
    skipped: usize,
    resource: &Resource,
    work: &Work,
) -> impl Iterator<Item = &'a Entry> + use<'a> {
    let entries = block.items();
    let mut left = u128::MAX;
    if resource.kind() == ResourceKind::Pattern && entries.len() >= FILTERED_FROM {
        let summary = block.summary(Summary::of);
        if !summary.files.admit(resource, work) {
            left = summary.others;
        }
    }
    left &= u128::MAX << skipped;
    std::iter::from_fn(move || {
        let entry = entries.get(left.trailing_zeros() as usize)?;
        left &= left - 1;
        Some(entry)
    })
}
