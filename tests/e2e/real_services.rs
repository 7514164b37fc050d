//! Real programs through a relay that takes no connections: PostgreSQL, ser2net and an MCP server.
//!
//! `.ci/run` installs them. A test whose programs are missing says so, and fails only in CI.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use crate::support::*;

#[test]
fn a_transaction_that_is_cut_off_is_undone_and_the_next_holder_finds_a_reset_database() {
    if !has_programs("psql --version && ls /usr/lib/postgresql/*/bin/initdb") {
        return;
    }
    let (sandbox, port) = (Sandbox::new(), free_port());
    fs::set_permissions(&sandbox.base, fs::Permissions::from_mode(0o777)).unwrap();
    // PostgreSQL refuses to run as root.
    let user = match rustix::process::geteuid().is_root() {
        true => "setpriv --reuid 65534 --regid 65534 --clear-groups",
        false => "",
    };
    let script = format!(
        "bin=$(ls -d /usr/lib/postgresql/*/bin | tail -n 1); cd ..; {user} $bin/initdb -N -A trust -U test pg >/dev/null
         echo {{}}; exec {user} $bin/postgres -D pg -F -h 127.0.0.1 -k '' -p {port}"
    );
    let _postgres = Daemon::start(sandbox.program("sh").args(["-ec", &script]));
    let resource = format!(
        r#"[[resource]]
        id = "db"
        tcp = "127.0.0.1:{port}"
        reset = "psql -q -d postgres -c 'DROP DATABASE IF EXISTS shop WITH (FORCE)' -c 'CREATE DATABASE shop'"
        check = "until pg_isready -q; do sleep 0.1; done; psql -q -d shop -c '' || createdb shop"
        env = {{ PGHOST = "127.0.0.1", PGPORT = {port}, PGUSER = "test" }}"#
    );
    let _relay = sandbox.relay_of(&resource, &[]);
    let psql = |more: &str| {
        let line = format!("psql -XqAt postgres://test@$LEASEHOLD_ADDRESS/shop {more}");
        sandbox.command(&["run", "--device", "db", "--", "sh", "-c", &line])
    };
    let mut first = psql("")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = first.stdin.take().unwrap();
    let sql = "CREATE TABLE orders (id int); BEGIN; INSERT INTO orders VALUES (1) RETURNING id;";
    writeln!(input, "{sql}").unwrap();
    let mut said = BufReader::new(first.stdout.take().unwrap()).lines();
    assert_eq!(said.next().unwrap().unwrap(), "1");

    sandbox
        .cli(&["device", "break", "db", "-m", "too long"])
        .exits(0);
    let _ = writeln!(input, "COMMIT; SELECT 'committed';");
    drop(input);
    assert!(!first.wait().unwrap().success() && said.next().is_none());
    let tables = Finished::of(&mut psql(
        "-c \"SELECT count(*) FROM pg_tables WHERE tablename = 'orders'\"",
    ));
    assert_eq!(tables.exits(0).stdout, "0\n");
}

#[test]
fn pyserial_reaches_a_terminal_through_ser2net_and_sets_its_speed() {
    if !has_programs(
        "/usr/sbin/ser2net -v; socat -V && /usr/bin/python3 -c 'import serial' && test -x /usr/sbin/ser2net",
    ) {
        return;
    }
    let (sandbox, port) = (Sandbox::new(), free_port());
    let terminal = sandbox.base.join("tty");
    let board = format!(
        "echo {{}}; exec socat pty,raw,echo=0,link={} exec:cat",
        terminal.display()
    );
    let _board = Daemon::start(sandbox.program("sh").args(["-c", &board]));
    eventually("the terminal exists", || terminal.exists());
    let connection = format!(
        "connection: &board\n  accepter: telnet(rfc2217),tcp,127.0.0.1,{port}\n  \
         connector: serialdev(nouucplock),{},9600n81,local\n",
        terminal.display()
    );
    fs::write(sandbox.base.join("ser2net.yaml"), connection).unwrap();
    let resource = format!(
        "[[resource]]\nid = \"board\"\ntcp = \"127.0.0.1:{port}\"\nstart = \"exec /usr/sbin/ser2net -n -c ser2net.yaml\""
    );
    let _relay = sandbox.relay_of(&resource, &[]);
    // A pseudo-terminal has no control lines to confirm.
    let script = "import os, serial
port = serial.serial_for_url(f'rfc2217://{os.environ[\"LEASEHOLD_ADDRESS\"]}?ign_set_control&timeout=60', 115200, timeout=60)
port.write(b'ping\\xff\\n')
print(port.readline(), flush=True)
os.system('stty speed -F ../tty')";
    let run = sandbox.cli(&[
        "run",
        "--device",
        "board",
        "--",
        "/usr/bin/python3",
        "-c",
        script,
    ]);
    assert_eq!(run.exits(0).stdout, "b'ping\\xff\\n'\n115200\n");
    assert!(std::net::TcpStream::connect(("127.0.0.1", port)).is_err());
}

#[test]
fn a_public_mcp_server_is_leased_listed_and_called_on_both_paths() {
    node_modules();
    let server = repository_root().join("node_modules/.bin/mcp-server-everything");
    let resource = format!("[[resource]]\nid = \"everything\"\ncommand = [{server:?}]");
    for flags in [&["--listen", "127.0.0.1:0"][..], &[]] {
        let sandbox = Sandbox::new();
        let _relay = sandbox.relay_of(&resource, flags);
        let mut shim = sandbox.shim();
        let mut call = |agent: &str, action: &str, args: Value| {
            shim.call(
                "bmahs_call",
                json!({"agent": agent, "device": "everything", "action": action, "args": args}),
            )
        };
        let tools = call("a", "list_tools", json!({})).ok();
        assert!(
            tools["tools"]
                .as_array()
                .unwrap()
                .iter()
                .any(|tool| tool["name"] == "echo")
        );
        let echo = json!({"name": "echo", "arguments": {"message": "hello"}});
        let echoed =
            call("a", "call_tool", echo.clone()).is(json!({"content": [{"text": "Echo: hello"}]}));
        assert_eq!(echoed["via"] == "direct", !flags.is_empty());
        call("b", "call_tool", echo).has_status("conflict");
    }
}
