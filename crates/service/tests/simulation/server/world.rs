//! One seed's server, callers and clock, and the choice of each step.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use leasehold_api::wire::FLEET;
use leasehold_service::admission::{Budget, object_name};

use super::Case;
use super::checks::{Attempt, Ledger};
use super::clients::Client;
use super::cloud::Cloud;
use super::keys::{Key, create_tenant};
use super::network::Wire;
use super::object::Object;
use super::relay::Relay;
use super::requests::Request;
use crate::STEPS_PER_SEED;
use crate::coverage::Coverage;
use crate::limits::IDLE_MS;
use crate::names::Resource;
use crate::random::Random;
use crate::storage::Disk;

/// Each object, by its tenant and its project. Both tenants use the same names for everything.
const PLACES: [(usize, &str); 5] = [
    (0, "shop"),
    (1, "shop"),
    (0, "blog"),
    (0, FLEET),
    (1, FLEET),
];
/// How long an event may be kept from going on, by a slow tenant or a busy machine.
pub const LATE_MS: u64 = 3_000;
/// No pause needs this many.
const ALARMS_MAX: usize = 2_000;

/// Each seed has its own mix, since one mix reaches only some states.
pub struct Mix {
    /// A place is listed as often as it should be called.
    pub places: Vec<usize>,
    pub resources: Vec<Resource>,
    pub board_percent: u64,
    pub wait_percent: u64,
    pub orphan_secs: u64,
    pub fault_percent: u64,
    hibernation_percent: u64,
    pause_ms: u64,
}

pub struct Tenant {
    pub id: String,
    pub has_rate_limit: bool,
    /// How many frames have reached its objects' batches.
    pub frames: u64,
}

/// A project or a fleet.
pub struct Place {
    pub tenant: usize,
    pub project: &'static str,
    pub object: Object,
    pub ledger: Ledger,
    /// Only a fleet has one.
    pub relay: Option<Relay>,
}

pub struct World<'a> {
    trace: bool,
    pub random: Random,
    pub mix: Mix,
    pub coverage: &'a mut Coverage<Case>,
    pub cloud: Rc<Cloud>,
    pub tenants: Vec<Tenant>,
    pub keys: Vec<Key>,
    pub places: Vec<Place>,
    pub clients: Vec<Client>,
    pub requests: Vec<Request>,
    /// The copies of requests that have had no answer.
    pub copies: Vec<Attempt>,
    /// By the ids of their lines.
    pub wires: BTreeMap<String, Wire>,
    /// Numbers lines and calls.
    pub last_id: u64,
    /// How much time has passed since no event was under way.
    late_ms: u64,
}

impl Mix {
    fn new(seed: u64, random: &mut Random) -> Self {
        // Seeds take these in turn, so that a short run has them all.
        let (places, board_percent): (&[usize], u64) = match seed % 4 {
            0 => (&[0, 0, 0, 1, 2, 3, 3, 4], 40),
            1 => (&[0, 0, 0, 0, 0, 0, 0, 1], 75),
            2 => (&[3, 3, 3, 3, 3, 3, 3, 4], 0),
            _ => (&[0, 0, 0, 0, 0, 1, 2], 35),
        };
        let mut resources = Vec::from_iter(Resource::all().filter(|_| random.percent(30)));
        resources.extend(["README.md", "src/b.rs"].map(|name| Resource::shown(name, false)));
        Self {
            places: places.to_vec(),
            resources,
            board_percent,
            wait_percent: random.pick(&[30, 60]),
            orphan_secs: random.pick(&[8, 20, 60]),
            fault_percent: random.pick(&[2, 5, 10]),
            hibernation_percent: random.pick(&[3, 20, 100]),
            pause_ms: random.pick(&[1_500, 4_000, 10_000]),
        }
    }

    pub fn end_faults(&mut self) {
        (self.fault_percent, self.hibernation_percent) = (0, 0);
    }
}

