//! Every route and tool, against every kind of key.

use std::collections::BTreeSet;

use leasehold_api::admin::ROUTES;
use leasehold_api::catalogue;
use tokio_tungstenite::tungstenite::{self, ClientRequestBuilder};

use crate::support::*;

const READERS: &str = "root admin limited agent viewer stranger";
const WRITERS: &str = "root admin limited agent stranger";
const ADMINS: &str = "root admin stranger";
const NO_LEASE: &str = "00000000-0000-8000-8000-000000000000";

/// `limited` is an admin of project `p` only, and `stranger` an admin of another tenant.
fn keys(sandbox: &Sandbox) -> Vec<(&'static str, String)> {
    sandbox.admin(&["tenant", "create", "acme"]);
    sandbox.admin(&["tenant", "create", "other"]);
    let (id, revoked) = sandbox.key("acme", "revoked", "admin", &[]);
    sandbox.admin(&["key", "revoke", &id]);
    let roles = ["admin", "agent", "viewer", "relay"]
        .map(|role| (role, sandbox.key("acme", role, role, &[]).1));
    let others = [
        ("root", sandbox.local().root_secret().unwrap()),
        (
            "limited",
            sandbox
                .key("acme", "limited", "admin", &["--project", "p"])
                .1,
        ),
        ("stranger", sandbox.key("other", "stranger", "admin", &[]).1),
        ("revoked", revoked),
        ("none", String::new()),
    ];
    roles.into_iter().chain(others).collect()
}

#[track_caller]
fn check(what: &str, who: &str, allowed: &str, code: u16, result: &Value) {
    let is_denied = matches!(code, 401 | 403) || result["status"] == "denied";
    assert_eq!(
        !is_denied,
        allowed.split(' ').any(|name| name == who),
        "{who} at {what}: {code} {result}"
    );
    assert!(
        code < 500 && (code == 401) == matches!(who, "revoked" | "none"),
        "{who} at {what}: {code} {result}"
    );
}

