//! What happens to leases: grants, renewals, releases, transfers, breaks and expiry.

use leasehold_api::Status;

use super::{Lease, Model, Verdict};
use crate::limits::TTL_SECS_DEFAULT;
use crate::names::{Resource, Resources, wholes};
use crate::project::Case;
use crate::project::calls::Claim;
use crate::project::universe::{Agent, Party};

/// Whether the lease keeps off everyone whom the claim would.
fn is_strong_enough(lease: &Lease, claim: &Claim) -> bool {
    (claim.shared || !lease.shared) && (lease.zone.is_none() || lease.zone == claim.zone())
}

/// Whether the claim keeps off everyone whom the lease does.
fn is_replaced(lease: &Lease, claim: &Claim) -> bool {
    (lease.shared || !claim.shared) && (claim.zone().is_none() || lease.zone == claim.zone())
}

fn same_strength(lease: &Lease, claim: &Claim) -> bool {
    (lease.shared, lease.zone) == (claim.shared, claim.zone())
}

fn same_terms(lease: &Lease, claim: &Claim) -> bool {
    same_strength(lease, claim)
        && lease.fixed == claim.fixed
        && claim
            .hook
            .is_none_or(|hook| Some(hook.checkout) == lease.hook_in)
        && claim
            .ttl_secs
            .is_none_or(|secs| secs * 1_000 == lease.ttl_ms)
        && (claim.reason.is_empty() || claim.reason == lease.reason)
}

impl Model {
    pub(super) fn lease(&self, id: u64) -> Option<&Lease> {
        self.leases.iter().find(|lease| lease.id == id)
    }

    fn lease_mut(&mut self, id: u64) -> &mut Lease {
        self.leases.iter_mut().find(|lease| lease.id == id).unwrap()
    }

    fn own(&self, party: &Party, matches: impl Fn(&Lease) -> bool) -> Vec<u64> {
        let own = self
            .leases
            .iter()
            .filter(|lease| self.owns(party, &lease.holder) && matches(lease));
        own.map(|lease| lease.id).collect()
    }

    fn next_fence(&mut self) -> u64 {
        self.last_fence = (self.last_fence + 1).max(self.now * 1_000);
        self.last_fence
    }

    pub(super) fn touch(&mut self, party: &Party, at: u64) {
        for id in self.own(party, |_| true) {
            let lease = self.lease_mut(id);
            lease.seen_at = lease.seen_at.max(at);
        }
    }

    /// A client that writes takes over the leases of its agent's departed clients.
    pub(super) fn take_over(&mut self, party: &Party) {
        self.touch(party, self.now);
        if party.session.is_some() {
            for id in self.own(party, |lease| {
                lease.holder.session.is_some() && lease.holder != *party
            }) {
                self.lease_mut(id).holder = party.clone();
                self.saw(Case::TakenOver);
            }
        }
    }

    fn restart_clock(&mut self, id: u64) {
        let now = self.now;
        let lease = self.lease_mut(id);
        lease.seen_at = lease.seen_at.max(now);
        lease.renewed_at = lease.renewed_at.max(now);
    }

