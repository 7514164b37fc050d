//! `device_break` and `device_clear`: what an admin can do about a device that is stuck.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DeviceRefusal, DevicesReleased, trimmed};
use crate::Invalid;
use crate::leases::reason_for_break;
use crate::params::Kind;
use crate::paths::Root;
use crate::text::{name_list, printable};
use crate::tool::{Effect, Set, Tool};

pub struct DeviceBreak;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct DeviceBreakArgs {
    /// Its id or exact name.
    #[schemars(extend("kind" = Kind::Device))]
    pub device: String,
    /// Why; shown to the holder.
    #[schemars(extend("kind" = Kind::Name))]
    pub reason: String,
    /// Break only the lease with this fence, and not a later holder's.
    pub fence: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceBreakInput {
    pub device: String,
    pub reason: String,
    pub fence: Option<u64>,
}

impl Tool for DeviceBreak {
    const NAME: &str = "device_break";
    const TITLE: &str = "Break a device's lease";
    const SET: Set = Set::Advanced;
    const EFFECT: Effect = Effect::Admin;
    const DESCRIPTION: &str = "End another agent's lease on a device, and cut its streams. Needs \
        an admin key; for your own use `bmahs_release`. The holder is told. Returns `released`, \
        or `not_found`.";
    const MAIN_FIELDS: &[&str] = &["ok", "released"];
    const DESTRUCTIVE: bool = true;
    const IS_FOR_FLEET: bool = true;

    type Args = DeviceBreakArgs;
    type Input = DeviceBreakInput;
    type Reply = DevicesReleased;
    type Refusal = DeviceRefusal;

    fn check(args: DeviceBreakArgs, _: Root<'_>) -> Result<DeviceBreakInput, Invalid> {
        Ok(DeviceBreakInput {
            device: trimmed(args.device),
            reason: reason_for_break(args.reason)?,
            fence: args.fence.map(|fence| u64::try_from(fence).unwrap_or(0)),
        })
    }

    fn text(reply: &DevicesReleased) -> Vec<String> {
        let device = name_list(&reply.released, 0);
        vec![format!("ok: broke the lease on {device}.")]
    }
}

pub struct DeviceClear;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct DeviceClearArgs {
    /// Its id or exact name.
    #[schemars(extend("kind" = Kind::Device))]
    pub device: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Cleared {
    pub ok: bool,
    pub device: String,
}

impl Tool for DeviceClear {
    const NAME: &str = "device_clear";
    const TITLE: &str = "End a quarantine";
    const SET: Set = Set::Advanced;
    const EFFECT: Effect = Effect::Admin;
    const DESCRIPTION: &str = "Offer a quarantined resource again as it is, with no further \
        reset, once a person has mended it. `bmahs_devices` shows the `quarantine`. Needs an admin \
        key. Returns the `device`.";
    const MAIN_FIELDS: &[&str] = &["ok", "device"];
    const DESTRUCTIVE: bool = true;
    const IS_FOR_FLEET: bool = true;

    type Args = DeviceClearArgs;
    type Input = String;
    type Reply = Cleared;
    type Refusal = DeviceRefusal;

    fn check(args: DeviceClearArgs, _: Root<'_>) -> Result<String, Invalid> {
        Ok(trimmed(args.device))
    }

    fn text(reply: &Cleared) -> Vec<String> {
        let device = printable(&reply.device);
        vec![format!("ok: {device} is out of quarantine.")]
    }
}
