//! Finds out which conversation acts, from whatever any editor tells.

use std::path::Path;
use std::sync::LazyLock;

use leasehold_api::Object;
use leasehold_client::Control;
use leasehold_client::identity::{self, Link, Speaker, ToolCall};
use leasehold_client::processes::{self, Process, ProcessId};
use leasehold_client::settings::{self, Settings};
use serde_json::Value;

use super::{Editor, Pointer};

/// The conversation or subagent whose shell runs this process. A person's own terminal has none.
/// [`Speaker::name`] gives its name.
pub fn speaker_of_environment() -> Option<Speaker> {
    static SPEAKER: LazyLock<Option<Speaker>> = LazyLock::new(|| {
        let home = Settings::from_env().map(|settings| settings.home);
        home.ok()
            .and_then(|home| identity::speaker_of_command(&home, link_to))
            .or_else(|| Editor::all().find_map(speaker_in_variables))
    });
    SPEAKER.clone()
}

/// What this process's environment says of a command that this speaker is running.
fn link_to(speaker: &Speaker) -> Option<Link> {
    let editor: Editor = speaker.editor.parse().ok()?;
    let Some(named) = speaker_in_variables(editor) else {
        let marker = editor.identity.shell_marker?;
        return settings::variable(marker).map(|_| Link::Hinted);
    };
    let is_same_thread =
        editor.identity.thread_variable.is_none() || named.subagent == speaker.subagent;
    (named.conversation == speaker.conversation && is_same_thread).then_some(Link::Named)
}

/// The editor that runs this hook: the nearest process above it that is no shell or launcher of it.
pub(crate) fn editor_process() -> Option<ProcessId> {
    let runs_hook = |process: &Process| {
        Editor::all().any(|editor| process.command_line.contains(&format!(" hook {editor}")))
    };
    let mut above = processes::lineage().skip(1);
    Some(above.find(|process| !runs_hook(process))?.id)
}

fn speaker_in_variables(editor: Editor) -> Option<Speaker> {
    let thread = editor.identity.thread_variable.and_then(settings::variable);
    let conversation = editor.identity.variable.and_then(settings::variable);
    let conversation = conversation.or_else(|| thread.clone())?;
    Some(Speaker::new(editor.name, &conversation, thread.as_deref()))
}

static ANCESTORS: LazyLock<Vec<ProcessId>> =
    LazyLock::new(|| processes::lineage().map(|process| process.id).collect());

/// An MCP call, as its shim receives it.
pub struct McpCall<'a> {
    pub tool: &'a str,
    pub arguments: &'a Object,
    pub meta: &'a Value,
    /// What the MCP client calls itself.
    pub client: &'a str,
}

/// Who makes an MCP call, and where: by the request's `_meta` and its hook's note, else by the
/// environment. `given` is the name in the shim's own environment.
pub fn control_of_call(home: &Path, given: Option<&str>, call: &McpCall<'_>) -> Control {
    let McpCall { meta, .. } = *call;
    let announced = ToolCall {
        tool: call.tool,
        arguments: call.arguments,
        id: Editor::all().find_map(|editor| text_at(meta, editor.identity.meta_call_id)),
    };
    let stated = Editor::all().find_map(|editor| speaker_in_meta(editor, meta));
    let starter = Editor::all().find_map(speaker_in_variables);
    let client = call.client.to_lowercase();
    let rank = |noted: &Speaker, editor: Option<ProcessId>| {
        // Two editors may announce the same call at once, and each has its own shim.
        let distance = ANCESTORS.iter().position(|id| Some(*id) == editor);
        let may_be_ours = distance.is_some() || editor.is_none() || client.contains(&noted.editor);
        let is_possible = match &stated {
            Some(stated) => stated.id() == noted.id(),
            None => may_be_ours,
        };
        let is_starter = starter
            .as_ref()
            .is_some_and(|starter| starter.conversation == noted.conversation);
        is_possible.then_some((distance.unwrap_or(usize::MAX), !is_starter))
    };
    let (noted, directory) = identity::take_note(home, &announced, rank)
        .map(|note| (note.speaker, note.directory))
        .unzip();
    // Any program in a conversation's shell inherits its variables, and may start shims for other
    // agents. Those keep their own names.
    let own_starter = Editor::all()
        .filter(|editor| client.contains(editor.name))
        .find_map(speaker_in_variables);
    let Some(speaker) = stated.or(noted).or(own_starter) else {
        return Control {
            speaker: starter,
            ..Control::default()
        };
    };
    speaker.introduce(home, given);
    Control {
        own_name: Some(speaker.name(home)),
        speaker: Some(speaker),
        directory: directory.flatten(),
        ..Control::default()
    }
}

fn speaker_in_meta(editor: Editor, meta: &Value) -> Option<Speaker> {
    let thread = text_at(meta, editor.identity.meta_thread)?;
    let mut places = editor.identity.meta_conversation.iter();
    let conversation = places.find_map(|place| text_at(meta, Some(place)));
    let conversation = conversation.unwrap_or(thread);
    Some(Speaker::new(editor.name, conversation, Some(thread)))
}

fn text_at(meta: &Value, pointer: Option<Pointer>) -> Option<&str> {
    meta.pointer(pointer?)?.as_str()
}
