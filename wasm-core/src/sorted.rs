//! An ordered list in blocks. It takes half the memory of a B-tree that was filled in order, and
//! each block can have a summary that lets a search skip it.

use std::sync::OnceLock;

/// Items in a full block.
pub(crate) const BLOCK: usize = 128;

#[derive(Debug)]
pub(crate) struct Sorted<T, Summary = ()> {
    /// None is empty.
    blocks: Vec<Block<T, Summary>>,
    len: usize,
}

#[derive(Debug)]
pub(crate) struct Block<T, Summary> {
    items: Vec<T>,
    summary: OnceLock<Summary>,
}

/// The gap before an item, or the end. It holds until the list changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Place {
    block: usize,
    at: usize,
}

impl<T, S> Block<T, S> {
    fn of(items: Vec<T>) -> Self {
        Self {
            items,
            summary: OnceLock::new(),
        }
    }

    pub fn items(&self) -> &[T] {
        &self.items
    }

    /// It is made on first use, and again after each change.
    pub fn summary(&self, summarise: impl FnOnce(&[T]) -> S) -> &S {
        self.summary.get_or_init(|| summarise(&self.items))
    }

    fn edit(&mut self) -> &mut Vec<T> {
        self.summary.take();
        &mut self.items
    }

    fn insert(&mut self, at: usize, item: T) {
        let items = self.edit();
        if items.len() == items.capacity() {
            let step = (items.len() / 4).clamp(1, BLOCK.saturating_sub(items.len()).max(1));
            items.reserve_exact(step);
        }
        items.insert(at.min(items.len()), item);
    }
}

impl<T, S> Default for Sorted<T, S> {
    fn default() -> Self {
        Self {
            blocks: Vec::new(),
            len: 0,
        }
    }
}

/// The items must come in order.
impl<T, S> FromIterator<T> for Sorted<T, S> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut sorted = Self::default();
        items.into_iter().for_each(|item| sorted.push(item));
        sorted
    }
}

impl<T, S> Sorted<T, S> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.blocks.iter().flat_map(|block| &block.items)
    }

    pub fn into_items(self) -> impl Iterator<Item = T> {
        self.blocks.into_iter().flat_map(|block| block.items)
    }

    pub fn first(&self) -> Option<&T> {
        self.at(Place::default())
    }

    /// The place after all the items that `is_before` takes, which must be the first ones.
    pub fn place(&self, is_before: impl Fn(&T) -> bool) -> Place {
        let block = self
            .blocks
            .partition_point(|block| block.items.last().is_some_and(&is_before));
        let items = self.blocks.get(block).map_or(&[][..], Block::items);
        Place {
            block,
            at: items.partition_point(is_before),
        }
    }

    pub fn at(&self, place: Place) -> Option<&T> {
        self.blocks.get(place.block)?.items.get(place.at)
    }

    pub fn just_before(&self, place: Place) -> Option<&T> {
        match place.at.checked_sub(1) {
            Some(at) => self.at(Place { at, ..place }),
            None => self.blocks.get(place.block.checked_sub(1)?)?.items.last(),
        }
    }

    pub fn count_before(&self, place: Place) -> usize {
        let whole = self.blocks.iter().take(place.block);
        whole.map(|block| block.items.len()).sum::<usize>() + place.at
    }

    pub fn between(&self, from: Place, to: Place) -> impl DoubleEndedIterator<Item = &T> {
        let end = self.blocks.len().min(to.block + 1);
        let blocks = self.blocks.get(from.block..end).unwrap_or_default();
        blocks.iter().enumerate().flat_map(move |(nth, block)| {
            let start = if nth == 0 { from.at } else { 0 };
            let is_last = from.block + nth == to.block;
            let end = if is_last { to.at } else { block.items.len() };
            block.items.get(start..end).unwrap_or_default()
        })
    }

    /// Each block from a place on, with how many of its items lie before that place.
    pub fn blocks_from(&self, place: Place) -> impl Iterator<Item = (&Block<T, S>, usize)> {
        let skipped = std::iter::once(place.at).chain(std::iter::repeat(0));
        self.blocks.iter().skip(place.block).zip(skipped)
    }

    pub fn items_from(&self, place: Place) -> impl Iterator<Item = &T> {
        self.blocks_from(place)
            .flat_map(|(block, skipped)| block.items.iter().skip(skipped))
    }

    /// Adds an item that follows all the others.
    pub fn push(&mut self, item: T) {
        self.len += 1;
        match self.blocks.last_mut() {
            Some(last) if last.items.len() < BLOCK => last.insert(BLOCK, item),
            Some(_) => {
                let mut items = Vec::with_capacity(BLOCK);
                items.push(item);
                self.blocks.push(Block::of(items));
            }
            None => self.blocks = vec![Block::of(vec![item])],
        }
    }

    pub fn insert_at(&mut self, place: Place, item: T) {
        let Some(block) = self.blocks.get_mut(place.block) else {
            return self.push(item);
        };
        self.len += 1;
        if block.items.len() < BLOCK {
            return block.insert(place.at, item);
        }
        let mut upper = Block::of(block.edit().split_off(BLOCK / 2));
        block.items.shrink_to_fit();
        match place.at.checked_sub(BLOCK / 2) {
            Some(at) => upper.insert(at, item),
            None => block.insert(place.at, item),
        }
        self.blocks.insert(place.block + 1, upper);
    }

    pub fn remove_at(&mut self, place: Place) -> Option<T> {
        self.at(place)?;
        let items = self.blocks.get_mut(place.block)?.edit();
        let item = items.remove(place.at);
        self.len -= 1;
        if items.is_empty() {
            self.blocks.remove(place.block);
        } else if items.len() < BLOCK / 2 {
            if items.len() * 2 < items.capacity() {
                items.shrink_to_fit();
            }
            self.join_if_small(place.block);
            self.join_if_small(place.block.saturating_sub(1));
        }
        Some(item)
    }

    fn join_if_small(&mut self, first: usize) {
        if let Some([lower, upper]) = self.blocks.get_mut(first..first + 2)
            && lower.items.len() + upper.items.len() <= BLOCK / 2
        {
            lower.edit().append(&mut upper.items);
            self.blocks.remove(first + 1);
        }
    }

    /// Takes out the items that `is_taken` picks, in one pass.
    pub fn extract(&mut self, is_taken: impl Fn(&T) -> bool, mut take: impl FnMut(T)) {
        for item in std::mem::take(self).into_items() {
            if is_taken(&item) {
                take(item);
            } else {
                self.push(item);
            }
        }
    }
}

