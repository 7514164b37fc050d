//! `leasehold export` and `import`. The file has a JSON line for its header, each row and its end,
//! so that neither side holds a project in memory and a file that was cut short is noticed.

mod read;
mod write;

use std::path::PathBuf;

use clap::Args;
use leasehold_api::wire::{Backup, ClientFrame, ServerFrame};
use leasehold_api::{Invalid, Outcome, names};
use leasehold_client::link::{Fault, Http, encode};
use leasehold_client::server::unavailable;
use leasehold_client::settings::Settings;
use serde::{Deserialize, Serialize};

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
    /// The version of the server's storage, which the rows follow.
    format: u64,
    project: Option<String>,
    #[serde(default, rename = "move")]
    moving: bool,
}

/// The last line of the file.
#[derive(Serialize, Deserialize)]
struct End {
    #[serde(rename = "end")]
    rows: u64,
}

#[derive(Args)]
pub struct ExportOptions {
    /// - for stdout; with --markdown, a folder [default: .leasehold]
    #[arg(required_unless_present_any = ["thaw", "markdown"])]
    file: Option<PathBuf>,
    /// [default: this checkout's]
    #[arg(long)]
    project: Option<String>,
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

pub async fn export(
    settings: Settings,
    options: ExportOptions,
    output: Output,
) -> Result<i32, Outcome> {
    let project = options.project.as_deref();
    if options.markdown {
        return markdown::export(settings, project, options.file, output).await;
    }
    let target = Target::new(&settings, project).await?;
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

/// The project that is exported or imported, reached with the admin's key.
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

    /// A step that the server refuses is an error.
    pub async fn send(&self, step: Backup) -> Result<Outcome, Outcome> {
        let frame = encode(&ClientFrame::Backup { id: 0, step });
        match self.http.post(&frame).await.map_err(Fault::into_outcome)? {
            ServerFrame::Result { result, .. } if result.is_ok() => Ok(result),
            ServerFrame::Result { result, .. } => Err(result),
            _ => Err(unavailable(
                "the server could not store that step; run the command again",
            )),
        }
    }
}
