//! `info`, `stop`, `bundle` and `completions`: the commands about Leasehold itself.

use std::path::Path;

use clap::CommandFactory;
use leasehold_api::text::printable;
use leasehold_api::{Invalid, Outcome, VERSION};
use leasehold_client::checkout::Checkouts;
use leasehold_client::logins::Logins;
use leasehold_client::server::{Server, blocking};
use leasehold_client::settings::Settings;
use leasehold_runtime::{Local, bundle};
use serde::Serialize;

use crate::call::own_name;
use crate::output::Output;
use crate::{Arguments, table};

#[derive(Serialize)]
struct Info {
    url: String,
    project: String,
    root: Option<String>,
    agent: String,
    key_file: Option<String>,
    log_file: Option<String>,
    runtime_pid: Option<u32>,
    version: &'static str,
}

#[derive(Serialize)]
struct Stopped {
    stopped: bool,
}

#[derive(Serialize)]
struct Bundled {
    dir: String,
    digest: String,
}

#[derive(Serialize)]
struct Completions<'a> {
    script: &'a str,
}

pub async fn info(settings: &Settings, output: Output) -> Result<i32, Outcome> {
    let shown = |path: &Path| path.display().to_string();
    let checkout = Checkouts::new(settings).select(None)?;
    let mut info = Info {
        url: String::new(),
        project: checkout.project.clone(),
        root: checkout.root.as_deref().map(shown),
        agent: own_name(settings)?,
        key_file: None,
        log_file: None,
        runtime_pid: None,
        version: VERSION,
    };
    match Server::choose(settings, checkout.server.as_deref())? {
        Server::Remote(address) => {
            info.url = address.url;
            if settings.key.is_none() {
                info.key_file = Some(shown(&Logins::file(&settings.home)));
            }
        }
        Server::Local { local, .. } => {
            info.key_file = Some(shown(&local.key_file()));
            info.log_file = Some(shown(&local.log_file()));
            let running = blocking(move || local.ensure()).await?;
            info.url = running.url();
            info.runtime_pid = Some(running.pid);
        }
    }
    output.success(&info, || info.prose());
    Ok(0)
}

impl Info {
    /// A row for each field that has a value.
    fn prose(&self) -> String {
        let runtime_pid = self.runtime_pid.map(|pid| pid.to_string());
        let fields = [
            ("url", Some(self.url.as_str())),
            ("project", Some(self.project.as_str())),
            ("root", self.root.as_deref()),
            ("agent", Some(self.agent.as_str())),
            ("key_file", self.key_file.as_deref()),
            ("log_file", self.log_file.as_deref()),
            ("runtime_pid", runtime_pid.as_deref()),
            ("version", Some(self.version)),
        ];
        let rows = fields
            .into_iter()
            .filter_map(|(label, value)| Some([label.to_owned(), printable(value?)]));
        table::align(rows.collect())
    }
}

pub async fn stop(local: Local, output: Output) -> Result<i32, Outcome> {
    let stopped = blocking(move || local.stop()).await?;
    let prose = if stopped {
        "Stopped the local server. Its leases stay stored."
    } else {
        "No local server is running."
    };
    output.success(&Stopped { stopped }, || prose.to_owned());
    Ok(0)
}

pub fn bundle(folder: &Path, output: Output) -> Result<i32, Outcome> {
    bundle::write_deployable(folder).map_err(|error| Invalid::new("DIR", error.to_string()))?;
    let bundled = Bundled {
        dir: folder.display().to_string(),
        digest: bundle::digest().to_owned(),
    };
    output.success(&bundled, || {
        format!("Wrote the Worker to {}.", folder.display())
    });
    Ok(0)
}

pub fn completions(shell: clap_complete::Shell, output: Output) -> i32 {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "leasehold", &mut script);
    let script = String::from_utf8_lossy(&script);
    output.success(&Completions { script: &script }, || {
        script.trim_end().to_owned()
    });
    0
}
