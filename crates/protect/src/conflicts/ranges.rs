//! Git's rule for two sets of hunks: those that overlap or touch conflict, unless they are the same.

use leasehold_api::conflicts::Hunk;

/// A hunk, and the lines that it covers in the version that both sides are compared in.
pub struct Placed<'a> {
    hunk: &'a Hunk,
    start: i64,
    end: i64,
    /// It touches lines that a third change has touched too, so its bounds are rough.
    is_rough: bool,
}

pub struct Clash<'a> {
    pub own: &'a Hunk,
    pub other: &'a Hunk,
    pub is_rough: bool,
}

impl<'a> Placed<'a> {
    pub fn new(hunk: &'a Hunk) -> Self {
        let start = i64::from(hunk.start);
        Self {
            hunk,
            start,
            end: start + i64::from(hunk.removed),
            is_rough: false,
        }
    }

    /// Places a hunk in the version that `shift` makes of its own base.
    pub fn moved(hunk: &'a Hunk, shift: &[Hunk]) -> Self {
        let before = Self::new(hunk);
        let (mut start, mut end, mut is_rough) = (before.start, before.end, false);
        let (mut ahead, mut within) = (0, 0);
        for step in shift.iter().map(Placed::new) {
            if step.end < before.start {
                ahead += growth(step.hunk);
            } else if step.touches(&before) {
                (start, end, is_rough) = (start.min(step.start), end.max(step.end), true);
                within += growth(step.hunk);
            }
        }
        Self {
            hunk,
            start: start + ahead,
            end: end + ahead + within,
            is_rough,
        }
    }

    fn touches(&self, other: &Placed<'_>) -> bool {
        self.start <= other.end && other.start <= self.end
    }

    fn is_same(&self, other: &Placed<'_>) -> bool {
        (self.start, self.end, &self.hunk.digest) == (other.start, other.end, &other.hunk.digest)
    }
}

fn growth(hunk: &Hunk) -> i64 {
    i64::from(hunk.added) - i64::from(hunk.removed)
}

pub fn placed(hunks: &[Hunk]) -> Vec<Placed<'_>> {
    hunks.iter().map(Placed::new).collect()
}

/// What a side has done since it had the `shared` hunks. A shared hunk that it lacks was undone.
pub fn since<'a>(hunks: &'a [Hunk], shared: &'a [Hunk]) -> Vec<Placed<'a>> {
    let made = hunks.iter().filter(|hunk| !shared.contains(hunk));
    let undone = shared.iter().filter(|hunk| !hunks.contains(hunk));
    let place = |hunk| {
        let mut placed = Placed::new(hunk);
        placed.is_rough = shared.iter().any(|it| Placed::new(it).touches(&placed));
        placed
    };
    made.chain(undone).map(place).collect()
}

pub fn clashes<'a>(own: &[Placed<'a>], other: &[Placed<'a>]) -> Vec<Clash<'a>> {
    let pairs = (own.iter()).flat_map(|own| other.iter().map(move |other| (own, other)));
    pairs
        .filter(|(own, other)| own.touches(other) && !own.is_same(other))
        .map(|(own, other)| Clash {
            own: own.hunk,
            other: other.hunk,
            is_rough: own.is_rough || other.is_rough,
        })
        .collect()
}

/// Each hunk with its first and last line in the new file. A deletion has the line before it.
pub fn with_lines(hunks: &[Hunk]) -> impl Iterator<Item = (&Hunk, (u32, u32))> {
    let line = |number: i64| u32::try_from(number.max(1)).unwrap_or(u32::MAX);
    hunks.iter().scan(0, move |grown, hunk| {
        let before = i64::from(hunk.start) + *grown;
        let last = before + i64::from(hunk.added);
        *grown += growth(hunk);
        Some((hunk, (line(last.min(before + 1)), line(last))))
    })
}
