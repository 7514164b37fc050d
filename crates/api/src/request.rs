//! Turns checked arguments into what a call means.

use sha2::{Digest, Sha256};

use crate::arguments::Arguments;
use crate::catalogue::{AnyInput, ToolInfo};
use crate::paths::Root;
use crate::scopes::Scope;
use crate::tool::Effect;
use crate::{Invalid, Object, limits, names};

#[derive(Debug)]
pub struct Request {
    pub tool: &'static ToolInfo,
    /// Every tool that writes the caller's leases needs one.
    pub agent: Option<String>,
    pub key: Option<RequestKey>,
    /// Whether its result may carry the agent's messages.
    pub inbox: bool,
    pub wait: WaitLimit,
    /// `None` if the caller named none.
    pub scope: Option<Scope>,
    /// The tool's own input.
    pub input: AnyInput,
}

/// Makes a call safe to retry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestKey {
    pub id: String,
    /// Tells a retry from another call under the same id.
    pub fingerprint: String,
}

/// How long a call may wait, from the `wait_secs` of any tool that has one.
#[derive(Clone, Debug, Default)]
pub struct WaitLimit {
    pub ms: u64,
    /// Says that the wait was cut to its limit.
    pub note: Option<String>,
}

impl Request {
    pub fn decode(tool: &'static ToolInfo, given: Object) -> Result<Self, Invalid> {
        Self::from_arguments(tool, &Arguments::read(tool, given)?)
    }

    pub fn from_arguments(tool: &'static ToolInfo, arguments: &Arguments) -> Result<Self, Invalid> {
        let agent = match arguments.text("agent") {
            Some(typed) => Some(names::agent("agent", typed)?.to_owned()),
            None if tool.effect == Effect::Write => {
                let problem =
                    "is required here, so that two callers are never taken for one; give your name";
                return Err(Invalid::new("agent", problem));
            }
            None => None,
        };
        let input = (tool.check)(arguments.fields(), Root(arguments.text("project")))?;
        let wait = WaitLimit::check(arguments.integer("wait_secs"))?;
        let key = match arguments.text("request_id") {
            Some(id) if tool.takes_request_key => Some(RequestKey::new(tool, arguments, id)?),
            _ => None,
        };
        Ok(Self {
            tool,
            agent,
            key,
            inbox: arguments.flag("inbox").unwrap_or(tool.carries_inbox),
            wait,
            scope: arguments.text("scope").and_then(|name| name.parse().ok()),
            input,
        })
    }

    /// The input, if it has this type. Several tools may share one.
    pub fn input<T: 'static>(&self) -> Option<&T> {
        self.input.downcast_ref()
    }
}

impl RequestKey {
    pub fn is_well_formed(id: &str) -> bool {
        id.len() <= limits::REQUEST_ID_BYTES && !id.contains(char::is_control)
    }

    fn new(tool: &ToolInfo, arguments: &Arguments, id: &str) -> Result<Self, Invalid> {
        if !Self::is_well_formed(id) {
            let limit = limits::REQUEST_ID_BYTES;
            let problem = format!("must be plain text of at most {limit} bytes");
            return Err(Invalid::new("request_id", problem));
        }
        let mut hash = Sha256::new_with_prefix(tool.name);
        for (name, value) in arguments.fields() {
            if name != "request_id" && name != "agent" {
                hash.update(format!(" {name}={value}"));
            }
        }
        Ok(Self {
            id: id.to_owned(),
            fingerprint: crate::key::hex(hash.finalize().iter().take(8)),
        })
    }
}

impl WaitLimit {
    fn check(secs: Option<i64>) -> Result<Self, Invalid> {
        let limit = limits::WAIT_SECS;
        let Ok(secs) = u64::try_from(secs.unwrap_or(0)) else {
            let problem = format!("must be from 0 to {limit}");
            return Err(Invalid::new("wait_secs", problem));
        };
        Ok(Self {
            ms: secs.min(limit) * 1_000,
            note: (secs > limit).then(|| format!("`wait_secs` was cut to the limit of {limit}.")),
        })
    }
}
