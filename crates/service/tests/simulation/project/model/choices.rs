//! Where the rules leave the engine a choice, such as which of two surrounding leases a path
//! joins, the model is run once for each.

/// Each choice made so far, and how many options it had.
#[derive(Clone, Default)]
pub struct Choices {
    made: Vec<(usize, usize)>,
    used: usize,
}

impl Choices {
    pub fn one_of(&mut self, options: &[u64]) -> Option<u64> {
        if options.len() < 2 {
            return options.first().copied();
        }
        if self.used == self.made.len() {
            self.made.push((0, options.len()));
        }
        self.used += 1;
        Some(options[self.made[self.used - 1].0])
    }

    /// The next combination, if any is left.
    pub fn next(mut self) -> Option<Self> {
        loop {
            let (taken, options) = self.made.pop()?;
            if taken + 1 < options {
                self.made.push((taken + 1, options));
                return Some(Self { used: 0, ..self });
            }
        }
    }
}
