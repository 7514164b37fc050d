//! The BMAHS multicast groups, on every interface.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::time::Duration;

use serde_json::json;
use socket2::{Domain, SockRef, Socket, Type};
use tokio::net::UdpSocket;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Discovery, datagram};
use crate::drivers::bmahs::agent_name;
use crate::drivers::bmahs::protocol::object;

const PORT: u16 = 5354;
const GROUP_V4: Ipv4Addr = Ipv4Addr::new(239, 255, 42, 42);
const GROUP_V6: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 0x4242);
const QUERY_EVERY: Duration = Duration::from_secs(300);
const QUERY_AGAIN: Duration = Duration::from_millis(200);
/// How often to join on interfaces that have come up.
const JOIN_EVERY: Duration = Duration::from_secs(10);

/// A socket in the v4 or the v6 group.
pub struct Group {
    socket: UdpSocket,
    is_v6: bool,
}

impl Group {
    pub fn open(is_v6: bool) -> io::Result<Self> {
        let socket = Socket::new(
            if is_v6 { Domain::IPV6 } else { Domain::IPV4 },
            Type::DGRAM,
            None,
        )?;
        // Devices and gateways on this machine share the port.
        socket.set_reuse_address(true)?;
        #[cfg(target_vendor = "apple")]
        socket.set_reuse_port(true)?;
        if is_v6 {
            socket.set_only_v6(true)?;
            socket.set_multicast_hops_v6(1)?;
        } else {
            socket.set_multicast_ttl_v4(2)?;
        }
        // A big fleet answers a query all at once.
        let _ = socket.set_recv_buffer_size(1 << 20);
        let any = if is_v6 {
            IpAddr::from(Ipv6Addr::UNSPECIFIED)
        } else {
            Ipv4Addr::UNSPECIFIED.into()
        };
        socket.bind(&SocketAddr::new(any, PORT).into())?;
        socket.set_nonblocking(true)?;
        let group = Self {
            socket: UdpSocket::from_std(socket.into())?,
            is_v6,
        };
        group.join();
        Ok(group)
    }

    /// An address and the index of each interface of this family.
    fn interfaces(&self) -> Vec<(IpAddr, u32)> {
        let all = if_addrs::get_if_addrs().unwrap_or_default();
        let mut found: Vec<_> = all
            .iter()
            .map(|own| (own.ip(), own.index.unwrap_or(0)))
            .collect();
        found.retain(|(ip, _)| ip.is_ipv6() == self.is_v6);
        found.sort_by_key(|(_, index)| *index);
        found.dedup_by_key(|(_, index)| *index);
        found
    }

    /// Joins the group on every interface, and says whether any was new. Joining twice fails
    /// harmlessly, as does joining on an interface without multicast.
    fn join(&self) -> bool {
        let join = |(ip, index): &(IpAddr, u32)| match ip {
            IpAddr::V4(ip) => self.socket.join_multicast_v4(GROUP_V4, *ip).is_ok(),
            IpAddr::V6(_) => self.socket.join_multicast_v6(&GROUP_V6, *index).is_ok(),
        };
        let mut has_joined = false;
        for interface in self.interfaces() {
            has_joined |= join(&interface);
        }
        has_joined
    }

    /// Sends on each interface that will take it, without waiting.
    pub fn send(&self, datagram: &[u8]) {
        let socket = SockRef::from(&self.socket);
        for (ip, index) in self.interfaces() {
            let (chosen, group) = match ip {
                IpAddr::V4(ip) => (
                    socket.set_multicast_if_v4(&ip),
                    SocketAddr::from((GROUP_V4, PORT)),
                ),
                IpAddr::V6(_) => (
                    socket.set_multicast_if_v6(index),
                    SocketAddrV6::new(GROUP_V6, PORT, 0, index).into(),
                ),
            };
            let _ = chosen.and_then(|()| socket.send_to(datagram, &group.into()));
        }
    }

    pub async fn receive(&self) -> (Vec<u8>, SocketAddr) {
        // One byte more shows that a datagram is too long.
        let mut buffer = [0; datagram::BYTES_MAX + 1];
        loop {
            match self.socket.recv_from(&mut buffer).await {
                Ok((count, sender)) => return (buffer[..count].to_vec(), sender),
                Err(_) => sleep(Duration::from_millis(10)).await,
            }
        }
    }
}

pub fn start(discovery: &Discovery) {
    for is_v6 in [false, true] {
        match Group::open(is_v6) {
            Ok(group) => discovery.hub.spawn(listen(discovery.clone(), group)),
            Err(error) => tracing::warn!(
                "no discovery by IPv{} multicast: {error}",
                if is_v6 { 6 } else { 4 }
            ),
        }
    }
}

async fn listen(discovery: Discovery, group: Group) {
    let agent = agent_name(&discovery.hub);
    let mut searches = discovery.driver.searches.subscribe();
    let mut joins = tokio::time::interval(JOIN_EVERY);
    let mut next_query = Instant::now();
    // Each query is sent twice, since a datagram may be lost.
    let mut is_repeat = false;
    loop {
        let mut should_search = false;
        tokio::select! {
            (datagram, sender) = group.receive() => discovery.hear(&datagram, sender),
            () = sleep_until(next_query) => {
                let want = object(json!({"want": "*"}));
                group.send(&datagram::write("bmahs/1.2", "query", &agent, want));
                next_query = Instant::now() + if is_repeat { QUERY_EVERY } else { QUERY_AGAIN };
                is_repeat = !is_repeat;
            }
            _ = searches.changed() => should_search = true,
            _ = joins.tick() => should_search = group.join(),
        }
        if should_search {
            next_query = Instant::now();
            is_repeat = false;
        }
    }
}
