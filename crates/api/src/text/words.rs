//! The pieces that prose is made of. Whatever a user or a device wrote goes through [`printable`].

/// How many names one line of prose shows.
const NAMES_MAX: usize = 20;
/// How much of a user's text a message quotes.
const QUOTED_CHARS: usize = 120;

/// Escapes what could break a line, drive a terminal or reorder the text around it.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_hazard(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// The same JSON value, with what [`printable`] escapes written as JSON's own escapes.
pub fn printable_json(json: &str) -> String {
    let escaped = |c: char| format!("\\u{:04x}", u32::from(c));
    let mut shown = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            // In JSON these can only stand between values.
            '\n' | '\r' | '\t' => shown.push(' '),
            // The marks of direction stay in prose, where right-to-left text needs them.
            '\u{61c}' | '\u{200e}' | '\u{200f}' => shown += &escaped(c),
            _ if is_hazard(c) => shown += &escaped(c),
            _ => shown.push(c),
        }
    }
    shown
}

fn is_hazard(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Quotes the start of a user's text, for a message.
pub fn quoted(text: &str) -> String {
    let start: String = text.chars().take(QUOTED_CHARS).collect();
    let ellipsis = if start.len() < text.len() { "…" } else { "" };
    format!("\"{}{ellipsis}\"", printable(&start))
}

/// Another agent's words as ` ("words")`, in quotes that they cannot close. No words give nothing.
pub fn remark(words: &str) -> String {
    if words.is_empty() {
        return String::new();
    }
    format!(" (\"{}\")", printable(words).replace('"', "\\\""))
}

/// Sets off another agent's long text. Each line is marked, so that none can pass for a line of
/// the result.
pub fn quotation(text: &str) -> String {
    let line = |line: &str| {
        let cells: Vec<String> = line.split('\t').map(printable).collect();
        format!("\n  > {}", cells.join("\t"))
    };
    text.lines().map(line).collect()
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Names as `a, b and 3 more`. `more` counts those that the result itself left out.
pub fn name_list(names: impl IntoIterator<Item = impl AsRef<str>>, more: usize) -> String {
    let mut names = names.into_iter();
    let first = names.by_ref().take(NAMES_MAX);
    let shown: Vec<String> = first.map(|name| printable(name.as_ref())).collect();
    match more.saturating_add(names.count()) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A line for each row of the list in `field`, and one more if the list was cut.
pub fn section<T>(
    field: &str,
    rows: &[T],
    more: usize,
    line: impl Fn(&T) -> String,
) -> Vec<String> {
    let mut lines: Vec<String> = rows.iter().map(line).collect();
    if more > 0 {
        lines.push(format!("... and {more} more in `{field}`."));
    }
    lines
}

/// Says how to get the next page, if there is one.
pub fn more_follow(next_before: Option<&str>) -> Option<String> {
    let cursor = printable(next_before?);
    Some(format!("More follow: call again with before = {cursor}"))
}
