//! Contracts: the shapes of interfaces, by version.

use leasehold_api::board::NewContract;
use leasehold_api::board::limits::{PAST_ENTRIES, RECORD_BYTES};
use leasehold_api::request::Page;
use leasehold_api::{Outcome, Status};
use leasehold_core::Resource;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Clerk;
use crate::clerk::Attempt;
use crate::fields::{Time, is_zero, keep_newest, shown};
use crate::notices::Notice;
use crate::store::{Entry, Filter, Kind, Record, label};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Contract {
    pub id: String,
    pub name: String,
    kind: String,
    #[serde(default)]
    consumers: Vec<String>,
    pub current: Version,
    /// Oldest first.
    #[serde(default)]
    history: Vec<Version>,
    #[serde(default, skip_serializing_if = "is_zero")]
    history_dropped: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Version {
    pub version: u64,
    shape: Value,
    #[serde(default)]
    notes: String,
    published_by: String,
    published_at: Time,
}

impl Record for Contract {
    const KIND: Kind = Kind::Contract;

    fn entry(&self) -> Entry<'_> {
        Entry {
            id: &self.id,
            at: self.current.published_at.0,
            labels: vec![label("name", &self.name), label("kind", &self.kind)],
            paths: &self.consumers,
            digest: json!({"name": self.name, "version": self.current.version, "kind": self.kind}),
            words: None,
        }
    }
}

impl Clerk<'_> {
    pub(crate) fn publish_contract(&mut self, me: &str, new: NewContract) -> Attempt {
        self.gate(me, "publish a contract")?;
        let (replaced, old) = self
            .by_label::<Contract>(label("name", &new.name))?
            .map(|old| (old.number, old.record))
            .unzip();
        let previous = old.as_ref().map(|old| old.current.version);
        if let Some(expected) = new
            .expected_version
            .filter(|expected| *expected != previous.unwrap_or(0))
        {
            let current = previous.unwrap_or(0);
            let message = format!(
                "Nothing was published: the contract is at version {current}, not {expected}. Read it with `contract_get`, and publish again."
            );
            let conflict =
                Outcome::failure(Status::Conflict, message).with("current_version", current);
            return Err(conflict
                .with("published_by", old.map(|old| old.current.published_by))
                .into());
        }
        let is_same = |old: &&Contract| {
            (&old.kind, &old.current.shape, &old.current.notes)
                == (&new.kind, &new.shape, &new.notes)
                && new
                    .consumers
                    .as_ref()
                    .is_none_or(|consumers| *consumers == old.consumers)
        };
        if let Some(same) = old.as_ref().filter(is_same) {
            let result = Outcome::ok()
                .with("contract", shown(same))
                .with("previous_version", previous);
            return Ok(result.with("notice_id", Value::Null).with(
                "note",
                "It was like this already, so there is no new version.",
            ));
        }
        let current = Version {
            version: previous.unwrap_or(0).saturating_add(1),
            shape: new.shape,
            notes: new.notes,
            published_by: self.team.show(me),
            published_at: Time(self.now),
        };
        let mut affected = old
            .as_ref()
            .map(|old| old.consumers.clone())
            .unwrap_or_default();
        let consumers = new.consumers.unwrap_or_else(|| affected.clone());
        affected.retain(|path| !consumers.contains(path));
        affected.extend(consumers.iter().cloned());
        let (id, mut history, dropped) = match old {
            Some(Contract {
                id,
                mut history,
                current,
                history_dropped,
                ..
            }) => {
                history.push(current);
                (id, history, history_dropped)
            }
            None => (self.next_id(Kind::Contract), Vec::new(), 0),
        };
        let history_dropped = dropped.saturating_add(keep_newest(
            &mut history,
            PAST_ENTRIES,
            RECORD_BYTES * 5 / 8,
        ));
        let contract = Contract {
            id,
            name: new.name,
            kind: new.kind,
            consumers,
            current,
            history,
            history_dropped,
        };
        let draft = self.admit(&contract, replaced)?;
        let notice = previous.map(|previous| self.version_notice(&contract, previous, affected));
        let notice_draft = notice
            .as_ref()
            .map(|notice| self.admit(notice, None))
            .transpose()?;

        self.put(draft, replaced)?;
        if let Some((notice, draft)) = notice.as_ref().zip(notice_draft) {
            self.supersede(notice)?;
            self.announce(me, notice, draft)?;
        }
        Ok(Outcome::ok()
            .with("contract", shown(&contract))
            .with("previous_version", previous)
            .with("notice_id", notice.map(|notice| notice.id)))
    }

    fn version_notice(
        &self,
        contract: &Contract,
        previous: u64,
        affected_paths: Vec<String>,
    ) -> Notice {
        let Version {
            version,
            notes,
            published_by,
            published_at,
            ..
        } = &contract.current;
        let separator = if notes.is_empty() { "" } else { ": " };
        Notice {
            id: self.next_id(Kind::Notice),
            kind: "contract".to_owned(),
            summary: format!(
                "contract {} is now v{version}{separator}{notes}",
                contract.name
            ),
            from: Some(format!("v{previous}")),
            to: Some(format!("v{version}")),
            affected_paths,
            contract_id: Some(contract.id.clone()),
            published_by: published_by.clone(),
            published_at: *published_at,
        }
    }

    pub(crate) fn find_contract(&self, field: &str, name: &str) -> Attempt<Contract> {
        Ok(self
            .by_label(label("name", name))?
            .map_or_else(|| self.by_prefix(field, name), Ok)?
            .record)
    }

    pub(crate) fn get_contract(&self, name: &str) -> Attempt {
        Ok(Outcome::ok().with("contract", shown(&self.find_contract("name", name)?)))
    }

    pub(crate) fn list_contracts(
        &self,
        path: Option<Resource>,
        kind: Option<&str>,
        page: Page,
    ) -> Attempt {
        let filter = Filter {
            labels: Vec::from_iter(kind.map(|kind| label("kind", kind))),
            ..Filter::on(path)
        };
        Ok(self.list("contracts", filter, page, |contract: Contract| {
            shown(&contract)
        })?)
    }
}
