//! `[pools]` in the settings: names for a list of locks that are alike, or for a lock with slots.

use std::collections::BTreeMap;

use leasehold_api::arguments::{Arguments, to_object};
use leasehold_api::leases::{Claim, ClaimArgs};
use leasehold_api::scopes::Scope;
use leasehold_api::text::{name_list, quoted};
use leasehold_api::{Invalid, Tool, catalogue};
use leasehold_core::{Resource, limits};
use serde::Deserialize;

use super::config::{FILE, is_released_setting, word};

/// How a variable's name may end. Any name would let a repository's file choose what a command runs,
/// as `GIT_SSH_COMMAND` does.
const VARIABLE_ENDINGS: [&str; 14] = [
    "PORT",
    "SLOT",
    "ID",
    "NUMBER",
    "INDEX",
    "NAME",
    "SERIAL",
    "DEVICE",
    "DEVICES",
    "DISPLAY",
    "DB",
    "DATABASE",
    "SCHEMA",
    "NAMESPACE",
];

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Pools(BTreeMap<PoolName, Pool>);

/// In lower case, and safe in a command line.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
struct PoolName(String);

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct Pool {
    pub kind: PoolKind,
    pub scope: Scope,
    /// `run` sets it to what was chosen.
    pub variable: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PoolKind {
    Members(Vec<String>),
    /// The lock has the pool's name.
    Slots(u16),
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a table, such as { members = \"3000-3009\" } or { slots = 2 }"
)]
struct Written {
    #[serde(alias = "range")]
    members: Option<toml::Value>,
    slots: Option<toml::Value>,
    #[serde(default, deserialize_with = "word")]
    scope: Scope,
    #[serde(alias = "env")]
    variable: Option<String>,
}

impl TryFrom<String> for PoolName {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        let name = quoted(&typed);
        if !leasehold_api::key::Identity::is_plain(&typed) || typed.starts_with('-') {
            return Err(format!(
                "the pool {name} needs a name of up to 64 letters, digits, `-`, `_` and `.`"
            ));
        }
        // Release 0.1 refuses the whole file for such a key in any table.
        if is_released_setting(&typed) {
            return Err(format!(
                "{name} is a setting's name; call the pool something else"
            ));
        }
        Ok(Self(typed.to_ascii_lowercase()))
    }
}

impl TryFrom<Written> for Pool {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let kind = match (written.members, written.slots) {
            (Some(members), None) => PoolKind::Members(read_members(&members)?),
            (None, Some(slots)) => PoolKind::Slots(read_slots(&slots)?),
            _ => return Err("a pool takes either `members` or `slots`".to_owned()),
        };
        Ok(Self {
            kind,
            scope: written.scope,
            variable: written.variable.map(checked_variable).transpose()?,
        })
    }
}

fn text_of(value: &toml::Value) -> Option<String> {
    let number = || value.as_integer().map(|number| number.to_string());
    value
        .as_str()
        .map(|text| text.trim().to_owned())
        .or_else(number)
}

pub(super) fn read_slots(value: &toml::Value) -> Result<u16, String> {
    let slots = text_of(value).and_then(|text| text.parse::<u16>().ok());
    slots
        .filter(|slots| (1..=limits::MEMBERS).contains(&usize::from(*slots)))
        .ok_or_else(|| format!("`slots` must be from 1 to {}", limits::MEMBERS))
}

fn read_members(value: &toml::Value) -> Result<Vec<String>, String> {
    let members: Option<Vec<String>> = match value {
        toml::Value::Array(list) => list.iter().map(text_of).collect(),
        toml::Value::String(text) => read_range(text),
        _ => None,
    };
    let members = members.ok_or("`members` must be a list, or a range such as \"3000-3009\"")?;
    if !(1..=limits::MEMBERS).contains(&members.len()) {
        return Err(format!(
            "a pool has 1 to {} members, and a range starts with its lower end",
            limits::MEMBERS
        ));
    }
    for member in &members {
        Resource::lock(member).map_err(|error| format!("the member {} {error}", quoted(member)))?;
    }
    Ok(members)
}

/// Both ends belong to it. One member more than a pool may have stands for all the rest.
fn read_range(text: &str) -> Option<Vec<String>> {
    let (first, last) = text.split_once("..").or_else(|| text.split_once('-'))?;
    let [first, last] = [first, last].map(|end| end.trim().parse::<u64>().ok());
    let numbers = (first?..=last?).take(limits::MEMBERS + 1);
    Some(numbers.map(|number| number.to_string()).collect())
}

fn checked_variable(name: String) -> Result<String, String> {
    let is_word = name
        .bytes()
        .all(|it| it.is_ascii_alphanumeric() || it == b'_');
    let upper = name.to_ascii_uppercase();
    let is_allowed = VARIABLE_ENDINGS
        .iter()
        .any(|ending| upper.ends_with(ending))
        && !upper.starts_with("LEASEHOLD_");
    if !is_word || name.chars().next().is_none_or(|it| it.is_ascii_digit()) || !is_allowed {
        return Err(format!(
            "a pool cannot set {}; name a variable that ends in one of {}, or use LEASEHOLD_CHOSEN",
            quoted(&name),
            VARIABLE_ENDINGS.join(", ")
        ));
    }
    Ok(name)
}

