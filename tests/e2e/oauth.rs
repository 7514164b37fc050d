//! OAuth for remote MCP: the official clients, Chromium, and what must be refused.

use std::fs;

use crate::support::*;

/// Runs a script of `tests/clients` against a server that can reach only a mock on loopback.
fn play(script: &str, reaches_mock: bool, more: &[&str]) {
    node_modules();
    let server = Sandbox::new();
    let certificate = Certificate::new(&server);
    if reaches_mock {
        workerd();
        let authority = fs::read_to_string(&certificate.authority).unwrap();
        server.local().reaching_mock(&authority).ensure().unwrap();
    }
    let mut node = server.program("node");
    node.arg(repository_root().join("tests/clients/oauth").join(script))
        .args(more);
    node.env("BINARY", &server.binary)
        .env("SERVER", server.url())
        .env("ROOT", server.local().root_secret().unwrap());
    Finished::of(
        node.env("TLS_FILE", &certificate.file)
            .env("TLS_KEY", &certificate.key),
    )
    .exits(0);
    assert!(!server.server_log().contains("lh1."));
}

#[test]
fn the_official_clients_sign_in_through_the_consent_page() {
    if let (Some(chromium), Some(python)) = (chromium(), python()) {
        play("clients.js", true, &[&chromium, python.to_str().unwrap()]);
    }
}

#[test]
fn what_the_specification_forbids_is_refused() {
    play("refusals.js", true, &[]);
}

#[test]
fn a_document_at_a_private_address_is_never_fetched() {
    play("private.js", false, &[]);
}
