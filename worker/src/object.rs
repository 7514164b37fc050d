//! The Durable Object of a project or a fleet: turns the runtime's events into the service's inputs.

use std::pin::pin;

use futures_util::future::{Either, select};
use leasehold_api::key::Role;
use leasehold_api::outcome::RETRY_AFTER;
use leasehold_api::wire::{Call, ClientFrame, PING, PONG, ServerFrame};
use leasehold_api::{Invalid, Object, Outcome, Status, args, devices, limits};
use leasehold_service::{Input, Line};
use wasm_bindgen::prelude::wasm_bindgen;
use worker::js_sys::Promise;
use worker::wasm_bindgen_futures::JsFuture;
use worker::worker_sys::WebSocketRequestResponsePair;
use worker::{
    DurableObject, Env, Request, Response, Result, State, WebSocket, WebSocketIncomingMessage,
    WebSocketPair, durable_object,
};

use crate::batch::Batcher;
use crate::lines::Attachment;
use crate::objects::{Admission, ERASE_PATH, Purpose};
use crate::{bindings, http};

/// Below the runtime's own limit, past which accepting a socket would trap.
const SOCKETS_MAX: usize = 20_000;

#[durable_object]
pub struct ProjectObject {
    batcher: Batcher,
}

impl DurableObject for ProjectObject {
    fn new(state: State, env: Env) -> Self {
        if let Ok(pair) = WebSocketRequestResponsePair::new(PING, PONG) {
            state.set_websocket_auto_response(&pair);
        }
        Self {
            batcher: Batcher::new(state, env),
        }
    }

    async fn fetch(&self, mut request: Request) -> Result<Response> {
        let body = request.bytes().await?;
        if request.path() == ERASE_PATH {
            return self
                .batcher
                .erase()
                .await
                .and_then(|()| http::json(200, &Outcome::ok()));
        }
        let Admission {
            key,
            session,
            purpose,
        } = Admission::of(&request)?;
        if let Some(refusal) = self.batcher.admit(&key).await? {
            return http::outcome(&refusal);
        }
        let line = Line {
            id: bindings::random_uuid(),
            key,
            session,
            socket: matches!(purpose, Purpose::Socket { .. }),
        };
        let tool = match purpose {
            Purpose::Socket {
                watch_after,
                protocol,
            } => return self.accept(line, watch_after, protocol).await,
            Purpose::Tool { name, request_id } => Some((name, request_id)),
            Purpose::Frame => None,
        };
        let is_plain = tool.is_some();
        let frame = match tool {
            Some((name, request_id)) => plain_call(name, request_id, &body),
            None => serde_json::from_slice(&body).map_err(unreadable_frame),
        };
        let frame = match frame {
            Ok(frame) => frame,
            Err(invalid) => return http::json(400, &Outcome::from(invalid)),
        };
        match self.exchange(&request, line, frame, body.len()).await {
            Some(answer) if !is_plain => http::json(200, &answer),
            Some(ServerFrame::Result { result, .. })
                if result.0.contains_key(RETRY_AFTER) || result.get("revoked") == true =>
            {
                http::outcome(&result)
            }
            Some(ServerFrame::Result { result, .. }) => http::json(200, &result),
            Some(ServerFrame::Retry { message }) => http::refuse(
                503,
                Status::Unavailable,
                format!("The call failed ({message}). Send it again, with the same request key."),
            ),
            _ => http::refuse(503, Status::Cancelled, "The request was abandoned."),
        }
    }

    async fn alarm(&self) -> Result<Response> {
        self.batcher.submit(Input::Alarm, 0).await;
        Response::empty()
    }

    async fn websocket_message(
        &self,
        socket: WebSocket,
        message: WebSocketIncomingMessage,
    ) -> Result<()> {
        let bytes = match &message {
            WebSocketIncomingMessage::String(text) => text.as_bytes(),
            WebSocketIncomingMessage::Binary(bytes) => bytes,
        };
        let Some(Attachment { line, .. }) = Attachment::of(&socket) else {
            return socket.close(Some(1012), Some("reconnect"));
        };
        let bytes_max = if line.key.role == Role::Relay {
            devices::limits::RELAY_FRAME_BYTES
        } else {
            limits::FRAME_BYTES
        };
        let frame = if bytes.len() > bytes_max {
            Err(args::too_large())
        } else {
            serde_json::from_slice(bytes).map_err(unreadable_frame)
        };
        match frame {
            Ok(frame) => {
                self.batcher
                    .submit(Input::Frame { line, frame }, bytes.len())
                    .await
            }
            Err(invalid) => socket.send(&ServerFrame::Error {
                message: invalid.to_string(),
            })?,
        }
        Ok(())
    }

    async fn websocket_close(
        &self,
        socket: WebSocket,
        _code: usize,
        _reason: String,
        _was_clean: bool,
    ) -> Result<()> {
        self.hang_up(&socket).await
    }

