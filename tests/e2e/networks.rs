//! A server behind a real TLS proxy, and clients whose only way out is a real forward proxy.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::Command;

use crate::support::*;

fn start(sandbox: &Sandbox, line: &str, port: u16) -> Daemon {
    let mut command = sandbox.program("sh");
    command
        .args(["-c", &format!("echo {{}}; exec {line}")])
        .current_dir(&sandbox.base);
    let daemon = Daemon::start(command.env("HOME", &sandbox.base));
    await_port(port);
    daemon
}

/// Caddy in front of the sandbox's server, and the port that it listens on.
fn tls_proxy(server: &Sandbox) -> (Daemon, u16, Certificate) {
    let (port, certificate) = (free_port(), Certificate::new(server));
    let settings = format!(
        "{{\nadmin off\nauto_https off\nlog {{\noutput discard\n}}\n}}\n\
         https://:{port} {{\nbind 127.0.0.1\ntls tls.pem tls.key\nreverse_proxy {}\n}}\n",
        server.url()
    );
    fs::write(server.base.join("Caddyfile"), settings).unwrap();
    (
        start(server, "caddy run 2>caddy.log", port),
        port,
        certificate,
    )
}

#[test]
fn the_tls_recipe_passes_the_servers_checks_and_an_unknown_issuer_is_named() {
    if !has_programs("caddy version") {
        return;
    }
    let server = Sandbox::new();
    let (_caddy, port, certificate) = tls_proxy(&server);
    let url = format!("https://localhost:{port}");
    let machine = Sandbox::new().using(&url, &server.local().root_secret().unwrap());
    for transport in TRANSPORTS {
        let mut shim = machine.shim_over(transport);
        let said = shim.claim("a", "a.rs").has_status("unavailable")["message"].to_string();
        assert!(
            said.contains("UnknownIssuer") && said.contains("nothing was sent"),
            "{said}"
        );
    }
    let mut doctor = machine.command(&["doctor", "--server"]);
    Finished::of(doctor.env("SSL_CERT_FILE", &certificate.authority)).exits(0);
}

#[test]
fn shim_hook_watch_and_relay_work_where_only_a_proxy_leads_out() {
    if !has_programs("caddy version && tinyproxy -v && socat -V && unshare -rn ip link set lo up") {
        return;
    }
    let server = Sandbox::new();
    let (_caddy, port, certificate) = tls_proxy(&server);
    let proxy_port = free_port();
    let settings =
        format!("Port {proxy_port}\nListen 127.0.0.1\nLogLevel Critical\nBasicAuth ana secret\n");
    fs::write(server.base.join("proxy.conf"), settings).unwrap();
    let _proxy = start(&server, "tinyproxy -d -c proxy.conf", proxy_port);
    let door = server.base.join("door");
    let _door = start(
        &server,
        &format!("socat unix-listen:door,fork tcp:127.0.0.1:{proxy_port}"),
        proxy_port,
    );
    eventually("the door is open", || door.exists());

    // To the proxy this address is its own machine. Each client has a network with only the proxy in it.
    let machine = Sandbox::new().using(&format!("https://0.0.0.0:{port}"), &server.agent_key());
    let shut_in = |arguments: &[&str]| -> Command {
        let script = r#"ip link set lo up; socat tcp-listen:3128,bind=127.0.0.1,fork unix:"$DOOR" >/dev/null &
            until ss -ltn | grep -q :3128; do sleep 0.02; done; exec "$@""#;
        let mut command = machine.program("unshare");
        command
            .args(["-rnp", "--fork", "--kill-child", "sh", "-c", script, "sh"])
            .arg(&machine.binary)
            .args(arguments);
        for name in [
            "NO_PROXY",
            "no_proxy",
            "ALL_PROXY",
            "all_proxy",
            "https_proxy",
        ] {
            command.env_remove(name);
        }
        command
            .env("DOOR", &door)
            .env("SSL_CERT_FILE", &certificate.authority)
            .env("LEASEHOLD_PROJECT", "shop");
        command.env("HTTPS_PROXY", "http://ana:secret@127.0.0.1:3128");
        command
    };
    Finished::of(shut_in(&["status"]).env_remove("HTTPS_PROXY")).exits(5);

    let resource = "[[resource]]\nid = \"echo\"\ncommand = \"cat\"";
    write(&machine.checkout, "relay.toml", resource);
    let (_, relay_key) = server.key("default", "site", "relay", &[]);
    let _relay = Daemon::start(
        shut_in(&["relay", "--no-discovery", "--config", "relay.toml"])
            .env("LEASEHOLD_KEY", relay_key),
    );
    server.await_online(1);
    let talk = "echo hello | socat -t 60 - tcp:$LEASEHOLD_ADDRESS";
    let echoed = Finished::of(&mut shut_in(&[
        "run", "--device", "echo", "--", "sh", "-c", talk,
    ]));
    assert_eq!(echoed.exits(0).stdout, "hello\n");

    let mut shim = Shim::start(shut_in(&["mcp"]).env("LEASEHOLD_TRANSPORT", "websocket"));
    shim.claim("rival", "a.rs").ok();
    let payload = json!({"hook_event_name": "PreToolUse", "session_id": "s", "cwd": machine.checkout,
        "tool_name": "Write", "tool_input": {"file_path": machine.checkout.join("a.rs")}});
    write(&machine.base, "payload", &payload.to_string());
    let mut hook = shut_in(&["hook", "claude"]);
    let verdict =
        Finished::of(hook.stdin(fs::File::open(machine.base.join("payload")).unwrap())).stdout;
    assert!(
        verdict.contains("deny") && verdict.contains("rival"),
        "{verdict}"
    );
    std::thread::scope(|scope| {
        let watch = scope.spawn(|| Daemon::start(&mut shut_in(&["watch"])));
        eventually("an event is watched", || {
            shim.claim("other", "a.rs")["status"] == "conflict" && watch.is_finished()
        });
        watch
            .join()
            .unwrap()
            .first
            .clone()
            .is(json!({"event": "refused"}));
    });
}

#[test]
fn a_websocket_handshake_has_a_user_agent() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let machine =
        Sandbox::new().using(&format!("http://{}", listener.local_addr().unwrap()), "key");
    let mut shim = machine.shim_over("websocket");
    shim.begin("claim", json!({"paths": ["a.rs"]}));
    let head = |stream| {
        let lines = BufReader::new(stream).lines().map(Result::unwrap);
        Vec::from_iter(lines.take_while(|line| !line.is_empty()))
            .join("\n")
            .to_lowercase()
    };
    let handshake = listener
        .incoming()
        .flatten()
        .map(head)
        .find(|head| head.contains("upgrade: websocket"));
    assert!(handshake.unwrap().contains("user-agent: leasehold/"));
}
