//! Replaces what differs from run to run, and keeps as much of its meaning as is stable.
//!
//! Ids and fences are numbered as they appear, so the same one must come back in the same places.
//! Times and spans are rounded, so a slow machine passes and a wrong deadline does not.

use std::path::Path;
use std::time::UNIX_EPOCH;

use regex_lite::{Captures, Regex};

use crate::support::{Value, millis};

/// Times and spans are rounded to this many minutes.
const MINUTES: i64 = 10;
/// How long a script may take. It is under half of that, so that a hook's lease of 5 minutes is
/// not on the edge between two labels.
const SLACK_SECS: i64 = 280;
/// Fields that count the seconds to or from now.
const SPANS: [&str; 5] = [
    "expires_in_secs",
    "idle_secs",
    "progress",
    "uptime_secs",
    "waited_secs",
];
/// Fences start from the clock, so they are above this and counts are not.
const FENCE_MIN: u64 = 1_000_000_000_000;

const RELEASED_VERSION: &str = "0.1.0";

const IN_TEXT: &str = r"(?x)
    (?<key>\blh1\.[\w.-]{20,}|\bdefault\.[0-9a-f]{32}\.[\w-]+)
  | (?<time>\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z)
  | Unix\x20(?<unix>\d{10})
  | runtime_pid\x20+(?<pid>\d+)
  | (?<port>127\.0\.0\.1:\d+)
  | (?<id>\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b)
  | (?<fence>\b[12]\d{15}\b)
  | (?<hex>\bt?[0-9a-f]{8,}\b)
  | (?<span>\b(\d+h(\x20\d+m)?|\d+m(\x20\d+s)?|\d+s)\b)
";

pub struct Volatile {
    sandbox: String,
    in_text: Regex,
    padding: Regex,
    ids: Vec<String>,
    fences: Vec<String>,
}

impl Volatile {
    pub fn new(sandbox: &Path) -> Self {
        Self {
            sandbox: sandbox.to_str().unwrap().to_owned(),
            in_text: Regex::new(IN_TEXT).unwrap(),
            padding: Regex::new("  +").unwrap(),
            ids: Vec::new(),
            fences: Vec::new(),
        }
    }

    pub fn replace(&mut self, answer: &mut Value) {
        self.replace_in("", answer);
    }

    fn replace_in(&mut self, field: &str, value: &mut Value) {
        match value {
            Value::Object(fields) => {
                for (name, value) in fields {
                    self.replace_in(name, value);
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.replace_in(field, item);
                }
            }
            Value::String(text) => *text = self.text(text),
            Value::Number(number) => {
                // The `#` keeps a number apart from the same value as text.
                if let Some(label) = number
                    .as_f64()
                    .and_then(|number| self.number(field, number as u64))
                {
                    *value = format!("#<{label}>").into();
                }
            }
            _ => {}
        }
    }

    fn number(&mut self, field: &str, number: u64) -> Option<String> {
        if SPANS.contains(&field) {
            Some(span(number as i64))
        } else if field == "waited_ms" {
            Some(span(number as i64 / 1_000))
        } else if field == "until" && number > 0 {
            Some(time(number))
        } else if field == "runtime_pid" {
            Some("pid".to_owned())
        } else if number >= FENCE_MIN {
            Some(format!(
                "fence {}",
                place(&mut self.fences, &number.to_string())
            ))
        } else {
            None
        }
    }

    fn text(&mut self, text: &str) -> String {
        let mut text = text.replace(&self.sandbox, "<sandbox>");
        for version in [RELEASED_VERSION, env!("CARGO_PKG_VERSION")] {
            text = text.replace(version, "<version>");
        }
        // These columns are as wide as the spans in them.
        if text.contains("  ENDS IN  ") || text.contains("  WAITED  ") {
            text = self.padding.replace_all(&text, "  ").into_owned();
        }
        let label = |found: &Captures| {
            let (whole, is) = (&found[0], |group| found.name(group).is_some());
            let label = if is("key") {
                "key".to_owned()
            } else if is("time") {
                time(millis(&whole.into()) / 1_000)
            } else if is("unix") {
                format!("Unix {}", time(found["unix"].parse().unwrap()))
            } else if is("pid") {
                "runtime_pid".to_owned()
            } else if is("port") {
                "address".to_owned()
            } else if is("fence") {
                format!("fence {}", place(&mut self.fences, whole))
            } else if is("span") {
                span(whole.split(' ').map(seconds).sum())
            } else {
                format!("id {}:{}", place(&mut self.ids, whole), whole.len())
            };
            format!("<{label}>")
        };
        self.in_text.replace_all(&text, label).into_owned()
    }
}

/// Counts from 1 in order of appearance. The first characters of an id stand for all of it.
fn place(seen: &mut Vec<String>, id: &str) -> usize {
    let is_same = |known: &String| known.starts_with(id) || id.starts_with(known);
    if let Some(index) = seen.iter().position(is_same) {
        return index + 1;
    }
    seen.push(id.to_owned());
    seen.len()
}

/// Reads `45s`, `9m` or `2h`.
fn seconds(part: &str) -> i64 {
    let (count, unit) = part.split_at(part.len() - 1);
    let unit = match unit {
        "h" => 3_600,
        "m" => 60,
        _ => 1,
    };
    count.parse::<i64>().unwrap() * unit
}

fn rounded_minutes(secs: i64) -> i64 {
    (secs + SLACK_SECS).div_euclid(MINUTES * 60) * MINUTES
}

fn span(secs: i64) -> String {
    format!("about {} min", rounded_minutes(secs))
}

fn time(unix_secs: u64) -> String {
    let now = UNIX_EPOCH.elapsed().unwrap().as_secs();
    match rounded_minutes(unix_secs as i64 - now as i64) {
        0 => "now".to_owned(),
        minutes => format!("now{minutes:+} min"),
    }
}
