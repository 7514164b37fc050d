//! A relay's side of the uplink's contract, with three lights behind it. It is slow, is refused by
//! its devices, loses them, reconnects and restarts.

use std::collections::{BTreeMap, VecDeque};

use leasehold_api::devices::uplink::{Ask, EndCause, FromRelay, ToRelay};
use leasehold_api::devices::{Answer, Argument, Device, Failure, Operation, Success, Work, code};
use leasehold_api::wire::{ClientFrame, ServerFrame};

use super::Case;
use super::network::{Caller, State};
use super::requests::tagged;
use super::world::World;

pub const DEVICES: [&str; 3] = ["one", "two", "three"];

#[derive(Clone, Copy, Debug)]
pub struct Enforced {
    pub fence: u64,
    pub deadline: u64,
}

#[derive(Default)]
pub struct Relay {
    pub key: usize,
    boot: u64,
    socket: Option<String>,
    pub inbox: VecDeque<ServerFrame>,
    pub leases: BTreeMap<String, Enforced>,
    /// For each device, the highest fence that is refused.
    ended: BTreeMap<String, u64>,
    /// The answers that the fleet has not taken yet.
    answers: BTreeMap<u64, Answer>,
}

impl Relay {
    pub fn new(key: usize) -> Self {
        Self {
            key,
            ..Self::default()
        }
    }

    pub fn next_deadline(&self) -> Option<u64> {
        self.leases.values().map(|lease| lease.deadline).min()
    }

    fn end(&mut self, device: &str, fence: u64) {
        self.leases
            .retain(|held, lease| held != device || lease.fence > fence);
        let ended = self.ended.entry(device.to_owned()).or_default();
        *ended = fence.max(*ended);
    }

    fn leases_where(&self, is_chosen: impl Fn(&str, Enforced) -> bool) -> Vec<(String, u64)> {
        let chosen = self
            .leases
            .iter()
            .filter(|(device, lease)| is_chosen(device, **lease));
        chosen
            .map(|(device, lease)| (device.clone(), lease.fence))
            .collect()
    }
}

fn light(id: &str) -> Device {
    let tag = Argument {
        name: "tag".to_owned(),
        kind: "string".to_owned(),
        ..Argument::default()
    };
    Device {
        id: id.to_owned(),
        kind: "light".to_owned(),
        online: true,
        max_lease_secs: 3_600,
        operations: vec![Operation {
            name: "on".to_owned(),
            args: vec![tag],
            ..Operation::default()
        }],
        ..Device::default()
    }
}

