//! The Durable Object of a project or a fleet. It turns the runtime's events into inputs.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::rc::Rc;

use futures_util::future::{Either, select};
use leasehold_api::Outcome;
use leasehold_api::wire::{ClientFrame, PING, PONG, ServerFrame};
use leasehold_service::admission::entrance::{self, Purpose, SocketRequest};
use leasehold_service::admission::http::Response as Reply;
use leasehold_service::admission::{Batcher, Next};
use leasehold_service::{Input, Line};
use wasm_bindgen::JsValue;
use wasm_bindgen::prelude::wasm_bindgen;
use worker::js_sys::Promise;
use worker::wasm_bindgen_futures::{JsFuture, future_to_promise};
use worker::worker_sys::WebSocketRequestResponsePair;
use worker::{
    DurableObject, Env, Request, Response, Result, State, WebSocket, WebSocketIncomingMessage,
    WebSocketPair, durable_object,
};

use crate::batch::Driver;
use crate::lines::{self, Attachment};
use crate::objects::{self, ERASE_PATH};
use crate::{bindings, http};

#[durable_object]
pub struct ProjectObject {
    driver: Rc<Driver>,
}

impl DurableObject for ProjectObject {
    fn new(state: State, env: Env) -> Self {
        if let Ok(pair) = WebSocketRequestResponsePair::new(PING, PONG) {
            state.set_websocket_auto_response(&pair);
        }
        Self {
            driver: Rc::new(Driver::new(state, env)),
        }
    }

    async fn fetch(&self, mut request: Request) -> Result<Response> {
        let body = request.bytes().await?;
        if request.path() == ERASE_PATH {
            self.driver.erase().await?;
            return http::send(Reply::of(&Outcome::ok()));
        }
        let ticket = objects::ticket_of(&request)?;
        let admitted = self.driver.admit(&ticket.caller).await;
        if let Some(refusal) = admitted.map_err(objects::into_error)? {
            return http::send(Reply::of(&refusal));
        }
        let line = Line {
            id: bindings::random_uuid(),
            key: ticket.caller,
            session: ticket.session,
            socket: matches!(ticket.purpose, Purpose::Socket { .. }),
        };
        let is_tool_route = matches!(ticket.purpose, Purpose::Tool { .. });
        let read = match ticket.purpose {
            Purpose::Socket {
                watch_after,
                protocol,
            } => return self.accept(line, watch_after, protocol).await,
            Purpose::Tool { name, request_id } => entrance::read_tool_call(name, request_id, &body),
            Purpose::Frame => entrance::read_frame(&body),
        };
        let frame = match read {
            Ok(frame) => frame,
            Err(invalid) => return http::send(Reply::of(&invalid.into())),
        };
        let answer = self.exchange(&request, line, frame, body.len()).await;
        if is_tool_route {
            http::send(entrance::tool_response(answer))
        } else {
            http::send(entrance::frame_response(answer))
        }
    }

    async fn alarm(&self) -> Result<Response> {
        self.driver.submit(Input::Alarm, 0).await;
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
        match entrance::read_message(line.key.role, bytes) {
            Ok(frame) => {
                let input = Input::Frame { line, frame };
                self.driver.submit(input, bytes.len()).await;
                Ok(())
            }
            Err(invalid) => socket.send(&ClientFrame::refuse(bytes, invalid)),
        }
    }

    async fn websocket_close(
        &self,
        socket: WebSocket,
        code: usize,
        _reason: String,
        _was_clean: bool,
    ) -> Result<()> {
        self.close_socket(&socket, lines::is_cut(code)).await;
        Ok(())
    }

    async fn websocket_error(&self, socket: WebSocket, _error: worker::Error) -> Result<()> {
        self.close_socket(&socket, true).await;
        Ok(())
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

    /// Takes a message into a batch, with none of the promises that an event costs. `true` says
    /// that it opened the batch, which the caller must flush after a timer. Without an answer, the
    /// message must be handed over as an event.
    pub fn join(&self, line_id: &str, message: &str) -> Option<bool> {
        let line = self.driver.lines.borrow().of_socket(line_id)?;
        let next = self.driver.batcher.borrow_mut().try_push(line, message)?;
        Some(next != Next::Nothing)
    }

    /// Commits the batch. There is a promise only if something must be waited for first.
    pub fn flush(&self) -> Option<Promise> {
        if self.driver.try_flush() {
            return None;
        }
        let driver = Rc::clone(&self.driver);
        Some(future_to_promise(AssertUnwindSafe(async move {
            driver.flush().await;
            Ok(JsValue::UNDEFINED)
        })))
    }
}

impl ProjectObject {
    async fn accept(
        &self,
        line: Line,
        watch_after: Option<u64>,
        protocol: Option<String>,
    ) -> Result<Response> {
        let driver = &self.driver;
        let socket_request = SocketRequest {
            role: line.key.role,
            is_watcher: watch_after.is_some(),
            is_to_fleet: driver.batcher.borrow().is_fleet(),
            open_sockets: driver.lines.borrow().socket_count(),
        };
        if let Some(refusal) = socket_request.refusal() {
            return http::send(refusal);
        }
        let WebSocketPair { client, server } = WebSocketPair::new()?;
        let attachment = Attachment {
            line: line.clone(),
            watching: watch_after.is_some(),
            heard_at: bindings::now(),
        };
        driver.state.accept_web_socket(&server);
        attachment.attach_to(&server)?;
        driver.lines.borrow_mut().add_socket(attachment, server);
        driver.submit(Input::Open { line, watch_after }, 0).await;
        let response = Response::from_websocket(client)?;
        if let Some(protocol) = protocol {
            let headers = response.headers();
            headers.set("sec-websocket-protocol", &protocol)?;
        }
        Ok(response)
    }

    async fn close_socket(&self, socket: &WebSocket, is_cut: bool) {
        if let Some(Attachment { line, .. }) = Attachment::of(socket) {
            self.close(line, is_cut).await;
        }
    }

    async fn close(&self, line: Line, is_cut: bool) {
        let was_open = self.driver.lines.borrow_mut().remove(&line.id);
        if Batcher::needs_close(&*self.driver, was_open) {
            let input = if is_cut {
                Input::Cut { line }
            } else {
                Input::Close { line }
            };
            self.driver.submit(input, 0).await;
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
        let mut answer = self.driver.lines.borrow_mut().add_request(line.clone());
        let input = Input::Frame {
            line: line.clone(),
            frame,
        };
        self.driver.submit(input, bytes).await;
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
        self.close(line, false).await;
        None
    }
}
