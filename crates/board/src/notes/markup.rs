//! What a note's Markdown says beside its prose: observations, relations and an excerpt.

use leasehold_api::board::limits::{EXCERPT_CHARS, LINKS};
use leasehold_api::board::{Observation, Relation, tag};

use crate::fields::cut;

/// The trimmed lines outside code blocks.
fn prose(body: &str) -> impl Iterator<Item = &str> {
    let mut in_code = false;
    body.lines().map(str::trim).filter(move |line| {
        let is_fence = line.starts_with("```") || line.starts_with("~~~");
        in_code ^= is_fence;
        !is_fence && !in_code
    })
}

fn bullets(body: &str) -> impl Iterator<Item = &str> {
    prose(body)
        .filter_map(|line| line.strip_prefix("- ").or_else(|| line.strip_prefix("* ")))
        .map(str::trim_start)
}

/// Finds lines of the form `- [category] text #tag`. A checkbox or a link is not one.
pub(super) fn observations(body: &str) -> Vec<Observation> {
    let parts = bullets(body).filter_map(|item| item.strip_prefix('[')?.split_once("] "));
    let parts = parts.map(|(category, content)| (category.trim(), content.trim()));
    parts
        .filter(|(category, _)| {
            !matches!(*category, "" | "x" | "X") && !category.contains(['[', ']'])
        })
        .map(|(category, content)| {
            let words = content
                .split_whitespace()
                .filter(|word| word.starts_with('#'));
            let tags = words
                .map(|word| tag(word.trim_end_matches([',', '.', ';'])))
                .filter(|tag| !tag.is_empty());
            Observation {
                category: category.to_owned(),
                content: content.to_owned(),
                tags: tags.collect(),
            }
        })
        .take(LINKS)
        .collect()
}

/// Finds lines of the form `- kind [[target]]`, where the kind is one word or none.
pub(super) fn relations(body: &str) -> Vec<Relation> {
    let parts = bullets(body).filter_map(|item| {
        let (kind, rest) = item.split_once("[[")?;
        Some((kind.trim(), rest.split_once("]]")?.0.trim()))
    });
    parts
        .filter(|(kind, target)| !target.is_empty() && !kind.contains([' ', '[']))
        .map(|(kind, target)| Relation {
            kind: if kind.is_empty() { "relates_to" } else { kind }.to_owned(),
            target: target.to_owned(),
        })
        .take(LINKS)
        .collect()
}

pub(super) fn excerpt(body: &str) -> String {
    let is_heading =
        |line: &&str| line.starts_with('#') && line.trim_start_matches('#').starts_with(' ');
    let lines = prose(body).filter(|line| !is_heading(line));
    let words: Vec<&str> = lines
        .flat_map(str::split_whitespace)
        .take(EXCERPT_CHARS)
        .collect();
    cut(&words.join(" "), EXCERPT_CHARS)
}
