//! The relay's file of resources. Only this file says what is dialled or run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use leasehold_api::devices::Device;
use leasehold_api::text::quoted;
use serde::Deserialize;
use toml::{Spanned, Value};

const RESOURCES_MAX: usize = 500;
const KEYS_MAX: usize = 50;
const TEXT_BYTES: usize = 200;
const TIMEOUT_SECS_DEFAULT: u64 = 300;
const TIMEOUT_SECS_MAX: u64 = 3_600;

#[derive(Clone, Debug)]
pub struct Resource {
    pub id: String,
    pub(super) kind: String,
    pub(super) summary: String,
    pub(super) target: Target,
    pub(super) start: Option<Program>,
    pub(super) reset: Option<Program>,
    pub(super) check: Option<Program>,
    pub(super) keys: Vec<String>,
    /// For each of `reset` and `check`, and for `start` to open its port.
    pub(super) timeout: Duration,
    env: BTreeMap<String, String>,
    /// The file's folder, where its commands run.
    folder: PathBuf,
}

#[derive(Clone, Debug)]
pub(super) enum Target {
    Tcp(String),
    Command(Program),
}

/// A program and its arguments.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Program(String, Vec<String>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default, alias = "resources")]
    resource: Vec<Spanned<Written>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    id: Spanned<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(default)]
    summary: String,
    tcp: Option<Spanned<Value>>,
    command: Option<Program>,
    start: Option<Program>,
    reset: Option<Program>,
    check: Option<Program>,
    #[serde(default)]
    env: BTreeMap<String, Value>,
    keys: Option<Spanned<Vec<String>>>,
    timeout_secs: Option<Spanned<Value>>,
}

/// What is wrong, and at which byte of the file.
type Fault = (usize, String);

/// Reads the text of a file in `folder`. An error names the line and the fix.
pub fn read(text: &str, folder: &Path) -> Result<Vec<Resource>, String> {
    resources(text, folder).map_err(|(start, problem)| {
        let line = text.bytes().take(start).filter(|it| *it == b'\n').count() + 1;
        format!("line {line}: {problem}")
    })
}

fn resources(text: &str, folder: &Path) -> Result<Vec<Resource>, Fault> {
    let file: File = toml::from_str(text).map_err(|error| {
        let start = error.span().map_or(0, |span| span.start);
        (start, error.message().to_owned())
    })?;
    let mut ids = BTreeSet::new();
    let check = |written: Spanned<Written>| {
        let (start, id) = (written.span().start, &written.get_ref().id);
        if !ids.insert(id.get_ref().trim().to_ascii_lowercase()) {
            return Err(at(id, "another resource has this id; give each its own"));
        }
        if ids.len() > RESOURCES_MAX {
            let problem = format!("a relay takes {RESOURCES_MAX} resources; start another");
            return Err((start, problem));
        }
        written.into_inner().checked(start, folder)
    };
    file.resource.into_iter().map(check).collect()
}

fn at<T>(place: &Spanned<T>, problem: impl Into<String>) -> Fault {
    (place.span().start, problem.into())
}

/// Text as it is, and a number or a flag as it is written.
fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Integer(number) => Some(number.to_string()),
        Value::Boolean(flag) => Some(flag.to_string()),
        _ => None,
    }
}

impl Written {
    fn checked(self, start: usize, folder: &Path) -> Result<Resource, Fault> {
        let id = self.id.get_ref().trim().to_owned();
        if !Device::is_valid_id(&id) {
            return Err(at(&self.id, "`id` takes 1 to 63 letters, digits and `-`"));
        }
        let target = match (&self.tcp, self.command) {
            (Some(address), None) => Target::Tcp(authority(address)?),
            (None, Some(program)) => Target::Command(program),
            _ => return Err((start, format!("give {id} either `tcp` or `command`"))),
        };
        let kind = self.kind.unwrap_or_else(|| "service".to_owned());
        if kind.len().max(self.summary.len()) > TEXT_BYTES {
            let problem =
                format!("`type` and `summary` take {TEXT_BYTES} bytes each; shorten them");
            return Err((start, problem));
        }
        let variable = |(name, value): (String, Value)| match text_of(&value) {
            Some(text) if !name.is_empty() && !name.contains('=') => Ok((name, text)),
            _ => Err((
                start,
                format!("write {} in `env` as NAME = \"text\"", quoted(&name)),
            )),
        };
        Ok(Resource {
            id,
            kind: kind.trim().to_owned(),
            summary: self.summary,
            target,
            start: self.start,
            reset: self.reset,
            check: self.check,
            keys: self
                .keys
                .as_ref()
                .map(keys)
                .transpose()?
                .unwrap_or_default(),
            timeout: timeout(self.timeout_secs.as_ref())?,
            env: self
                .env
                .into_iter()
                .map(variable)
                .collect::<Result<_, _>>()?,
            folder: folder.to_owned(),
        })
    }
}

