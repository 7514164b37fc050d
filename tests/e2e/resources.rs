//! Services and commands behind a relay: their streams, their resets, and what a crash leaves.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::Stdio;
use std::thread;

use crate::support::*;

const DIRECT: [&str; 2] = ["--listen", "127.0.0.1:0"];
const ECHO: &str = r#"
[[resource]]
id = "echo"
type = "pipe"
command = "cat; echo ended"
start = "sleep 600 & echo $! > started; wait"
reset = "echo reset >> log"
check = "echo check >> log; ! test -e broken"
"#;

fn occupy(shim: &mut Shim, agent: &str, device: &str) -> String {
    let args = json!({"agent": agent, "device": device, "wait_secs": 80});
    let grant = shim.call("bmahs_occupy", args).ok();
    assert!(!grant.to_string().contains("secret"));
    grant["address"].as_str().unwrap().to_owned()
}

fn connect(address: &str) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

fn echoes(stream: &mut TcpStream) -> bool {
    let mut back = [0; 2];
    stream.write_all(b"hi").is_ok() && stream.read_exact(&mut back).is_ok() && back == *b"hi"
}

/// A stream that is cut must not look like one that has ended.
#[track_caller]
fn is_cut(stream: &mut TcpStream) {
    let error = stream.read_to_end(&mut Vec::new()).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
}

fn started(sandbox: &Sandbox) -> u32 {
    let pid = || {
        fs::read_to_string(sandbox.base.join("started"))
            .ok()?
            .trim()
            .parse()
            .ok()
    };
    eventually("`start` runs", || pid().is_some_and(is_alive));
    pid().unwrap()
}

fn log(sandbox: &Sandbox) -> String {
    fs::read_to_string(sandbox.base.join("log"))
        .unwrap_or_default()
        .replace('\n', " ")
}

#[test]
fn a_stream_is_whole_and_half_closes_on_both_paths() {
    for flags in [&DIRECT[..], &[]] {
        let sandbox = Sandbox::new();
        let _relay = sandbox.relay_of(ECHO, flags);
        let mut shim = sandbox.shim();
        let mut stream = connect(&occupy(&mut shim, "a", "echo"));
        let sent = Vec::from_iter((0..6_000_000_u32).map(|at| (at ^ (at >> 11)) as u8));
        let (mut writer, mut back) = (stream.try_clone().unwrap(), Vec::new());
        thread::scope(|scope| {
            scope.spawn(|| {
                writer.write_all(&sent).unwrap();
                writer.shutdown(Shutdown::Write).unwrap();
            });
            stream.read_to_end(&mut back).unwrap();
        });
        assert!(
            back == [&sent[..], b"ended\n"].concat(),
            "{flags:?}: {} bytes",
            back.len()
        );
        assert_eq!(sandbox.stored("tunnels").is_empty(), !flags.is_empty());
    }
}

#[test]
fn a_reader_that_stalls_stops_its_own_stream_and_nothing_else() {
    let sandbox = Sandbox::new();
    let _relay = sandbox.relay_of(ECHO, &[]);
    let mut shim = sandbox.shim();
    let address = occupy(&mut shim, "a", "echo");
    let mut stalled = connect(&address);
    assert!(echoes(&mut stalled));
    stalled
        .set_write_timeout(Some(std::time::Duration::from_secs(2)))
        .unwrap();
    let megabyte = vec![0; 1 << 20];
    let accepted = (0..200)
        .take_while(|_| stalled.write_all(&megabyte).is_ok())
        .count();
    assert!(accepted < 64, "{accepted} MiB were buffered");
    assert!(echoes(&mut connect(&address)));
    shim.claim("a", "a.rs").ok();
    shim.call("bmahs_release", json!({"agent": "a"})).ok();
}

#[test]
fn a_break_cuts_the_stream_kills_the_group_and_resets_before_the_next_holder() {
    let sandbox = Sandbox::new();
    let _relay = sandbox.relay_of(ECHO, &DIRECT);
    let mut shim = sandbox.shim();
    let first = occupy(&mut shim, "a", "echo");
    let (mut stream, process) = (connect(&first), started(&sandbox));
    assert!(echoes(&mut stream));
    sandbox
        .cli(&["device", "break", "echo", "-m", "my turn"])
        .exits(0);
    is_cut(&mut stream);
    let second = occupy(&mut shim, "b", "echo");
    assert!(!is_alive(process));
    assert_eq!(log(&sandbox), "check reset check ");
    assert!(first != second && echoes(&mut connect(&second)));
    assert!(!TcpStream::connect(&first).is_ok_and(|mut old| echoes(&mut old)));
    let told = shim.call("bmahs_devices", json!({"agent": "a"}));
    told.is(json!({"lost": [{"cause": "broken", "reason": "my turn"}]}));
}

