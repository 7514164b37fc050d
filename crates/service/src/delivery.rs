//! Sends results with what rides along on them, and takes the acknowledgements of that.

use leasehold_api::wire::ServerFrame;
use leasehold_api::{Outcome, Status};
use leasehold_board::Delivery;
use leasehold_core::Party;

use crate::Result;
use crate::calls::Route;
use crate::turn::Turn;

/// A mark is opaque to clients. Its low bits acknowledge `lost`, and its high ones mail.
const LOST_BITS: u32 = 32;

impl Turn<'_> {
    pub fn deliver(&mut self, route: &Route, party: Option<&Party>, result: Outcome) -> Result<()> {
        self.deliver_with(route, party, result, None)
    }

    /// A result that shows mail by itself brings the `mail_mark` for that, and gets no `inbox`.
    pub fn deliver_with(
        &mut self,
        route: &Route,
        party: Option<&Party>,
        mut result: Outcome,
        mail_mark: Option<u64>,
    ) -> Result<()> {
        let mut mark = 0;
        // Nobody reads the result of a cancelled call.
        if let Some(party) = party.filter(|_| result.status() != Status::Cancelled) {
            let untold = self
                .state
                .lapses
                .untold(self.sql, self.now, &self.state.engine, party)?;
            result = self.view().with_news(result, party, &untold);
            if self.is_fleet() {
                result = self.view().with_offline(result, party);
            }
            let mail = match mail_mark {
                None if !route.quiet => {
                    self.clerk(|clerk| clerk.with_inbox(result, &party.agent))?
                }
                _ => Delivery {
                    outcome: result,
                    mark: mail_mark.unwrap_or(0),
                },
            };
            (result, mark) = (mail.outcome, mail.mark << LOST_BITS | untold.mark);
            if !route.acks {
                self.acknowledge(party, std::mem::take(&mut mark))?;
            }
        }
        self.send(
            &route.line,
            ServerFrame::Result {
                id: route.id,
                result,
                mark: (mark > 0).then_some(mark),
            },
        );
        Ok(())
    }

    pub fn acknowledge(&mut self, party: &Party, mark: u64) -> Result<()> {
        let lost = mark % (1 << LOST_BITS);
        if lost > 0 {
            self.state.lapses.acknowledge(self.sql, party, lost)?;
        }
        self.clerk(|clerk| clerk.acknowledge(&party.agent, mark >> LOST_BITS))
    }
}