impl<'a> World<'a> {
    pub fn new(seed: u64, trace: bool, coverage: &'a mut Coverage<Case>) -> Self {
        let mut random = Random(seed);
        let cloud = Rc::new(Cloud::new());
        let tenants = ["acme", "zenith"].map(|name| {
            let calls_per_minute = random.pick(&[0, 0, 15, 40]);
            Tenant {
                id: create_tenant(&cloud, name, calls_per_minute),
                has_rate_limit: calls_per_minute > 0,
                frames: 0,
            }
        });
        // With no room, each batch unloads every other project, also under a waiting HTTP request.
        let budget = Budget::new(random.pick(&[0, 1 << 24, 1 << 24]));
        let places = PLACES.map(|(tenant, project)| {
            let name = object_name(&tenants[tenant].id, project);
            Place {
                tenant,
                project,
                object: Object::new(name, cloud.clone(), budget.clone()),
                ledger: Ledger::default(),
                relay: None,
            }
        });
        let mut world = Self {
            trace,
            mix: Mix::new(seed, &mut random),
            random,
            coverage,
            cloud,
            tenants: tenants.into(),
            keys: Vec::new(),
            places: places.into(),
            clients: Vec::new(),
            requests: Vec::new(),
            copies: Vec::new(),
            wires: BTreeMap::new(),
            last_id: 0,
            late_ms: 0,
        };
        for tenant in 0..world.tenants.len() {
            world.create_keys(tenant);
        }
        for (place, (tenant, project)) in PLACES.into_iter().enumerate() {
            world.add_clients(place);
            if project == FLEET && world.mix.places.contains(&place) {
                let key = world.key_named(tenant, "site");
                world.places[place].relay = Some(Relay::new(key));
            }
        }
        world
    }

    pub fn run(&mut self) {
        self.settle();
        for _ in 0..STEPS_PER_SEED {
            self.coverage.steps += 1;
            let place = self.random.pick(&self.mix.places);
            match self.random.below(100) {
                0..33 => self.new_request(place),
                33..43 => self.send_again(place),
                43..45 => self.cancel(place),
                45..48 => self.change_connection(place),
                48..60 => self.resume_one(place),
                60..70 => self.finish_events(place),
                70..83 => self.work_relay(place),
                83..94 => self.pause(),
                _ => self.misfortune(place),
            }
        }
        self.calm();
    }

    pub fn now(&self) -> u64 {
        self.cloud.now.get()
    }

    pub fn log(&self, line: fmt::Arguments<'_>) {
        if self.trace {
            println!("{:>7} {line}", self.now() - crate::START);
        }
    }

    pub fn is_faulty(&mut self) -> bool {
        self.random.percent(self.mix.fault_percent)
    }

    /// For a fault that has too few chances to come at the seed's own rate.
    pub fn is_troubled(&mut self, percent: u64) -> bool {
        self.mix.fault_percent > 0 && self.random.percent(percent)
    }

    /// Runs one of an object's events up to its next pause, perhaps into a fault.
    pub fn resume(&mut self, place: usize, event: usize) {
        let fault = self.is_faulty().then(|| self.random.below(4));
        let disk = match fault {
            Some(0) => Disk::FailsAfter(self.random.below(40)),
            Some(1) => Disk::FailsOnceWritten,
            _ => Disk::Sound,
        };
        let was_down = self.cloud.is_link_down.get();
        self.cloud.is_link_down.set(was_down || fault == Some(2));
        let object = &mut self.places[place].object;
        let commits = object.machine.storage.commits.get();
        object.machine.storage.disk.set(disk);
        object.resume(event);
        object.machine.storage.disk.set(Disk::Sound);
        self.cloud.is_link_down.set(was_down);

        let crashes = fault == Some(3) && object.machine.storage.commits.get() > commits;
        for case in self.cloud.cases.take() {
            self.coverage.count(case);
        }
        self.follow(place, crashes);
        if crashes {
            self.coverage.count(Case::CrashAfterCommit);
        } else if self.random.percent(self.mix.hibernation_percent) {
            self.hibernate(place);
        }
    }