#[test]
fn an_open_stream_renews_up_to_the_cap_and_its_holder_is_warned() {
    let sandbox = Sandbox::new();
    let _relay = sandbox.relay_of(ECHO, &["--max-lease", "16"]);
    let mut shim = sandbox.shim();
    let grant = shim.call(
        "bmahs_occupy",
        json!({"agent": "a", "type": "pipe", "ttl": 10}),
    );
    let mut stream = connect(grant["address"].as_str().unwrap());
    assert!(echoes(&mut stream));
    let deadline = || millis(&sandbox.devices()[0]["expires_at"]);
    eventually("it is renewed", || {
        deadline() > millis(&grant["expires_at"])
    });
    eventually("its holder is warned", || {
        let note = &shim.call("status", json!({"agent": "a"}))["note"];
        note.as_str()
            .is_some_and(|note| note.contains("reaches its relay's cap"))
    });
    is_cut(&mut stream);
    eventually("it is free", || sandbox.devices()[0]["busy"] == false);
}

#[test]
fn a_killed_relay_leaves_no_process_and_takes_its_lease_up_again() {
    let sandbox = Sandbox::new();
    let relay = sandbox.relay_of(ECHO, &[]);
    let mut shim = sandbox.shim();
    let address = occupy(&mut shim, "a", "echo");
    let (mut stream, process) = (connect(&address), started(&sandbox));
    assert!(echoes(&mut stream));
    drop(relay);
    is_cut(&mut stream);
    eventually("its processes are gone", || !is_alive(process));

    let _relay = sandbox.relay_of(ECHO, &[]);
    assert!(echoes(&mut connect(&address)));
    assert_eq!(log(&sandbox), "check ");
    shim.call("bmahs_release", json!({"agent": "a"})).ok();
    eventually("it is reset", || log(&sandbox) == "check reset check ");
}

#[test]
fn a_killed_worker_cuts_only_its_own_streams_and_the_relay_ends_the_lease_alone() {
    let sandbox = Sandbox::new();
    let proxy = Proxy::to(&sandbox);
    let _through = sandbox.relay_of("[[resource]]\nid = \"far\"\ncommand = [\"cat\"]", &[]);
    let mut near = sandbox.relay_command_of("near", ECHO);
    near.envs(proxy.variables()).env(
        "LEASEHOLD_KEY",
        sandbox.key("default", "lab", "relay", &[]).1,
    );
    let _near = Daemon::start(near.args(DIRECT).args(["--max-lease", "20"]));
    sandbox.await_online(2);
    let mut shim = sandbox.shim();
    let far = occupy(&mut shim, "a", "far");
    let [mut through, mut direct] = [&far, &occupy(&mut shim, "a", "echo")].map(|it| connect(it));
    assert!(echoes(&mut through) && echoes(&mut direct));
    let process = started(&sandbox);

    proxy
        .state
        .silent
        .store(true, std::sync::atomic::Ordering::SeqCst);
    sandbox.kill_server();
    is_cut(&mut through);
    assert!(echoes(&mut direct));
    sandbox.info();
    eventually("the same address works again", || {
        echoes(&mut connect(&far))
    });
    // The near relay has had no uplink since.
    is_cut(&mut direct);
    eventually("it is reset", || log(&sandbox) == "check reset check ");
    assert!(!is_alive(process));
}

#[test]
fn a_failed_check_means_quarantine_until_it_passes_or_an_admin_ends_it() {
    let sandbox = Sandbox::new();
    let _relay = sandbox.relay_of(ECHO, &[]);
    let spoil = ["run", "--device", "echo", "--", "touch", "../broken"];
    let is_quarantined = || {
        sandbox
            .cli(&["devices"])
            .stdout
            .contains("in quarantine: its `check` failed")
    };
    sandbox.cli(&spoil).exits(0);
    eventually("it is in quarantine", is_quarantined);
    assert!(
        sandbox
            .cli(&["device", "occupy", "echo"])
            .exits(5)
            .stderr
            .contains("device clear echo")
    );
    sandbox.cli(&["device", "clear", "echo"]).exits(0);
    sandbox.cli(&spoil).exits(0);
    eventually("it is in quarantine again", is_quarantined);
    fs::remove_file(sandbox.base.join("broken")).unwrap();
    sandbox
        .cli(&["run", "--device", "echo", "--", "true"])
        .exits(0);
}

