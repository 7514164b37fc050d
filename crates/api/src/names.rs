//! The names of agents, projects and claims.

use leasehold_core::{LeaseId, fold};

use crate::origin::{self, Origin};
use crate::text::quoted;
use crate::{Invalid, limits};

/// Names that stand for a person, the service itself or everyone.
const RESERVED: [&str; 5] = ["human", "leasehold", "tirith", "*", "all"];

/// Checks the agent name given in `field`, and trims it.
pub fn agent<'a>(field: &str, typed: &'a str) -> Result<&'a str, Invalid> {
    let name = typed.trim();
    let problem = if name.is_empty() {
        "is blank; give a name".to_owned()
    } else if name.chars().nth(limits::AGENT_CHARS).is_some() {
        format!(
            "is longer than {} characters; shorten it",
            limits::AGENT_CHARS
        )
    } else if name.contains(char::is_control) {
        "contains a control character; give a plain name".to_owned()
    } else if RESERVED
        .iter()
        .any(|reserved| name.eq_ignore_ascii_case(reserved))
    {
        "is reserved; choose another name".to_owned()
    } else {
        return Ok(name);
    };
    Err(Invalid::new(field, format!("{} {problem}", quoted(typed))))
}

/// An agent is known as `name@key-id`.
pub fn name_of(agent: &str) -> &str {
    agent.rsplit_once('@').map_or(agent, |(name, _)| name)
}

/// The name that a conversation was given: `ana` in `ana/3f9a1c`. A subagent has none.
pub fn first_name(name: &str) -> Option<&str> {
    fn before_id(name: &str) -> Option<&str> {
        let (start, id) = name.rsplit_once('/')?;
        (id.len() == 6 && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(start)
    }
    before_id(name).filter(|start| before_id(start).is_none())
}

/// The one spelling of a project's name. It addresses stored data, so this rule cannot change.
pub fn project(typed: &str) -> Result<String, Invalid> {
    let folded = fold(typed).replace('\\', "/");
    let name = folded
        .split('/')
        .map(str::trim)
        .filter(|part| !matches!(*part, "" | "."))
        .collect::<Vec<_>>()
        .join("/");
    if name.is_empty()
        || name == ".."
        || name.len() > limits::PROJECT_BYTES
        || name.contains(char::is_control)
    {
        let problem = format!(
            "{} is no project name; use 1 to {} bytes of plain text",
            quoted(typed),
            limits::PROJECT_BYTES
        );
        return Err(Invalid::new("project", problem));
    }
    Ok(name)
}

/// Whether the agent acts under one of these access keys, given by their ids.
pub fn is_under(agent: &str, keys: &[String]) -> bool {
    let key = agent.rsplit_once('@').map(|(_, key)| key);
    keys.iter().any(|id| Some(id.as_str()) == key)
}

/// Like [`project`], for a person who may give a clone's URL in place of the name.
pub fn project_or_remote(typed: &str) -> Result<String, Invalid> {
    let is_url = typed.contains("://") || typed.trim().starts_with("git@");
    match origin::parse(typed.trim()) {
        Origin::Hosted(name) if is_url => project(&name),
        _ => project(typed),
    }
}

/// A lease's id in the shape of a UUID, as Tirith's are. The first group is a checksum, so that a
/// mistyped id names no other lease and the ids of one millisecond look different.
pub fn claim_id(id: LeaseId) -> String {
    let check = short_claim_id(id);
    format!(
        "{check:08x}-{:04x}-8000-8000-{:012x}",
        id >> 48,
        id & 0xffff_ffff_ffff
    )
}

/// The first group of [`claim_id`].
pub fn short_claim_id(id: LeaseId) -> u32 {
    (id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

/// How many digits a short id has.
pub const SHORT_ID_CHARS: usize = 8;

/// A lease as a caller names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimRef {
    /// `None` is a well-formed id that was never given out.
    Whole(Option<LeaseId>),
    Short(u32),
}

impl ClaimRef {
    pub fn parse(typed: &str) -> Result<Self, Invalid> {
        match u32::from_str_radix(typed.trim(), 16) {
            Ok(short) if typed.trim().len() == SHORT_ID_CHARS => Ok(Self::Short(short)),
            _ => parse_claim_id(typed).map(Self::Whole),
        }
    }
}

/// Reads [`claim_id`], in any case and with or without hyphens. `Ok(None)` is a well-formed id
/// that was never given out.
pub fn parse_claim_id(typed: &str) -> Result<Option<LeaseId>, Invalid> {
    let digits = typed.trim().replace('-', "").to_ascii_lowercase();
    let bits = u128::from_str_radix(&digits, 16)
        .ok()
        .filter(|_| digits.len() == 32)
        .ok_or_else(|| {
            Invalid::new(
                "claim_id",
                format!(
                    "{} is no claim id; give the id from `claim` or `claims_list`, or its first 8 digits",
                    quoted(typed)
                ),
            )
        })?;
    let id = ((bits >> 80) as u64 & 0xffff) << 48 | bits as u64 & 0xffff_ffff_ffff;
    Ok((claim_id(id).replace('-', "") == digits).then_some(id))
}
