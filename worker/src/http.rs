//! Response bodies, and bounded reading of requests.

use futures_util::StreamExt;
use leasehold_api::outcome::RETRY_AFTER;
use leasehold_api::{Outcome, Status, limits};
use serde::Serialize;
use worker::{Request, Response, ResponseBuilder, Result};

/// An oversized body is read and dropped up to this size, so that its sender sees the refusal
/// and not a broken connection.
const DRAINED_BYTES_MAX: usize = 16 * limits::FRAME_BYTES;

pub fn json(code: u16, body: &impl Serialize) -> Result<Response> {
    let builder = ResponseBuilder::new()
        .with_status(code)
        .with_header("content-type", "application/json")?;
    let builder = builder
        .with_header("cache-control", "no-store")?
        .with_header("x-content-type-options", "nosniff")?;
    let builder = match code {
        401 => builder.with_header("www-authenticate", "Bearer")?,
        503 => builder.with_header("retry-after", "1")?,
        _ => builder,
    };
    Ok(builder.fixed(serde_json::to_vec(body)?))
}

/// A result of the front or of an admin route, under the HTTP status that fits it.
pub fn outcome(outcome: &Outcome) -> Result<Response> {
    let retry_after = outcome.get(RETRY_AFTER).as_u64();
    let code = match outcome.status() {
        Status::Ok => 200,
        Status::Invalid => 400,
        Status::Denied if outcome.get("revoked") == true => 401,
        Status::Denied => 403,
        Status::NotFound | Status::None => 404,
        Status::Conflict => 409,
        _ if retry_after.is_some() => 429,
        Status::Cancelled | Status::Unavailable => 503,
    };
    let response = json(code, outcome)?;
    retry_after.map_or(Ok(()), |secs| {
        response.headers().set("retry-after", &secs.to_string())
    })?;
    Ok(response)
}

pub fn wrong_method(allowed: &str) -> Result<Response> {
    let response = refuse(405, Status::Invalid, format!("This route takes {allowed}."))?;
    response.headers().set("allow", allowed)?;
    Ok(response)
}

/// Whether an object's response is one that `heartbeat.js` is still writing.
pub fn is_slow(response: &Response) -> bool {
    response
        .headers()
        .get("cache-control")
        .ok()
        .flatten()
        .is_some_and(|value| value.contains("no-transform"))
}

/// A blank header counts as missing.
pub fn header(request: &Request, name: &str) -> Option<String> {
    request
        .headers()
        .get(name)
        .ok()
        .flatten()
        .filter(|value| !value.is_empty())
}

/// Every refusal has the shape of a tool's result.
pub fn refuse(code: u16, status: Status, message: impl Into<String>) -> Result<Response> {
    json(code, &Outcome::failure(status, message))
}

/// The body, or `None` if it is too large.
pub async fn read_body(request: &mut Request) -> Result<Option<Vec<u8>>> {
    if request.inner().body().is_none() {
        return Ok(Some(Vec::new()));
    }
    let declared = request
        .headers()
        .get("content-length")?
        .and_then(|length| length.parse::<u64>().ok());
    match declared {
        Some(length) if length <= limits::FRAME_BYTES as u64 => {
            return request.bytes().await.map(Some);
        }
        Some(length) if length > DRAINED_BYTES_MAX as u64 => return Ok(None),
        _ => {}
    }
    let (mut body, mut length) = (Vec::new(), 0);
    let mut chunks = request.stream()?;
    while length <= DRAINED_BYTES_MAX
        && let Some(chunk) = chunks.next().await.transpose()?
    {
        length += chunk.len();
        if length <= limits::FRAME_BYTES {
            body.extend(chunk);
        }
    }
    Ok((length <= limits::FRAME_BYTES).then_some(body))
}