/// As a set.
impl<T: Ord> Sorted<T> {
    pub fn contains(&self, item: &T) -> bool {
        self.at(self.place(|other| other < item)) == Some(item)
    }

    pub fn insert(&mut self, item: T) {
        let place = self.place(|other| *other < item);
        if self.at(place) != Some(&item) {
            self.insert_at(place, item);
        }
    }

    pub fn remove(&mut self, item: &T) {
        let place = self.place(|other| other < item);
        if self.at(place) == Some(item) {
            self.remove_at(place);
        }
    }
}

/// As a map from ids.
impl<V> Sorted<(u64, V)> {
    pub fn place_of(&self, id: u64) -> Place {
        self.place(|(other, _)| *other < id)
    }

    pub fn get(&self, id: u64) -> Option<&V> {
        let (found, value) = self.at(self.place_of(id))?;
        (*found == id).then_some(value)
    }

    pub fn get_mut(&mut self, id: u64) -> Option<&mut V> {
        let Place { block, at } = self.place_of(id);
        let (found, value) = self.blocks.get_mut(block)?.items.get_mut(at)?;
        (*found == id).then_some(value)
    }

    /// The id must be new.
    pub fn add(&mut self, id: u64, value: V) {
        self.insert_at(self.place_of(id), (id, value));
    }

    pub fn take(&mut self, id: u64) -> Option<V> {
        let place = self.place_of(id);
        self.at(place).filter(|(found, _)| *found == id)?;
        self.remove_at(place).map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_agrees_with_a_tree_as_it_grows_and_shrinks() {
        let (mut sorted, mut tree) = (Sorted::<u64>::default(), BTreeSet::new());
        let mut random = 1_u64;
        for round in 0..40_000 {
            random = random
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1);
            let item = (random >> 40) % 2_000;
            if (round / 10_000 % 2 == 0) == (round % 16 > 0) {
                sorted.insert(item);
                tree.insert(item);
            } else {
                sorted.remove(&item);
                tree.remove(&item);
            }
            if round % 200 > 0 {
                continue;
            }
            let [from, to] = [item / 2, item].map(|end| sorted.place(|other| *other < end));
            assert!(sorted.iter().eq(&tree));
            assert!(sorted.between(from, to).eq(tree.range(item / 2..item)));
            assert!(sorted.items_from(to).eq(tree.range(item..)));
            assert_eq!(sorted.just_before(to), tree.range(..item).next_back());
            assert_eq!(sorted.count_before(to), tree.range(..item).count());
            assert_eq!(sorted.len(), tree.len());
            assert!(sorted.blocks.len() <= 2 + tree.len() / (BLOCK / 8));
        }
    }
}
