//! Notes: what one agent has learnt and the next should know.

mod markup;

use leasehold_api::board::{NewNote, NoteSearch};
use leasehold_api::limits::ASIDE_ROWS;
use leasehold_api::outcome::{bounded, quoted};
use leasehold_api::{Invalid, Object, Outcome, Status, time};
use leasehold_core::fold;
use leasehold_sql::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Clerk;
use crate::clerk::Attempt;
use crate::fields::{Time, short, shown, slug};
use crate::store::{Entry, Filter, Kind, Numbers, Record, Stored, label};

/// Bytes of paths in a digest.
const DIGEST_PATH_BYTES: usize = 300;
/// A shorter name is never taken for the start of an id: `add` and `face` are words too.
const PREFIX_MIN: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub id: String,
    pub permalink: String,
    pub title: String,
    pub kind: String,
    pub body: String,
    pub paths: Vec<String>,
    pub tags: Vec<String>,
    pub author: String,
    pub updated_by: String,
    pub created_at: Time,
    pub updated_at: Time,
    /// The `updated_at` of the file that last replaced it, until it is next written here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file_updated_at: Option<Time>,
}

pub(crate) fn permalink_label(permalink: &str) -> String {
    label("permalink", &fold(permalink))
}

fn title_label(title: &str) -> String {
    label("title", &fold(title))
}

fn link_label(target: &str) -> String {
    label("link", &fold(target))
}

fn with_field(mut object: Value, field: &str, value: Value) -> Value {
    object
        .as_object_mut()
        .map(|fields| fields.insert(field.to_owned(), value));
    object
}

impl Note {
    fn whole(&self) -> Value {
        let note = with_field(
            shown(self),
            "observations",
            shown(&markup::observations(&self.body)),
        );
        with_field(note, "relations", shown(&markup::relations(&self.body)))
    }

    fn digest(&self) -> Value {
        let mut bytes = 0;
        let fits = |path: &&String| {
            bytes += path.len();
            bytes <= DIGEST_PATH_BYTES
        };
        Outcome(Object::new())
            .with("permalink", self.permalink.as_str())
            .with("title", self.title.as_str())
            .with("kind", self.kind.as_str())
            .with_list(
                "paths",
                self.paths.len(),
                self.paths.iter().take_while(fits).cloned(),
            )
            .with("tags", self.tags.clone())
            .with("updated_at", time::format(self.updated_at.0))
            .with("excerpt", markup::excerpt(&self.body))
            .into()
    }
}

impl Record for Note {
    const KIND: Kind = Kind::Note;

    fn entry(&self) -> Entry<'_> {
        let inline = markup::observations(&self.body)
            .into_iter()
            .flat_map(|observation| observation.tags);
        let tags: Vec<String> = self.tags.iter().cloned().chain(inline.take(256)).collect();
        let mut labels = vec![
            permalink_label(&self.permalink),
            title_label(&self.title),
            label("kind", &self.kind),
        ];
        labels.extend(tags.iter().map(|tag| label("tag", &fold(tag))));
        labels.extend(
            markup::relations(&self.body)
                .iter()
                .map(|relation| link_label(relation.target)),
        );
        let names = format!("{} {}", self.permalink, tags.join(" "));
        Entry {
            id: &self.id,
            at: self.updated_at.0,
            labels,
            paths: &self.paths,
            digest: self.digest(),
            words: Some([self.title.clone(), names, self.body.clone()]),
        }
    }
}

/// An import can give two notes one title. Reads and writes then both mean the one with the plainest permalink.
fn seniority(note: &Note) -> std::cmp::Reverse<(usize, String)> {
    std::cmp::Reverse((note.permalink.len(), note.permalink.clone()))
}

