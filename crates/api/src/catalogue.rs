//! Every tool, in a form that code can use without knowing the tool's types.

use std::any::Any;
use std::str::FromStr;
use std::sync::{LazyLock, OnceLock};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::params::{self, Kind, Param, object_schema};
use crate::paths::Root;
use crate::scopes::Scope;
use crate::text::quoted;
use crate::tool::{Effect, Set, Tool};
use crate::{Invalid, Object, board, conflicts, devices, leases, numbers, schema};

/// What an MCP client is told first. Some clients load nothing else until a tool is needed.
pub const INSTRUCTIONS: &str = concat!(
    include_str!("instructions/block.txt"),
    include_str!("instructions/always.txt")
)
.trim_ascii_end();

/// The same under `branches = "inform"`. Only a shim knows that setting, and a remote agent has no
/// hooks, so the server never sends these.
pub const INSTRUCTIONS_TO_INFORM: &str = concat!(
    include_str!("instructions/inform.txt"),
    include_str!("instructions/always.txt")
)
.trim_ascii_end();

static TOOLS: LazyLock<Vec<ToolInfo>> = LazyLock::new(|| {
    let features = [
        leases::tools(),
        devices::tools(),
        board::tools(),
        conflicts::tools(),
        numbers::tools(),
    ];
    features.into_iter().flatten().collect()
});

/// The arguments that every tool takes.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct CommonArgs {
    /// Your name; the same on every call. Each subagent needs its own.
    #[schemars(extend("kind" = Kind::Name))]
    pub agent: Option<String>,
    /// Absolute path of the checkout. Default: the working directory.
    pub project: Option<String>,
    /// A key for safe retries: the same call with the same key returns the first outcome.
    #[schemars(extend("unlisted" = true))]
    pub request_id: Option<String>,
    /// `false` leaves your messages for a later call: this result goes to no model.
    #[schemars(extend("unlisted" = true))]
    pub inbox: Option<bool>,
    /// Whose locks: `machine` spans its repositories, `tenant` all. Default `project`.
    #[schemars(extend("unlisted" = true))]
    pub scope: Option<Scope>,
}

impl CommonArgs {
    /// For a call in a wider scope, which has no mail.
    pub fn quietly_in(scope: Scope) -> Self {
        Self {
            inbox: Some(false),
            scope: Some(scope),
            ..Self::default()
        }
    }
}

pub static COMMON_PARAMS: LazyLock<Vec<Param>> = LazyLock::new(params::of::<CommonArgs>);

/// Some tool's [`Tool::Input`].
pub type AnyInput = Box<dyn Any + Send + Sync>;

/// A [`Tool`] with its types erased. That trait explains the fields.
#[derive(Debug)]
pub struct ToolInfo {
    pub name: &'static str,
    pub title: &'static str,
    pub set: Set,
    pub effect: Effect,
    pub description: &'static str,
    pub takes_request_key: bool,
    pub carries_inbox: bool,
    pub tends_leases: bool,
    pub is_health_check: bool,
    pub is_scoped: bool,
    pub is_for_fleet: bool,
    pub main_fields: &'static [&'static str],
    destructive: bool,
    idempotent: bool,
    /// Derived on first use, so that a call pays only for its own tool.
    own_params: OnceLock<Vec<Param>>,
    output_schema: OnceLock<Value>,
    derive_params: fn() -> Vec<Param>,
    derive_results: fn() -> [Value; 2],
    /// Adds the types of the reply and the refusal to a generator, and refers to them.
    pub result_schemas: fn(&mut SchemaGenerator) -> [Schema; 2],
    pub(crate) check: fn(&Object, Root<'_>) -> Result<AnyInput, Invalid>,
    /// Gives `None` if the result is not the tool's reply.
    pub(crate) text: fn(&Object) -> Option<Vec<String>>,
}

pub fn tools() -> impl Iterator<Item = &'static ToolInfo> {
    TOOLS.iter()
}

pub fn find(name: &str) -> Result<&'static ToolInfo, Invalid> {
    if let Some(tool) = tools().find(|tool| tool.name == name) {
        return Ok(tool);
    }
    let start: String = name.chars().take(64).collect();
    let likeness = |known: &str| strsim::jaro_winkler(known, &start);
    let mut nearest: Vec<&str> = tools().map(|tool| tool.name).collect();
    nearest.sort_by(|a, b| likeness(b).total_cmp(&likeness(a)));
    nearest.truncate(5);
    let problem = format!(
        "{} is not a tool of Leasehold {}; the nearest are: {}",
        quoted(name),
        crate::VERSION,
        nearest.join(", ")
    );
    Err(Invalid::new("tool", problem))
}

