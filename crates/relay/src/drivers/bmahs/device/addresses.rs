//! Where a device has been seen, and which address to dial.

use std::cmp::Reverse;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::time::Instant;

use crate::drivers::bmahs::discovery::Source;

const ENTRIES_MAX: usize = 8;
/// Two addresses conflict while both have been heard this lately.
const CONFLICT_WINDOW: Duration = Duration::from_secs(60);

/// One address, as one source gave it.
struct Entry {
    address: SocketAddr,
    source: Source,
    /// How long it lasts without a sign of life. `None` is for ever.
    life: Option<Duration>,
    /// When its present run of sightings began. A failed dial ends a run.
    since: Option<Instant>,
    heard: Instant,
    /// When it was last heard, or answered on its connection.
    alive: Instant,
    failed: bool,
}

#[derive(Default)]
pub struct Addresses {
    entries: Vec<Entry>,
    current: Option<SocketAddr>,
}

impl Addresses {
    /// Notes a sighting, and says whether the address is new from this source.
    pub fn hear(&mut self, address: SocketAddr, source: Source, life: Option<Duration>) -> bool {
        let now = Instant::now();
        if let Some(entry) = self
            .entries
            .iter_mut()
            .find(|entry| entry.address == address && entry.source == source)
        {
            entry.heard = now;
            entry.alive = now;
            entry.life = life;
            entry.since.get_or_insert(now);
            // A sighting from the static list comes from a successful dial.
            if source == Source::Static {
                entry.failed = false;
            }
            return false;
        }
        if self.entries.len() >= ENTRIES_MAX {
            let spare = self
                .entries
                .iter()
                .enumerate()
                .filter(|(_, entry)| Some(entry.address) != self.current);
            let worst =
                spare.max_by_key(|(_, entry)| (entry.source, entry.failed, Reverse(entry.heard)));
            if let Some((index, _)) = worst {
                self.entries.remove(index);
            }
        }
        self.entries.push(Entry {
            address,
            source,
            life,
            since: Some(now),
            heard: now,
            alive: now,
            failed: false,
        });
        true
    }

    pub fn current(&self) -> Option<SocketAddr> {
        self.current
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn all(&self) -> impl Iterator<Item = SocketAddr> {
        self.entries.iter().map(|entry| entry.address)
    }

    pub fn best(&self) -> Option<SocketAddr> {
        self.best_first().first().copied()
    }

    /// Among equals the address in use comes first, so that a false announcement cannot make the
    /// relay send its token elsewhere.
    pub fn best_first(&self) -> Vec<SocketAddr> {
        let mut entries: Vec<&Entry> = self.entries.iter().collect();
        entries.sort_by_key(|entry| {
            (
                entry.failed,
                entry.source,
                Some(entry.address) != self.current,
                Reverse(entry.heard),
            )
        });
        let mut ordered = Vec::new();
        for entry in entries {
            if !ordered.contains(&entry.address) {
                ordered.push(entry.address);
            }
        }
        ordered
    }

    pub fn answered(&mut self, address: SocketAddr) {
        let now = Instant::now();
        self.current = Some(address);
        for entry in self
            .entries
            .iter_mut()
            .filter(|entry| entry.address == address)
        {
            entry.failed = false;
            entry.alive = now;
            if entry.source == Source::Static {
                entry.heard = now;
                entry.since.get_or_insert(now);
            }
        }
    }

    pub fn failed(&mut self, address: SocketAddr) {
        for entry in self
            .entries
            .iter_mut()
            .filter(|entry| entry.address == address)
        {
            entry.failed = true;
            entry.since = None;
        }
    }

    pub fn remove(&mut self, is_meant: impl Fn(SocketAddr, Source) -> bool) {
        self.entries
            .retain(|entry| !is_meant(entry.address, entry.source));
    }

    pub fn remove_source(&mut self, source: Source) {
        self.entries.retain(|entry| entry.source != source);
    }

    pub fn expire(&mut self) {
        self.entries
            .retain(|entry| entry.life.is_none_or(|life| entry.alive.elapsed() < life));
    }

    pub fn source(&self) -> Option<Source> {
        self.entries
            .iter()
            .filter(|entry| Some(entry.address) == self.current)
            .map(|entry| entry.source)
            .min()
    }

    /// Whether two devices seem to share the id, which shows as two addresses heard in turns.
    /// A device that moves is heard at one and then only at the other. Addresses of different
    /// families or sources are not compared, since one device may well have both.
    pub fn has_conflict(&self) -> bool {
        let overlaps = |a: &Entry, b: &Entry| {
            a.heard.elapsed() < CONFLICT_WINDOW && b.since.is_some_and(|since| a.heard > since)
        };
        self.entries.iter().any(|a| {
            self.entries.iter().any(|b| {
                let is_like = a.source == b.source
                    && a.source != Source::Bonjour
                    && a.address.is_ipv4() == b.address.is_ipv4();
                is_like && a.address != b.address && overlaps(a, b) && overlaps(b, a)
            })
        })
    }
}
