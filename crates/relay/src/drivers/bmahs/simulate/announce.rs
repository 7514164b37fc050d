//! A simulated device's multicast: announcements, answers to queries, and goodbye.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use leasehold_api::Object;
use tokio::time::{Instant, sleep_until};

use super::catalogue;
use super::machine::Machine;
use crate::drivers::bmahs::discovery::datagram::{self, Heard};
use crate::drivers::bmahs::discovery::multicast::Group;
use crate::drivers::bmahs::protocol::word;
use crate::network::Networks;

const HEARTBEAT: Duration = Duration::from_secs(5);
const AT_START: Duration = Duration::from_millis(300);

/// Says goodbye when dropped.
pub struct Announcer {
    machine: Arc<Machine>,
    group: Arc<Group>,
}

/// It uses the group of the family that the device listens in.
pub fn start(machine: &Arc<Machine>) -> io::Result<Announcer> {
    let group = Arc::new(Group::open(machine.control.is_ipv6())?);
    super::spawn(&machine.stop, announce(machine.clone(), group.clone()));
    Ok(Announcer {
        machine: machine.clone(),
        group,
    })
}

fn send(machine: &Machine, group: &Group, kind: &str, fields: Object) {
    group.send(&datagram::write(
        catalogue::protocol(&machine.options),
        kind,
        &machine.options.id,
        fields,
    ));
}

async fn announce(machine: Arc<Machine>, group: Arc<Group>) {
    let mut changes = machine.changes.subscribe();
    let mut next = Instant::now();
    let mut sent = 0_u64;
    let networks = Networks::default();
    let kind = word(&machine.summary(), "type").to_owned();
    let is_wanted = |want: &str| {
        want.split(',')
            .any(|one| ["", "*", "bmahs", &kind].contains(&&*one.trim().to_lowercase()))
    };
    loop {
        tokio::select! {
            () = sleep_until(next) => {
                let mut fields = machine.summary();
                fields.insert("port".to_owned(), machine.control.port().into());
                fields.insert("hb".to_owned(), HEARTBEAT.as_secs().into());
                send(&machine, &group, "announce", fields);
                sent += 1;
                next = Instant::now() + if sent < 3 { AT_START } else { HEARTBEAT };
            }
            _ = changes.changed() => next = Instant::now(),
            (bytes, sender) = group.receive() => {
                let heard = datagram::read(&bytes, sender, &networks);
                if matches!(heard, Some(Heard::Query { want }) if is_wanted(&want)) {
                    // The delay is random, so that many devices do not all answer at once.
                    let delay_ms = 20 + u64::from(crate::random::<1>()[0]) % 100;
                    next = next.min(Instant::now() + Duration::from_millis(delay_ms));
                }
            }
        }
    }
}

impl Drop for Announcer {
    fn drop(&mut self) {
        // It is sent twice, since a datagram may be lost.
        for _ in 0..2 {
            send(&self.machine, &self.group, "goodbye", Object::new());
        }
    }
}