#[test]
fn each_tool_serves_exactly_its_roles_on_every_route() {
    let tools = [
        ("claim", json!({"paths": ["x"]}), WRITERS),
        ("release", json!({}), WRITERS),
        ("renew", json!({}), WRITERS),
        ("claims_list", json!({}), READERS),
        ("status", json!({}), READERS),
        ("claim_files", json!({"files": ["x"]}), WRITERS),
        ("release_files", json!({}), WRITERS),
        ("claim_check", json!({"claim_id": NO_LEASE}), READERS),
        (
            "claim_transfer",
            json!({"claim_id": NO_LEASE, "to": "b"}),
            WRITERS,
        ),
        (
            "claim_break",
            json!({"claim_id": NO_LEASE, "reason": "r"}),
            "root admin limited stranger",
        ),
        ("claims_log", json!({}), READERS),
        ("bmahs_devices", json!({}), READERS),
        ("bmahs_refresh", json!({}), READERS),
        ("bmahs_describe", json!({}), READERS),
        ("bmahs_occupy", json!({"device": "d"}), WRITERS),
        ("bmahs_release", json!({}), WRITERS),
        (
            "bmahs_call",
            json!({"device": "d", "action": "on"}),
            WRITERS,
        ),
        ("bmahs_screenshot", json!({"device": "d"}), WRITERS),
        ("task_create", json!({"title": "t"}), WRITERS),
        ("task_pull", json!({}), WRITERS),
        (
            "task_update",
            json!({"task_id": "none", "note": "n"}),
            WRITERS,
        ),
        ("task_list", json!({}), READERS),
        (
            "contract_publish",
            json!({"name": "c", "kind": "cli", "shape": {}}),
            WRITERS,
        ),
        ("contract_get", json!({"name": "c"}), READERS),
        ("contract_list", json!({}), READERS),
        (
            "notice_publish",
            json!({"kind": "moved", "summary": "s", "affected_paths": []}),
            WRITERS,
        ),
        ("notice_list", json!({}), READERS),
        (
            "decision_record",
            json!({"title": "t", "decision": "d"}),
            WRITERS,
        ),
        ("decision_list", json!({}), READERS),
        ("memory_write", json!({"title": "t", "body": "b"}), WRITERS),
        ("memory_read", json!({"name": "t"}), READERS),
        ("memory_search", json!({}), READERS),
        ("memory_delete", json!({"name": "t"}), WRITERS),
        ("message_send", json!({"to": "human", "text": "t"}), WRITERS),
        ("message_list", json!({}), READERS),
        ("guide", json!({}), READERS),
        ("escalation_list", json!({}), READERS),
        (
            "escalation_answer",
            json!({"id": "none"}),
            "root admin limited stranger",
        ),
        ("bridge_overview", json!({}), READERS),
        ("update_status", json!({"task": "t"}), WRITERS),
        ("send_message", json!({"content": "c"}), WRITERS),
        ("read_messages", json!({}), READERS),
        ("list_projects", json!({}), READERS),
        ("conflicts_list", json!({}), READERS),
        ("sequence_next", json!({"name": "n"}), WRITERS),
        (
            "device_break",
            json!({"device": "d", "reason": "r"}),
            ADMINS,
        ),
        ("device_clear", json!({"device": "d"}), ADMINS),
    ];
    assert_eq!(
        BTreeSet::from_iter(catalogue::tools().map(|tool| tool.name)),
        BTreeSet::from_iter(tools.iter().map(|(name, ..)| *name))
    );
    let sandbox = Sandbox::new();
    for (who, key) in keys(&sandbox) {
        for (tool, mut arguments, allowed) in tools.clone() {
            arguments["agent"] = "a".into();
            let (code, result) = sandbox.with_key(
                &key,
                "POST",
                &format!("/v1/projects/p/tools/{tool}"),
                &arguments,
            );
            check(tool, who, allowed, code, &result);
            let frames = if catalogue::find(tool).unwrap().is_for_fleet {
                "/v1/fleet/frames"
            } else {
                "/v1/projects/p/frames"
            };
            let (code, frame) = sandbox.with_key(
                &key,
                "POST",
                frames,
                &json!({"call": {"id": 1, "tool": tool, "args": arguments}}),
            );
            check(
                &format!("{tool} as a frame"),
                who,
                allowed,
                code,
                &frame["result"]["result"],
            );
            let message = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}});
            let (code, reply) = sandbox.with_key(&key, "POST", "/mcp?project=p", &message);
            check(
                &format!("{tool} over MCP"),
                who,
                allowed,
                code,
                &reply["result"]["structuredContent"],
            );
        }
        let (code, result) =
            sandbox.with_key(&key, "POST", "/v1/projects/q/tools/status", &Value::Null);
        check(
            "another project",
            who,
            "root admin agent viewer stranger",
            code,
            &result,
        );
        for step in [
            json!({"export": {"live": false}}),
            json!({"count": {}}),
            json!({"evict": {"keys": ["none"]}}),
            json!({"restore": {"format": 99, "margin": 0}}),
        ] {
            let backup = json!({"backup": {"id": 1, "step": step}});
            let (code, frame) = sandbox.with_key(&key, "POST", "/v1/projects/p/frames", &backup);
            let allowed = "root admin limited stranger";
            check(
                &step.to_string(),
                who,
                allowed,
                code,
                &frame["result"]["result"],
            );
        }
        for (path, allowed) in [
            ("/v1/projects/p/socket", READERS),
            (
                "/v1/fleet/socket",
                "root admin limited agent viewer stranger relay",
            ),
        ] {
            let request = ClientRequestBuilder::new(
                (sandbox.url().replace("http", "ws") + path)
                    .parse()
                    .unwrap(),
            );
            let code = match tungstenite::connect(
                request.with_header("authorization", format!("Bearer {key}")),
            ) {
                Err(tungstenite::Error::Http(response)) => response.status().as_u16(),
                opened => opened.unwrap().1.status().as_u16(),
            };
            check(path, who, allowed, code, &Value::Null);
        }
    }
}