    fn resume_one(&mut self, place: usize) {
        let events = self.places[place].object.events();
        if events > 0 {
            let event = self.random.index(events);
            self.resume(place, event);
        }
    }

    fn finish_events(&mut self, place: usize) {
        while self.places[place].object.events() > 0 {
            self.resume_one(place);
        }
    }

    /// Lets all that is under way come to rest, while the clock stands still.
    pub fn settle(&mut self) {
        for place in 0..self.places.len() {
            self.finish_events(place);
            while self.relay_has_work(place) {
                self.work_relay(place);
                if !self.relay_has_work(place) {
                    self.finish_events(place);
                }
            }
        }
    }

    fn pause(&mut self) {
        let ms = match self.random.below(100) {
            0..2 => self.random.below(200_000),
            _ => self.random.below(self.mix.pause_ms),
        };
        if self.late_ms + ms <= LATE_MS && self.random.percent(40) {
            if self.cloud.under_way.get() > 0 {
                self.coverage.count(Case::LateVerdict);
            }
            self.late_ms += ms;
            return self.cloud.now.update(|now| now + ms);
        }
        if self.random.percent(70) {
            return self.pass_time(ms);
        }
        // The relays fall behind, and the alarms are late.
        (0..self.places.len()).for_each(|place| self.finish_events(place));
        self.late_ms = 0;
        self.cloud.now.update(|now| now + ms);
    }

    /// Lets time pass with each alarm and each relay on time.
    pub fn pass_time(&mut self, ms: u64) {
        let end = self.now() + ms;
        for _ in 0..ALARMS_MAX {
            self.settle();
            self.late_ms = 0;
            self.check_alarms();
            let due = self.places.iter().flat_map(|place| {
                let relay = place.relay.as_ref().and_then(Relay::next_deadline);
                place.object.machine.alarm.get().into_iter().chain(relay)
            });
            let next = due.min().filter(|at| *at <= end);
            let until = next.unwrap_or(end).max(self.now());
            if until >= self.now() + IDLE_MS {
                (0..self.places.len()).for_each(|place| self.hibernate(place));
            }
            self.cloud.now.set(until);
            if next.is_none() {
                return;
            }
            for place in 0..self.places.len() {
                let alarm = self.places[place].object.machine.alarm.get();
                if alarm.is_some_and(|at| at <= until) {
                    self.ring_alarm(place);
                }
            }
        }
        panic!("finite: an alarm rings for ever");
    }

    fn ring_alarm(&mut self, place: usize) {
        let Some(at) = self.places[place].object.machine.alarm.take() else {
            return;
        };
        if at != self.now() {
            let is_late = at < self.now();
            self.coverage.count(if is_late {
                Case::LateAlarm
            } else {
                Case::EarlyAlarm
            });
        }
        self.log(format_args!("the alarm of {place} rings"));
        let event = self.places[place]
            .object
            .begin(async |driver| driver.alarm().await);
        self.resume(place, event);
    }

    fn hibernate(&mut self, place: usize) {
        if self.places[place].object.hibernate() {
            self.log(format_args!("{place} hibernates"));
            let is_awaited = self.waiting(place).next().is_some();
            self.coverage.count(if is_awaited {
                Case::HibernationUnderWait
            } else {
                Case::Hibernation
            });
        }
    }

    fn misfortune(&mut self, place: usize) {
        match self.random.below(24) {
            0 => {
                self.crash(place);
                self.coverage.count(Case::Crash);
            }
            1 | 2 => self.end_a_key(),
            3 => {
                self.cloud.hibernate_tenants();
                self.coverage.count(Case::TenantHibernation);
            }
            4 | 5 => self.ring_alarm(place),
            6..15 => self.trouble_relay(place),
            _ => self.notice_dead_wires(),
        }
    }
}
