//! What a shell makes of a word: quotes, variables, braces and patterns.

use std::path::Path;

use glob::{MatchOptions, Pattern};
use rable::{Node, NodeKind};

use super::walk::{Reader, Scope};
use super::{LINE_BYTES, Unread};

/// The most words that one word's braces may make.
const ALTERNATIVES: usize = 256;
/// The most files that one pattern may match.
const MATCHES: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Word {
    Literal(String),
    /// It has a `*`, `?` or `[` outside quotes. In `pattern`, those inside quotes are escaped.
    Glob {
        text: String,
        pattern: String,
    },
    /// Only its start is known before the line runs. It may also become several words, or none.
    Unknown(String),
}

impl Word {
    pub const UNKNOWN: Self = Self::Unknown(String::new());

    pub fn literal(&self) -> Option<&str> {
        match self {
            Self::Literal(text) => Some(text),
            _ => None,
        }
    }

    /// Its text, with a pattern left as it is. `None` if that is unknown.
    pub fn text(&self) -> Option<&str> {
        let (text, is_whole) = self.known_start();
        is_whole.then_some(text)
    }

    /// As much of its text as is known, and whether that is all.
    pub(super) fn known_start(&self) -> (&str, bool) {
        match self {
            Self::Literal(text) | Self::Glob { text, .. } => (text, true),
            Self::Unknown(start) => (start, false),
        }
    }

    /// What a program in `directory` would get for it now. `None` if that is unknown.
    pub fn expand(&self, directory: Option<&Path>) -> Option<Vec<String>> {
        let (text, pattern) = match self {
            Self::Literal(text) => return Some(vec![text.clone()]),
            Self::Unknown(_) => return None,
            Self::Glob { text, pattern } => (text, pattern),
        };
        let base = if Path::new(text).is_absolute() {
            Path::new("")
        } else {
            directory?
        };
        let whole = Path::new(&Pattern::escape(base.to_str()?)).join(pattern);
        let options = MatchOptions {
            require_literal_leading_dot: true,
            ..MatchOptions::new()
        };
        let mut names = Vec::new();
        let paths = glob::glob_with(whole.to_str()?, options).into_iter();
        for path in paths.flatten().flatten().take(MATCHES + 1) {
            names.push(path.strip_prefix(base).ok()?.to_str()?.to_owned());
        }
        if names.is_empty() {
            names.push(text.clone());
        }
        (names.len() <= MATCHES).then_some(names)
    }

    /// The name and value in `NAME=value`.
    pub(super) fn assignment(&self) -> Option<(String, Self)> {
        let (text, is_whole) = self.known_start();
        let (name, value) = text.split_once('=')?;
        Some(match name.strip_suffix('+') {
            None if is_whole => (name.to_owned(), Self::Literal(value.to_owned())),
            appended => (appended.unwrap_or(name).to_owned(), Self::UNKNOWN),
        })
    }
}

/// A word as far as it has been read.
#[derive(Clone, Default)]
struct Draft {
    text: String,
    pattern: String,
    is_glob: bool,
    is_unknown: bool,
    /// A pair of quotes makes a word even with nothing between them.
    has_quotes: bool,
    quote: Option<char>,
    /// The words that an unquoted variable's spaces have ended.
    finished: Vec<Word>,
}

impl Draft {
    fn push(&mut self, letter: char, is_quoted: bool) {
        self.is_unknown |= self.text.len() >= LINE_BYTES;
        if self.is_unknown {
            return;
        }
        self.text.push(letter);
        let is_special = matches!(letter, '*' | '?' | '[' | ']');
        if is_special && is_quoted {
            self.pattern.extend(['[', letter, ']']);
        } else if letter != '*' || !self.pattern.ends_with('*') {
            // A shell takes `**` as `*`, unless it is told otherwise.
            self.pattern.push(letter);
        }
        self.is_glob |= is_special && !is_quoted;
    }

    fn push_quoted(&mut self, text: &str) {
        text.chars().for_each(|letter| self.push(letter, true));
    }

    fn push_value(&mut self, value: Option<&str>, is_split: bool) {
        let is_quoted = self.quote.is_some() || !is_split;
        self.is_unknown |= value.is_none() || self.finished.len() > ALTERNATIVES;
        for letter in value.unwrap_or_default().chars() {
            if !is_quoted && !self.is_unknown && letter.is_ascii_whitespace() {
                self.finish();
            } else {
                self.push(letter, is_quoted);
            }
        }
    }

