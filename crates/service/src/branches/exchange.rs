//! Takes a checkout's report, and answers with what it lacks of the others.

use leasehold_api::conflicts::{
    BranchRow, BranchState, Exchange, Exchanged, Findings, OtherCheckout, limits,
};
use leasehold_api::key::{self, Identity, Role};
use leasehold_api::leases::Who;
use leasehold_api::lists::json_bytes;
use leasehold_api::text::{counted, quoted};
use leasehold_api::time;
use serde::Serialize;

use super::Branches;
use super::store::{self, Checkout};
use crate::Result;
use crate::kernel::Turn;

const DIGEST_CHARS: usize = 16;

impl Branches {
    /// The request has been checked, and the key's role allows it.
    pub(super) fn exchange(
        &mut self,
        turn: &Turn<'_>,
        key: &Identity,
        mut request: Exchange,
    ) -> Result<Exchanged> {
        self.checkouts.forget(turn.sql, |id, checkout| {
            (checkout.key_id == key.id || key.role == Role::Admin)
                && request.gone.iter().any(|gone| gone == id)
        })?;
        let id = request.checkout.as_str();
        let (state, findings) = (request.state.take(), request.findings.take());
        let mut reply = Exchanged::default();
        if state.is_some() || findings.is_some() {
            if state.is_some() {
                self.make_room(turn, id)?;
            }
            reply.refused = self.refusal(turn, key, id);
            if reply.refused.is_none() {
                self.keep(turn, key, id, state, findings)?;
            }
        }
        let own = self.checkouts.live().get(id);
        reply.has_state = own.is_some_and(|own| own.key_id == key.id);
        self.add_others(turn, &request, &mut reply)?;
        Ok(reply)
    }

    fn lacks_room_for(&self, id: &str) -> bool {
        let live = self.checkouts.live();
        live.len() >= limits::CHECKOUTS && !live.contains_key(id)
    }

    fn make_room(&mut self, turn: &Turn<'_>, id: &str) -> Result<()> {
        if !self.lacks_room_for(id) {
            return Ok(());
        }
        let idlest = (self.checkouts.live().iter())
            .filter(|(_, checkout)| checkout.reported_at + limits::IDLE_MS <= turn.now)
            .min_by_key(|(_, checkout)| checkout.reported_at)
            .map(|(id, _)| id.clone());
        (self.checkouts).forget(turn.sql, |id, _| Some(id) == idlest.as_deref())
    }

    fn refusal(&self, turn: &Turn<'_>, key: &Identity, id: &str) -> Option<String> {
        if let Some(stored) = self.checkouts.live().get(id) {
            let hours = stored
                .expires_at()
                .saturating_sub(turn.now)
                .div_ceil(3_600_000);
            return (stored.key_id != key.id).then(|| {
                format!(
                    "This checkout was reported under the key {}, so other machines do not hear \
                     of its new work. Use that key, or wait {} for its report to expire.",
                    quoted(&stored.row.who.key_name),
                    counted(hours, "hour")
                )
            });
        }
        self.lacks_room_for(id).then(|| {
            format!(
                "This project has {} live checkouts, which is the limit, so other machines do not \
                 hear of this one. It gets a place once another has been silent for {}.",
                limits::CHECKOUTS,
                counted(limits::IDLE_MS / 60_000, "minute")
            )
        })
    }

    /// Writes only the parts that differ from the stored ones.
    fn keep(
        &mut self,
        turn: &Turn<'_>,
        key: &Identity,
        id: &str,
        mut state: Option<BranchState>,
        mut findings: Option<Findings>,
    ) -> Result<()> {
        let stored = self.checkouts.live().get(id);
        let mut checkout = match (&mut state, stored) {
            (Some(state), _) => {
                state.fit();
                if state.agent.is_empty() {
                    state.agent.clone_from(&key.name);
                }
                Checkout {
                    findings: stored.and_then(|stored| stored.findings.clone()),
                    ..describe(key, id, state)?
                }
            }
            (None, Some(stored)) => stored.clone(),
            // Findings mean nothing without a state. The reply asks for both.
            (None, None) => return Ok(()),
        };
        if let Some(findings) = &mut findings {
            findings.fit();
            checkout.findings = Some(digest(findings)?);
        }
        let state = state.filter(|_| stored.is_none_or(|it| it.version != checkout.version));
        let findings =
            findings.filter(|_| stored.is_none_or(|it| it.findings != checkout.findings));
        let is_recent = stored.is_some_and(|it| turn.now < it.reported_at + limits::RENEW_MS);
        if state.is_none() && findings.is_none() && is_recent {
            return Ok(());
        }
        checkout.reported_at = turn.now;
        checkout.row.reported_at = time::format(turn.now);
        self.checkouts.put(turn.sql, id, checkout)?;
        (state.iter()).try_for_each(|state| store::put_state(turn.sql, id, state))?;
        (findings.iter()).try_for_each(|findings| store::put_findings(turn.sql, id, findings))
    }

    /// Only the states that are sent are read.
    fn add_others(
        &mut self,
        turn: &Turn<'_>,
        request: &Exchange,
        reply: &mut Exchanged,
    ) -> Result<()> {
        let mut page_bytes = 0;
        let live = self.checkouts.live().iter();
        for (id, checkout) in live.filter(|(id, _)| **id != request.checkout) {
            reply.live.push(id.clone());
            if request.known.get(id) == Some(&checkout.version) {
                continue;
            }
            let is_page_full = page_bytes > 0 && page_bytes + checkout.bytes > limits::PAGE_BYTES;
            if is_page_full || self.batch_bytes >= limits::BATCH_BYTES {
                reply.more = true;
                continue;
            }
            page_bytes += checkout.bytes;
            self.batch_bytes += checkout.bytes;
            reply.changed.push(OtherCheckout {
                checkout: id.clone(),
                version: checkout.version.clone(),
                key_name: checkout.row.who.key_name.clone(),
                state: store::state(turn.sql, id)?,
            });
        }
        Ok(())
    }
}

/// The record of a state, with no time and no findings yet.
fn describe(key: &Identity, id: &str, state: &BranchState) -> Result<Checkout> {
    Ok(Checkout {
        key_id: key.id.clone(),
        reported_at: 0,
        version: digest(state)?,
        bytes: json_bytes(state),
        findings: None,
        base_branch: state.base_branch.clone(),
        row: BranchRow {
            checkout: id.to_owned(),
            agent: state.agent.clone(),
            who: Who::new(&key.name, &state.origin()),
            files: state.summary.files.len(),
            truncated: state.summary.is_cut,
            reported_at: String::new(),
        },
    })
}

fn digest(value: &impl Serialize) -> Result<String> {
    let mut hash = key::hash(&serde_json::to_string(value)?);
    hash.truncate(DIGEST_CHARS);
    Ok(hash)
}
