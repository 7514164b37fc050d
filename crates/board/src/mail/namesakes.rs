//! Mail to a name, such as `ana`, also goes to the first conversation to read it among those that
//! are named after it, such as `ana/3f9a1c`.

use leasehold_api::names::{first_name, name_of};
use leasehold_sql::{Param, Result};

use crate::Board;
use crate::board::open_address;
use crate::store::{Kind, label};

/// The agent that a conversation is named after, under the same key.
pub(super) fn namesake_of(agent: &str) -> Option<String> {
    let name = name_of(agent);
    Some(format!(
        "{}{}",
        first_name(name)?,
        agent.strip_prefix(name)?
    ))
}

/// The one reader of all the conversations that are named after an agent. It is not the agent's
/// own, so they take no mail away from it.
fn shared_reader(namesake: &str) -> String {
    format!("/{namesake}")
}

impl Board<'_> {
    /// The oldest messages to the namesake of `me`, after the serial `read`, that nobody has read.
    pub(super) fn unread_of_namesake(
        &mut self,
        me: &str,
        read: u64,
        limit: usize,
    ) -> Result<Vec<u64>> {
        let Some(namesake) = namesake_of(me) else {
            return Ok(Vec::new());
        };
        let read = read
            .max(self.reader(&namesake)?.read)
            .max(self.reader(&shared_reader(&namesake))?.read);
        let found = self.numbers(
            "SELECT group_concat(number) FROM
                (SELECT number FROM keys WHERE key IN (?, ?) AND number > ? ORDER BY number LIMIT ?)",
            &[
                Param::Text(&label("to", &namesake)),
                Param::Text(&label("to", &open_address(name_of(&namesake)))),
                Kind::Message.number(read).into(),
                (limit as u64).into(),
            ],
        )?;
        Ok(found.into_iter().collect())
    }

    pub(super) fn acknowledge_for_namesake(&mut self, me: &str, mark: u64) -> Result<()> {
        let Some(namesake) = namesake_of(me) else {
            return Ok(());
        };
        self.change_reader(&shared_reader(&namesake), |reader| {
            reader.read = reader.read.max(mark);
        })
    }

    /// The addresses of a name that only its conversations have used, one for each key.
    pub(super) fn namesakes_called(&self, name: &str) -> Result<Vec<String>> {
        let conversations = self.team.conversations(name)?;
        let mut namesakes: Vec<String> = conversations
            .iter()
            .filter_map(|agent| namesake_of(agent))
            .collect();
        namesakes.sort();
        namesakes.dedup();
        Ok(namesakes)
    }
}
