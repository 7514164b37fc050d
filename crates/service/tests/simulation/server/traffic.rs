//! The choice of each new request. It aims at what is stored, or chance would seldom hit anything.

use super::clients::Transport;
use super::keys::Role;
use super::relay::DEVICES;
use super::requests::{Action, Agent};
use super::world::World;
use crate::names::{Resource, Resources};

/// Keeps the listing of tasks on one page.
const TASKS_MAX: usize = 30;

impl World<'_> {
    pub fn new_request(&mut self, place: usize) {
        let client = self.some_client(place);
        let name = self.random.pick(self.clients[client].names);
        let agent = self.agent(client, name);
        // Some calls of one agent run side by side.
        for _ in 0..self.random.pick(&[1, 1, 1, 1, 1, 2]) {
            self.choose_and_ask(place, client, agent.clone());
        }
    }

    fn choose_and_ask(&mut self, place: usize, client: usize, agent: Agent) {
        let action = if self.places[place].relay.is_some() {
            self.device_action(place, &agent)
        } else if self.random.percent(self.mix.board_percent) {
            self.board_action(place, &agent)
        } else {
            self.lease_action(client, &agent)
        };
        let can_wait = matches!(
            action,
            Action::Claim { .. }
                | Action::Pull { .. }
                | Action::Read
                | Action::Occupy { .. }
                | Action::Command { .. }
        );
        let waits = can_wait && self.random.percent(self.mix.wait_percent);
        let wait_secs = if waits {
            self.random.pick(&[3, 20, 60])
        } else {
            0
        };
        self.ask(client, agent, action, wait_secs);
    }

    fn some_resources(&mut self) -> Resources {
        let count = self.random.pick(&[1, 1, 2, 3]);
        (0..count)
            .map(|_| self.random.pick(&self.mix.resources))
            .collect()
    }

    fn lease_action(&mut self, client: usize, agent: &Agent) -> Action {
        let mut resources = self.some_resources();
        let (from, random) = (&self.clients[client], &mut self.random);
        let leases = Vec::from_iter(&self.places[from.place].ledger.stored.leases);
        let own = Vec::from_iter(leases.iter().filter(|lease| lease.owner == *agent));
        let is_admin = self.keys[from.key].role == Role::Admin;
        match (
            random.below(100),
            random.pick_any(&own),
            random.pick_any(&leases),
        ) {
            (0..5, ..) => Action::Status,
            (roll @ 5..50, _, Some(lease)) if is_admin || roll == 5 => Action::Break {
                claim_id: lease.id.clone(),
            },
            (6..25, ..) => Action::Release(Resources::new()),
            (25..50, Some(lease), _) => {
                resources.retain(|_| random.percent(20));
                resources.extend(lease.resources.first());
                Action::Release(resources)
            }
            (50..70, ..) if from.transport != Transport::Tools => Action::Claim {
                resources: [Resource::shown("src/b.rs", false)].into(),
                shared: false,
                ttl_secs: 10,
                zone: Some(random.pick(&["main", "tax", "cart"])),
            },
            _ => Action::Claim {
                resources,
                shared: random.percent(25),
                ttl_secs: random.pick(&[2, 10, 60]),
                zone: None,
            },
        }
    }

    fn board_action(&mut self, place: usize, agent: &Agent) -> Action {
        let mut paths = self.some_resources();
        let waiting = self.waiting(place);
        let waiting = Vec::from_iter(waiting.map(|copy| self.requests[copy.request].agent.clone()));
        let (ledger, random) = (&self.places[place].ledger, &mut self.random);
        let tasks = &ledger.stored.tasks;
        let open = Vec::from_iter(tasks.iter().filter(|task| task.status != "done"));
        let is_own = |owner: &String| agent.is_shown_as(owner);
        let own = Vec::from_iter(
            open.iter()
                .filter(|task| task.owner.as_ref().is_some_and(is_own)),
        );
        let to = random.pick_any(&waiting).filter(|_| random.percent(50));
        let to = to.or(random.pick_any(&ledger.known_agents()));
        match (
            random.below(100),
            random.pick_any(&own),
            random.pick_any(&open),
            to,
        ) {
            (0..35, Some(task), ..) => Action::SetTask {
                id: task.id.clone(),
                status: random.pick(&["done", "done", "todo"]),
            },
            (35..43, _, Some(task), _) => Action::SetTask {
                id: task.id.clone(),
                status: "todo",
            },
            (0..18, _, earlier, _) if tasks.len() < TASKS_MAX => {
                paths.retain(|path| !path.is_lock() && random.percent(60));
                let earlier = earlier.filter(|_| random.percent(60));
                Action::CreateTask {
                    priority: random.pick(&[0, 0, 1, 5]),
                    depends_on: earlier.map(|task| task.id.clone()).into_iter().collect(),
                    paths,
                }
            }
            (70..90, _, _, Some(to)) if to != *agent => Action::Send { to },
            (90.., ..) => Action::Read,
            _ => Action::Pull {
                claim: random.percent(60),
                orphan_secs: self.mix.orphan_secs,
            },
        }
    }

    fn device_action(&mut self, place: usize, agent: &Agent) -> Action {
        let random = &mut self.random;
        let holds = &self.places[place].ledger.stored.holds;
        let is_own = |device: &&str| {
            let mut holds = holds.iter();
            holds.any(|hold| hold.device == *device && agent.is_shown_as(&hold.holder))
        };
        let own = random.pick_any(&Vec::from_iter(DEVICES.into_iter().filter(is_own)));
        let device = own
            .filter(|_| random.percent(70))
            .unwrap_or(random.pick(&DEVICES));
        let ttl_secs = random.pick(&[10, 10, 20, 60]);
        match random.below(100) {
            0..3 => Action::Devices,
            3..35 if own.is_some() => Action::Free {
                device: random.percent(50).then_some(device),
            },
            3..8 => Action::Free { device: None },
            35..65 => Action::Command { device },
            roll => {
                let mut devices = vec![device, random.pick(&DEVICES)];
                devices.dedup();
                devices.truncate([0, 1, 1, 2][roll as usize % 4]);
                Action::Occupy { devices, ttl_secs }
            }
        }
    }
}
