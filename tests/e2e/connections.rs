//! Connections that are cut, fall silent or are abandoned.

use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::Ordering::SeqCst;

use crate::support::*;

#[test]
fn a_waiter_whose_socket_is_cut_comes_back_to_its_place() {
    let sandbox = Sandbox::new();
    let proxy = Proxy::to(&sandbox);
    let (mut first, mut others) = (proxy.shim(&sandbox, "websocket"), sandbox.shim());
    others.claim("holder", "x").ok();
    let waiting = first.begin_wait("first", "x");
    sandbox.await_waiters(1);
    others.begin_wait("second", "x");
    sandbox.await_waiters(2);
    proxy.cut_all();
    others.release("holder").ok();
    first.finish(waiting).ok();
}

#[test]
fn a_shim_that_dies_in_silence_is_resumed_and_an_idle_one_is_not() {
    let sandbox = Sandbox::new();
    let proxy = Proxy::to(&sandbox);
    let (mut idle, mut doomed) = (sandbox.shim(), proxy.shim(&sandbox, "websocket"));
    idle.claim("b", "y").ok();
    doomed.claim("a", "x").ok();
    proxy.state.silent.store(true, SeqCst);
    drop(doomed);

    let mut successor = sandbox.shim();
    successor.claim("a", "x").has_status("conflict");
    let waiting = successor.begin_wait("a", "x");
    let resumed = successor.finish(waiting);
    resumed.is(json!({"status": "ok", "renewed_paths": ["x"]}));
    successor.claim("b", "y").has_status("conflict");
}

#[test]
fn an_http_waiter_that_has_gone_leaves_the_queue_where_no_signal_says_so() {
    let sandbox = Sandbox::new();
    workerd();
    let wrapper = include_str!("../fixtures/deaf.js");
    let local = sandbox.local().wrapped_in("deaf.js", wrapper);
    let url = local.ensure().unwrap().url();
    let (project, key) = (sandbox.info()["project"].clone(), sandbox.agent_key());
    let project = project.as_str().unwrap();
    sandbox.cli(&["claim", "--agent", "holder", "x"]).exits(0);

    let claim = json!({"agent": "gone", "paths": ["x"], "wait_secs": 120});
    let params = json!({"name": "claim", "arguments": claim});
    let message = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    for (path, body) in [
        (format!("/v1/projects/{project}/tools/claim"), claim),
        (format!("/mcp?project={project}"), message),
    ] {
        let body = body.to_string();
        let mut caller = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
        write!(
            caller,
            "POST {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {key}\r\n\
             accept: application/json, text/event-stream\r\ncontent-type: application/json\r\n\
             content-length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        sandbox.await_waiters(1);
        drop(caller);
        sandbox.await_waiters(0);
    }
}

#[test]
fn a_shim_asks_an_empty_fleet_once_and_connects_to_one_that_has_devices() {
    let (server, laptop) = (Sandbox::new(), Sandbox::new());
    let proxy = Proxy::to(&server);
    let to_fleet = || {
        let mut requests = proxy.state.requests.lock().unwrap().clone();
        requests.retain(|request| request.contains("/v1/fleet/"));
        requests
    };
    let mut shim = proxy.shim(&laptop, "auto");
    eventually("it has asked", || !to_fleet().is_empty());
    shim.claim("a", "x").ok();
    shim.close();
    assert_eq!(to_fleet(), ["post /v1/fleet/frames http/1.1"]);

    let light = server.device("light", "lamp", &[]);
    let _relay = server.relay(&[&light], &[]);
    let mut shim = proxy.shim(&laptop, "auto");
    eventually("the device's tools are listed", || {
        let listing = shim.request("tools/list", json!({}));
        listing.to_string().contains("lamp__on")
    });
    assert!(to_fleet().iter().any(|request| request.contains("/socket")));
}

#[test]
fn a_hook_gives_a_silent_server_one_try_in_all() {
    let server = Sandbox::new();
    let proxy = Proxy::to(&server);
    let laptop = Sandbox::new().using(&proxy.url, &server.agent_key());
    write(
        &laptop.checkout,
        ".leasehold.toml",
        "branches = \"inform\"\n",
    );
    let ana = laptop.conversation(&laptop.checkout, "ana");
    ana.may_edit("a.rs");
    write(&laptop.checkout, "a.rs", "changed\n");
    git(&laptop.checkout, &["add", "a.rs"]);

    proxy.state.silent.store(true, SeqCst);
    let tries = || std::mem::take(&mut *proxy.state.requests.lock().unwrap()).len();
    tries();
    assert!(ana.edit("b.rs").to_string().contains("without a lease"));
    assert_eq!(tries(), 1);
    for event in ["Stop", "SessionEnd"] {
        ana.send(event, "", Value::Null);
        assert_eq!(tries(), 1, "{event}");
    }
    let guard = laptop.cli(&["guard"]).exits(0);
    assert!(guard.stderr.contains("did not answer"), "{}", guard.stderr);
    assert_eq!(tries(), 1);
}
