//! Which server a checkout talks to, and with which key.

use std::path::PathBuf;
use std::sync::Once;

use leasehold_api::key::DEFAULT_TENANT;
use leasehold_api::text::quoted;
use leasehold_api::{Outcome, Status};
use leasehold_runtime::{Local, Stamp};
use url::{Host, Url};

use crate::logins::Logins;
use crate::sandbox;
use crate::settings::Settings;

#[derive(Clone)]
pub enum Server {
    /// With no `key`, it uses the local agent key.
    Local {
        local: Local,
        key: Option<String>,
    },
    Remote(Address),
}

/// Has no `Debug`, so that the key cannot end up in a log.
#[derive(Clone)]
pub struct Address {
    /// Without a trailing slash.
    pub url: String,
    pub key: String,
    pub loopback: bool,
    /// Where to connect in place of the URL's port, which is in another network namespace.
    pub socket_file: Option<PathBuf>,
}

pub fn unavailable(cause: impl std::fmt::Display) -> Outcome {
    Outcome::failure(
        Status::Unavailable,
        format!("Leasehold is unavailable: {cause}."),
    )
}

/// A CI job that is not given its secrets has the variables, but blank.
pub fn blank_url_warning() -> Option<&'static str> {
    let is_blank = std::env::var("LEASEHOLD_URL").is_ok_and(|url| url.trim().is_empty());
    is_blank.then_some(
        "LEASEHOLD_URL is set but empty, so this uses a private server on this machine, and sees \
         nobody else's leases. Give it a value, or record the server with `leasehold init --server URL`",
    )
}

impl Address {
    /// Checks a URL that a person has given.
    pub fn typed(url: &str, key: String, allow_http: bool) -> Result<Self, Outcome> {
        let (url, loopback) = checked(url, allow_http)?;
        Ok(Self {
            url,
            key,
            loopback,
            socket_file: None,
        })
    }
}

impl Server {
    /// `named` is the server in the checkout's `.leasehold.toml`. A named server is never
    /// replaced by the local one, which would be a second authority.
    pub fn choose(settings: &Settings, named: Option<&str>) -> Result<Self, Outcome> {
        if settings
            .key
            .as_ref()
            .is_some_and(|key| !key.bytes().all(|byte| byte.is_ascii_graphic()))
        {
            return Err(unavailable(
                "LEASEHOLD_KEY has spaces or other characters that no key has; copy it again",
            ));
        }
        let logins = Logins::load(&settings.home)?;
        let named = named.map(|url| {
            checked(url, true).map_err(|_| {
                unavailable("`server` in .leasehold.toml must be a plain https:// or http:// URL")
            })
        });
        let (url, loopback, key) =
            match (&settings.url, named.transpose()?, &logins.default) {
                (Some(url), ..) => checked(url, true)
                    .map(|(url, loopback)| (url, loopback, settings.key.clone()))?,
                // LEASEHOLD_KEY goes only where its user has sent it, never where a cloned file
                // says.
                (None, Some((url, loopback)), _) => (url, loopback, None),
                (None, None, Some(url)) => checked(url, true)
                    .map(|(url, loopback)| (url, loopback, settings.key.clone()))?,
                (None, None, None) => {
                    return Self::local(settings);
                }
            };
        let stored = logins.key(&url, settings.is_admin);
        // A login has asked for plain http already, if it needed to.
        checked(&url, settings.allow_http || stored.is_some())?;
        let missing = || {
            if settings.key.is_some() {
                return unavailable(format!(
                    "there is no key for {}, since LEASEHOLD_KEY is not sent to a server that only \
                     .leasehold.toml names. If that is your team's, set LEASEHOLD_URL to it",
                    quoted(&url)
                ));
            }
            unavailable(format!(
                "there is no key for {}. Ask a teammate to run `leasehold invite`, and run \
                 `leasehold join LINK` here. With a key, run `leasehold login` with that URL, or \
                 set LEASEHOLD_URL and LEASEHOLD_KEY",
                quoted(&url)
            ))
        };
        Ok(Self::Remote(Address {
            key: key.or(stored).ok_or_else(missing)?,
            url,
            loopback,
            socket_file: None,
        }))
    }

    /// The local server's owner is its admin.
    fn local(settings: &Settings) -> Result<Self, Outcome> {
        static WARNING: Once = Once::new();
        if let Some(warning) = blank_url_warning() {
            WARNING.call_once(|| eprintln!("leasehold: {warning}."));
        }
        let local = settings.local.clone();
        let key = match &settings.key {
            None if settings.is_admin => Some(local.root_secret().map_err(unavailable)?),
            key => key.clone(),
        };
        Ok(Self::Local { local, key })
    }

