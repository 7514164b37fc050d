//! Whether every clone of a repository will use the server that this checkout uses.

use std::path::Path;

use leasehold_api::{Invalid, Outcome};
use leasehold_client::checkout::{self, Checkouts};
use leasehold_client::server::{self, Server};
use leasehold_client::settings::Settings;
use leasehold_protect::setup::Check;
use url::Url;

/// The URL in its one spelling, if it may go into the project's settings.
pub fn recordable(settings: &Settings, root: &Path, typed: &str) -> Result<String, Outcome> {
    let invalid = |problem: &str| Outcome::from(Invalid::new("--server", problem));
    let (url, _) = server::checked(typed, true).map_err(|_| {
        invalid("must be a plain https:// or http:// URL, such as https://leasehold.example.com")
    })?;
    if is_local(settings, &url) {
        return Err(invalid(
            "is this machine's own server, which no teammate reaches at that address; give its public URL",
        ));
    }
    if checkout::settings_folder(root) != root && recorded(settings)?.as_ref() != Some(&url) {
        return Err(invalid(
            "belongs in the main checkout's .leasehold.toml, which this worktree uses; run it there",
        ));
    }
    Ok(url)
}

fn is_local(settings: &Settings, url: &str) -> bool {
    let is_loopback = server::checked(url, true).is_ok_and(|(_, is_loopback)| is_loopback);
    let port = Url::parse(url).ok().and_then(|url| url.port());
    is_loopback && port.is_some() && port == settings.local.last_port()
}

/// The server in the checkout's settings, in its one spelling.
pub fn recorded(settings: &Settings) -> Result<Option<String>, Outcome> {
    let named = Checkouts::new(settings).select(None)?.server.clone();
    Ok(named.map(|url| server::checked(&url, true).map_or(url, |(url, _)| url)))
}

/// A warning, if this machine and a fresh clone would ask different servers.
pub fn split(settings: &Settings, recorded: Option<&str>) -> Option<Check> {
    const NAME: &str = "team";
    let url = match Server::choose(settings, recorded).ok()? {
        Server::Local { .. } => {
            return server::blank_url_warning()
                .map(|detail| Check::warning(NAME, detail, "set LEASEHOLD_URL"));
        }
        Server::Remote(address) => address.url,
    };
    match recorded {
        _ if is_local(settings, &url) => None,
        Some(recorded) if recorded == url => None,
        Some(recorded) => Some(Check::warning(
            NAME,
            format!(
                "LEASEHOLD_URL sends this machine to {url}, but the team's server is {recorded}"
            ),
            "unset LEASEHOLD_URL",
        )),
        None => Some(Check::warning(
            NAME,
            format!(
                "This machine uses {url}, but .leasehold.toml does not say so. Any other clone gets a \
                 private server, and can hold the same files"
            ),
            format!("run `leasehold init --server {url}`, and commit the file"),
        )),
    }
}

/// What `init` has to add. `chosen` is the server that it records.
pub(super) fn advice(settings: &Settings, chosen: Option<String>) -> Option<String> {
    let recorded = chosen.or_else(|| recorded(settings).ok()?);
    if let Err(failure) = Server::choose(settings, recorded.as_deref()) {
        return Some(failure.message());
    }
    let Check { detail, fix, .. } = split(settings, recorded.as_deref())?;
    Some(format!(
        "Warning: {detail}. To mend that, {}.",
        fix.unwrap_or_default()
    ))
}
