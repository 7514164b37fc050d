//! Devices and resources as the relay, the Worker and the client all see them, and the tools for them.
//!
//! All text in these types comes from a device, and is untrusted. The relay bounds it, and keeps
//! tokens and stream addresses out of it.

mod admin;
pub mod arguments;
mod commands;
mod fields;
mod leasing;
pub mod limits;
mod listing;
pub mod results;
pub mod tools;
pub mod uplink;

pub use admin::*;
pub use commands::*;
pub use fields::DeviceFields;
pub use leasing::*;
pub use listing::*;
pub use results::{DeviceRefusal, HeldOffline, NearMisses, Tickets};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Object;
use crate::catalogue::ToolInfo;
use crate::outcome::is_default;

pub(crate) fn tools() -> Vec<ToolInfo> {
    vec![
        ToolInfo::of::<BmahsDevices>(),
        ToolInfo::of::<BmahsRefresh>(),
        ToolInfo::of::<BmahsDescribe>(),
        ToolInfo::of::<BmahsOccupy>(),
        ToolInfo::of::<BmahsRelease>(),
        ToolInfo::of::<BmahsCall>(),
        ToolInfo::of::<BmahsScreenshot>(),
        ToolInfo::of::<DeviceBreak>(),
        ToolInfo::of::<DeviceClear>(),
    ]
}

/// One relay's view of a device. It changes only when the device does, so that an idle fleet
/// causes no writes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    /// Letters, digits and `-`; at most 63 bytes.
    pub id: String,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub summary: String,
    pub service: String,
    pub model: String,
    pub protocol: String,
    /// `static`, `multicast`, `bonjour` or `config`.
    pub source: String,
    /// The device's advice on its use: `constraint`, `hint` and its security notes.
    pub hint: String,
    pub occupancy: Occupancy,
    pub online: bool,
    /// Two addresses answer to this id at once.
    pub id_conflict: bool,
    /// Who holds it, if that is not this relay.
    pub outsider: Option<Outsider>,
    /// The operator's cap on a lease.
    pub max_lease_secs: u64,
    /// How long a person has to confirm an operation at the device.
    pub confirm_timeout_secs: u64,
    /// Only those that the operator allows, without `occupy` and `release`.
    pub operations: Vec<Operation>,
    /// It is a resource: its holder can connect to it, and the cap is on the whole lease.
    #[serde(skip_serializing_if = "is_default")]
    pub has_stream: bool,
    /// The names or ids of the keys that may lease it. It is empty for all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub condition: Condition,
    /// Why it is in quarantine.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub quarantine: String,
}

