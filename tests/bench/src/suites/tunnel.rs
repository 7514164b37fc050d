//! One stream to a resource, directly and through the Worker, beside a plain forwarder.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};

use crate::Options;
use crate::load::{median, millis};
use crate::peers::{Process, free_port};
use crate::server::{self, Server};

const CHUNK_BYTES: usize = 256 * 1024;
const ROUND_TRIPS: usize = 300;
/// The first byte of a connection asks the service to echo, or else to count what follows.
const ECHO: u8 = b'e';

pub fn run(options: &Options) -> Result<()> {
    let service = start_service()?;
    let server = Server::start()?;
    let mut processes = Vec::new();
    let one_socat = socat(service, &mut processes)?;
    let paths = [
        ("socat", one_socat),
        ("Two socats in a row", socat(one_socat, &mut processes)?),
        (
            "Direct",
            leased(&server, service, "near", true, &mut processes)?,
        ),
        (
            "Through the Worker",
            leased(&server, service, "far", false, &mut processes)?,
        ),
    ];
    let mut rates = vec![Vec::new(); paths.len()];
    for _ in 0..options.rounds {
        for ((_, port), rates) in paths.iter().zip(&mut rates) {
            rates.push(throughput(*port, Duration::from_secs(options.secs))?);
        }
    }
    let rates = Vec::from_iter(rates.into_iter().map(median));
    println!(
        "| Path | MB/s | Of socat's | Round trip, ms | Connecting, ms |\n|---|---|---|---|---|"
    );
    for ((name, port), rate) in paths.iter().zip(&rates) {
        let (connecting, round_trip) = delays(*port)?;
        println!(
            "| {name} | {rate:.0} | {:.2} | {round_trip:.2} | {connecting:.1} |",
            rate / rates[0]
        );
    }
    Ok(())
}

fn start_service() -> Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let port = listener.local_addr()?.port();
    let serve = |mut stream: TcpStream| -> std::io::Result<()> {
        stream.set_nodelay(true)?;
        let mut buffer = vec![0; CHUNK_BYTES];
        stream.read_exact(&mut buffer[..1])?;
        let (echoes, mut total) = (buffer[0] == ECHO, 0_u64);
        loop {
            match stream.read(&mut buffer)? {
                0 => return stream.write_all(&total.to_be_bytes()),
                length if echoes => stream.write_all(&buffer[..length])?,
                length => total += length as u64,
            }
        }
    };
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || serve(stream));
        }
    });
    Ok(port)
}

fn socat(to: u16, processes: &mut Vec<Process>) -> Result<u16> {
    let port = free_port()?;
    let mut socat = Command::new("socat");
    socat.args(["-t", "30"]);
    socat.arg(format!(
        "TCP-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr,nodelay"
    ));
    socat.arg(format!("TCP:127.0.0.1:{to},nodelay"));
    processes.push(Process(socat.spawn().context("this suite needs socat")?));
    while TcpStream::connect(("127.0.0.1", port)).is_err() {
        thread::sleep(Duration::from_millis(20));
    }
    Ok(port)
}

/// The port of a `run` that holds the service, behind a relay of its own.
fn leased(
    server: &Server,
    to: u16,
    id: &str,
    listens: bool,
    processes: &mut Vec<Process>,
) -> Result<u16> {
    let folder = server.folder.path().join(id);
    fs::create_dir(&folder)?;
    let root = server::checkout(&folder, 1)?;
    fs::write(
        root.join("relay.toml"),
        format!("[[resource]]\nid = \"{id}\"\ntcp = \"127.0.0.1:{to}\""),
    )?;
    let mut first_line = |arguments: &[&str], is_relay: bool| -> Result<String> {
        let mut command = server.command(&root, arguments)?;
        if is_relay {
            command.env("LEASEHOLD_KEY", server.relay_key()?);
        }
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let output = process.stdout.take().context("it has no output")?;
        processes.push(Process(process));
        Ok(BufReader::new(output)
            .lines()
            .next()
            .context("it ended at once")??)
    };
    let mut relay = vec![
        "relay",
        "--no-discovery",
        "--config",
        "relay.toml",
        "--state",
        "state",
    ];
    relay.extend(["--listen", "127.0.0.1:0"].iter().filter(|_| listens));
    first_line(&relay, true)?;
    thread::sleep(Duration::from_millis(500));
    let hold = [
        "run",
        "--device",
        id,
        "--",
        "sh",
        "-c",
        "echo $LEASEHOLD_PORT; read _",
    ];
    Ok(first_line(&hold, false)?.parse()?)
}

/// In MB/s, of bytes that the service has confirmed.
fn throughput(port: u16, span: Duration) -> Result<f64> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    let (chunk, started, mut sent) = (vec![0; CHUNK_BYTES], Instant::now(), 0);
    while started.elapsed() < span {
        stream.write_all(&chunk)?;
        sent += CHUNK_BYTES as u64;
    }
    stream.shutdown(Shutdown::Write)?;
    let mut count = [0; 8];
    stream.read_exact(&mut count)?;
    ensure!(u64::from_be_bytes(count) + 1 == sent, "bytes were lost");
    Ok(sent as f64 / 1e6 / started.elapsed().as_secs_f64())
}

/// The medians of the time to a new connection's first echo, and of each later one.
fn delays(port: u16) -> Result<(f64, f64)> {
    let (mut first, mut later) = (Vec::new(), Vec::new());
    for _ in 0..10 {
        let mut started = Instant::now();
        let mut stream = TcpStream::connect(("127.0.0.1", port))?;
        stream.set_nodelay(true)?;
        stream.write_all(&[ECHO])?;
        for trip in 0..ROUND_TRIPS / 10 {
            stream.write_all(&[0])?;
            stream.read_exact(&mut [0])?;
            if trip == 0 { &mut first } else { &mut later }.push(millis(started));
            started = Instant::now();
        }
    }
    Ok((median(first), median(later)))
}
