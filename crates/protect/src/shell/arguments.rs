//! Tells a program's options from its operands, by the usual conventions.

use super::Word;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Arguments {
    /// Each option with its dashes, and its value. `-am x` is `-a`, and `-m` with `x`.
    pub options: Vec<(String, Option<Word>)>,
    /// An unknown word counts as an operand.
    pub operands: Vec<Word>,
    /// How many operands stand before `--`, if that is given.
    pub separator: Option<usize>,
}

impl Arguments {
    /// `valued` lists the options that take a value, as in `-m --message`. One that ends in `?`
    /// takes a value only within its own word.
    pub fn read(words: &[Word], valued: &str) -> Self {
        Self::scan(words, valued, false)
    }

    /// Like [`Self::read`], for a program whose options end at its first operand.
    pub fn read_leading(words: &[Word], valued: &str) -> Self {
        Self::scan(words, valued, true)
    }

    fn scan(words: &[Word], valued: &str, ends_at_operand: bool) -> Self {
        let mut found = Self::default();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let (text, is_whole) = word.known_start();
            if is_whole && text == "--" {
                found.separator = Some(found.operands.len());
                break;
            }
            if text.len() < 2 || !text.starts_with('-') {
                found.operands.push(word.clone());
                if ends_at_operand {
                    break;
                }
                continue;
            }
            let attached = |value: &str| match word {
                Word::Literal(_) => Word::Literal(value.to_owned()),
                _ => Word::Unknown(value.to_owned()),
            };
            if text.starts_with("--") {
                let (name, value) = match text.split_once('=') {
                    Some((name, value)) => (name, Some(attached(value))),
                    None if is_among(text, valued) => (text, words.next().cloned()),
                    None => (text, None),
                };
                found.options.push((name.to_owned(), value));
                continue;
            }
            for (at, letter) in text.char_indices().skip(1) {
                let name = format!("-{letter}");
                let rest = &text[at + letter.len_utf8()..];
                let needs_value = is_among(&name, valued);
                if !needs_value && !is_among(&format!("{name}?"), valued) {
                    found.options.push((name, None));
                    continue;
                }
                let value = if needs_value && is_whole && rest.is_empty() {
                    words.next().cloned()
                } else {
                    Some(attached(rest))
                };
                found.options.push((name, value));
                break;
            }
        }
        found.operands.extend(words.cloned());
        found
    }

    /// Whether any of these options, such as `-a --all`, is given.
    pub fn has(&self, names: &str) -> bool {
        self.options.iter().any(|(name, _)| is_among(name, names))
    }

    pub fn values<'a>(&'a self, names: &'a str) -> impl Iterator<Item = &'a Word> {
        let named = self
            .options
            .iter()
            .filter(|(name, _)| is_among(name, names));
        named.filter_map(|(_, value)| value.as_ref())
    }
}

/// Whether `name` is one of these names, which spaces separate.
pub(super) fn is_among(name: &str, names: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}