impl Pools {
    pub(super) fn joined<'a>(parts: impl Iterator<Item = &'a Self>) -> Self {
        Self(parts.flat_map(|part| part.0.clone()).collect())
    }

    /// The scopes of the pools that have this member.
    pub(super) fn scopes_of_member(&self, name: &str) -> impl Iterator<Item = Scope> {
        let has_it = move |pool: &&Pool| matches!(&pool.kind, PoolKind::Members(all) if all.iter().any(|it| it.eq_ignore_ascii_case(name)));
        self.0.values().filter(has_it).map(|pool| pool.scope)
    }

    pub fn get(&self, name: &str) -> Option<&Pool> {
        self.0.get(&PoolName(name.trim().to_ascii_lowercase()))
    }

    /// The pools in a claim's `pool`, which commas separate.
    pub fn named<'a>(&'a self, list: &'a str) -> Result<Vec<(&'a str, &'a Pool)>, Invalid> {
        let names = list.split(',').map(str::trim).filter(|it| !it.is_empty());
        let find = |name: &'a str| Ok((name, self.get(name).ok_or_else(|| self.unknown(name))?));
        names.map(find).collect()
    }

    fn unknown(&self, name: &str) -> Invalid {
        let known = name_list(self.0.keys().map(|name| &name.0), 0);
        let fix = match known.as_str() {
            "" => "add it under [pools], or give its members as `any_of`".to_owned(),
            known => format!("it has {known}"),
        };
        Invalid::new(
            "pool",
            format!("{} is no pool in {FILE}; {fix}", quoted(name)),
        )
    }

    /// A claim without `pool` that takes the same, and its scope.
    pub fn spell_out(
        &self,
        args: &ClaimArgs,
        scope: Option<Scope>,
    ) -> Result<(ClaimArgs, Scope), Invalid> {
        let mut given = to_object(args);
        given.extend(scope.map(|scope| ("scope".to_owned(), scope.name().into())));
        let mut args = Arguments::read(catalogue::find(Claim::NAME)?, given)?;
        self.expand(&mut args)?;
        let scope = args.text("scope").and_then(|name| name.parse().ok());
        let args = ClaimArgs::deserialize(args.fields());
        let args = args.map_err(|error| Invalid::new("arguments", error.to_string()))?;
        Ok((args, scope.unwrap_or_default()))
    }

    /// Replaces a claim's `pool` by what the server takes.
    pub(crate) fn expand(&self, args: &mut Arguments) -> Result<(), Invalid> {
        let Some(list) = args.text("pool").map(str::to_owned) else {
            return self.refuse_pool_as_lock(args);
        };
        args.remove("pool");
        let has =
            |args: &Arguments, list| args.list(list).is_some_and(|mut it| it.next().is_some());
        let has_own_locks = has(args, "locks") || has(args, "any_of");
        let given = args.text("scope").and_then(|name| name.parse().ok());
        let mut scope = given.or(has_own_locks.then_some(Scope::Project));
        for (name, pool) in self.named(&list)? {
            if *scope.get_or_insert(pool.scope) != pool.scope {
                let problem = format!(
                    "{name} has the scope `{}`, and one claim has one scope; claim the rest apart, \
                     or give it that `scope` too",
                    pool.scope.name()
                );
                return Err(Invalid::new("pool", problem));
            }
            match &pool.kind {
                PoolKind::Members(members) if !has(args, "any_of") => {
                    args.set("any_of", members.clone());
                }
                PoolKind::Slots(slots)
                    if !has(args, "locks") && args.integer("slots").is_none() =>
                {
                    args.set("locks", vec![name]);
                    args.set("slots", *slots);
                }
                _ => {
                    let problem = format!(
                        "{name} needs a claim of its own: one claim has one list of members, and \
                         its slots divide all of its locks"
                    );
                    return Err(Invalid::new("pool", problem));
                }
            }
        }
        if let Some(scope) = scope.filter(|scope| *scope != Scope::Project) {
            args.set("scope", scope.name());
        }
        Ok(())
    }

    /// A lock of the pool's name in another scope, or of a pool of members, would keep nobody off.
    fn refuse_pool_as_lock(&self, args: &Arguments) -> Result<(), Invalid> {
        let scope = args.text("scope").and_then(|name| name.parse().ok());
        let is_other = |pool: &Pool| {
            pool.scope != scope.unwrap_or_default() || matches!(pool.kind, PoolKind::Members(_))
        };
        let mut locks = args.list("locks").into_iter().flatten();
        match locks.find(|name| self.get(name).is_some_and(is_other)) {
            Some(name) => {
                let problem = format!("{} is a pool in {FILE}; claim it as `pool`", quoted(name));
                Err(Invalid::new("locks", problem))
            }
            None => Ok(()),
        }
    }
}
