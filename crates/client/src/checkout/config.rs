//! `.leasehold.toml`, a project's committed settings.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use leasehold_api::Invalid;
use leasehold_api::arguments::Arguments;
use leasehold_api::scopes::Scope;
use leasehold_api::text::quoted;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer};

use super::commands::{CommandRule, RULES_MAX, ReadRule, Takes};
use super::path_list::PathList;
use super::pools::Pools;
use crate::encoding;

pub const FILE: &str = ".leasehold.toml";

#[derive(Debug, Default, Deserialize)]
pub struct Config {
    #[serde(alias = "id")]
    pub project: Option<String>,
    #[serde(alias = "url")]
    pub server: Option<String>,
    #[serde(default, deserialize_with = "word")]
    offline: OnOffline,
    #[serde(default, deserialize_with = "word")]
    stale: OnStale,
    #[serde(default, deserialize_with = "word")]
    guard: OnGuard,
    #[serde(default, deserialize_with = "word")]
    shell: OnShell,
    #[serde(default, deserialize_with = "word")]
    branches: OnBranches,
    #[serde(default, deserialize_with = "word")]
    edits: OnEdit,
    #[serde(default)]
    exclusive: PathList,
    #[serde(default)]
    warn: PathList,
    #[serde(default)]
    ignore: PathList,
    #[serde(default)]
    pools: Pools,
    #[serde(default)]
    commands: Vec<toml::Spanned<ReadRule>>,
    #[serde(flatten)]
    unknown: BTreeMap<String, toml::Value>,
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub offline: OnOffline,
    pub stale: OnStale,
    pub guard: OnGuard,
    pub shell: OnShell,
    pub branches: OnBranches,
    pub edits: OnEdit,
    /// Files that cannot be merged, so that `inform` keeps them to one checkout at a time.
    pub exclusive: PathList,
    /// Files of which a clash is only told.
    pub warn: PathList,
    /// Files that hooks and the guard leave alone.
    pub ignore: PathList,
    pub pools: Pools,
    pub commands: Vec<CommandRule>,
}

impl Policy {
    /// A lock that the settings name would keep nobody off in any other scope.
    pub(crate) fn check_scope(&self, claim: &Arguments) -> Result<(), Invalid> {
        let scope: Scope = claim
            .text("scope")
            .and_then(|it| it.parse().ok())
            .unwrap_or_default();
        let locks = ["locks", "any_of"]
            .into_iter()
            .filter_map(|list| claim.list(list));
        for lock in locks.flatten() {
            let of_rules = self.commands.iter().filter_map(|rule| match &rule.takes {
                Takes::Lock { name, scope, .. } if name.eq_ignore_ascii_case(lock) => Some(*scope),
                _ => None,
            });
            let known = Vec::from_iter(of_rules.chain(self.pools.scopes_of_member(lock)));
            if let Some(right) = known.first().filter(|_| !known.contains(&scope)) {
                let problem = format!(
                    "must be `{}` for {}, as {FILE} says",
                    right.name(),
                    quoted(lock)
                );
                return Err(Invalid::new("scope", problem));
            }
        }
        Ok(())
    }

    /// Each setting from the first part of a file that has it.
    pub(super) fn of(parts: &[Config]) -> Self {
        fn chosen<T: Default + PartialEq>(mut values: impl Iterator<Item = T>) -> T {
            values
                .find(|value| *value != T::default())
                .unwrap_or_default()
        }
        let list = |of: fn(&Config) -> &PathList| {
            let given = parts.iter().map(of).find(|list| !list.is_empty());
            given.cloned().unwrap_or_default()
        };
        let rules = parts.iter().flat_map(|part| &part.commands);
        Self {
            offline: chosen(parts.iter().map(|part| part.offline)),
            stale: chosen(parts.iter().map(|part| part.stale)),
            guard: chosen(parts.iter().map(|part| part.guard)),
            shell: chosen(parts.iter().map(|part| part.shell)),
            branches: chosen(parts.iter().map(|part| part.branches)),
            edits: chosen(parts.iter().map(|part| part.edits)),
            exclusive: list(|part| &part.exclusive),
            warn: list(|part| &part.warn),
            ignore: list(|part| &part.ignore),
            pools: Pools::joined(parts.iter().map(|part| &part.pools)),
            commands: rules
                .take(RULES_MAX)
                .filter_map(|rule| rule.get_ref().0.clone().ok())
                .collect(),
        }
    }
}

