//! Finds the newest records whose paths overlap given ones, without looking at the others.
//!
//! A path is filed under itself (`=`), and as lying beneath each of its ancestors (`<`). What
//! overlaps a path is then under `=` of its levels or `<` of itself. A pattern, or a path too deep
//! to file level by level, is filed under its first levels (`*`), and is checked once found.

use std::collections::{BTreeMap, BTreeSet};

use leasehold_core::{Index, Resource, ResourceKind};
use leasehold_sql::{Param, Result};

use super::find::{json_list, listed};
use super::{Kind, SPAN};
use crate::Board;

const LEVELS_MAX: usize = 16;
const KEY_BYTES_MAX: usize = 512;
/// How many keys one statement looks up, and how many records' paths one statement reads.
const AT_ONCE: usize = 64;
/// Steps of looking up a key, of taking a number that it has, and of reading a record's paths
/// beyond their text.
const KEY_STEPS: usize = 1_000;
const NUMBER_STEPS: usize = 50;
const RECORD_STEPS: usize = 800;

pub(crate) type Numbers = BTreeSet<u64>;

/// The keys of a path's levels from the root on, and whether the last is the path itself. An anchor
/// stands for its file.
fn levels(file: &Resource) -> (Vec<&str>, bool) {
    let stem = file.stem();
    let ends = stem
        .match_indices('/')
        .map(|(at, _)| at)
        .take_while(|at| *at < KEY_BYTES_MAX)
        .take(LEVELS_MAX);
    let levels: Vec<&str> = ends.filter_map(|at| stem.get(..=at)).collect();
    let is_whole = file.kind() == ResourceKind::Path && levels.last() == Some(&stem);
    (levels, is_whole)
}

pub(super) fn filed_under(paths: &[Resource]) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    for file in paths.iter().filter_map(Resource::without_anchor) {
        let (levels, is_whole) = levels(&file);
        let Some((last, ancestors)) = levels.split_last() else {
            continue;
        };
        keys.extend(ancestors.iter().map(|level| format!("<{level}")));
        keys.insert(format!("{}{last}", if is_whole { '=' } else { '*' }));
    }
    keys
}

/// The keys to read. Each comes with whether every record under it is sure to overlap.
fn looked_under(files: &[Resource]) -> BTreeMap<String, bool> {
    let mut keys = BTreeMap::new();
    for file in files {
        let (levels, is_whole) = levels(file);
        for level in &levels {
            keys.insert(format!("={level}"), true);
            keys.insert(format!("*{level}"), false);
        }
        if let Some(last) = levels.last() {
            *keys.entry(format!("<{last}")).or_default() |= is_whole;
        }
    }
    keys
}

/// For each key that has anything: its place in the list, and the newest of kinds 1 to 5, with `?2`
/// to `?6` saying how many of each.
const NEWEST: &str = "SELECT wanted.key,
    (SELECT group_concat(number) FROM (SELECT number FROM keys WHERE keys.key = value
        AND number BETWEEN 1 * ?7 AND 2 * ?7 - 1 ORDER BY number DESC LIMIT ?2)),
    (SELECT group_concat(number) FROM (SELECT number FROM keys WHERE keys.key = value
        AND number BETWEEN 2 * ?7 AND 3 * ?7 - 1 ORDER BY number DESC LIMIT ?3)),
    (SELECT group_concat(number) FROM (SELECT number FROM keys WHERE keys.key = value
        AND number BETWEEN 3 * ?7 AND 4 * ?7 - 1 ORDER BY number DESC LIMIT ?4)),
    (SELECT group_concat(number) FROM (SELECT number FROM keys WHERE keys.key = value
        AND number BETWEEN 4 * ?7 AND 5 * ?7 - 1 ORDER BY number DESC LIMIT ?5)),
    (SELECT group_concat(number) FROM (SELECT number FROM keys WHERE keys.key = value
        AND number BETWEEN 5 * ?7 AND 6 * ?7 - 1 ORDER BY number DESC LIMIT ?6))
    FROM json_each(?1) AS wanted WHERE EXISTS (SELECT 1 FROM keys WHERE keys.key = value)";

/// The kinds that are found by path, in the order of their numbers.
pub(crate) const KINDS_WITH_PATHS: [Kind; 5] = [
    Kind::Notice,
    Kind::Contract,
    Kind::Decision,
    Kind::Note,
    Kind::Task,
];

impl Board<'_> {
    /// Of each kind, at least the newest `window(kind)` records that overlap any of `paths`. Among
    /// records that must be checked, only that many are. It stops when the call's work is spent.
    pub(crate) fn overlapping(
        &self,
        paths: &[Resource],
        window: &dyn Fn(Kind) -> u64,
    ) -> Result<Numbers> {
        let files: Vec<Resource> = paths.iter().filter_map(Resource::without_anchor).collect();
        let (keys, sure): (Vec<String>, Vec<bool>) = looked_under(&files).into_iter().unzip();
        let work = self.team.work();
        let mut found = Numbers::new();
        let mut unsure = Numbers::new();
        for (keys, sure) in keys.chunks(AT_ONCE).zip(sure.chunks(AT_ONCE)) {
            if !work.spend(KEY_STEPS * keys.len()) {
                break;
            }
            let keys = serde_json::to_string(keys)?;
            let mut params = vec![Param::Text(&keys)];
            params.extend(KINDS_WITH_PATHS.map(|kind| Param::Number(window(kind))));
            params.push(SPAN.into());
            for row in self.sql.query(NEWEST, &params)? {
                let into = if sure.get(row.number(0)? as usize) == Some(&true) {
                    &mut found
                } else {
                    &mut unsure
                };
                let numbers = (1..=KINDS_WITH_PATHS.len()).flat_map(|column| listed(&row, column));
                into.extend(numbers.take_while(|_| work.spend(NUMBER_STEPS)));
            }
        }
        let newest = |kind| of_kind(&unsure, kind).take(window(kind) as usize);
        let unsure: Vec<u64> = KINDS_WITH_PATHS
            .into_iter()
            .flat_map(newest)
            .filter(|number| !found.contains(number))
            .collect();
        if unsure.is_empty() {
            return Ok(found);
        }
        let mut wanted = Index::default();
        wanted.extend(files.into_iter().map(|file| (file, 0)).collect());
        for numbers in unsure.chunks(AT_ONCE).take_while(|_| !work.is_spent()) {
            for (number, paths) in self.paths_of(numbers)? {
                work.spend(RECORD_STEPS + 4 * paths.iter().map(Resource::weight).sum::<usize>());
                let mut theirs = paths.iter().filter_map(Resource::without_anchor);
                if theirs.any(|path| wanted.overlapping(&path, work).next().is_some()) {
                    found.insert(number);
                }
            }
        }
        Ok(found)
    }

    pub(crate) fn paths_of(&self, numbers: &[u64]) -> Result<Vec<(u64, Vec<Resource>)>> {
        let rows = self.sql.query(
            "SELECT number, paths FROM json_each(?) CROSS JOIN records ON number = value",
            &[Param::Text(&json_list(numbers.iter().copied()))],
        )?;
        rows.iter()
            .map(|row| Ok((row.number(0)?, row.json(1)?)))
            .collect()
    }
}

/// Those of the numbers that have this kind, newest first.
pub(crate) fn of_kind(numbers: &Numbers, kind: Kind) -> impl Iterator<Item = u64> {
    numbers
        .range(kind.number(0)..=kind.number(SPAN))
        .rev()
        .copied()
}
