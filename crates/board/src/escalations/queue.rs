//! The escalations that wait for a person: listing them, and answering them.

use leasehold_api::board::{
    AnsweredEscalation, EscalationFilter, EscalationPage, EscalationRow, PersonsAnswer,
};
use leasehold_api::{Outcome, Status, time};
use leasehold_sql::Result;

use super::{Escalation, LEAD};
use crate::Board;
use crate::board::{Attempt, open_address};
use crate::mail::HUMAN;
use crate::store::{Filter, Kind, Numbers, label};

/// A tag helps a person to sort the queue. It never changes where an item goes.
const TAGS: [(&str, &[&str]); 4] = [
    (
        "credentials",
        &["credential", "password", "api key", "secret", "token"],
    ),
    (
        "permissions",
        &["permission", "access denied", "sudo", "approval"],
    ),
    ("spending", &["billing", "payment", "budget", "purchase"]),
    (
        "destructive",
        &[
            "force push",
            "force-push",
            "drop table",
            "rm -rf",
            "irreversible",
        ],
    ),
];

impl Board<'_> {
    /// Every open escalation but those with the present lead. What a lead has left open falls to
    /// the person once it leads no more.
    pub(crate) fn waiting_for_person(&mut self) -> Result<Numbers> {
        if self.state.totals_of(Kind::Escalation).count == 0 {
            return Ok(Numbers::new());
        }
        self.close_lapsed()?;
        let with_lead = match self.team.lead() {
            Some(lead) => self.labelled(Kind::Escalation, &[label(LEAD, &lead)])?,
            None => Numbers::new(),
        };
        Ok(&self.open_escalations()? - &with_lead)
    }

    pub fn list_escalations(&mut self, wanted: EscalationFilter) -> Result<EscalationPage> {
        // This also closes the ones that have lapsed, so it runs with `all` too.
        let waiting = self.waiting_for_person()?;
        let mut filter = Filter::default();
        if !wanted.all {
            filter.among = Some(waiting);
        }
        let (paging, items) = self.list(filter, wanted.page, |item| self.escalation_row(item))?;
        Ok(EscalationPage {
            paging,
            items,
            lead: self.lead_name(),
        })
    }

    fn escalation_row(&self, item: Escalation) -> EscalationRow {
        EscalationRow {
            id: item.id,
            at: item.at,
            waited_secs: time::secs_between(item.at.0, self.now),
            agent: self.team.show(&item.agent),
            trigger: item.trigger,
            task: item.task,
            tag: tag_of(&item.text),
            text: item.text,
            paths: item.paths,
            route: item.route,
            outcome: item.outcome,
        }
    }

    pub fn answer_escalation(&mut self, answer: PersonsAnswer) -> Attempt<AnsweredEscalation> {
        let item = self.by_prefix::<Escalation>("id", &answer.id)?;
        if let Some(outcome) = &item.record.outcome {
            let message = format!("That item is closed already ({outcome}).");
            return Err(Outcome::failure(Status::NotFound, message).into());
        }
        let id = item.record.id.clone();
        if let Some(text) = answer.reply.clone() {
            let recipients = vec![item.record.agent.clone()];
            let mut envelope = self.envelope(&open_address(HUMAN), recipients, text, Vec::new());
            envelope.message.reply_to = Some(id.clone());
            self.post(&envelope)?;
        }
        self.close(item, "answered_by_human")?;
        Ok(AnsweredEscalation {
            answered: PersonsAnswer { id, ..answer },
        })
    }
}

fn tag_of(text: &str) -> Option<String> {
    let text = text.to_lowercase();
    let is_mentioned = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let (tag, _) = TAGS.iter().find(|(_, words)| is_mentioned(words))?;
    Some((*tag).to_owned())
}
