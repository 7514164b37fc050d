//! `.leasehold.toml`, a project's committed settings.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use leasehold_api::Invalid;
use leasehold_api::text::quoted;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer};

use crate::encoding;

pub const FILE: &str = ".leasehold.toml";

#[derive(Debug, Default, Deserialize)]
pub struct Config {
    #[serde(alias = "id")]
    pub project: Option<String>,
    #[serde(alias = "url")]
    pub server: Option<String>,
    #[serde(default, deserialize_with = "word")]
    pub offline: OnOffline,
    #[serde(default, deserialize_with = "word")]
    pub stale: OnStale,
    #[serde(default, deserialize_with = "word")]
    pub guard: OnGuard,
    #[serde(default, deserialize_with = "word")]
    pub shell: OnShell,
    #[serde(flatten)]
    unknown: BTreeMap<String, toml::Value>,
}

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub offline: OnOffline,
    pub stale: OnStale,
    pub guard: OnGuard,
    pub shell: OnShell,
}

/// What an edit hook and the guard do when the server gives no answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnOffline {
    #[default]
    Warn,
    #[serde(alias = "refuse")]
    Block,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnStale {
    #[default]
    Warn,
    #[serde(alias = "block")]
    Refuse,
    Off,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnGuard {
    #[default]
    #[serde(alias = "block")]
    Refuse,
    Warn,
}

/// What the hook does about a shell command that would harm another agent's work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnShell {
    #[default]
    #[serde(alias = "refuse")]
    Block,
    Warn,
    Off,
}

/// A choice, in any case.
fn word<'de, D: Deserializer<'de>, T: Deserialize<'de>>(given: D) -> Result<T, D::Error> {
    T::deserialize(
        String::deserialize(given)?
            .trim()
            .to_lowercase()
            .into_deserializer(),
    )
}

/// A file that cannot be read is an error: carrying on could mean another project or server.
pub fn read(root: &Path) -> Result<Config, Invalid> {
    let path = root.join(FILE);
    let unreadable = |cause: &str| {
        Invalid::new(
            FILE,
            format!("{} cannot be read ({cause}); correct it", path.display()),
        )
    };
    let text = match std::fs::read(&path) {
        Ok(bytes) => {
            encoding::decode(&bytes)
                .ok_or_else(|| unreadable("it is not UTF-8 text"))?
                .0
        }
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Config::default()),
        Err(error) => return Err(unreadable(&error.to_string())),
    };
    let mut config: Config = toml::from_str(&text).map_err(|error| {
        let line = error.span().map_or(1, |span| {
            text.bytes()
                .take(span.start)
                .filter(|byte| *byte == b'\n')
                .count()
                + 1
        });
        unreadable(&format!("line {line}: {}", error.message()))
    })?;
    let is_setting = |name: &str| {
        [
            "project", "id", "server", "url", "offline", "stale", "guard",
        ]
        .contains(&name.to_ascii_lowercase().as_str())
    };
    for (name, value) in &config.unknown {
        // Passing over a misplaced `server` would mean a second authority.
        if is_setting(name)
            || value
                .as_table()
                .is_some_and(|table| table.keys().any(|name| is_setting(name)))
        {
            return Err(unreadable(&format!(
                "at {}: settings go in lower case, outside any table",
                quoted(name)
            )));
        }
        // A later version may know more settings, so the others only get a warning.
        eprintln!(
            "leasehold: ignoring {} in {}; it takes `project`, `server`, `offline`, `stale`, \
             `guard` and `shell`",
            quoted(name),
            path.display()
        );
    }
    for setting in [&mut config.project, &mut config.server] {
        setting.take_if(|value| value.trim().is_empty());
    }
    Ok(config)
}

/// The policy, also of a file that has a faulty line: a typo must not turn `offline = "block"` off.
/// A key inside a table is no setting.
pub fn policy_at(directory: &Path) -> Policy {
    let bytes = std::fs::read(super::settings_folder(directory).join(FILE)).unwrap_or_default();
    let text = encoding::decode(&bytes)
        .map(|(text, _)| text)
        .unwrap_or_default();
    let lines: Vec<Config> = match toml::from_str(&text) {
        Ok(whole) => vec![whole],
        Err(_) => text
            .lines()
            .take_while(|line| !line.trim_start().starts_with('['))
            .filter_map(|line| toml::from_str(line).ok())
            .collect(),
    };
    fn chosen<T: Default + PartialEq>(mut values: impl Iterator<Item = T>) -> T {
        values
            .find(|value| *value != T::default())
            .unwrap_or_default()
    }
    Policy {
        offline: chosen(lines.iter().map(|line| line.offline)),
        stale: chosen(lines.iter().map(|line| line.stale)),
        guard: chosen(lines.iter().map(|line| line.guard)),
        shell: chosen(lines.iter().map(|line| line.shell)),
    }
}
