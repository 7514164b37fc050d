//! `list_projects`: the one tool whose answer is with the tenant.

use leasehold_api::Object;
use leasehold_api::admin::Operation;
use leasehold_api::key::Identity;
use leasehold_api::wire::ClientFrame;
use leasehold_service::Input;
use leasehold_service::tenant::Message;

use super::Batcher;
use crate::objects;

/// Whose list of projects this input needs.
pub(super) fn asker(input: &Input) -> Option<&Identity> {
    match input {
        Input::Frame {
            line,
            frame: ClientFrame::Call(call),
        } if call.tool == "list_projects" => Some(&line.key),
        _ => None,
    }
}

impl Batcher {
    /// Fetches the list if this input will need it, since a batch cannot await. Without one the call is `unavailable`.
    pub(super) async fn fetch_projects(&self, input: &Input) {
        let Some(key) = asker(input) else { return };
        let (caller, operation) = (key.clone(), Operation::ListProjects);
        let ask = Message::Admin {
            caller,
            operator: false,
            operation,
            argument: String::new(),
            body: Object::new(),
        };
        if let Ok(listing) = objects::ask_tenant(&self.env, &self.tenant, &ask).await {
            self.projects.borrow_mut().push((key.clone(), listing));
        }
    }
}
