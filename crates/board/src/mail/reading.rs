//! Reading mail: the inbox, acknowledgements and listings.

use leasehold_api::board::limits::{EARLIER_BROADCASTS, INBOX_ROWS, RECORDS};
use leasehold_api::board::{Inbox, Message, MessageFilter, MessagePage, Messages};
use leasehold_api::lists::Page;
use leasehold_api::names::name_of;
use leasehold_sql::{Param, Result};

use super::namesakes::namesake_of;
use super::{Envelope, FOR_ALL};
use crate::Board;
use crate::board::open_address;
use crate::store::{Filter, Kind, Numbers, label, serial};

/// Where `inbox_more` stops counting.
const UNREAD_COUNTED: usize = 100;

/// A reply that shows mail.
pub struct WithMark<T> {
    pub reply: T,
    /// Pass this to [`Board::acknowledge`] once the reply has arrived. It is 0 if the reply makes
    /// no message count as read.
    pub mark: u64,
}

fn message_of(envelope: Envelope) -> Message {
    envelope.message
}

/// The mark that acknowledges the first `shown` of these messages.
fn mark_of(numbers: &[u64], shown: usize) -> u64 {
    let last = numbers.iter().take(shown).next_back();
    last.map_or(0, |number| serial(*number))
}

fn addresses(agent: &str) -> [String; 2] {
    [agent.to_owned(), open_address(name_of(agent))]
}

