//! One seed's project, clients and clock, and the choice of each step.

use leasehold_service::Project;

use crate::coverage::Coverage;
use crate::names::Resource;
use crate::project::Case;
use crate::project::batch::Fault;
use crate::project::calls::Arrival;
use crate::project::clients::{Client, Sent};
use crate::project::host::FaultyHost;
use crate::project::model::Model;
use crate::project::promises::Promises;
use crate::random::Random;
use crate::{START, STEPS_PER_SEED};

/// How far the clock may be behind the latest time that it has shown.
const CLOCK_BACK_MS: u64 = 30_000;
const STEPS_BETWEEN_CALMS: u64 = 500;
pub const PROJECT: &str = "simulated";

/// Each seed has its own mix, since one mix reaches only some states.
pub struct Mix {
    pub resources: Vec<Resource>,
    pub fault_percent: u64,
    pub shared_percent: u64,
    pub wait_percent: u64,
    pub release_percent: u64,
    pub hook_percent: u64,
    pub pool_percent: u64,
    pause_ms: u64,
}

pub struct World<'a> {
    pub step: u64,
    pub trace: bool,
    pub random: Random,
    pub mix: Mix,
    pub coverage: &'a mut Coverage<Case>,
    pub now: u64,
    /// The latest time that the clock has shown.
    pub latest: u64,
    pub host: FaultyHost,
    pub project: Project,
    pub alarm: Option<u64>,
    /// What the next batch will hold.
    pub inbox: Vec<Arrival>,
    pub clients: Vec<Client>,
    /// Requests that may still be sent again.
    pub sent: Vec<Sent>,
    /// Numbers lines and calls.
    pub last_id: u64,
    pub model: Model,
    pub promises: Promises,
}

impl<'a> World<'a> {
    pub fn new(seed: u64, trace: bool, coverage: &'a mut Coverage<Case>) -> Self {
        let mut random = Random(seed);
        let share = random.pick(&[20, 45, 100]);
        let mut resources: Vec<Resource> =
            Resource::all().filter(|_| random.percent(share)).collect();
        resources.push(Resource::shown("README.md", false));
        let mix = Mix {
            resources,
            fault_percent: random.pick(&[2, 8, 20]),
            shared_percent: random.pick(&[5, 30, 70]),
            wait_percent: random.pick(&[20, 50, 80]),
            release_percent: random.pick(&[10, 25, 40]),
            hook_percent: random.pick(&[0, 25, 70]),
            pool_percent: random.pick(&[0, 30, 70]),
            pause_ms: random.pick(&[300, 3_000, 15_000]),
        };
        Self {
            step: 0,
            trace,
            random,
            mix,
            coverage,
            now: START,
            latest: START,
            host: FaultyHost::default(),
            project: Project::new(PROJECT),
            alarm: None,
            inbox: Vec::new(),
            clients: Client::all(),
            sent: Vec::new(),
            last_id: 0,
            model: Model::default(),
            promises: Promises::default(),
        }
    }

    pub fn run(&mut self) {
        // A transfer needs its recipient to be known.
        self.everyone_calls();
        while self.step < STEPS_PER_SEED {
            self.step += 1;
            self.coverage.steps += 1;
            match self.random.below(100) {
                0..38 => self.new_request(),
                38..45 => self.send_again(),
                45..47 => self.cancel(),
                47..49 => self.change_connection(),
                49..78 => self.deliver(),
                78..90 => self.pause(),
                _ if self.is_faulty() || self.is_faulty() => self.misfortune(),
                _ => self.ring_alarm(),
            }
            if self.step.is_multiple_of(STEPS_BETWEEN_CALMS) {
                self.calm();
            }
        }
    }

    pub fn is_faulty(&mut self) -> bool {
        self.random.percent(self.mix.fault_percent)
    }

    pub fn advance(&mut self, ms: u64) {
        // No call is on its way for as long as a request key lasts.
        while ms > 0 && !self.inbox.is_empty() {
            self.deliver();
        }
        self.now += ms;
        self.latest = self.latest.max(self.now);
    }

    fn deliver(&mut self) {
        if !self.inbox.is_empty() {
            let fault = self.is_faulty().then(|| self.random.pick(&Fault::ALL));
            self.run_batch(fault);
        }
    }

    fn pause(&mut self) {
        let to_deadline = self
            .model
            .next_deadline()
            .map_or(0, |at| at.saturating_sub(self.now));
        let ms = match self.random.below(100) {
            0 => self.random.below(700_000),
            // Mistakes gather at a deadline, and just before it.
            1..25 if to_deadline <= 4 * self.mix.pause_ms => {
                to_deadline.saturating_sub(self.random.below(2))
            }
            _ => self.random.below(self.mix.pause_ms),
        };
        self.advance(ms);
    }

    fn ring_alarm(&mut self) {
        if let Some(at) = self.alarm.filter(|at| *at <= self.now) {
            if at < self.now {
                self.coverage.count(Case::LateAlarm);
            }
            self.inbox.push(Arrival::Alarm);
            self.deliver();
        }
    }

    fn misfortune(&mut self) {
        match self.random.below(4) {
            0 => {
                self.now = self
                    .now
                    .saturating_sub(self.random.below(CLOCK_BACK_MS))
                    .max(self.latest - CLOCK_BACK_MS);
                self.coverage.count(Case::ClockBack);
            }
            1 if self.alarm.is_some_and(|at| at > self.now) => {
                self.inbox.push(Arrival::Alarm);
                self.coverage.count(Case::EarlyAlarm);
                self.deliver();
            }
            _ => {
                self.project.unload();
                self.coverage.count(Case::Hibernation);
            }
        }
    }
}
