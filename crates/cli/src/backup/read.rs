//! Loads an export file into a project.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use leasehold_api::text::{counted, printable};
use leasehold_api::wire::{Backup, Imported};
use leasehold_api::{Invalid, Outcome, limits};
use leasehold_client::settings::Settings;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{End, Header, LAYOUT, Target};
use crate::output::Output;

/// What the command adds to the server's reply.
#[derive(Serialize)]
struct Destination<'a> {
    project: &'a str,
}

pub async fn import(
    settings: &Settings,
    project: Option<&str>,
    file: &Path,
    output: Output,
) -> Result<i32, Outcome> {
    let mut lines = Lines::open(file)?;
    let Some(header) = lines.header() else {
        return Err(bad_file(file, "is not an export that this version reads"));
    };
    let target = Target::new(settings, project.or(header.project.as_deref())).await?;
    let format = header.format;
    target.send(Backup::Begin { format }).await?;
    let rows = send_rows(&target, &mut lines).await?;
    let finished = target.send(Backup::Finish {}).await?;
    let imported: Imported = finished.reply()?;
    let project = &target.project;
    output.show(&finished.replace(&Destination { project }), || {
        format!(
            "Imported {} into {}, with {}.",
            counted(rows, "row"),
            printable(project),
            counted(imported.leases as u64, "live lease")
        )
    });
    Ok(0)
}

/// Returns the number of rows, once the file's last line has confirmed it.
async fn send_rows(target: &Target, lines: &mut Lines<'_>) -> Result<u64, Outcome> {
    let file = lines.file;
    let mut page = Vec::new();
    let mut page_bytes = 0;
    let mut rows = 0;
    let last = loop {
        let line = lines.read()?;
        if line.json.is_object() {
            break line.json;
        }
        if page_bytes + line.bytes > limits::REQUEST_BYTES / 2 {
            target.send(Backup::Rows(std::mem::take(&mut page))).await?;
            page_bytes = 0;
        }
        let row = serde_json::from_value(line.json);
        page.push(row.map_err(|_| bad_file(file, "holds a line that is no row"))?);
        page_bytes += line.bytes;
        rows += 1;
    };
    target.send(Backup::Rows(page)).await?;
    match End::deserialize(last) {
        Ok(end) if end.rows == rows => Ok(rows),
        _ => Err(bad_file(
            file,
            "has lost or gained rows; import a whole copy",
        )),
    }
}

struct Lines<'a> {
    file: &'a Path,
    lines: io::Lines<Box<dyn BufRead>>,
    /// The number of the last line that was read.
    number: u64,
}

struct Line {
    json: Value,
    bytes: usize,
}

impl<'a> Lines<'a> {
    fn open(file: &'a Path) -> Result<Self, Outcome> {
        let reader: Box<dyn BufRead> = if file == "-" {
            Box::new(io::stdin().lock())
        } else {
            let unreadable = |error| bad_file(file, &format!("cannot be read ({error})"));
            Box::new(BufReader::new(File::open(file).map_err(unreadable)?))
        };
        Ok(Self {
            file,
            lines: reader.lines(),
            number: 0,
        })
    }

    fn header(&mut self) -> Option<Header> {
        let header = Header::deserialize(self.read().ok()?.json).ok()?;
        (header.layout == LAYOUT).then_some(header)
    }

    /// The next line that is not blank. A whole file has one for as long as it is read.
    fn read(&mut self) -> Result<Line, Outcome> {
        for text in self.lines.by_ref() {
            self.number += 1;
            let damaged = || bad_file(self.file, &format!("is damaged at line {}", self.number));
            let text = text.map_err(|_| damaged())?;
            if !text.trim().is_empty() {
                let json = serde_json::from_str(text.trim_start_matches('\u{feff}'));
                return Ok(Line {
                    json: json.map_err(|_| damaged())?,
                    bytes: text.len(),
                });
            }
        }
        Err(bad_file(self.file, "is cut short; import a whole copy"))
    }
}

fn bad_file(file: &Path, problem: &str) -> Outcome {
    Invalid::new("FILE", format!("{} {problem}", file.display())).into()
}
