//! Turns checked arguments into what a call means.

use leasehold_core::{
    Claim, LeaseId, Mode, Renewal, Resource, Selection, Timestamp, limits as engine,
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::args::Args;
use crate::board::{self, BoardRequest};
use crate::catalogue::{BoardTool, Effect, Tool, ToolId};
use crate::devices::request::{self as devices, DeviceRequest};
use crate::outcome::quoted;
use crate::{Invalid, Object, limits, names, paths, time};

#[derive(Debug)]
pub struct Request {
    pub tool: &'static Tool,
    /// Present for every tool that writes the caller's leases.
    pub agent: Option<String>,
    pub key: Option<RequestKey>,
    /// Whether its result may carry the agent's messages.
    pub inbox: bool,
    pub action: Action,
}

/// Makes a write safe to retry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestKey {
    pub id: String,
    /// Tells a retry from another call under the same id.
    pub fingerprint: String,
}

#[derive(Debug)]
pub enum Action {
    /// The one action on files that may wait.
    Claim(ClaimRequest),
    Device(DeviceRequest),
    Board(BoardRequest),
    Immediate(Immediate),
}

#[derive(Debug)]
pub enum Immediate {
    Release(Selection),
    Renew,
    List {
        path: Option<Resource>,
        all: bool,
        page: Page,
    },
    Status {
        verbose: bool,
    },
    Check {
        lease: Option<LeaseId>,
        fence: Option<u64>,
    },
    Transfer {
        lease: Option<LeaseId>,
        to: String,
    },
    Break {
        lease: Option<LeaseId>,
        reason: String,
    },
    Log {
        path: Option<Resource>,
        owner: Option<String>,
        page: Page,
    },
}

