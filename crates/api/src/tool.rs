//! What it takes to define a tool.

use std::any::Any;
use std::fmt::Debug;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Invalid;
use crate::paths::Root;

/// The one definition of a tool. Its MCP listing, its OpenAPI entry, its reference page and the
/// dashboard's types are all derived from this.
pub trait Tool: 'static {
    const NAME: &str;
    const TITLE: &str;
    const SET: Set;
    const EFFECT: Effect;
    const DESCRIPTION: &str;
    /// The fields of the reply or the refusal that MCP's output schema names. The rest are left
    /// out, because a listing takes room in every model's context.
    const MAIN_FIELDS: &[&str];

    const DESTRUCTIVE: bool = false;
    /// Whether a second call changes nothing more. A write to the board adds a record each time.
    const IDEMPOTENT: bool = !(Self::SET.is_board() && matches!(Self::EFFECT, Effect::Write));
    /// Some of the board's reads wait, or mark what they show as seen, so they take one too.
    const TAKES_REQUEST_KEY: bool = Self::SET.is_board() || !matches!(Self::EFFECT, Effect::Read);
    /// Whether the result carries the caller's messages, unless the call says otherwise.
    const CARRIES_INBOX: bool = true;
    /// Whether it only frees or keeps what is held. Such a call is served up to twice the rate
    /// limit, and creates no project.
    const TENDS_LEASES: bool = false;
    /// Whether it is only a health check, for which an empty project need not remember the caller.
    const IS_HEALTH_CHECK: bool = false;
    /// Whether it takes `scope`, and so also serves a machine's or a tenant's locks.
    const IS_SCOPED: bool = false;
    /// Whether the tenant's fleet serves it, and no project.
    const IS_FOR_FLEET: bool = matches!(Self::SET, Set::Devices);

    /// The arguments as a caller writes them. Each field's doc comment is its description, and
    /// [`crate::params`] says how to mark its kind. Retry fingerprints hash the fields in their
    /// order, so that order must never change.
    type Args: Serialize + DeserializeOwned + JsonSchema;
    /// What the arguments mean, once they are checked. The handler gets this.
    type Input: Any + Debug + Send + Sync;
    /// The fields of a result whose status is `ok`.
    type Reply: Serialize + DeserializeOwned + JsonSchema;
    /// The fields that a refusal has beside `status` and `message`.
    type Refusal: JsonSchema;

    /// Runs in the client too, so that a bad call is refused without a server.
    fn check(args: Self::Args, root: Root<'_>) -> Result<Self::Input, Invalid>;

    /// The reply as lines of prose, for clients that show a model only text.
    fn text(reply: &Self::Reply) -> Vec<String>;
}

/// Stands for no arguments, or no fields.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Empty {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Changes no lease, and needs no agent.
    Read,
    /// Changes the caller's own leases, or the board.
    Write,
    /// Ends what others hold, or speaks for a person. It needs an admin key.
    Admin,
}

/// A group of tools that a client can ask to have listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Set {
    Claims,
    Files,
    Numbers,
    Devices,
    Board,
    Team,
    Advanced,
}

impl Set {
    pub const ALL: [Self; 7] = [
        Self::Claims,
        Self::Files,
        Self::Numbers,
        Self::Devices,
        Self::Board,
        Self::Team,
        Self::Advanced,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Claims => "claims",
            Self::Files => "files",
            Self::Numbers => "numbers",
            Self::Devices => "devices",
            Self::Board => "board",
            Self::Team => "team",
            Self::Advanced => "advanced",
        }
    }

    const fn is_board(self) -> bool {
        matches!(self, Self::Board | Self::Team)
    }
}
