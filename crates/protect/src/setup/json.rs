//! Edits JSON settings in place, with their comments and layout.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};
use jsonc_parser::json;
use serde_json::Value;

use super::files::Stripped;
use super::launcher::Launcher;
use super::{Scope, Wanted, hook_line, server_entry};
use crate::editors::{Editor, Nesting, Registration, SERVER, SettingsFile};

/// One of Leasehold's hooks in a file.
pub struct Registered {
    pub event: String,
    pub matcher: Option<String>,
    pub launcher: Launcher,
    hook: CstObject,
}

impl Registered {
    pub fn is(&self, registration: &Registration) -> bool {
        self.event == registration.event && self.matcher.as_deref() == registration.matcher
    }
}

pub fn read(text: &str) -> Result<Value, String> {
    Ok(parse(text)?.1.to_serde_value().unwrap_or_default())
}

pub fn registered(text: &str, editor: Editor) -> Result<Vec<Registered>, String> {
    // Nodes refer to their root weakly, so it must outlive the search.
    let (_root, settings) = parse(text)?;
    Ok(own_hooks(&settings, editor))
}

pub fn add(
    text: &str,
    editor: Editor,
    file: &SettingsFile,
    wanted: &Wanted,
) -> Result<String, String> {
    let (root, settings) = parse(text)?;
    if file.has_server && wanted.scope != Scope::User {
        add_server(
            &object(&object(&settings, editor.server.table)?, SERVER)?,
            editor,
            wanted,
        );
    }
    if file.has_hooks {
        add_hooks(&settings, editor, wanted)?;
    }
    Ok(root.to_string())
}

fn add_server(entry: &CstObject, editor: Editor, wanted: &Wanted) {
    let present = entry.to_serde_value().unwrap_or_default();
    if entry.properties().is_empty() {
        for &(name, value) in editor.server.fields {
            entry.append(name, value.into());
        }
    }
    if server_entry::needs_command(wanted, &present) {
        set(entry, "command", wanted.launcher.program());
    }
    if let Some(arguments) = server_entry::arguments(wanted, &present) {
        set(entry, "args", arguments);
    }
}

fn add_hooks(settings: &CstObject, editor: Editor, wanted: &Wanted) -> Result<(), String> {
    if let Some(version) = editor.hooks.version
        && property(settings, "version").is_none()
    {
        settings.append("version", version.into());
    }
    let mut present: Vec<Registered> = Vec::new();
    for own in own_hooks(settings, editor) {
        // Version 0.1 does not know these lines as its own, so its `init` adds them again.
        if present
            .iter()
            .any(|kept| kept.event == own.event && kept.matcher == own.matcher)
        {
            prune(own.hook.into());
            continue;
        }
        let launcher = if wanted.launcher.is_chosen {
            &wanted.launcher
        } else {
            &own.launcher
        };
        let registration = editor
            .hooks
            .registrations
            .iter()
            .find(|known| own.is(known));
        set(
            &own.hook,
            "command",
            hook_line::write(editor, registration, launcher, wanted),
        );
        present.push(own);
    }
    let events = object(settings, "hooks")?;
    for registration in editor.hooks.registrations {
        if !present.iter().any(|own| own.is(registration)) {
            let command = hook_line::write(editor, Some(registration), &wanted.launcher, wanted);
            let entry = hook_entry(registration, editor.hooks.nesting, &command);
            array(&events, registration.event)?.append(entry);
        }
    }
    Ok(())
}

fn hook_entry(registration: &Registration, nesting: Nesting, command: &str) -> CstInputValue {
    let timeout = registration.timeout;
    let mut fields = Vec::new();
    if let Some(tools) = registration.matcher {
        fields.push(("matcher".to_owned(), tools.into()));
    }
    match nesting {
        Nesting::Flat => {
            fields.push(("command".to_owned(), command.into()));
            fields.push(("timeout".to_owned(), timeout.into()));
        }
        Nesting::Typed => {
            fields.push(("type".to_owned(), "command".into()));
            fields.push(("command".to_owned(), command.into()));
            fields.push(("timeout".to_owned(), timeout.into()));
        }
        Nesting::Grouped => {
            let hooks = json!([{"type": "command", "command": command, "timeout": timeout}]);
            fields.push(("hooks".to_owned(), hooks));
        }
    }
    CstInputValue::Object(fields)
}

pub fn strip(text: &str, editor: Editor, file: &SettingsFile) -> Result<Stripped, String> {
    let (root, settings) = parse(text)?;
    let mut own: Vec<CstNode> = Vec::new();
    if file.has_server
        && let Some(servers) =
            child(&settings, editor.server.table).and_then(|node| node.as_object())
        && let Some(entry) = property(&servers, SERVER)
        && server_entry::is_plain(&value(entry.value()))
    {
        own.push(entry.into());
    }
    if file.has_hooks {
        let hooks = own_hooks(&settings, editor);
        own.extend(hooks.into_iter().map(|own| own.hook.into()));
    }
    if own.is_empty() {
        return Ok(Stripped {
            text: text.to_owned(),
            is_bare: false,
        });
    }
    own.into_iter().for_each(prune);
    let is_version = |field: &CstObjectProp| {
        editor.hooks.version.is_some() && field.decoded_name().as_deref() == Some("version")
    };
    let is_bare =
        settings.properties().iter().all(is_version) && !root.children().iter().any(has_comment);
    Ok(Stripped {
        text: root.to_string(),
        is_bare,
    })
}

