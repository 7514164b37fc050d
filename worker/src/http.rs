//! Converts between the runtime's requests and responses and the service's.

use futures_util::StreamExt;
use leasehold_service::admission::http;
use leasehold_service::front::body::{Chunks, Reading};
use leasehold_service::front::{self, Request as _};
use worker::{Fetch, Request, Response, ResponseBuilder, Result, Url, web_sys};

pub struct Incoming<'a> {
    request: &'a Request,
    method: String,
    path: String,
}

impl<'a> Incoming<'a> {
    pub fn new(request: &'a Request) -> Self {
        Self {
            request,
            method: request.inner().method(),
            path: request.path(),
        }
    }

    /// Whether a web page sent the request, and from where.
    pub fn origin(&self) -> Option<String> {
        self.header("origin")
    }
}

impl front::Request for Incoming<'_> {
    fn method(&self) -> &str {
        &self.method
    }

    fn path(&self) -> &str {
        &self.path
    }

    fn header(&self, name: &str) -> Option<String> {
        let value = self.request.headers().get(name).ok()?;
        value.filter(|value| !value.is_empty())
    }

    fn query(&self) -> Vec<(String, String)> {
        match self.request.url() {
            Ok(url) => url.query_pairs().into_owned().collect(),
            Err(_) => Vec::new(),
        }
    }

    fn origin_host(&self) -> Option<String> {
        let url = Url::parse(&self.origin()?).ok()?;
        url.host_str().map(str::to_owned)
    }
}

pub fn send(response: http::Response) -> Result<Response> {
    let mut builder = ResponseBuilder::new().with_status(response.code);
    for (name, value) in &response.headers {
        builder = builder.with_header(name, value)?;
    }
    Ok(match response.body {
        Some(body) => builder.fixed(body),
        None => builder.empty(),
    })
}

/// The body, or `None` if it is too large.
pub async fn read_body(request: &mut Request) -> Result<Option<Vec<u8>>> {
    if request.inner().body().is_none() {
        return Ok(Some(Vec::new()));
    }
    let declared = request.headers().get("content-length")?;
    match Reading::for_length(declared.and_then(|length| length.parse().ok())) {
        Reading::AtOnce => Ok(Some(request.bytes().await?)),
        Reading::Refuse => Ok(None),
        Reading::InChunks => {
            let mut stream = request.stream()?;
            let mut chunks = Chunks::default();
            while chunks.wants_more()
                && let Some(chunk) = stream.next().await
            {
                chunks.push(&chunk?);
            }
            Ok(chunks.finish())
        }
    }
}

/// See [`front::Objects::fetch_public`].
pub async fn fetch(url: &str, bytes_max: usize, ms_max: u32) -> Result<Vec<u8>> {
    let init = web_sys::RequestInit::new();
    init.set_redirect(web_sys::RequestRedirect::Manual);
    init.set_signal(Some(&web_sys::AbortSignal::timeout_with_u32(ms_max)));
    let request = web_sys::Request::new_with_str_and_init(url, &init)?;
    let mut response = Fetch::Request(request.into()).send().await?;
    if response.status_code() != 200 {
        return Err("it is no 200".into());
    }
    let (mut chunks, mut body) = (response.stream()?, Vec::new());
    while let Some(chunk) = chunks.next().await {
        body.extend(chunk?);
        if body.len() > bytes_max {
            return Err("it is too large".into());
        }
    }
    Ok(body)
}
