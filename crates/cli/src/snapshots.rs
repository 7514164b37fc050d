//! `leasehold snapshots`: lists saved versions, or purges them.

use std::path::{Component, Path, PathBuf};
use std::time::UNIX_EPOCH;

use clap::Args;
use leasehold_api::text::{counted, name_list, printable, quoted};
use leasehold_api::{Invalid, Outcome, time};
use leasehold_client::settings::Settings;
use leasehold_protect::setup::Check;
use leasehold_protect::snapshots::{Entry, LIMITS, Store, Version};
use serde::Serialize;

use crate::output::Output;
use crate::{init, table};

#[derive(Args)]
pub struct Options {
    /// Only this file or folder
    path: Option<PathBuf>,
    /// Delete every saved version of PATH for good, such as a secret
    #[arg(long, requires = "path")]
    forget: bool,
    /// Rows to show
    #[arg(long, short = 'n', default_value_t = 50)]
    limit: usize,
}

#[derive(Serialize)]
struct Listing<'a> {
    snapshots: Vec<Row<'a>>,
    snapshots_more: usize,
}

#[derive(Serialize)]
struct Row<'a> {
    id: &'a str,
    at: String,
    path: &'a str,
    #[serde(flatten)]
    version: &'a Version,
    agent: Option<&'a str>,
    before: Option<&'a str>,
    staged: bool,
    removed_worktree: Option<&'a str>,
}

#[derive(Serialize)]
struct Purged {
    forgotten: usize,
    copies: Vec<String>,
}

pub fn run(settings: &Settings, options: Options, output: Output) -> Result<i32, Outcome> {
    let root = init::root(settings)?;
    let store = Store::of(&settings.home, &root);
    let within = match &options.path {
        Some(typed) => from_root(settings, &root, typed)?,
        None => String::new(),
    };
    if options.forget {
        return forget(&store, &within, output);
    }
    let entries = store.list(&within).map_err(|cause| store.failure(&cause))?;
    let listing = Listing {
        snapshots: entries.iter().take(options.limit).map(Row::of).collect(),
        snapshots_more: entries.len().saturating_sub(options.limit),
    };
    output.success(&listing, || listing.prose());
    Ok(0)
}

fn forget(store: &Store, within: &str, output: Output) -> Result<i32, Outcome> {
    let forgotten = store.forget(within).map_err(|it| store.failure(&it))?;
    let purged = Purged {
        forgotten: forgotten.versions,
        copies: forgotten.copies.into_iter().collect(),
    };
    output.success(&purged, || {
        let mut prose = format!("Forgot {}", counted(purged.forgotten as u64, "version"));
        if !purged.copies.is_empty() {
            prose += &format!(", and the same bytes as {}", name_list(&purged.copies, 0));
        }
        prose + ". A file that is still there is saved again, unless git ignores it."
    });
    Ok(0)
}

/// The path from the checkout's root, which itself is the empty path. Unlike the path of a lease it
/// is taken literally, and a link stands for itself.
pub fn from_root(settings: &Settings, root: &Path, typed: &Path) -> Result<String, Invalid> {
    let mut full = dunce::canonicalize(&settings.directory).unwrap_or_else(|_| root.to_owned());
    for part in typed.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(full.pop()),
            part => full.push(part),
        }
    }
    // An absolute path may reach the checkout through a link.
    let is_root = |folder: &&Path| dunce::canonicalize(folder).is_ok_and(|real| real == root);
    let start = full.ancestors().filter(is_root).last();
    let inside = start.and_then(|start| full.strip_prefix(start).ok());
    let Some(inside) = inside else {
        let typed = quoted(&typed.to_string_lossy());
        let problem = format!("{typed} is outside this checkout");
        return Err(Invalid::new("PATH", problem));
    };
    let names: Vec<_> = inside.iter().map(|name| name.to_string_lossy()).collect();
    Ok(names.join("/"))
}

/// The line of `leasehold doctor`.
pub fn check(settings: &Settings, root: &Path) -> Check {
    const NAME: &str = "snapshots";
    let store = Store::of(&settings.home, root);
    let folder = store.folder().display();
    match store.check() {
        Ok(usage) => {
            let versions = counted(usage.versions as u64, "version");
            let (used, limit) = (usage.bytes.div_ceil(1 << 20), LIMITS.total_bytes >> 20);
            Check::ok(
                NAME,
                format!("{versions}, {used} of {limit} MiB, in {folder}"),
            )
        }
        Err(cause) => Check::warning(
            NAME,
            format!("none can be saved in {folder}: {cause}"),
            "make that folder writable, or run this outside the editor's sandbox",
        ),
    }
}

impl Listing<'_> {
    fn prose(&self) -> String {
        let header = ["ID", "TIME", "PATH", "AGENT", "FOLLOWED BY"];
        let mut prose = table::listing("snapshots", header, self.snapshots.iter().map(Row::cells));
        if self.snapshots_more > 0 {
            let more = self.snapshots_more;
            prose += &format!("\n... and {more} more; name a path, or raise --limit.");
        }
        prose
    }
}

impl<'a> Row<'a> {
    fn of(entry: &'a Entry) -> Self {
        let since_epoch = entry.at.duration_since(UNIX_EPOCH).unwrap_or_default();
        Self {
            id: &entry.id,
            at: time::format(since_epoch.as_millis() as u64),
            path: &entry.path,
            version: &entry.version,
            agent: entry.agent.as_deref(),
            before: entry.before.as_deref(),
            staged: entry.is_staged,
            removed_worktree: entry.removed_worktree.as_deref(),
        }
    }

    fn cells(&self) -> [String; 5] {
        let mut path = self.path.to_owned();
        if *self.version == Version::Deleted {
            path += " (deleted)";
        }
        if self.staged {
            path += " (staged)";
        }
        if let Some(worktree) = self.removed_worktree {
            path += &format!(" (in {worktree})");
        }
        [
            self.id.to_owned(),
            self.at.clone(),
            printable(&path),
            table::optional(self.agent),
            table::optional(self.before),
        ]
    }
}
