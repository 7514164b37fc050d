//! Notes and decisions as Markdown files with front matter, in the layout that Tirith commits.

use std::collections::BTreeMap;

use leasehold_api::board::{Decision, MemoryNote, Time, tag};
use leasehold_api::text::quoted;
use leasehold_api::time;

use crate::fields::id_from;

const RATIONALE: &str = "## Rationale";
const ALTERNATIVES: &str = "## Alternatives";

/// An id for a record that came without one, the same on every import.
pub fn derived_id(seed: &str) -> String {
    id_from(seed)
}

/// A record that can be kept as a Markdown file.
pub trait Markdown: Sized {
    fn to_markdown(&self) -> String;

    /// `permalink` is the file's path without `.md`. The error says what is wrong.
    fn from_markdown(text: &str, permalink: &str, modified: Time) -> Result<Self, String>;
}

impl Markdown for MemoryNote {
    fn to_markdown(&self) -> String {
        let line = |key: &str, value: &str| format!("{key}: {}\n", scalar(value));
        let list = |key: &str, items: &[String]| match items {
            [] => format!("{key}: []\n"),
            _ => format!(
                "{key}:\n{}",
                items
                    .iter()
                    .map(|item| format!("- {}\n", scalar(item)))
                    .collect::<String>()
            ),
        };
        let front = [
            line("id", &self.id),
            line("permalink", &self.permalink),
            line("title", &self.title),
            line("kind", &self.kind),
            list("tags", &self.tags),
            list("paths", &self.paths),
            line("author", &self.author),
            line("updated_by", &self.updated_by),
            format!(
                "created_at: {}\nupdated_at: {}\n",
                self.created_at, self.updated_at
            ),
        ];
        format!("---\n{}---\n\n{}\n", front.concat(), self.body)
    }

    fn from_markdown(text: &str, permalink: &str, modified: Time) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}').trim_start();
        let text = if text.starts_with("---\r\n") {
            text.replace("\r\n", "\n")
        } else {
            text.to_owned()
        };
        let mut lines = text.split_inclusive('\n').peekable();
        let has_front_matter = lines.next_if(|line| line.trim_end() == "---").is_some();
        let fields = if has_front_matter {
            front_matter(&mut lines)?
        } else {
            BTreeMap::new()
        };
        let rest: String = lines.collect();
        let body = rest.strip_prefix('\n').unwrap_or(&rest);
        if fields.is_empty() && body.trim().is_empty() {
            return Err("it is empty".to_owned());
        }

        let list = |key: &str| fields.get(key).cloned().unwrap_or_default();
        let one = |key: &str| Some(list(key).join(", ")).filter(|value| !value.is_empty());
        let at = |key: &str| {
            one(key)
                .map(|text| {
                    time::parse(&text)
                        .map(Time)
                        .ok_or(format!("its `{key}` is not an RFC 3339 time"))
                })
                .transpose()
        };
        let heading = body.lines().next().and_then(|line| line.strip_prefix("# "));
        let author = one("author").unwrap_or_else(|| "unknown".to_owned());
        let updated_at = at("updated_at")?.unwrap_or(modified);
        Ok(Self {
            id: one("id").unwrap_or_else(|| id_from(permalink)),
            permalink: one("permalink").unwrap_or_else(|| permalink.to_owned()),
            title: one("title").unwrap_or_else(|| heading.unwrap_or(permalink).trim().to_owned()),
            kind: one("kind").map_or_else(|| "note".to_owned(), |kind| kind.to_lowercase()),
            body: body.strip_suffix('\n').unwrap_or(body).to_owned(),
            paths: list("paths"),
            tags: list("tags")
                .iter()
                .map(|typed| tag(typed))
                .filter(|tag| !tag.is_empty())
                .collect(),
            updated_by: one("updated_by").unwrap_or_else(|| author.clone()),
            author,
            created_at: at("created_at")?.unwrap_or(updated_at),
            updated_at,
            file_updated_at: None,
        })
    }
}

/// Reads up to the closing `---`. A plain value is a list of one.
fn front_matter<'a>(
    lines: &mut impl Iterator<Item = &'a str>,
) -> Result<BTreeMap<String, Vec<String>>, String> {
    let mut fields = BTreeMap::<String, Vec<String>>::new();
    let mut key = String::new();
    for line in lines.map(str::trim) {
        if line == "---" {
            return Ok(fields);
        }
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        if let Some(item) = line.strip_prefix("- ") {
            fields
                .entry(key.clone())
                .or_default()
                .push(unquoted(item.trim()));
        } else if let Some((name, value)) = line.split_once(':') {
            key = name.trim().to_lowercase();
            fields.insert(key.clone(), values(&key, value.trim()));
        } else {
            let line = quoted(line);
            return Err(format!(
                "its front matter has the line {line}, which is no `key: value`"
            ));
        }
    }
    Err("its front matter has no closing `---`".to_owned())
}

