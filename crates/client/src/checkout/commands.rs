//! `[[commands]]` in the settings: what the shell hook holds while a matching command runs.
//!
//! A rule only recognises commands. Nothing in it is ever run.

use globset::{Glob, GlobMatcher};
use leasehold_api::scopes::Scope;
use leasehold_api::text::quoted;
use leasehold_core::Resource;
use serde::Deserialize;

use super::pools::read_slots;

/// Every shell hook compiles every pattern.
pub(super) const RULES_MAX: usize = 100;
const PATTERNS_MAX: usize = 20;
const PATTERN_BYTES: usize = 200;

/// A rule, or what is wrong with it. An error while parsing would be blamed on the first rule's line.
#[derive(Debug, Deserialize)]
#[serde(from = "Written")]
pub(super) struct ReadRule(pub Result<CommandRule, String>);

impl From<Written> for ReadRule {
    fn from(written: Written) -> Self {
        Self(written.try_into())
    }
}

#[derive(Clone, Debug)]
pub struct CommandRule {
    patterns: Vec<Pattern>,
    pub takes: Takes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Takes {
    Pool(String),
    Lock {
        name: String,
        slots: Option<u16>,
        scope: Scope,
    },
}

#[derive(Clone, Debug)]
struct Pattern {
    text: String,
    words: Vec<GlobMatcher>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(rename = "match")]
    patterns: toml::Value,
    pool: Option<String>,
    lock: Option<String>,
    slots: Option<toml::Value>,
    scope: Option<String>,
}

impl TryFrom<Written> for CommandRule {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let takes = match (written.pool, written.lock, written.slots, written.scope) {
            (Some(pool), None, None, None) => Takes::Pool(pool.trim().to_owned()),
            (None, Some(name), slots, scope) => {
                let lock = Resource::lock(&name).map_err(|error| format!("`lock` {error}"))?;
                let scope = scope.map(|scope| scope.parse()).transpose();
                Takes::Lock {
                    name: lock.to_string(),
                    slots: slots.as_ref().map(read_slots).transpose()?,
                    scope: (scope.map_err(|error| format!("`scope` {error}"))?).unwrap_or_default(),
                }
            }
            _ => {
                let problem = "a rule takes either `pool`, or `lock` with any `slots` and `scope`";
                return Err(problem.to_owned());
            }
        };
        let typed = match written.patterns {
            toml::Value::Array(list) => list,
            one => vec![one],
        };
        if !(1..=PATTERNS_MAX).contains(&typed.len()) {
            return Err(format!("`match` takes 1 to {PATTERNS_MAX} commands"));
        }
        let patterns = typed.iter().map(Pattern::read).collect::<Result<_, _>>()?;
        Ok(Self { patterns, takes })
    }
}

impl Takes {
    /// The pool's or the lock's.
    pub fn name(&self) -> &str {
        let (Self::Pool(name) | Self::Lock { name, .. }) = self;
        name
    }
}

impl CommandRule {
    /// The pattern that a command matches, if any. An argument that is not known yet is `None`.
    pub fn matching(&self, program: &str, arguments: &[Option<&str>]) -> Option<&str> {
        let mut patterns = self.patterns.iter();
        let found = patterns.find(|pattern| pattern.matches(program, arguments))?;
        Some(&found.text)
    }
}

impl Pattern {
    fn read(typed: &toml::Value) -> Result<Self, String> {
        let text = typed.as_str().map(str::trim);
        let text = text.filter(|text| (1..=PATTERN_BYTES).contains(&text.len()));
        let text = text.ok_or("`match` takes the start of a command, such as \"cargo test\"")?;
        let mut words = Vec::from_iter(text.split_whitespace());
        if let Some(program) = words.first_mut() {
            *program = program.rsplit('/').next().unwrap_or(program);
        }
        let glob = |word: &str| match Glob::new(word) {
            Ok(glob) => Ok(glob.compile_matcher()),
            Err(error) => Err(format!("{} is no pattern: {}", quoted(word), error.kind())),
        };
        Ok(Self {
            text: text.to_owned(),
            words: words.into_iter().map(glob).collect::<Result<_, _>>()?,
        })
    }

    /// Options may stand between its words, each perhaps with a value: `kubectl -n shop apply`.
    fn matches(&self, program: &str, arguments: &[Option<&str>]) -> bool {
        let mut wanted = self.words.iter().peekable();
        if !wanted.next().is_some_and(|first| first.is_match(program)) {
            return false;
        }
        let mut may_be_value = false;
        for argument in arguments {
            let Some(next) = wanted.peek() else { break };
            let text = argument.unwrap_or_default();
            if argument.is_some() && next.is_match(text) {
                wanted.next();
            } else if !text.starts_with(['-', '+']) && !may_be_value && argument.is_some() {
                return false;
            }
            may_be_value = text.starts_with('-') && !text.contains('=');
        }
        wanted.peek().is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::ReadRule;

    #[test]
    fn a_pattern_matches_the_start_of_a_command_past_its_options() {
        let rule = r#"match = ["cargo test", "kubectl apply", "npm run test*", "./bin/deploy"]
            lock = "x""#;
        let rule = toml::from_str::<ReadRule>(rule).unwrap().0.unwrap();
        for (line, expected) in [
            ("cargo test", true),
            ("cargo +nightly --locked test -p api", true),
            ("kubectl -n shop apply -f a.yaml", true),
            ("npm run test:unit", true),
            ("deploy --now", true),
            ("cargo build --features test", false),
            ("cargo", false),
            ("cargo tests", false),
            ("kubectl --context=a get apply", false),
            ("echo cargo test", false),
        ] {
            let words = Vec::from_iter(line.split(' ').map(Some));
            let found = rule.matching(words[0].unwrap(), &words[1..]);
            assert_eq!(found.is_some(), expected, "{line}");
        }
    }
}
