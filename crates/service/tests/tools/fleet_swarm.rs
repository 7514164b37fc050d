//! Seeded runs of agents against a relay that is slow, refuses, reconnects and restarts.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use leasehold_api::devices::uplink::{Ask, EndCause, FromRelay, ToRelay};
use leasehold_api::devices::{Failure, Success, code};
use serde_json::json;

use crate::fleet::{DEVICES, Site};

/// A relay's side of the contract, with nothing else to it.
#[derive(Default)]
struct Relay {
    boot: u64,
    inbox: VecDeque<ToRelay>,
    /// Each device's fence and deadline.
    leases: BTreeMap<String, (u64, u64)>,
    ended: BTreeMap<String, u64>,
    commands: BTreeSet<u64>,
}

impl Relay {
    fn end(&mut self, site: &mut Site, device: String, fence: u64, cause: EndCause) {
        self.leases
            .retain(|held, (live, _)| *held != device || *live > fence);
        self.ended
            .entry(device.clone())
            .and_modify(|last| *last = fence.max(*last))
            .or_insert(fence);
        site.say(FromRelay::Ended {
            device,
            fence,
            cause,
        });
    }

    fn work(&mut self, site: &mut Site, refuses: bool) {
        let now = site.server.now;
        for (device, (fence, _)) in self
            .leases
            .clone()
            .into_iter()
            .filter(|(_, (_, deadline))| *deadline <= now)
        {
            self.end(site, device, fence, EndCause::Expired);
        }
        self.inbox.extend(site.heard());
        if site.is_dropped {
            return self.reconnect(site);
        }
        let stale = Err(Failure::new(code::STALE_FENCE, "stale"));
        let (ask, answer) = match self.inbox.pop_front() {
            Some(ToRelay::End { device, fence }) => {
                return self.end(site, device, fence, EndCause::Released);
            }
            Some(ToRelay::Ask {
                ask,
                what:
                    Ask::Occupy {
                        device,
                        fence,
                        ttl_ms,
                    },
            }) => {
                let live = self.leases.get(&device).map(|(live, _)| *live);
                assert!(
                    live.is_none_or(|live| live >= fence),
                    "{device} was granted again before its lease had ended"
                );
                assert!(ttl_ms <= 3_600_000);
                if self.ended.get(&device) >= Some(&fence) {
                    (ask, stale)
                } else if refuses && live.is_none() {
                    (ask, Err(Failure::new(code::OCCUPIED, "taken")))
                } else {
                    self.leases.insert(device, (fence, now + ttl_ms));
                    (ask, Ok(Success::default()))
                }
            }
            Some(ToRelay::Ask {
                ask,
                what: Ask::Work { device, fence, .. },
            }) if self.leases.get(&device).map(|(live, _)| *live) == fence => {
                assert!(
                    fence.is_some() && self.commands.insert(ask),
                    "a command ran twice, or with no lease"
                );
                (ask, Ok(Success::default()))
            }
            Some(ToRelay::Ask { ask, .. }) => (ask, stale),
            _ => return,
        };
        site.say(FromRelay::Answer { ask, answer });
    }

    fn reconnect(&mut self, site: &mut Site) {
        self.inbox.clear();
        site.reconnect(
            &self.boot.to_string(),
            self.leases
                .iter()
                .map(|(device, (fence, _))| (device.clone(), *fence))
                .collect(),
            Vec::new(),
        );
    }
}

#[test]
fn no_device_is_granted_twice_no_command_runs_twice_and_every_call_ends() {
    let (mut commands, mut statuses) = (0, BTreeSet::new());
    for seed in 1..=12_u64 {
        let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut pick = |count: usize| {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1);
            (state >> 33) as usize % count
        };
        let (mut site, mut relay, mut calls) = (Site::new(), Relay::default(), Vec::new());
        for _ in 0..600 {
            let (agent, device, other, wait) = (
                ["a", "b", "c"][pick(3)],
                DEVICES[pick(3)],
                DEVICES[pick(3)],
                [0, 30][pick(2)],
            );
            match pick(30) {
                0 => {
                    let args = json!({
                        "agent": agent, "devices": [device, other], "ttl": 10, "wait_secs": wait,
                    });
                    calls.push(site.begin("bmahs_occupy", args));
                }
                1 => {
                    let args = json!({
                        "agent": agent, "type": "light", "ttl": 20, "wait_secs": wait,
                    });
                    calls.push(site.begin("bmahs_occupy", args));
                }
                2 | 3 => {
                    let args = json!({
                        "agent": agent, "device": device, "action": "on", "wait_secs": wait,
                    });
                    calls.push(site.begin("bmahs_call", args));
                }
                4 | 5 => calls.push(site.begin("bmahs_release", json!({"agent": agent}))),
                6 => site.server.project.unload(),
                7 => {
                    relay.boot += pick(2) as u64;
                    relay.reconnect(&mut site);
                }
                8..=10 => site.server.sleep(1),
                _ => relay.work(&mut site, pick(6) == 0),
            }
        }
        for _ in 0..400 {
            (0..10).for_each(|_| relay.work(&mut site, false));
            site.server.sleep(1);
        }
        statuses.extend(
            calls
                .iter()
                .map(|call| site.server.result(*call)["status"].to_string()),
        );
        site.server.checkpoint();
        assert_eq!(
            ["jobs", "holds", "leases", "waiters"].map(|table| site.server.rows_in(table)),
            [0; 4],
            "seed {seed}"
        );
        commands += relay.commands.len();
    }
    assert!(
        commands > 50 && statuses.len() >= 3,
        "the runs reach too little: {commands} commands, {statuses:?}"
    );
}
