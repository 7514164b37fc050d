//! Reads a whole export or backup and checks it, before anything of it is imported.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use leasehold_api::wire::BackupRow;
use leasehold_api::{Invalid, Outcome, json, limits};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Checksum, End, Header, LAYOUT};

/// The longest row that a server takes. A piece ends early rather than split a character.
const LINE_BYTES: u64 = limits::PIECES * (limits::PIECE_BYTES as u64 - 3);

/// A kind of file, as its first line.
pub(super) trait Layout: DeserializeOwned {
    /// What to say of a file of any other kind.
    const MISMATCH: &str;

    fn is_readable(&self) -> bool;
    fn has_checksum(&self) -> bool;
}

impl Layout for Header {
    const MISMATCH: &str = "is not an export that this version reads";

    fn is_readable(&self) -> bool {
        self.layout == LAYOUT
    }

    fn has_checksum(&self) -> bool {
        self.has_checksum
    }
}

pub(super) struct Checked<H> {
    pub header: H,
    pub count: u64,
    /// A copy, since a pipe cannot be read twice. It has neither the first line nor the last.
    pub rows: BufReader<File>,
}

/// `takes` is shown each line that is neither a row nor the end, and says whether it belongs.
pub(super) fn check<H: Layout>(
    file: &Path,
    mut takes: impl FnMut(&Value) -> bool,
) -> Result<Checked<H>, Outcome> {
    let mut lines = Lines::open(file)?;
    let mut checksum = Checksum::default();
    let first = lines.read().ok().flatten().unwrap_or_default();
    let header = H::deserialize(&first).ok();
    let Some(header) = header.filter(H::is_readable) else {
        return Err(bad_file(file, H::MISMATCH));
    };
    checksum.add(&first.to_string());

    let not_copied = |error| {
        bad_file(
            file,
            &format!("cannot be copied to a temporary file ({error})"),
        )
    };
    let mut copy = BufWriter::new(tempfile::tempfile().map_err(not_copied)?);
    let mut count = 0;
    let last = loop {
        let Some(line) = lines.read()? else {
            return Err(bad_file(file, "is cut short; import a whole copy"));
        };
        if line.is_object() && !takes(&line) {
            break line;
        }
        if !line.is_object() && BackupRow::deserialize(&line).is_err() {
            return Err(bad_file(file, "holds a line that is no row"));
        }
        let row = line.to_string();
        checksum.add(&row);
        writeln!(copy, "{row}").map_err(not_copied)?;
        count += u64::from(!line.is_object());
    };
    let Some(end) = End::deserialize(last).ok().filter(|end| end.rows == count) else {
        return Err(bad_file(
            file,
            "has lost or gained rows; import a whole copy",
        ));
    };
    if (header.has_checksum() || end.sha256.is_some()) && end.sha256 != Some(checksum.finish()) {
        return Err(bad_file(
            file,
            "does not match its checksum; import an unaltered copy",
        ));
    }
    if lines.read()?.is_some() {
        return Err(bad_file(
            file,
            "goes on after its end; import each export by itself",
        ));
    }
    let mut copy = copy
        .into_inner()
        .map_err(|error| not_copied(error.into_error()))?;
    copy.rewind().map_err(not_copied)?;
    let rows = BufReader::new(copy);
    Ok(Checked {
        header,
        count,
        rows,
    })
}

struct Lines<'a> {
    file: &'a Path,
    reader: Box<dyn BufRead>,
    /// The number of the last line that was read.
    number: u64,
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
            reader,
            number: 0,
        })
    }

    /// The next line that is not blank.
    fn read(&mut self) -> Result<Option<Value>, Outcome> {
        loop {
            self.number += 1;
            let damaged = || bad_file(self.file, &format!("is damaged at line {}", self.number));
            let mut text = String::new();
            let mut limited = (&mut self.reader).take(LINE_BYTES);
            if limited.read_line(&mut text).map_err(|_| damaged())? == 0 {
                return Ok(None);
            }
            let text = text.trim_start_matches('\u{feff}').trim();
            if !text.is_empty() {
                return json::read(text.as_bytes(), json::CALL)
                    .map(Some)
                    .map_err(|_| damaged());
            }
        }
    }
}

pub(super) fn bad_file(file: &Path, problem: &str) -> Outcome {
    Invalid::new("FILE", format!("{} {problem}", file.display())).into()
}
