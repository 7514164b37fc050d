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
