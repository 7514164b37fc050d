//! `leasehold export --markdown`: notes and decisions as files to commit.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use leasehold_board::{Decision, Note, Time};
use leasehold_protocol::text::printable;
use leasehold_protocol::{Invalid, Outcome, Status, names};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::folder::{Folder, decode, modified};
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
    settings.project = project.map(names::project).transpose()?.or(settings.project);
    let (here, name) = (settings.directory.clone(), own_name(&settings)?);
    let client = Client::brief(settings, name);
    let top = client.checkouts.select(None)?.root.clone().unwrap_or(here);
    let root = dir.unwrap_or_else(|| top.join(".leasehold"));
    let mut export = Export { root, files: BTreeSet::new(), written: 0, kept: Vec::new() };

    let digests = all_rows(&client, "memory_search", "notes").await?;
    for digest in &digests {
        let read = client.call("memory_read", json!({"name": digest["permalink"], "inbox": false})).await;
        let note: Note = match read.status() {
            Status::Ok => parse(read.get("note"))?,
            // It has been deleted meanwhile.
            Status::NotFound => continue,
            _ => return Err(read),
        };
        let is_older =
            |text: &str, at| Note::from_markdown(text, "", at).is_ok_and(|old| old.updated_at < note.updated_at);
        export.write("memory", &note.permalink, &note.to_markdown(), is_older)?;
    }
    let decisions = all_rows(&client, "decision_list", "decisions").await?;
    for row in &decisions {
        let decision: Decision = parse(row)?;
        // The board never edits a decision, so a file that reads otherwise has been edited.
        let is_same = |text: &str, at| Decision::from_markdown(text, &decision.permalink, at).as_ref() == Ok(&decision);
        export.write("decisions", &decision.permalink, &decision.to_markdown(), is_same)?;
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
        let page = client.call(tool, with(cursor, json!({"limit": 200, "inbox": false}))).await;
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
    let plain = |part: &str| part.trim_matches('.').replace(|c: char| !c.is_alphanumeric() && !"-_. ".contains(c), "-");
    let parts: Vec<String> = permalink.split('/').map(plain).filter(|part| !part.is_empty()).collect();
    parts.join("/").chars().take(200).collect()
}

impl Export {
    /// `may_replace` says whether a file that is there holds nothing new.
    fn write(
        &mut self,
        within: &str,
        permalink: &str,
        text: &str,
        may_replace: impl Fn(&str, Time) -> bool,
    ) -> Result<(), Outcome> {
        let file = format!("{within}/{}.md", file_name(permalink));
        let path = self.root.join(&file);
        let old = fs::read(&path).ok().map(|bytes| decode(&bytes).0);
        let is_first = self.files.insert(file.clone());
        let reads_the_same = |old: &str| {
            let again = |text| Note::from_markdown(text, "", Time(0)).map(|note| note.to_markdown());
            again(old) == again(text)
        };
        match old {
            Some(old) if reads_the_same(&old) => {}
            Some(old) if !is_first || !may_replace(&old, modified(&path)) => self.kept.push(file),
            _ => {
                let failed = |error| Invalid::new("DIR", format!("{} cannot be written ({error})", path.display()));
                replace(&path, text).map_err(failed)?;
                self.written += 1;
            }
        }
        Ok(())
    }

    fn report(self, notes: usize, decisions: usize, output: Output) {
        let mut folder = Folder { root: self.root.clone(), problems: Vec::new() };
        let mut others = [folder.files("memory", "md"), folder.files("decisions", "md")].concat();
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
                "{notes} notes and {decisions} decisions are in {}; {} files changed.",
                self.root.display(),
                self.written
            );
            let kept = self.kept.iter().map(|file| {
                format!("Kept {}: it has changes that the board lacks. Import it, or delete it.", printable(file))
            });
            let others = others
                .iter()
                .map(|file| format!("Kept {}: it is not on the board. Import it, or delete it.", printable(file)));
            [head].into_iter().chain(kept).chain(others).collect::<Vec<_>>().join("\n")
        });
    }
}

/// A file is whole or as it was, and a link in its place is not followed.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
    draft.write_all(text.as_bytes())?;
    Ok(draft.persist(path).map(drop)?)
}