    /// Also returns the leases that the grant is made of.
    pub(super) fn grant(&mut self, party: &Party, claim: &Claim) -> (Verdict, Vec<u64>) {
        let strong_enough = |lease: &Lease| is_strong_enough(lease, claim);
        let (mut fresh, mut renewed) = (Resources::new(), Resources::new());
        let (mut named, mut joined, mut upgraded) = (Vec::new(), Vec::new(), Vec::new());
        for &resource in &claim.resources {
            let exact = self.own(party, |lease| lease.resources.contains(&resource));
            let enough = self.own(party, |lease| {
                exact.contains(&lease.id) && strong_enough(lease)
            });
            let around = self.own(party, |lease| {
                exact.is_empty()
                    && strong_enough(lease)
                    && lease.resources.iter().any(|held| held.surrounds(resource))
            });
            if let Some(id) = self.choices.one_of(&enough) {
                named.push((id, resource));
                renewed.insert(resource);
            } else if let Some(id) = self.choices.one_of(&around) {
                renewed.insert(resource);
                if same_terms(self.lease_mut(id), claim) {
                    joined.push((id, resource));
                    self.saw(Case::Join);
                } else {
                    fresh.insert(resource);
                }
            } else {
                let weaker = self.own(party, |lease| {
                    exact.contains(&lease.id) && is_replaced(lease, claim)
                });
                upgraded.extend(weaker.into_iter().map(|id| (id, resource)));
                fresh.insert(resource);
            }
        }
        // The leases that each moving resource comes from.
        let mut sources: Vec<(Lease, Resource)> = Vec::new();
        for (id, resource) in upgraded {
            sources.push((self.lease_mut(id).clone(), resource));
            self.lease_mut(id).resources.remove(&resource);
            let had_zone = self.lease_mut(id).zone.is_some();
            self.saw(if had_zone {
                Case::UpgradeOutOfZone
            } else {
                Case::Upgrade
            });
        }

        let mut parts = Vec::new();
        for id in self.own(party, |_| true) {
            let of_lease = |pairs: &[(u64, _)]| {
                pairs
                    .iter()
                    .filter(|pair| pair.0 == id)
                    .map(|pair| pair.1)
                    .collect()
            };
            let (named, joined): (Resources, Resources) = (of_lease(&named), of_lease(&joined));
            if named.is_empty() && joined.is_empty() {
                continue;
            }
            let lease = self.lease_mut(id);
            if named == lease.resources {
                lease.fixed = claim.fixed;
                lease.hook_in = claim.hook.map(|hook| hook.checkout).or(lease.hook_in);
                lease.ttl_ms = claim.ttl_secs.map_or(lease.ttl_ms, |secs| secs * 1_000);
                if !claim.reason.is_empty() {
                    lease.reason = claim.reason.to_owned();
                }
            } else if same_strength(lease, claim) && !same_terms(lease, claim) {
                // New terms apply only to what the claim names.
                lease.resources.retain(|held| !named.contains(held));
                sources.extend(named.iter().map(|resource| (lease.clone(), *resource)));
                fresh.extend(named);
                self.saw(Case::Split);
                continue;
            }
            lease.resources.extend(joined);
            if party.session.is_some() {
                lease.holder = party.clone();
            }
            self.restart_clock(id);
            parts.push(id);
        }
        self.leases.retain(|lease| !lease.resources.is_empty());

        let created = (!fresh.is_empty()).then(|| self.create(party, claim, fresh, sources));
        parts.extend(created);
        let fence = parts
            .iter()
            .map(|id| self.lease(*id).unwrap().fence)
            .max()
            .unwrap();
        self.saw(if claim.shared {
            Case::SharedGrant
        } else {
            Case::Grant
        });
        self.refuse_deadlocked(Some(party.agent));
        (
            Verdict::Granted {
                created,
                fence,
                new: wholes(&(&claim.resources - &renewed)),
                renewed: wholes(&renewed),
            },
            parts,
        )
    }

    /// What moves from other leases keeps the terms that the claim leaves out.
    fn create(
        &mut self,
        party: &Party,
        claim: &Claim,
        resources: Resources,
        mut sources: Vec<(Lease, Resource)>,
    ) -> u64 {
        sources.sort_by_key(|(lease, _)| lease.id);
        let mut reasons = [claim.reason]
            .into_iter()
            .chain(sources.iter().map(|(lease, _)| lease.reason.as_str()));
        let length_of = |resource: &Resource| {
            let from = sources.iter().filter(|(_, moved)| moved == resource);
            from.map(|(lease, _)| lease.ttl_ms)
                .max()
                .unwrap_or(TTL_SECS_DEFAULT * 1_000)
        };
        let ttl_ms = claim
            .ttl_secs
            .map(|secs| secs * 1_000)
            .or(resources.iter().map(length_of).max())
            .unwrap();
        let id = self.next_fence();
        self.leases.push(Lease {
            id,
            fence: id,
            holder: party.clone(),
            resources,
            shared: claim.shared,
            reason: reasons
                .find(|reason| !reason.is_empty())
                .unwrap_or_default()
                .to_owned(),
            ttl_ms,
            fixed: claim.fixed,
            renewed_at: self.now,
            seen_at: self.now,
            hook_in: claim.hook.map(|hook| hook.checkout),
            zone: claim.zone(),
        });
        id
    }

