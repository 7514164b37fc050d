//! Full-text search, on FTS5's trigrams.
//!
//! Text is stored as folded words between single spaces, and each Chinese, Japanese or Korean
//! character is a word. With its spaces even a one-letter word is a trigram, so no search scans.
//!
//! A search reads every place of each trigram in its phrases, as often as they have it. So both
//! the phrases and a note's text are kept from repeating themselves.

use std::collections::{BTreeMap, BTreeSet};

use leasehold_core::fold;
use leasehold_sql::{Param, Result, Sql};

use super::find::json_list;
use super::{Kind, Numbers, Record};
use crate::Board;

const TERMS_MAX: usize = 32;
/// Characters of a phrase that are looked up, and of a piece of a long word.
const PHRASE_CHARS: usize = 64;
/// How often one phrase may have a trigram, and how often all the phrases of a query.
const REPEATS_IN_PHRASE: usize = 2;
const REPEATS_IN_QUERY: usize = 8;
/// How often a note's word is indexed. Its rank hardly rises with more.
const REPEATS_IN_NOTE: usize = 32;
/// Looking up a trigram costs about one step for this many bytes of ordinary records.
const BYTES_A_STEP: u64 = 128;
/// Steps of reading a record to check it, and of each byte of its text.
const READ_STEPS: usize = 10_000;
const BYTE_STEPS: usize = 16;
const STOP_WORDS: &[&str] = &[
    "a", "an", "and", "are", "as", "at", "be", "by", "do", "does", "for", "from", "how", "in",
    "is", "it", "of", "on", "or", "that", "the", "this", "to", "was", "we", "what", "when", "why",
    "with",
];

/// Whether its script has words of a character or two, or sets no spaces between them.
fn stands_alone(c: char) -> bool {
    matches!(c,
        '\u{2e80}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}'
        | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

fn spaced(text: &str) -> String {
    let mut spaced = String::from(" ");
    for c in fold(text).chars().chain([' ']) {
        if (stands_alone(c) || !c.is_alphanumeric()) && !spaced.ends_with(' ') {
            spaced.push(' ');
        }
        if c.is_alphanumeric() {
            spaced.push(c);
            if stands_alone(c) {
                spaced.push(' ');
            }
        }
    }
    spaced
}

/// Leaves out each word, or piece of a long word, that the text has had many times already.
fn thinned(spaced: &str) -> String {
    let (mut kept, mut counts) = (String::from(" "), BTreeMap::<&str, usize>::new());
    for mut word in spaced.split_whitespace() {
        while let Some((piece, rest)) =
            word.split_at_checked(word.floor_char_boundary(PHRASE_CHARS))
            && !piece.is_empty()
        {
            let count = counts.entry(piece).or_default();
            *count += 1;
            // Characters that stand alone are found in pairs.
            if *count <= REPEATS_IN_NOTE || piece.starts_with(stands_alone) {
                kept.push_str(piece);
            }
            word = rest;
        }
        if !kept.ends_with(' ') {
            kept.push(' ');
        }
    }
    kept
}

/// The trigrams of a query's phrases so far, each with how often they have it.
#[derive(Default)]
struct Trigrams(BTreeMap<[char; 3], usize>);

impl Trigrams {
    /// As much of the start of these words as is looked up. That finds all that the whole would.
    fn take<'a>(&mut self, words: &'a str) -> &'a str {
        let (mut own, mut recent) = (BTreeMap::<[char; 3], usize>::new(), [' '; 3]);
        for (nth, (at, c)) in words.char_indices().enumerate() {
            recent = [recent[1], recent[2], c];
            if nth < 2 {
                continue;
            }
            let (in_phrase, in_query) = (
                own.entry(recent).or_default(),
                self.0.entry(recent).or_default(),
            );
            if nth == PHRASE_CHARS
                || *in_phrase == REPEATS_IN_PHRASE
                || *in_query == REPEATS_IN_QUERY
            {
                return words.get(..at).filter(|_| nth > 2).unwrap_or_default();
            }
            *in_phrase += 1;
            *in_query += 1;
        }
        words
    }
}

/// Words as an FTS5 phrase. They hold no quote, so nothing needs escaping. Two letters match the
/// start of a word, and one letter matches a whole word.
fn phrase(words: &str) -> String {
    match words.chars().count() {
        1 => format!("\" {words} \""),
        2 => format!("\" {words}\""),
        _ => format!("\"{words}\""),
    }
}

/// The words of a query, and each pair of neighbours among characters that stand alone.
fn terms(query: &str) -> Vec<String> {
    let mut terms = Vec::new();
    for run in query.split(|c: char| !c.is_alphanumeric()).map(spaced) {
        let words: Vec<&str> = run.split_whitespace().collect();
        for group in words.chunk_by(|left, right| {
            left.starts_with(stands_alone) && right.starts_with(stands_alone)
        }) {
            terms.extend(group.windows(group.len().min(2)).map(|pair| pair.join(" ")));
        }
    }
    let is_telling = |term: &String| !STOP_WORDS.contains(&term.as_str());
    if terms.iter().any(is_telling) {
        terms.retain(is_telling);
    }
    let mut seen = BTreeSet::new();
    let mut trigrams = Trigrams::default();
    terms
        .iter()
        .filter(|term| seen.insert(*term))
        .take(TERMS_MAX)
        .map(|term| trigrams.take(term))
        .filter(|term| !term.is_empty())
        .map(phrase)
        .collect()
}