    /// Tells it from other servers.
    pub fn name(&self) -> &str {
        match self {
            Self::Local { .. } => "local",
            Self::Remote(address) => &address.url,
        }
    }

    /// A connection that was opened under another stamp may lead to a server that has lost its data.
    pub fn stamp(&self) -> Option<Stamp> {
        match self {
            Self::Local { local, .. } => Some(local.stamp()),
            Self::Remote(_) => None,
        }
    }

    /// Why the local server's storage has just failed a call on this project, if it has.
    pub fn storage_failure(&self, project: &str) -> Option<Outcome> {
        let Self::Local { local, .. } = self else {
            return None;
        };
        let trouble = local.storage().cause_of_failure(DEFAULT_TENANT, project)?;
        Some(unavailable(format!(
            "{trouble}. To mend it, {}",
            trouble.fix()
        )))
    }

    /// Starts the local server if need be.
    pub async fn address(&self) -> Result<Address, Outcome> {
        let found = self.locate(|local| local.ensure().map(Some)).await?;
        found.ok_or_else(|| unavailable("the local server did not start"))
    }

    /// `None` if the local server is not running.
    pub async fn running_address(&self) -> Option<Address> {
        self.locate(Local::find).await.ok()?
    }

    async fn locate(
        &self,
        find: fn(&Local) -> leasehold_runtime::Result<Option<leasehold_runtime::Running>>,
    ) -> Result<Option<Address>, Outcome> {
        let (local, key) = match self {
            Self::Remote(address) => return Ok(Some(address.clone())),
            Self::Local { local, key } => (local.clone(), key.clone()),
        };
        blocking(move || {
            let Some(running) = find(&local)? else {
                return Ok(None);
            };
            Ok(Some(Address {
                url: running.url(),
                key: key.map_or_else(|| local.agent_key(), Ok)?,
                loopback: true,
                socket_file: local.socket_file(&running),
            }))
        })
        .await
    }

    /// Installs workerd, if the local server needs that first.
    pub async fn prepare(&self) -> Result<(), Outcome> {
        let Self::Local { local, .. } = self else {
            return Ok(());
        };
        let local = local.clone();
        blocking(move || {
            if local.needs_install() && local.find()?.is_none() {
                local.install()?;
            }
            Ok(())
        })
        .await
    }
}

/// Runs a step of the local runtime without holding up other calls.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> leasehold_runtime::Result<T> + Send + 'static,
) -> Result<T, Outcome> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(unavailable)?
        .map_err(|error| {
            if error.is_forbidden_write() {
                sandbox::refusal(format!("the local server cannot be started: {error}"))
            } else {
                unavailable(error)
            }
        })
}

/// The URL in its one spelling, and whether it is on this machine. The text is not repeated in an
/// error, since it may hold a key.
pub fn checked(typed: &str, allow_http: bool) -> Result<(String, bool), Outcome> {
    let url = Url::parse(typed.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    let url =
        url.ok_or_else(|| unavailable("the server's URL must start with https:// or http://"))?;
    if !url.username().is_empty()
        || url.password().is_some()
        || url.query().is_some()
        || url.fragment().is_some()
    {
        return Err(unavailable(
            "the server's URL may hold no user, password or query; the key goes in LEASEHOLD_KEY",
        ));
    }
    let loopback = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    if url.scheme() == "http" && !loopback && !allow_http {
        return Err(unavailable(
            "plain http would show the key to the network; use https, or ask for it with `login \
             --allow-http` or LEASEHOLD_ALLOW_HTTP=1",
        ));
    }
    Ok((url.as_str().trim_end_matches('/').to_owned(), loopback))
}

#[cfg(test)]
mod tests {
    use super::checked;

    #[test]
    fn plain_http_is_for_loopback_unless_asked_for() {
        assert_eq!(
            checked("HTTP://LocalHost:80/", false),
            Ok(("http://localhost".to_owned(), true))
        );
        assert_eq!(
            checked("https://leases.example/team/", false),
            Ok(("https://leases.example/team".to_owned(), false))
        );
        assert!(
            checked("http://leases.example", false)
                .unwrap_err()
                .message()
                .contains("LEASEHOLD_ALLOW_HTTP")
        );
        assert!(checked("http://leases.example", true).is_ok());
    }

    #[test]
    fn a_key_in_the_url_is_refused_and_not_repeated() {
        for url in [
            "https://me:hunter2@leases.example",
            "https://leases.example/?key=hunter2",
            "hunter2",
        ] {
            assert!(
                !checked(url, true)
                    .unwrap_err()
                    .message()
                    .contains("hunter2")
            );
        }
    }
}
