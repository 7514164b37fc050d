//! Which relays there are, and which devices each one sees.

use std::collections::BTreeMap;

use leasehold_api::devices::arguments::nearest;
use leasehold_api::devices::{Device, Failure, code, limits};
use leasehold_api::outcome::quoted;
use leasehold_core::{Timestamp, fold};
use serde::{Deserialize, Serialize};

use super::{key, records};
use crate::Result;
use crate::sql::{Param, Sql};

/// A relay that has been away this long is forgotten, with its devices.
const RELAY_KEPT_MS: u64 = 7 * 24 * 60 * 60 * 1_000;
/// A device's description without its operations. All of these stay in memory.
const SUMMARY_BYTES: usize = 6 * 1024;
const CANDIDATES_MAX: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Relay {
    pub id: String,
    pub boot: String,
    /// Its socket, while it is connected.
    pub line: Option<String>,
    pub seen_at: Timestamp,
}

#[derive(Debug, Default)]
pub(super) struct Directory {
    relays: BTreeMap<String, Relay>,
    /// By device key, then relay; without operations.
    sightings: BTreeMap<String, BTreeMap<String, Device>>,
    count: usize,
}

/// A device as the relay that drives it sees it.
#[derive(Clone, Copy)]
pub(super) struct Sighting<'a> {
    pub relay: &'a str,
    pub device: &'a Device,
    /// The relay is connected, and reaches the device.
    pub online: bool,
}

impl Directory {
    pub fn load(sql: &dyn Sql) -> Result<Self> {
        let relays: Vec<Relay> = records::all(sql, "SELECT body FROM relays")?;
        let mut directory = Self {
            relays: relays
                .into_iter()
                .map(|relay| (relay.id.clone(), relay))
                .collect(),
            ..Self::default()
        };
        for row in sql.query("SELECT device, relay, summary FROM devices", &[])? {
            directory
                .sightings
                .entry(row.text(0)?.to_owned())
                .or_default()
                .insert(row.text(1)?.to_owned(), row.json(2)?);
            directory.count += 1;
        }
        Ok(directory)
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn relays(&self) -> impl Iterator<Item = &Relay> {
        self.relays.values()
    }

    /// The relay, if it is connected.
    pub fn connected(&self, id: &str) -> Option<&Relay> {
        self.relays.get(id).filter(|relay| relay.line.is_some())
    }

    pub fn put_relay(&mut self, sql: &dyn Sql, relay: Relay) -> Result<()> {
        sql.execute(
            "INSERT OR REPLACE INTO relays VALUES (?, ?)",
            &[
                Param::Text(&relay.id),
                Param::Text(&serde_json::to_string(&relay)?),
            ],
        )?;
        self.relays.insert(relay.id.clone(), relay);
        Ok(())
    }

    pub fn forget_absent_relays(&mut self, sql: &dyn Sql, now: Timestamp) -> Result<()> {
        let absent = self
            .relays()
            .filter(|relay| relay.line.is_none() && relay.seen_at + RELAY_KEPT_MS < now);
        for id in absent.map(|relay| relay.id.clone()).collect::<Vec<_>>() {
            self.keys_of(&id)
                .iter()
                .try_for_each(|device| self.remove(sql, &id, device))?;
            sql.execute("DELETE FROM relays WHERE id = ?", &[Param::Text(&id)])?;
            self.relays.remove(&id);
        }
        Ok(())
    }

    pub fn keys_of(&self, relay: &str) -> Vec<String> {
        self.sightings
            .iter()
            .filter(|(_, by_relay)| by_relay.contains_key(relay))
            .map(|(key, _)| key.clone())
            .collect()
    }

    /// Passes over a device that breaks a limit. Writes only what has changed.
    pub fn put(&mut self, sql: &dyn Sql, relay: &str, mut device: Device) -> Result<()> {
        let (key, operations) = (
            key(&device.id),
            serde_json::to_string(&std::mem::take(&mut device.operations))?,
        );
        let summary = serde_json::to_string(&device)?;
        let is_new = !self
            .sightings
            .get(&key)
            .is_some_and(|by_relay| by_relay.contains_key(relay));
        let fits = summary.len() <= SUMMARY_BYTES
            && operations.len() <= limits::DEVICE_BYTES
            && (!is_new || self.count < limits::DEVICES);
        if !fits || !Device::is_valid_id(&device.id) {
            return Ok(());
        }
        sql.execute(
            "INSERT INTO devices VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET summary = ?3, operations = ?4
                WHERE summary != ?3 OR operations != ?4",
            &[Param::Text(&key), relay.into(), Param::Text(&summary), Param::Text(&operations)],
        )?;
        self.count += usize::from(is_new);
        self.sightings
            .entry(key)
            .or_default()
            .insert(relay.to_owned(), device);
        Ok(())
    }

    pub fn remove(&mut self, sql: &dyn Sql, relay: &str, id: &str) -> Result<()> {
        let key = key(id);
        if self
            .sightings
            .get_mut(&key)
            .and_then(|by_relay| by_relay.remove(relay))
            .is_none()
        {
            return Ok(());
        }
        self.count = self.count.saturating_sub(1);
        if self.sightings.get(&key).is_some_and(BTreeMap::is_empty) {
            self.sightings.remove(&key);
        }
        sql.execute(
            "DELETE FROM devices WHERE device = ? AND relay = ?",
            &[Param::Text(&key), relay.into()],
        )
    }

    /// Every device once, in order.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.sightings.keys()
    }

