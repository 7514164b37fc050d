//! Asks an MCP client for its workspace, when it has started the shim somewhere else.

// Newer clients have no roots, but those that start a server outside the workspace are older ones.
#![allow(deprecated)]

use std::path::{Path, PathBuf};
use std::time::Duration;

use leasehold_api::{Object, paths};
use rmcp::RoleServer;
use rmcp::service::RequestContext;
use tokio::time::timeout;

const ANSWER_LIMIT: Duration = Duration::from_secs(5);

/// The root that holds the call's first path, else the first root. The client is asked each time,
/// because its roots change when its user opens another folder.
pub async fn workspace(
    context: &RequestContext<RoleServer>,
    arguments: &Object,
) -> Option<PathBuf> {
    context.client_capabilities()?.roots?;
    let answer = timeout(ANSWER_LIMIT, context.peer.list_roots()).await;
    let roots = answer.ok()?.ok()?.roots;
    let folders: Vec<PathBuf> = roots
        .iter()
        .map(|root| PathBuf::from(paths::plain_absolute(&root.uri)))
        .filter(|folder| folder.is_absolute() && folder.is_dir())
        .collect();
    let first_path = arguments.get("paths").and_then(|paths| paths[0].as_str());
    let holds_it =
        |folder: &&PathBuf| first_path.is_some_and(|path| Path::new(path).starts_with(folder));
    folders.iter().find(holds_it).or(folders.first()).cloned()
}
