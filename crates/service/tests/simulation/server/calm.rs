//! The end of a seed, with no more faults: everything must come to an end, and the tenant's counts
//! must be exact.

use serde_json::json;

use super::requests::Action;
use super::world::World;
use crate::limits::{AGE_IN_LENGTHS, REPORT_MS, TTL_SECS_DEFAULT};
use crate::names::Resource;
use crate::outcome::rows;

/// Any wait, job or minute of the rate limit is over after this long.
const QUIET_MS: u64 = 300_000;
const CALLS_PER_MINUTE: usize = 2;

fn claim_for_a_minute(zone: Option<&'static str>) -> Action {
    Action::Claim {
        resources: [Resource::shown("README.md", false)].into(),
        shared: false,
        ttl_secs: 60,
        zone,
    }
}

impl World<'_> {
    pub fn calm(&mut self) {
        self.log(format_args!("the calm begins"));
        self.mix.end_faults();
        self.settle();
        self.notice_dead_wires();
        self.pass_time(QUIET_MS);
        for place in 0..self.places.len() {
            let waiting = self.waiting(place).next();
            assert!(waiting.is_none(), "finite: {waiting:?} has no answer");
        }
        for client in 0..self.clients.len() {
            self.clients[client].key = self.live_key(self.clients[client].key);
        }
        self.pass_time(AGE_IN_LENGTHS * TTL_SECS_DEFAULT * 1_000);
        self.look_at_everything();
        self.probe_the_meter();
        self.probe_a_revocation();
    }

    fn call(&mut self, place: usize, name: &str, action: Action, wait_secs: u64) -> usize {
        let client = self.client_of(place, name);
        self.ask(client, self.agent(client, name), action, wait_secs)
    }

    fn is_ok(&self, request: usize) -> bool {
        let outcome = self.requests[request].outcome.as_ref();
        outcome.is_some_and(|outcome| outcome.get("status") == "ok")
    }

    /// Nothing is held any more, and no message has gone missing.
    fn look_at_everything(&mut self) {
        for place in 0..self.places.len() {
            let is_fleet = self.places[place].project.is_empty();
            // The next look then lists every message.
            self.places[place].ledger.stored.at = 0;
            let look = self.call(
                place,
                "ops",
                if is_fleet {
                    Action::Devices
                } else {
                    Action::Read
                },
                0,
            );
            self.settle();
            assert!(
                self.is_ok(look),
                "{:?} failed in the calm",
                self.requests[look]
            );
            let stored = &self.places[place].ledger.stored;
            assert!(
                stored.leases.is_empty() && stored.holds.is_empty(),
                "finite: {stored:?} is still held"
            );
        }
    }

    /// A key ends while its claim waits, and only an alarm wakes the object after that.
    fn probe_a_revocation(&mut self) {
        // A hook waits, since mail does not wake that.
        let claims = [("dee", None, 0), ("cy", Some("main"), 120)];
        let [held, waiting] = claims.map(|(name, zone, wait_secs)| {
            let request = self.call(1, name, claim_for_a_minute(zone), wait_secs);
            self.settle();
            request
        });
        assert!(
            self.is_ok(held) && self.waiting(1).count() == 1,
            "nothing waits"
        );
        self.end_key(1, "blue");
        self.pass_time(QUIET_MS);
        assert!(
            !self.is_ok(waiting),
            "apart: a key was granted a lease after its end"
        );
    }

    /// The calls that a tenant has been billed for, and those that it was refused.
    fn usage(&self, tenant: usize) -> [u64; 2] {
        let usage = self.operate(tenant, "GET", "/v1/usage", json!({}));
        ["calls", "refused"].map(|field| {
            let days = rows(&usage["days"]).iter();
            days.map(|day| day[field].as_u64().unwrap()).sum()
        })
    }

    /// One tenant goes over a low limit, while its reports fail, and the other is not touched.
    fn probe_the_meter(&mut self) {
        for (tenant, limit) in [(0, CALLS_PER_MINUTE), (1, 0)] {
            self.operate(
                tenant,
                "PATCH",
                "/v1/tenant",
                json!({"calls_per_minute": limit}),
            );
            self.tenants[tenant].has_rate_limit = limit > 0;
        }
        // The probe starts with a minute, and so stays within it.
        self.pass_time(QUIET_MS - self.now() % 60_000);
        let before = [0, 1].map(|tenant| self.usage(tenant));
        let billed: u64 = before.as_flattened().iter().sum();
        let frames: u64 = self.tenants.iter().map(|tenant| tenant.frames).sum();
        assert!(
            billed <= frames + self.cloud.unconfirmed_calls.get(),
            "{billed} calls were counted, of {frames}"
        );

        let calls = 2 * CALLS_PER_MINUTE;
        for at in 0..calls {
            // A key that has just been checked needs nothing more of its tenant.
            self.cloud.is_link_down.set(at > 0);
            let requests = [0, 1].map(|place| self.call(place, "dee", claim_for_a_minute(None), 0));
            self.settle();
            let served = requests.map(|request| self.is_ok(request));
            assert_eq!(
                served,
                [at < CALLS_PER_MINUTE, true],
                "which tenant's call {at} is served"
            );
        }
        self.pass_time(REPORT_MS + 1_000);
        let release = self.call(0, "dee", Action::Release([].into()), 0);
        self.settle();
        assert!(
            self.is_ok(release),
            "a release was refused over the rate limit"
        );

        self.cloud.is_link_down.set(false);
        self.pass_time(QUIET_MS);
        let (served, refused) = (CALLS_PER_MINUTE + 1, calls - CALLS_PER_MINUTE);
        for (tenant, counts) in [(0, [served, refused]), (1, [calls, 0])] {
            let after = self.usage(tenant);
            let counted = [0, 1].map(|at| (after[at] - before[tenant][at]) as usize);
            assert_eq!(
                counted, counts,
                "the calls that tenant {tenant} was served and refused"
            );
        }
    }
}
