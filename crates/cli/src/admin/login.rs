//! `leasehold login`, `logout` and `dashboard`: signing in to a server.

use std::io::IsTerminal;
use std::process::Stdio;

use clap::Args;
use leasehold_api::admin::{CreateCode, ShowTenant, SignInCode, TenantAndKey};
use leasehold_api::text::printable;
use leasehold_api::{Empty, Invalid, Outcome, Status};
use leasehold_client::logins::Logins;
use leasehold_client::server::{self, Address, unavailable};
use leasehold_client::settings::Settings;
use serde::Serialize;

use super::{Routes, admin_address};
use crate::init;
use crate::output::Output;

#[derive(Args)]
pub struct LoginOptions {
    /// Such as https://leasehold.example.com [default: LEASEHOLD_URL, else the one in .leasehold.toml]
    url: Option<String>,
    /// Allow plain http to another machine, which shows the key to the network
    #[arg(long)]
    allow_http: bool,
    /// Use it only for projects whose .leasehold.toml names it
    #[arg(long)]
    no_default: bool,
}

#[derive(Serialize)]
struct Link<'a> {
    url: &'a str,
}

pub async fn login(
    settings: &Settings,
    options: LoginOptions,
    output: Output,
) -> Result<i32, Outcome> {
    // A server that one repository names is no default for the others.
    let is_default = !options.no_default && options.url.is_some();
    let mut settings = settings.clone();
    if options.url.is_none() && settings.url.is_none() {
        // LEASEHOLD_KEY goes only where its user has sent it, never where a cloned file says.
        settings.key = None;
    }
    let settings = &settings;
    let named = options
        .url
        .map_or_else(|| implied_url(settings), |url| Ok(Some(url)))?;
    let problem = "is needed, since no .leasehold.toml here names a server";
    let named = named.ok_or_else(|| Invalid::new("URL", problem))?;
    let mut address = Address::typed(
        &named,
        String::new(),
        options.allow_http || settings.allow_http,
    )?;
    address.key = read_key(settings, &format!("Key for {}: ", address.url))?;
    let url = address.url.clone();
    let shown = Routes::at(&address)
        .request::<ShowTenant>("", &Empty {})
        .await;
    let reply: TenantAndKey = shown.reply()?;
    Logins::update(&settings.home, |logins| {
        logins.store(&url, address.key, None);
        if is_default {
            logins.default = Some(url.clone());
        }
    })?;
    let tenant = printable(&reply.tenant.name);
    let role = reply.key.role.name();
    let scope = if is_default {
        "Projects that name no server now use it"
    } else {
        "Projects that name it now use this key"
    };
    output.show(&shown.replace(&Link { url: &url }), || {
        format!("Logged in to {url} as {role} of tenant {tenant}. {scope}.")
    });
    Ok(0)
}

fn implied_url(settings: &Settings) -> Result<Option<String>, Outcome> {
    match &settings.url {
        Some(url) => Ok(Some(url.clone())),
        None => init::server::recorded(settings),
    }
}

/// The key is never an argument, where other users and the shell's history would see it.
pub(super) fn read_key(settings: &Settings, prompt: &str) -> Result<String, Outcome> {
    let typed = match &settings.key {
        Some(key) => Ok(key.clone()),
        None if std::io::stdin().is_terminal() => rpassword::prompt_password(prompt),
        None => std::io::stdin()
            .lines()
            .next()
            .unwrap_or_else(|| Ok(String::new())),
    };
    let key = typed
        .map_err(unavailable)?
        .trim_start_matches('\u{feff}')
        .trim()
        .to_owned();
    if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Invalid::new(
            "key",
            "is missing or garbled; type it at the prompt, pipe it in, or give the URL and set LEASEHOLD_KEY",
        )
        .into());
    }
    Ok(key)
}

pub fn logout(settings: &Settings, url: Option<&str>, output: Output) -> Result<i32, Outcome> {
    let implied = implied_url(settings).unwrap_or_default();
    let named = (url.or(implied.as_deref()))
        .map(|url| server::checked(url, true))
        .transpose()?
        .map(|(url, _)| url);
    let mut forgotten = None;
    Logins::update(&settings.home, |logins| {
        let Some(url) = named.or_else(|| logins.default.clone()) else {
            return;
        };
        logins.admin_keys.remove(&url);
        if logins.keys.remove(&url).is_some() {
            logins.default.take_if(|default| *default == url);
            forgotten = Some(url);
        }
    })?;
    let url = forgotten.ok_or_else(|| {
        Outcome::failure(
            Status::NotFound,
            "No key is stored for that server. Give the URL that you logged in to.",
        )
    })?;
    output.success(&Link { url: &url }, || format!("Forgot the key for {url}."));
    Ok(0)
}

pub async fn dashboard(settings: &Settings, open: bool, output: Output) -> Result<i32, Outcome> {
    let (address, project) = admin_address(settings).await?;
    if address.socket_file.is_some() {
        return Err(server::unavailable(
            "the local server was started with another network than this one, so no browser here \
             can reach it; run `leasehold stop`, and then this command again",
        ));
    }
    let made = Routes::at(&address)
        .request::<CreateCode>("", &Empty {})
        .await;
    let SignInCode { code, .. } = made.reply()?;
    // A fragment is never sent to a server, so the code reaches no log.
    let fragment = url::form_urlencoded::Serializer::new(String::new())
        .append_pair("code", &code)
        .append_pair("project", &project)
        .finish();
    let url = format!("{}/dashboard#{fragment}", address.url);
    output.success(&Link { url: &url }, || {
        format!("This link works once, for a minute:\n{url}")
    });
    if open && !output.json {
        open_in_browser(&url);
    }
    Ok(0)
}

/// A failure is passed over, because the link has been printed too.
fn open_in_browser(url: &str) {
    let opener: &[&str] = if cfg!(target_os = "macos") {
        &["open"]
    } else if cfg!(windows) {
        &["rundll32", "url.dll,FileProtocolHandler"]
    } else {
        &["xdg-open"]
    };
    let _ = std::process::Command::new(opener[0])
        .args(&opener[1..])
        .arg(url)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
}
