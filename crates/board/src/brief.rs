//! The brief: what the board has on the paths that an agent has just claimed.

use leasehold_api::board::limits::{BRIEF_ROWS, MORE_COUNTED};
use leasehold_api::{Object, Outcome};
use leasehold_core::Resource;
use leasehold_sql::Result;
use serde_json::Value;

use crate::Clerk;
use crate::readers::EVERYONE;
use crate::store::{Kind, Numbers, of_kind};

/// The newest notices on a path, among which unseen ones are looked for.
const NOTICES_LOOKED_AT: u64 = 100;
const SECTIONS: [(&str, Kind); 5] = [
    ("notices", Kind::Notice),
    ("contracts", Kind::Contract),
    ("decisions", Kind::Decision),
    ("memory", Kind::Note),
    ("tasks", Kind::Task),
];

impl Clerk<'_> {
    /// Adds the brief to a grant. It takes two statements and one more if it shows a notice, and
    /// reads a bounded number of rows for each level of a path.
    pub fn with_brief(
        &mut self,
        mut grant: Outcome,
        me: &str,
        paths: &[Resource],
    ) -> Result<Outcome> {
        let window = |kind| match kind {
            _ if self.board.tally(kind).count == 0 => 0,
            Kind::Notice => NOTICES_LOOKED_AT,
            _ => (BRIEF_ROWS + MORE_COUNTED) as u64,
        };
        let has_any = SECTIONS.iter().any(|(_, kind)| window(*kind) > 0);
        let found = if has_any {
            self.overlapping(paths, &window)?
        } else {
            Numbers::new()
        };
        let mut sections = SECTIONS.map(|(_, kind)| Vec::from_iter(of_kind(&found, kind)));
        let [notices, .., tasks] = &mut sections;
        self.retain_unseen(EVERYONE, notices)?;
        self.retain_unseen(me, notices)?;
        if !tasks.is_empty() {
            let own = self.tasks_of(me)?;
            tasks.retain(|number| !own.contains(number));
        }
        self.mark_seen(me, notices.get(..BRIEF_ROWS).unwrap_or(notices))?;

        let shown: Vec<u64> = sections
            .iter()
            .flat_map(|numbers| numbers.iter().take(BRIEF_ROWS))
            .copied()
            .collect();
        let mut digests = self.digests(&shown)?.into_iter();
        let mut more = Object::new();
        for ((field, kind), numbers) in SECTIONS.into_iter().zip(&sections) {
            let rows: Vec<Value> = digests
                .by_ref()
                .take(numbers.len().min(BRIEF_ROWS))
                .collect();
            let left_out = (numbers.len() - rows.len()).min(MORE_COUNTED);
            // Tirith's `more` has the other four, always.
            if kind != Kind::Task || left_out > 0 {
                more.insert(field.to_owned(), left_out.into());
            }
            grant = grant.with_some(field, (!rows.is_empty()).then_some(rows));
        }
        Ok(grant.with("more", more))
    }
}
