//! Loads an export file into a project.

use std::io::{self, BufRead};
use std::path::Path;

use leasehold_api::text::counted;
use leasehold_api::wire::{Backup, FLEET, Imported};
use leasehold_api::{Outcome, limits};
use leasehold_client::settings::Settings;
use serde::Serialize;

use super::check::{Checked, bad_file, check};
use super::{Header, Target};
use crate::output::Output;
use crate::terminal;

/// A row's value takes at least two bytes, so a page also stays within a frame's values.
const PAGE_BYTES: usize = limits::REQUEST_BYTES / 4;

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
    let Checked {
        header,
        count,
        rows,
    } = check::<Header>(file, |_| false)?;
    let target = match (project, header.project.as_deref()) {
        (None, Some(FLEET)) => Target::fleet(settings).await?,
        (chosen, exported) => Target::new(settings, chosen.or(exported)).await?,
    };
    let format = header.format;
    target.send(Backup::Begin { format }).await?;
    send_rows(&target, file, rows.lines()).await?;
    let finished = target.send(Backup::Finish {}).await?;
    let imported: Imported = finished.reply()?;
    let project = &target.project;
    output.show(&finished.replace(&Destination { project }), || {
        format!(
            "Imported {} into {}, with {}.",
            counted(count, "row"),
            target.name(),
            counted(imported.leases as u64, "live lease")
        )
    });
    Ok(0)
}

pub(super) async fn send_rows(
    target: &Target,
    file: &Path,
    rows: impl Iterator<Item = io::Result<String>>,
) -> Result<(), Outcome> {
    let lost = || bad_file(file, "cannot be read back from its temporary copy");
    terminal::begin_progress("Loading");
    let mut page = Vec::new();
    let mut page_bytes = 0;
    for row in rows {
        let row = row.map_err(|_| lost())?;
        if page_bytes + row.len() > PAGE_BYTES && !page.is_empty() {
            terminal::count_rows(page.len());
            target.send(Backup::Rows(std::mem::take(&mut page))).await?;
            page_bytes = 0;
        }
        if row.len() > limits::REQUEST_BYTES {
            send_in_pieces(target, &row).await?;
            continue;
        }
        page.push(serde_json::from_str(&row).map_err(|_| lost())?);
        page_bytes += row.len();
    }
    target.send(Backup::Rows(page)).await?;
    Ok(())
}

/// A row is JSON inside JSON, so the escapes of a legal call can make it larger than any frame.
async fn send_in_pieces(target: &Target, mut row: &str) -> Result<(), Outcome> {
    let mut pieces = Vec::new();
    while !row.is_empty() {
        let (piece, rest) = row.split_at(row.floor_char_boundary(limits::PIECE_BYTES));
        pieces.push(piece.to_owned());
        row = rest;
    }
    let count = pieces.len() as u64;
    for (index, text) in (0..).zip(pieces) {
        target.send(Backup::Piece { index, count, text }).await?;
    }
    Ok(())
}
