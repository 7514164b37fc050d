//! Mail: each message is stored once, and reaches its recipient alone, in order, until it is
//! acknowledged and no longer.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Commit, Told};
use crate::coverage::Coverage;
use crate::outcome::{rows, text};
use crate::server::Case;
use crate::server::clients::{Client, Mark, Transport};
use crate::server::requests::{Action, Agent, Request, tagged};

#[derive(Debug, Default)]
struct Mailbox {
    /// The requests that sent its messages, in order.
    messages: Vec<usize>,
    /// How many of them there were before this commit.
    earlier: usize,
    /// How many have been shown.
    shown: usize,
    /// How many the server may count as read.
    offered: usize,
    /// How many it must.
    acknowledged: usize,
}

#[derive(Default)]
pub struct Mail {
    /// The id of each request's message.
    ids: BTreeMap<usize, String>,
    boxes: BTreeMap<Agent, Mailbox>,
}

impl Mail {
    /// A call that acknowledges this many of the agent's messages is on its way.
    pub fn offer(&mut self, agent: &Agent, messages: usize) {
        let mailbox = self.boxes.entry(agent.clone()).or_default();
        mailbox.offered = mailbox.offered.max(messages);
    }

    pub(super) fn check(
        &mut self,
        commit: &Commit<'_>,
        clients: &mut [Client],
        coverage: &mut Coverage<Case>,
    ) {
        for mailbox in self.boxes.values_mut() {
            mailbox.earlier = mailbox.messages.len();
        }
        if commit.before.at == 0 {
            self.check_all_kept(&commit.after.messages);
        }
        for message in &commit.after.messages {
            self.post(commit, message);
        }
        for told in commit.told {
            let request = &commit.requests[told.request];
            if let Action::Send { .. } = request.action {
                let is_stored = self.ids.contains_key(&request.number);
                assert_eq!(told.result.is_ok(), is_stored, "durable: {request:?}");
            }
            let messages = self.check_inbox(request, told, coverage);
            if let Some(number) = told.mark.filter(|_| told.is_heard) {
                let marks = &mut clients[request.client].marks;
                marks.insert(request.agent.clone(), Mark { number, messages });
            }
        }
        // A caller that acknowledges nothing counts as told once its result is written.
        for request in commit.present.iter().filter(|_| commit.is_unseen) {
            if clients[request.client].transport == Transport::Tools {
                let mailbox = self.boxes.entry(request.agent.clone()).or_default();
                mailbox.offered = mailbox.messages.len();
            }
        }
        for request in commit
            .waiting
            .iter()
            .filter(|request| request.zone().is_none())
        {
            let has_mail = |mailbox: &Mailbox| mailbox.messages.len() > mailbox.offered;
            assert!(
                !self.boxes.get(&request.agent).is_some_and(has_mail),
                "served: mail did not wake {request:?}"
            );
        }
    }

    fn post(&mut self, commit: &Commit<'_>, message: &Value) {
        // Leasehold's own messages have no tag.
        let Some(number) = tagged(&message["text"]) else {
            return;
        };
        if let Some(id) = self.ids.get(&number) {
            return assert_eq!(message["id"], *id, "once: {message} was sent twice");
        }
        let Some(Request {
            action: Action::Send { to },
            agent,
            ..
        }) = commit.causes().find(|request| request.number == number)
        else {
            panic!("nothing explains {message}");
        };
        assert!(
            agent.is_shown_as(&text(&message["from"])),
            "apart: {message} is from {agent:?}"
        );
        self.ids.insert(number, text(&message["id"]));
        self.boxes
            .entry(to.clone())
            .or_default()
            .messages
            .push(number);
    }

    /// Returns how many of the agent's messages the result's mark acknowledges.
    fn check_inbox(
        &mut self,
        request: &Request,
        told: &Told,
        coverage: &mut Coverage<Case>,
    ) -> usize {
        let mailbox = self.boxes.entry(request.agent.clone()).or_default();

        if let Some(ack) = told.ack.filter(|_| told.is_decided) {
            mailbox.acknowledged = mailbox.acknowledged.max(ack.messages);
        }
        let field = if matches!(request.action, Action::Read) {
            "messages"
        } else {
            "inbox"
        };
        let listed = rows(told.result.get(field));
        let takes_mail =
            told.is_decided && request.zone().is_none() && told.result.get("status") != "cancelled";
        assert!(
            !(takes_mail && listed.is_empty() && mailbox.earlier > mailbox.offered),
            "durable: {request:?} was not told of {mailbox:?}"
        );
        let numbers = Vec::from_iter(listed.iter().filter_map(|row| tagged(&row["text"])));
        let Some(first) = numbers.first() else {
            return 0;
        };
        let start = mailbox.messages.iter().position(|number| number == first);
        let start = start.unwrap_or_else(|| panic!("apart: {request:?} got another's {listed:?}"));
        assert!(
            mailbox.messages[start..].starts_with(&numbers) && start <= mailbox.offered,
            "durable: {request:?} got {numbers:?} of {mailbox:?}"
        );
        assert!(
            start >= mailbox.acknowledged,
            "once: {request:?} got {numbers:?} of {mailbox:?}"
        );
        coverage.count(match start < mailbox.shown {
            true => Case::MailRepeated,
            false if told.has_waited => Case::WokenByMail,
            false => Case::MailTold,
        });
        let end = start + numbers.len();
        mailbox.shown = mailbox.shown.max(end);
        if told.ack.is_none() {
            mailbox.acknowledged = end;
            mailbox.offered = mailbox.offered.max(end);
        }
        end
    }

    fn check_all_kept(&self, messages: &[Value]) {
        for id in self.ids.values() {
            let mut kept = messages.iter();
            assert!(
                kept.any(|message| message["id"] == *id),
                "durable: message {id} is gone"
            );
        }
    }
}
