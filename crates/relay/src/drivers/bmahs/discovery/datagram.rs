//! Reads and writes discovery datagrams.

use std::net::SocketAddr;
use std::time::{Duration, SystemTime};

use leasehold_api::devices::Device;
use leasehold_api::{Object, json};
use serde_json::json;

use super::{Sighting, Source};
use crate::drivers::bmahs::protocol::{field, object, profile, text, word};
use crate::network::{self, Networks};

pub const BYTES_MAX: usize = 1400;

#[derive(Debug, PartialEq)]
pub enum Heard {
    Announce(Sighting),
    Goodbye(String),
    Query { want: String },
}

pub fn write(protocol: &str, kind: &str, id: &str, fields: Object) -> Vec<u8> {
    let mut datagram = object(json!({
        "version": 1,
        "protocol": protocol,
        "kind": kind,
        "timestamp": unix_now(),
        "id": id,
    }));
    datagram.extend(fields);
    json!(datagram).to_string().into_bytes()
}

pub fn unix_now() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs()
}

/// Returns `None` if the datagram is not BMAHS 1, or its sender or address is not permitted.
pub fn read(datagram: &[u8], sender: SocketAddr, networks: &Networks) -> Option<Heard> {
    let is_local = sender.ip().to_canonical().is_loopback();
    if datagram.len() > BYTES_MAX {
        return None;
    }
    let fields: Object = json::read(datagram, json::DEVICE).ok()?;
    let (id, protocol) = (word(&fields, "id"), word(&fields, "protocol"));
    let is_bmahs = field(&fields, "version") == 1
        && (protocol == "bmahs/1" || protocol.starts_with("bmahs/1."));
    if !is_bmahs || !Device::is_valid_id(id) || !(is_local || networks.permits(sender.ip())) {
        return None;
    }
    match word(&fields, "kind") {
        "query" => Some(Heard::Query {
            want: word(&fields, "want").to_owned(),
        }),
        "goodbye" => Some(Heard::Goodbye(id.to_owned())),
        "announce" => {
            let address = control(&fields, sender)?;
            let heartbeat = field(&fields, "hb").as_f64().unwrap_or(5.0);
            let sighting = Sighting {
                id: id.to_owned(),
                address,
                source: Source::Multicast,
                life: Some(Duration::from_secs_f64(
                    (12.0 * heartbeat).clamp(60.0, 1800.0),
                )),
                holder: profile::holder(&text::redact(fields.clone(), Vec::new())),
            };
            let is_permitted =
                networks.permits(address.ip()) || (is_local && address.ip().is_loopback());
            is_permitted.then_some(Heard::Announce(sighting))
        }
        _ => None,
    }
}

fn control(fields: &Object, sender: SocketAddr) -> Option<SocketAddr> {
    let mut address = match word(fields, "control") {
        "" => {
            let port = u16::try_from(field(fields, "port").as_u64()?)
                .ok()
                .filter(|port| *port != 0)?;
            SocketAddr::new(word(fields, "ip").parse().unwrap_or(sender.ip()), port)
        }
        uri => network::literal(uri)?,
    };
    if address.ip().is_unspecified() {
        address.set_ip(sender.ip());
    }
    // A link-local address means something only on the link that it was heard on.
    if let SocketAddr::V6(v6) = &mut address
        && v6.ip().is_unicast_link_local()
    {
        let SocketAddr::V6(sender) = sender else {
            return None;
        };
        v6.set_scope_id(sender.scope_id());
    }
    Some(address)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn heard(changes: Value, sender: &str) -> Option<Heard> {
        let mut fields = object(json!({"control": "tcp://10.0.0.5:9527"}));
        fields.extend(object(changes));
        read(
            &write("bmahs/1.2", "announce", "lamp", fields),
            sender.parse().unwrap(),
            &Networks::default(),
        )
    }

    fn sighting(changes: Value, sender: &str) -> Sighting {
        match heard(changes, sender) {
            Some(Heard::Announce(sighting)) => sighting,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn silence_lasts_twelve_heartbeats_within_bounds() {
        for (heartbeat, secs) in [
            (json!(null), 60),
            (json!(7.5), 90),
            (json!(-1), 60),
            (json!(1e300), 1800),
        ] {
            assert_eq!(
                sighting(json!({"hb": heartbeat}), "10.0.0.5:5354").life,
                Some(Duration::from_secs(secs))
            );
        }
    }

    #[test]
    fn aliases_are_read() {
        let datagram = br#"{"v":1,"proto":"bmahs/1.0","kind":"goodbye","ts":1,"id":"lamp"}"#;
        let heard = read(
            datagram,
            "10.0.0.5:5354".parse().unwrap(),
            &Networks::default(),
        );
        assert_eq!(heard, Some(Heard::Goodbye("lamp".to_owned())));
    }

    #[test]
    fn a_link_local_address_takes_the_senders_link() {
        let found = sighting(
            json!({"control": "tcp://[fe80::5%eth9]:9527"}),
            "[fe80::5%3]:5354",
        );
        assert_eq!(found.address, "[fe80::5%3]:9527".parse().unwrap());
    }

    #[test]
    fn foreign_and_unsafe_datagrams_are_dropped() {
        let cases = [
            json!({"version": 2}),
            json!({"protocol": "bmahs/10"}),
            json!({"kind": "other"}),
            json!({"id": "a_b"}),
            json!({"summary": "x".repeat(BYTES_MAX)}),
            json!({"control": "tcp://203.0.113.7:9527"}),
            json!({"control": "tcp://169.254.169.254:80"}),
            json!({"control": "tcp://127.0.0.1:9527"}),
            json!({"control": "tcp://lamp.example:9527"}),
        ];
        for changes in cases {
            assert_eq!(heard(changes.clone(), "10.0.0.5:5354"), None, "{changes}");
        }
        assert_eq!(heard(json!({"kind": "goodbye"}), "203.0.113.7:5354"), None);
    }
}