/// Whether a resource is fit for its next holder.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    #[default]
    Ready,
    Resetting,
    Quarantined,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Occupancy {
    #[default]
    Exclusive,
    LastWins,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outsider {
    pub holder: String,
    /// In Unix seconds by the device's clock; 0 for endless or unknown.
    pub until: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Operation {
    pub name: String,
    pub description: String,
    pub result: String,
    pub args: Vec<Argument>,
    /// At least one of these must be given.
    pub any_of: Vec<String>,
    /// A person must confirm it at the device.
    pub confirm: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Argument {
    pub name: String,
    /// As the device names it: `int`, `float`, `bool`, `string` and so on.
    #[serde(rename = "type")]
    pub kind: String,
    pub required: bool,
    /// With its unit, default and example.
    pub description: String,
    pub min: Option<f64>,
    pub max: Option<f64>,
    #[serde(rename = "enum")]
    pub choices: Vec<Value>,
}

/// Every device answers these without a token, whether or not it lists them.
pub const TOKEN_FREE: [&str; 3] = ["describe", "info", "who"];
/// The operation that a screenshot needs.
pub const UI_START: &str = "ui.start";

/// Whether anyone may run this action at any time, because it only reads.
pub fn is_read(action: &str) -> bool {
    TOKEN_FREE.contains(&action) || action == "status"
}

impl Device {
    pub fn is_valid_id(id: &str) -> bool {
        (1..=63).contains(&id.len())
            && id
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    }

    pub fn admits(&self, key_id: &str, key_name: &str) -> bool {
        let is_listed = |key: &String| key == key_id || key.eq_ignore_ascii_case(key_name);
        self.keys.is_empty() || self.keys.iter().any(is_listed)
    }

    pub fn operation(&self, name: &str) -> Option<&Operation> {
        self.operations
            .iter()
            .find(|operation| operation.name == name)
    }

    /// How long the relay waits for the device to answer this action.
    pub fn timeout_secs(&self, action: &str) -> u64 {
        let confirms = self
            .operation(action)
            .is_some_and(|operation| operation.confirm);
        if !confirms {
            return limits::CALL_SECS;
        }
        limits::CALL_SECS + self.confirm_timeout_secs.min(limits::CONFIRM_SECS_MAX)
    }
}

/// Something to do on a device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Invoke { action: String, args: Object },
    Screenshot { max_width: Option<u64> },
}

impl Work {
    /// What a result calls it.
    pub fn name(&self) -> &str {
        match self {
            Self::Invoke { action, .. } => action,
            Self::Screenshot { .. } => "screenshot",
        }
    }

    /// The operation that it runs, which is what allow and deny lists name.
    pub fn action(&self) -> &str {
        match self {
            Self::Invoke { action, .. } => action,
            Self::Screenshot { .. } => UI_START,
        }
    }
}

/// What a device said, or why it did not.
pub type Answer = Result<Success, Failure>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Success {
    /// The device's reply, flat, without its envelope. For a screenshot: `width`, `height`, `codec`
    /// and `bytes`.
    pub fields: Object,
    /// A JPEG, in base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// With the answer to an `Occupy`, from a relay that listens or for a resource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ticket: Option<Ticket>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Failure {
    /// A BMAHS code, or one of [`code`].
    pub code: String,
    pub error: String,
    pub retryable: bool,
    /// `error` is the device's own text.
    pub from_device: bool,
    /// With `occupied`.
    pub outsider: Option<Outsider>,
    /// What might have been meant.
    pub candidates: Vec<String>,
}

impl Failure {
    pub fn new(code: &str, error: impl Into<String>) -> Self {
        let retryable = matches!(
            code,
            code::OCCUPIED | code::OFFLINE | code::BUSY | code::RESETTING
        );
        Self {
            code: code.to_owned(),
            error: error.into(),
            retryable,
            ..Self::default()
        }
    }

    pub fn quarantined(device: &str, cause: &str) -> Self {
        let problem = format!(
            "{device} is in quarantine: {cause}. Its relay keeps trying; an admin can end that \
             with `leasehold device clear {device}`"
        );
        Self::new(code::OFFLINE, problem)
    }
}

pub mod code {
    pub const OCCUPIED: &str = "occupied";
    /// The command was certainly not run.
    pub const OFFLINE: &str = "offline";
    pub const BUSY: &str = "busy";
    /// The resource is not ready for a new holder yet.
    pub const RESETTING: &str = "resetting";
    pub const DENIED: &str = "denied";
    pub const BAD_ARG: &str = "bad-arg";
    pub const NO_TOKEN: &str = "no-token";
    pub const UI_STREAM: &str = "ui-stream";
    /// The relay has no live lease under this fence. The command was not run.
    pub const STALE_FENCE: &str = "stale-fence";
    /// The command was sent, and may or may not have run.
    pub const UNKNOWN_OUTCOME: &str = "unknown-outcome";
}

/// Lets a shim send one lease's calls and streams straight to the relay. It is never shown to a model.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    /// `host:port`, to be tried in order.
    pub addresses: Vec<String>,
    pub device: String,
    pub fence: u64,
    pub secret: String,
    /// The relay speaks the encrypted protocol, as those of release 0.1 do not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub encrypts: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_stream: bool,
}

/// Asks for a stream through the Worker, under a lease of the caller's key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamRequest {
    pub device: String,
    pub fence: u64,
    /// A random name, under which the holder and the relay each open the tunnel.
    pub tunnel: String,
}

impl std::fmt::Debug for Ticket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Ticket({}, {})", self.device, self.fence)
    }
}

fn trimmed(text: String) -> String {
    text.trim().to_owned()
}
