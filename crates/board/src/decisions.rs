//! Decisions: choices that stay as they were recorded.

use leasehold_api::Outcome;
use leasehold_api::board::NewDecision;
use leasehold_api::request::Page;
use leasehold_core::Resource;
use leasehold_sql::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Clerk;
use crate::clerk::Attempt;
use crate::fields::{Time, shown};
use crate::notes::permalink_label;
use crate::store::{Entry, Filter, Kind, Numbers, Record};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decision {
    pub id: String,
    #[serde(default)]
    pub permalink: String,
    pub title: String,
    pub decision: String,
    #[serde(default)]
    pub rationale: String,
    #[serde(default)]
    pub alternatives: Vec<String>,
    #[serde(default)]
    pub affects_paths: Vec<String>,
    pub recorded_by: String,
    pub recorded_at: Time,
}

impl Record for Decision {
    const KIND: Kind = Kind::Decision;

    fn entry(&self) -> Entry<'_> {
        Entry {
            id: &self.id,
            at: self.recorded_at.0,
            labels: vec![permalink_label(&self.permalink)],
            paths: &self.affects_paths,
            digest: json!({"id": self.id, "title": self.title}),
            words: Some([
                self.title.clone(),
                self.rationale.clone(),
                self.decision.clone(),
            ]),
        }
    }
}

impl Clerk<'_> {
    pub(crate) fn record_decision(&mut self, me: &str, new: NewDecision) -> Attempt {
        self.gate(me, "record a decision")?;
        let id = self.next_id(Kind::Decision);
        let decision = Decision {
            permalink: self.free_permalink(Kind::Decision, &new.title, &id)?,
            id,
            title: new.title,
            decision: new.decision,
            rationale: new.rationale,
            alternatives: new.alternatives,
            affects_paths: new.paths,
            recorded_by: self.team.show(me),
            recorded_at: Time(self.now),
        };
        self.put(self.admit(&decision, None)?, None)?;
        Ok(Outcome::ok().with("decision", shown(&decision)))
    }

    fn decisions_containing(&self, text: &str) -> Result<Numbers> {
        // The index holds no signs, and finds no scrap of a word. Outside ASCII, only it can fold case.
        if !text.is_ascii()
            || text.len() > 2 && text.chars().all(|c| c.is_alphanumeric() || c == ' ')
        {
            return self.containing(Kind::Decision, text);
        }
        let [first, last] = Kind::Decision.range();
        self.numbers(
            "SELECT group_concat(number) FROM records WHERE number BETWEEN ? AND ? AND instr(lower(
                (body ->> 'title') || char(10) || (body ->> 'decision') || char(10) || (body ->> 'rationale')), lower(?))",
            &[first, last, text.into()],
        )
    }

    pub(crate) fn list_decisions(
        &self,
        path: Option<Resource>,
        query: Option<&str>,
        page: Page,
    ) -> Attempt {
        let among = query
            .map(|text| self.decisions_containing(text.trim()))
            .transpose()?;
        Ok(self.list(
            "decisions",
            Filter {
                among,
                ..Filter::on(path)
            },
            page,
            |decision: Decision| shown(&decision),
        )?)
    }
}
