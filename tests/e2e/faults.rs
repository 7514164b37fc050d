//! Failed writes and traps inside the Worker.

use crate::support::*;

#[test]
fn a_write_that_fails_is_never_answered_ok() {
    let sandbox = Sandbox::with_faults();
    let key = format!("Bearer {}", sandbox.agent_key());
    let call = |tool: &str, body: &str| {
        sandbox.post(
            &format!("/v1/projects/p/tools/{tool}"),
            &[("authorization", &key)],
            body.as_bytes(),
        )
    };
    call("claim", r#"{"agent": "a", "paths": ["kept"]}"#).1.ok();
    sandbox.arm("write", 2);
    for (tool, body) in [
        ("claim", r#"{"agent": "a", "paths": ["failed"]}"#),
        ("release", r#"{"agent": "a"}"#),
    ] {
        let (code, result) = call(tool, body);
        assert_eq!((code, &result["status"]), (503, &json!("unavailable")));
    }
    call("claims_list", "")
        .1
        .is(json!({"claims": [{"paths": ["kept"]}]}));
}

#[test]
fn the_shim_rides_out_a_failed_write_or_a_trap_with_nothing_lost() {
    for (transport, fault) in TRANSPORTS
        .into_iter()
        .flat_map(|transport| [(transport, "write"), (transport, "trap")])
    {
        let sandbox = Sandbox::with_faults();
        let mut shim = sandbox.shim_over(transport);
        // Another object in the same isolate, with a wait in flight.
        let mut bystander = sandbox.shim_with(&[
            ("LEASEHOLD_TRANSPORT", transport),
            ("LEASEHOLD_PROJECT", "other"),
        ]);
        bystander.claim("holder", "y").ok();
        let waiting = bystander.begin_wait("waiter", "y");
        eventually("it waits", || {
            bystander.call("status", json!({}))["waiting"] == 1
        });

        sandbox.arm(fault, 2);
        shim.claim("a", "x")
            .is(json!({"status": "ok", "new_paths": ["x"]}));
        assert_eq!(sandbox.arm("none", 0)["armed"][fault], 0);
        assert!(sandbox.server_log().contains(if fault == "trap" {
            r#"{"event":"trap"}"#
        } else {
            "batch_failed"
        }));
        shim.call("claims_log", json!({}))
            .is(json!({"entries": [{"event": "granted"}]}));
        bystander.release("holder").is(json!({"released": ["y"]}));
        bystander.finish(waiting).ok();
    }
}

#[test]
fn a_server_with_no_secret_refuses_and_says_why() {
    let (code, refusal) = Sandbox::with_faults().post("/no-secret", &[], b"");
    assert_eq!(code, 503);
    assert!(
        refusal["message"]
            .as_str()
            .unwrap()
            .contains("LEASEHOLD_ROOT_SECRET")
    );
}

#[test]
fn a_deletion_that_fails_slowly_is_an_error_and_can_be_tried_again() {
    let sandbox = Sandbox::with_faults();
    let mut shim = sandbox.shim_with(&[("LEASEHOLD_PROJECT", "p")]);
    shim.claim("a", "kept").ok();
    sandbox.arm("erase", 1);
    let delete = || sandbox.cli(&["admin", "project", "delete", "p"]);
    assert!(delete().exits(5).stderr.contains("Run it again"));
    let listed = || sandbox.admin(&["project", "list"]);
    listed().is(json!({"projects": [{"name": "p"}]}));
    shim.call("status", json!({})).is(json!({"claims": 1}));
    delete().exits(0);
    listed().is(json!({"projects": []}));
}