/// Whether a hook's lease and the guard keep agents in different checkouts apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnBranches {
    #[default]
    #[serde(alias = "refuse")]
    Block,
    Inform,
}

/// What the hook does about an edit to a file that another agent holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnEdit {
    #[default]
    #[serde(alias = "refuse")]
    Block,
    Warn,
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
pub(super) fn word<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    given: D,
) -> Result<T, D::Error> {
    T::deserialize(
        String::deserialize(given)?
            .trim()
            .to_lowercase()
            .into_deserializer(),
    )
}

/// Whether release 0.1 knows a setting of this name, in any case.
pub(super) fn is_released_setting(name: &str) -> bool {
    let settings = [
        "project", "id", "server", "url", "offline", "stale", "guard",
    ];
    settings.contains(&name.to_ascii_lowercase().as_str())
}

impl Config {
    /// Where the first rule starts that cannot be followed, and why.
    fn faulty_rule(&self) -> Option<(usize, String)> {
        if let Some(extra) = self.commands.get(RULES_MAX) {
            return Some((
                extra.span().start,
                format!("there are over {RULES_MAX} rules"),
            ));
        }
        self.commands
            .iter()
            .find_map(|rule| match rule.get_ref().0.as_ref().map(|it| &it.takes) {
                Err(problem) => Some((rule.span().start, problem.clone())),
                Ok(Takes::Pool(name)) if self.pools.get(name).is_none() => {
                    let problem = format!("there is no pool {} under [pools]", quoted(name));
                    Some((rule.span().start, problem))
                }
                _ => None,
            })
    }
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
    let at_byte = |start: usize, problem: &str| {
        let line = text
            .bytes()
            .take(start)
            .filter(|byte| *byte == b'\n')
            .count()
            + 1;
        unreadable(&format!("line {line}: {problem}"))
    };
    let mut config: Config = toml::from_str(&text)
        .map_err(|error| at_byte(error.span().map_or(0, |span| span.start), error.message()))?;
    if let Some((start, problem)) = config.faulty_rule() {
        return Err(at_byte(start, &problem));
    }
    for (name, value) in &config.unknown {
        // Passing over a misplaced `server` would mean a second authority.
        if is_released_setting(name)
            || value
                .as_table()
                .is_some_and(|table| table.keys().any(|name| is_released_setting(name)))
        {
            return Err(unreadable(&format!(
                "at {}: settings go in lower case, outside any table",
                quoted(name)
            )));
        }
        // A later version may know more settings, so the others only get a warning.
        eprintln!(
            "leasehold: ignoring {} in {}; it takes `project`, `server`, `offline`, `stale`, \
             `guard`, `shell`, `branches`, `edits`, `exclusive`, `warn`, `ignore`, \
             `[pools]` and `[[commands]]`",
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
    match toml::from_str(&text) {
        Ok(whole) => Policy::of(&[whole]),
        Err(_) => Policy::of(&sound_parts(&text)),
    }
}

/// The settings of a faulty file that can be read each on its own.
fn sound_parts(text: &str) -> Vec<Config> {
    let is_outside_tables = |line: &&str| !line.trim_start().starts_with('[');
    let lines: Vec<&str> = text.lines().take_while(is_outside_tables).collect();
    let starts = (0..lines.len()).filter(|&at| lines[at].contains('='));
    let setting = |start: usize| {
        // A list may go on over several lines.
        let mut ends = (start..lines.len()).filter(|&at| at == start || lines[at].contains(']'));
        ends.find_map(|end| toml::from_str(&lines[start..=end].join("\n")).ok())
    };
    let tables = text.lines().skip(lines.len());
    starts
        .filter_map(setting)
        .chain(sound_tables(&Vec::from_iter(tables)))
        .collect()
}

/// Each table that can be read, and of one that cannot, each line.
fn sound_tables(lines: &[&str]) -> Vec<Config> {
    let read = |lines: &[&str]| toml::from_str::<Config>(&lines.join("\n")).ok();
    let tables = lines.chunk_by(|_, next| !next.trim_start().starts_with('['));
    let parts = |table: &[&str]| match read(table) {
        Some(whole) => vec![whole],
        None => Vec::from_iter(table[1..].iter().filter_map(|line| read(&[table[0], line]))),
    };
    tables.flat_map(parts).collect()
}
