//! `leasehold login`, `logout` and `dashboard`: signing in to a server.

use std::io::IsTerminal;
use std::process::Stdio;

use leasehold_api::admin::Operation;
use leasehold_api::text::Row;
use leasehold_api::{Invalid, Outcome, Status};
use serde_json::Value;

use super::{admin_address, request};
use crate::cli::output::Output;
use crate::logins::Logins;
use crate::server::{self, Address, unavailable};
use crate::settings::Settings;

/// The key is never an argument, where other users and the shell's history would see it.
pub async fn login(
    settings: &Settings,
    url: &str,
    allow_http: bool,
    default: bool,
    output: Output,
) -> Result<i32, Outcome> {
    let (url, loopback) = server::checked(url, allow_http || settings.allow_http)?;
    let typed = match &settings.key {
        Some(key) => Ok(key.clone()),
        None if std::io::stdin().is_terminal() => rpassword::prompt_password("Key: "),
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
            "is missing or garbled; type it at the prompt, pipe it in, or set LEASEHOLD_KEY",
        )
        .into());
    }
    let shown = request(
        &Address {
            url: url.clone(),
            key: key.clone(),
            loopback,
        },
        None,
        Operation::ShowTenant,
        "",
        &Value::Null,
    )
    .await;
    if shown.status() != Status::Ok {
        return Err(shown);
    }
    Logins::update(&settings.home, |logins| {
        logins.keys.insert(url.clone(), key);
        logins.default = default.then(|| url.clone()).or(logins.default.take());
    })?;
    let (tenant, role) = (
        Row::from(shown.get("tenant")).text("name"),
        Row::from(shown.get("key")).text("role"),
    );
    let scope = if default {
        "Projects that name no server now use it"
    } else {
        "Projects that name it now use this key"
    };
    output.show(&shown.clone().with("url", url.as_str()), || {
        format!("Logged in to {url} as {role} of tenant {tenant}. {scope}.")
    });
    Ok(0)
}

pub fn logout(settings: &Settings, url: Option<&str>, output: Output) -> Result<i32, Outcome> {
    let named = url
        .map(|url| server::checked(url, true))
        .transpose()?
        .map(|(url, _)| url);
    let mut forgotten = None;
    Logins::update(&settings.home, |logins| {
        forgotten = named
            .or_else(|| logins.default.clone())
            .filter(|url| logins.keys.remove(url).is_some());
        logins
            .default
            .take_if(|default| forgotten.as_ref() == Some(default));
    })?;
    let url = forgotten.ok_or_else(|| {
        Outcome::failure(
            Status::NotFound,
            "No key is stored for that server. Give the URL that you logged in to.",
        )
    })?;
    output.show(&Outcome::ok().with("url", url.as_str()), || {
        format!("Forgot the key for {url}.")
    });
    Ok(0)
}

pub async fn dashboard(settings: &Settings, open: bool, output: Output) -> Result<i32, Outcome> {
    let (address, project) = admin_address(settings).await?;
    let made = request(&address, None, Operation::CreateCode, "", &Value::Null).await;
    let Some(code) = made
        .get("code")
        .as_str()
        .filter(|_| made.status() == Status::Ok)
    else {
        return Err(made);
    };
    // A fragment is never sent to a server, so the code reaches no log.
    let fragment = url::form_urlencoded::Serializer::new(String::new())
        .append_pair("code", code)
        .append_pair("project", &project)
        .finish();
    let url = format!("{}/dashboard#{fragment}", address.url);
    output.show(&Outcome::ok().with("url", url.as_str()), || {
        format!("This link works once, for a minute:\n{url}")
    });
    if open && !output.json {
        let opener: &[&str] = if cfg!(target_os = "macos") {
            &["open"]
        } else if cfg!(windows) {
            &["rundll32", "url.dll,FileProtocolHandler"]
        } else {
            &["xdg-open"]
        };
        let _ = std::process::Command::new(opener[0])
            .args(&opener[1..])
            .arg(&url)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
    }
    Ok(0)
}
