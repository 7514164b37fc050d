//! Writes a project to an export file.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use leasehold_api::outcome::Cause;
use leasehold_api::text::counted;
use leasehold_api::wire::{Backup, BackupRow, ExportPage};
use leasehold_api::{Invalid, Outcome};
use serde::Serialize;
use tempfile::NamedTempFile;

use super::{Checksum, End, Header, LAYOUT, Target};
use crate::output::Output;
use crate::terminal;

/// A row's key lies within this many of its first cells.
const KEY_CELLS: usize = 4;

#[derive(Serialize)]
struct Exported<'a> {
    project: &'a str,
    rows: u64,
    frozen: bool,
}

pub async fn export(
    target: &Target,
    file: &Path,
    moving: bool,
    output: Output,
) -> Result<i32, Outcome> {
    if file == "-" {
        let lines = Lines::new(io::stdout(), file);
        after_freeze(target, moving, write_project(target, moving, lines)).await?;
        return Ok(0);
    }
    let draft = Draft::of(file)?;
    let write = async {
        let rows = write_project(target, moving, draft.lines()).await?;
        draft.publish()?;
        Ok(rows)
    };
    let rows = after_freeze(target, moving, write).await?;

    let exported = Exported {
        project: &target.project,
        rows,
        frozen: moving,
    };
    output.success(&exported, || {
        let rows = counted(rows, "row");
        let project = target.name();
        let mut prose = format!("Exported {rows} of {project} to {}.", file.display());
        if moving {
            prose += " The project here is frozen; import the file on its new server.";
        }
        prose
    });
    Ok(0)
}

/// Freezes a project that is moving before `write` starts. A failure leaves it frozen, since an
/// earlier export may have been imported already.
async fn after_freeze(
    target: &Target,
    moving: bool,
    write: impl Future<Output = Result<u64, Outcome>>,
) -> Result<u64, Outcome> {
    if !moving {
        return write.await;
    }
    target.send(Backup::Freeze {}).await?;
    write.await.map_err(|failure| {
        let message = format!(
            "{}. The project is now frozen: export it again, or run `leasehold export --thaw`.",
            failure.bare_message()
        );
        failure.replace(&Cause {
            message: Some(message),
            ..Cause::default()
        })
    })
}

/// Returns the number of rows.
async fn write_project(
    target: &Target,
    moving: bool,
    mut lines: Lines<'_, impl Write>,
) -> Result<u64, Outcome> {
    let header = |format| Header {
        layout: LAYOUT,
        format,
        project: Some(target.project.clone()),
        moving,
        has_checksum: true,
    };
    let rows = write_rows(target, moving, &mut lines, header).await?;
    lines.finish(rows)?;
    Ok(rows)
}

/// Writes a line that is made from the rows' format, and then the rows. Returns their number.
pub(super) async fn write_rows<H: Serialize>(
    target: &Target,
    live: bool,
    lines: &mut Lines<'_, impl Write>,
    header: impl FnOnce(u64) -> H,
) -> Result<u64, Outcome> {
    let page_after = async |after, resume| {
        target
            .send(Backup::Export {
                live,
                after,
                resume,
            })
            .await?
            .reply::<ExportPage>()
    };
    terminal::begin_progress("Saving");
    let mut page = page_after(None, Some(String::new())).await?;
    lines.write(&header(page.format))?;
    let mut rows = 0;
    while let Some(last) = page.rows.last() {
        terminal::count_rows(page.rows.len());
        for row in &page.rows {
            lines.write(row)?;
            rows += 1;
        }
        page = page_after(Some(key_of(last)), page.next).await?;
    }
    Ok(rows)
}

/// It has mode 600, and takes its file's place only when whole, so a failure spoils no earlier file.
pub(super) struct Draft<'a> {
    temporary: NamedTempFile,
    file: &'a Path,
}

impl<'a> Draft<'a> {
    pub fn of(file: &'a Path) -> Result<Self, Invalid> {
        let folder = file
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty());
        let temporary = NamedTempFile::new_in(folder.unwrap_or(Path::new(".")));
        Ok(Self {
            temporary: temporary.map_err(|error| unwritable(file, error))?,
            file,
        })
    }

    pub fn lines(&self) -> Lines<'a, &File> {
        Lines::new(self.temporary.as_file(), self.file)
    }

    pub fn publish(self) -> Result<(), Invalid> {
        let failed = |error| unwritable(self.file, error);
        self.temporary.as_file().sync_all().map_err(failed)?;
        self.temporary
            .persist(self.file)
            .map_err(|failure| failed(failure.error))?;
        Ok(())
    }
}

/// As much of a row as a server of release 0.1 needs to find its place. The last cell is no key.
fn key_of((table, cells): &BackupRow) -> BackupRow {
    let length = cells.len().saturating_sub(1).min(KEY_CELLS);
    (table.clone(), cells[..length].to_vec())
}

/// Writes JSON lines, and names the file when that fails.
pub(super) struct Lines<'a, W: Write> {
    writer: BufWriter<W>,
    file: &'a Path,
    checksum: Checksum,
}

impl<'a, W: Write> Lines<'a, W> {
    fn new(writer: W, file: &'a Path) -> Self {
        Self {
            writer: BufWriter::new(writer),
            file,
            checksum: Checksum::default(),
        }
    }

    pub fn write(&mut self, line: &impl Serialize) -> Result<(), Invalid> {
        let failed = |error| unwritable(self.file, error);
        let line = serde_json::to_string(line).map_err(|error| failed(error.into()))?;
        self.checksum.add(&line);
        writeln!(self.writer, "{line}").map_err(failed)
    }

    /// Writes the last line.
    pub fn finish(mut self, rows: u64) -> Result<(), Invalid> {
        let sha256 = Some(std::mem::take(&mut self.checksum).finish());
        self.write(&End { rows, sha256 })?;
        self.writer
            .flush()
            .map_err(|error| unwritable(self.file, error))
    }
}

fn unwritable(file: &Path, error: io::Error) -> Invalid {
    let problem = format!("{} cannot be written ({error})", file.display());
    Invalid::new("FILE", problem)
}