impl ToolInfo {
    pub fn of<T: Tool>() -> Self {
        Self {
            name: T::NAME,
            title: T::TITLE,
            set: T::SET,
            effect: T::EFFECT,
            description: T::DESCRIPTION,
            takes_request_key: T::TAKES_REQUEST_KEY,
            carries_inbox: T::CARRIES_INBOX,
            tends_leases: T::TENDS_LEASES,
            is_health_check: T::IS_HEALTH_CHECK,
            is_scoped: T::IS_SCOPED,
            is_for_fleet: T::IS_FOR_FLEET,
            destructive: T::DESTRUCTIVE,
            idempotent: T::IDEMPOTENT,
            main_fields: T::MAIN_FIELDS,
            own_params: OnceLock::new(),
            output_schema: OnceLock::new(),
            derive_params: params::of::<T::Args>,
            derive_results: || [schema::inline::<T::Reply>(), schema::inline::<T::Refusal>()],
            result_schemas: |generator| {
                let reply = generator.subschema_for::<T::Reply>();
                [reply, generator.subschema_for::<T::Refusal>()]
            },
            check: |arguments, root| {
                let args = T::Args::deserialize(arguments)
                    .map_err(|error| Invalid::new("arguments", error.to_string()))?;
                Ok(Box::new(T::check(args, root)?))
            },
            text: |result| Some(T::text(&T::Reply::deserialize(result).ok()?)),
        }
    }

    pub fn is<T: Tool>(&self) -> bool {
        self.name == T::NAME
    }

    pub fn own_params(&self) -> &[Param] {
        self.own_params.get_or_init(self.derive_params)
    }

    pub fn params(&self) -> impl Iterator<Item = &Param> + Clone {
        let common = COMMON_PARAMS.iter();
        let common = common.filter(|param| self.is_scoped || param.name != "scope");
        self.own_params().iter().chain(common)
    }

    /// Devices belong to the tenant, so `project` means nothing to their tools. Only a claim
    /// needs a `scope`, since the other tools find a lease in any.
    pub fn listed_params(&self) -> impl Iterator<Item = &Param> {
        let is_moot = |param: &Param| self.is_for_fleet && param.name == "project";
        let is_needed = |param: &Param| self.is::<leases::Claim>() && param.name == "scope";
        self.params()
            .filter(move |param| (param.listed || is_needed(param)) && !is_moot(param))
    }

    pub(crate) fn output_schema(&self) -> &Value {
        self.output_schema.get_or_init(|| {
            let results = (self.derive_results)();
            let mut fields = Object::new();
            fields.insert("status".to_owned(), json!({"type": "string"}));
            fields.insert("message".to_owned(), json!({"type": "string"}));
            for name in self.main_fields {
                let mut all = results.iter().flat_map(schema::properties);
                let outline = match all.find(|(field, _)| field == name) {
                    // A reply may use `message` for more than the text that a refusal has there.
                    Some(_) if fields.contains_key(*name) => json!({}),
                    Some((_, field)) => schema::outline(field),
                    None => continue,
                };
                fields.insert((*name).to_owned(), outline);
            }
            json!({"type": "object", "properties": fields, "required": ["status"]})
        })
    }

    /// The tool as MCP lists it.
    pub fn listing(&self) -> Value {
        self.listing_with(self.listed_params())
    }

    pub(crate) fn listing_with<'a>(&self, params: impl Iterator<Item = &'a Param>) -> Value {
        json!({
            "name": self.name,
            "title": self.title,
            "description": self.description,
            "inputSchema": object_schema(params),
            "outputSchema": self.output_schema(),
            "annotations": {
                "readOnlyHint": self.effect == Effect::Read,
                "destructiveHint": self.destructive,
                "idempotentHint": self.idempotent,
                "openWorldHint": self.is_for_fleet,
            },
        })
    }
}

/// The sets to list, as `--tools` gives them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolSets(Vec<Set>);

impl ToolSets {
    pub fn contains(&self, set: Set) -> bool {
        self.0.contains(&set)
    }

    #[must_use]
    pub fn without(mut self, set: Set) -> Self {
        self.0.retain(|listed| *listed != set);
        self
    }

    pub fn tools(&self) -> impl Iterator<Item = &'static ToolInfo> {
        tools().filter(|tool| self.contains(tool.set))
    }
}

impl Default for ToolSets {
    fn default() -> Self {
        Self(vec![Set::Claims, Set::Files, Set::Numbers, Set::Devices])
    }
}

impl FromStr for ToolSets {
    type Err = Invalid;

    fn from_str(list: &str) -> Result<Self, Invalid> {
        let mut sets = Vec::new();
        let list = list.to_ascii_lowercase();
        for name in list.split([',', ' ']).filter(|name| !name.is_empty()) {
            match Set::ALL.into_iter().find(|set| set.name() == name) {
                Some(set) => sets.push(set),
                None if name == "all" => sets.extend(Set::ALL),
                None => {
                    let known = Set::ALL.map(Set::name).join(", ");
                    let name = quoted(name);
                    let problem = format!("{name} is not a set of tools; use {known} or all");
                    return Err(Invalid::new("tools", problem));
                }
            }
        }
        if sets.is_empty() {
            return Ok(Self::default());
        }
        Ok(Self(sets))
    }
}
