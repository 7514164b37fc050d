//! Which relays there are, and which devices each one sees.

use std::collections::BTreeMap;

use leasehold_api::devices::uplink::ToRelay;
use leasehold_api::devices::{Device, limits};
use leasehold_api::wire::ServerFrame;
use leasehold_core::Timestamp;
use serde::{Deserialize, Serialize};

use super::{folded_id, records};
use crate::Result;
use crate::kernel::Turn;
use crate::sql::{Param, Sql};

/// A relay that has been away this long is forgotten, with its devices.
const RELAY_KEPT_MS: u64 = 7 * 24 * 60 * 60 * 1_000;
/// The limit on a device's description without its operations. All of these stay in memory.
const SUMMARY_BYTES: usize = 6 * 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Relay {
    pub id: String,
    /// It is new at each start of the relay.
    pub boot: String,
    /// Its socket, while it is connected.
    pub line: Option<String>,
    /// When it last connected or went away.
    pub seen_at: Timestamp,
}

impl Relay {
    pub fn is_connected(&self) -> bool {
        self.line.is_some()
    }
}

#[derive(Debug, Default)]
pub(super) struct Directory {
    relays: BTreeMap<String, Relay>,
    /// The devices without their operations, by folded id and then by relay.
    sightings: BTreeMap<String, BTreeMap<String, Device>>,
    count: usize,
}

/// A device as the relay that drives it sees it.
#[derive(Clone, Copy)]
pub(super) struct Sighting<'a> {
    pub relay: &'a str,
    /// Its operations are left out.
    pub device: &'a Device,
    /// The relay is connected, and reaches the device.
    pub online: bool,
}

impl Sighting<'_> {
    pub fn with_operations(self, sql: &dyn Sql) -> Result<Device> {
        let id = folded_id(&self.device.id);
        let statement = "SELECT operations FROM devices WHERE device = ? AND relay = ?";
        let rows = sql.query(statement, &[Param::Text(&id), self.relay.into()])?;
        let mut device = self.device.clone();
        if let Some(row) = rows.first() {
            device.operations = row.json(0)?;
        }
        Ok(device)
    }
}

impl Directory {
    pub fn load(sql: &dyn Sql) -> Result<Self> {
        let mut directory = Self::default();
        for relay in records::all::<Relay>(sql, "SELECT body FROM relays")? {
            directory.relays.insert(relay.id.clone(), relay);
        }
        for row in sql.query("SELECT device, relay, summary FROM devices", &[])? {
            directory.remember(row.text(0)?.to_owned(), row.text(1)?, row.json(2)?);
        }
        Ok(directory)
    }

    /// How many devices there are, counted once for each relay that sees them.
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn relays(&self) -> impl Iterator<Item = &Relay> {
        self.relays.values()
    }

    /// The relay, if it is connected.
    pub fn connected(&self, id: &str) -> Option<&Relay> {
        self.relays.get(id).filter(|relay| relay.is_connected())
    }

    /// The relay's socket, if it is connected.
    pub fn line_of(&self, relay: &str) -> Option<&str> {
        self.relays.get(relay)?.line.as_deref()
    }

    /// A relay that is away is told nothing. What it has missed is set right when it comes back.
    pub fn tell(&self, turn: &mut Turn<'_>, relay: &str, message: ToRelay) {
        if let Some(line) = self.line_of(relay) {
            turn.send(line, ServerFrame::Relay(message));
        }
    }

    pub fn put_relay(&mut self, sql: &dyn Sql, relay: Relay) -> Result<()> {
        let body = serde_json::to_string(&relay)?;
        let statement = "INSERT OR REPLACE INTO relays VALUES (?, ?)";
        sql.execute(statement, &[Param::Text(&relay.id), Param::Text(&body)])?;
        self.relays.insert(relay.id.clone(), relay);
        Ok(())
    }

    pub fn forget_absent_relays(&mut self, sql: &dyn Sql, now: Timestamp) -> Result<()> {
        let absent: Vec<String> = self
            .relays()
            .filter(|relay| !relay.is_connected() && relay.seen_at + RELAY_KEPT_MS < now)
            .map(|relay| relay.id.clone())
            .collect();
        for relay in absent {
            for device in self.ids_seen_by(&relay) {
                self.remove(sql, &relay, &device)?;
            }
            sql.execute("DELETE FROM relays WHERE id = ?", &[Param::Text(&relay)])?;
            self.relays.remove(&relay);
        }
        Ok(())
    }

    /// Passes over a device that breaks a limit. It writes only what has changed.
    pub fn put(&mut self, sql: &dyn Sql, relay: &str, mut device: Device) -> Result<()> {
        let id = folded_id(&device.id);
        let operations = serde_json::to_string(&std::mem::take(&mut device.operations))?;
        let summary = serde_json::to_string(&device)?;
        let by_relay = self.sightings.get(&id);
        let is_known = by_relay.is_some_and(|by_relay| by_relay.contains_key(relay));
        let fits = summary.len() <= SUMMARY_BYTES
            && operations.len() <= limits::DEVICE_BYTES
            && (is_known || self.count < limits::DEVICES);
        if !fits || !Device::is_valid_id(&device.id) {
            return Ok(());
        }
        sql.execute(
            "INSERT INTO devices VALUES (?1, ?2, ?3, ?4)
                ON CONFLICT DO UPDATE SET summary = ?3, operations = ?4
                WHERE summary != ?3 OR operations != ?4",
            &[&id, relay, &summary, &operations].map(Param::Text),
        )?;
        self.remember(id, relay, device);
        Ok(())
    }

    fn remember(&mut self, id: String, relay: &str, device: Device) {
        let by_relay = self.sightings.entry(id).or_default();
        if by_relay.insert(relay.to_owned(), device).is_none() {
            self.count += 1;
        }
    }

    pub fn remove(&mut self, sql: &dyn Sql, relay: &str, device: &str) -> Result<()> {
        let id = folded_id(device);
        let Some(by_relay) = self.sightings.get_mut(&id) else {
            return Ok(());
        };
        if by_relay.remove(relay).is_none() {
            return Ok(());
        }
        if by_relay.is_empty() {
            self.sightings.remove(&id);
        }
        self.count = self.count.saturating_sub(1);
        let statement = "DELETE FROM devices WHERE device = ? AND relay = ?";
        sql.execute(statement, &[Param::Text(&id), relay.into()])
    }

    /// The folded id of every device, once and in order.
    pub fn ids(&self) -> impl Iterator<Item = &String> {
        self.sightings.keys()
    }

    /// The device's id, if there is exactly one device.
    pub fn only_id(&self) -> Option<String> {
        if self.sightings.len() != 1 {
            return None;
        }
        self.ids().next().cloned()
    }

    pub fn ids_seen_by(&self, relay: &str) -> Vec<String> {
        self.sightings
            .iter()
            .filter(|(_, by_relay)| by_relay.contains_key(relay))
            .map(|(id, _)| id.clone())
            .collect()
    }

    /// The device as `owner` sees it, which is the relay that has its lease. Failing that, it is
    /// the device as the first relay that reaches it sees it.
    pub fn sighting(&self, id: &str, owner: Option<&str>) -> Option<Sighting<'_>> {
        let by_relay = self.sightings.get(&folded_id(id))?;
        let all = by_relay.iter().map(|(relay, device)| Sighting {
            relay,
            device,
            online: device.online && self.connected(relay).is_some(),
        });
        all.min_by_key(|seen| (owner != Some(seen.relay), !seen.online))
    }
}
