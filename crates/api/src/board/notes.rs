//! `memory_write`, `memory_read`, `memory_search` and `memory_delete`.

use leasehold_core::{Resource, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::prose::{bullets, heading, labelled, labelled_list, quotation};
use super::{LeadOnly, Time, inputs, limits};
use crate::Invalid;
use crate::lists::{Page, PageArgs};
use crate::outcome::is_default;
use crate::params::Kind;
use crate::paths::Root;
use crate::text::{more_follow, name_list, printable, quoted, remark};
use crate::tool::{Effect, Empty, Set, Tool};

pub const NOTE_KINDS: &[&str] = &[
    "fact", "lesson", "gotcha", "handoff", "research", "decision", "note",
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MemoryNote {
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

/// A note, with what its Markdown says beside its prose.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct WholeNote {
    #[serde(flatten)]
    pub note: MemoryNote,
    pub observations: Vec<Observation>,
    pub relations: Vec<Relation>,
}

/// A line of the form `- [category] content #tag`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Observation {
    pub category: String,
    pub content: String,
    pub tags: Vec<String>,
}

/// A line of the form `- kind [[target]]`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Relation {
    pub kind: String,
    pub target: String,
}

/// A note in short.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NoteDigest {
    pub permalink: String,
    pub title: String,
    pub kind: String,
    pub paths: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub paths_more: usize,
    pub tags: Vec<String>,
    pub updated_at: Time,
    pub excerpt: String,
}

impl NoteDigest {
    pub(super) fn describe(&self) -> String {
        format!(
            "{} {}{}{}{}; updated_at {}.{}",
            printable(&self.kind),
            printable(&self.permalink),
            remark(&self.title),
            labelled("; paths", Some(&name_list(&self.paths, self.paths_more))),
            labelled_list("; tags", &self.tags),
            self.updated_at,
            quotation(&self.excerpt),
        )
    }
}

impl MemoryNote {
    /// The line that introduces it, without its body.
    fn headline(&self) -> String {
        let digest = NoteDigest {
            permalink: self.permalink.clone(),
            title: self.title.clone(),
            kind: self.kind.clone(),
            paths: self.paths.clone(),
            paths_more: 0,
            tags: self.tags.clone(),
            updated_at: self.updated_at,
            excerpt: String::new(),
        };
        digest.describe()
    }
}

/// A tag's one spelling.
pub fn tag(typed: &str) -> String {
    typed.trim().trim_start_matches('#').to_lowercase()
}

pub struct MemoryWrite;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct MemoryWriteArgs {
    /// One line.
    pub title: String,
    /// Markdown. `- [category] fact #tag` and `- kind [[Other title]]` are indexed.
    pub body: String,
    /// Default `note`.
    #[schemars(extend("kind" = inputs::one_of(NOTE_KINDS)))]
    pub kind: Option<String>,
    /// What it is about.
    #[schemars(extend("kind" = Kind::Paths))]
    pub paths: Option<Vec<String>>,
    /// Words to find it by.
    #[schemars(extend("kind" = Kind::Names))]
    pub tags: Option<Vec<String>>,
    /// The note to update, to change its title.
    pub permalink: Option<String>,
    /// `conflict` unless this is still its `updated_at`.
    pub if_updated_at: Option<String>,
}

#[derive(Debug)]
pub struct NewNote {
    pub title: String,
    pub body: String,
    pub kind: Option<String>,
    pub paths: Option<Vec<String>>,
    pub tags: Option<Vec<String>>,
    pub permalink: Option<String>,
    pub if_updated_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct WrittenNote {
    pub created: bool,
    pub note: WholeNote,
}

/// The refusal of a write whose `if_updated_at` is out of date.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NoteChanged {
    pub permalink: String,
    pub updated_at: Time,
}

