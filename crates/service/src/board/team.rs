//! What the board is told of agents and their leases.

use leasehold_board::Team;
use leasehold_core::{Held, Resource, Text};

use crate::Result;
use crate::kernel::Turn;
use crate::leases::{self, LOOKED_AT};
use crate::store::agents::Agents;

impl Team for Turn<'_> {
    fn show(&self, agent: &str) -> String {
        self.name(agent)
    }

    fn lead(&self) -> Option<Text> {
        leases::lead(self.engine()).map(|held| held.holder.agent.clone())
    }

    fn holders(&self, path: &Resource) -> Vec<(Resource, Text)> {
        let found = self
            .engine()
            .leases_matching(None, Some(path), u64::MAX, LOOKED_AT);
        let on_path = |held: Held<'_>| {
            let leased = held.lease.resources.iter().find(|one| one.overlaps(path))?;
            Some((leased.clone(), held.holder.agent.clone()))
        };
        found.leases.into_iter().filter_map(on_path).collect()
    }

    fn held_by(&self, agent: &str) -> Vec<Resource> {
        let leases = self.engine().all_leases(u64::MAX, usize::MAX).leases;
        let own = leases.iter().filter(|held| *held.holder.agent == *agent);
        own.flat_map(|held| &held.lease.resources)
            .take(LOOKED_AT)
            .cloned()
            .collect()
    }

    fn named(&self, typed: &str) -> Result<Vec<Text>> {
        Agents::matching(self.sql, typed)
    }

    fn conversations(&self, name: &str) -> Result<Vec<Text>> {
        Agents::conversations(self.sql, name)
    }

    fn active(&self) -> Result<Vec<Text>> {
        let mut agents = Agents::recent(self.sql, self.now)?;
        agents.extend(self.engine().agents().cloned());
        Ok(agents.into_iter().collect())
    }
}