#[derive(Debug)]
pub struct ClaimRequest {
    pub claim: Claim,
    pub wait_ms: u64,
    pub keep_place: bool,
    pub brief: bool,
    /// Says which argument was cut to its limit.
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Page {
    pub limit: usize,
    pub before: Option<Cursor>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cursor {
    Time(Timestamp),
    /// The number of the last row shown.
    Row(u64),
}

impl Cursor {
    /// `next_before` for the page after the row with this time and number.
    pub fn after_row(at: Timestamp, number: u64) -> String {
        format!("{}|{number}", time::format(at))
    }
}

impl Request {
    pub fn decode(tool: &'static Tool, given: Object) -> Result<Self, Invalid> {
        Self::from_args(tool, &Args::read(tool, given)?)
    }

    pub fn from_args(tool: &'static Tool, args: &Args) -> Result<Self, Invalid> {
        let agent = args
            .text("agent")
            .map(|name| names::agent("agent", name))
            .transpose()?
            .map(str::to_owned);
        if agent.is_none() && tool.effect == Effect::Write {
            return Err(Invalid::new(
                "agent",
                "is required here, so that two callers are never taken for one; give your name",
            ));
        }
        let action = action(tool.id, args)?;
        let key = args
            .text("request_id")
            .filter(|_| tool.takes_key())
            .map(|id| request_key(tool, args, id))
            .transpose()?;
        // Bridge's agents are told how many messages wait, and then read them.
        let inbox = args
            .flag("inbox")
            .unwrap_or(tool.id != ToolId::Board(BoardTool::UpdateStatus));
        Ok(Self {
            tool,
            agent,
            key,
            inbox,
            action,
        })
    }
}

fn request_key(tool: &Tool, args: &Args, id: &str) -> Result<RequestKey, Invalid> {
    if id.len() > limits::REQUEST_ID_BYTES || id.contains(char::is_control) {
        return Err(Invalid::new(
            "request_id",
            format!(
                "must be plain text of at most {} bytes",
                limits::REQUEST_ID_BYTES
            ),
        ));
    }
    let mut hash = Sha256::new_with_prefix(tool.name);
    for (name, value) in args
        .fields()
        .iter()
        .filter(|(name, _)| !matches!(name.as_str(), "request_id" | "agent"))
    {
        hash.update(format!(" {name}={value}"));
    }
    Ok(RequestKey {
        id: id.to_owned(),
        fingerprint: crate::key::hex(hash.finalize().iter().take(8)),
    })
}

fn action(tool: ToolId, args: &Args) -> Result<Action, Invalid> {
    let lease = || names::parse_claim_id(args.text("claim_id").unwrap_or_default());
    let path = || {
        args.text("path")
            .map(|typed| read_path(args, "path", typed))
            .transpose()
    };
    Ok(Action::Immediate(match tool {
        ToolId::Claim => return claim(args).map(Action::Claim),
        ToolId::ClaimFiles => return claim_files(args).map(Action::Claim),
        ToolId::Device(tool) => return devices::decode(tool, args).map(Action::Device),
        ToolId::Board(tool) => return board::decode(tool, args).map(Action::Board),
        ToolId::Release => {
            Immediate::Release(paths_and_locks(args)?.map_or(Selection::All, Selection::Exactly))
        }
        ToolId::ReleaseFiles => {
            // Only a list with no entries means all. One of blanks is a slip, and releases nothing.
            let named = args
                .list("files")
                .is_some_and(|mut files| files.next().is_some());
            Immediate::Release(if named {
                Selection::AnyOf(files(args)?)
            } else {
                Selection::All
            })
        }
        ToolId::Renew => Immediate::Renew,
        ToolId::ClaimsList => Immediate::List {
            path: path()?,
            all: args.flag("all").unwrap_or(false),
            page: page(args)?,
        },
        ToolId::Status => Immediate::Status {
            verbose: args.flag("verbose").unwrap_or(false),
        },
        ToolId::ClaimCheck => Immediate::Check {
            lease: lease()?,
            fence: args.integer("fence").map(at_least_zero),
        },
        ToolId::ClaimTransfer => match args.text("to").unwrap_or_default().trim() {
            "" => {
                return Err(Invalid::new(
                    "to",
                    "is blank; name the agent that takes the lease",
                ));
            }
            to => Immediate::Transfer {
                lease: lease()?,
                to: to.to_owned(),
            },
        },
        ToolId::ClaimBreak => match reason(args, "reason")? {
            "" => {
                return Err(Invalid::new(
                    "reason",
                    "is blank; say why, for the holder and the history",
                ));
            }
            reason => Immediate::Break {
                lease: lease()?,
                reason: reason.to_owned(),
            },
        },
        ToolId::ClaimsLog => Immediate::Log {
            path: path()?,
            owner: args.text("owner").map(|name| name.trim().to_owned()),
            page: page(args)?,
        },
    }))
}

fn claim(args: &Args) -> Result<ClaimRequest, Invalid> {
    let resources = paths_and_locks(args)?.filter(|resources| !resources.is_empty());
    let resources = resources.ok_or_else(|| {
        Invalid::new(
            "paths",
            "is missing or empty; give at least one path, or `locks`",
        )
    })?;
    let ttl_secs_max = engine::TTL_MS / 1_000;
    let ttl_secs = args.integer("ttl_secs").map(at_least_zero);
    if ttl_secs.is_some_and(|secs| !(1..=ttl_secs_max).contains(&secs)) {
        return Err(Invalid::new(
            "ttl_secs",
            format!("must be from 1 to {ttl_secs_max}"),
        ));
    }
    let (wait_ms, note) = wait_ms(args)?;
    Ok(ClaimRequest {
        claim: Claim {
            resources,
            mode: if args.text("mode") == Some("shared") {
                Mode::Shared
            } else {
                Mode::Exclusive
            },
            reason: reason(args, "reason")?.into(),
            ttl_ms: ttl_secs.unwrap_or(limits::TTL_SECS_DEFAULT) * 1_000,
            keep_ttl: ttl_secs.is_none(),
            renewal: Renewal::Activity,
            origin: "".into(),
        },
        wait_ms,
        keep_place: args.flag("keep_place").unwrap_or(false),
        brief: args.flag("brief").unwrap_or(true),
        note: note.map(|note| note + " Use `keep_place` and repeat the claim to wait longer."),
    })
}

/// `wait_secs`, and a note if it was cut.
pub(crate) fn wait_ms(args: &Args) -> Result<(u64, Option<String>), Invalid> {
    let secs = u64::try_from(args.integer("wait_secs").unwrap_or(0)).map_err(|_| {
        Invalid::new(
            "wait_secs",
            format!("must be from 0 to {}", limits::WAIT_SECS),
        )
    })?;
    let note = (secs > limits::WAIT_SECS)
        .then(|| format!("`wait_secs` was cut to the limit of {}.", limits::WAIT_SECS));
    Ok((secs.min(limits::WAIT_SECS) * 1_000, note))
}

fn claim_files(args: &Args) -> Result<ClaimRequest, Invalid> {
    let minutes_max = engine::TTL_MS / 60_000;
    let minutes = args
        .integer("ttl_minutes")
        .map_or(limits::TTL_MINUTES_DEFAULT, at_least_zero);
    let note = match minutes {
        0 => Some("`ttl_minutes` was raised to the least, 1.".to_owned()),
        _ if minutes > minutes_max => Some(format!(
            "`ttl_minutes` was capped at {minutes_max} ({} hours).",
            minutes_max / 60
        )),
        _ => None,
    };
    let claim = Claim {
        resources: files(args)?,
        mode: Mode::Exclusive,
        reason: reason(args, "note")?.into(),
        ttl_ms: minutes.clamp(1, minutes_max) * 60_000,
        keep_ttl: false,
        renewal: Renewal::Explicit,
        origin: "".into(),
    };
    Ok(ClaimRequest {
        claim,
        wait_ms: 0,
        keep_place: false,
        brief: true,
        note,
    })
}

/// `None` if neither is given.
fn paths_and_locks(args: &Args) -> Result<Option<Vec<Resource>>, Invalid> {
    let (paths, locks) = (args.list("paths"), args.list("locks"));
    if paths.is_none() && locks.is_none() {
        return Ok(None);
    }
    let paths = paths
        .into_iter()
        .flatten()
        .map(|typed| read_path(args, "paths", typed));
    let read_lock = |typed| match Resource::lock(typed) {
        Err(leasehold_core::NameError::Blank) => Err(Invalid::new(
            "locks",
            "has a blank entry; give the lock a name",
        )),
        other => other.map_err(|error| Invalid::new("locks", format!("{} {error}", quoted(typed)))),
    };
    paths
        .chain(locks.into_iter().flatten().map(read_lock))
        .collect::<Result<_, _>>()
        .map(Some)
}

/// Blank entries are skipped, as Bridge does.
fn files(args: &Args) -> Result<Vec<Resource>, Invalid> {
    let named = args
        .list("files")
        .into_iter()
        .flatten()
        .filter(|typed| !typed.trim().is_empty());
    let files: Vec<Resource> = named
        .map(|typed| read_path(args, "files", typed))
        .collect::<Result<_, _>>()?;
    if files.is_empty() {
        Err(Invalid::new(
            "files",
            "names no file; give at least one path",
        ))
    } else {
        Ok(files)
    }
}

pub(crate) fn read_path(args: &Args, field: &str, typed: &str) -> Result<Resource, Invalid> {
    let relative = args
        .text("project")
        .and_then(|root| paths::relative_to(root, typed));
    Resource::path(relative.as_deref().unwrap_or(typed))
        .map_err(|error| Invalid::new(field, format!("{} {error}", quoted(typed))))
}

fn reason<'a>(args: &'a Args, field: &str) -> Result<&'a str, Invalid> {
    match args
        .text(field)
        .filter(|text| !text.trim().is_empty())
        .unwrap_or_default()
    {
        text if text.len() > engine::REASON_BYTES => Err(Invalid::new(
            field,
            format!("is longer than {} bytes; shorten it", engine::REASON_BYTES),
        )),
        text => Ok(text),
    }
}

pub(crate) fn page(args: &Args) -> Result<Page, Invalid> {
    let limit = args
        .integer("limit")
        .map_or(limits::PAGE_DEFAULT, at_least_zero)
        .clamp(1, limits::PAGE_ROWS);
    let cursor = |typed: &str| match typed.trim().split_once('|') {
        Some((_, row)) => row.parse().ok().map(Cursor::Row),
        None => time::parse(typed.trim()).map(Cursor::Time),
    };
    let unreadable = |typed| {
        Invalid::new(
            "before",
            format!(
                "{} is neither a `next_before` nor a time such as 2026-01-31T12:00:00Z",
                quoted(typed)
            ),
        )
    };
    let before = args
        .text("before")
        .map(|typed| cursor(typed).ok_or_else(|| unreadable(typed)))
        .transpose()?;
    Ok(Page {
        limit: limit as usize,
        before,
    })
}

fn at_least_zero(number: i64) -> u64 {
    u64::try_from(number).unwrap_or(0)
}