    async fn websocket_error(&self, socket: WebSocket, _error: worker::Error) -> Result<()> {
        self.hang_up(&socket).await
    }
}

#[wasm_bindgen]
impl ProjectObject {
    /// The id of a socket's line, for [`Self::join`].
    #[wasm_bindgen(js_name = lineOf)]
    pub fn line_of(&self, socket: worker::web_sys::WebSocket) -> String {
        Attachment::of(&socket.into())
            .map(|attachment| attachment.line.id)
            .unwrap_or_default()
    }

    /// Takes a message into the open batch, with none of the promises that an event costs. After
    /// `false`, the message must be handed over as an event.
    pub fn join(&self, line: &str, message: &str) -> bool {
        self.batcher.join(message.len(), || {
            let line = self.batcher.lines.borrow().of_socket(line)?;
            Some(Input::Frame {
                line,
                frame: serde_json::from_str(message).ok()?,
            })
        })
    }
}

impl ProjectObject {
    async fn accept(
        &self,
        line: Line,
        watch_after: Option<u64>,
        protocol: Option<String>,
    ) -> Result<Response> {
        if self.batcher.lines.borrow().socket_count() >= SOCKETS_MAX {
            return http::refuse(
                503,
                Status::Unavailable,
                format!("This project has {SOCKETS_MAX} sockets open. Use HTTP."),
            );
        }
        // A relay's key may open only the fleet's socket, and may not watch it.
        if line.key.role == Role::Relay && (watch_after.is_some() || !self.batcher.is_fleet()) {
            return http::refuse(
                403,
                Status::Denied,
                "A relay's key is only for `leasehold relay`.",
            );
        }
        let WebSocketPair { client, server } = WebSocketPair::new()?;
        let attachment = Attachment {
            line: line.clone(),
            watching: watch_after.is_some(),
        };
        self.batcher.state.accept_web_socket(&server);
        attachment.attach_to(&server)?;
        self.batcher
            .lines
            .borrow_mut()
            .add_socket(attachment, server);
        self.batcher
            .submit(Input::Open { line, watch_after }, 0)
            .await;
        let response = Response::from_websocket(client)?;
        protocol.map_or(Ok(()), |protocol| {
            response.headers().set("sec-websocket-protocol", &protocol)
        })?;
        Ok(response)
    }

    async fn hang_up(&self, socket: &WebSocket) -> Result<()> {
        if let Some(Attachment { line, .. }) = Attachment::of(socket) {
            self.close(line).await;
        }
        Ok(())
    }

    async fn close(&self, line: Line) {
        let was_open = self.batcher.lines.borrow_mut().remove(&line.id);
        // One that the object hung up on is dealt with. After a deletion, it must not bring the tables back.
        if was_open || self.batcher.has_data() {
            self.batcher.submit(Input::Close { line }, 0).await;
        }
    }

    /// The answer to one frame over HTTP, or `None` if the caller went away first.
    async fn exchange(
        &self,
        request: &Request,
        line: Line,
        frame: ClientFrame,
        bytes: usize,
    ) -> Option<ServerFrame> {
        let mut answer = self.batcher.lines.borrow_mut().add_request(line.clone());
        self.batcher
            .submit(
                Input::Frame {
                    line: line.clone(),
                    frame,
                },
                bytes,
            )
            .await;
        if let Some(frame) = answer.try_recv().ok()? {
            return Some(frame);
        }
        let signal = request.inner().signal();
        if !signal.aborted() {
            let aborted = JsFuture::from(Promise::new(&mut |resolve, _| {
                signal.set_onabort(Some(&resolve))
            }));
            if let Either::Left((frame, _)) = select(answer, pin!(aborted)).await {
                return frame.ok();
            }
        }
        self.close(line).await;
        None
    }
}

/// A call on the plain HTTP route. An empty body means no arguments.
fn plain_call(
    tool: String,
    request_id: Option<String>,
    body: &[u8],
) -> std::result::Result<ClientFrame, Invalid> {
    let mut args: Object = args::parse_json(body)?;
    if let Some(id) = request_id {
        let given = args.insert("request_id".to_owned(), id.as_str().into());
        if given.is_some_and(|given| !given.is_null() && given != id) {
            return Err(Invalid::new(
                "request_id",
                "differs from the Idempotency-Key header; give one of them",
            ));
        }
    }
    Ok(ClientFrame::Call(Call {
        id: 0,
        tool,
        args,
        ..Call::default()
    }))
}

fn unreadable_frame(error: serde_json::Error) -> Invalid {
    let cause = leasehold_api::outcome::quoted(&error.to_string());
    Invalid::new(
        "frame",
        format!(
            "is not one that Leasehold {} reads ({cause}); upgrade the older side",
            leasehold_api::VERSION
        ),
    )
}
