//! Keeps each device's hold in step with its lease in the engine, and with its relay.

use std::collections::BTreeMap;

use leasehold_api::devices::uplink::{EndCause, ToRelay};
use leasehold_core::{Command, Event, EventKind, Selection, Timestamp};

use super::directory::Directory;
use super::records::{self, Hold, HoldState, Reservation};
use super::{folded_id, locks, view};
use crate::Result;
use crate::kernel::Turn;
use crate::sql::{Param, Sql};

/// The holds, by their devices' folded ids.
#[derive(Debug)]
pub(super) struct Holds(BTreeMap<String, Hold>);

impl Holds {
    pub fn load(sql: &dyn Sql) -> Result<Self> {
        let holds: Vec<Hold> = records::all(sql, "SELECT body FROM holds")?;
        let entry = |hold: Hold| (folded_id(&hold.device), hold);
        Ok(Self(holds.into_iter().map(entry).collect()))
    }

    pub fn get(&self, device: &str) -> Option<&Hold> {
        self.0.get(&folded_id(device))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Hold> {
        self.0.values()
    }

    pub fn put(&mut self, sql: &dyn Sql, hold: Hold) -> Result<()> {
        let id = folded_id(&hold.device);
        let body = serde_json::to_string(&hold)?;
        let statement = "INSERT OR REPLACE INTO holds VALUES (?, ?)";
        sql.execute(statement, &[Param::Text(&id), Param::Text(&body)])?;
        self.0.insert(id, hold);
        Ok(())
    }

    fn remove(&mut self, sql: &dyn Sql, device: &str) -> Result<Option<Hold>> {
        let id = folded_id(device);
        let Some(hold) = self.0.remove(&id) else {
            return Ok(None);
        };
        sql.execute("DELETE FROM holds WHERE device = ?", &[Param::Text(&id)])?;
        Ok(Some(hold))
    }

    /// Asks the relay to end the lease. The device stays blocked until the relay confirms that.
    pub fn end(&mut self, turn: &mut Turn<'_>, directory: &Directory, device: &str) -> Result<()> {
        let Some(mut hold) = self.get(device).cloned() else {
            return Ok(());
        };
        send_end(turn, directory, &hold);
        hold.state = HoldState::Ending;
        self.put(turn.sql, hold)
    }

    /// Ends the leases that the reservation was to start. Those that it was to extend keep the
    /// deadlines that their holder has been told.
    pub fn undo(
        &mut self,
        turn: &mut Turn<'_>,
        directory: &Directory,
        reservation: &Reservation,
    ) -> Result<()> {
        for device in &reservation.devices {
            let Some(mut hold) = self.get(device).cloned() else {
                continue;
            };
            let is_fresh = reservation.fresh.contains(device);
            if is_fresh && hold.state == HoldState::Reserved {
                self.end(turn, directory, device)?;
            } else if !is_fresh && hold.state == HoldState::Active {
                hold.overruns = true;
                self.put(turn.sql, hold)?;
            }
        }
        Ok(())
    }

    /// When [`Self::end_overruns`] next has work to do.
    pub fn first_overrun(&self) -> Option<Timestamp> {
        let overruns = self.iter().filter(|hold| hold.overruns);
        overruns.map(|hold| hold.until).min()
    }

    /// Has the relays end the leases that would outlast their deadlines. Each hold stays active, so
    /// that its end counts as a loss.
    pub fn end_overruns(&mut self, turn: &mut Turn<'_>, directory: &Directory) -> Result<()> {
        let is_due = |hold: &&Hold| hold.overruns && hold.until <= turn.now;
        let due: Vec<Hold> = self.iter().filter(is_due).cloned().collect();
        for mut hold in due {
            send_end(turn, directory, &hold);
            hold.overruns = false;
            self.put(turn.sql, hold)?;
        }
        Ok(())
    }

    /// The relay has confirmed the end, so the next waiter may have the device.
    pub fn confirm_end(
        &mut self,
        turn: &mut Turn<'_>,
        device: &str,
        cause: EndCause,
    ) -> Result<()> {
        let Some(hold) = self.remove(turn.sql, device)? else {
            return Ok(());
        };
        let Some(holder) = view::holder(turn, device) else {
            return Ok(());
        };
        let release = Command::Release {
            by: holder.clone(),
            what: Selection::AnyOf(locks([&hold.device])),
        };
        // To the engine this is a release. To a holder that did not ask for it, it is a loss.
        let reword = |event: &mut Event| {
            if event.kind != EventKind::Released {
                return;
            }
            if let Some((by, why)) = &hold.broken {
                let (by, why) = (by.clone(), why.as_str().into());
                event.kind = EventKind::Broken { by, why };
            } else if hold.state == HoldState::Active {
                event.kind = loss(cause);
            }
        };
        turn.step_and_reword(release, reword)?;
        Ok(())
    }

    /// The engine has ended the device's lease with no word from its relay.
    pub fn lapse(
        &mut self,
        turn: &mut Turn<'_>,
        directory: &Directory,
        device: &str,
    ) -> Result<()> {
        if let Some(hold) = self.remove(turn.sql, device)? {
            send_end(turn, directory, &hold);
        }
        Ok(())
    }
}

fn send_end(turn: &mut Turn<'_>, directory: &Directory, hold: &Hold) {
    let end = ToRelay::End {
        device: hold.device.clone(),
        fence: hold.fence,
    };
    directory.tell(turn, &hold.relay, end);
}

fn loss(cause: EndCause) -> EventKind {
    match cause {
        EndCause::Vanished => EventKind::Broken {
            by: "leasehold".into(),
            why: "the device has gone".into(),
        },
        EndCause::Expired | EndCause::Released => EventKind::Expired,
    }
}
