//! `leasehold export` and `import`. The file has a JSON line for its header, each row and its end,
//! so that neither side holds a project in memory and a file that was cut short is noticed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::Path;

use leasehold_api::text::{Row, counted, printable};
use leasehold_api::wire::{Backup, BackupRow, ClientFrame, ServerFrame};
use leasehold_api::{Invalid, Outcome, Status, limits, names};
use serde_json::{Value, json};

use super::admin::admin_address;
use super::output::Output;
use crate::link::{Fault, Http, encode};
use crate::server::unavailable;
use crate::settings::Settings;

/// The version of the file's own layout.
const LAYOUT: u64 = 1;

pub struct Target {
    http: Http,
    pub project: String,
}

impl Target {
    pub async fn new(settings: &Settings, project: Option<&str>) -> Result<Self, Outcome> {
        let (address, here) = admin_address(settings).await?;
        let project = project.map_or(Ok(here), names::project)?;
        Ok(Self {
            http: Http::new(&address, &project, None).map_err(Fault::into_outcome)?,
            project,
        })
    }

    pub async fn send(&self, step: Backup) -> Result<Outcome, Outcome> {
        match self
            .http
            .post(&encode(&ClientFrame::Backup { id: 0, step }))
            .await
            .map_err(Fault::into_outcome)?
        {
            ServerFrame::Result { result, .. } if result.status() == Status::Ok => Ok(result),
            ServerFrame::Result { result, .. } => Err(result),
            _ => Err(unavailable(
                "the server could not store that step; run the command again",
            )),
        }
    }
}

pub async fn thaw(
    settings: &Settings,
    project: Option<&str>,
    output: Output,
) -> Result<i32, Outcome> {
    let thawed = Target::new(settings, project)
        .await?
        .send(Backup::Thaw {})
        .await?;
    output.show(&thawed, || "The project takes calls again.".to_owned());
    Ok(0)
}

pub async fn export(
    settings: &Settings,
    project: Option<&str>,
    file: &Path,
    moving: bool,
    output: Output,
) -> Result<i32, Outcome> {
    let target = Target::new(settings, project).await?;
    let failed = |error: io::Error| {
        Outcome::from(Invalid::new(
            "FILE",
            format!("{} cannot be written ({error})", file.display()),
        ))
    };
    // It takes the file's place only when whole, so a failed export spoils no earlier one.
    let folder = file
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    let draft = (file != "-")
        .then(|| tempfile::NamedTempFile::new_in(folder))
        .transpose()
        .map_err(failed)?;
    let mut writer: BufWriter<Box<dyn Write>> = BufWriter::new(match &draft {
        Some(draft) => Box::new(draft.reopen().map_err(failed)?),
        None => Box::new(io::stdout()),
    });
    if moving {
        target.send(Backup::Freeze {}).await?;
    }
    let (mut after, mut count) = (None, 0);
    loop {
        let page = target
            .send(Backup::Export {
                live: moving,
                after: after.clone(),
            })
            .await?;
        if after.is_none() {
            writeln!(writer, "{}", json!({"leasehold_export": LAYOUT, "format": page.get("format"), "project": target.project, "move": moving})).map_err(failed)?;
        }
        let rows: Vec<BackupRow> =
            serde_json::from_value(page.get("rows").clone()).map_err(unavailable)?;
        rows.iter()
            .try_for_each(|row| writeln!(writer, "{}", json!(row)))
            .map_err(failed)?;
        count += rows.len();
        // Only a row's first cells say where it is.
        let Some((table, cells)) = rows.into_iter().next_back() else {
            break;
        };
        after = Some((
            table,
            cells
                .into_iter()
                .take(3)
                .map(|cell| {
                    if cell.as_str().is_some_and(|text| text.len() > 1_024) {
                        Value::Null
                    } else {
                        cell
                    }
                })
                .collect(),
        ));
    }
    writeln!(writer, "{}", json!({"end": count}))
        .and_then(|()| writer.flush())
        .map_err(failed)?;
    let Some(draft) = draft else { return Ok(0) };
    draft
        .as_file()
        .sync_all()
        .and_then(|()| Ok(draft.persist(file).map(drop)?))
        .map_err(failed)?;
    let frozen = if moving {
        " The project here is frozen; import the file on its new server."
    } else {
        ""
    };
    output.show(
        &Outcome::ok()
            .with("project", target.project.as_str())
            .with("rows", count)
            .with("frozen", moving),
        || {
            format!(
                "Exported {} of {} to {}.{frozen}",
                counted(count as u64, "row"),
                printable(&target.project),
                file.display()
            )
        },
    );
    Ok(0)
}

pub async fn import(
    settings: &Settings,
    project: Option<&str>,
    file: &Path,
    output: Output,
) -> Result<i32, Outcome> {
    let damaged =
        |cause: &str| Outcome::from(Invalid::new("FILE", format!("{} {cause}", file.display())));
    let reader: Box<dyn BufRead> = match file == "-" {
        true => Box::new(io::stdin().lock()),
        false => {
            Box::new(BufReader::new(File::open(file).map_err(|error| {
                damaged(&format!("cannot be read ({error})"))
            })?))
        }
    };
    let mut lines = reader
        .lines()
        .zip(1..)
        .filter(|(line, _)| !line.as_ref().is_ok_and(|line| line.trim().is_empty()))
        .map(|(line, number): (_, u64)| {
            let value = line.ok().and_then(|line| {
                Some((
                    serde_json::from_str::<Value>(line.trim_start_matches('\u{feff}')).ok()?,
                    line.len(),
                ))
            });
            value.ok_or_else(|| damaged(&format!("is damaged at line {number}")))
        });
    let header = lines
        .next()
        .and_then(Result::ok)
        .map(|(header, _)| header)
        .filter(|header| header["leasehold_export"] == LAYOUT);
    let header = header.ok_or_else(|| damaged("is not an export that this version reads"))?;
    let target = Target::new(settings, project.or(header["project"].as_str())).await?;
    target
        .send(Backup::Begin {
            format: Row::from(&header).number("format"),
        })
        .await?;
    let (mut page, mut bytes, mut count) = (Vec::new(), 0, 0);
    let end = loop {
        let (line, length) = lines
            .next()
            .ok_or_else(|| damaged("is cut short; import a whole copy"))??;
        if line.is_object() || bytes + length > limits::REQUEST_BYTES / 2 {
            target.send(Backup::Rows(std::mem::take(&mut page))).await?;
            bytes = 0;
        }
        if line.is_object() {
            break line;
        }
        page.push(
            serde_json::from_value(line).map_err(|_| damaged("holds a line that is no row"))?,
        );
        (bytes, count) = (bytes + length, count + 1);
    };
    if end["end"] != count {
        return Err(damaged("has lost or gained rows; import a whole copy"));
    }
    let done = target
        .send(Backup::Finish {})
        .await?
        .with("project", target.project.as_str());
    output.show(&done, || {
        let leases = counted(
            done.get("leases").as_u64().unwrap_or_default(),
            "live lease",
        );
        format!(
            "Imported {} into {}, with {leases}.",
            counted(count, "row"),
            printable(&target.project)
        )
    });
    Ok(0)
}
