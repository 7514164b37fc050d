//! Has a relay join a holder's tunnel. The fleet stores nothing of it, and sees none of its bytes.

use leasehold_api::devices::uplink::ToRelay;
use leasehold_api::devices::{Failure, StreamRequest, code};
use leasehold_api::key::Identity;
use leasehold_api::{Effect, Outcome};

use super::{Fleet, view};
use crate::kernel::Turn;
use crate::store::agents::key_of;

impl Fleet {
    pub fn open_stream(
        &self,
        turn: &mut Turn<'_>,
        key: &Identity,
        asked: StreamRequest,
    ) -> Outcome {
        let view = self.view(turn);
        let is_holder = key.role.allows(Effect::Write)
            && view::holder(turn, &asked.device).is_some_and(|it| key_of(&it.agent) == key.id);
        let hold = view.live_hold(&asked.device);
        let Some(hold) = hold.filter(|hold| is_holder && hold.fence == asked.fence) else {
            return Failure::new(code::STALE_FENCE, "The lease has ended").into();
        };
        if !view.has_stream(&hold.device) || !Identity::is_plain(&asked.tunnel) {
            return Failure::new(code::BAD_ARG, "No such stream can be opened").into();
        }
        if self.directory.connected(&hold.relay).is_none() {
            return view.offline(&hold.device).into();
        }
        let (relay, tunnel) = (hold.relay.clone(), asked.tunnel);
        self.directory.tell(turn, &relay, ToRelay::Join { tunnel });
        Outcome::ok()
    }
}