    /// The view of `owner`, the relay that has the device's lease; else of the first that reaches it.
    pub fn sighting(&self, id: &str, owner: Option<&str>) -> Option<Sighting<'_>> {
        let all = self
            .sightings
            .get(&key(id))?
            .iter()
            .map(|(relay, device)| Sighting {
                relay,
                device,
                online: device.online && self.connected(relay).is_some(),
            });
        all.min_by_key(|sighting| (owner != Some(sighting.relay), !sighting.online))
    }

    /// The device with its operations.
    pub fn whole(sql: &dyn Sql, sighting: Sighting<'_>) -> Result<Device> {
        let statement = "SELECT operations FROM devices WHERE device = ? AND relay = ?";
        let rows = sql.query(
            statement,
            &[
                Param::Text(&key(&sighting.device.id)),
                sighting.relay.into(),
            ],
        )?;
        Ok(Device {
            operations: rows
                .first()
                .map(|row| row.json(0))
                .transpose()?
                .unwrap_or_default(),
            ..sighting.device.clone()
        })
    }

    /// The id of the one device with this id or name. Anything less certain lists candidates.
    pub fn resolve(&self, typed: &str) -> std::result::Result<String, Failure> {
        if let Some(sighting) = self.sighting(typed, None) {
            return Ok(sighting.device.id.clone());
        }
        let devices = || {
            self.keys()
                .filter_map(|key| self.sighting(key, None))
                .map(|sighting| sighting.device)
        };
        let folded = fold(typed);
        let named: Vec<&Device> = devices()
            .filter(|device| !folded.is_empty() && fold(device.name.trim()) == folded)
            .collect();
        let (problem, candidates) = match named.as_slice() {
            [only] => return Ok(only.id.clone()),
            [] if self.count == 0 => (
                "is no device, and no relay has reported any; start `leasehold relay` near them",
                Vec::new(),
            ),
            [] => {
                let alike = nearest(
                    typed,
                    devices().flat_map(|device| [device.id.as_str(), device.name.as_str()]),
                );
                let mut ids: Vec<String> = Vec::new();
                for device in alike.iter().flat_map(|text| {
                    devices().filter(move |device| device.id == *text || device.name == *text)
                }) {
                    ids.extend(
                        (!ids.contains(&device.id) && ids.len() < CANDIDATES_MAX)
                            .then(|| device.id.clone()),
                    );
                }
                (
                    "is no device's id or name; choose an id from `candidates` or `bmahs_devices`",
                    ids,
                )
            }
            several => (
                "names several devices; choose an id from `candidates`",
                several
                    .iter()
                    .take(CANDIDATES_MAX)
                    .map(|device| device.id.clone())
                    .collect(),
            ),
        };
        Err(Failure {
            candidates,
            ..Failure::new(code::BAD_ARG, format!("{} {problem}", quoted(typed)))
        })
    }
}
