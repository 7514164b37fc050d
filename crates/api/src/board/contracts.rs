//! `contract_publish`, `contract_get` and `contract_list`.

use leasehold_core::Resource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::prose::{bullets, labelled_list, page_lines, quotation};
use super::{LeadOnly, Paging, Time, inputs, limits};
use crate::Invalid;
use crate::json::depth;
use crate::lists::{Page, PageArgs, json_bytes};
use crate::outcome::is_default;
use crate::params::Kind;
use crate::paths::Root;
use crate::text::{printable, remark};
use crate::tool::{Effect, Empty, Set, Tool};

pub const CONTRACT_KINDS: &[&str] = &["http", "function", "type", "event", "cli", "other"];

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Contract {
    pub id: String,
    pub name: String,
    pub kind: String,
    #[serde(default)]
    pub consumers: Vec<String>,
    pub current: ContractVersion,
    /// The earlier versions, oldest first.
    #[serde(default)]
    pub history: Vec<ContractVersion>,
    /// How many of its oldest versions are no longer kept.
    #[serde(default, skip_serializing_if = "is_default")]
    pub history_dropped: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ContractVersion {
    pub version: u64,
    pub shape: Value,
    #[serde(default)]
    pub notes: String,
    pub published_by: String,
    pub published_at: Time,
}

impl Contract {
    fn describe(&self) -> String {
        format!(
            "{} contract {}{}{}: {}",
            printable(&self.kind),
            printable(&self.id),
            remark(&self.name),
            labelled_list(" for", &self.consumers),
            self.current.describe()
        )
    }
}

impl ContractVersion {
    fn describe(&self) -> String {
        format!(
            "version {} by {} at {}.{}\n  Shape: {}",
            self.version,
            printable(&self.published_by),
            self.published_at,
            quotation(&self.notes),
            printable(&self.shape.to_string())
        )
    }
}

pub struct ContractPublish;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ContractPublishArgs {
    /// Such as `POST /sessions`.
    #[schemars(extend("kind" = Kind::Name))]
    pub name: String,
    /// What sort of interface it is.
    #[schemars(extend("kind" = inputs::one_of(CONTRACT_KINDS)))]
    pub kind: String,
    /// Its definition, as any JSON.
    pub shape: Value,
    /// Paths that depend on it. Leave out to keep them.
    #[schemars(extend("kind" = Kind::Paths))]
    pub consumers: Option<Vec<String>>,
    /// What changed.
    pub notes: Option<String>,
    /// `conflict` unless this is current; 0 if it must be new.
    pub expected_version: Option<i64>,
}

#[derive(Debug)]
pub struct NewContract {
    pub name: String,
    pub kind: String,
    pub shape: Value,
    pub consumers: Option<Vec<String>>,
    pub notes: String,
    pub expected_version: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PublishedContract {
    pub contract: Contract,
    /// Null if the contract is new.
    pub previous_version: Option<u64>,
    /// The notice that tells its consumers of a new version.
    pub notice_id: Option<String>,
    /// Says that nothing had to change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum ContractRefusal {
    LeadOnly(LeadOnly),
    /// The contract is not at `expected_version`.
    OtherVersion {
        current_version: u64,
        published_by: Option<String>,
    },
}

impl Tool for ContractPublish {
    const NAME: &str = "contract_publish";
    const TITLE: &str = "Publish a contract";
    const SET: Set = Set::Board;
    const EFFECT: Effect = Effect::Write;
    const DESCRIPTION: &str = "Fix the shape of an interface before others build on it; they read \
        it with `contract_get`. The same name again makes a new version and notifies its \
        consumers. Returns the `contract`.";
    const MAIN_FIELDS: &[&str] = &["contract"];

    type Args = ContractPublishArgs;
    type Input = NewContract;
    type Reply = PublishedContract;
    type Refusal = ContractRefusal;

    fn check(args: ContractPublishArgs, root: Root<'_>) -> Result<NewContract, Invalid> {
        let levels = limits::SHAPE_DEPTH;
        if depth(&args.shape) > levels {
            let problem = format!("is more than {levels} levels deep; flatten it");
            return Err(Invalid::new("shape", problem));
        }
        if json_bytes(&args.shape) > limits::TEXT_BYTES {
            return Err(inputs::too_long("shape", limits::TEXT_BYTES));
        }
        let notes = args.notes.unwrap_or_default();
        Ok(NewContract {
            name: inputs::name("name", args.name)?,
            kind: args.kind,
            shape: args.shape,
            consumers: inputs::paths(root, "consumers", args.consumers)?,
            notes: inputs::text("notes", notes, limits::REMARK_BYTES)?,
            expected_version: inputs::number(
                "expected_version",
                args.expected_version,
                u32::MAX.into(),
            )?,
        })
    }

    fn text(reply: &PublishedContract) -> Vec<String> {
        vec![format!("ok: published {}", reply.contract.describe())]
    }
}

pub struct ContractGet;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ContractGetArgs {
    /// Its name or id.
    #[schemars(extend("kind" = Kind::Name))]
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ContractReply {
    pub contract: Contract,
}

impl Tool for ContractGet {
    const NAME: &str = "contract_get";
    const TITLE: &str = "Read a contract";
    const SET: Set = Set::Board;
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "Read one contract before coding against it; `contract_list` finds \
        them. Returns the `contract` with its `current` version and `history`.";
    const MAIN_FIELDS: &[&str] = &["contract"];

    type Args = ContractGetArgs;
    type Input = ContractGetArgs;
    type Reply = ContractReply;
    type Refusal = Empty;

    fn check(args: ContractGetArgs, _: Root<'_>) -> Result<ContractGetArgs, Invalid> {
        let name = inputs::name("name", args.name)?;
        Ok(ContractGetArgs { name })
    }

    fn text(ContractReply { contract }: &ContractReply) -> Vec<String> {
        let mut lines = vec![format!("ok: {}", contract.describe())];
        lines.extend(bullets(
            "history",
            &contract.history,
            0,
            ContractVersion::describe,
        ));
        lines
    }
}

pub struct ContractList;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ContractListArgs {
    /// Only those that overlap this path.
    #[schemars(extend("kind" = Kind::Path))]
    pub path: Option<String>,
    /// Only this kind.
    #[schemars(extend("kind" = inputs::one_of(CONTRACT_KINDS)))]
    pub kind: Option<String>,
    #[serde(flatten)]
    pub page: PageArgs,
}

#[derive(Debug)]
pub struct ContractFilter {
    pub path: Option<Resource>,
    pub kind: Option<String>,
    pub page: Page,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ContractPage {
    #[serde(flatten)]
    pub paging: Paging,
    pub contracts: Vec<Contract>,
}

impl Tool for ContractList {
    const NAME: &str = "contract_list";
    const TITLE: &str = "List contracts";
    const SET: Set = Set::Board;
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "Find contracts by consumer or kind; for one by name use \
        `contract_get`. Returns `contracts`, the last published first.";
    const MAIN_FIELDS: &[&str] = &["contracts", "total"];

    type Args = ContractListArgs;
    type Input = ContractFilter;
    type Reply = ContractPage;
    type Refusal = Empty;

    fn check(args: ContractListArgs, root: Root<'_>) -> Result<ContractFilter, Invalid> {
        Ok(ContractFilter {
            path: root.read_optional("path", args.path.as_deref())?,
            kind: args.kind,
            page: args.page.check()?,
        })
    }

    fn text(page: &ContractPage) -> Vec<String> {
        page_lines(
            &page.paging,
            "contract",
            &page.contracts,
            Contract::describe,
        )
    }
}
