//! Whether some path matches two patterns. A name is matched in linear time; only a run of
//! segments between two `**` is tried at each level of a path.

use smallvec::SmallVec;

use crate::Work;

pub(super) const ANY_DEPTH: &str = "**";
/// Steps of setting up one comparison of names, or one search in a name.
const START_STEPS: usize = 16;

pub(super) type Segments<'a> = SmallVec<[&'a str; 16]>;

/// Whether the two end alike, as far back as the last star of either.
pub(super) fn tails_agree(left: &[u8], right: &[u8], work: &Work) -> bool {
    let pairs = left.iter().rev().zip(right.iter().rev());
    for (read, (a, b)) in pairs.enumerate() {
        let is_star = *a == b'*' || *b == b'*';
        if is_star || a != b {
            work.spend(read);
            return is_star;
        }
    }
    true
}

/// It is `false` once the work is spent.
pub(super) fn paths_intersect(left: &[&str], right: &[&str], work: &Work) -> bool {
    let agree = |(left, right): (&&str, &&str)| names_intersect(left, right, work);
    intersect(
        left,
        right,
        |segment| *segment == ANY_DEPTH,
        agree,
        |rest, run| {
            let mut windows = rest.windows(run.len()).take_while(|_| !work.is_spent());
            windows.position(|window| window.iter().zip(run).all(agree))
        },
    )
}

fn names_intersect(left: &str, right: &str, work: &Work) -> bool {
    work.spend(START_STEPS + left.len() + right.len())
        && intersect(
            left.as_bytes(),
            right.as_bytes(),
            |byte| *byte == b'*',
            |(left, right)| left == right,
            |rest, run| {
                let found = find(rest, run);
                work.spend(START_STEPS + 2 * (run.len() + found.unwrap_or(rest.len())));
                found
            },
        )
}

/// Knuth, Morris and Pratt's search. `str::find` would have to check the bytes as text first.
fn find(text: &[u8], run: &[u8]) -> Option<usize> {
    if run.len() > text.len() {
        return None;
    }
    // For each length matched, less one: the longest shorter match that it ends with.
    let mut borders: SmallVec<[usize; 32]> = SmallVec::new();
    let extend = |borders: &[usize], mut matched: usize, byte: &u8| loop {
        if run.get(matched) == Some(byte) {
            break matched + 1;
        }
        match matched.checked_sub(1).and_then(|last| borders.get(last)) {
            Some(shorter) => matched = *shorter,
            None => break 0,
        }
    };
    for byte in run {
        let border = borders
            .last()
            .map_or(0, |last| extend(&borders, *last, byte));
        borders.push(border);
    }
    let (borders, mut matched) = (borders.as_slice(), 0);
    let last = text.iter().position(|byte| {
        matched = extend(borders, matched, byte);
        matched == run.len()
    })?;
    Some(last + 1 - run.len())
}

/// Whether one sequence fits both sides, where a star stands for any run of items. `find` gives
/// the first place where a run without stars fits.
fn intersect<'a, T>(
    left: &'a [T],
    right: &'a [T],
    is_star: impl Fn(&T) -> bool,
    agree: impl Fn((&'a T, &'a T)) -> bool,
    find: impl Fn(&'a [T], &'a [T]) -> Option<usize>,
) -> bool {
    let starless = |(a, b): &(&T, &T)| !is_star(a) && !is_star(b);
    if !left.iter().zip(right).take_while(starless).all(&agree) {
        return false;
    }
    let stars = (left.iter().any(&is_star), right.iter().any(&is_star));
    let ends = left.iter().rev().zip(right.iter().rev());
    let (starred, plain) = match stars {
        (false, false) => return left.len() == right.len(),
        _ if !ends.take_while(starless).all(&agree) => return false,
        // Each side's stars swallow the other's middle.
        (true, true) => return true,
        (true, false) => (left, right),
        (false, true) => (right, left),
    };
    let mut runs = starred.split(&is_star);
    let head = runs.next().map_or(0, <[T]>::len);
    let tail = runs.next_back().map_or(0, <[T]>::len);
    let Some(mut rest) = plain
        .len()
        .checked_sub(tail)
        .and_then(|end| plain.get(head..end))
    else {
        return false;
    };
    // The leftmost fit of each run leaves the most room for the runs after it.
    for run in runs.filter(|run| !run.is_empty()) {
        let Some(at) = find(rest, run) else {
            return false;
        };
        rest = rest.get(at + run.len()..).unwrap_or_default();
    }
    true
}
