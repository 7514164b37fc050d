//! Where a device has been seen, and which of those places to dial.

use std::cmp::Reverse;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::time::Instant;

use crate::discovery::Source;

const PLACES_MAX: usize = 8;
/// Two addresses conflict while both have been heard this lately.
const CONFLICT: Duration = Duration::from_secs(60);

struct Place {
    address: SocketAddr,
    source: Source,
    /// How long it lasts in silence. None is for ever.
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
    places: Vec<Place>,
    current: Option<SocketAddr>,
}

impl Addresses {
    /// Notes a sighting, and says whether it is news.
    pub fn hear(&mut self, address: SocketAddr, source: Source, life: Option<Duration>) -> bool {
        let now = Instant::now();
        if let Some(place) = self
            .places
            .iter_mut()
            .find(|place| place.address == address && place.source == source)
        {
            (place.heard, place.alive, place.life) = (now, now, life);
            place.since.get_or_insert(now);
            // The static list is heard by dialling it.
            place.failed &= source != Source::Static;
            return false;
        }
        if self.places.len() >= PLACES_MAX {
            let spare = self
                .places
                .iter()
                .enumerate()
                .filter(|(_, place)| Some(place.address) != self.current);
            let worst =
                spare.max_by_key(|(_, place)| (place.source, place.failed, Reverse(place.heard)));
            if let Some((index, _)) = worst {
                self.places.remove(index);
            }
        }
        self.places.push(Place {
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
        self.places.is_empty()
    }

    pub fn all(&self) -> impl Iterator<Item = SocketAddr> {
        self.places.iter().map(|place| place.address)
    }

    /// Best first. Among equals the one in use stays, so that an announcement cannot draw a token away.
    pub fn in_order(&self) -> Vec<SocketAddr> {
        let mut places: Vec<&Place> = self.places.iter().collect();
        places.sort_by_key(|place| {
            (
                place.failed,
                place.source,
                Some(place.address) != self.current,
                Reverse(place.heard),
            )
        });
        let mut ordered = Vec::new();
        for place in places {
            if !ordered.contains(&place.address) {
                ordered.push(place.address);
            }
        }
        ordered
    }

    pub fn answered(&mut self, address: SocketAddr) {
        let now = Instant::now();
        self.current = Some(address);
        for place in self
            .places
            .iter_mut()
            .filter(|place| place.address == address)
        {
            (place.failed, place.alive) = (false, now);
            if place.source == Source::Static {
                place.heard = now;
                place.since.get_or_insert(now);
            }
        }
    }

    pub fn failed(&mut self, address: SocketAddr) {
        for place in self
            .places
            .iter_mut()
            .filter(|place| place.address == address)
        {
            (place.failed, place.since) = (true, None);
        }
    }

    pub fn remove(&mut self, is_meant: impl Fn(SocketAddr, Source) -> bool) {
        self.places
            .retain(|place| !is_meant(place.address, place.source));
    }

    pub fn expire(&mut self) {
        self.places
            .retain(|place| place.life.is_none_or(|life| place.alive.elapsed() < life));
    }

    pub fn source(&self) -> Option<Source> {
        self.places
            .iter()
            .filter(|place| Some(place.address) == self.current)
            .map(|place| place.source)
            .min()
    }

    /// A device that moves is heard at one address and then at another. Two devices are heard in turns.
    /// One device may well have a v4 and a v6 address, or be listed under another than it announces.
    pub fn conflict(&self) -> bool {
        let overlaps = |a: &Place, b: &Place| {
            a.heard.elapsed() < CONFLICT && b.since.is_some_and(|since| a.heard > since)
        };
        self.places.iter().any(|a| {
            self.places.iter().any(|b| {
                let is_like = a.source == b.source
                    && a.source != Source::Bonjour
                    && a.address.is_ipv4() == b.address.is_ipv4();
                is_like && a.address != b.address && overlaps(a, b) && overlaps(b, a)
            })
        })
    }
}