fn authority(typed: &Spanned<Value>) -> Result<String, Fault> {
    let text = typed.get_ref().as_str().unwrap_or_default().trim();
    let address = crate::network::authority(text).unwrap_or(text);
    let is_port = |port: &str| port.parse::<u16>().is_ok_and(|port| port > 0);
    match address.rsplit_once(':') {
        Some((host, port))
            if !host.is_empty() && !host.contains(['/', '@', ' ']) && is_port(port) =>
        {
            Ok(address.to_owned())
        }
        _ => Err(at(
            typed,
            "write `tcp` as \"HOST:PORT\", such as \"127.0.0.1:5432\"",
        )),
    }
}

fn keys(typed: &Spanned<Vec<String>>) -> Result<Vec<String>, Fault> {
    let keys = Vec::from_iter(typed.get_ref().iter().map(|key| key.trim().to_owned()));
    let is_name = |key: &String| leasehold_api::key::Identity::is_plain(key);
    if !(1..=KEYS_MAX).contains(&keys.len()) || !keys.iter().all(is_name) {
        let problem = format!(
            "`keys` lists the names or ids of 1 to {KEYS_MAX} keys, never a key itself; leave it \
             out to admit all"
        );
        return Err(at(typed, problem));
    }
    Ok(keys)
}

fn timeout(typed: Option<&Spanned<Value>>) -> Result<Duration, Fault> {
    let Some(typed) = typed else {
        return Ok(Duration::from_secs(TIMEOUT_SECS_DEFAULT));
    };
    let secs = text_of(typed.get_ref()).and_then(|text| text.trim().parse().ok());
    let secs = secs.filter(|secs| (1..=TIMEOUT_SECS_MAX).contains(secs));
    let out_of_range = || {
        at(
            typed,
            format!("`timeout_secs` is from 1 to {TIMEOUT_SECS_MAX}"),
        )
    };
    secs.map(Duration::from_secs).ok_or_else(out_of_range)
}

impl TryFrom<Value> for Program {
    type Error = &'static str;

    /// Text is a line for the system's shell.
    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let shell = if cfg!(windows) {
            ["cmd", "/C"]
        } else {
            ["sh", "-c"]
        };
        let words = match value {
            Value::String(line) if !line.trim().is_empty() => {
                Some(vec![shell[0].to_owned(), shell[1].to_owned(), line])
            }
            Value::Array(words) => words.iter().map(text_of).collect(),
            _ => None,
        };
        let mut words = words.unwrap_or_default().into_iter();
        let program = words.next();
        let program = program.ok_or("write a command as a line, or as a list of its words")?;
        Ok(Self(program, words.collect()))
    }
}

impl Resource {
    /// It gets the relay's environment without Leasehold's own variables, which may hold a key.
    pub(super) fn command(&self, Program(program, arguments): &Program) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(program);
        for (name, _) in std::env::vars_os() {
            if name
                .to_string_lossy()
                .to_ascii_uppercase()
                .starts_with("LEASEHOLD_")
            {
                command.env_remove(name);
            }
        }
        command.args(arguments).current_dir(&self.folder);
        command.env("LEASEHOLD_RESOURCE", &self.id).envs(&self.env);
        // The relay's own output may be JSON, so a command's goes to its log.
        command.stdin(Stdio::null()).stdout(std::io::stderr());
        command
    }
}
