//! A simulated device's multicast: announcements, answers to queries, and goodbye.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use leasehold_api::Object;
use tokio::time::{Instant, sleep_until};

use super::catalogue;
use super::machine::Machine;
use crate::bmahs::word;
use crate::discovery::datagram::{self, Heard};
use crate::discovery::multicast::Group;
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
    let (mut next, mut sent) = (Instant::now(), 0_u64);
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
                fields.extend([("port".to_owned(), machine.control.port().into()), ("hb".to_owned(), HEARTBEAT.as_secs().into())]);
                send(&machine, &group, "announce", fields);
                sent += 1;
                next = Instant::now() + if sent < 3 { AT_START } else { HEARTBEAT };
            }
            _ = changes.changed() => next = Instant::now(),
            (bytes, sender) = group.receive() => {
                if matches!(datagram::read(&bytes, sender, &networks), Some(Heard::Query { want }) if is_wanted(&want)) {
                    // At random, so that a fleet does not answer all at once.
                    next = next.min(Instant::now() + Duration::from_millis(20 + u64::from(crate::random::<1>()[0]) % 100));
                }
            }
        }
    }
}

impl Drop for Announcer {
    fn drop(&mut self) {
        (0..2).for_each(|_| send(&self.machine, &self.group, "goodbye", Object::new()));
    }
}
