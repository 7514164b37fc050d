//! A client's connection to one project, and what it remembers of its agents there.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use leasehold_api::arguments::to_object;
use leasehold_api::catalogue::CommonArgs;
use leasehold_api::leases::{Release, ReleaseArgs};
use leasehold_api::wire::{Call, ClientFrame};
use leasehold_api::{Outcome, Tool, protection};
use leasehold_runtime::request_id;
use tokio::sync::watch;

use super::locked;
use super::tracking::Caller;
use crate::identity::Speaker;
use crate::link::Link;

pub struct Project {
    pub(super) link: Arc<Link>,
    digest: String,
    /// Whether the link has a session, to which its leases are bound.
    pub(super) is_bound: bool,
    /// For each agent, the mark of the reports that it has been shown but has not acknowledged.
    marks: Mutex<HashMap<String, u64>>,
    /// The agents that have claimed, and whose leases a clean exit releases.
    claimers: Mutex<BTreeMap<String, Option<Speaker>>>,
}

impl Project {
    pub(super) fn new(link: Link, digest: String, is_bound: bool) -> Self {
        Self {
            link: Arc::new(link),
            digest,
            is_bound,
            marks: Mutex::default(),
            claimers: Mutex::default(),
        }
    }

    /// Tells this project, server and API key from any other. It is safe as a file name.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// Whether the server can be reached without starting it.
    pub async fn is_up(&self) -> bool {
        self.link.is_up().await
    }

    pub async fn protect(&self, request: protection::Request) -> Outcome {
        self.link.protect(request).await
    }

    pub async fn release(&self, agent: &str, selection: &ReleaseArgs) -> Outcome {
        self.call_for::<Release>(agent, selection).await
    }

    /// Calls on the client's own initiative. No agent reads the result, so the call acknowledges
    /// no report.
    pub(super) async fn call_for<T: Tool>(&self, agent: &str, args: &T::Args) -> Outcome {
        let mut args = to_object(args);
        args.extend(to_object(&CommonArgs {
            agent: Some(agent.to_owned()),
            request_id: Some(request_id()),
            ..CommonArgs::default()
        }));
        let call = Call {
            tool: T::NAME.to_owned(),
            args,
            ack: Some(0),
            ..Call::default()
        };
        self.call_unattended(call).await
    }

    /// Makes a call that does not wait, and whose reports nobody is shown.
    pub(super) async fn call_unattended(&self, call: Call) -> Outcome {
        let position = watch::Sender::new(None);
        let (outcome, _mark) = self.link.call(call, Duration::ZERO, &position).await;
        outcome
    }

    /// Makes an agent's call, which acknowledges the reports that its last result showed.
    pub(super) async fn call(&self, caller: Caller<'_>, mut call: Call, wait: Duration) -> Outcome {
        let Caller { agent, control, .. } = caller;
        if caller.client.is_connected() || caller.client.streams.is_some() {
            call.ack = Some(locked(&self.marks).get(agent).copied().unwrap_or(0));
        }
        let acknowledged = call.ack;
        let (outcome, mark) = self.link.call(call, wait, &control.position).await;
        if let Some(mark) = mark
            && !self.is_bound
            && acknowledged.is_some()
            && !control.cancel.is_cancelled()
        {
            // The agent's hooks and shell would show these reports again before its next call.
            // With no session to end, a goodbye only acknowledges.
            let acks = vec![(agent.to_owned(), mark)];
            Box::pin(self.link.notify(&ClientFrame::Bye { acks })).await;
        }
        let mut marks = locked(&self.marks);
        match mark {
            // The result of a cancelled call is never shown, so its reports must come again.
            Some(mark) if !control.cancel.is_cancelled() => {
                marks.insert(agent.to_owned(), mark);
            }
            None if !outcome.status().is_error() && marks.get(agent).copied() == acknowledged => {
                marks.remove(agent);
            }
            _ => {}
        }
        outcome
    }

    pub(super) fn add_claimer(&self, agent: &str, speaker: Option<Speaker>) {
        locked(&self.claimers).insert(agent.to_owned(), speaker);
    }

    pub(super) fn take_claimers(&self) -> BTreeMap<String, Option<Speaker>> {
        std::mem::take(&mut locked(&self.claimers))
    }

    pub(super) async fn close(&self) {
        let acks = locked(&self.marks).drain().collect();
        self.link.close(acks).await;
    }
}
