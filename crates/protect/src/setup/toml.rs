//! Edits TOML settings in place: an editor's MCP server, and the project's name.

use serde_json::Value;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, value};

use super::files::Stripped;
use super::{Wanted, server_entry};
use crate::editors::{Editor, SERVER, ServerEnvironment};

/// The variables to list for an editor that passes on no others. Without them, the shim and the
/// hooks could reach two different servers, or only one of them the proxy.
pub const VARIABLES: [&str; 21] = [
    "LEASEHOLD_URL",
    "LEASEHOLD_KEY",
    "LEASEHOLD_PROJECT",
    "LEASEHOLD_AGENT",
    "LEASEHOLD_HOME",
    "LEASEHOLD_WORKERD",
    "LEASEHOLD_TRANSPORT",
    "LEASEHOLD_ALLOW_HTTP",
    "BRIDGE_AGENT",
    "XDG_DATA_HOME",
    "LEASEHOLD_MACHINE",
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "ALL_PROXY",
    "all_proxy",
    "NO_PROXY",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

/// Reads only strings, booleans, lists and tables, since no other value is ever looked at.
pub fn read(text: &str) -> Result<Value, String> {
    Ok(plain(parse(text)?.as_item()))
}

fn plain(item: &Item) -> Value {
    if let Some(table) = item.as_table_like() {
        return table
            .iter()
            .map(|(name, item)| (name.to_owned(), plain(item)))
            .collect();
    }
    let list = || {
        item.as_array()
            .map(|list| list.iter().map(|element| plain(&value(element))).collect())
    };
    item.as_str()
        .map(Value::from)
        .or(item.as_bool().map(Value::from))
        .or_else(list)
        .unwrap_or_default()
}

pub fn is_pinned(settings: &Value) -> bool {
    ["project", "id"].iter().any(|field| {
        settings[field]
            .as_str()
            .is_some_and(|name| !name.trim().is_empty())
    })
}

/// Only a new file gets a mode for branches, since a team that has the file may rely on blocking.
pub fn pin(text: &str, project: &str, is_new: bool) -> Result<String, String> {
    edit(text, |document| {
        if !is_pinned(&plain(document.as_item())) {
            let field = if document.contains_key("id") {
                "id"
            } else {
                "project"
            };
            set(document.as_table_mut(), field, project.into());
        }
        if is_new {
            set(document.as_table_mut(), "branches", "inform".into());
        }
        Ok(())
    })
}

fn server(settings: &Value) -> Option<&str> {
    let url = ["server", "url"]
        .iter()
        .find_map(|field| settings[field].as_str());
    url.filter(|url| !url.trim().is_empty())
}

pub fn record_server(text: &str, url: &str) -> Result<String, String> {
    edit(text, |document| {
        if server(&plain(document.as_item())) != Some(url) {
            let field = if document.contains_key("url") {
                "url"
            } else {
                "server"
            };
            set(document.as_table_mut(), field, url.into());
        }
        Ok(())
    })
}

pub fn missing_variables(entry: &Value) -> Vec<&'static str> {
    let listed = entry["env_vars"].as_array().map_or(&[][..], Vec::as_slice);
    let is_named = |name: &str| {
        listed
            .iter()
            .any(|element| element == name || element["name"] == name)
    };
    VARIABLES
        .into_iter()
        .filter(|name| !is_named(name) && entry["env"].get(name).is_none())
        .collect()
}

pub fn add_server(text: &str, editor: Editor, wanted: &Wanted) -> Result<String, String> {
    let table_name = editor.server.table;
    edit(text, |document| {
        let present = plain(document.as_item())[table_name][SERVER].clone();
        let takes_table = |servers: &Table| !servers.is_dotted() && !servers.contains_key(SERVER);
        if document
            .get(table_name)
            .is_none_or(|servers| servers.as_table().is_some_and(takes_table))
        {
            append_table(document, table_name);
        }
        let servers = document[table_name]
            .as_table_like_mut()
            .ok_or(format!("its `{table_name}` is not a table"))?;
        let entry = servers
            .entry(SERVER)
            .or_insert(value(toml_edit::InlineTable::new()));
        let entry = entry
            .as_table_like_mut()
            .ok_or(format!("its `{table_name}.{SERVER}` is not a table"))?;
        if server_entry::needs_command(wanted, &present) {
            set(entry, "command", wanted.launcher.program().into());
        }
        if let Some(arguments) = server_entry::arguments(wanted, &present) {
            set(entry, "args", Array::from_iter(arguments).into());
        }
        if editor.server.environment == ServerEnvironment::Listed
            && !server_entry::is_remote(&present)
        {
            let names = entry.entry("env_vars").or_insert(value(Array::new()));
            names
                .as_array_mut()
                .ok_or("its `env_vars` is not a list")?
                .extend(missing_variables(&present));
        }
        Ok(())
    })
}

