//! `leasehold export --markdown`: notes and decisions as files to commit.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use leasehold_api::board::{
    Decision, DecisionList, DecisionListArgs, DecisionPage, FoundNotes, MemoryNote, MemoryRead,
    MemoryReadArgs, MemorySearch, MemorySearchArgs, NoteReply, Time,
};
use leasehold_api::lists::PageArgs;
use leasehold_api::text::{counted, printable};
use leasehold_api::{Invalid, Outcome, Status, limits, names};
use leasehold_board::markdown::{Markdown, derived_id};
use leasehold_client::Client;
use leasehold_client::server::unavailable;
use leasehold_client::settings::Settings;
use leasehold_protect::tracker;
use serde::Serialize;

use super::folder::{Folder, decode, without_links};
use crate::call::{own_name, quietly};
use crate::output::Output;

const PAGE_ROWS: i64 = limits::PAGE_ROWS as i64;

#[derive(Serialize)]
struct Exported {
    folder: String,
    notes: usize,
    decisions: usize,
    written: usize,
    kept: Vec<String>,
    not_on_board: Vec<String>,
}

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
    let here = settings.directory.clone();
    let name = own_name(&settings)?;
    let client = Client::brief(settings, name, tracker());
    let top = client.checkouts.select(None)?.root.clone().unwrap_or(here);
    let root = dir.unwrap_or_else(|| top.join(".leasehold"));
    let mut export = Export {
        root,
        files: BTreeSet::new(),
        written: 0,
        kept: Vec::new(),
    };

    let permalinks = all_permalinks(&client).await?;
    for permalink in &permalinks {
        let args = MemoryReadArgs {
            name: permalink.clone(),
            depth: None,
        };
        let read = quietly::<MemoryRead>(&client, &args).await;
        if read.status() == Status::NotFound {
            // It has been deleted meanwhile.
            continue;
        }
        let note = read.reply::<NoteReply>()?.note.note;
        export.write("memory", &note.permalink, &note.to_markdown())?;
    }
    let decisions = all_decisions(&client).await?;
    for decision in &decisions {
        export.write("decisions", &decision.permalink, &decision.to_markdown())?;
    }
    let exported = export.finish(permalinks.len(), decisions.len());
    output.success(&exported, || exported.prose());
    Ok(0)
}

async fn all_permalinks(client: &Client) -> Result<Vec<String>, Outcome> {
    let mut permalinks = Vec::new();
    let mut args = MemorySearchArgs {
        limit: Some(PAGE_ROWS),
        ..MemorySearchArgs::default()
    };
    loop {
        let page: FoundNotes = quietly::<MemorySearch>(client, &args).await.reply()?;
        permalinks.extend(page.notes.into_iter().map(|note| note.digest.permalink));
        args.before = page.next_before;
        if args.before.is_none() {
            return Ok(permalinks);
        }
    }
}

async fn all_decisions(client: &Client) -> Result<Vec<Decision>, Outcome> {
    let mut decisions = Vec::new();
    let mut args = DecisionListArgs {
        page: PageArgs {
            limit: Some(PAGE_ROWS),
            before: None,
        },
        ..DecisionListArgs::default()
    };
    loop {
        let page: DecisionPage = quietly::<DecisionList>(client, &args).await.reply()?;
        decisions.extend(page.decisions);
        args.page.before = page.paging.next_before;
        if args.page.before.is_none() {
            return Ok(decisions);
        }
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
fn meaning(text: &str, permalink: &str) -> Option<MemoryNote> {
    MemoryNote::from_markdown(text, permalink, Time(0)).ok()
}

/// A line for the front matter, by which a later export tells that nobody has edited the file.
fn seal(note: &MemoryNote) -> String {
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
        if let Ok(bytes) = fs::read(&path) {
            let old_text = decode(&bytes).0;
            let Some(old) = meaning(&old_text, permalink) else {
                self.kept.push(file);
                return Ok(());
            };
            let is_sealed = old_text.contains(&seal(&old));
            if is_sealed && old == new {
                return Ok(());
            }
            if !is_first || !is_superseded(old, is_sealed, &new) {
                self.kept.push(file);
                return Ok(());
            }
        }
        replace(&path, text).map_err(failed)?;
        self.written += 1;
        Ok(())
    }

    fn finish(self, notes: usize, decisions: usize) -> Exported {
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
        Exported {
            folder: self.root.display().to_string(),
            notes,
            decisions,
            written: self.written,
            kept: self.kept,
            not_on_board: others,
        }
    }
}

impl Exported {
    fn prose(&self) -> String {
        let mut lines = vec![format!(
            "{} and {} are in {}; {} changed.",
            counted(self.notes as u64, "note"),
            counted(self.decisions as u64, "decision"),
            self.folder,
            counted(self.written as u64, "file")
        )];
        for file in &self.kept {
            lines.push(format!(
                "Kept {}: it has been edited. Import it, if it is a note, or delete it.",
                printable(file)
            ));
        }
        for file in &self.not_on_board {
            lines.push(format!(
                "Kept {}: it is not on the board. Import it, or delete it.",
                printable(file)
            ));
        }
        lines.join("\n")
    }
}

/// Whether the board has everything that the file says, so that replacing it loses nothing.
fn is_superseded(in_file: MemoryNote, is_sealed: bool, on_board: &MemoryNote) -> bool {
    if in_file.updated_at > on_board.updated_at {
        return false;
    }
    // An import moves the times of a note that was edited by hand, so they are not compared.
    let retimed = MemoryNote {
        created_at: on_board.created_at,
        updated_at: on_board.updated_at,
        ..in_file
    };
    is_sealed || retimed == *on_board
}

/// A file is whole, or as it was.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
    draft.write_all(text.as_bytes())?;
    draft.persist(path)?;
    Ok(())
}
