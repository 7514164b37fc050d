//! What a call to a device tool means.

use serde::{Deserialize, Serialize};

use super::{Work, limits};
use crate::args::Args;
use crate::catalogue::DeviceTool;
use crate::request::wait_ms;
use crate::{Invalid, Object};

#[derive(Debug)]
pub struct DeviceRequest {
    pub action: DeviceAction,
    pub wait_ms: u64,
    /// Says that the wait was cut to its limit.
    pub note: Option<String>,
}

#[derive(Debug)]
pub enum DeviceAction {
    List {
        kind: Option<String>,
        after: Option<String>,
    },
    TypedTools,
    Refresh,
    Describe(Option<String>),
    Occupy {
        wanted: Wanted,
        ttl_secs: u64,
    },
    /// `None` is all of the caller's.
    Release(Option<String>),
    Work {
        device: String,
        work: Work,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wanted {
    /// All or nothing.
    Devices(Vec<String>),
    /// Any one of this type.
    Kind(String),
}

pub(crate) fn decode(tool: DeviceTool, args: &Args) -> Result<DeviceRequest, Invalid> {
    let text = |name| args.text(name).map(|text| text.trim().to_owned());
    let device = || text("device").unwrap_or_default();
    let action = match tool {
        DeviceTool::Refresh => DeviceAction::Refresh,
        DeviceTool::Describe => DeviceAction::Describe(text("device")),
        DeviceTool::Occupy => DeviceAction::Occupy {
            wanted: wanted(args)?,
            ttl_secs: ttl_secs(args.integer("ttl"))?,
        },
        DeviceTool::Vacate => DeviceAction::Release(text("device")),
        DeviceTool::Invoke => invoke(
            device(),
            text("action").unwrap_or_default(),
            args.object("args").cloned().unwrap_or_default(),
        )?,
        DeviceTool::Screenshot => {
            let max_width = args
                .integer("max_width")
                .map(|width| u64::try_from(width).ok().filter(|width| *width >= 64));
            let max_width = max_width
                .map(|width| width.ok_or_else(|| Invalid::new("max_width", "must be at least 64")))
                .transpose()?;
            DeviceAction::Work {
                device: device(),
                work: Work::Screenshot { max_width },
            }
        }
        DeviceTool::Devices if args.flag("typed_tools") == Some(true) => DeviceAction::TypedTools,
        DeviceTool::Devices => DeviceAction::List {
            kind: text("type"),
            after: text("after"),
        },
    };
    let (wait_ms, note) = wait_ms(args)?;
    Ok(DeviceRequest {
        action,
        wait_ms,
        note,
    })
}

/// `occupy` and `release` never reach a device as plain actions, or they would get round the cap.
fn invoke(device: String, action: String, args: Object) -> Result<DeviceAction, Invalid> {
    Ok(match action.to_ascii_lowercase().as_str() {
        "occupy" => {
            let ttl = args
                .get("ttl")
                .filter(|ttl| !ttl.is_null())
                .map(|ttl| crate::args::integer(ttl).unwrap_or(0));
            DeviceAction::Occupy {
                wanted: Wanted::Devices(vec![device]),
                ttl_secs: ttl_secs(ttl)?,
            }
        }
        "release" => DeviceAction::Release(Some(device)),
        _ => DeviceAction::Work {
            device,
            work: Work::Invoke { action, args },
        },
    })
}

fn wanted(args: &Args) -> Result<Wanted, Invalid> {
    let named = args
        .text("device")
        .into_iter()
        .chain(args.list("devices").into_iter().flatten());
    let named: Vec<String> = named.map(|name| name.trim().to_owned()).collect();
    match (named.len(), args.text("type")) {
        (0, Some(kind)) => Ok(Wanted::Kind(kind.trim().to_owned())),
        (0, None) => Err(Invalid::new(
            "device",
            "is missing; give `device`, `devices` or `type`",
        )),
        (_, Some(_)) => Err(Invalid::new(
            "type",
            "stands in place of `device`; give one or the other",
        )),
        (1..=limits::DEVICES_PER_CALL, None) => Ok(Wanted::Devices(named)),
        _ => Err(Invalid::new(
            "devices",
            format!("takes at most {}", limits::DEVICES_PER_CALL),
        )),
    }
}

fn ttl_secs(given: Option<i64>) -> Result<u64, Invalid> {
    let secs = given.map_or(Some(limits::TTL_SECS_DEFAULT), |secs| {
        u64::try_from(secs).ok()
    });
    secs.filter(|secs| *secs >= limits::TTL_SECS_MIN)
        .ok_or_else(|| {
            Invalid::new(
                "ttl",
                format!("must be at least {} seconds", limits::TTL_SECS_MIN),
            )
        })
}
