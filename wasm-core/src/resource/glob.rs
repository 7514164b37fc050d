//! Whether some path matches two patterns. Nothing here backtracks.

use smallvec::SmallVec;

pub(super) const ANY_DEPTH: &str = "**";

pub(super) type Segments<'a> = SmallVec<[&'a str; 16]>;

pub(super) fn paths_intersect(left: &[&str], right: &[&str]) -> bool {
    intersect(
        left,
        right,
        |segment| *segment == ANY_DEPTH,
        |left, right| names_intersect(left, right),
    )
}

fn names_intersect(left: &str, right: &str) -> bool {
    intersect(
        left.as_bytes(),
        right.as_bytes(),
        |byte| *byte == b'*',
        |left, right| left == right,
    )
}

/// Whether one sequence fits both sides, where a star stands for any run of items.
fn intersect<T>(
    left: &[T],
    right: &[T],
    is_star: impl Fn(&T) -> bool,
    agree: impl Fn(&T, &T) -> bool,
) -> bool {
    let fits = |(a, b): (&T, &T)| agree(a, b);
    let starless = |(a, b): &(&T, &T)| !is_star(a) && !is_star(b);
    let ends_agree = left.iter().zip(right).take_while(starless).all(fits)
        && left
            .iter()
            .rev()
            .zip(right.iter().rev())
            .take_while(starless)
            .all(fits);
    if !ends_agree {
        return false;
    }
    let (starred, plain) = match (left.iter().any(&is_star), right.iter().any(&is_star)) {
        (false, false) => return left.len() == right.len(),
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
        let Some(at) = rest
            .windows(run.len())
            .position(|window| window.iter().zip(run).all(fits))
        else {
            return false;
        };
        rest = rest.get(at + run.len()..).unwrap_or_default();
    }
    true
}
