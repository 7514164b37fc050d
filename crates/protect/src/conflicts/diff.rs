//! The hunks that git's merge would see between two blobs.

use std::io;

use leasehold_api::conflicts::{FileChange, Hunk, limits};
use sha2::{Digest, Sha256};

use super::scratch::{Draft, FILE_BYTES, Scratch, Sizes};

/// The most bytes that are compared at once.
const TOTAL_BYTES: u64 = 128 << 20;
const DIGEST_DIGITS: usize = 12;

/// One file's part of a patch.
#[derive(Default)]
pub struct Section<'a> {
    is_binary: bool,
    /// Each hunk with its lines, which start with `-` or `+`.
    pub hunks: Vec<(Hunk, Vec<&'a [u8]>)>,
}

/// Gives each file its hunks, or marks it as binary or cut.
pub fn fill(scratch: &Scratch, sizes: &Sizes, files: Vec<&mut FileChange>) -> io::Result<()> {
    let (mut compared, mut total) = (Vec::new(), 0);
    for file in files {
        let size = |id: &Option<String>| match id {
            Some(id) => sizes.get(id).copied().filter(|size| *size <= FILE_BYTES),
            None => Some(0),
        };
        match size(&file.old).zip(size(&file.new)) {
            Some((old, new)) if total + old + new <= TOTAL_BYTES => {
                total += old + new;
                compared.push(file);
            }
            _ => file.is_cut = true,
        }
    }
    if compared.is_empty() {
        return Ok(());
    }
    let patch = patch(scratch, &Vec::from_iter(compared.iter().map(|it| &**it)))?;
    for (at, section) in sections(&patch) {
        if let Some(file) = compared.get_mut(at) {
            file.is_binary = section.is_binary;
            file.is_cut = section.hunks.len() > limits::HUNKS;
            let hunks = section.hunks.into_iter().take(limits::HUNKS);
            file.hunks = hunks.map(|(hunk, _)| hunk).collect();
        }
    }
    Ok(())
}

/// One patch for all the files, in which each is named by its index.
pub fn patch(scratch: &Scratch, files: &[&FileChange]) -> io::Result<Vec<u8>> {
    let names = Vec::from_iter((0..files.len()).map(|at| at.to_string()));
    let (mut old, mut new) = (Draft::default(), Draft::default());
    for (name, file) in names.iter().zip(files) {
        old.files.push((name, file.old.as_deref()));
        new.files.push((name, file.new.as_deref()));
    }
    let [old, new] = scratch.commit([old, new])?;
    // These are a merge's settings. With no context, git would trim the files and find other hunks.
    let options = ["--histogram", "--no-indent-heuristic", "--unified=1"];
    scratch.run(&[&["diff-tree"], &options[..], &[&old, &new]].concat(), "")
}

/// The sections of a [`patch`], each with its file's index.
pub fn sections(patch: &[u8]) -> Vec<(usize, Section<'_>)> {
    let mut sections = Vec::<(usize, Section<'_>)>::new();
    // How many old lines have gone by. It is `None` in a section's header.
    let mut passed: Option<u32> = None;
    let mut is_in_hunk = false;
    for line in patch.split_inclusive(|byte| *byte == b'\n') {
        if let Some(name) = line.strip_prefix(b"diff --git a/") {
            sections.push((number(name).0 as usize, Section::default()));
            passed = None;
        }
        let Some((_, section)) = sections.last_mut() else {
            continue;
        };
        if let Some(range) = line.strip_prefix(b"@@ -") {
            // An empty range is named by the line before it.
            let (first, rest) = number(range);
            passed = Some(first.saturating_sub(u32::from(!rest.starts_with(b",0 "))));
            is_in_hunk = false;
            continue;
        }
        let Some(passed) = &mut passed else {
            section.is_binary |= line.starts_with(b"Binary files ");
            continue;
        };
        let sign = line[0];
        if matches!(sign, b'-' | b'+') && !is_in_hunk {
            let start = *passed;
            (section.hunks).push((
                Hunk {
                    start,
                    ..Hunk::default()
                },
                Vec::new(),
            ));
        }
        match (sign, section.hunks.last_mut()) {
            (b'-' | b'+', Some((hunk, lines))) => {
                hunk.added += u32::from(sign == b'+');
                hunk.removed += u32::from(sign == b'-');
                *passed += u32::from(sign == b'-');
                lines.push(line);
                is_in_hunk = true;
            }
            // The line before had no line break.
            (b'\\', Some((_, lines))) if is_in_hunk => {
                if let Some(last) = lines.last_mut() {
                    *last = last.strip_suffix(b"\n").unwrap_or(last);
                }
            }
            _ => (*passed, is_in_hunk) = (*passed + 1, false),
        }
    }
    for (hunk, lines) in sections.iter_mut().flat_map(|(_, it)| &mut it.hunks) {
        let added = lines.iter().filter_map(|line| line.strip_prefix(b"+"));
        let hash = added.fold(Sha256::new(), Sha256::chain_update).finalize();
        hunk.digest = leasehold_api::key::hex(hash.iter().take(DIGEST_DIGITS / 2));
    }
    sections
}

/// The number that `text` starts with, and the rest.
fn number(text: &[u8]) -> (u32, &[u8]) {
    let (digits, rest) = text.split_at(text.iter().take_while(|it| it.is_ascii_digit()).count());
    (String::from_utf8_lossy(digits).parse().unwrap_or(0), rest)
}
