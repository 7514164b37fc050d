//! The values that the results of several board tools have.

use std::fmt;

use leasehold_core::Timestamp;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::time;

/// A time, which is RFC 3339 in JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, JsonSchema)]
#[schemars(inline)]
pub struct Time(#[schemars(with = "String")] pub Timestamp);

impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&time::format(self.0))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&time::format(self.0))
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match time::parse(&String::deserialize(deserializer)?) {
            Some(at) => Ok(Self(at)),
            None => Err(D::Error::custom("a time is not RFC 3339")),
        }
    }
}

/// Where a page of records stands in its list.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Paging {
    pub count: usize,
    /// How many records match, from this page on.
    pub total: usize,
    pub truncated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_before: Option<String>,
}

/// The refusal of something that only the lead may do.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LeadOnly {
    pub lead: String,
}
