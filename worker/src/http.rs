//! Response bodies, and bounded reading of requests.

use futures_util::StreamExt;
use leasehold_protocol::{Outcome, Status, limits};
use serde::Serialize;
use worker::{Request, Response, ResponseBuilder, Result};

/// An oversized body is read and dropped up to this size, so that its sender sees the refusal
/// and not a broken connection.
const DRAINED_BYTES_MAX: usize = 16 * limits::FRAME_BYTES;

pub fn json(code: u16, body: &impl Serialize) -> Result<Response> {
    let builder = ResponseBuilder::new().with_status(code).with_header("content-type", "application/json")?;
    let builder = builder.with_header("cache-control", "no-store")?.with_header("x-content-type-options", "nosniff")?;
    let builder = match code {
        401 => builder.with_header("www-authenticate", "Bearer")?,
        503 => builder.with_header("retry-after", "1")?,
        _ => builder,
    };
    Ok(builder.fixed(serde_json::to_vec(body)?))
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
    let declared = request.headers().get("content-length")?.and_then(|length| length.parse::<u64>().ok());
    match declared {
        Some(length) if length <= limits::FRAME_BYTES as u64 => return request.bytes().await.map(Some),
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
