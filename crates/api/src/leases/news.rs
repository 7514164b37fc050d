//! What rides along on any result, to tell an agent what has happened to its leases.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Expiry, OneResource, Resources, WaiterRow};
use crate::outcome::is_default;
use crate::scopes::Scope;
use crate::text::{Part, printable, remark, section};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct News {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lost: Vec<LostRow>,
    #[serde(skip_serializing_if = "is_default")]
    pub lost_more: usize,
    /// Leases that activity no longer renews.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub expiring: Vec<ExpiringRow>,
    #[serde(skip_serializing_if = "is_default")]
    pub expiring_more: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting_for_you: Vec<WaiterRow>,
    #[serde(skip_serializing_if = "is_default")]
    pub waiting_for_you_more: usize,
    /// Only the results of device tools have `ok`, and a lost device calls for other advice.
    #[serde(rename = "ok", skip_serializing)]
    #[schemars(skip)]
    pub device_ok: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LostRow {
    /// The same loss always has the same id. One with the cause `ended` has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<u64>,
    #[serde(flatten)]
    pub resource: OneResource,
    pub owner: String,
    pub at: String,
    pub cause: LossCause,
    /// Who broke the lease.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub scope: Scope,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LossCause {
    Expired,
    Broken,
    // A replayed grant says this of what has ended since. A cause from a later version reads so too.
    #[serde(other)]
    Ended,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ExpiringRow {
    pub claim_id: String,
    #[serde(flatten)]
    pub resources: Resources,
    #[serde(flatten)]
    pub expiry: Expiry,
}

impl News {
    pub(crate) fn is_empty(&self) -> bool {
        self.lost.is_empty() && self.expiring.is_empty() && self.waiting_for_you.is_empty()
    }

    /// Adds the news from another scope.
    pub(crate) fn absorb(&mut self, more: Self) {
        self.lost.extend(more.lost);
        self.lost_more += more.lost_more;
        self.expiring.extend(more.expiring);
        self.expiring_more += more.expiring_more;
        self.waiting_for_you.extend(more.waiting_for_you);
        self.waiting_for_you_more += more.waiting_for_you_more;
    }
}

impl Part for News {
    fn lines(&self) -> Vec<String> {
        let lost = section("lost", &self.lost, self.lost_more, |row| {
            match self.device_ok {
                Some(_) => {
                    row.advising("Others may have used it; occupy it again and read its state")
                }
                None => row.line("Stop editing it; claim it again and reread it"),
            }
        });
        let expiring = section("expiring", &self.expiring, self.expiring_more, |row| {
            format!(
                "Expiring: activity no longer renews {}; it is yours {}. Call `renew` to keep it.",
                row.resources, row.expiry
            )
        });
        let waiting = section(
            "waiting_for_you",
            &self.waiting_for_you,
            self.waiting_for_you_more,
            WaiterRow::line_for_holder,
        );
        [lost, expiring, waiting].concat()
    }
}

impl WaiterRow {
    pub fn line_for_holder(&self) -> String {
        let who = self.who.suffix();
        format!("Waiting for you: {self} Release as soon as you can.{who}")
    }
}

impl LostRow {
    pub fn line(&self, advice_for_files: &str) -> String {
        self.advising(match self.resource.lock {
            Some(_) => "Stop using what it guards, and claim it again",
            None => advice_for_files,
        })
    }

    fn advising(&self, advice: &str) -> String {
        let how = match self.cause {
            LossCause::Broken => format!(
                "was broken by {}{}",
                printable(self.by.as_deref().unwrap_or_default()),
                remark(self.reason.as_deref().unwrap_or_default())
            ),
            LossCause::Expired => "expired".to_owned(),
            LossCause::Ended => "had ended".to_owned(),
        };
        let at = printable(&self.at);
        format!(
            "LOST: your lease on {}{} {how} at {at}. {advice}.",
            self.resource,
            self.scope.suffix()
        )
    }
}
