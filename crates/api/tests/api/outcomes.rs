//! Results from a peer of another version: what it adds passes through, and what it lacks is never
//! made up.

use leasehold_api::devices::tools::TypedTool;
use leasehold_api::leases::Granted;
use leasehold_api::mcp::ToolResult;
use leasehold_api::outcome::Note;
use leasehold_api::wire::ServerFrame;
use leasehold_api::{Outcome, Status, catalogue};
use serde_json::{Value, json};

use crate::text::prose;

fn grant() -> Value {
    json!({
        "status": "ok", "agent": "ann", "claim_id": "ID", "new_paths": ["a.rs"],
        "renewed_paths": [], "expires_at": "T", "expires_in_secs": 60, "fence": 7,
    })
}

#[test]
fn the_fields_of_a_newer_server_reach_the_model() {
    let mut sent = grant();
    sent["priority"] = json!({"rank": 1.5, "tags": [null]});
    let frame = json!({"result": {"id": 1, "result": sent}}).to_string();
    let received: ServerFrame = serde_json::from_str(&frame).unwrap();
    assert_eq!(serde_json::to_string(&received).unwrap(), frame);
    let ServerFrame::Result { result, .. } = received else {
        panic!("{received:?}")
    };
    assert_eq!(result.reply::<Granted>().unwrap().fence, 7);

    // A client adds its own fields on the way.
    let note = |text: &str| Note {
        note: Some(text.to_owned()),
    };
    let result = result.and(&note("First.")).replace(&note("Second."));
    let shown = ToolResult::new(catalogue::find("claim").unwrap(), result);
    sent["note"] = "Second.".into();
    assert_eq!(Value::from(shown.structured), sent);
    assert_eq!(
        shown.text,
        "ok: claimed a.rs, until T (in 1m). claim_id ID, fence 7.\nSecond."
    );
}

#[test]
fn a_typed_tool_keeps_the_fields_of_a_newer_server() {
    let listing = json!({
        "name": "lamp__on", "title": "New", "description": "On.", "inputSchema": {"type": "object"},
        "annotations": {"readOnlyHint": false, "openWorldHint": true, "destructiveHint": true},
    });
    let sent = json!({"tool": listing, "device": "lamp", "action": "on"});
    let typed: TypedTool = serde_json::from_value(sent).unwrap();
    assert_eq!(json!(typed.tool), listing);
}

#[test]
fn a_grant_without_a_fence_is_not_read_as_fence_zero() {
    let mut sent = grant();
    sent.as_object_mut().unwrap().shift_remove("fence");
    let outcome: Outcome = serde_json::from_value(sent.clone()).unwrap();
    let failure = outcome.reply::<Granted>().unwrap_err();
    assert_eq!(failure.status(), Status::Unavailable);
    assert!(failure.message().contains("`fence`"), "{failure:?}");
    assert_eq!(prose("claim", sent.clone()), format!("ok: {sent}"));
}
