//! `leasehold mcp`: the tools over stdio.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use leasehold_api::catalogue::ToolSets;
use leasehold_api::mcp::ToolResult;
use leasehold_api::{Set, VERSION, time};
use leasehold_cli::signals;
use leasehold_client::checkout::{self, OnBranches};
use leasehold_client::settings::Settings;
use leasehold_client::{AgentName, Client, Control};
use leasehold_protect::editors::{self, McpCall};
use leasehold_protect::hook::news;
use leasehold_protect::tracker;
use leasehold_runtime::random_hex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig, SubscriptionFilter,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::roots;
use crate::stdio::Stdio;
use crate::typed_tools::{self, TypedTools};

/// Below the 60 s after which many clients cut a call.
const INSTALL_LIMIT: Duration = Duration::from_secs(45);
const PROGRESS_EVERY: Duration = Duration::from_secs(5);
/// After stdin closes, a claim that may wait gets this long to be granted at once. Other calls are
/// answered in full, for a script that writes its requests and closes.
const LAST_CALLS: Duration = Duration::from_millis(200);

pub async fn serve(settings: Settings, tools: ToolSets) {
    let given_name = settings.agent.clone();
    let branches = checkout::policy_at(&settings.directory).branches;
    let name = given_name.clone().map_or_else(
        || AgentName::MadeUp(format!("agent-{}", random_hex(3))),
        AgentName::Lasting,
    );
    let client =
        Arc::new(Client::connected(settings, name, tracker()).with_install_limit(INSTALL_LIMIT));
    let (stdin, stdout) = rmcp::transport::io::stdio_pipes();
    let ended = CancellationToken::new();
    let transport = Stdio::new(stdin, stdout, ended.clone());
    let typed = TypedTools::default();
    if tools.contains(Set::Devices) {
        tokio::spawn(typed_tools::follow(client.clone(), typed.clone()));
    }
    let handler = Handler {
        client: client.clone(),
        given_name,
        branches,
        tools,
        typed,
        ended,
    };
    let session = async {
        // A client that leaves before `initialize` is no fault.
        if let Ok(service) = handler.serve(transport).await {
            let _ = service.waiting().await;
        }
    };
    signals::interrupted().run_until_cancelled(session).await;
    client.close().await;
}

struct Handler {
    client: Arc<Client>,
    given_name: Option<String>,
    branches: OnBranches,
    tools: ToolSets,
    typed: TypedTools,
    ended: CancellationToken,
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder()
                .enable_tools()
                .enable_tool_list_changed()
                .build(),
        )
        .with_server_info(Implementation::new("leasehold", VERSION))
        .with_instructions(editors::instructions(self.branches))
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut changes = self.typed.subscribe();
        tokio::spawn(async move {
            while changes.changed().await.is_ok()
                && context.peer.notify_tool_list_changed().await.is_ok()
            {}
        });
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    /// Clients without a handshake ask for notices this way.
    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = self.typed.subscribe();
        let notify = async {
            while changes.changed().await.is_ok()
                && context.sink().notify_tool_list_changed().await.is_ok()
            {}
        };
        tokio::select! {
            () = notify => {}
            () = context.cancelled() => {}
            () = self.ended.cancelled() => {}
        }
        Ok(())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let typed = self.typed.borrow();
        let typed = typed.iter().map(|typed| serde_json::to_value(&typed.tool));
        let fixed = self.tools.tools().map(|tool| Ok(tool.listing()));
        let tools: Result<_, _> = fixed
            .chain(typed)
            .map(|listing| serde_json::from_value(listing?))
            .collect();
        tools
            .map(ListToolsResult::with_all_items)
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }

    /// A tool that is not listed can still be called.
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (tool, arguments) = typed_tools::resolve(
            &self.typed,
            &request.name,
            request.arguments.unwrap_or_default(),
        )
        .map_err(|unknown| ErrorData::invalid_params(unknown.problem, None))?;
        let meta = serde_json::to_value(&context.meta).unwrap_or_default();
        let caller = context.client_info().map(|info| info.name);
        let call = McpCall {
            tool: tool.name,
            arguments: &arguments,
            meta: &meta,
            client: caller.as_deref().unwrap_or_default(),
        };
        let given_name = self.given_name.as_deref();
        let mut control = editors::control_of_call(self.client.home(), given_name, &call);
        control.cancel = context.ct.child_token();
        if control.directory.is_none() && !self.client.checkouts.has_workspace() {
            control.directory = roots::workspace(&context, &arguments).await;
        }
        let outcome = tokio::select! {
            biased;
            outcome = Box::pin(self.client.call_with(tool.name, arguments, &control)) => outcome,
            never = self.attend(&context, &control) => match never {},
        };
        let result = news::tool_result(self.client.home(), &control, tool, outcome);
        Ok(call_tool_result(result).into())
    }
}

fn call_tool_result(parts: ToolResult) -> CallToolResult {
    let mut content = vec![ContentBlock::text(parts.text)];
    if let Some(image) = parts.image {
        content.push(ContentBlock::image(image, "image/jpeg"));
    }
    let mut result = CallToolResult::success(content);
    result.is_error = Some(parts.is_error);
    result.structured_content = Some(parts.structured.into());
    result
}

impl Handler {
    /// Beside a call: reports its progress, and cancels its wait once the client has gone.
    async fn attend(
        &self,
        context: &RequestContext<RoleServer>,
        control: &Control,
    ) -> std::convert::Infallible {
        let started = Instant::now();
        let mut position = control.position.subscribe();
        let mut gone = pin!(async {
            self.ended.cancelled().await;
            control.may_wait.cancelled().await;
            sleep(LAST_CALLS).await;
        });
        loop {
            tokio::select! {
                () = &mut gone => break,
                () = sleep(PROGRESS_EVERY) => {}
                _ = position.changed() => {}
            }
            let Some(token) = context.meta.get_progress_token() else {
                continue;
            };
            let place = position
                .borrow()
                .map(|place| format!("; joined the queue as number {place}"))
                .unwrap_or_default();
            let message = format!(
                "Waiting for {}{place}",
                time::span(started.elapsed().as_secs())
            );
            let progress = ProgressNotificationParam::new(token, started.elapsed().as_secs_f64())
                .with_message(message);
            let _ = context.peer.notify_progress(progress).await;
        }
        control.cancel.cancel();
        std::future::pending().await
    }
}
