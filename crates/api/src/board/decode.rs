//! Checks a board tool's arguments against the limits. Users' text passes through unaltered.

use std::collections::BTreeSet;

use leasehold_core::{Resource, Timestamp};
use serde_json::Value;

use super::request::*;
use super::{TaskStatus, limits};
use crate::args::Args;
use crate::catalogue::BoardTool;
use crate::outcome::quoted;
use crate::request::{Page, page, read_path, wait_ms};
use crate::{Invalid, time};

type Checked<T> = Result<T, Invalid>;

pub(crate) fn decode(tool: BoardTool, args: &Args) -> Checked<BoardRequest> {
    let (wait_ms, note) = wait_ms(args)?;
    Ok(BoardRequest {
        action: Given(args).action(tool)?,
        wait_ms,
        note,
    })
}

/// A tag's one spelling.
pub fn tag(typed: &str) -> String {
    typed.trim().trim_start_matches('#').to_lowercase()
}

#[derive(Clone, Copy)]
struct Given<'a>(&'a Args);

impl Given<'_> {
    fn action(self, tool: BoardTool) -> Checked<BoardAction> {
        let page = || page(self.0);
        let waiting = |waiting| Ok(BoardAction::Waiting(waiting));
        Ok(BoardAction::Plain(match tool {
            BoardTool::TaskCreate => Plain::CreateTask(self.task_fields()?),
            BoardTool::TaskPull => {
                let orphan_ms = self
                    .orphan_ms()?
                    .unwrap_or(limits::ORPHAN_SECS_DEFAULT * 1_000);
                return waiting(Waiting::Pull {
                    claim: self.flag("claim"),
                    orphan_ms,
                });
            }
            BoardTool::TaskUpdate => Plain::UpdateTask(self.task_update()?),
            BoardTool::TaskList => Plain::ListTasks {
                status: self.status(),
                owner: self.word("owner")?,
                page: page()?,
            },
            BoardTool::ContractPublish => Plain::PublishContract(self.contract()?),
            BoardTool::ContractGet => Plain::GetContract(self.name("name")?),
            BoardTool::ContractList => Plain::ListContracts {
                path: self.path()?,
                kind: self.word("kind")?,
                page: page()?,
            },
            BoardTool::NoticePublish => Plain::PublishNotice(NewNotice {
                kind: self.name("kind")?,
                summary: self.text_or_empty("summary", limits::REMARK_BYTES)?,
                paths: self.paths("affected_paths")?.unwrap_or_default(),
                from: self.text("from", limits::REMARK_BYTES)?,
                to: self.text("to", limits::REMARK_BYTES)?,
                contract: self.word("contract_id")?,
            }),
            BoardTool::NoticeList => Plain::ListNotices {
                path: self.path()?,
                since: self.time("since")?,
                unread: self.flag("unread"),
                all: self.flag("all"),
                page: page()?,
            },
            BoardTool::DecisionRecord => Plain::RecordDecision(NewDecision {
                title: self.name("title")?,
                decision: self.text_or_empty("decision", limits::TEXT_BYTES)?,
                rationale: self.text_or_empty("rationale", limits::TEXT_BYTES)?,
                alternatives: self
                    .list("alternatives", limits::LINKS, limits::REMARK_BYTES)?
                    .unwrap_or_default(),
                paths: self.paths("affects_paths")?.unwrap_or_default(),
            }),
            BoardTool::DecisionList => Plain::ListDecisions {
                path: self.path()?,
                query: self.query()?,
                page: page()?,
            },
            BoardTool::MemoryWrite => Plain::WriteNote(self.note()?),
            BoardTool::MemoryRead => Plain::ReadNote {
                name: self.name("name")?,
                depth: self.number("depth", limits::RELATED_DEPTH)?.unwrap_or(0),
            },
            BoardTool::MemorySearch => Plain::SearchNotes(self.search()?),
            BoardTool::MemoryDelete => Plain::DeleteNote(self.name("name")?),
            BoardTool::MessageSend => {
                Plain::Send(self.message("text", self.name("to")?, self.flag("force"))?)
            }
            BoardTool::SendMessage => Plain::Send(self.message(
                "content",
                self.word("to")?.unwrap_or_else(|| "all".to_owned()),
                true,
            )?),
            BoardTool::MessageList => {
                return waiting(Waiting::ListMessages(MessageFilter {
                    with: self.word("with")?,
                    since: self.time("since")?,
                    unread: self.flag("unread"),
                    all: self.flag("all"),
                    page: page()?,
                }));
            }
            BoardTool::ReadMessages => {
                return waiting(Waiting::ReadMessages {
                    include_read: self.flag("include_read"),
                    limit: page()?.limit,
                });
            }
            BoardTool::Guide => {
                Plain::Guide(self.word("topic")?.unwrap_or_else(|| "overview".to_owned()))
            }
            BoardTool::EscalationList => Plain::ListEscalations {
                all: self.flag("all"),
                page: page()?,
            },
            BoardTool::EscalationAnswer => Plain::Answer {
                id: self.name("id")?,
                reply: self.text("reply", limits::MESSAGE_BYTES)?,
            },
            BoardTool::Overview => {
                return Ok(BoardAction::Overview {
                    mark_read: self.0.flag("mark_read").unwrap_or(true),
                });
            }
            BoardTool::UpdateStatus => {
                let part = |field| self.text_or_empty(field, limits::REMARK_BYTES);
                return Ok(BoardAction::UpdateStatus(StatusText {
                    task: part("task")?,
                    progress: part("progress")?,
                    blockers: part("blockers")?,
                    next_step: part("next_step")?,
                }));
            }
            BoardTool::ListProjects => return Ok(BoardAction::ListProjects),
        }))
    }

    fn task_fields(self) -> Checked<TaskFields> {
        let priority = self.0.integer("priority").map(i32::try_from).transpose();
        Ok(TaskFields {
            title: self.word("title")?,
            description: self.text("description", limits::TEXT_BYTES)?,
            priority: priority
                .map_err(|_| Invalid::new("priority", "must fit 32 bits; use a small number"))?,
            depends_on: self.list("depends_on", limits::LINKS, limits::TITLE_CHARS)?,
            paths: self.claimable_paths()?,
        })
    }

    /// A task's paths must fit one claim, or no pull could lease them.
    fn claimable_paths(self) -> Checked<Option<Vec<String>>> {
        use leasehold_core::limits::{PATTERNS_PER_CLAIM, RESOURCES_PER_CLAIM};
        let paths = self.paths("paths")?;
        let patterns = paths
            .iter()
            .flatten()
            .filter(|path| path.contains('*'))
            .count();
        if patterns > PATTERNS_PER_CLAIM
            || paths
                .as_ref()
                .is_some_and(|paths| paths.len() > RESOURCES_PER_CLAIM)
        {
            let problem = format!(
                "takes at most {RESOURCES_PER_CLAIM} paths, of which {PATTERNS_PER_CLAIM} patterns; name their directories"
            );
            return Err(Invalid::new("paths", problem));
        }
        Ok(paths)
    }

    fn task_update(self) -> Checked<TaskUpdate> {
        let update = TaskUpdate {
            id: self.name("task_id")?,
            status: self.status(),
            note: self.text("note", limits::REMARK_BYTES)?,
            force: self.flag("force"),
            fields: self.task_fields()?,
            branch: self.word("branch")?,
            commit: self.word("commit")?,
            orphan_ms: self.orphan_ms()?,
        };
        if update.status.is_none()
            && update.note.is_none()
            && update.fields == TaskFields::default()
        {
            return Err(Invalid::new(
                "status",
                "is missing; give it, a `note` or a field to change",
            ));
        }
        Ok(update)
    }

    fn contract(self) -> Checked<NewContract> {
        let shape = self.0.fields().get("shape").cloned().unwrap_or_default();
        if depth(&shape) > limits::SHAPE_DEPTH {
            return Err(Invalid::new(
                "shape",
                format!(
                    "is more than {} levels deep; flatten it",
                    limits::SHAPE_DEPTH
                ),
            ));
        }
        if shape.to_string().len() > limits::TEXT_BYTES {
            return Err(too_long("shape", limits::TEXT_BYTES));
        }
        Ok(NewContract {
            name: self.name("name")?,
            kind: self.name("kind")?,
            shape,
            consumers: self.paths("consumers")?,
            notes: self.text_or_empty("notes", limits::REMARK_BYTES)?,
            expected_version: self.number("expected_version", u32::MAX.into())?,
        })
    }

    fn note(self) -> Checked<NewNote> {
        let tags = self.list("tags", limits::TAGS, limits::REMARK_BYTES)?;
        let tags = tags.map(|tags| distinct(tags.iter().map(|typed| tag(typed)), Clone::clone));
        let is_bad = |tag: &&String| !(1..=limits::TAG_CHARS).contains(&tag.chars().count());
        if let Some(bad) = tags.iter().flatten().find(is_bad) {
            return Err(Invalid::new(
                "tags",
                format!(
                    "{} must have 1 to {} characters",
                    quoted(bad),
                    limits::TAG_CHARS
                ),
            ));
        }
        Ok(NewNote {
            title: self.name("title")?,
            body: self.text_or_empty("body", limits::BODY_BYTES)?,
            kind: self.word("kind")?,
            paths: self.paths("paths")?,
            tags,
            permalink: self.word("permalink")?,
            if_updated_at: self.time("if_updated_at")?,
        })
    }

    fn search(self) -> Checked<NoteSearch> {
        let limit = self
            .0
            .integer("limit")
            .map_or(limits::SEARCH_DEFAULT, |limit| limit.max(1).unsigned_abs());
        Ok(NoteSearch {
            query: self.query()?,
            path: self.path()?,
            kind: self.word("kind")?,
            tag: self.word("tag")?.as_deref().map(tag),
            since: self.time("since")?,
            page: Page {
                limit: limit.min(limits::SEARCH_ROWS) as usize,
                ..page(self.0)?
            },
        })
    }

    fn message(self, field: &str, name: String, may_be_new: bool) -> Checked<NewMessage> {
        let to = match name.to_ascii_lowercase().as_str() {
            "*" => Recipient::Active,
            "all" => Recipient::All,
            "human" => Recipient::Human,
            _ => Recipient::Agent { name, may_be_new },
        };
        Ok(NewMessage {
            to,
            text: self.text_or_empty(field, limits::MESSAGE_BYTES)?,
            reply_to: self.word("reply_to")?,
            paths: self.paths("paths")?.unwrap_or_default(),
        })
    }

    fn flag(self, field: &str) -> bool {
        self.0.flag(field).unwrap_or(false)
    }

    fn status(self) -> Option<TaskStatus> {
        self.0.text("status").and_then(TaskStatus::named)
    }

    fn number(self, field: &str, max: u64) -> Checked<Option<u64>> {
        let fitting = |number| u64::try_from(number).ok().filter(|number| *number <= max);
        let wrong = || Invalid::new(field, format!("must be from 0 to {max}"));
        self.0
            .integer(field)
            .map(|number| fitting(number).ok_or_else(wrong))
            .transpose()
    }

    fn orphan_ms(self) -> Checked<Option<u64>> {
        Ok(self
            .number("orphan_secs", limits::ORPHAN_SECS)?
            .map(|secs| secs * 1_000))
    }

    fn query(self) -> Checked<Option<String>> {
        self.text("query", limits::REMARK_BYTES)
    }

    fn text(self, field: &str, bytes_max: usize) -> Checked<Option<String>> {
        match self.0.text(field) {
            Some(text) if text.len() > bytes_max => Err(too_long(field, bytes_max)),
            text => Ok(text.map(str::to_owned)),
        }
    }

    fn text_or_empty(self, field: &str, bytes_max: usize) -> Checked<String> {
        Ok(self.text(field, bytes_max)?.unwrap_or_default())
    }

    /// A title, a name or an id: short, and trimmed.
    fn word(self, field: &str) -> Checked<Option<String>> {
        match self
            .0
            .text(field)
            .map(str::trim)
            .filter(|word| !word.is_empty())
        {
            Some(word) if word.chars().nth(limits::TITLE_CHARS).is_some() => Err(Invalid::new(
                field,
                format!(
                    "is longer than {} characters; shorten it",
                    limits::TITLE_CHARS
                ),
            )),
            word => Ok(word.map(str::to_owned)),
        }
    }

    fn name(self, field: &str) -> Checked<String> {
        self.word(field)?
            .ok_or_else(|| Invalid::new(field, "is blank; give one"))
    }

    fn time(self, field: &str) -> Checked<Option<Timestamp>> {
        let wrong = |typed| {
            Invalid::new(
                field,
                format!(
                    "{} is not a time such as 2026-01-31T12:00:00Z",
                    quoted(typed)
                ),
            )
        };
        self.0
            .text(field)
            .map(|typed| time::parse(typed.trim()).ok_or_else(|| wrong(typed)))
            .transpose()
    }

    /// Blank entries are skipped. A list of nothing else counts as left out, but `[]` does not.
    fn list(
        self,
        field: &str,
        entries_max: usize,
        bytes_max: usize,
    ) -> Checked<Option<Vec<String>>> {
        let Some(given) = self.0.list(field).map(Vec::from_iter) else {
            return Ok(None);
        };
        let kept: Vec<String> = given
            .iter()
            .filter(|entry| !entry.trim().is_empty())
            .map(|&entry| entry.into())
            .collect();
        if kept.len() > entries_max || kept.iter().any(|entry| entry.len() > bytes_max) {
            return Err(Invalid::new(
                field,
                format!("takes at most {entries_max} entries of {bytes_max} bytes"),
            ));
        }
        Ok(Some(kept).filter(|kept| !kept.is_empty() || given.is_empty()))
    }

    fn path(self) -> Checked<Option<Resource>> {
        self.0
            .text("path")
            .map(|typed| read_path(self.0, "path", typed))
            .transpose()
    }

    fn paths(self, field: &str) -> Checked<Option<Vec<String>>> {
        let Some(typed) = self.list(field, usize::MAX, usize::MAX)? else {
            return Ok(None);
        };
        let read: Vec<Resource> = typed
            .iter()
            .map(|typed| read_path(self.0, field, typed))
            .collect::<Checked<_>>()?;
        let paths = distinct(read.into_iter(), |path| path.key().to_owned());
        if paths.iter().map(|path| path.as_str().len()).sum::<usize>() > limits::PATHS_BYTES {
            let problem = format!(
                "has more than {} bytes of paths; name their directories",
                limits::PATHS_BYTES
            );
            return Err(Invalid::new(field, problem));
        }
        Ok(Some(paths.iter().map(Resource::to_string).collect()))
    }
}

fn too_long(field: &str, bytes_max: usize) -> Invalid {
    Invalid::new(
        field,
        format!("is longer than {bytes_max} bytes; shorten it, or put it in a file and name that"),
    )
}

fn distinct<T>(items: impl Iterator<Item = T>, key: impl Fn(&T) -> String) -> Vec<T> {
    let mut seen = BTreeSet::new();
    items.filter(|item| seen.insert(key(item))).collect()
}

/// The levels of lists and objects in a value.
pub fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
