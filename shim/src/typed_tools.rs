//! The `<id>__<action>` tools of the devices that are online, kept up to date in the background.

use std::sync::Arc;
use std::time::Duration;

use leasehold_api::catalogue::Tool;
use leasehold_api::devices::tools;
use leasehold_api::{Invalid, Object, Status};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::client::Client;

/// A burst of changes, such as a relay starting, gives one notice.
const SETTLE: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct TypedTool {
    /// As MCP lists it.
    pub tool: Value,
    device: String,
    action: String,
}

pub type TypedTools = watch::Sender<Vec<TypedTool>>;

/// Follows the fleet for ever. It never starts a local server, and `tools/list` never waits for it.
pub async fn follow(client: Arc<Client>, tools: TypedTools) {
    let Some(mut changes) = client.watch_fleet() else {
        return;
    };
    while changes.changed().await.is_ok() {
        let listing = client
            .call_anonymously("bmahs_devices", json!({"typed_tools": true}))
            .await;
        if listing.status() == Status::Ok {
            let listed: Vec<TypedTool> =
                serde_json::from_value(listing.get("tools").clone()).unwrap_or_default();
            tools.send_if_modified(|known| std::mem::replace(known, listed) != *known);
        }
        sleep(SETTLE).await;
    }
}

/// The tool that a name stands for, with its arguments.
pub fn resolve(
    typed: &TypedTools,
    name: &str,
    args: Object,
) -> Result<(&'static Tool, Object), Invalid> {
    let typed = typed.borrow();
    let listed = typed.iter().find(|typed| typed.tool["name"] == name);
    tools::resolve(
        name,
        listed.map(|typed| (typed.device.as_str(), typed.action.as_str())),
        args,
    )
}
