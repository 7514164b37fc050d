//! What the board is told of agents and their leases.

use std::collections::BTreeSet;

use leasehold_board::Team;
use leasehold_core::{Resource, Text, Work};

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
        let mut seen = BTreeSet::new();
        let found = self.engine().overlapping(path, &self.work);
        found
            .filter(|(_, held)| seen.insert(held.lease.id))
            .take(LOOKED_AT)
            .map(|(leased, held)| (leased.clone(), held.holder.agent.clone()))
            .collect()
    }

    fn held_by(&self, agent: &str) -> Vec<Resource> {
        let own = self.engine().leases_of(&agent.into());
        own.flat_map(|held| &held.lease.resources)
            .take(LOOKED_AT)
            .cloned()
            .collect()
    }

    fn work(&self) -> &Work {
        &self.work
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
