//! Keeps the machine's other users away from a holder's address. Only Linux says whose a TCP
//! connection is.

use tokio::net::TcpStream;

#[cfg(not(target_os = "linux"))]
pub async fn check(_: &TcpStream) -> Result<(), String> {
    Ok(())
}

#[cfg(target_os = "linux")]
pub async fn check(connection: &TcpStream) -> Result<(), String> {
    let ends = connection
        .peer_addr()
        .and_then(|peer| Ok((peer, connection.local_addr()?)));
    let (peer, own) = ends.map_err(|error| error.to_string())?;
    // The kernel lists its sockets a page at a time, so one can be missed while others close.
    let look = move || (0..3).find_map(|_| owner(peer, own));
    match tokio::task::spawn_blocking(look).await.ok().flatten() {
        Some(user) if user == 0 || user == rustix::process::geteuid().as_raw() => Ok(()),
        Some(user) => Err(format!("it came from another local user, {user}")),
        None if !has_other_people() => Ok(()),
        None => Err(
            "another person is at work on this machine, and its program closed it before its \
                     user could be checked; have the program wait for an answer"
                .to_owned(),
        ),
    }
}

/// Nothing says whose a closed socket was. The system's own accounts are not suspected of it, or
/// no program could write a line and exit.
#[cfg(target_os = "linux")]
fn has_other_people() -> bool {
    use std::os::unix::fs::MetadataExt;
    const PEOPLE: std::ops::Range<u32> = 1_000..60_000;

    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut users = processes.filter_map(|process| Some(process.metadata().ok()?.uid()));
    users.any(|user| PEOPLE.contains(&user) && user != rustix::process::geteuid().as_raw())
}

/// The user of the open socket that leads from `from` to `to`.
#[cfg(target_os = "linux")]
fn owner(from: std::net::SocketAddr, to: std::net::SocketAddr) -> Option<u32> {
    use std::io::{BufRead, BufReader};

    // An IPv6 socket shows an IPv4 address as the end of its own.
    let written = |end: std::net::SocketAddr| match end.ip() {
        std::net::IpAddr::V4(ip) => Some(format!(
            "{:08X}:{:04X}",
            u32::from_ne_bytes(ip.octets()),
            end.port()
        )),
        std::net::IpAddr::V6(_) => None,
    };
    let (from, to) = (written(from)?, written(to)?);
    let mapped = format!("{:016X}{:08X}", 0, u32::from_ne_bytes([0, 0, 0xff, 0xff]));
    let is = |shown: &str, end: &str| shown.strip_prefix(&mapped).unwrap_or(shown) == end;
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter();
    let tables = tables.filter_map(|table| std::fs::File::open(table).ok());
    let mut lines = tables.flat_map(|table| BufReader::new(table).lines().map_while(Result::ok));
    lines.find_map(|line| match Vec::from_iter(line.split_whitespace())[..] {
        // A socket that its program has closed has no inode, and passes for root's.
        [_, local, remote, _, _, _, _, user, _, inode, ..] if inode != "0" => {
            (is(local, &from) && is(remote, &to)).then(|| user.parse().ok())?
        }
        _ => None,
    })
}
