//! The `<id>__<action>` tools of the devices that are online, kept up to date in the background.

use std::sync::Arc;
use std::time::Duration;

use leasehold_api::catalogue::ToolInfo;
use leasehold_api::devices::DevicesArgs;
use leasehold_api::devices::tools::{self, TypedTool};
use leasehold_api::{Invalid, Object};
use leasehold_client::Client;
use tokio::sync::watch;
use tokio::time::sleep;

/// A burst of changes, such as a relay starting, gives one notice.
const SETTLE: Duration = Duration::from_millis(250);

pub type TypedTools = watch::Sender<Vec<TypedTool>>;

/// Follows the fleet for ever. It never starts a local server, and `tools/list` never waits for it.
pub async fn follow(client: Arc<Client>, tools: TypedTools) {
    let Some(mut fleet) = client.watch_fleet().await else {
        return;
    };
    let args = DevicesArgs {
        typed_tools: Some(true),
        ..DevicesArgs::default()
    };
    loop {
        let listing = fleet.list(&args).await;
        if let Ok(tools::TypedTools { tools: listed, .. }) = listing.reply() {
            tools.send_if_modified(|known| std::mem::replace(known, listed) != *known);
        }
        sleep(SETTLE).await;
        fleet.changed().await;
    }
}

/// The tool that a name stands for, with its arguments.
pub fn resolve(
    typed: &TypedTools,
    name: &str,
    args: Object,
) -> Result<(&'static ToolInfo, Object), Invalid> {
    let typed = typed.borrow();
    let listed = typed.iter().find(|typed| typed.tool.name == name);
    tools::resolve(
        name,
        listed.map(|typed| (typed.device.as_str(), typed.action.as_str())),
        args,
    )
}