/// Adds the server's table at the very end, so that a commented-out setting at the end of the file
/// stays in the table that it was in.
fn append_table(document: &mut DocumentMut, table_name: &str) {
    let mut above = document.trailing().as_str().unwrap_or_default().to_owned();
    if !above.is_empty() && !above.ends_with('\n') {
        above.push('\n');
    }
    if !above.is_empty() || !document.is_empty() {
        above.push('\n');
    }
    document.set_trailing("");
    let mut table = Table::new();
    table.decor_mut().set_prefix(above);
    table.set_position(Some(isize::MAX));
    let mut servers = Table::new();
    servers.set_implicit(true);
    document.entry(table_name).or_insert(servers.into())[SERVER] = table.into();
}

pub fn strip_server(text: &str, editor: Editor) -> Result<Stripped, String> {
    // Removing a table would also remove the comments above its header. So the table is emptied
    // and its header marked, and then only that line is cut.
    const MARK: &str = "# leasehold: cut";
    let table_name = editor.server.table;
    let mut document = parse(text)?;
    if !server_entry::is_plain(&plain(document.as_item())[table_name][SERVER]) {
        return Ok(Stripped {
            text: text.to_owned(),
            is_bare: false,
        });
    }
    if let Some(table) = document[table_name][SERVER]
        .as_table_mut()
        .filter(|table| !table.is_dotted())
    {
        table.clear();
        table.decor_mut().set_suffix(MARK);
    } else if let Some(servers) = document[table_name].as_table_like_mut() {
        servers.remove(SERVER);
    }
    let rendered = document.to_string();
    let mut lines: Vec<&str> = rendered.lines().collect();
    if let Some(header) = lines.iter().position(|line| line.ends_with(MARK)) {
        let blank_above = header
            .checked_sub(1)
            .filter(|above| lines[*above].is_empty());
        lines.drain(blank_above.unwrap_or(header)..=header);
    }
    let text = with_line_ends_of(text, &lines);
    Ok(Stripped {
        is_bare: text.trim().is_empty(),
        text,
    })
}

/// Keeps the comments around a value that is there.
fn set(table: &mut dyn TableLike, field: &str, wanted: toml_edit::Value) {
    match table.get_mut(field).and_then(Item::as_value_mut) {
        Some(present) if plain(&value(&*present)) == plain(&value(&wanted)) => {}
        Some(present) => {
            let decor = present.decor().clone();
            *present = wanted;
            *present.decor_mut() = decor;
        }
        None => {
            table.insert(field, value(wanted));
        }
    }
}

fn parse(text: &str) -> Result<DocumentMut, String> {
    text.parse().map_err(|error: toml_edit::TomlError| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        // The error's own display quotes the line, which may hold a secret.
        format!(
            "it is not TOML (line {}: {})",
            before.filter(|byte| *byte == b'\n').count() + 1,
            error.message()
        )
    })
}

fn edit(
    text: &str,
    change: impl FnOnce(&mut DocumentMut) -> Result<(), String>,
) -> Result<String, String> {
    let mut document = parse(text)?;
    let before = document.to_string();
    change(&mut document)?;
    let after = document.to_string();
    Ok(if after == before {
        text.to_owned()
    } else {
        with_line_ends_of(text, &after.lines().collect::<Vec<_>>())
    })
}

/// Restores line ends, since toml_edit writes only `\n`. Lines before and after the change keep
/// their own, and the rest get that of the first line.
fn with_line_ends_of(original: &str, lines: &[&str]) -> String {
    let old: Vec<&str> = original.split_inclusive('\n').collect();
    let usual = if old.first().is_some_and(|line| line.ends_with("\r\n")) {
        "\r\n"
    } else {
        "\n"
    };
    let is_same =
        |(old, new): &(&&str, &&str)| old.ends_with('\n') && old.lines().next() == Some(**new);
    let head = old.iter().zip(lines).take_while(is_same).count();
    let tail = old[head..]
        .iter()
        .rev()
        .zip(lines[head..].iter().rev())
        .take_while(is_same)
        .count();
    let changed = lines[head..lines.len() - tail]
        .iter()
        .flat_map(|line| [*line, usual]);
    old[..head]
        .iter()
        .copied()
        .chain(changed)
        .chain(old[old.len() - tail..].iter().copied())
        .collect()
}
