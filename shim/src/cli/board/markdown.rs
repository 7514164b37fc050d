//! `leasehold export --markdown`: notes and decisions as files to commit.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use leasehold_api::text::{counted, printable};
use leasehold_api::{Invalid, Outcome, Status, names};
use leasehold_board::markdown::derived_id;
use leasehold_board::{Decision, Note, Time};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::folder::{Folder, decode, without_links};
use crate::cli::output::Output;
use crate::cli::{own_name, with};
use crate::client::Client;
use crate::server::unavailable;
use crate::settings::Settings;

struct Export {
    root: PathBuf,
    /// Each file of the board's, relative to the root.
    files: BTreeSet<String>,
    written: usize,
    /// Files with changes that the board lacks.
    kept: Vec<String>,
}

pub async fn export(
    mut settings: Settings,
    project: Option<&str>,
    dir: Option<PathBuf>,
    output: Output,
) -> Result<i32, Outcome> {
    settings.project = project
        .map(names::project)
        .transpose()?
        .or(settings.project);
    let (here, name) = (settings.directory.clone(), own_name(&settings)?);
    let client = Client::brief(settings, name);
    let top = client.checkouts.select(None)?.root.clone().unwrap_or(here);
    let root = dir.unwrap_or_else(|| top.join(".leasehold"));
    let mut export = Export {
        root,
        files: BTreeSet::new(),
        written: 0,
        kept: Vec::new(),
    };

    let digests = all_rows(&client, "memory_search", "notes").await?;
    for digest in &digests {
        let read = client
            .call(
                "memory_read",
                json!({"name": digest["permalink"], "inbox": false}),
            )
            .await;
        let note: Note = match read.status() {
            Status::Ok => parse(read.get("note"))?,
            // It has been deleted meanwhile.
            Status::NotFound => continue,
            _ => return Err(read),
        };
        export.write("memory", &note.permalink, &note.to_markdown())?;
    }
    let decisions = all_rows(&client, "decision_list", "decisions").await?;
    for row in &decisions {
        let decision: Decision = parse(row)?;
        export.write("decisions", &decision.permalink, &decision.to_markdown())?;
    }
    export.report(digests.len(), decisions.len(), output);
    Ok(0)
}

fn parse<T: DeserializeOwned>(row: &Value) -> Result<T, Outcome> {
    T::deserialize(row).map_err(unavailable)
}

async fn all_rows(client: &Client, tool: &str, field: &str) -> Result<Vec<Value>, Outcome> {
    let (mut rows, mut cursor) = (Vec::new(), json!({}));
    loop {
        let page = client
            .call(tool, with(cursor, json!({"limit": 200, "inbox": false})))
            .await;
        if page.status() != Status::Ok {
            return Err(page);
        }
        rows.extend(page.get(field).as_array().into_iter().flatten().cloned());
        if page.get("next_before").is_null() {
            return Ok(rows);
        }
        cursor = json!({"before": page.get("next_before")});
    }
}

/// An imported permalink can be any text, and must not lead out of the folder.
fn file_name(permalink: &str) -> String {
    let plain = |part: &str| {
        part.trim_matches('.')
            .replace(|c: char| !c.is_alphanumeric() && !"-_. ".contains(c), "-")
    };
    let parts: Vec<String> = permalink
        .split('/')
        .map(plain)
        .filter(|part| !part.is_empty())
        .collect();
    parts.join("/").chars().take(200).collect()
}

/// What a file says, whatever its line ends and quoting.
fn meaning(text: &str, permalink: &str) -> Option<Note> {
    Note::from_markdown(text, permalink, Time(0)).ok()
}

/// A line for the front matter, by which a later export tells that nobody has edited the file.
fn seal(note: &Note) -> String {
    format!("exported: {}", derived_id(&note.to_markdown()))
}

impl Export {
    fn write(&mut self, within: &str, permalink: &str, text: &str) -> Result<(), Outcome> {
        let file = format!("{within}/{}.md", file_name(permalink));
        let failed = |error| Invalid::new("DIR", format!("{file} cannot be written ({error})"));
        let path = without_links(&self.root, &file).map_err(failed)?;
        let is_first = self.files.insert(file.clone());
        let new = meaning(text, permalink)
            .ok_or_else(|| unavailable(format!("{file} would not read back")))?;
        let text = &text.replacen("---\n", &format!("---\n{}\n", seal(&new)), 1);
        let old = fs::read(&path)
            .ok()
            .map(|bytes| decode(&bytes).0)
            .map(|text| {
                let note = meaning(&text, permalink);
                (
                    note.as_ref().is_some_and(|note| text.contains(&seal(note))),
                    note,
                )
            });
        // An import moves the time of a note that was edited by hand.
        let is_known = |is_sealed: bool, old: &Note| {
            old.updated_at <= new.updated_at
                && (is_sealed
                    || Note {
                        created_at: new.created_at,
                        updated_at: new.updated_at,
                        ..old.clone()
                    } == new)
        };
        match old {
            Some((true, Some(old))) if old == new => {}
            Some((is_sealed, old))
                if !is_first || !old.as_ref().is_some_and(|old| is_known(is_sealed, old)) =>
            {
                self.kept.push(file)
            }
            _ => {
                replace(&path, text).map_err(failed)?;
                self.written += 1;
            }
        }
        Ok(())
    }

    fn report(self, notes: usize, decisions: usize, output: Output) {
        let mut folder = Folder {
            root: self.root.clone(),
            problems: Vec::new(),
        };
        let mut others = [
            folder.files("memory", "md"),
            folder.files("decisions", "md"),
        ]
        .concat();
        others.retain(|file| !self.files.contains(file));
        let result = Outcome::ok()
            .with("folder", self.root.to_string_lossy())
            .with("notes", notes)
            .with("decisions", decisions)
            .with("written", self.written)
            .with("kept", self.kept.clone())
            .with("not_on_board", others.clone());
        output.show(&result, || {
            let head = format!(
                "{} and {} are in {}; {} changed.",
                counted(notes as u64, "note"),
                counted(decisions as u64, "decision"),
                self.root.display(),
                counted(self.written as u64, "file")
            );
            let kept = self.kept.iter().map(|file| {
                format!(
                    "Kept {}: it has been edited. Import it, if it is a note, or delete it.",
                    printable(file)
                )
            });
            let others = others.iter().map(|file| {
                format!(
                    "Kept {}: it is not on the board. Import it, or delete it.",
                    printable(file)
                )
            });
            [head]
                .into_iter()
                .chain(kept)
                .chain(others)
                .collect::<Vec<_>>()
                .join("\n")
        });
    }
}

/// A file is whole, or as it was.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
    draft.write_all(text.as_bytes())?;
    Ok(draft.persist(path).map(drop)?)
}