impl World<'_> {
    pub fn relay(&mut self, place: usize) -> &mut Relay {
        self.places[place].relay.as_mut().unwrap()
    }

    fn relay_socket(&self, place: usize) -> Option<&String> {
        let socket = self.places[place].relay.as_ref()?.socket.as_ref();
        socket.filter(|id| self.wires[*id].is_alive())
    }

    pub fn relay_has_work(&self, place: usize) -> bool {
        self.places[place].relay.as_ref().is_some_and(|relay| {
            self.relay_socket(place).is_none()
                || !relay.inbox.is_empty()
                || relay.next_deadline().is_some_and(|at| at <= self.now())
        })
    }

    /// Whether the relay and its fleet have each heard all that the other has said.
    pub fn is_relay_in_step(&self, place: usize) -> bool {
        let is_open = |id: &String| self.wires[id].state == State::Open;
        self.relay_socket(place).is_some_and(is_open)
            && !self.relay_has_work(place)
            && self.places[place].object.events() == 0
    }

    /// Ends what is overdue, and takes one frame.
    pub fn work_relay(&mut self, place: usize) {
        if self.places[place].relay.is_none() {
            return;
        }
        let now = self.now();
        for (device, fence) in self
            .relay(place)
            .leases_where(|_, lease| lease.deadline <= now)
        {
            self.end_lease(place, device, fence, EndCause::Expired);
            self.coverage.count(Case::DeviceExpired);
        }
        if self.relay_socket(place).is_none() {
            return self.connect_relay(place);
        }
        match self.relay(place).inbox.pop_front() {
            Some(ServerFrame::Relay(message)) => self.obey(place, message),
            Some(ServerFrame::Retry { .. }) => self.drop_uplink(place, true),
            _ => {}
        }
        self.check_relay(place);
    }

    fn tell_fleet(&mut self, place: usize, message: FromRelay) {
        if let Some(socket) = self.relay_socket(place).cloned() {
            self.log(format_args!("{socket} > {message:?}"));
            let text = serde_json::to_string(&ClientFrame::Relay(message)).unwrap();
            self.say(&socket, text);
        }
    }

    fn connect_relay(&mut self, place: usize) {
        let key = self.relay(place).key;
        let mut http = self.http_request(place, key, "socket");
        http.headers.push(("leasehold-session", "site".to_owned()));
        let socket = self.connect((place, Caller::Relay, key), &http, String::new());
        let relay = self.relay(place);
        let is_back = std::mem::replace(&mut relay.socket, socket).is_some();
        relay.inbox.clear();
        let hello = FromRelay::Hello {
            boot: relay.boot.to_string(),
            devices: DEVICES.map(str::to_owned).to_vec(),
            leases: relay.leases_where(|_, _| true),
            asks: relay.answers.keys().copied().collect(),
        };
        let answers = relay.answers.clone();
        self.tell_fleet(place, hello);
        let (put, gone) = (DEVICES.map(light).to_vec(), Vec::new());
        self.tell_fleet(place, FromRelay::Devices { put, gone });
        for (ask, answer) in answers {
            self.tell_fleet(place, FromRelay::Answer { ask, answer });
            self.coverage.count(Case::AnswerSentAgain);
        }
        if is_back {
            self.coverage.count(Case::RelayReconnected);
        }
    }

    fn drop_uplink(&mut self, place: usize, is_clean: bool) {
        if let Some(socket) = self.relay_socket(place).cloned() {
            self.hang_up(&socket, is_clean);
        }
    }

    fn end_lease(&mut self, place: usize, device: String, fence: u64, cause: EndCause) {
        self.relay(place).end(&device, fence);
        self.tell_fleet(
            place,
            FromRelay::Ended {
                device,
                fence,
                cause,
            },
        );
    }

    fn obey(&mut self, place: usize, message: ToRelay) {
        match message {
            ToRelay::Sync { leases } => {
                let is_left_out = |device: &str, lease: Enforced| {
                    !leases
                        .iter()
                        .any(|one| one.device == device && one.fence == lease.fence)
                };
                for (device, fence) in self.relay(place).leases_where(is_left_out) {
                    self.end_lease(place, device, fence, EndCause::Released);
                }
            }
            ToRelay::End { device, fence } => {
                self.end_lease(place, device, fence, EndCause::Released)
            }
            ToRelay::Join { .. } => unreachable!("it has no resources"),
            ToRelay::Taken { asks } => self
                .relay(place)
                .answers
                .retain(|ask, _| !asks.contains(ask)),
            ToRelay::Ask { ask, what } => {
                let is_command = matches!(what, Ask::Work { .. });
                let answer = self.answer(place, what);
                if is_command && self.is_troubled(12) {
                    return self.restart_relay(place);
                }
                self.relay(place).answers.insert(ask, answer.clone());
                self.tell_fleet(place, FromRelay::Answer { ask, answer });
            }
        }
    }

    fn answer(&mut self, place: usize, ask: Ask) -> Answer {
        let (now, is_taken) = (self.now(), self.is_troubled(12));
        let stale = Err(Failure::new(code::STALE_FENCE, "that lease has ended"));
        let relay = self.relay(place);
        match ask {
            Ask::Occupy {
                device,
                fence,
                ttl_ms,
            } => {
                if relay.ended.get(&device) >= Some(&fence) {
                    return stale;
                }
                relay.end(&device, fence - 1);
                if is_taken && !relay.leases.contains_key(&device) {
                    self.coverage.count(Case::DeviceRefused);
                    return Err(Failure::new(
                        code::OCCUPIED,
                        "someone on its network has it",
                    ));
                }
                let deadline = now + ttl_ms;
                relay.leases.insert(device, Enforced { fence, deadline });
            }
            Ask::Work {
                device,
                fence: Some(fence),
                work: Work::Invoke { args, .. },
            } => {
                if relay
                    .leases
                    .get(&device)
                    .is_none_or(|lease| lease.fence != fence)
                {
                    return stale;
                }
                self.check_command(place, tagged(&args["tag"]).unwrap(), fence);
            }
            other => panic!("fenced: nobody asked for {other:?}"),
        }
        Ok(Success::default())
    }

    pub fn trouble_relay(&mut self, place: usize) {
        if self.places[place].relay.is_none() {
            return;
        }
        let leases = self.relay(place).leases_where(|_, _| true);
        match (self.random.below(3), self.random.pick_any(&leases)) {
            (0, Some((device, fence))) => {
                self.places[place].ledger.devices.excuse(fence);
                self.end_lease(place, device, fence, EndCause::Vanished);
                self.coverage.count(Case::DeviceVanished);
            }
            (1, _) => self.restart_relay(place),
            _ => self.drop_uplink(place, false),
        }
    }

    /// Its leases and fences are on disk, and its answers are not.
    fn restart_relay(&mut self, place: usize) {
        self.log(format_args!("the relay of {place} restarts"));
        self.drop_uplink(place, false);
        let relay = self.relay(place);
        relay.boot += 1;
        relay.answers.clear();
        self.coverage.count(Case::RelayRestarted);
    }
}
