//! `leasehold restore`: brings saved versions back.

use std::path::PathBuf;

use clap::Args;
use leasehold_api::leases::Blocked;
use leasehold_api::text::{name_list, printable};
use leasehold_api::{Outcome, Status};
use leasehold_client::settings::Settings;
use leasehold_protect::editors;
use leasehold_protect::snapshots::{self, Plan, Store, Version};
use serde::Serialize;

use crate::call::own_name;
use crate::init;
use crate::output::Output;
use crate::snapshots::from_root;

const HELD: &str = "Others hold some of these files, so nothing was restored. Name only the other \
                    files, or ask the holder to restore these or to release them.";

#[derive(Args)]
pub struct Options {
    /// Files or folders [default: the files of the snapshot]
    #[arg(required_unless_present = "from")]
    paths: Vec<PathBuf>,
    /// From a notice or `leasehold snapshots` [default: the newest version that differs]
    #[arg(long, value_name = "ID")]
    from: Option<String>,
}

#[derive(Default, Serialize)]
struct Restored<'a> {
    restored: Vec<&'a str>,
    deleted: Vec<&'a str>,
    /// The snapshot of what was replaced.
    undo: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

pub async fn run(settings: Settings, options: Options, output: Output) -> Result<i32, Outcome> {
    let root = init::root(&settings)?;
    let store = Store::of(&settings.home, &root);
    let mut paths = Vec::new();
    for typed in &options.paths {
        paths.push(from_root(&settings, &root, typed)?);
    }
    let plan = store.choose(&paths, options.from.as_deref())?;
    let mut result = Restored::default();
    if !plan.is_empty() {
        result.warning = respect_leases(settings, &plan).await?;
        result.undo = Some(store.restore(&plan)?);
    }
    for (path, version) in &plan {
        match version {
            Version::Deleted => result.deleted.push(path),
            _ => result.restored.push(path),
        }
    }
    if let Some(warning) = result.warning.as_ref().filter(|_| !output.json) {
        eprintln!("leasehold: warning: {}", printable(warning));
    }
    output.success(&result, || result.prose());
    Ok(0)
}

/// Fails if others hold a file. Work must be recoverable with no server, so that is only a warning.
async fn respect_leases(mut settings: Settings, plan: &Plan) -> Result<Option<String>, Outcome> {
    let speaker = editors::speaker_of_environment();
    // A person may commit what any agent in the checkout holds, but not write over it.
    if speaker.is_none() {
        settings.agent = own_name(&settings).ok();
    }
    let outcome = snapshots::check_leases(settings, speaker, plan).await;
    match outcome.status() {
        Status::Ok => Ok(None),
        Status::Conflict => {
            Err(Outcome::failure(Status::Conflict, HELD).and(&outcome.part::<Blocked>()))
        }
        _ => {
            let cause = outcome.bare_message();
            Ok(Some(format!("Leases could not be checked. {cause}.")))
        }
    }
}

impl Restored<'_> {
    fn prose(&self) -> String {
        let Some(undo) = &self.undo else {
            return "Nothing to restore: the files are as they were saved.".to_owned();
        };
        let mut lines = Vec::new();
        for (verb, paths) in [("Restored", &self.restored), ("Deleted", &self.deleted)] {
            if !paths.is_empty() {
                lines.push(format!("{verb} {}.", name_list(paths, 0)));
            }
        }
        lines.push(format!("To undo this: leasehold restore --from {undo}"));
        lines.join("\n")
    }
}
