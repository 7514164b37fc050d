//! Reading mail: the inbox, acknowledgements and listings.

use leasehold_api::Outcome;
use leasehold_api::board::MessageFilter;
use leasehold_api::board::limits::{EARLIER_BROADCASTS, INBOX_ROWS, RECORDS};
use leasehold_api::names::name_of;
use leasehold_api::request::Page;
use leasehold_sql::{Param, Result};
use serde_json::Value;

use super::{Envelope, FOR_ALL};
use crate::Clerk;
use crate::clerk::open_address;
use crate::fields::shown;
use crate::store::{Filter, Kind, Numbers, label, serial};

/// Where `inbox_more` stops counting.
const UNREAD_COUNTED: usize = 100;

/// A result that shows mail.
pub struct Delivery {
    pub outcome: Outcome,
    /// Acknowledges what is shown. 0 if nothing is.
    pub mark: u64,
}

fn row(envelope: Envelope) -> Value {
    shown(&envelope.message)
}

fn mark_of(numbers: &[u64], shown: usize) -> u64 {
    numbers
        .iter()
        .take(shown)
        .next_back()
        .map_or(0, |number| serial(*number))
}

fn addresses(agent: &str) -> [String; 2] {
    [agent.to_owned(), open_address(name_of(agent))]
}

