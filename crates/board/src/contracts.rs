//! Contracts: the shapes of interfaces, by version.

use leasehold_api::board::limits::{PAST_ENTRIES, RECORD_BYTES};
use leasehold_api::board::{
    Contract, ContractDigest, ContractFilter, ContractPage, ContractRefusal, ContractReply,
    ContractVersion, NewContract, Notice, PublishedContract, Time,
};
use leasehold_sql::Result;

use crate::Board;
use crate::board::{Attempt, conflict};
use crate::fields::keep_newest;
use crate::store::{Digest, Filter, Indexing, Kind, Record, Stored, label};

/// A contract's earlier versions may take this much, which leaves room for the current one.
const HISTORY_BYTES: usize = RECORD_BYTES * 5 / 8;

impl Record for Contract {
    const KIND: Kind = Kind::Contract;

    fn indexing(&self) -> Indexing<'_> {
        Indexing {
            id: &self.id,
            at: self.current.published_at.0,
            labels: vec![label("name", &self.name), label("kind", &self.kind)],
            paths: &self.consumers,
            digest: Some(Digest::Contract(ContractDigest {
                name: self.name.clone(),
                version: self.current.version,
                kind: self.kind.clone(),
            })),
            words: None,
        }
    }
}

impl Board<'_> {
    pub fn publish_contract(&mut self, me: &str, new: NewContract) -> Attempt<PublishedContract> {
        self.require_lead(me, "publish a contract")?;
        let old = self.by_label::<Contract>(label("name", &new.name))?;
        if let Some(expected) = new.expected_version {
            check_version(expected, old.as_ref().map(|old| &old.record.current))?;
        }
        match old {
            None => self.publish_first_version(me, new),
            Some(old) if is_same(&old.record, &new) => Ok(PublishedContract {
                previous_version: Some(old.record.current.version),
                contract: old.record,
                notice_id: None,
                note: Some("It was like this already, so there is no new version.".to_owned()),
            }),
            Some(old) => self.publish_next_version(me, old, new),
        }
    }

    fn publish_first_version(&mut self, me: &str, new: NewContract) -> Attempt<PublishedContract> {
        let contract = self.first_version(me, new);
        self.put(self.prepare(&contract, None)?, None)?;
        Ok(PublishedContract {
            contract,
            previous_version: None,
            notice_id: None,
            note: None,
        })
    }

    fn first_version(&self, me: &str, new: NewContract) -> Contract {
        Contract {
            id: self.next_id(Kind::Contract),
            name: new.name,
            kind: new.kind,
            consumers: new.consumers.unwrap_or_default(),
            current: ContractVersion {
                version: 1,
                shape: new.shape,
                notes: new.notes,
                published_by: self.team.show(me),
                published_at: Time(self.now),
            },
            history: Vec::new(),
            history_dropped: 0,
        }
    }

    fn publish_next_version(
        &mut self,
        me: &str,
        old: Stored<Contract>,
        mut new: NewContract,
    ) -> Attempt<PublishedContract> {
        let replaced = Some(old.number);
        let old = old.record;
        let previous = old.current.version;
        new.consumers.get_or_insert_with(|| old.consumers.clone());
        let mut contract = Contract {
            id: old.id,
            history: old.history,
            ..self.first_version(me, new)
        };
        contract.current.version = previous.saturating_add(1);
        contract.history.push(old.current);
        let dropped = keep_newest(&mut contract.history, PAST_ENTRIES, HISTORY_BYTES);
        contract.history_dropped = old.history_dropped.saturating_add(dropped);

        // The consumers that this version drops are told of it too.
        let mut affected = old.consumers;
        affected.retain(|path| !contract.consumers.contains(path));
        affected.extend(contract.consumers.iter().cloned());
        let notice = self.version_notice(&contract, previous, affected);

        let contract_columns = self.prepare(&contract, replaced)?;
        let notice_columns = self.prepare(&notice, None)?;
        self.put(contract_columns, replaced)?;
        self.supersede(&notice)?;
        self.announce(me, &notice, notice_columns)?;
        Ok(PublishedContract {
            contract,
            previous_version: Some(previous),
            notice_id: Some(notice.id),
            note: None,
        })
    }

    fn version_notice(&self, contract: &Contract, previous: u64, affected: Vec<String>) -> Notice {
        let current = &contract.current;
        let mut summary = format!("contract {} is now v{}", contract.name, current.version);
        if !current.notes.is_empty() {
            summary += &format!(": {}", current.notes);
        }
        Notice {
            id: self.next_id(Kind::Notice),
            kind: "contract".to_owned(),
            summary,
            from: Some(format!("v{previous}")),
            to: Some(format!("v{}", current.version)),
            affected_paths: affected,
            contract_id: Some(contract.id.clone()),
            published_by: current.published_by.clone(),
            published_at: current.published_at,
        }
    }

    /// Finds a contract by the name, or the start of the id, that was given in `field`.
    pub(crate) fn find_contract(&self, field: &str, name: &str) -> Attempt<Contract> {
        match self.by_label(label("name", name))? {
            Some(found) => Ok(found.record),
            None => Ok(self.by_prefix(field, name)?.record),
        }
    }

    pub fn get_contract(&self, name: &str) -> Attempt<ContractReply> {
        let contract = self.find_contract("name", name)?;
        Ok(ContractReply { contract })
    }

    pub fn list_contracts(&self, wanted: ContractFilter) -> Result<ContractPage> {
        let mut filter = Filter::on(wanted.path);
        if let Some(kind) = &wanted.kind {
            filter.labels.push(label("kind", kind));
        }
        let (paging, contracts) = self.list(filter, wanted.page, |contract: Contract| contract)?;
        Ok(ContractPage { paging, contracts })
    }
}

/// A contract that does not exist yet is at version 0.
fn check_version(expected: u64, current: Option<&ContractVersion>) -> Attempt<()> {
    let current_version = current.map_or(0, |current| current.version);
    if current_version == expected {
        return Ok(());
    }
    let message = format!(
        "Nothing was published: the contract is at version {current_version}, not {expected}. \
         Read it with `contract_get`, and publish again."
    );
    let details = ContractRefusal::OtherVersion {
        current_version,
        published_by: current.map(|current| current.published_by.clone()),
    };
    Err(conflict(message, &details).into())
}

fn is_same(old: &Contract, new: &NewContract) -> bool {
    old.kind == new.kind
        && old.current.shape == new.shape
        && old.current.notes == new.notes
        && new
            .consumers
            .as_ref()
            .is_none_or(|consumers| *consumers == old.consumers)
}