impl Clerk<'_> {
    pub(crate) fn write_note(&mut self, me: &str, new: NewNote) -> Attempt {
        let namesakes = self.labelled(Kind::Note, &[title_label(&new.title)])?;
        let namesakes: Vec<_> = namesakes
            .iter()
            .take(ASIDE_ROWS)
            .map(|number| self.get::<Note>(*number))
            .collect::<Result<_>>()?;
        let titled = namesakes
            .into_iter()
            .filter(|old| old.record.title == new.title)
            .max_by_key(|old| seniority(&old.record));
        let old = match &new.permalink {
            Some(permalink) => {
                let old = self
                    .by_label::<Note>(permalink_label(permalink))?
                    .ok_or_else(|| Kind::Note.missing(permalink))?;
                if let Some(other) = titled.filter(|_| old.record.title != new.title) {
                    let problem = format!(
                        "is that of the note {}; choose another",
                        quoted(&other.record.permalink)
                    );
                    return Err(Invalid::new("title", problem).into());
                }
                Some(old)
            }
            None => titled,
        };
        let (replaced, old) = old.map(|old| (old.number, old.record)).unzip();
        match (new.if_updated_at, &old) {
            (Some(_), None) => return Err(Kind::Note.missing(&new.title).into()),
            (Some(expected), Some(old)) if expected != old.updated_at.0 => {
                return Err(changed_since(old).into());
            }
            _ => {}
        }
        let (by, at) = (self.team.show(me), self.next_stamp(old.as_ref()));
        let old = old.map_or_else(|| self.blank_note(&new.title, &by, at), Ok)?;
        let note = Note {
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
        self.put(self.admit(&note, replaced)?, replaced)?;
        self.board.head_mut().stamp = at.0.min(self.board.head().stamp.max(self.now) + 1);
        Ok(Outcome::ok()
            .with("created", replaced.is_none())
            .with("note", note.whole()))
    }

    /// No two versions of a note have one time, so `if_updated_at` misses no edit.
    pub(crate) fn next_stamp(&self, old: Option<&Note>) -> Time {
        Time(
            self.now
                .max(self.board.head().stamp + 1)
                .max(old.map_or(0, |old| old.updated_at.0 + 1)),
        )
    }

    fn blank_note(&self, title: &str, by: &str, at: Time) -> Result<Note> {
        let id = self.next_id(Kind::Note);
        Ok(Note {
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

    /// An exact permalink or title comes before one in another case.
    fn note_named(&self, name: &str) -> Result<Option<Stored<Note>>> {
        let mut best: Option<Stored<Note>> = None;
        let rank = |note: &Note| (note.permalink == name, note.title == name, seniority(note));
        for number in self
            .labelled(Kind::Note, &[permalink_label(name), title_label(name)])?
            .iter()
            .take(ASIDE_ROWS)
        {
            let found = self.get::<Note>(*number)?;
            if best
                .as_ref()
                .is_none_or(|best| rank(&found.record) > rank(&best.record))
            {
                best = Some(found);
            }
        }
        Ok(best)
    }

    fn find_note(&self, name: &str) -> Attempt<Stored<Note>> {
        match self.note_named(name)? {
            Some(note) => Ok(note),
            None if name.len() >= PREFIX_MIN => self.by_prefix("name", name),
            None => Err(Kind::Note.missing(name).into()),
        }
    }

    pub(crate) fn read_note(&self, name: &str, depth: u64) -> Attempt {
        let Stored {
            number,
            record: note,
        } = self.find_note(name)?;
        // Breadth first, and one beyond the limit to tell whether the list is cut.
        let (mut reached, mut visited) = (vec![number], 0);
        for _ in 0..depth {
            let frontier = reached.get(visited..).unwrap_or_default().to_vec();
            visited = reached.len();
            for from in frontier {
                for neighbour in self.neighbours(&self.get(from)?.record)?.into_iter().rev() {
                    if reached.len() <= ASIDE_ROWS + 1 && !reached.contains(&neighbour) {
                        reached.push(neighbour);
                    }
                }
            }
        }
        let related: Vec<u64> = reached.iter().skip(1).take(ASIDE_ROWS).copied().collect();
        Ok(Outcome::ok()
            .with("note", note.whole())
            .with("related", self.digests(&related)?)
            .with_some(
                "related_truncated",
                (reached.len() > ASIDE_ROWS + 1).then_some(true),
            ))
    }

    /// The notes that this one links to, and those that link to it.
    fn neighbours(&self, note: &Note) -> Result<Numbers> {
        let mut labels = vec![link_label(&note.title), link_label(&note.permalink)];
        for relation in markup::relations(&note.body) {
            labels.extend([
                permalink_label(relation.target),
                title_label(relation.target),
            ]);
        }
        self.labelled(Kind::Note, &labels)
    }

    pub(crate) fn search_notes(&self, search: NoteSearch) -> Attempt {
        let NoteSearch {
            query,
            path,
            kind,
            tag,
            since,
            page,
        } = search;
        let labels = kind
            .map(|kind| label("kind", &kind))
            .into_iter()
            .chain(tag.map(|tag| label("tag", &fold(&tag))));
        let filter = Filter {
            labels: labels.collect(),
            since,
            ..Filter::on(path)
        };
        let scored = |(digest, score): (Value, u64)| with_field(digest, "score", score.into());
        let Some(query) = query else {
            let listing = self.select(Kind::Note, filter, page)?;
            let rows = bounded(
                self.digests(&listing.numbers)?
                    .into_iter()
                    .map(|digest| scored((digest, 0))),
            );
            return Ok(self.page("notes", &listing, rows)?);
        };
        let ranked = self.ranked(
            Kind::Note,
            &query,
            self.passing(Kind::Note, filter, None)?,
            page.limit + 1,
        )?;
        let (numbers, scores): (Vec<u64>, Vec<u64>) =
            ranked.iter().take(page.limit).copied().unzip();
        let rows = bounded(self.digests(&numbers)?.into_iter().zip(scores).map(scored));
        Ok(Outcome::ok()
            .with("count", rows.len())
            .with("truncated", rows.len() < ranked.len())
            .with("notes", rows))
    }

    pub(crate) fn delete_note(&mut self, me: &str, name: &str) -> Attempt {
        self.gate(me, "delete a note")?;
        let Stored {
            number,
            record: note,
        } = self.find_note(name)?;
        self.remove(number)?;
        Ok(Outcome::ok().with("removed", note.digest()))
    }
}

fn changed_since(note: &Note) -> Outcome {
    let at = time::format(note.updated_at.0);
    let message = format!(
        "Nothing was written: {} changed the note at {at}. Read it with `memory_read`, merge, and write again.",
        note.updated_by
    );
    Outcome::failure(Status::Conflict, message)
        .with("permalink", note.permalink.as_str())
        .with("updated_at", at)
}