#[test]
fn each_admin_route_serves_exactly_its_roles() {
    let routes = [
        ("GET", "/v1/tenants", "root"),
        ("POST", "/v1/tenants", "root"),
        ("DELETE", "/v1/tenants/{tenant}", "root"),
        (
            "GET",
            "/v1/tenant",
            "root admin limited agent viewer stranger relay",
        ),
        ("PATCH", "/v1/tenant", ADMINS),
        ("GET", "/v1/keys", ADMINS),
        ("POST", "/v1/keys", ADMINS),
        ("POST", "/v1/keys/{id}/rotate", ADMINS),
        ("DELETE", "/v1/keys/{id}", ADMINS),
        ("GET", "/v1/projects", READERS),
        ("DELETE", "/v1/projects/{project}", ADMINS),
        ("DELETE", "/v1/fleet", ADMINS),
        ("GET", "/v1/usage", ADMINS),
        ("POST", "/v1/codes", READERS),
        ("POST", "/v1/tickets", READERS),
        ("DELETE", "/v1/sessions/current", READERS),
        ("POST", "/v1/invites", ADMINS),
        ("POST", "/v1/keys/{id}/release", ADMINS),
        ("POST", "/v1/grants/preview", READERS),
        ("POST", "/v1/grants", READERS),
        ("POST", "/v1/tenant/token", "root"),
        ("POST", "/v1/tenant/backup", ADMINS),
        ("POST", "/v1/tenant/restore", ADMINS),
        ("GET", "/metrics", ADMINS),
    ];
    assert!(
        ROUTES
            .iter()
            .map(|route| (route.method, route.path))
            .eq(routes.iter().map(|(method, path, _)| (*method, *path)))
    );
    let sandbox = Sandbox::new();
    for (who, key) in keys(&sandbox) {
        for (method, path, allowed) in routes {
            let (code, result) =
                sandbox.with_key(&key, method, &path.replace(['{', '}'], ""), &Value::Null);
            check(&format!("{method} {path}"), who, allowed, code, &result);
        }
        // No key stands in for an invitation or an OAuth token.
        for path in ["/v1/join", "/oauth/mcp"] {
            assert_eq!(
                sandbox.with_key(&key, "POST", path, &json!({})).0,
                401,
                "{who} at {path}"
            );
        }
    }
}

#[test]
fn another_tenants_key_sees_and_changes_nothing() {
    let sandbox = Sandbox::new();
    let keys = keys(&sandbox);
    let key = |who: &str| {
        keys.iter()
            .find(|(name, _)| *name == who)
            .unwrap()
            .1
            .as_str()
    };
    let tool = |who, tool: &str, arguments| {
        sandbox
            .with_key(
                key(who),
                "POST",
                &format!("/v1/projects/p/tools/{tool}"),
                &arguments,
            )
            .1
    };
    let held = tool(
        "agent",
        "claim",
        json!({"agent": "a", "paths": ["secret.rs"]}),
    )
    .ok();
    tool("stranger", "claims_list", json!({"all": true})).is(json!({"total": 0}));
    tool(
        "stranger",
        "claim_break",
        json!({"claim_id": held["claim_id"], "reason": "r"}),
    )
    .has_status("not_found");
    tool(
        "stranger",
        "claim",
        json!({"agent": "a", "paths": ["secret.rs"]}),
    )
    .ok();
    let id = sandbox.admin(&["key", "list", "--tenant", "acme"])["keys"][0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        sandbox
            .with_key(
                key("stranger"),
                "DELETE",
                &format!("/v1/keys/{id}"),
                &Value::Null
            )
            .0,
        404
    );
    assert_eq!(
        sandbox
            .request(
                "GET",
                "/v1/keys",
                &[
                    ("authorization", &format!("Bearer {}", key("stranger"))),
                    ("leasehold-tenant", "acme")
                ],
                b""
            )
            .0,
        403
    );
    assert_eq!(
        sandbox
            .with_key(
                key("admin"),
                "PATCH",
                "/v1/tenant",
                &json!({"calls_per_minute": 0})
            )
            .0,
        403
    );
    sandbox
        .with_key(key("stranger"), "DELETE", "/v1/projects/p", &Value::Null)
        .1
        .ok();
    tool(
        "agent",
        "claim_check",
        json!({"claim_id": held["claim_id"]}),
    )
    .ok();
}
