//! Reads many of a repository's blobs with one run of git, and tells text from binary.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::{Git, Repository};

/// Git takes a file for binary if it has a NUL this near its start.
const SNIFFED_BYTES: u64 = 8_000;

/// Whether git would take a file for binary, by its contents alone.
pub fn looks_binary(path: &Path) -> bool {
    let mut start = Vec::new();
    // Opening a named pipe would wait for its writer.
    path.is_file()
        && File::open(path)
            .and_then(|file| file.take(SNIFFED_BYTES).read_to_end(&mut start))
            .is_ok()
        && start.contains(&0)
}

impl Repository {
    /// The size of each blob, or `None` for one that the repository lacks.
    pub fn blob_sizes<'a>(
        &self,
        ids: impl Iterator<Item = &'a str>,
    ) -> io::Result<Vec<Option<u64>>> {
        let output = self.cat_file("--batch-check=%(objectsize)", ids)?;
        let sizes = String::from_utf8_lossy(&output);
        Ok(sizes.lines().map(|size| size.parse().ok()).collect())
    }

    /// The bytes of each blob, with no filter. It fails if one is missing.
    pub fn blobs<'a>(&self, ids: impl Iterator<Item = &'a str>) -> io::Result<Vec<Vec<u8>>> {
        let output = self.cat_file("--batch=%(objectsize)", ids)?;
        let (mut blobs, mut rest) = (Vec::new(), output.as_slice());
        while !rest.is_empty() {
            let (blob, after) = first_blob(rest).ok_or(io::Error::other("git lacks a blob"))?;
            blobs.push(blob.to_vec());
            rest = after;
        }
        Ok(blobs)
    }

    fn cat_file<'a>(&self, mode: &str, ids: impl Iterator<Item = &'a str>) -> io::Result<Vec<u8>> {
        let input: String = ids.flat_map(|id| [id, "\n"]).collect();
        if input.is_empty() {
            return Ok(Vec::new());
        }
        Git::in_checkout(&self.root)
            .args(&["cat-file", mode])
            .run_for_bytes(&input)
            .map_err(io::Error::other)
    }
}

/// Git prints a line with the size, then the bytes and a line break.
fn first_blob(output: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = output.iter().position(|byte| *byte == b'\n')?;
    let size = str::from_utf8(&output[..end]).ok()?.parse().ok()?;
    let (blob, rest) = output[end + 1..].split_at_checked(size)?;
    Some((blob, rest.get(1..)?))
}
