//! Decisions: choices that stay as they were recorded.

use leasehold_api::board::{
    Decision, DecisionDigest, DecisionFilter, DecisionPage, DecisionReply, NewDecision, Time,
};
use leasehold_sql::Result;

use crate::Board;
use crate::board::Attempt;
use crate::notes::permalink_label;
use crate::store::{Digest, Filter, Indexing, Kind, Numbers, Record};

/// Bytes of a query that SQLite scans for. Its search is quadratic, so the rest is checked here.
const SCANNED_BYTES: usize = 16;

impl Record for Decision {
    const KIND: Kind = Kind::Decision;

    fn indexing(&self) -> Indexing<'_> {
        Indexing {
            id: &self.id,
            at: self.recorded_at.0,
            labels: vec![permalink_label(&self.permalink)],
            paths: &self.affects_paths,
            digest: Some(Digest::Decision(DecisionDigest {
                id: self.id.clone(),
                title: self.title.clone(),
            })),
            words: Some([
                self.title.clone(),
                self.rationale.clone(),
                self.decision.clone(),
            ]),
        }
    }
}

impl Board<'_> {
    pub fn record_decision(&mut self, me: &str, new: NewDecision) -> Attempt<DecisionReply> {
        self.require_lead(me, "record a decision")?;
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
        self.put(self.prepare(&decision, None)?, None)?;
        Ok(DecisionReply { decision })
    }

    fn decisions_containing(&self, text: &str) -> Result<Numbers> {
        // The index holds no punctuation and cannot find one or two letters inside a word, so such
        // text is found by a scan. Only the index can fold case outside ASCII.
        let is_words = text.len() > 2 && text.chars().all(|c| c.is_alphanumeric() || c == ' ');
        if is_words || !text.is_ascii() {
            return self.containing::<Decision>(text);
        }
        let bytes = self.state.totals_of(Kind::Decision).bytes as usize;
        if !self.team.work().spend(bytes.saturating_mul(2)) {
            return Ok(Numbers::new());
        }
        let [first, last] = Kind::Decision.range();
        let start = text.get(..SCANNED_BYTES).unwrap_or(text);
        let found = self.numbers(
            "SELECT group_concat(number) FROM records WHERE number BETWEEN ? AND ?
                AND instr(lower((body ->> 'title') || char(10) || (body ->> 'decision')
                    || char(10) || (body ->> 'rationale')), lower(?))",
            &[first, last, start.into()],
        )?;
        if start == text {
            return Ok(found);
        }
        let text = text.to_ascii_lowercase();
        self.with_texts::<Decision>(found, |[title, rationale, decision]| {
            let all = format!("{title}\n{decision}\n{rationale}");
            all.to_ascii_lowercase().contains(&text)
        })
    }

    pub fn list_decisions(&self, wanted: DecisionFilter) -> Result<DecisionPage> {
        let mut filter = Filter::on(wanted.path);
        if let Some(query) = &wanted.query {
            filter.among = Some(self.decisions_containing(query.trim())?);
        }
        let (paging, decisions) = self.list(filter, wanted.page, |decision: Decision| decision)?;
        Ok(DecisionPage { paging, decisions })
    }
}
