//! `info`, `serve`, `stop`, `bundle` and `completions`: the commands about Leasehold itself.

use std::net::IpAddr;
use std::path::Path;

use leasehold_api::text::Row;
use leasehold_api::{Invalid, Outcome, VERSION};
use leasehold_runtime::{Local, bundle};

use super::output::Output;
use super::table;
use crate::checkout::Checkouts;
use crate::logins::Logins;
use crate::server::{Server, blocking, unavailable};
use crate::settings::Settings;
use crate::signals;

pub async fn info(settings: &Settings, agent: &str, output: Output) -> Result<i32, Outcome> {
    let checkout = Checkouts::new(settings).select(None)?;
    let (url, local) = match Server::choose(settings, checkout.server.as_deref())? {
        Server::Remote(address) => (address.url, None),
        Server::Local { local, .. } => {
            let (running, local) = blocking(move || Ok((local.ensure()?, local))).await?;
            (running.url(), Some((local, running.pid)))
        }
    };
    let shown = |path: &Path| path.display().to_string();
    let info = Outcome::ok()
        .with("url", url)
        .with("project", checkout.project.as_str())
        .with("root", checkout.root.as_deref().map(shown))
        .with("agent", agent)
        .with(
            "key_file",
            local
                .as_ref()
                .map(|(local, _)| local.key_file())
                .or_else(|| settings.key.is_none().then(|| Logins::file(&settings.home)))
                .as_deref()
                .map(shown),
        )
        .with(
            "log_file",
            local.as_ref().map(|(local, _)| shown(&local.log_file())),
        )
        .with("runtime_pid", local.as_ref().map(|(_, pid)| *pid))
        .with("version", VERSION);
    let row = Row::from(&info);
    let fields = info
        .0
        .keys()
        .filter(|field| *field != "status" && row.has(field));
    output.show(&info, || {
        table::align(
            fields
                .map(|field| [field.clone(), row.text(field)])
                .collect(),
        )
    });
    Ok(0)
}

pub async fn serve(
    local: Local,
    host: IpAddr,
    port: Option<u16>,
    output: Output,
) -> Result<i32, Outcome> {
    let interrupted = signals::interrupted();
    let ((running, mut child), local) =
        blocking(move || Ok((local.serve(host, port)?, local))).await?;
    let key_file = local.key_file().display().to_string();
    let started = Outcome::ok()
        .with("url", running.url())
        .with("key_file", key_file.as_str())
        .with("runtime_pid", running.pid);
    output.show(&started, || {
        format!(
            "Serving at {}. The agent key is in {key_file}. Ctrl-C stops it.",
            running.url()
        )
    });
    if !host.is_loopback() {
        eprintln!(
            "leasehold: listening on {host} with plain http, which shows keys to the network; put TLS in front of it"
        );
    }
    if interrupted
        .run_until_cancelled(tokio::task::spawn_blocking(move || child.wait()))
        .await
        .is_some()
    {
        return Err(unavailable(format!(
            "workerd was stopped or has crashed; it logs to {}",
            local.log_file().display()
        )));
    }
    blocking(move || local.stop()).await.map(|_| 0)
}

pub async fn stop(local: Local, output: Output) -> Result<i32, Outcome> {
    let stopped = blocking(move || local.stop()).await?.is_some();
    let prose = if stopped {
        "Stopped the local server. Its leases stay stored."
    } else {
        "No local server is running."
    };
    output.show(&Outcome::ok().with("stopped", stopped), || prose.to_owned());
    Ok(0)
}

pub fn bundle(folder: &Path, output: Output) -> Result<i32, Outcome> {
    bundle::write_deployable(folder).map_err(|error| Invalid::new("DIR", error.to_string()))?;
    let written = Outcome::ok()
        .with("dir", folder.display().to_string())
        .with("digest", bundle::digest());
    output.show(&written, || {
        format!("Wrote the Worker to {}.", folder.display())
    });
    Ok(0)
}

pub fn completions(shell: clap_complete::Shell, output: Output) -> i32 {
    let mut script = Vec::new();
    clap_complete::generate(
        shell,
        &mut <super::Arguments as clap::CommandFactory>::command(),
        "leasehold",
        &mut script,
    );
    let script = String::from_utf8_lossy(&script);
    output.show(&Outcome::ok().with("script", &*script), || {
        script.trim_end().to_owned()
    });
    0
}