/// What follows a key on its own line. Only `tags` and `paths` are lists, so a title may be in
/// brackets.
fn values(key: &str, text: &str) -> Vec<String> {
    let in_brackets = text
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    let mut values: Vec<String> = match (key, in_brackets) {
        ("tags" | "paths", Some(items)) => serde_json::from_str(text)
            .unwrap_or_else(|_| items.split(',').map(|item| unquoted(item.trim())).collect()),
        _ => vec![unquoted(text)],
    };
    values.retain(|value| !value.is_empty());
    values
}

/// Quotes a value, unless YAML would read it back as the same text without.
fn scalar(value: &str) -> String {
    let is_plain = value.starts_with(|c: char| c.is_alphanumeric())
        && value.trim_end() == value
        && value
            .chars()
            .all(|c| c.is_alphanumeric() || " -_./".contains(c));
    if is_plain {
        value.to_owned()
    } else {
        serde_json::Value::from(value).to_string()
    }
}

fn unquoted(value: &str) -> String {
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    match (inside('"'), inside('\'')) {
        (Some(inner), _) => serde_json::from_str(value)
            .unwrap_or_else(|_| inner.replace("\\\"", "\"").replace("\\\\", "\\")),
        (_, Some(inner)) => inner.replace("''", "'"),
        _ => value.to_owned(),
    }
}

fn is_section(line: &str) -> bool {
    matches!(
        line.trim_start_matches('\\').trim_end(),
        RATIONALE | ALTERNATIVES
    )
}

impl Markdown for Decision {
    /// A line of the text that looks like a section's heading gets a backslash, and an
    /// alternative's further lines are indented, so that it all reads back.
    fn to_markdown(&self) -> String {
        let escaped = |text: &str| {
            text.split_inclusive('\n')
                .map(|line| {
                    if is_section(line) {
                        format!("\\{line}")
                    } else {
                        line.to_owned()
                    }
                })
                .collect::<String>()
        };
        let mut body = escaped(&self.decision);
        if !self.rationale.is_empty() {
            body += &format!("\n\n{RATIONALE}\n\n{}", escaped(&self.rationale));
        }
        if !self.alternatives.is_empty() {
            body += &format!("\n\n{ALTERNATIVES}\n");
            body.extend(
                self.alternatives
                    .iter()
                    .map(|text| format!("\n- {}", text.replace('\n', "\n  "))),
            );
        }
        let note = MemoryNote {
            id: self.id.clone(),
            permalink: self.permalink.clone(),
            title: self.title.clone(),
            kind: "decision".to_owned(),
            body,
            paths: self.affects_paths.clone(),
            tags: Vec::new(),
            author: self.recorded_by.clone(),
            updated_by: self.recorded_by.clone(),
            created_at: self.recorded_at,
            updated_at: self.recorded_at,
            file_updated_at: None,
        };
        note.to_markdown()
    }

    fn from_markdown(text: &str, permalink: &str, modified: Time) -> Result<Self, String> {
        let note = MemoryNote::from_markdown(text, permalink, modified)?;
        let [mut decision, mut rationale, mut listed] = [const { String::new() }; 3];
        let mut section = &mut decision;
        for line in note.body.split_inclusive('\n') {
            let heading = line.trim_end();
            if matches!(heading, RATIONALE | ALTERNATIVES) {
                section.truncate(
                    section
                        .strip_suffix("\n\n")
                        .or(section.strip_suffix('\n'))
                        .unwrap_or(section)
                        .len(),
                );
                section = if heading == RATIONALE {
                    &mut rationale
                } else {
                    &mut listed
                };
            } else {
                match line.strip_prefix('\\') {
                    Some(unescaped) if is_section(line) => *section += unescaped,
                    _ => *section += line,
                }
            }
        }
        let mut alternatives: Vec<String> = Vec::new();
        for line in listed.split('\n') {
            match (line.strip_prefix("- "), alternatives.last_mut()) {
                _ if line.is_empty() => {}
                (None, Some(last)) => last.extend(["\n", line.strip_prefix("  ").unwrap_or(line)]),
                (item, _) => alternatives.push(item.unwrap_or(line).to_owned()),
            }
        }
        Ok(Self {
            id: note.id,
            permalink: note.permalink,
            title: note.title,
            decision,
            rationale: rationale
                .strip_prefix('\n')
                .unwrap_or(&rationale)
                .to_owned(),
            alternatives,
            affects_paths: note.paths,
            recorded_by: note.author,
            recorded_at: note.created_at,
        })
    }
}
