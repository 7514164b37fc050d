//! Sends the server what it lacks of this checkout, and takes what has changed of the others.

use std::time::{Duration, Instant, SystemTime};

use leasehold_api::Effect;
use leasehold_api::conflicts::{Exchange, Exchanged, Finding, Findings};
use leasehold_api::protection::Request;
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::Moment;
use super::notes::{Sent, digest_of};
use super::peers::REPEAT_AFTER;
use super::round::Round;

/// What a hook gives the server for one answer, so that it has time left to tell of worktrees.
const HOOK_PATIENCE: Duration = Duration::from_millis(1_500);
const PATIENCE: Duration = Duration::from_secs(10);

impl Round {
    /// Sends this checkout's state if the server lacks it, and takes every page of the others'.
    pub fn fetch(&mut self) {
        // The second request is also for a server that turns out to have lost the state.
        while self.exchange(self.request()) && Instant::now() < self.deadline {}
    }

    /// Sends the findings and the checkouts that are gone, if there is anything new in them.
    pub fn send_findings(&mut self) {
        let mut request = self.request();
        let findings = self.findings();
        let is_new = |sent: &Sent| sent.findings != digest_of(&findings);
        if self.is_shared() && self.notes.sent.as_ref().is_some_and(is_new) {
            request.findings = Some(findings);
        }
        if request.effect() == Effect::Write {
            self.exchange(request);
        }
    }

    /// Returns whether there is more to fetch or to send.
    fn exchange(&mut self, request: Exchange) -> bool {
        if self.is_offline || self.site.is_visited {
            return false;
        }
        let sent = self.sent_with(&request);
        let Some(reply) = self.ask(request) else {
            self.is_offline = true;
            return false;
        };
        let was_lost = !reply.has_state && sent.is_some() && reply.refused.is_none();
        self.notes.sent = sent.filter(|_| reply.has_state);
        self.refused = self.refused.take().or(reply.refused);

        let notes = &mut self.notes;
        notes.gone.clear();
        notes.known.retain(|id, _| reply.live.contains(id));
        notes.remote.retain(|id, _| reply.live.contains(id));
        for other in reply.changed {
            let id = other.checkout.clone();
            notes.known.insert(id.clone(), other.version.clone());
            // The server's word is not taken for what goes into git's arguments.
            if !self.peers.contains_key(&id) && other.state.check().is_ok() {
                notes.remote.insert(id, other);
            }
        }
        reply.more || was_lost
    }

    /// A checkout that has never had a change is of no interest to the others.
    fn is_shared(&self) -> bool {
        self.is_reported()
            && self.refused.is_none()
            && (self.notes.sent.is_some() || !self.own.files().is_empty())
    }

    fn request(&self) -> Exchange {
        let is_current = |sent: &Sent| {
            sent.state == self.own.report.version
                && sent.at.elapsed().is_ok_and(|age| age < REPEAT_AFTER)
        };
        let lacks_state = !self.notes.sent.as_ref().is_some_and(is_current);
        Exchange {
            checkout: self.own.id().to_owned(),
            state: (self.is_shared() && lacks_state).then(|| self.own.state().clone()),
            findings: None,
            gone: self.notes.gone.iter().cloned().collect(),
            known: self.notes.known.clone(),
        }
    }

    /// What the server will have, once it has taken this request.
    fn sent_with(&self, request: &Exchange) -> Option<Sent> {
        let mut sent = self.notes.sent.clone();
        if request.state.is_some() {
            sent = Some(Sent {
                state: self.own.report.version.clone(),
                findings: sent.map_or_else(|| digest_of(&Findings::default()), |it| it.findings),
                at: SystemTime::now(),
            });
        }
        if let Some((sent, findings)) = sent.as_mut().zip(request.findings.as_ref()) {
            sent.findings = digest_of(findings);
        }
        sent
    }

    fn findings(&self) -> Findings {
        let own = &self.own.state().summary;
        // The server knows nothing of a branch that no checkout has had.
        let known = (self.meetings()).filter(|(peer, _)| peer.is_base() || !peer.is_commit);
        let rows = known.map(|(peer, meeting)| {
            let other = (!peer.is_base()).then_some(&peer.report);
            Finding::new(
                own,
                other,
                &meeting.path,
                meeting.kind.name(),
                meeting.lines.clone(),
            )
        });
        let mut findings = Findings {
            rows: rows.collect(),
            is_cut: self.is_cut,
        };
        findings.fit();
        findings
    }

    /// `None` if there is no server, or it is of release 0.1. It never starts one.
    pub fn ask(&self, request: Exchange) -> Option<Exchanged> {
        let project = self.site.project.as_ref()?;
        let answer = async {
            if !project.is_up().await {
                return None;
            }
            let outcome = project.protect(Request::Branch(Box::new(request))).await;
            outcome.reply().ok()
        };
        let patience = match self.moment {
            Moment::Asked => PATIENCE,
            _ => HOOK_PATIENCE,
        };
        Handle::current().block_on(async { timeout(patience, answer).await.ok()? })
    }
}
