//! Where a call's result goes.

use leasehold_core::{Timestamp, Waiter};
use serde::{Deserialize, Serialize};

use super::Line;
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
    /// Mail does not end the wait, and the result carries none unless its options ask for `news`.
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
    /// A hook passes the result's news on, so it carries mail and the notices on what is held.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub news: bool,
}

impl Route {
    /// For a hook's request that is no tool call, and whose result delivers news.
    pub fn for_news(line: &Line, id: u64) -> Self {
        Self {
            line: line.id.clone(),
            id,
            socket: line.socket,
            job: None,
            acks: false,
            quiet: true,
            request_key: None,
            until: 0,
            options: ResultOptions {
                news: true,
                ..ResultOptions::default()
            },
        }
    }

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
