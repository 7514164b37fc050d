//! `/mcp`: adds what a browser needs to the service's answer, and streams a slow one.

use futures_util::{StreamExt, stream};
use leasehold_service::admission::http::Response as Reply;
use leasehold_service::front::mcp::{self, EventStream, ORIGINS_VARIABLE, Served};
use leasehold_service::front::{Caller, Request as _, oauth};
use worker::{Response, ResponseBuilder, Result};

use crate::bindings::{self, now};
use crate::http::{self, Incoming};
use crate::objects::{self, DurableObjects};

pub async fn serve(
    objects: &DurableObjects<'_>,
    request: &Incoming<'_>,
    caller: Option<Caller>,
    body: &[u8],
) -> Result<Response> {
    let Some(origin) = request.origin() else {
        return answer(objects, request, caller, body).await;
    };
    let listed = bindings::variable(objects.env, ORIGINS_VARIABLE);
    if let Some(refusal) = mcp::origin_refusal(request, &origin, &listed) {
        return http::send(refusal);
    }
    let response = answer(objects, request, caller, body).await?;
    // A browser hides from its page any answer that does not name the page's origin.
    let headers = response.headers();
    headers.set("access-control-allow-origin", &origin)?;
    headers.set("access-control-expose-headers", "www-authenticate")?;
    Ok(response)
}

async fn answer(
    objects: &DurableObjects<'_>,
    request: &Incoming<'_>,
    caller: Option<Caller>,
    body: &[u8],
) -> Result<Response> {
    let send = |reply: Reply| match reply.code == 401 && oauth::is_resource(request.path()) {
        true => http::send(reply.with_header("www-authenticate", oauth::challenge(request))),
        false => http::send(reply),
    };
    let served = mcp::serve(objects, request, caller, body).await;
    let call = match served.map_err(objects::into_error)? {
        Served::Respond(response) => return send(response),
        Served::Call(call) => call,
    };
    let mut answer = objects.forward(&call.forward, &call.body).await?;
    if call.takes_events && is_slow(&answer) {
        return stream_events(call.into_events(now()), &mut answer);
    }
    send(call.response(answer.status_code(), &answer.bytes().await?))
}

/// Whether an object's response is one that `heartbeat.js` is still writing.
fn is_slow(response: &Response) -> bool {
    let cache_control = response.headers().get("cache-control");
    matches!(cache_control, Ok(Some(value)) if value.contains("no-transform"))
}

fn stream_events(events: EventStream, answer: &mut Response) -> Result<Response> {
    let texts = stream::unfold(Some((answer.stream()?, events)), |state| async move {
        let (mut chunks, mut events) = state?;
        match chunks.next().await {
            Some(Ok(chunk)) => {
                let text = events.handle_chunk(now(), &chunk);
                Some((text, Some((chunks, events))))
            }
            _ => Some((events.finish(), None)),
        }
    });
    let mut builder = ResponseBuilder::new();
    for (name, value) in EventStream::HEADERS {
        builder = builder.with_header(name, value)?;
    }
    builder.from_stream(texts.map(Ok::<_, worker::Error>))
}
