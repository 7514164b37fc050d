//! Reads a project's stored leases, which is most of what loading it costs.

use std::collections::BTreeMap;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::resource::starts_with;
use crate::sharing::Sharing;
use crate::{Lease, Resource, SeatId, Terms};

/// Reads many stored leases, and lets those of one seat share their terms from the start.
#[derive(Debug, Default)]
pub struct LeaseReader {
    /// Each seat's latest terms, with their frame once two leases in a row have had them.
    latest: BTreeMap<SeatId, (Arc<Terms>, Option<Frame>)>,
    sharing: Sharing,
    weight: usize,
}

/// The text that all leases with the same terms are stored with. Comparing it is several times
/// faster than parsing it.
#[derive(Debug)]
struct Frame {
    before_resources: String,
    before_times: String,
    end: String,
}

impl Frame {
    /// Quotes inside a string are escaped, so no text of a user's can pass for a field.
    fn of(terms: &Arc<Terms>) -> Option<Self> {
        let blank = Lease {
            id: 0,
            fence: 0,
            resources: SmallVec::new(),
            claimed_at: 0,
            renewed_at: 0,
            terms: terms.clone(),
        };
        let json = serde_json::to_string(&blank).ok()?;
        let (_, rest) = json.split_once(r#","holder":"#)?;
        let (holder, rest) = rest.split_once(r#","resources":[]"#)?;
        let (before_times, end) = rest.split_once(r#","claimed_at":0,"renewed_at":0"#)?;
        Some(Self {
            before_resources: format!(r#","holder":{holder},"resources":"#),
            before_times: before_times.to_owned(),
            end: end.to_owned(),
        })
    }
}

impl LeaseReader {
    pub fn read(&mut self, json: &str) -> serde_json::Result<Lease> {
        let lease = match self.read_framed(json) {
            Some(lease) => lease,
            None => self.parse(json)?,
        };
        self.weight += lease.weight();
        Ok(lease)
    }

    /// An estimate of the bytes that the leases so far will take in an engine.
    pub fn weight(&self) -> usize {
        self.weight + self.sharing.weight()
    }

    /// `None` unless the text is exactly that of a lease with its seat's latest terms.
    fn read_framed(&self, json: &str) -> Option<Lease> {
        let (id, rest) = number(json, r#"{"id":"#)?;
        let (fence, rest) = number(rest, r#","fence":"#)?;
        let (seat, rest) = number(rest, r#","seat":"#)?;
        let (terms, frame) = self.latest.get(&seat)?;
        let frame = frame.as_ref()?;
        let rest = after(rest, &frame.before_resources)?;
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Vec<Resource>>();
        let mut resources: SmallVec<[Resource; 1]> = SmallVec::from_vec(values.next()?.ok()?);
        resources.shrink_to_fit();
        let rest = after(rest.get(values.byte_offset()..)?, &frame.before_times)?;
        let (claimed_at, rest) = number(rest, r#","claimed_at":"#)?;
        let (renewed_at, rest) = number(rest, r#","renewed_at":"#)?;
        after(rest, &frame.end)?.is_empty().then(|| Lease {
            id,
            fence,
            resources,
            claimed_at,
            renewed_at,
            terms: terms.clone(),
        })
    }

    fn parse(&mut self, json: &str) -> serde_json::Result<Lease> {
        let like = |seat: SeatId| self.latest.get(&seat).map(|(terms, _)| terms.clone());
        let mut lease = Lease::parse(json, like)?;
        match self.latest.get_mut(&lease.seat) {
            Some((terms, frame)) if Arc::ptr_eq(terms, &lease.terms) => {
                if frame.is_none() {
                    *frame = Frame::of(terms);
                }
            }
            _ => {
                lease.terms = self.sharing.share(&lease.terms);
                self.latest.insert(lease.seat, (lease.terms.clone(), None));
            }
        }
        Ok(lease)
    }
}

fn after<'a>(text: &'a str, start: &str) -> Option<&'a str> {
    let rest = text.get(start.len()..)?;
    starts_with(text.as_bytes(), start.as_bytes()).then_some(rest)
}

/// The number that follows `label` at the start of the text, and the rest.
fn number<'a>(text: &'a str, label: &str) -> Option<(u64, &'a str)> {
    let text = after(text, label)?;
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let (number, rest) = text.split_at_checked(digits)?;
    Some((number.parse().ok()?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(id: u64, reason: &str) -> String {
        format!(
            r#"{{"id":{id},"fence":9{id},"seat":3,"holder":{{"agent":"a,","session":"s"}},"resources":[{{"path":"A{id}]"}},{{"lock":"l"}}],"mode":"shared","reason":"{reason}","ttl_ms":5,"renewal":"activity","claimed_at":1{id},"renewed_at":2{id},"origin":"o"}}"#
        )
    }

    #[test]
    fn a_frame_reads_what_the_parser_does_and_nothing_else() {
        let reason = r#",\"claimed_at\":0,\"renewed_at\":0"#;
        let mut reader = LeaseReader::default();
        for id in 1..5 {
            let json = stored(id, reason);
            assert_eq!(reader.read_framed(&json).is_some(), id > 2);
            let parsed: Lease = serde_json::from_str(&json).unwrap();
            assert_eq!(reader.read(&json).unwrap(), parsed);
        }
        assert!(reader.read(&(stored(5, reason) + "}")).is_err());
        assert_eq!(&*reader.read(&stored(6, "other")).unwrap().reason, "other");
    }
}
