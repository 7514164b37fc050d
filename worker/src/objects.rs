//! How the Worker's parts reach its Durable Objects.

use std::cell::RefCell;

use leasehold_api::Outcome;
use leasehold_api::key::Secrets;
use leasehold_api::wire::FLEET;
use leasehold_service::admission::entrance::{Purpose, Ticket};
use leasehold_service::admission::object_name;
use leasehold_service::front::{self, Forward, Locations, Objects, TunnelEnd, Unreachable};
use leasehold_service::tenant::Message;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use worker::js_sys::Uint8Array;
use worker::{Env, Request, Response, Result, Stub, web_sys};

use crate::bindings::{self, now};

/// Asks an object to delete all that it stores.
pub const ERASE_PATH: &str = "/erase";
/// Carries a [`Ticket`]. Each request to an object is built anew, so no caller can set it.
const TICKET_HEADER: &str = "leasehold-admission";
/// A header must be ASCII, and a project's name need not be.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
const TENANTS: &str = "TENANTS";

type Reached<T> = std::result::Result<T, Unreachable>;

thread_local! {
    static LOCATIONS: RefCell<Locations> = RefCell::default();
}

/// Owns the texts of [`Secrets`].
pub struct RootSecrets([String; 2]);

impl RootSecrets {
    pub fn of(env: &Env) -> Self {
        let names = [front::SECRET_VARIABLE, front::PREVIOUS_SECRETS_VARIABLE];
        Self(names.map(|name| bindings::variable(env, name)))
    }

    pub fn get(&self) -> Secrets<'_> {
        let [current, previous] = &self.0;
        Secrets { current, previous }
    }
}

pub fn ticket_of(request: &Request) -> Result<Ticket> {
    let encoded = request.headers().get(TICKET_HEADER)?.unwrap_or_default();
    let json = percent_decode_str(&encoded).decode_utf8_lossy();
    Ok(serde_json::from_str(&json)?)
}

pub fn into_error(Unreachable(cause): Unreachable) -> worker::Error {
    cause.into()
}

fn unreachable(error: worker::Error) -> Unreachable {
    Unreachable(error.to_string())
}

fn binding_of(project: &str) -> &'static str {
    if project == FLEET {
        "FLEETS"
    } else {
        "PROJECTS"
    }
}

pub struct DurableObjects<'a> {
    pub env: &'a Env,
    /// The caller's own request. If it goes away, its call leaves the queue.
    outer: Option<&'a Request>,
}

impl<'a> DurableObjects<'a> {
    pub fn new(env: &'a Env) -> Self {
        Self { env, outer: None }
    }

    pub fn serving(env: &'a Env, request: &'a Request) -> Self {
        Self {
            env,
            outer: Some(request),
        }
    }

    pub async fn forward(&self, forward: &Forward, body: &[u8]) -> Result<Response> {
        let Forward { project, ticket } = forward;
        let init = web_sys::RequestInit::new();
        let headers = web_sys::Headers::new()?;
        let json = serde_json::to_string(ticket)?;
        let encoded = utf8_percent_encode(&json, ESCAPED).to_string();
        headers.set(TICKET_HEADER, &encoded)?;
        if matches!(ticket.purpose, Purpose::Socket { .. }) {
            headers.set("upgrade", "websocket")?;
        } else {
            init.set_method("POST");
            init.set_body(&Uint8Array::from(body));
            init.set_signal(self.outer.map(|outer| outer.inner().signal()).as_ref());
        }
        init.set_headers(&headers);
        let tenant = &ticket.caller.tenant;
        let name = object_name(tenant, project);
        let stub = self.stub(binding_of(project), tenant, &name).await?;
        let request = web_sys::Request::new_with_str_and_init("https://object/", &init)?;
        stub.fetch_with_request(request.into()).await
    }

    pub async fn tunnel(&self, end: &TunnelEnd) -> Result<Response> {
        let (init, headers) = (web_sys::RequestInit::new(), web_sys::Headers::new()?);
        headers.set("upgrade", "websocket")?;
        init.set_headers(&headers);
        let url = format!("https://object/{}/{}", end.side(), end.tunnel);
        let request = web_sys::Request::new_with_str_and_init(&url, &init)?;
        let tenant = &end.caller.tenant;
        let stub = self.stub("TUNNELS", tenant, tenant).await?;
        stub.fetch_with_request(request.into()).await
    }

    /// An object, which is made near its tenant if it is new.
    async fn stub(&self, binding: &str, tenant: &str, name: &str) -> Result<Stub> {
        let namespace = self.env.durable_object(binding)?;
        match self.location(tenant).await {
            Some(hint) => namespace.get_by_name_with_location_hint(name, &hint),
            None => namespace.get_by_name(name),
        }
    }

    async fn location(&self, tenant: &str) -> Option<String> {
        let now = now();
        if let Some(hint) = LOCATIONS.with_borrow(|known| known.get(now, tenant)) {
            return hint;
        }
        let hint = front::ask_location(self, tenant).await.ok()?;
        LOCATIONS.with_borrow_mut(|known| known.insert(now, tenant, hint.clone()));
        hint
    }

    async fn post(&self, binding: &str, name: &str, path: &str, body: &str) -> Result<Outcome> {
        let init = web_sys::RequestInit::new();
        init.set_method("POST");
        init.set_body(&body.into());
        let url = format!("https://object{path}");
        let request = web_sys::Request::new_with_str_and_init(&url, &init)?;
        let stub = self.env.durable_object(binding)?.get_by_name(name)?;
        let mut response = stub.fetch_with_request(request.into()).await?;
        let outcome: Outcome = serde_json::from_slice(&response.bytes().await?)?;
        if response.status_code() != 200 {
            return Err(outcome.message().into());
        }
        Ok(outcome)
    }

    /// A slow answer is a 200 whatever has happened, so its outcome must say that the data is gone.
    async fn erase(&self, binding: &str, name: &str) -> Reached<()> {
        let answer = self.post(binding, name, ERASE_PATH, "").await;
        match answer.map_err(unreachable)? {
            erased if erased.is_ok() => Ok(()),
            failure => Err(Unreachable(failure.message())),
        }
    }
}

impl Objects for DurableObjects<'_> {
    async fn ask_tenant(&self, tenant: &str, message: &Message) -> Reached<Outcome> {
        let body = serde_json::to_string(message)?;
        let answer = self.post(TENANTS, tenant, "/", &body).await;
        answer.map_err(unreachable)
    }

    async fn call(&self, forward: &Forward, body: &[u8]) -> Reached<Vec<u8>> {
        let mut response = self.forward(forward, body).await.map_err(unreachable)?;
        response.bytes().await.map_err(unreachable)
    }

    async fn erase_project(&self, tenant: &str, project: &str) -> Reached<()> {
        let name = object_name(tenant, project);
        self.erase(binding_of(project), &name).await
    }

    async fn erase_tenant(&self, tenant: &str) -> Reached<()> {
        self.erase(TENANTS, tenant).await
    }

    async fn fetch_public(&self, url: &str, bytes_max: usize, ms_max: u32) -> Reached<Vec<u8>> {
        crate::http::fetch(url, bytes_max, ms_max)
            .await
            .map_err(unreachable)
    }
}