pub(super) fn insert(sql: &dyn Sql, number: u64, texts: &[String; 3]) -> Result<()> {
    let [title, tags, mut body] = texts.each_ref().map(|text| spaced(text));
    // A note is searched word by word, and a decision for words in their order.
    if Kind::of(number) == Some(Kind::Note) {
        body = thinned(&body);
    }
    sql.execute(
        "INSERT INTO words (rowid, title, tags, body) VALUES (CAST(? AS INTEGER), ?, ?, ?)",
        &[
            number.into(),
            Param::Text(&title),
            Param::Text(&tags),
            Param::Text(&body),
        ],
    )
}

pub(crate) fn remove(sql: &dyn Sql, number: u64) -> Result<()> {
    sql.execute(
        "DELETE FROM words WHERE rowid = CAST(? AS INTEGER)",
        &[number.into()],
    )
}

impl Board<'_> {
    /// Counts the work of looking these phrases up, and returns whether the call has that much.
    fn can_look_up(&self, phrases: &str) -> bool {
        let bytes = [Kind::Note, Kind::Decision].map(|kind| self.state.totals_of(kind).bytes);
        let steps = bytes.iter().sum::<u64>() / BYTES_A_STEP;
        let trigrams = |phrase: &str| phrase.chars().count().saturating_sub(4);
        let trigrams: usize = phrases.split(" OR ").map(trigrams).sum();
        self.team
            .work()
            .spend(trigrams.saturating_mul(steps as usize))
    }

    /// The records that hold these words in this order.
    pub(crate) fn containing<T: Record>(&self, text: &str) -> Result<Numbers> {
        let [first, last] = T::KIND.range();
        let spaced_text = spaced(text);
        let words = spaced_text.trim();
        let start = Trigrams::default().take(words);
        if !self.can_look_up(&phrase(start)) {
            return Ok(Numbers::new());
        }
        let found = self.numbers(
            "SELECT group_concat(rowid) FROM words
                WHERE words MATCH ? AND rowid BETWEEN CAST(? AS INTEGER) AND CAST(? AS INTEGER)",
            &[Param::Text(&phrase(start)), first, last],
        )?;
        if start == words {
            return Ok(found);
        }
        self.with_texts::<T>(found, |texts| {
            texts.iter().any(|text| spaced(text).contains(words))
        })
    }

    /// Those of these records whose searched texts `is_wanted` takes, while the call has work left.
    pub(crate) fn with_texts<T: Record>(
        &self,
        numbers: Numbers,
        is_wanted: impl Fn(&[String; 3]) -> bool,
    ) -> Result<Numbers> {
        let mut found = Numbers::new();
        for number in numbers {
            let record: T = self.get(number)?.record;
            let texts = record.indexing().words.unwrap_or_default();
            let bytes: usize = texts.iter().map(String::len).sum();
            if !self.team.work().spend(READ_STEPS + BYTE_STEPS * bytes) {
                break;
            }
            found.extend(is_wanted(&texts).then_some(number));
        }
        Ok(found)
    }

    /// The records that match any term, the best first, each with a score from 100 down.
    pub(crate) fn ranked(
        &self,
        kind: Kind,
        query: &str,
        among: Option<Numbers>,
        limit: usize,
    ) -> Result<Vec<(u64, u64)>> {
        let terms = terms(&fold(query)).join(" OR ");
        if terms.is_empty() || !self.can_look_up(&terms) {
            return Ok(Vec::new());
        }
        let [first, last] = kind.range();
        let among = among.map(json_list).unwrap_or_else(|| "null".to_owned());
        let rows = self.sql.query(
            "SELECT rowid, CAST(bm25(words, 6, 4, 1) * -1e11 AS INTEGER) AS score FROM words
                WHERE words MATCH ?1 AND rowid BETWEEN CAST(?2 AS INTEGER) AND CAST(?3 AS INTEGER)
                AND (?4 = 'null' OR +rowid IN (SELECT value FROM json_each(?4)))
                ORDER BY score DESC, rowid DESC LIMIT ?5",
            &[
                Param::Text(&terms),
                first,
                last,
                Param::Text(&among),
                (limit as u64).into(),
            ],
        )?;
        let best = rows.first().map_or(Ok(1), |row| row.number(1))?.max(1);
        rows.iter()
            .map(|row| {
                Ok((
                    row.number(0)?,
                    row.number(1)?.saturating_mul(100).div_ceil(best),
                ))
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_reads_no_trigram_more_than_a_few_times() {
        assert_eq!(terms(&"a".repeat(1_000)), ["\"aaaa\""]);
        let runs: Vec<String> = (3..100).map(|length| "a".repeat(length)).collect();
        let looked_up: usize = terms(&runs.join(" "))
            .iter()
            .map(|term| term.len() - 4)
            .sum();
        assert_eq!(looked_up, REPEATS_IN_QUERY);
        assert_eq!(
            terms("banana mississippi"),
            ["\"banana\"", "\"mississippi\""]
        );
    }
}
