//! Finds out which conversation acts, from whatever any editor tells.

use std::path::Path;
use std::sync::LazyLock;

use leasehold_api::Object;
use leasehold_client::identity::{self, Speaker, ToolCall};
use leasehold_client::settings;
use serde_json::Value;

use super::{Editor, Pointer};

/// The conversation that started this process, where its editor says so.
pub fn speaker_of_environment() -> Option<Speaker> {
    static STARTER: LazyLock<Option<Speaker>> = LazyLock::new(|| {
        let id = Editor::all().find_map(|editor| settings::variable(editor.identity.variable?))?;
        Some(Speaker::new(&id, None))
    });
    STARTER.clone()
}

/// Who makes an MCP call: by its hook's note, else by the request's `_meta`, else by the
/// environment.
pub fn speaker_of_call(
    home: &Path,
    tool: &str,
    arguments: &Object,
    meta: &Value,
) -> Option<Speaker> {
    let call = ToolCall {
        tool,
        arguments,
        id: Editor::all().find_map(|editor| text_at(meta, editor.identity.meta_call_id)),
    };
    let starter = speaker_of_environment();
    identity::take_note(home, &call, starter.as_ref())
        .or_else(|| Editor::all().find_map(|editor| speaker_in_meta(editor, meta)))
        .or(starter)
}

fn speaker_in_meta(editor: Editor, meta: &Value) -> Option<Speaker> {
    let thread = text_at(meta, editor.identity.meta_thread)?;
    let conversation = text_at(meta, editor.identity.meta_conversation).unwrap_or(thread);
    Some(Speaker::new(conversation, Some(thread)))
}

fn text_at(meta: &Value, pointer: Option<Pointer>) -> Option<&str> {
    meta.pointer(pointer?)?.as_str()
}