impl Tool for MemoryWrite {
    const NAME: &str = "memory_write";
    const TITLE: &str = "Write a note";
    const SET: Set = Set::Board;
    const EFFECT: Effect = Effect::Write;
    const DESCRIPTION: &str = "Keep what the next agent should know; it comes with any `claim` on \
        its paths. The same title updates a note, keeping the fields that you leave out. Returns \
        the `note`.";
    const MAIN_FIELDS: &[&str] = &["note", "created"];

    type Args = MemoryWriteArgs;
    type Input = NewNote;
    type Reply = WrittenNote;
    type Refusal = NoteChanged;

    fn check(args: MemoryWriteArgs, root: Root<'_>) -> Result<NewNote, Invalid> {
        Ok(NewNote {
            tags: check_tags(args.tags)?,
            title: inputs::name("title", args.title)?,
            body: inputs::text("body", args.body, limits::BODY_BYTES)?,
            kind: args.kind,
            paths: inputs::paths(root, "paths", args.paths)?,
            permalink: inputs::optional_name("permalink", args.permalink)?,
            if_updated_at: inputs::time("if_updated_at", args.if_updated_at)?,
        })
    }

    fn text(reply: &WrittenNote) -> Vec<String> {
        let verb = if reply.created { "created" } else { "updated" };
        vec![format!("ok: {verb} {}", reply.note.note.headline())]
    }
}

fn check_tags(given: Option<Vec<String>>) -> Result<Option<Vec<String>>, Invalid> {
    let Some(entries) = inputs::list("tags", given, limits::TAGS, limits::REMARK_BYTES)? else {
        return Ok(None);
    };
    let limit = limits::TAG_CHARS;
    let mut tags = Vec::new();
    for tag in entries.iter().map(|typed| tag(typed)) {
        if !(1..=limit).contains(&tag.chars().count()) {
            let problem = format!("{} must have 1 to {limit} characters", quoted(&tag));
            return Err(Invalid::new("tags", problem));
        }
        if !tags.contains(&tag) {
            tags.push(tag);
        }
    }
    Ok(Some(tags))
}

pub struct MemoryRead;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct MemoryReadArgs {
    /// Its permalink, title or id.
    #[schemars(extend("kind" = Kind::Name))]
    pub name: String,
    /// Links to follow for `related`, 0-3. Default 0.
    pub depth: Option<i64>,
}

#[derive(Debug)]
pub struct NoteLookup {
    pub name: String,
    pub depth: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NoteReply {
    pub note: WholeNote,
    pub related: Vec<NoteDigest>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub related_truncated: bool,
}

impl Tool for MemoryRead {
    const NAME: &str = "memory_read";
    const TITLE: &str = "Read a note";
    const SET: Set = Set::Board;
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "Read a whole note that a claim or `memory_search` showed. Returns \
        the `note`, and `related` ones.";
    const MAIN_FIELDS: &[&str] = &["note", "related"];

    type Args = MemoryReadArgs;
    type Input = NoteLookup;
    type Reply = NoteReply;
    type Refusal = Empty;

    fn check(args: MemoryReadArgs, _: Root<'_>) -> Result<NoteLookup, Invalid> {
        Ok(NoteLookup {
            name: inputs::name("name", args.name)?,
            depth: inputs::number("depth", args.depth, limits::RELATED_DEPTH)?.unwrap_or(0),
        })
    }

