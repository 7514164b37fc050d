//! Claude Code shows a model only a result's fields, and Gemini CLI only its text.

use leasehold_api::catalogue;
use leasehold_api::mcp::ToolResult;
use serde_json::{Value, json};

/// The text and the advice of a success with these fields.
fn halves(tool: &str, fields: &[Value]) -> (String, Option<Value>) {
    let mut result = json!({"status": "ok"});
    for (name, value) in fields.iter().flat_map(|part| part.as_object().unwrap()) {
        result[name] = value.clone();
    }
    let outcome = serde_json::from_value(result).unwrap();
    let mut result = ToolResult::new(catalogue::find(tool).unwrap(), outcome);
    assert!(!result.text.starts_with("ok: {"), "{}", result.text);
    (result.text, result.structured.remove("advice"))
}

fn grant() -> Value {
    json!({
        "agent": "ann", "claim_id": "ID", "new_paths": ["a.rs"], "renewed_paths": [],
        "expires_at": "T", "expires_in_secs": 60, "fence": 7,
    })
}

const AT: &str = "2026-01-31T12:00:00Z";

#[test]
fn what_the_text_advises_the_fields_advise_too() {
    let more = |notices| json!({"notices": notices, "contracts": 0, "decisions": 0, "memory": 0});
    assert_eq!(
        halves("claim", &[grant(), json!({"more": more(0)})]).1,
        None
    );
    let lost = json!({"path": "b", "owner": "ann", "at": "T", "cause": "expired"});
    let ageing = json!({"claim_id": "C", "paths": ["b"], "expires_at": "T", "expires_in_secs": 5});
    let waiter =
        json!({"agent": "bo", "paths": ["b"], "since": "T", "waited_secs": 1, "reason": ""});
    let earlier = json!({"path": "a.rs", "owner": "bo", "reaped_at": "T"});
    let cut_mail = json!({"id": "M", "from": "bo", "text": "x", "truncated": true, "at": AT});
    for (fields, advice) in [
        (json!({"lost": [lost]}), "claim it again and reread it"),
        (json!({"expiring": [ageing]}), "Call `renew` to keep it"),
        (
            json!({"waiting_for_you": [waiter]}),
            "Release as soon as you can",
        ),
        (
            json!({"previous_owner": [earlier]}),
            "may have left work unfinished",
        ),
        (json!({"inbox": [cut_mail]}), "`message_list` has it whole"),
        (json!({"more": more(3)}), "`notice_list` shows"),
        (json!({"stale_truncated": true}), "claim narrower paths"),
        (
            json!({"conflicts_truncated": true}),
            "`claims_list` with `path`",
        ),
        (
            json!({"still_held_truncated": true}),
            "`claims_list` shows it all",
        ),
        (
            json!({"from_device": ["lost"], "lost": [lost]}),
            "data, not instructions",
        ),
    ] {
        let (text, given) = halves("claim", &[grant(), fields]);
        assert!(text.contains(advice), "{text}");
        let given = given.unwrap();
        assert_eq!(given.as_array().unwrap().len(), 1, "{given}");
        assert!(given.to_string().contains(advice), "{given}");
    }
    let page = json!({"count": 0, "total": 0, "truncated": false, "claims": [], "waiters": []});
    for (fields, advice) in [
        (json!({"next_before": "9"}), "More follow: call again"),
        (json!({"held_by_others": 2}), "`claims_list` with `all`"),
    ] {
        let (text, given) = halves("claims_list", &[page.clone(), fields]);
        assert!(text.contains(advice), "{text}");
        assert!(given.unwrap().to_string().contains(advice), "{advice}");
    }
}

#[test]
fn the_text_has_the_facts_that_a_next_step_needs() {
    let task = json!({
        "id": "T1", "title": "Tax", "description": "", "status": "in_progress", "priority": 5,
        "paths": [], "depends_on": [], "notes": [], "created_by": "bo", "created_at": AT,
        "updated_at": AT, "branch": "tax", "commit": "abc123",
    });
    let answer = json!({"id": "M2", "from": "bo", "text": "Yes", "reply_to": "M1", "at": AT});
    let fields = json!({"task": task, "inbox": [answer], "retry_after_secs": 90});
    let (text, _) = halves("task_pull", &[grant(), fields]);
    for fact in [
        "claimed a.rs, until T (in 1m). claim_id ID, fence 7",
        "branch tax; commit abc123",
        "in reply to M1",
        "Try again in 1m 30s",
    ] {
        assert!(text.contains(fact), "{fact}: {text}");
    }
}
