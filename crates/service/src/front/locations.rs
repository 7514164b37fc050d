//! The front's memory of where each tenant wants its new objects placed.
//!
//! A hint only counts when an object is first used, so a stale or missing one does no harm.

use std::collections::BTreeMap;

use leasehold_core::Timestamp;

const KEPT_MS: u64 = 5 * 60 * 1_000;
const TENANTS_MAX: usize = 10_000;

#[derive(Debug, Default)]
pub struct Locations {
    by_tenant: BTreeMap<String, Known>,
}

#[derive(Debug)]
struct Known {
    hint: Option<String>,
    asked_at: Timestamp,
}

impl Locations {
    /// The tenant's hint or lack of one, or `None` if the tenant must be asked.
    pub fn get(&self, now: Timestamp, tenant: &str) -> Option<Option<String>> {
        let known = self.by_tenant.get(tenant)?;
        if now.abs_diff(known.asked_at) >= KEPT_MS {
            return None;
        }
        Some(known.hint.clone())
    }

    pub fn insert(&mut self, asked_at: Timestamp, tenant: &str, hint: Option<String>) {
        if self.by_tenant.len() >= TENANTS_MAX {
            self.by_tenant.clear();
        }
        self.by_tenant
            .insert(tenant.to_owned(), Known { hint, asked_at });
    }
}
