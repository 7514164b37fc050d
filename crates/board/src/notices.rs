//! Notices: changes that other code has to follow.

use std::collections::BTreeSet;

use leasehold_api::Invalid;
use leasehold_api::board::limits::{AUDIENCE, EXCERPT_CHARS};
use leasehold_api::board::{
    NewNotice, Notice, NoticeDigest, NoticeFilter, NoticePage, NoticeReply, Time,
};
use leasehold_api::lists::Page;
use leasehold_core::Resource;
use leasehold_sql::Result;

use crate::Board;
use crate::board::Attempt;
use crate::fields::{cut, resources, short};
use crate::readers::EVERYONE;
use crate::store::{Columns, Digest, Filter, Indexing, Kind, Record, label};

/// The label that all the notices of one contract's new versions share.
fn version_label(notice: &Notice) -> Option<String> {
    let contract = notice.contract_id.as_ref()?;
    if notice.kind != "contract" || !notice.to.as_ref()?.starts_with('v') {
        return None;
    }
    Some(label("version", contract))
}

impl Record for Notice {
    const KIND: Kind = Kind::Notice;

    fn indexing(&self) -> Indexing<'_> {
        Indexing {
            id: &self.id,
            at: self.published_at.0,
            labels: Vec::from_iter(version_label(self)),
            paths: &self.affected_paths,
            digest: Some(Digest::Notice(NoticeDigest {
                id: self.id.clone(),
                kind: self.kind.clone(),
                summary: cut(&self.summary, EXCERPT_CHARS),
                by: self.published_by.clone(),
            })),
            words: None,
        }
    }
}

impl Board<'_> {
    pub fn publish_notice(&mut self, me: &str, new: NewNotice) -> Attempt<NoticeReply> {
        let contract_id = match &new.contract {
            Some(name) => Some(self.find_contract("contract_id", name)?.id),
            None => None,
        };
        let notice = Notice {
            id: self.next_id(Kind::Notice),
            kind: new.kind,
            summary: new.summary,
            from: new.from,
            to: new.to,
            affected_paths: new.paths,
            contract_id,
            published_by: self.team.show(me),
            published_at: Time(self.now),
        };
        self.announce(me, &notice, self.prepare(&notice, None)?)?;
        Ok(NoticeReply { notice })
    }

    /// Stores a notice, and mails it to those who hold its paths.
    pub(crate) fn announce(&mut self, me: &str, notice: &Notice, columns: Columns) -> Result<()> {
        let number = self.put(columns, None)?;
        let mut holders = BTreeSet::new();
        for file in resources(&notice.affected_paths)
            .iter()
            .filter_map(Resource::without_anchor)
        {
            holders.extend(
                self.team
                    .holders(&file)
                    .iter()
                    .map(|(_, agent)| agent.to_string()),
            );
        }
        holders.remove(me);
        let others: Vec<String> = holders.into_iter().take(AUDIENCE).collect();
        for agent in &others {
            self.mark_seen(agent, &[number])?;
        }
        self.mark_seen(me, &[number])?;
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
        self.tell(others, text, notice.affected_paths.clone())?;
        Ok(())
    }

    /// If `notice` announces a contract's new version on all the paths that the last such notice
    /// had, keeps that earlier one out of briefs.
    pub(crate) fn supersede(&mut self, notice: &Notice) -> Result<()> {
        let Some(label) = version_label(notice) else {
            return Ok(());
        };
        let Some(earlier) = self.by_label::<Notice>(label)? else {
            return Ok(());
        };
        let mut earlier_paths = earlier.record.affected_paths.iter();
        if earlier_paths.all(|path| notice.affected_paths.contains(path)) {
            self.mark_seen(EVERYONE, &[earlier.number])?;
        }
        Ok(())
    }

    pub fn list_notices(&mut self, me: &str, wanted: NoticeFilter) -> Attempt<NoticePage> {
        let mut filter = Filter {
            since: wanted.since,
            ..Filter::on(wanted.path)
        };
        if !wanted.unread {
            let (paging, notices) = self.list(filter, wanted.page, |notice: Notice| notice)?;
            return self.if_whole(NoticePage { paging, notices });
        }
        if me.is_empty() {
            return Err(Invalid::new("agent", "is required with `unread`; give your name").into());
        }
        if filter.paths.is_none() && !wanted.all {
            filter.paths = Some(self.team.held_by(me));
        }
        Ok(self.unread_notices(me, filter, wanted.page)?)
    }

    /// Only the rows that are shown count as seen.
    fn unread_notices(&mut self, me: &str, filter: Filter, page: Page) -> Result<NoticePage> {
        let passing = match self.passing(Kind::Notice, filter, None)? {
            Some(passing) => passing,
            None => self.between(Kind::Notice, 0, None)?,
        };
        let mut unseen = Vec::from_iter(passing);
        self.retain_unseen(me, &mut unseen)?;
        let filter = Filter {
            among: Some(unseen.into_iter().collect()),
            ..Filter::default()
        };
        let listing = self.select(Kind::Notice, filter, page)?;
        let notices = self.rows(&listing.numbers, |notice: Notice| notice)?;
        self.mark_seen(me, listing.numbers.get(..notices.len()).unwrap_or_default())?;
        let paging = self.paging(&listing, notices.len())?;
        Ok(NoticePage { paging, notices })
    }
}