    fn text(reply: &NoteReply) -> Vec<String> {
        let note = &reply.note.note;
        let mut lines = vec![format!("ok: {}{}", note.headline(), quotation(&note.body))];
        let related = reply.related.iter();
        lines.extend(related.map(|digest| format!("Related: {}", digest.describe())));
        lines
    }
}

pub struct MemorySearch;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct MemorySearchArgs {
    /// Words, in any language.
    pub query: Option<String>,
    /// Only those that overlap this path.
    #[schemars(extend("kind" = Kind::Path))]
    pub path: Option<String>,
    /// Only this kind.
    #[schemars(extend("kind" = inputs::one_of(NOTE_KINDS)))]
    pub kind: Option<String>,
    /// Only this tag.
    pub tag: Option<String>,
    /// Only from this time on, such as 2026-01-31T12:00:00Z.
    pub since: Option<String>,
    /// Rows, 1-50. Default 10.
    pub limit: Option<i64>,
    /// With no `query`: `next_before` of the last page.
    #[schemars(extend("unlisted" = true))]
    pub before: Option<String>,
}

#[derive(Debug)]
pub struct NoteSearch {
    pub query: Option<String>,
    pub path: Option<Resource>,
    pub kind: Option<String>,
    pub tag: Option<String>,
    pub since: Option<Timestamp>,
    pub page: Page,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FoundNotes {
    pub count: usize,
    /// Only a search with no `query` is counted, and has further pages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total: Option<usize>,
    pub truncated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_before: Option<String>,
    pub notes: Vec<FoundNote>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FoundNote {
    #[serde(flatten)]
    pub digest: NoteDigest,
    /// The best match has 100. With no `query`, every note has 0.
    pub score: u64,
}

impl Tool for MemorySearch {
    const NAME: &str = "memory_search";
    const TITLE: &str = "Search notes";
    const SET: Set = Set::Board;
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "Find what earlier agents learnt. Returns `notes` as excerpts, the \
        best match first, or the newest with no `query`; `memory_read` gives one whole.";
    const MAIN_FIELDS: &[&str] = &["notes", "truncated"];

    type Args = MemorySearchArgs;
    type Input = NoteSearch;
    type Reply = FoundNotes;
    type Refusal = Empty;

    fn check(args: MemorySearchArgs, root: Root<'_>) -> Result<NoteSearch, Invalid> {
        let limit = args.limit.unwrap_or(limits::SEARCH_DEFAULT as i64);
        let page = PageArgs {
            limit: Some(limit.min(limits::SEARCH_ROWS as i64)),
            before: args.before,
        };
        Ok(NoteSearch {
            query: inputs::optional_text("query", args.query, limits::REMARK_BYTES)?,
            path: root.read_optional("path", args.path.as_deref())?,
            kind: args.kind,
            tag: inputs::optional_name("tag", args.tag)?.as_deref().map(tag),
            since: inputs::time("since", args.since)?,
            page: page.check()?,
        })
    }

    fn text(found: &FoundNotes) -> Vec<String> {
        let mut lines = vec![heading(found.notes.len(), found.total, "note")];
        lines.extend(bullets("notes", &found.notes, 0, |note| {
            note.digest.describe()
        }));
        if found.truncated && found.next_before.is_none() {
            lines.push("More match than are listed.".to_owned());
        }
        lines.extend(more_follow(found.next_before.as_deref()));
        lines
    }
}

pub struct MemoryDelete;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct MemoryDeleteArgs {
    /// Its permalink, title or id.
    #[schemars(extend("kind" = Kind::Name))]
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DeletedNote {
    pub removed: NoteDigest,
}

impl Tool for MemoryDelete {
    const NAME: &str = "memory_delete";
    const TITLE: &str = "Delete a note";
    const SET: Set = Set::Board;
    const EFFECT: Effect = Effect::Write;
    const DESCRIPTION: &str = "Delete a note that is wrong; to correct one use `memory_write`. \
        Returns what was `removed`.";
    const MAIN_FIELDS: &[&str] = &["removed"];
    const DESTRUCTIVE: bool = true;

    type Args = MemoryDeleteArgs;
    type Input = MemoryDeleteArgs;
    type Reply = DeletedNote;
    type Refusal = LeadOnly;

    fn check(args: MemoryDeleteArgs, _: Root<'_>) -> Result<MemoryDeleteArgs, Invalid> {
        let name = inputs::name("name", args.name)?;
        Ok(MemoryDeleteArgs { name })
    }

    fn text(reply: &DeletedNote) -> Vec<String> {
        vec![format!("ok: deleted {}", reply.removed.describe())]
    }
}
