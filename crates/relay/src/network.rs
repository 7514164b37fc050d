//! Which announced addresses may be dialled, and which addresses this machine has.

use std::io::Read;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use ipnet::IpNet;
use tokio::net::TcpStream;

/// The operator's ranges, beyond the private ones.
#[derive(Default)]
pub struct Networks(Vec<IpNet>);

impl Networks {
    pub fn parse(ranges: &[String]) -> Result<Self, String> {
        let parse = |range: &String| {
            let alone = || range.trim().parse::<IpAddr>().map(IpNet::from);
            let parsed = range.trim().parse().or_else(|_| alone());
            parsed.map_err(|_| format!("{range:?} is not a network; write it like 100.64.0.0/10"))
        };
        ranges.iter().map(parse).collect::<Result<_, _>>().map(Self)
    }

    /// Whether an announced address may be dialled. Loopback must be listed, or any neighbour could
    /// point the relay at its own machine's services.
    pub fn permits(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        let is_on_link = matches!(address, IpAddr::V6(v6) if v6.is_unicast_link_local());
        let is_host = !address.is_unspecified() && !address.is_multicast() && !is_metadata(address);
        is_host
            && (is_private(address)
                || is_on_link
                || self.0.iter().any(|range| range.contains(&address)))
    }
}

pub fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => v4.is_private(),
        IpAddr::V6(v6) => v6.is_unique_local() && !is_metadata(address),
    }
}

/// Where cloud machines serve their own credentials.
fn is_metadata(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => matches!(
            v4.octets(),
            [169, 254, 169 | 170, _] | [169, 254, 0, 23] | [100, 100, 100, 200]
        ),
        IpAddr::V6(v6) => {
            matches!(
                v6.segments(),
                [0xfd00, 0xec2, ..] | [0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254]
            ) || v6 == Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0xa9fe, 0xa9fe)
        }
    }
}

/// The `HOST:PORT` of a `tcp://` URI.
pub fn authority(uri: &str) -> Option<&str> {
    uri.trim()
        .strip_prefix("tcp://")
        .map(|rest| rest.trim_end_matches('/'))
}

/// The address in a `tcp://` URI. A name is not looked up. An IPv6 zone is dropped, because it
/// names an interface of the machine that wrote the URI.
pub fn literal(uri: &str) -> Option<SocketAddr> {
    let (host, port) = authority(uri)?.split(['/', '?']).next()?.rsplit_once(':')?;
    let host: IpAddr = host
        .trim_matches(['[', ']'])
        .split('%')
        .next()?
        .parse()
        .ok()?;
    Some(SocketAddr::new(
        host.to_canonical(),
        port.parse().ok().filter(|port| *port != 0)?,
    ))
}

/// The addresses at which a listener can be reached, with loopback last.
pub fn reachable(bound: SocketAddr) -> Vec<SocketAddr> {
    const MOST: usize = 8;
    if !bound.ip().is_unspecified() {
        return vec![bound];
    }
    let mut own: Vec<IpAddr> = if_addrs::get_if_addrs()
        .unwrap_or_default()
        .iter()
        .map(|own| own.ip())
        .collect();
    // A v6 wildcard takes v4 too on most systems.
    own.retain(|ip| (ip.is_ipv4() || bound.is_ipv6()) && (is_private(*ip) || ip.is_loopback()));
    own.sort_by_key(|ip| (ip.is_loopback(), ip.is_ipv6()));
    own.into_iter()
        .take(MOST)
        .map(|ip| SocketAddr::new(ip, bound.port()))
        .collect()
}

/// Reads what has arrived, without waiting. It bypasses Tokio, which may not yet know of a close.
pub fn read_now(stream: &TcpStream, into: &mut [u8]) -> std::io::Result<usize> {
    (&*socket2::SockRef::from(stream)).read(into)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn permits(ranges: &[&str], address: &str) -> bool {
        let ranges: Vec<String> = ranges.iter().map(|range| range.to_string()).collect();
        Networks::parse(&ranges)
            .unwrap()
            .permits(address.parse().unwrap())
    }

    #[test]
    fn only_private_and_listed_addresses_are_permitted() {
        for address in [
            "10.1.2.3",
            "172.16.0.9",
            "192.168.1.1",
            "fd12::1",
            "fe80::1",
            "::ffff:10.0.0.1",
        ] {
            assert!(permits(&[], address), "{address}");
        }
        for address in [
            "203.0.113.7",
            "127.0.0.1",
            "::1",
            "169.254.3.4",
            "2001:db8::1",
            "::ffff:127.0.0.1",
        ] {
            assert!(!permits(&[], address), "{address}");
        }
        assert!(permits(&["203.0.113.0/24"], "203.0.113.7"));
    }

    #[test]
    fn no_list_permits_a_metadata_address() {
        for address in [
            "169.254.169.254",
            "::ffff:169.254.169.254",
            "fd00:ec2::254",
            "fe80::a9fe:a9fe",
            "0.0.0.0",
        ] {
            assert!(!permits(&["0.0.0.0/0", "::/0"], address), "{address}");
        }
    }
}
