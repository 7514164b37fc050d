//! Finding notes: by name, by their links, and by search.

use leasehold_api::board::{FoundNote, FoundNotes, MemoryNote, NoteLookup, NoteReply, NoteSearch};
use leasehold_api::limits::ASIDE_ROWS;
use leasehold_api::lists::{Page, cut};
use leasehold_sql::Result;

use super::{link_label, markup, permalink_label, seniority, tag_label, title_label, whole};
use crate::Board;
use crate::board::Attempt;
use crate::store::{Filter, Kind, Numbers, Stored, label};

/// A shorter name is never taken for the start of an id, because `add` and `face` are words too.
const ID_PREFIX_MIN: usize = 8;

impl Board<'_> {
    /// Finds a note by its permalink, its title or the start of its id. An exact permalink or title
    /// comes before one in another case.
    pub(super) fn find_note(&self, name: &str) -> Attempt<Stored<MemoryNote>> {
        let rank = |found: &Stored<MemoryNote>| {
            let note = &found.record;
            (note.permalink == name, note.title == name, seniority(note))
        };
        let named = self.notes_labelled(&[permalink_label(name), title_label(name)])?;
        match named.into_iter().rev().max_by_key(rank) {
            Some(note) => Ok(note),
            None if name.len() >= ID_PREFIX_MIN => self.by_prefix("name", name),
            None => Err(Kind::Note.missing(name).into()),
        }
    }

    pub fn read_note(&self, lookup: NoteLookup) -> Attempt<NoteReply> {
        let found = self.find_note(&lookup.name)?;
        let mut related = self.related(found.number, lookup.depth)?;
        let related_truncated = related.len() > ASIDE_ROWS;
        related.truncate(ASIDE_ROWS);
        Ok(NoteReply {
            note: whole(found.record),
            related: self.digests(&related)?,
            related_truncated,
        })
    }

    /// The notes within `depth` links of `start`, nearest first. It stops at one more than can be
    /// shown, which tells the caller that the list is cut.
    fn related(&self, start: u64, depth: u64) -> Result<Vec<u64>> {
        let mut related = Vec::new();
        let mut frontier = vec![start];
        for _ in 0..depth {
            for from in std::mem::take(&mut frontier) {
                for neighbour in self.neighbours(&self.get(from)?.record)?.into_iter().rev() {
                    let is_new = neighbour != start && !related.contains(&neighbour);
                    if is_new && related.len() <= ASIDE_ROWS {
                        related.push(neighbour);
                        frontier.push(neighbour);
                    }
                }
            }
        }
        Ok(related)
    }

    /// The notes that this one links to, and those that link to it.
    fn neighbours(&self, note: &MemoryNote) -> Result<Numbers> {
        let mut labels = vec![link_label(&note.title), link_label(&note.permalink)];
        for relation in markup::relations(&note.body) {
            labels.push(permalink_label(&relation.target));
            labels.push(title_label(&relation.target));
        }
        self.labelled(Kind::Note, &labels)
    }

    pub fn search_notes(&self, search: NoteSearch) -> Result<FoundNotes> {
        let mut filter = Filter {
            since: search.since,
            ..Filter::on(search.path)
        };
        if let Some(kind) = &search.kind {
            filter.labels.push(label("kind", kind));
        }
        if let Some(tag) = &search.tag {
            filter.labels.push(tag_label(tag));
        }
        match &search.query {
            Some(query) => self.best_notes(query, filter, search.page.limit),
            None => self.newest_notes(filter, search.page),
        }
    }

    fn newest_notes(&self, filter: Filter, page: Page) -> Result<FoundNotes> {
        let listing = self.select(Kind::Note, filter, page)?;
        let digests = self.digests(&listing.numbers)?.into_iter();
        let notes = cut(
            listing.total,
            digests.map(|digest| FoundNote { digest, score: 0 }),
        )
        .rows;
        let paging = self.paging(&listing, notes.len())?;
        Ok(FoundNotes {
            count: paging.count,
            total: Some(paging.total),
            truncated: paging.truncated,
            next_before: paging.next_before,
            notes,
        })
    }

    fn best_notes(&self, query: &str, filter: Filter, limit: usize) -> Result<FoundNotes> {
        let among = self.passing(Kind::Note, filter, None)?;
        // One more than the limit tells whether the list is cut.
        let ranked = self.ranked(Kind::Note, query, among, limit + 1)?;
        let (numbers, scores): (Vec<u64>, Vec<u64>) = ranked.iter().take(limit).copied().unzip();
        let scored = self.digests(&numbers)?.into_iter().zip(scores);
        let notes = cut(
            ranked.len(),
            scored.map(|(digest, score)| FoundNote { digest, score }),
        );
        Ok(FoundNotes {
            count: notes.rows.len(),
            total: None,
            truncated: notes.more > 0,
            next_before: None,
            notes: notes.rows,
        })
    }
}