/// Removes a node, with whatever was there only to hold it.
fn prune(mut node: CstNode) {
    // The settings object itself stays.
    while let Some(holder) = node
        .parent()
        .filter(|holder| holder.parent().is_some_and(|above| !above.is_root()))
    {
        let is_own = |sibling: &CstNode| {
            let name = sibling
                .as_object_prop()
                .and_then(|field| field.decoded_name());
            sibling.child_index() == node.child_index() || name.as_deref() == Some("matcher")
        };
        let holds_more = !holder.is_object_prop()
            && !holder
                .children_exclude_trivia_and_tokens()
                .iter()
                .all(is_own);
        if holds_more
            || (!holder.is_object_prop() && holder.children().iter().any(CstNode::is_comment))
        {
            break;
        }
        node = holder.into();
    }
    node.remove();
}

fn has_comment(node: &CstNode) -> bool {
    node.is_comment() || node.children().iter().any(has_comment)
}

fn own_hooks(settings: &CstObject, editor: Editor) -> Vec<Registered> {
    let objects = |list: Option<CstNode>| -> Vec<CstObject> {
        let elements = list
            .and_then(|list| list.as_array())
            .map(|list| list.elements());
        elements
            .into_iter()
            .flatten()
            .filter_map(|element| element.as_object())
            .collect()
    };
    let text = |object: &CstObject, name| value(child(object, name)).as_str().map(str::to_owned);
    let events = child(settings, "hooks").and_then(|events| events.as_object());
    let mut own = Vec::new();
    for name in events
        .iter()
        .flat_map(CstObject::properties)
        .filter_map(|event| event.decoded_name())
    {
        for group in objects(events.as_ref().and_then(|events| child(events, &name))) {
            let matcher =
                text(&group, "matcher").filter(|tools| !matches!(tools.as_str(), "" | "*"));
            let hooks = match editor.hooks.nesting {
                Nesting::Flat | Nesting::Typed => vec![group],
                Nesting::Grouped => objects(child(&group, "hooks")),
            };
            for hook in hooks {
                let launcher =
                    text(&hook, "command").and_then(|line| hook_line::read(&line, editor));
                own.extend(launcher.map(|launcher| Registered {
                    event: name.clone(),
                    matcher: matcher.clone(),
                    launcher,
                    hook,
                }));
            }
        }
    }
    own
}

/// Takes JSON with comments and trailing commas. No editor reads anything looser, so `init` does
/// not add to such a file.
fn parse(text: &str) -> Result<(CstRootNode, CstObject), String> {
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    let root = CstRootNode::parse(if text.is_empty() { "{}\n" } else { text }, &options).map_err(
        |error| {
            format!(
                "it is not JSON (line {}, column {}: {})",
                error.line_display(),
                error.column_display(),
                error.kind()
            )
        },
    )?;
    let settings = root
        .object_value_or_create()
        .ok_or("it does not hold a JSON object")?;
    Ok((root, settings))
}

/// Of two properties with one name, this finds the last, as editors do.
fn property(object: &CstObject, name: &str) -> Option<CstObjectProp> {
    object
        .properties()
        .into_iter()
        .rfind(|field| field.decoded_name().as_deref() == Some(name))
}

fn child(object: &CstObject, name: &str) -> Option<CstNode> {
    property(object, name)?.value()
}

fn value(node: Option<CstNode>) -> Value {
    node.and_then(|node| node.to_serde_value())
        .unwrap_or_default()
}

fn set<T: Into<CstInputValue> + Into<Value> + Clone>(object: &CstObject, name: &str, wanted: T) {
    match property(object, name) {
        Some(field) if value(field.value()) == Into::<Value>::into(wanted.clone()) => {}
        Some(field) => field.set_value(wanted.into()),
        None => {
            object.append(name, wanted.into());
        }
    }
}

fn child_or(parent: &CstObject, name: &str, empty: CstInputValue) -> Option<CstNode> {
    match property(parent, name) {
        Some(field) if field.value()?.as_null_keyword().is_some() => field.set_value(empty),
        Some(_) => {}
        None => {
            parent.append(name, empty);
        }
    }
    child(parent, name)
}

fn object(parent: &CstObject, name: &str) -> Result<CstObject, String> {
    let found =
        child_or(parent, name, CstInputValue::Object(Vec::new())).and_then(|node| node.as_object());
    found.ok_or_else(|| format!("its `{name}` is not an object"))
}

fn array(parent: &CstObject, name: &str) -> Result<CstArray, String> {
    let found =
        child_or(parent, name, CstInputValue::Array(Vec::new())).and_then(|node| node.as_array());
    found.ok_or_else(|| format!("its `{name}` is not a list"))
}
