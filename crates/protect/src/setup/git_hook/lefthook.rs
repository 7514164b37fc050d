//! Lefthook rewrites its hook, so there the guard is a job in its settings file.
//!
//! The file is edited by lines, which keeps its comments. Each added line carries the mark.

use super::script::MARK;

pub const FILES: [&str; 6] = [
    "lefthook.yml",
    ".lefthook.yml",
    ".config/lefthook.yml",
    "lefthook.yaml",
    ".lefthook.yaml",
    ".config/lefthook.yaml",
];

/// `None` for a blank line or a comment.
fn indent(line: &str) -> Option<usize> {
    let content = line.trim_start();
    (!content.is_empty() && !content.starts_with('#')).then(|| line.len() - content.len())
}

/// The lines that stand under the line at `at`, with their numbers and indents.
fn children<'a>(lines: &'a [&str], at: usize) -> impl Iterator<Item = (usize, usize)> + 'a {
    let outer = indent(lines[at]).unwrap_or_default();
    let below = (at + 1..lines.len()).filter_map(|number| Some((number, indent(lines[number])?)));
    below.take_while(move |(_, inner)| *inner > outer)
}

/// Whether the line has this key. It is a fault if its value stands on the same line.
fn opens(line: &str, key: &str) -> Result<bool, String> {
    match line.trim_start().split_once(':') {
        Some((name, _)) if name.trim_matches(['"', '\'']) != key => Ok(false),
        Some((_, value)) if indent(value).is_some() => Err(format!(
            "its `{key}` is not a plain block; add a pre-commit job that runs `leasehold guard`"
        )),
        found => Ok(found.is_some()),
    }
}

/// Whether a pre-commit job runs the guard, whoever wrote it.
pub fn has_job(text: &str) -> bool {
    let lines: Vec<_> = text.lines().collect();
    let runs_guard = |line: &str| line.contains("leasehold") && line.contains(" guard");
    let hook = lines
        .iter()
        .position(|line| line.starts_with("pre-commit:"));
    hook.is_some_and(|at| children(&lines, at).any(|(number, _)| runs_guard(lines[number])))
}

pub fn add_job(text: &str, command: &str) -> Result<String, String> {
    let text = strip(text);
    if has_job(&text) {
        return Ok(text);
    }
    let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let job = format!("leasehold: {{ run: {} }}", serde_json::Value::from(command));
    let mut missing = &["pre-commit:", "commands:", &job][..];
    let (mut at, mut depth) = (lines.len(), 0);
    let mut level: Vec<_> = (0..lines.len())
        .filter(|at| indent(lines[*at]) == Some(0))
        .collect();
    for key in ["pre-commit", "commands"] {
        let found = level.iter().find(|at| opens(lines[**at], key) != Ok(false));
        let Some(&found) = found else { break };
        opens(lines[found], key)?;
        let below: Vec<_> = children(&lines, found).collect();
        (at, depth) = (
            found + 1,
            below.first().map_or(depth + 2, |(_, inner)| *inner),
        );
        level = below
            .iter()
            .filter(|(_, inner)| *inner == depth)
            .map(|(at, _)| *at)
            .collect();
        missing = &missing[1..];
    }
    let mut edited = lines[..at].concat();
    if !edited.is_empty() && !edited.ends_with('\n') {
        edited.push_str(end);
    }
    for (step, line) in missing.iter().enumerate() {
        edited.push_str(&format!(
            "{}{line} {MARK}{end}",
            " ".repeat(depth + 2 * step)
        ));
    }
    Ok(edited + &lines[at..].concat())
}

/// A key stays if the user has put jobs of their own under it.
pub fn strip(text: &str) -> String {
    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    for at in (0..lines.len()).rev() {
        if lines[at].trim_end().ends_with(MARK) && children(&lines, at).next().is_none() {
            lines.remove(at);
        }
    }
    lines.concat()
}