    /// `None` releases everything.
    pub(super) fn release(
        &mut self,
        party: &Party,
        named: Option<&Resources>,
        all_or_nothing: bool,
    ) -> Verdict {
        let own = self.own(party, |_| true);
        let held: Resources = own
            .iter()
            .flat_map(|id| self.lease(*id).unwrap().resources.clone())
            .collect();
        let names = wholes(&held);
        let named = named.unwrap_or(&names);
        if all_or_nothing && !named.is_subset(&names) {
            if !named.is_disjoint(&names) {
                self.saw(Case::RefusedRelease);
            }
            return Verdict::Only(Status::NotFound);
        }
        for id in own {
            self.lease_mut(id)
                .resources
                .retain(|resource| !named.contains(&resource.whole()));
        }
        self.leases.retain(|lease| !lease.resources.is_empty());
        Verdict::Released(named & &names)
    }

    pub(super) fn renew(&mut self, party: &Party) -> Verdict {
        let own = self.own(party, |_| true);
        for id in &own {
            self.restart_clock(*id);
        }
        if own.is_empty() {
            Verdict::Only(Status::NotFound)
        } else {
            Verdict::Renewed { count: own.len() }
        }
    }

    pub(super) fn transfer(&mut self, party: &Party, id: u64, to: Agent) -> Verdict {
        let Some(lease) = self.lease(id).cloned() else {
            return Verdict::Only(Status::NotFound);
        };
        if !self.owns(party, &lease.holder) {
            self.saw(Case::Denied);
            return Verdict::Only(Status::Denied);
        }
        let recipient = Party {
            agent: to,
            session: None,
        };
        // A lease that is handed over leaves its checkout, and then keeps off everyone.
        let rivals: Vec<&Lease> = self
            .rivals(&recipient, &lease.resources, lease.shared, None)
            .filter(|rival| rival.id != id)
            .collect();
        if !rivals.is_empty() {
            let conflicts = Self::conflicts(&lease.resources, None, &rivals);
            self.saw(Case::RefusedTransfer);
            return Verdict::Refused {
                conflicts,
                ahead: 0,
                deadlock: false,
                position: None,
            };
        }
        let fence = self.next_fence();
        *self.lease_mut(id) = Lease {
            fence,
            holder: recipient,
            hook_in: None,
            zone: None,
            ..lease
        };
        self.restart_clock(id);
        self.saw(Case::Transfer);
        self.refuse_deadlocked(Some(to));
        Verdict::Lease { id, fence }
    }

    pub(super) fn break_lease(&mut self, id: u64) -> Verdict {
        let Some(lease) = self.lease(id).cloned() else {
            return Verdict::Only(Status::NotFound);
        };
        self.lapse(lease, Case::Break);
        Verdict::Only(Status::Ok)
    }

    pub(super) fn end_overdue_leases(&mut self) {
        for lease in self
            .leases
            .clone()
            .into_iter()
            .filter(|lease| lease.deadline() <= self.now)
            .collect::<Vec<_>>()
        {
            // Waiting counts as activity.
            let waits = self
                .queue
                .iter()
                .filter(|waiter| !waiter.kept && self.owns(&waiter.party, &lease.holder));
            let seen_at = waits
                .map(|waiter| waiter.until.min(self.now))
                .fold(lease.seen_at, u64::max);
            if (Lease {
                seen_at,
                ..lease.clone()
            })
            .deadline()
                > self.now
            {
                self.lease_mut(lease.id).seen_at = seen_at;
                self.saw(Case::KeptByWaiting);
            } else {
                let is_aged = !lease.fixed && seen_at + lease.ttl_ms > self.now;
                self.lapse(
                    lease,
                    if is_aged {
                        Case::AgeLimit
                    } else {
                        Case::Expiry
                    },
                );
            }
        }
    }

    fn lapse(&mut self, lease: Lease, cause: Case) {
        self.leases.retain(|other| other.id != lease.id);
        self.effects.lapsed.push(lease);
        self.saw(cause);
    }
}
