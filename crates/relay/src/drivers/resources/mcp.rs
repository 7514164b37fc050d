//! Lists and calls the tools of a `command` that is an MCP server.

use std::time::Duration;

use leasehold_api::Object;
use leasehold_api::arguments::to_object;
use leasehold_api::devices::{Answer, Argument, Failure, Operation, Success, code};
use rmcp::model::{CallToolRequestParams, PaginatedRequestParams};
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceError, ServiceExt};
use serde_json::Value;
use tokio::time::timeout;

use crate::payload;
use crate::stream::Endpoint;

const LIST: &str = "list_tools";
const CALL: &str = "call_tool";
/// Shorter than a call may take, so that the caller hears the true cause.
const START_WAIT: Duration = Duration::from_secs(25);
const ERROR_BYTES: usize = 2_000;

/// One server lasts for a whole lease, so that it keeps its state from call to call.
pub struct Server(RunningService<RoleClient, ()>);

pub fn operations() -> Vec<Operation> {
    let argument = |name: &str, kind: &str, required| Argument {
        name: name.to_owned(),
        kind: kind.to_owned(),
        required,
        ..Argument::default()
    };
    let operation = |name: &str, description: &str, args| Operation {
        name: name.to_owned(),
        description: description.to_owned(),
        args,
        ..Operation::default()
    };
    let list = vec![argument("cursor", "string", false)];
    let call = vec![
        argument("name", "string", true),
        argument("arguments", "object", false),
    ];
    vec![
        operation(
            LIST,
            "If its command is an MCP server: list its tools",
            list,
        ),
        operation(CALL, "If its command is an MCP server: call one tool", call),
    ]
}

impl Server {
    pub async fn start(endpoint: Endpoint) -> Result<Self, Failure> {
        let started = timeout(START_WAIT, ().serve((endpoint.reader, endpoint.writer))).await;
        started.ok().and_then(Result::ok).map(Self).ok_or_else(|| {
            let problem = "its command did not start as an MCP server; see the relay's log";
            Failure::new("unknown-action", problem)
        })
    }

    pub fn is_running(&self) -> bool {
        !self.0.is_transport_closed()
    }

    pub async fn run(&self, action: &str, args: &Object) -> Answer {
        let text = |name| args.get(name).and_then(Value::as_str).map(str::to_owned);
        let fields = if action == LIST {
            let page = PaginatedRequestParams::default().with_cursor(text("cursor"));
            self.0.list_tools(Some(page)).await.map(|it| to_object(&it))
        } else {
            let arguments = args.get("arguments").and_then(Value::as_object).cloned();
            let call = CallToolRequestParams::new(text("name").unwrap_or_default());
            let call = call.with_arguments(arguments.unwrap_or_default());
            self.0.call_tool(call).await.map(|it| to_object(&it))
        };
        match fields {
            Ok(fields) => Ok(Success {
                fields,
                ..Success::default()
            }),
            Err(ServiceError::McpError(error)) => Err(Failure {
                from_device: true,
                ..Failure::new(code::BAD_ARG, payload::cut(&error.message, ERROR_BYTES))
            }),
            Err(_) => Err(Failure::new(
                code::UNKNOWN_OUTCOME,
                "its MCP server gave no result",
            )),
        }
    }
}
