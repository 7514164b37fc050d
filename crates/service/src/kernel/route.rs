//! Where a call's result goes.

use leasehold_core::{Timestamp, Waiter};
use serde::{Deserialize, Serialize};

use crate::Result;

/// A route is stored with a parked call, so that the object can hibernate meanwhile. Its fields
/// are therefore part of the storage format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Route {
    pub line: String,
    /// The call's id on its line.
    pub id: u64,
    pub socket: bool,
    /// The fleet's job that the call has become.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<u64>,
    /// The caller acknowledges `lost` and `inbox` with a later call.
    pub acks: bool,
    /// No model reads the result, so it carries no mail.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub quiet: bool,
    /// The request key's id and fingerprint.
    #[serde(rename = "key")]
    pub request_key: Option<(String, String)>,
    /// When the call's wait runs out.
    pub until: Timestamp,
    pub options: ResultOptions,
}

/// What a parked call has asked of its result.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ResultOptions {
    /// A grant is to carry the board's brief.
    pub brief: bool,
    /// Says which argument was cut to its limit.
    pub note: Option<String>,
}

impl Route {
    pub fn of(waiter: &Waiter) -> Result<Self> {
        Ok(serde_json::from_str(&waiter.route)?)
    }

    pub fn request_id(&self) -> Option<&str> {
        self.request_key.as_ref().map(|(id, _)| id.as_str())
    }

    pub fn fingerprint(&self) -> Option<&str> {
        let (_, fingerprint) = self.request_key.as_ref()?;
        Some(fingerprint)
    }
}