    /// Takes source text. Returns the commands in its backticks, which the parser leaves as text.
    fn push_source(&mut self, source: &str) -> Vec<Option<String>> {
        let mut substitutions = Vec::new();
        let mut letters = source.chars().peekable();
        while let Some(letter) = letters.next() {
            match (self.quote, letter) {
                (Some(quote), _) if quote == letter => self.quote = None,
                (Some('\''), _) => self.push(letter, true),
                (None, '\'' | '"') => (self.quote, self.has_quotes) = (Some(letter), true),
                (quote, '\\') => {
                    let is_escaped = |next: &char| quote.is_none() || "$`\"\\\n".contains(*next);
                    match letters.next_if(is_escaped) {
                        Some('\n') => {}
                        escaped => self.push(escaped.unwrap_or('\\'), true),
                    }
                }
                (_, '`') => {
                    let inside: String = letters.by_ref().take_while(|next| *next != '`').collect();
                    substitutions.push(Some(inside).filter(|inside| !inside.contains('\\')));
                    self.is_unknown = true;
                }
                // The parser also leaves a substitution as text if it is three deep.
                (quote, '$' | '<' | '>')
                    if letters.peek() == Some(&'(') && (letter == '$' || quote.is_none()) =>
                {
                    substitutions.push(None);
                    self.is_unknown = true;
                }
                // An array, or an extended pattern.
                (None, '(') => self.is_unknown = true,
                (quote, _) => self.push(letter, quote.is_some()),
            }
        }
        substitutions
    }

    fn finish(&mut self) {
        let draft = std::mem::take(self);
        let (text, pattern) = (draft.text, draft.pattern);
        self.finished = draft.finished;
        if draft.is_unknown {
            self.finished.push(Word::Unknown(text));
        } else if draft.is_glob && Pattern::new(&pattern).is_ok() {
            self.finished.push(Word::Glob { text, pattern });
        } else if draft.has_quotes || !text.is_empty() {
            self.finished.push(Word::Literal(text));
        }
    }
}

impl Reader {
    /// The words that this one becomes. The commands that it substitutes are noted on the way.
    pub(super) fn words(&mut self, word: &Node, scope: &Scope, is_split: bool) -> Vec<Word> {
        let NodeKind::Word { parts, .. } = &word.kind else {
            return vec![Word::UNKNOWN];
        };
        let mut drafts = vec![Draft::default()];
        for part in parts {
            if let NodeKind::BraceExpansion { content } = &part.kind
                && is_split
                && let Some(alternatives) = alternatives(content)
                && drafts.len() * alternatives.len() <= ALTERNATIVES
            {
                let mut longer = Vec::new();
                for draft in &drafts {
                    for alternative in &alternatives {
                        let mut draft = draft.clone();
                        draft.push_source(alternative);
                        longer.push(draft);
                    }
                }
                drafts = longer;
                continue;
            }
            for draft in &mut drafts {
                self.push_part(draft, part, scope, is_split);
            }
        }
        drafts.iter_mut().for_each(Draft::finish);
        let words: Vec<_> = drafts
            .into_iter()
            .flat_map(|draft| draft.finished)
            .collect();
        self.spend(words.iter().map(|word| word.known_start().0.len()).sum());
        words
    }

    fn push_part(&mut self, draft: &mut Draft, part: &Node, scope: &Scope, is_split: bool) {
        match &part.kind {
            NodeKind::WordLiteral { value } | NodeKind::LocaleString { content: value, .. } => {
                let mut source = value.as_str();
                let is_start = draft.text.is_empty() && !draft.has_quotes;
                if is_start && let Some(rest) = source.strip_prefix('~') {
                    let is_own = rest.is_empty() || rest.starts_with('/');
                    draft.push_value(scope.value("HOME").filter(|_| is_own).as_deref(), false);
                    source = rest;
                }
                for substitution in draft.push_source(source) {
                    self.text(substitution.as_deref(), &mut scope.clone());
                }
            }
            NodeKind::AnsiCQuote { decoded, .. } => {
                draft.has_quotes = true;
                draft.push_quoted(decoded);
            }
            NodeKind::ParamExpansion {
                param, op: None, ..
            } => {
                draft.push_value(scope.value(param).as_deref(), is_split);
            }
            NodeKind::CommandSubstitution { command, .. }
            | NodeKind::ProcessSubstitution { command, .. } => {
                let before = self.script.commands.len();
                self.node(command, &mut scope.clone());
                let output = match &self.script.commands[before..] {
                    [only] => only.foreseeable_output(),
                    _ => None,
                };
                let is_output = matches!(part.kind, NodeKind::CommandSubstitution { .. });
                draft.push_value(output.filter(|_| is_output).as_deref(), is_split);
            }
            NodeKind::ParamExpansion {
                arg: Some(text), ..
            }
            | NodeKind::BraceExpansion { content: text } => {
                self.note_substitution_in(text);
                draft.is_unknown = true;
            }
            _ => draft.is_unknown = true,
        }
    }

    /// For text that a shell expands, and that the parser does not take apart.
    pub(super) fn note_substitution_in(&mut self, text: &str) {
        if text.contains("$(") || text.contains('`') {
            self.note(Unread::Computed);
        }
    }
}

/// The members of a plain list such as `{a,b}`.
fn alternatives(braces: &str) -> Option<Vec<&str>> {
    let inside = braces.strip_prefix('{')?.strip_suffix('}')?;
    let is_plain = inside.contains(',') && !inside.contains(['{', '$', '`', '\'', '"', '\\']);
    is_plain.then(|| inside.split(',').collect())
}
