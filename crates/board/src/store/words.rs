//! Full-text search, on FTS5's trigrams.
//!
//! Text is stored as folded words between single spaces, and each Chinese, Japanese or Korean
//! character is a word. With its spaces even a one-letter word is a trigram, so no search scans.

use std::collections::BTreeSet;

use leasehold_core::fold;
use leasehold_sql::{Param, Result, Sql};

use super::find::json_list;
use super::{Kind, Numbers};
use crate::Board;

const TERMS_MAX: usize = 32;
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
    terms
        .iter()
        .filter(|term| seen.insert(*term))
        .take(TERMS_MAX)
        .map(|term| phrase(term))
        .collect()
}

pub(super) fn insert(sql: &dyn Sql, number: u64, texts: &[String; 3]) -> Result<()> {
    let [title, tags, body] = texts.each_ref().map(|text| spaced(text));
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
    /// The records that hold these words in this order.
    pub(crate) fn containing(&self, kind: Kind, text: &str) -> Result<Numbers> {
        let [first, last] = kind.range();
        self.numbers(
            "SELECT group_concat(rowid) FROM words
                WHERE words MATCH ? AND rowid BETWEEN CAST(? AS INTEGER) AND CAST(? AS INTEGER)",
            &[Param::Text(&phrase(spaced(text).trim())), first, last],
        )
    }

    /// The records that match any term, the best first, each with a score from 100 down.
    pub(crate) fn ranked(
        &self,
        kind: Kind,
        query: &str,
        among: Option<Numbers>,
        limit: usize,
    ) -> Result<Vec<(u64, u64)>> {
        let terms = terms(&fold(query));
        if terms.is_empty() {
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
                Param::Text(&terms.join(" OR ")),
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
