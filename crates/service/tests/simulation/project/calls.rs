//! What clients send: as the model reads it, and as the frames that the project gets.

use std::fmt;
use std::rc::Rc;

use leasehold_api::names::claim_id;
use leasehold_api::protection::{Names, Origin};
use leasehold_api::wire::{self, ClientFrame};
use leasehold_service::{Input, Line};
use serde_json::{Value, json};

use crate::names::{Resource, Resources};
use crate::project::universe::{Agent, Party};

#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub resources: Resources,
    pub shared: bool,
    pub reason: &'static str,
    pub ttl_secs: Option<u64>,
    /// Made with `claim_files`, so activity does not renew it.
    pub fixed: bool,
    pub wait_secs: u64,
    pub keep_place: bool,
    pub hook: Option<Hook>,
    /// How many it wants of which members or slots.
    pub pool: Option<(usize, Vec<Resource>)>,
}

/// The edit hook that makes a claim.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hook {
    pub checkout: &'static str,
    /// It asks to keep off only its own checkout's hooks, and explicit claims.
    pub confined: bool,
}

pub const CHECKOUTS: [&str; 3] = ["main", "tax", "cart"];

impl Claim {
    pub fn count(&self) -> usize {
        self.pool.as_ref().map_or(0, |(count, _)| *count)
    }

    pub fn members(&self) -> &[Resource] {
        self.pool.as_ref().map_or(&[], |(_, members)| members)
    }

    /// All that it could be granted.
    pub fn wanted(&self) -> Resources {
        self.resources
            .iter()
            .chain(self.members())
            .copied()
            .collect()
    }

    /// The checkout that its lease is confined to. A pattern or a lock never is.
    pub fn zone(&self) -> Option<&'static str> {
        let only_paths = self.resources.iter().all(|one| one.is_path());
        let hook = self.hook.filter(|hook| hook.confined && only_paths)?;
        Some(hook.checkout)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Claim(Claim),
    Release(Resources),
    ReleaseFiles(Resources),
    ReleaseAll,
    Renew,
    Transfer { lease: u64, to: Agent },
    Break { lease: u64 },
    Check { lease: u64, fence: u64 },
    Status,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub agent: Agent,
    pub key: Option<String>,
    pub action: Action,
    /// Picks one of several ways to type the same paths.
    pub spelling: u64,
}

/// One copy of a request, on one line.
pub struct Call {
    pub line: Line,
    pub id: u64,
    pub ack: Option<u64>,
    pub request: Rc<Request>,
}

#[derive(Clone, Debug)]
pub enum Arrival {
    Open(Line),
    Close(Line),
    Cut(Line),
    Call(Rc<Call>),
    Cancel(Line, Agent, String),
    Here(Line),
    Bye(Line, Vec<(String, u64)>),
    Alarm,
}

pub fn session_of(line: &Line) -> Option<String> {
    line.session
        .as_ref()
        .map(|session| format!("{}/{session}", line.key.id))
}

impl Call {
    pub fn party(&self) -> Party {
        Party {
            agent: self.request.agent,
            session: session_of(&self.line),
        }
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Request { key, action, .. } = &*self.request;
        write!(
            f,
            "{} on {} by {:?}, key {key:?}, ack {:?}: {action:?}",
            self.id,
            self.line.id,
            self.party(),
            self.ack
        )
    }
}

impl Action {
    pub fn hook(&self) -> Option<Hook> {
        match self {
            Self::Claim(claim) => claim.hook,
            _ => None,
        }
    }
}

impl Request {
    fn tool_and_args(&self) -> (&'static str, Value) {
        let spell = |name: &str| match self.spelling {
            0 => name.to_uppercase(),
            1 => format!("./{}", name.replace('/', "\\")),
            _ => name.to_owned(),
        };
        let paths = |all: &Resources| {
            Vec::from_iter(
                all.iter()
                    .filter(|one| !one.is_lock())
                    .map(|one| spell(one.name())),
            )
        };
        let locks = |all: &Resources| {
            Vec::from_iter(all.iter().filter(|one| one.is_lock()).map(|one| one.name()))
        };
        match &self.action {
            Action::Claim(Claim {
                resources,
                reason,
                ttl_secs,
                fixed: true,
                ..
            }) => (
                "claim_files",
                json!({"files": paths(resources), "note": reason, "ttl_minutes": ttl_secs.map(|secs| secs / 60)}),
            ),
            Action::Claim(claim) => {
                let mut args = json!({
                    "paths": paths(&claim.resources), "locks": locks(&claim.resources),
                    "mode": if claim.shared { "shared" } else { "exclusive" }, "reason": claim.reason,
                    "ttl_secs": claim.ttl_secs, "wait_secs": claim.wait_secs, "keep_place": claim.keep_place,
                });
                match claim.members() {
                    [] => return ("claim", args),
                    slots @ [Resource::Slot(_), ..] => {
                        (args["locks"], args["slots"]) =
                            (json!([slots[0].name()]), slots.len().into());
                    }
                    members => args["any_of"] = members.iter().map(|one| one.name()).collect(),
                }
                args["count"] = claim.count().into();
                ("claim", args)
            }
            Action::Release(resources) => (
                "release",
                json!({"paths": paths(resources), "locks": locks(resources)}),
            ),
            Action::ReleaseFiles(resources) => {
                ("release_files", json!({"files": paths(resources)}))
            }
            Action::ReleaseAll => ("release", json!({})),
            Action::Renew => ("renew", json!({})),
            Action::Transfer { lease, to } => (
                "claim_transfer",
                json!({"claim_id": claim_id(*lease), "to": format!("{}@{}", to.name, to.key)}),
            ),
            Action::Break { lease } => (
                "claim_break",
                json!({"claim_id": claim_id(*lease), "reason": "stuck"}),
            ),
            Action::Check { lease, fence } => (
                "claim_check",
                json!({"claim_id": claim_id(*lease), "fence": fence}),
            ),
            Action::Status => ("status", json!({})),
        }
    }
}

impl Arrival {
    pub fn input(&self) -> Input {
        let frame = |line: &Line, frame| Input::Frame {
            line: line.clone(),
            frame,
        };
        match self {
            Self::Open(line) => Input::Open {
                line: line.clone(),
                watch_after: None,
            },
            Self::Close(line) => Input::Close { line: line.clone() },
            Self::Cut(line) => Input::Cut { line: line.clone() },
            Self::Alarm => Input::Alarm,
            Self::Here(line) => frame(line, ClientFrame::Here {}),
            Self::Bye(line, acks) => frame(line, ClientFrame::Bye { acks: acks.clone() }),
            Self::Cancel(line, agent, key) => frame(
                line,
                ClientFrame::Cancel {
                    agent: agent.name.to_owned(),
                    request_id: key.clone(),
                },
            ),
            Self::Call(call) => {
                let (tool, Value::Object(mut args)) = call.request.tool_and_args() else {
                    unreachable!()
                };
                args.insert("agent".into(), call.request.agent.name.into());
                args.insert("request_id".into(), call.request.key.clone().into());
                let origin = call.request.action.hook().map(|hook| Origin {
                    checkout: hook.checkout.to_owned(),
                    hook: Some(Names::default()),
                    confined: hook.confined,
                    ..Origin::default()
                });
                frame(
                    &call.line,
                    ClientFrame::Call(wire::Call {
                        id: call.id,
                        tool: tool.into(),
                        args,
                        ack: call.ack,
                        origin: origin.map(Box::new),
                    }),
                )
            }
        }
    }
}
