//! `leasehold export` and `import`, and the backups of whole tenants. An export has a JSON line for its header, each row and its end,
//! so that neither side holds a project in memory. Its end has a checksum of all the lines before.

mod check;
mod read;
mod restore;
mod server;
mod write;

use std::path::PathBuf;

use clap::Args;
use leasehold_api::text::printable;
use leasehold_api::wire::{Backup, ClientFrame, FLEET, ServerFrame};
use leasehold_api::{Invalid, Outcome, key, names};
use leasehold_client::link::{Fault, Http, encode};
use leasehold_client::server::{Address, unavailable};
use leasehold_client::settings::Settings;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use self::restore::{RestoreOptions, restore};
pub use self::server::back_up;
use crate::admin::admin_address;
use crate::board::{markdown, tirith};
use crate::output::Output;

/// The version of the file's own layout.
const LAYOUT: u64 = 1;

/// The first line of the file.
#[derive(Serialize, Deserialize)]
struct Header {
    #[serde(rename = "leasehold_export")]
    layout: u64,
    /// The format of the rows.
    format: u64,
    /// It is empty for a fleet.
    project: Option<String>,
    #[serde(default, rename = "move")]
    moving: bool,
    /// The end has a checksum. A file of release 0.1 has none.
    #[serde(default, rename = "checksum")]
    has_checksum: bool,
}

/// The last line of the file.
#[derive(Serialize, Deserialize)]
struct End {
    #[serde(rename = "end")]
    rows: u64,
    sha256: Option<String>,
}

/// It is taken over each line as compact JSON, so line ends and spacing do not count.
#[derive(Default)]
struct Checksum(Sha256);

impl Checksum {
    fn add(&mut self, line: &str) {
        self.0.update(line);
        self.0.update("\n");
    }

    fn finish(self) -> String {
        key::hex(&self.0.finalize())
    }
}

#[derive(Args)]
pub struct ExportOptions {
    /// - for stdout; with --markdown, a folder [default: .leasehold]
    #[arg(required_unless_present_any = ["thaw", "markdown"])]
    file: Option<PathBuf>,
    /// [default: this checkout's]
    #[arg(long)]
    project: Option<String>,
    /// The history of the tenant's devices, in place of a project
    #[arg(long, conflicts_with_all = ["project", "moving", "thaw", "markdown"])]
    fleet: bool,
    /// Freeze the project first; it then answers no call
    #[arg(long = "move")]
    moving: bool,
    /// Undo a move's freeze, and export nothing
    #[arg(long, conflicts_with_all = ["file", "moving"])]
    thaw: bool,
    /// Write the notes and decisions as Markdown files, to commit
    #[arg(long, conflicts_with_all = ["moving", "thaw"])]
    markdown: bool,
}

impl ExportOptions {
    /// The project or fleet that the options name.
    pub fn target(&self) -> Option<String> {
        let fleet = self.fleet.then(|| FLEET.to_owned());
        fleet.or_else(|| names::project(self.project.as_ref()?).ok())
    }
}

#[derive(Args)]
pub struct ImportOptions {
    /// - for stdin, or the word `tirith`
    file: PathBuf,
    /// After `tirith`: a .tirith folder, a Markdown export, or the repository around either
    dir: Option<PathBuf>,
    /// [default: the one that was exported; for a folder, this checkout's]
    #[arg(long)]
    project: Option<String>,
}

impl ImportOptions {
    /// The project that the options name.
    pub fn target(&self) -> Option<String> {
        names::project(self.project.as_ref()?).ok()
    }
}

pub async fn export(
    settings: Settings,
    options: ExportOptions,
    output: Output,
) -> Result<i32, Outcome> {
    let project = options.project.as_deref();
    if options.markdown {
        return markdown::export(settings, project, options.file, output).await;
    }
    let target = if options.fleet {
        Target::fleet(&settings).await?
    } else {
        Target::new(&settings, project).await?
    };
    if let Some(file) = &options.file {
        return write::export(&target, file, options.moving, output).await;
    }
    // The grammar lets only `--thaw` come here without a file.
    let thawed = target.send(Backup::Thaw {}).await?;
    output.show(&thawed, || "The project takes calls again.".to_owned());
    Ok(0)
}

pub async fn import(
    settings: Settings,
    options: ImportOptions,
    output: Output,
) -> Result<i32, Outcome> {
    let ImportOptions { file, dir, project } = options;
    let project = project.as_deref();
    if let Some(dir) = dir {
        if !file.as_os_str().eq_ignore_ascii_case("tirith") {
            let problem = "takes no folder after it; for one, run `leasehold import tirith DIR`";
            return Err(Invalid::new("FILE", problem).into());
        }
        return tirith::import(settings, project, &dir, output).await;
    }
    if file.is_dir() || (*file == *"tirith" && !file.exists()) {
        let problem = "is no export file; for a folder, run `leasehold import tirith DIR`";
        return Err(Invalid::new("FILE", problem).into());
    }
    read::import(&settings, project, &file, output).await
}

/// The project or fleet that is exported, imported or reset, reached with the admin's key.
pub struct Target {
    http: Http,
    pub project: String,
}

impl Target {
    pub async fn new(settings: &Settings, project: Option<&str>) -> Result<Self, Outcome> {
        let (address, here) = admin_address(settings).await?;
        let project = project.map_or(Ok(here), names::project)?;
        Self::at(&address, project)
    }

    pub async fn fleet(settings: &Settings) -> Result<Self, Outcome> {
        let (address, _) = admin_address(settings).await?;
        Self::at(&address, FLEET.to_owned())
    }

    /// `project` is in its stored form.
    pub fn at(address: &Address, project: String) -> Result<Self, Outcome> {
        Ok(Self {
            http: Http::new(address, &project, None).map_err(Fault::into_outcome)?,
            project,
        })
    }

    /// As prose names it.
    fn name(&self) -> String {
        match self.project.as_str() {
            FLEET => "the fleet".to_owned(),
            project => printable(project),
        }
    }

    /// A step that the server refuses is an error.
    pub async fn send(&self, step: Backup) -> Result<Outcome, Outcome> {
        let frame = encode(&ClientFrame::Backup { id: 0, step });
        match self.http.post(&frame).await.map_err(Fault::into_outcome)? {
            ServerFrame::Result { result, .. } if result.is_ok() => Ok(result),
            ServerFrame::Result { result, .. } => Err(result),
            ServerFrame::Retry { message } => Err(unavailable(format!(
                "the server could not take that step ({message}); if that names no fix, run the \
                 command again"
            ))),
            _ => Err(unavailable(
                "the server could not store that step; run the command again",
            )),
        }
    }
}
