//! Notices: changes that other code has to follow.

use std::collections::BTreeSet;

use leasehold_api::board::NewNotice;
use leasehold_api::board::limits::{AUDIENCE, EXCERPT_CHARS};
use leasehold_api::request::Page;
use leasehold_api::{Invalid, Outcome};
use leasehold_core::{Resource, Text, Timestamp};
use leasehold_sql::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Clerk;
use crate::clerk::Attempt;
use crate::fields::{Time, cut, resources, short, shown};
use crate::readers::EVERYONE;
use crate::store::{Draft, Entry, Filter, Kind, Record, label};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Notice {
    pub id: String,
    pub kind: String,
    pub summary: String,
    pub from: Option<String>,
    pub to: Option<String>,
    #[serde(default)]
    pub affected_paths: Vec<String>,
    pub contract_id: Option<String>,
    pub published_by: String,
    pub published_at: Time,
}

impl Notice {
    /// The contract whose new version it announces.
    fn versioned(&self) -> Option<&str> {
        let is_version =
            self.kind == "contract" && self.to.as_ref().is_some_and(|to| to.starts_with('v'));
        self.contract_id.as_deref().filter(|_| is_version)
    }
}

impl Record for Notice {
    const KIND: Kind = Kind::Notice;

    fn entry(&self) -> Entry<'_> {
        let summary = cut(&self.summary, EXCERPT_CHARS);
        Entry {
            id: &self.id,
            at: self.published_at.0,
            labels: Vec::from_iter(self.versioned().map(|id| label("version", id))),
            paths: &self.affected_paths,
            digest: json!({"id": self.id, "kind": self.kind, "summary": summary, "by": self.published_by}),
            words: None,
        }
    }
}

impl Clerk<'_> {
    pub(crate) fn publish_notice(&mut self, me: &str, new: NewNotice) -> Attempt {
        let contract = new
            .contract
            .map(|name| self.find_contract("contract_id", &name))
            .transpose()?;
        let notice = Notice {
            id: self.next_id(Kind::Notice),
            kind: new.kind,
            summary: new.summary,
            from: new.from,
            to: new.to,
            affected_paths: new.paths,
            contract_id: contract.map(|contract| contract.id),
            published_by: self.team.show(me),
            published_at: Time(self.now),
        };
        self.announce(me, &notice, self.admit(&notice, None)?)?;
        Ok(Outcome::ok().with("notice", shown(&notice)))
    }

    /// Stores a notice, and mails it to those who hold its paths.
    pub(crate) fn announce(&mut self, me: &str, notice: &Notice, draft: Draft) -> Result<()> {
        let number = self.put(draft, None)?;
        let files: Vec<Resource> = resources(&notice.affected_paths)
            .iter()
            .filter_map(Resource::without_anchor)
            .collect();
        let holders: BTreeSet<Text> = files
            .iter()
            .flat_map(|file| self.team.holders(file))
            .map(|(_, agent)| agent)
            .collect();
        let others: Vec<String> = holders
            .iter()
            .map(Text::to_string)
            .filter(|agent| agent != me)
            .take(AUDIENCE)
            .collect();
        others
            .iter()
            .map(String::as_str)
            .chain([me])
            .try_for_each(|agent| self.mark_seen(agent, &[number]))?;
        let change = match (&notice.from, &notice.to) {
            (Some(from), Some(to)) => format!(" ({from} -> {to})"),
            (Some(from), None) => format!(" (was {from})"),
            (None, Some(to)) => format!(" (now {to})"),
            (None, None) => String::new(),
        };
        let text = format!(
            "Notice {} ({}) from {}, on paths that you hold: {}{change}",
            short(&notice.id),
            notice.kind,
            notice.published_by,
            notice.summary
        );
        self.tell(others, text, notice.affected_paths.clone())
            .map(drop)
    }

    /// Keeps the notice of a contract's version before out of briefs, if this one reaches all its paths.
    pub(crate) fn supersede(&mut self, notice: &Notice) -> Result<()> {
        let Some(contract) = notice.versioned() else {
            return Ok(());
        };
        let earlier = self.by_label::<Notice>(label("version", contract))?;
        let covered = earlier.filter(|old| {
            old.record
                .affected_paths
                .iter()
                .all(|path| notice.affected_paths.contains(path))
        });
        self.mark_seen(EVERYONE, covered.map(|old| old.number).as_slice())
    }

    pub(crate) fn list_notices(
        &self,
        path: Option<Resource>,
        since: Option<Timestamp>,
        page: Page,
    ) -> Attempt {
        Ok(self.list(
            "notices",
            Filter {
                since,
                ..Filter::on(path)
            },
            page,
            |notice: Notice| shown(&notice),
        )?)
    }

    /// Only the rows that are shown count as seen.
    pub(crate) fn unread_notices(
        &mut self,
        me: &str,
        path: Option<Resource>,
        since: Option<Timestamp>,
        all: bool,
        page: Page,
    ) -> Attempt {
        if me.is_empty() {
            return Err(Invalid::new("agent", "is required with `unread`; give your name").into());
        }
        let paths = path
            .map(|path| vec![path])
            .or_else(|| (!all).then(|| self.team.held_by(me)));
        let filter = Filter {
            paths,
            since,
            ..Filter::default()
        };
        let passing = self
            .passing(Kind::Notice, filter, None)?
            .map_or_else(|| self.between(Kind::Notice, 0, None), Ok)?;
        let mut unseen = Vec::from_iter(passing);
        self.retain_unseen(me, &mut unseen)?;
        let listing = self.select(
            Kind::Notice,
            Filter {
                among: Some(unseen.into_iter().collect()),
                ..Filter::default()
            },
            page,
        )?;
        let rows = self.rows(&listing.numbers, |notice: Notice| shown(&notice))?;
        self.mark_seen(me, listing.numbers.get(..rows.len()).unwrap_or_default())?;
        Ok(self.page("notices", &listing, rows)?)
    }
}
