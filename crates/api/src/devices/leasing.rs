//! `bmahs_occupy` and `bmahs_release`.

use std::collections::BTreeMap;
use std::fmt;

use leasehold_core::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DeviceRefusal, limits, trimmed};
use crate::Invalid;
use crate::leases::Expiry;
use crate::outcome::is_default;
use crate::params::Kind;
use crate::paths::Root;
use crate::text::{name_list, printable};
use crate::tool::{Effect, Set, Tool};

pub struct BmahsOccupy;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct OccupyArgs {
    /// The device's id, or its exact name.
    #[schemars(extend("kind" = Kind::Device))]
    pub device: Option<String>,
    /// Several, all or nothing.
    #[schemars(extend("kind" = Kind::Names))]
    pub devices: Option<Vec<String>>,
    /// Any free online device of this type.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    /// Seconds: at least 10, default 120. Cut to the operator's cap.
    pub ttl: Option<i64>,
    /// Queue this long if it is busy. 0-120, default 0.
    pub wait_secs: Option<i64>,
    /// Only extend your lease with this fence, and take no new one if that has ended.
    #[schemars(extend("unlisted" = true))]
    pub fence: Option<i64>,
}

#[derive(Clone, Debug)]
pub struct OccupyInput {
    pub wanted: Wanted,
    pub ttl_secs: u64,
    pub fence: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wanted {
    /// All of these, or nothing.
    Devices(Vec<String>),
    /// Any one device of this type.
    Kind(String),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Occupied {
    pub ok: bool,
    /// Always `occupy`.
    pub action: String,
    /// Given if there is only one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    pub occupied: Vec<String>,
    pub holder: String,
    pub busy: bool,
    /// The end of the lease that ends first.
    #[serde(flatten)]
    pub deadline: Deadline,
    /// The highest of the devices' fences.
    pub fence: u64,
    /// For a resource: no renewal makes the lease last longer than this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cap_in_secs: Option<u64>,
    #[serde(flatten)]
    pub addresses: Addresses,
}

/// Where the holder's programs reach its resources. The local client adds this.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Addresses {
    /// The first resource's, as `HOST:PORT`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// By resource.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub addresses: BTreeMap<String, String>,
}

/// When a device's lease ends.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Deadline {
    /// In Unix seconds, as the BMAHS gateway gives it.
    pub until: u64,
    #[serde(flatten)]
    pub expiry: Expiry,
}

impl Tool for BmahsOccupy {
    const NAME: &str = "bmahs_occupy";
    const TITLE: &str = "Lease devices";
    const SET: Set = Set::Devices;
    const EFFECT: Effect = Effect::Write;
    const DESCRIPTION: &str = "Lease hardware for a job of several steps; for one step, \
        `bmahs_call` does it for you. Give one of `device`, `devices` or `type`. Calls do not \
        renew it: occupy it again. Returns `ok` with `device` and `until` (Unix seconds), or \
        `conflict` with the `holder` and its `until`. For a service, such as a database, connect \
        to `address`.";
    const MAIN_FIELDS: &[&str] = &["ok", "device", "until", "holder"];

    type Args = OccupyArgs;
    type Input = OccupyInput;
    type Reply = Occupied;
    type Refusal = DeviceRefusal;

    fn check(args: OccupyArgs, _: Root<'_>) -> Result<OccupyInput, Invalid> {
        let named = args.device.into_iter();
        let named = named.chain(args.devices.unwrap_or_default());
        let wanted = Wanted::check(named.map(trimmed).collect(), args.kind)?;
        OccupyInput::check(wanted, args.ttl, args.fence)
    }

    fn text(reply: &Occupied) -> Vec<String> {
        let mut lines = vec![format!(
            "ok: you hold {} {}. Call `bmahs_release` when done.",
            name_list(&reply.occupied, 0),
            reply.deadline
        )];
        lines.extend(reply.addresses.addresses.iter().map(|(device, address)| {
            let (device, address) = (printable(device), printable(address));
            format!("Connect to {device} at {address}. An open connection renews the lease.")
        }));
        lines.extend(
            reply
                .cap_in_secs
                .map(|secs| format!("It ends in {} at the latest.", crate::time::span(secs))),
        );
        lines
    }
}

