//! The brief: what the board has on the paths that an agent has just claimed.

use leasehold_api::board::limits::{BRIEF_ROWS, MORE_COUNTED};
use leasehold_api::board::{Brief, BriefMore};
use leasehold_core::Resource;
use leasehold_sql::Result;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::Board;
use crate::readers::EVERYONE;
use crate::store::{KINDS_WITH_PATHS, Kind, of_kind};

/// How many of the newest notices on a path are searched for unseen ones.
const NOTICES_LOOKED_AT: u64 = 100;

impl Board<'_> {
    /// A brief of only the notices on `paths` that the agent has not seen, if there are any. It
    /// takes no statement while the board has no notice, and writes only if it shows one.
    pub fn new_notices(
        &mut self,
        me: &str,
        paths: impl FnOnce() -> Vec<Resource>,
    ) -> Result<Option<Brief>> {
        if self.state.totals_of(Kind::Notice).count == 0 {
            return Ok(None);
        }
        let brief = self.brief_of(me, &paths(), &[Kind::Notice])?;
        Ok((!brief.notices.is_empty()).then_some(brief))
    }

    /// It takes two statements and one more if it shows a notice, and reads a bounded number of
    /// rows for each level of a path.
    pub fn brief(&mut self, me: &str, paths: &[Resource]) -> Result<Brief> {
        self.brief_of(me, paths, &KINDS_WITH_PATHS)
    }

    fn brief_of(&mut self, me: &str, paths: &[Resource], kinds: &[Kind]) -> Result<Brief> {
        let window = |kind| match kind {
            _ if !kinds.contains(&kind) || self.state.totals_of(kind).count == 0 => 0,
            Kind::Notice => NOTICES_LOOKED_AT,
            _ => (BRIEF_ROWS + MORE_COUNTED) as u64,
        };
        if KINDS_WITH_PATHS.into_iter().all(|kind| window(kind) == 0) {
            return Ok(Brief::default());
        }
        let found = self.overlapping(paths, &window)?;
        let [mut notices, contracts, decisions, notes, mut tasks] =
            KINDS_WITH_PATHS.map(|kind| Vec::from_iter(of_kind(&found, kind)));
        self.retain_unseen(EVERYONE, &mut notices)?;
        self.retain_unseen(me, &mut notices)?;
        if !tasks.is_empty() {
            let own = self.tasks_of(me)?;
            tasks.retain(|number| !own.contains(number));
        }
        self.mark_seen(me, shown(&notices))?;

        // One statement reads the digests of all five kinds.
        let numbers = [&notices, &contracts, &decisions, &notes, &tasks].map(|all| shown(all));
        let mut digests = self.digests(&numbers.concat())?.into_iter();
        Ok(Brief {
            notices: read_next(&mut digests, &notices)?,
            contracts: read_next(&mut digests, &contracts)?,
            decisions: read_next(&mut digests, &decisions)?,
            memory: read_next(&mut digests, &notes)?,
            tasks: read_next(&mut digests, &tasks)?,
            more: BriefMore {
                notices: left_out(&notices),
                contracts: left_out(&contracts),
                decisions: left_out(&decisions),
                memory: left_out(&notes),
                tasks: left_out(&tasks),
            },
        })
    }
}

fn shown(numbers: &[u64]) -> &[u64] {
    numbers.get(..BRIEF_ROWS).unwrap_or(numbers)
}

fn left_out(numbers: &[u64]) -> usize {
    numbers.len().saturating_sub(BRIEF_ROWS).min(MORE_COUNTED)
}

/// Takes the digests of those of `numbers` that are shown.
fn read_next<T: DeserializeOwned>(
    digests: &mut impl Iterator<Item = Box<RawValue>>,
    numbers: &[u64],
) -> Result<Vec<T>> {
    let own = digests.take(shown(numbers).len());
    own.map(|json| Ok(serde_json::from_str(json.get())?))
        .collect()
}