impl Board<'_> {
    /// The oldest undelivered messages. Most calls know without a statement that there are none.
    fn unread(&mut self, me: &str, limit: usize) -> Result<Vec<u64>> {
        let last = self.state.totals_of(Kind::Message).last;
        if last == 0 || me.is_empty() {
            return Ok(Vec::new());
        }
        let reader = self.reader(me)?;
        if reader.is_caught_up || reader.read >= last {
            return Ok(Vec::new());
        }
        let read = reader.read;
        let after = Kind::Message.number(read);
        let [own, open] = addresses(me).map(|address| label("to", &address));
        let mut found = self.numbers(
            "SELECT group_concat(number) FROM (
                SELECT * FROM (SELECT number FROM keys WHERE key = ?1 AND number > ?5
                    ORDER BY number LIMIT ?6)
                UNION ALL SELECT * FROM (SELECT number FROM keys WHERE key = ?2 AND number > ?5
                    ORDER BY number LIMIT ?6)
                UNION ALL SELECT * FROM (SELECT number FROM keys WHERE key = ?3 AND number > ?5
                    ORDER BY number DESC LIMIT ?7)
                    AS broadcast WHERE NOT EXISTS
                        (SELECT 1 FROM keys WHERE key = ?4 AND number = broadcast.number))",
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
        found.extend(self.unread_of_namesake(me, read, limit)?);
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
        if (1..=self.state.totals_of(Kind::Message).last).contains(&mark)
            && self.reader(me)?.read < mark
        {
            self.change_reader(me, |reader| reader.read = mark)?;
            self.acknowledge_for_namesake(me, mark)?;
        }
        Ok(())
    }

    pub fn inbox(&mut self, me: &str) -> Result<WithMark<Inbox>> {
        let unread = self.unread(me, INBOX_ROWS + UNREAD_COUNTED)?;
        let inbox = self.digests(unread.get(..INBOX_ROWS).unwrap_or(&unread))?;
        Ok(WithMark {
            mark: mark_of(&unread, inbox.len()),
            reply: Inbox {
                inbox_more: unread.len().saturating_sub(inbox.len()),
                inbox,
            },
        })
    }

    /// The unread messages in full, oldest first.
    pub fn read_unread(&mut self, me: &str, limit: usize) -> Result<WithMark<Messages>> {
        let unread = self.all_unread(me)?;
        let messages = self.rows(unread.get(..limit).unwrap_or(&unread), message_of)?;
        let count = messages.len();
        let reply = Messages {
            count,
            total: None,
            messages,
            messages_more: unread.len() - count,
        };
        Ok(WithMark {
            reply,
            mark: mark_of(&unread, count),
        })
    }

    /// The latest messages sent or received, oldest first. Unread ones among them count as read,
    /// unless an older one is left out.
    pub fn read_latest(&mut self, me: &str, limit: usize) -> Result<WithMark<Messages>> {
        let filter = Filter {
            among: self.conversation(me, None)?,
            ..Filter::default()
        };
        let page = Page {
            limit,
            before: None,
        };
        let listing = self.select(Kind::Message, filter, page)?;
        let mut messages = self.rows(&listing.numbers, message_of)?;
        messages.reverse();
        let shown = listing.numbers.get(..messages.len()).unwrap_or_default();
        let unread = self.all_unread(me)?;
        let mark = match unread.first() {
            Some(oldest) if shown.contains(oldest) => mark_of(&unread, unread.len()),
            _ => 0,
        };
        let reply = Messages {
            count: messages.len(),
            total: Some(listing.total),
            messages,
            messages_more: 0,
        };
        Ok(WithMark { reply, mark })
    }

    /// If the page was asked for with `unread` and shows every unread message, it delivers them,
    /// and comes with the mark for that.
    pub fn list_messages(
        &mut self,
        me: &str,
        wanted: &MessageFilter,
    ) -> Result<(MessagePage, Option<u64>)> {
        let whose = if wanted.all { "" } else { me };
        let mut among = self.conversation(whose, wanted.with.as_deref())?;
        let mut unread = Vec::new();
        if wanted.unread {
            unread = self.all_unread(me)?;
            let is_among = |number: &u64| among.as_ref().is_none_or(|among| among.contains(number));
            among = Some(unread.iter().copied().filter(is_among).collect());
        }
        let filter = Filter {
            among,
            since: wanted.since,
            ..Filter::default()
        };
        let (paging, messages) = self.list(filter, wanted.page, message_of)?;
        let mut mark = None;
        if wanted.unread && messages.len() == unread.len() {
            mark = Some(mark_of(&unread, unread.len()));
        }
        Ok((MessagePage { paging, messages }, mark))
    }

    /// The messages between `me` and `with`. An empty `me` or no `with` stands for anyone, and the
    /// result is `None` if that lets every message pass.
    fn conversation(&self, me: &str, with: Option<&str>) -> Result<Option<Numbers>> {
        let theirs = match with {
            Some(name) => Some(self.mailbox(&self.addresses_of_name(name)?)?),
            None => None,
        };
        if me.is_empty() {
            return Ok(theirs.map(|theirs| theirs.all()));
        }
        let mut own = addresses(me).to_vec();
        own.extend(namesake_of(me).iter().flat_map(|agent| addresses(agent)));
        let mut mine = self.mailbox(&own)?;
        mine.received
            .extend(self.labelled(Kind::Message, &[FOR_ALL.to_owned()])?);
        let Some(theirs) = theirs else {
            return Ok(Some(mine.all()));
        };
        let to_them = &mine.sent & &theirs.received;
        let from_them = &mine.received & &theirs.sent;
        Ok(Some(&to_them | &from_them))
    }

    /// Every address that a typed name could stand for.
    pub(crate) fn addresses_of_name(&self, name: &str) -> Result<Vec<String>> {
        let mut addresses = Vec::from_iter(self.team.named(name)?.iter().map(ToString::to_string));
        addresses.extend(self.namesakes_called(name)?);
        addresses.extend(
            self.team
                .conversations(name)?
                .iter()
                .map(ToString::to_string),
        );
        addresses.push(open_address(name));
        Ok(addresses)
    }

    fn mailbox(&self, addresses: &[String]) -> Result<Mailbox> {
        let labels = |name: &str| -> Vec<String> {
            addresses
                .iter()
                .map(|address| label(name, address))
                .collect()
        };
        Ok(Mailbox {
            sent: self.labelled(Kind::Message, &labels("from"))?,
            received: self.labelled(Kind::Message, &[labels("to"), labels("had")].concat())?,
        })
    }
}

struct Mailbox {
    sent: Numbers,
    received: Numbers,
}

impl Mailbox {
    fn all(&self) -> Numbers {
        &self.sent | &self.received
    }
}