impl Clerk<'_> {
    /// The oldest undelivered messages. Most calls know without a statement that there are none.
    fn unread(&mut self, me: &str, limit: usize) -> Result<Vec<u64>> {
        let last = self.board.tally(Kind::Message).last;
        if last == 0 || me.is_empty() {
            return Ok(Vec::new());
        }
        let reader = self.reader(me)?;
        if reader.is_caught_up || reader.read >= last {
            return Ok(Vec::new());
        }
        let after = Kind::Message.number(reader.read);
        let [own, open] = addresses(me).map(|address| label("to", &address));
        let found = self.numbers(
            "SELECT group_concat(number) FROM (
                SELECT * FROM (SELECT number FROM keys WHERE key = ?1 AND number > ?5 ORDER BY number LIMIT ?6)
                UNION ALL SELECT * FROM (SELECT number FROM keys WHERE key = ?2 AND number > ?5 ORDER BY number LIMIT ?6)
                UNION ALL SELECT * FROM (SELECT number FROM keys WHERE key = ?3 AND number > ?5 ORDER BY number DESC LIMIT ?7)
                    AS broadcast WHERE NOT EXISTS (SELECT 1 FROM keys WHERE key = ?4 AND number = broadcast.number))",
            &[
                Param::Text(&own),
                Param::Text(&open),
                FOR_ALL.into(),
                Param::Text(&label("from", me)),
                after.into(),
                (limit as u64).into(),
                EARLIER_BROADCASTS.into(),
            ],
        )?;
        self.reader(me)?.is_caught_up = found.is_empty();
        Ok(found.into_iter().take(limit).collect())
    }

    pub(crate) fn all_unread(&mut self, me: &str) -> Result<Vec<u64>> {
        self.unread(me, 2 * RECORDS as usize)
    }

    pub fn has_mail(&mut self, me: &str) -> Result<bool> {
        Ok(!self.unread(me, 1)?.is_empty())
    }

    /// Counts the mail up to `mark` as delivered. A mark that was never given out is ignored.
    pub fn acknowledge(&mut self, me: &str, mark: u64) -> Result<()> {
        if (1..=self.board.tally(Kind::Message).last).contains(&mark)
            && self.reader(me)?.read < mark
        {
            self.change_reader(me, |reader| reader.read = mark)?;
        }
        Ok(())
    }

    /// Adds `inbox`, oldest first, and `inbox_more`.
    pub fn with_inbox(&mut self, result: Outcome, me: &str) -> Result<Delivery> {
        let unread = self.unread(me, INBOX_ROWS + UNREAD_COUNTED)?;
        let rows = self.digests(unread.get(..INBOX_ROWS).unwrap_or(&unread))?;
        Ok(Delivery {
            mark: mark_of(&unread, rows.len()),
            outcome: result.with_aside("inbox", unread.len(), rows),
        })
    }

    /// The unread messages in full, oldest first.
    pub fn read_unread(&mut self, me: &str, limit: usize) -> Result<Delivery> {
        let unread = self.all_unread(me)?;
        let rows = self.rows(unread.get(..limit).unwrap_or(&unread), row)?;
        let mark = mark_of(&unread, rows.len());
        let outcome =
            Outcome::ok()
                .with("count", rows.len())
                .with_list("messages", unread.len(), rows);
        Ok(Delivery { outcome, mark })
    }

    /// The latest messages sent or received, oldest first. Unread ones among them count as read,
    /// unless an older one is left out.
    pub fn read_latest(&mut self, me: &str, limit: usize) -> Result<Delivery> {
        let filter = Filter {
            among: self.conversation(me, None)?,
            ..Filter::default()
        };
        let listing = self.select(
            Kind::Message,
            filter,
            Page {
                limit,
                before: None,
            },
        )?;
        let mut rows = self.rows(&listing.numbers, row)?;
        rows.reverse();
        let listed = listing.numbers.get(..rows.len()).unwrap_or_default();
        let unread = self.all_unread(me)?;
        let mark = if unread.first().is_some_and(|first| listed.contains(first)) {
            mark_of(&unread, unread.len())
        } else {
            0
        };
        let outcome = Outcome::ok()
            .with("count", rows.len())
            .with("total", listing.total)
            .with("messages", rows);
        Ok(Delivery { outcome, mark })
    }

    /// A list of all the unread ones delivers them, and brings the mark for that.
    pub fn list_messages(
        &mut self,
        me: &str,
        filter: &MessageFilter,
    ) -> Result<(Outcome, Option<u64>)> {
        let mut among =
            self.conversation(if filter.all { "" } else { me }, filter.with.as_deref())?;
        let unread = if filter.unread {
            self.all_unread(me)?
        } else {
            Vec::new()
        };
        if filter.unread {
            let is_among = |number: &u64| among.as_ref().is_none_or(|among| among.contains(number));
            among = Some(unread.iter().copied().filter(is_among).collect());
        }
        let listing = self.list(
            "messages",
            Filter {
                among,
                since: filter.since,
                ..Filter::default()
            },
            filter.page,
            row,
        )?;
        let shows_all = filter.unread && listing.get("count") == unread.len();
        Ok((listing, shows_all.then(|| mark_of(&unread, unread.len()))))
    }

    /// The messages between `me`, or anyone if that is empty, and `with`. `None` is all of them.
    fn conversation(&self, me: &str, with: Option<&str>) -> Result<Option<Numbers>> {
        let own = (!me.is_empty())
            .then(|| self.sent_and_received(&addresses(me)))
            .transpose()?;
        let other = |name: &str| {
            let mut addresses =
                Vec::from_iter(self.team.named(name)?.iter().map(ToString::to_string));
            addresses.push(open_address(name));
            self.sent_and_received(&addresses)
        };
        let broadcasts = || self.labelled(Kind::Message, &[FOR_ALL.to_owned()]);
        Ok(match (own, with.map(other).transpose()?) {
            (None, None) => None,
            (Some((sent, received)), None) => Some(&(&sent | &received) | &broadcasts()?),
            (None, Some((sent, received))) => Some(&sent | &received),
            (Some((sent, received)), Some((their_sent, their_received))) => {
                Some(&(&sent & &their_received) | &(&(&received | &broadcasts()?) & &their_sent))
            }
        })
    }

    fn sent_and_received(&self, addresses: &[String]) -> Result<(Numbers, Numbers)> {
        let labelled = |ways: &[&str]| {
            let labels = ways
                .iter()
                .flat_map(|way| addresses.iter().map(|address| label(way, address)));
            self.labelled(Kind::Message, &labels.collect::<Vec<_>>())
        };
        Ok((labelled(&["from"])?, labelled(&["to", "had"])?))
    }
}
