//! A lease in memory, and its stored form. That form is the storage format: add fields with
//! defaults only.

use std::borrow::Cow;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use crate::records::are_apart;
use crate::{LeaseId, Mode, Party, Renewal, Resource, SeatId, Text, Timestamp};

/// Bytes of each in WebAssembly, with its entries in the engine's tables and beyond its text.
const LEASE_WEIGHT: usize = 112;
const RESOURCE_WEIGHT: usize = 48;

/// The fields of its [`Terms`] read as its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub id: LeaseId,
    pub fence: u64,
    pub resources: SmallVec<[Resource; 1]>,
    pub claimed_at: Timestamp,
    pub renewed_at: Timestamp,
    pub(crate) terms: Arc<Terms>,
}

/// What many leases of one seat say alike, and so keep once. Terms sort by their length first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Terms {
    pub ttl_ms: u64,
    pub seat: SeatId,
    pub mode: Mode,
    pub renewal: Renewal,
    pub reason: Text,
    /// The seat's holder when this was written. A stored [`crate::Seat`] overrides it.
    pub holder: Party,
    /// See [`crate::Claim::origin`].
    pub origin: Text,
    /// See [`crate::Claim::zone`].
    pub zone: Text,
}

impl Deref for Lease {
    type Target = Terms;

    fn deref(&self) -> &Terms {
        &self.terms
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Terms {
        Arc::make_mut(&mut self.terms)
    }
}

impl Lease {
    /// Reads the stored form. `like` gives terms of a seat, whose text the lease may share.
    pub(crate) fn parse(
        json: &str,
        like: impl FnOnce(SeatId) -> Option<Arc<Terms>>,
    ) -> serde_json::Result<Self> {
        let stored: Stored<'_> = serde_json::from_str(json)?;
        let like = like(stored.seat);
        Ok(stored.into_lease(like.as_ref()))
    }

    /// An estimate of its bytes in an engine, without its terms.
    pub(crate) fn weight(&self) -> usize {
        let resources = self.resources.iter();
        LEASE_WEIGHT
            + resources
                .map(|one| RESOURCE_WEIGHT + one.weight())
                .sum::<usize>()
    }

    /// A lease with a zone is exclusive only there, so the project as a whole sees it as shared.
    pub fn mode_in_project(&self) -> Mode {
        if self.zone.is_empty() {
            self.mode
        } else {
            Mode::Shared
        }
    }

    /// Whether it lets a claim from `zone` have `requested` too, although it has `held`. Only the
    /// very same name passes, which bounds the leases that a claim has to step over.
    pub fn is_apart(&self, held: &Resource, zone: &str, requested: &Resource) -> bool {
        are_apart(&self.zone, zone) && held.key() == requested.key()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(expecting = "struct Lease")]
struct Stored<'a> {
    id: LeaseId,
    fence: u64,
    seat: SeatId,
    #[serde(borrow)]
    holder: StoredParty<'a>,
    resources: Cow<'a, [Resource]>,
    mode: Mode,
    #[serde(borrow)]
    reason: Cow<'a, str>,
    ttl_ms: u64,
    renewal: Renewal,
    claimed_at: Timestamp,
    renewed_at: Timestamp,
    #[serde(borrow, default, skip_serializing_if = "str::is_empty")]
    origin: Cow<'a, str>,
    #[serde(borrow, default, skip_serializing_if = "str::is_empty")]
    zone: Cow<'a, str>,
}

#[derive(Serialize, Deserialize)]
#[serde(expecting = "struct Party")]
struct StoredParty<'a> {
    #[serde(borrow)]
    agent: Cow<'a, str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    session: Option<Cow<'a, str>>,
}

impl Stored<'_> {
    /// It shares what it can with `like`: all the terms, or else some of their text.
    fn into_lease(self, like: Option<&Arc<Terms>>) -> Lease {
        let text = |stored: &str, of: fn(&Terms) -> Option<&Text>| {
            let same = like.and_then(|like| of(like).filter(|text| ***text == *stored));
            same.map_or_else(|| stored.into(), Text::clone)
        };
        let session = self.holder.session.as_deref();
        let terms = Terms {
            ttl_ms: self.ttl_ms,
            seat: self.seat,
            mode: self.mode,
            renewal: self.renewal,
            reason: text(&self.reason, |like| Some(&like.reason)),
            holder: Party {
                agent: text(&self.holder.agent, |like| Some(&like.holder.agent)),
                session: session.map(|session| text(session, |like| like.holder.session.as_ref())),
            },
            origin: text(&self.origin, |like| Some(&like.origin)),
            zone: text(&self.zone, |like| Some(&like.zone)),
        };
        let mut resources = SmallVec::from_vec(self.resources.into_owned());
        resources.shrink_to_fit();
        let same = like.filter(|like| ***like == terms);
        Lease {
            id: self.id,
            fence: self.fence,
            resources,
            claimed_at: self.claimed_at,
            renewed_at: self.renewed_at,
            terms: same.map_or_else(|| Arc::new(terms), Arc::clone),
        }
    }
}

impl Serialize for Lease {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = Stored {
            id: self.id,
            fence: self.fence,
            seat: self.seat,
            holder: StoredParty {
                agent: Cow::Borrowed(&self.holder.agent),
                session: self.holder.session.as_deref().map(Cow::Borrowed),
            },
            resources: Cow::Borrowed(&self.resources),
            mode: self.mode,
            reason: Cow::Borrowed(&self.reason),
            ttl_ms: self.ttl_ms,
            renewal: self.renewal,
            claimed_at: self.claimed_at,
            renewed_at: self.renewed_at,
            origin: Cow::Borrowed(&self.origin),
            zone: Cow::Borrowed(&self.zone),
        };
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Lease {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Stored::deserialize(deserializer)?.into_lease(None))
    }
}