#[test]
fn a_run_holds_a_resource_and_a_lock_and_the_relays_commands_get_no_key() {
    let sandbox = Sandbox::new();
    let resource = "[[resource]]\nid = \"my-env\"\ncommand = \"env\"\nenv = { SIZE = 3 }";
    let mut relay = sandbox.relay_command_of("relay", resource);
    let (_, key) = sandbox.key("default", "lab", "relay", &[]);
    let _relay = Daemon::start(
        relay
            .env("LEASEHOLD_URL", sandbox.url())
            .env("LEASEHOLD_KEY", &key),
    );
    sandbox.await_online(1);
    let script = "echo $LEASEHOLD_ADDRESS_MY_ENV $LEASEHOLD_HOST:$LEASEHOLD_PORT; read _";
    let mut run = sandbox.command(&[
        "run", "--device", "my-env", "--lock", "db", "--", "sh", "-c", script,
    ]);
    let mut run = run
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let line = BufReader::new(run.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    let (address, same) = line.split_once(' ').unwrap();
    assert_eq!(address, same);
    let mut variables = String::new();
    connect(address).read_to_string(&mut variables).unwrap();
    assert!(
        variables.contains("SIZE=3")
            && !variables.contains(&key)
            && !variables.contains("LEASEHOLD_HOME")
    );
    sandbox.cli(&["claim", "--lock", "db"]).exits(1);

    #[cfg(target_os = "linux")]
    if rustix::process::geteuid().is_root() {
        use std::os::unix::process::CommandExt;
        let script = format!("cat < /dev/tcp/{}", address.replace(':', "/"));
        let said = |user| {
            Finished::of(
                sandbox
                    .program("bash")
                    .current_dir("/")
                    .args(["-c", &script])
                    .uid(user),
            )
        };
        assert!(said(0).stdout.contains("SIZE=3") && said(65_534).stdout.is_empty());
    }
    writeln!(run.stdin.take().unwrap()).unwrap();
    assert!(run.wait().unwrap().success());
    sandbox.cli(&["claim", "--lock", "db"]).exits(0);
    assert!(TcpStream::connect(address).is_err());
}

#[test]
fn a_faulty_file_names_its_line_and_the_fix() {
    let sandbox = Sandbox::new();
    for (rest, says) in [
        (
            "tcp = \"localhost\"",
            "line 3: write `tcp` as \"HOST:PORT\"",
        ),
        ("type = \"db\"", "line 1: give a either `tcp` or `command`"),
        ("command = []", "line 3: write a command as a line"),
        (
            "command = \"cat\"\nrest = \"x\"",
            "line 4: unknown field `rest`, expected one of",
        ),
        (
            "command = \"cat\"\n[[resource]]\nid = \"A\"\ncommand = \"cat\"",
            "line 5: another resource has this id",
        ),
    ] {
        let file = format!("\u{feff}[[resource]]\r\nid = \"a\"\r\n{rest}");
        let said = Finished::of(&mut sandbox.relay_command_of("relay", &file))
            .exits(2)
            .stderr;
        assert!(said.contains(says), "{said}");
    }
}

#[test]
fn what_a_command_writes_just_before_it_exits_arrives() {
    if !has_programs("socat -V") {
        return;
    }
    let sandbox = Sandbox::new();
    let _relay = sandbox.relay_of(
        "[[resource]]\nid = \"sink\"\ncommand = \"cat >> sink\"",
        &[],
    );
    let script = "for size in 1 1 1 3000000; do head -c $size /dev/zero | socat -u - tcp:$LEASEHOLD_ADDRESS; done";
    let run = sandbox
        .cli(&["run", "--device", "sink", "--", "sh", "-c", script])
        .exits(0);
    // Where other people are at work, a connection that is closed already is refused.
    if !run.stderr.contains("another person") {
        assert_eq!(
            fs::metadata(sandbox.base.join("sink")).unwrap().len(),
            3_000_003
        );
    }
    let nested = [
        "run",
        "--device",
        "sink",
        "--",
        sandbox.binary.to_str().unwrap(),
        "run",
        "--device",
        "sink",
        "--",
        "true",
    ];
    assert!(
        sandbox
            .cli(&nested)
            .exits(2)
            .stderr
            .contains("the run around this one")
    );
}

#[test]
fn a_cut_is_no_end_of_input_and_a_command_has_time_to_clean_up() {
    let sandbox = Sandbox::new();
    let resource = r#"[[resource]]
        id = "job"
        command = "trap 'sleep 0.3; echo cleaned >> log; exit' TERM; echo; cat | (cat >/dev/null; echo committed >> log)""#;
    let _relay = sandbox.relay_of(resource, &[]);
    let mut shim = sandbox.shim();
    let address = occupy(&mut shim, "a", "job");
    let [cut, mut open] = [connect(&address), connect(&address)];
    open.read_exact(&mut [0]).unwrap();
    // Closing it with a byte unread resets it.
    cut.peek(&mut [0]).unwrap();
    drop(cut);
    shim.call("bmahs_release", json!({"agent": "a"})).ok();
    let log = log(&sandbox);
    assert!(
        log.contains("cleaned") && !log.contains("committed"),
        "{log}"
    );
}
