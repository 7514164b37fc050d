//! Notes: what one agent has learnt and the next should know.

mod markup;
mod reading;

use std::cmp::Reverse;

use leasehold_api::board::{
    DeletedNote, MemoryNote, NewNote, NoteChanged, NoteDigest, Time, WholeNote, WrittenNote,
};
use leasehold_api::limits::ASIDE_ROWS;
use leasehold_api::text::quoted;
use leasehold_api::{Invalid, Outcome};
use leasehold_core::fold;
use leasehold_sql::Result;

use crate::Board;
use crate::board::{Attempt, conflict};
use crate::fields::{short, slug};
use crate::store::{Digest, Indexing, Kind, Record, Stored, label};

/// How many bytes of paths a digest shows.
const DIGEST_PATH_BYTES: usize = 300;
/// How many of the tags in a note's body are indexed.
const INLINE_TAGS_MAX: usize = 256;

pub(crate) fn permalink_label(permalink: &str) -> String {
    label("permalink", &fold(permalink))
}

fn title_label(title: &str) -> String {
    label("title", &fold(title))
}

fn link_label(target: &str) -> String {
    label("link", &fold(target))
}

fn tag_label(tag: &str) -> String {
    label("tag", &fold(tag))
}

fn whole(note: MemoryNote) -> WholeNote {
    WholeNote {
        observations: markup::observations(&note.body),
        relations: markup::relations(&note.body),
        note,
    }
}

fn digest(note: &MemoryNote) -> NoteDigest {
    let mut paths = Vec::new();
    let mut bytes = 0;
    for path in &note.paths {
        bytes += path.len();
        if bytes > DIGEST_PATH_BYTES {
            break;
        }
        paths.push(path.clone());
    }
    NoteDigest {
        permalink: note.permalink.clone(),
        title: note.title.clone(),
        kind: note.kind.clone(),
        paths_more: note.paths.len() - paths.len(),
        paths,
        tags: note.tags.clone(),
        updated_at: note.updated_at,
        excerpt: markup::excerpt(&note.body),
    }
}

impl Record for MemoryNote {
    const KIND: Kind = Kind::Note;

    fn indexing(&self) -> Indexing<'_> {
        let inline = markup::observations(&self.body)
            .into_iter()
            .flat_map(|observation| observation.tags);
        let tags: Vec<String> = self
            .tags
            .iter()
            .cloned()
            .chain(inline.take(INLINE_TAGS_MAX))
            .collect();
        let mut labels = vec![
            permalink_label(&self.permalink),
            title_label(&self.title),
            label("kind", &self.kind),
        ];
        labels.extend(tags.iter().map(|tag| tag_label(tag)));
        labels.extend(
            markup::relations(&self.body)
                .iter()
                .map(|relation| link_label(&relation.target)),
        );
        let names = format!("{} {}", self.permalink, tags.join(" "));
        Indexing {
            id: &self.id,
            at: self.updated_at.0,
            labels,
            paths: &self.paths,
            digest: Some(Digest::Note(digest(self))),
            words: Some([self.title.clone(), names, self.body.clone()]),
        }
    }
}

/// An import can give two notes one title. Reads and writes then both mean the one with the
/// shortest permalink.
fn seniority(note: &MemoryNote) -> Reverse<(usize, String)> {
    Reverse((note.permalink.len(), note.permalink.clone()))
}