impl OccupyInput {
    pub(super) fn check(
        wanted: Wanted,
        ttl: Option<i64>,
        fence: Option<i64>,
    ) -> Result<Self, Invalid> {
        let ttl_secs = match ttl {
            Some(secs) => u64::try_from(secs).unwrap_or(0),
            None => limits::TTL_SECS_DEFAULT,
        };
        if ttl_secs < limits::TTL_SECS_MIN {
            let problem = format!("must be at least {} seconds", limits::TTL_SECS_MIN);
            return Err(Invalid::new("ttl", problem));
        }
        if fence.is_some() && matches!(wanted, Wanted::Kind(_)) {
            return Err(Invalid::new(
                "fence",
                "goes with `device`, and not with `type`",
            ));
        }
        let fence = fence.map(|fence| u64::try_from(fence).unwrap_or(0));
        Ok(Self {
            wanted,
            ttl_secs,
            fence,
        })
    }
}

impl Wanted {
    fn check(named: Vec<String>, kind: Option<String>) -> Result<Self, Invalid> {
        match (named.len(), kind) {
            (0, Some(kind)) => Ok(Self::Kind(trimmed(kind))),
            (0, None) => {
                let problem = "is missing; give `device`, `devices` or `type`";
                Err(Invalid::new("device", problem))
            }
            (_, Some(_)) => {
                let problem = "stands in place of `device`; give one or the other";
                Err(Invalid::new("type", problem))
            }
            (1..=limits::DEVICES_PER_CALL, None) => Ok(Self::Devices(named)),
            (_, None) => {
                let problem = format!("takes at most {}", limits::DEVICES_PER_CALL);
                Err(Invalid::new("devices", problem))
            }
        }
    }
}

impl Deadline {
    pub fn new(now: Timestamp, until: Timestamp) -> Self {
        Self {
            until: until / 1_000,
            expiry: Expiry::new(now, until),
        }
    }
}

impl fmt::Display for Deadline {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = printable(&self.expiry.expires_at);
        write!(formatter, "until {at} (Unix {})", self.until)
    }
}

pub struct BmahsRelease;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ReleaseDeviceArgs {
    /// Its id or exact name. Leave out to release all of yours.
    #[schemars(extend("kind" = Kind::Name))]
    pub device: Option<String>,
}

#[derive(Clone, Debug)]
pub struct ReleaseDeviceInput {
    /// `None` stands for all of the caller's devices.
    pub device: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DevicesReleased {
    pub ok: bool,
    /// Always `release`.
    pub action: String,
    pub released: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub released_more: usize,
}

impl Tool for BmahsRelease {
    const NAME: &str = "bmahs_release";
    const TITLE: &str = "Release a device";
    const SET: Set = Set::Devices;
    const EFFECT: Effect = Effect::Write;
    const DESCRIPTION: &str = "Free a device as soon as your job ends or fails, also after a \
        `bmahs_call`. For files use `release`. Returns `released`, or `not_found` if you do not \
        hold it.";
    const MAIN_FIELDS: &[&str] = &["ok", "released"];
    const TENDS_LEASES: bool = true;

    type Args = ReleaseDeviceArgs;
    type Input = ReleaseDeviceInput;
    type Reply = DevicesReleased;
    type Refusal = DeviceRefusal;

    fn check(args: ReleaseDeviceArgs, _: Root<'_>) -> Result<ReleaseDeviceInput, Invalid> {
        let device = args.device.map(trimmed);
        Ok(ReleaseDeviceInput { device })
    }

    fn text(reply: &DevicesReleased) -> Vec<String> {
        if reply.released.is_empty() {
            return vec!["ok: released nothing.".to_owned()];
        }
        let names = name_list(&reply.released, reply.released_more);
        vec![format!("ok: released {names}.")]
    }
}
