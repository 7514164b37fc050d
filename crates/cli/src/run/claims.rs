//! Takes, renews and gives up a run's lease on paths, locks and members of pools.

use std::time::Duration;

use leasehold_api::catalogue::CommonArgs;
use leasehold_api::leases::{Claim, ClaimArgs, Granted, News, Renew, Renewed};
use leasehold_api::scopes::Scope;
use leasehold_api::{Empty, Outcome, Status, text};
use leasehold_client::checkout::{Checkouts, PoolKind};
use leasehold_client::server::unavailable;
use leasehold_client::settings::{self, Settings};
use leasehold_client::{AgentName, Client};
use leasehold_protect::tracker;
use tokio_util::sync::CancellationToken;

use super::borrow::{self, Outer};
use super::lease::Variables;
use crate::call::{control, quietly_in};
use crate::wait::Wait;

pub struct Claims {
    client: Client,
    /// With its pools spelt out.
    args: ClaimArgs,
    pub scope: Scope,
    /// The variables that its pools name, each with whether it is for slots.
    named: Vec<(String, bool)>,
    /// Acts as whoever started the run.
    caller: Client,
    borrowed: Vec<Outer>,
}

impl Claims {
    pub fn new(
        settings: &Settings,
        [name, caller]: [String; 2],
        args: &ClaimArgs,
        scope: Option<Scope>,
    ) -> Result<Self, Outcome> {
        let checkout = Checkouts::new(settings).select(None)?;
        let pools = &checkout.policy.pools;
        let named = pools.named(args.pool.as_deref().unwrap_or_default())?;
        let named = named.into_iter().filter_map(|(_, pool)| {
            Some((
                pool.variable.clone()?,
                matches!(pool.kind, PoolKind::Slots(_)),
            ))
        });
        let named = named.collect();
        let (args, scope) = pools.spell_out(args, scope)?;
        Ok(Self {
            client: Client::connected(settings.clone(), AgentName::MadeUp(name), tracker()),
            caller: Client::brief(settings.clone(), caller, tracker()),
            args,
            scope,
            named,
            borrowed: Vec::new(),
        })
    }

    pub fn has_borrowed(&self) -> bool {
        !self.borrowed.is_empty()
    }

    pub async fn take(&mut self, wait: &Wait) -> Result<Variables, Outcome> {
        let mut args = self.args.clone();
        let mut ids = settings::leases_of_run();
        for id in &ids {
            self.borrow(id, true, &mut args).await?;
        }
        let common = CommonArgs::quietly_in(self.scope);
        let outcome = loop {
            let control = control(CancellationToken::new());
            let outcome = self.client.call_as::<Claim>(&args, &common, &control).await;
            if outcome.status() != Status::Conflict {
                break outcome;
            }
            let own = borrow::own_leases(&outcome, self.caller.name());
            let Some(id) = own.into_iter().find(|id| !ids.contains(id)) else {
                break wait.claim(&self.client, args.clone(), &common).await;
            };
            self.borrow(&id, false, &mut args).await?;
            ids.push(id);
        };
        let grant: Granted = outcome.reply()?;
        let id = grant
            .claim_id
            .ok_or_else(|| unavailable("the grant names no lease"))?;
        ids.push(id.clone());
        // A higher fence of its own would shut the lender out of whatever checks fences.
        let has_only_borrowed =
            grant.chosen.is_empty() && args.paths.iter().chain(&args.locks).flatten().count() == 1;
        let (id, fence) = match self.borrowed.first() {
            Some(Outer { lease, .. }) if has_only_borrowed => {
                (lease.claim_id.clone(), lease.lease.fence)
            }
            _ => (id, grant.fence),
        };
        let variables = [
            ("LEASEHOLD_CLAIM_ID", id),
            (settings::RUN_VARIABLE, ids.join(" ")),
            ("LEASEHOLD_FENCE", fence.to_string()),
        ];
        let mut variables = Vec::from(variables.map(|(name, value)| (name.to_owned(), value)));
        let lent = self
            .borrowed
            .iter()
            .find_map(|it| it.chosen_for(&self.args));
        let chosen = Some(grant.chosen).filter(|chosen| !chosen.is_empty());
        variables.extend(self.tell_chosen(&chosen.or(lent).unwrap_or_default()));
        Ok(variables)
    }

    fn tell_chosen(&self, chosen: &[String]) -> Variables {
        let members = borrow::members_wanted(&self.args).min(chosen.len());
        let (members, slots) = chosen.split_at(members);
        let first = if members.is_empty() { slots } else { members };
        let named = self.named.iter().map(|(name, is_for_slots)| {
            (name.clone(), if *is_for_slots { slots } else { members })
        });
        let all = named.chain([("LEASEHOLD_CHOSEN".to_owned(), first)]);
        all.filter(|(_, values)| !values.is_empty())
            .map(|(name, values)| (name, values.join(",")))
            .collect()
    }

    async fn borrow(
        &mut self,
        id: &str,
        is_of_run: bool,
        args: &mut ClaimArgs,
    ) -> Result<(), Outcome> {
        if let Some(outer) = Outer::find(&self.client, self.scope, id, is_of_run).await
            && outer.lend(&self.client, args)?
        {
            self.borrowed.push(outer);
        }
        Ok(())
    }

    /// Returns the least time that a borrowed claim has left. An enclosing run's lease sets no
    /// limit, since that run stops this one in time.
    async fn renew_borrowed(&self) -> Result<Duration, Outcome> {
        if self.borrowed.iter().any(|outer| !outer.is_of_run) {
            // The caller is waiting for this command, so it cannot renew its claim itself.
            let renewal = quietly_in::<Renew>(&self.caller, self.scope, &Empty {}).await;
            if renewal
                .part::<News>()
                .is_some_and(|news| !news.lost.is_empty())
            {
                eprintln!("{}", text::details(&renewal).join("\n"));
            }
        }
        let mut least = Duration::MAX;
        for outer in &self.borrowed {
            let left_secs = outer
                .check(&self.client)
                .await?
                .lease
                .expiry
                .expires_in_secs;
            if !outer.is_of_run {
                least = least.min(Duration::from_secs(left_secs));
            }
        }
        Ok(least)
    }

    /// Returns how long the lease now lasts.
    pub async fn renew(&self) -> Result<Duration, Outcome> {
        let outcome = quietly_in::<Renew>(&self.client, self.scope, &Empty {}).await;
        let expiry = outcome.reply::<Renewed>()?.expiry;
        Ok(Duration::from_secs(expiry.expires_in_secs).min(self.renew_borrowed().await?))
    }

    /// The lease ends with the client's connection.
    pub async fn close(self) {
        self.client.close().await;
    }
}