impl Board<'_> {
    pub fn write_note(&mut self, me: &str, new: NewNote) -> Attempt<WrittenNote> {
        let old = self.note_to_replace(&new)?;
        let replaced = old.as_ref().map(|old| old.number);
        let old = old.map(|old| old.record);
        match (new.if_updated_at, &old) {
            (Some(_), None) => return Err(Kind::Note.missing(&new.title).into()),
            (Some(expected), Some(old)) if expected != old.updated_at.0 => {
                return Err(changed_since(old).into());
            }
            _ => {}
        }
        let by = self.team.show(me);
        let at = self.next_stamp(old.as_ref());
        let old = match old {
            Some(old) => old,
            None => self.blank_note(&new.title, &by, at)?,
        };
        let note = MemoryNote {
            title: new.title,
            body: new.body,
            kind: new.kind.unwrap_or(old.kind),
            paths: new.paths.unwrap_or(old.paths),
            tags: new.tags.unwrap_or(old.tags),
            updated_by: by,
            updated_at: at,
            file_updated_at: None,
            ..old
        };
        self.put(self.prepare(&note, replaced)?, replaced)?;
        self.state.totals_mut().stamp = at.0.min(self.state.totals().stamp.max(self.now) + 1);
        Ok(WrittenNote {
            created: replaced.is_none(),
            note: whole(note),
        })
    }

    /// The note with the permalink that is given, or else the one with the same title.
    fn note_to_replace(&self, new: &NewNote) -> Attempt<Option<Stored<MemoryNote>>> {
        let namesake = self.note_titled(&new.title)?;
        let Some(permalink) = &new.permalink else {
            return Ok(namesake);
        };
        let Some(old) = self.by_label::<MemoryNote>(permalink_label(permalink))? else {
            return Err(Kind::Note.missing(permalink).into());
        };
        match namesake {
            Some(other) if old.record.title != new.title => {
                let other = quoted(&other.record.permalink);
                let problem = format!("is that of the note {other}; choose another");
                Err(Invalid::new("title", problem).into())
            }
            _ => Ok(Some(old)),
        }
    }

    fn note_titled(&self, title: &str) -> Result<Option<Stored<MemoryNote>>> {
        let mut notes = self.notes_labelled(&[title_label(title)])?;
        notes.retain(|note| note.record.title == title);
        Ok(notes.into_iter().max_by_key(|note| seniority(&note.record)))
    }

    /// The oldest few notes with any of these labels.
    fn notes_labelled(&self, labels: &[String]) -> Result<Vec<Stored<MemoryNote>>> {
        let numbers = self.labelled(Kind::Note, labels)?.into_iter();
        numbers
            .take(ASIDE_ROWS)
            .map(|number| self.get(number))
            .collect()
    }

    /// No two versions of a note have the same time, so `if_updated_at` misses no edit.
    fn next_stamp(&self, old: Option<&MemoryNote>) -> Time {
        let after_any_note = self.state.totals().stamp + 1;
        let after_this_note = old.map_or(0, |old| old.updated_at.0 + 1);
        Time(self.now.max(after_any_note).max(after_this_note))
    }

    fn blank_note(&self, title: &str, by: &str, at: Time) -> Result<MemoryNote> {
        let id = self.next_id(Kind::Note);
        Ok(MemoryNote {
            permalink: self.free_permalink(Kind::Note, title, &id)?,
            id,
            title: String::new(),
            kind: "note".to_owned(),
            body: String::new(),
            paths: Vec::new(),
            tags: Vec::new(),
            author: by.to_owned(),
            updated_by: String::new(),
            created_at: at,
            updated_at: at,
            file_updated_at: None,
        })
    }

    pub(crate) fn free_permalink(&self, kind: Kind, title: &str, id: &str) -> Result<String> {
        Ok(match slug(title) {
            plain if plain.is_empty() => format!("{}-{}", kind.noun(), short(id)),
            plain if self.labelled(kind, &[permalink_label(&plain)])?.is_empty() => plain,
            plain => format!("{plain}-{}", short(id)),
        })
    }

    pub fn delete_note(&mut self, me: &str, name: &str) -> Attempt<DeletedNote> {
        self.require_lead(me, "delete a note")?;
        let found = self.find_note(name)?;
        self.remove(found.number)?;
        Ok(DeletedNote {
            removed: digest(&found.record),
        })
    }
}

fn changed_since(note: &MemoryNote) -> Outcome {
    let message = format!(
        "Nothing was written: {} changed the note at {}. Read it with `memory_read`, merge, and \
         write again.",
        note.updated_by, note.updated_at
    );
    let details = NoteChanged {
        permalink: note.permalink.clone(),
        updated_at: note.updated_at,
    };
    conflict(message, &details)
}
