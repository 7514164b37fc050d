//! How the Worker's parts reach its Durable Objects. During a deploy they can be of different
//! versions, so these messages only ever gain fields.

use std::cell::RefCell;
use std::collections::BTreeMap;

use leasehold_api::Outcome;
use leasehold_api::key::Identity;
use leasehold_api::wire::FLEET;
use leasehold_service::tenant::{Message, Report, Verdict};
use serde::{Deserialize, Serialize};
use worker::js_sys::Uint8Array;
use worker::{Date, Env, Request, Response, Result, web_sys};

pub const SECRET: &str = "LEASEHOLD_ROOT_SECRET";
/// Asks an object to delete all that it stores.
pub const ERASE_PATH: &str = "/erase";
/// How long the front remembers a tenant's location hint.
const LOCATION_MS: u64 = 5 * 60 * 1_000;
const LOCATIONS_MAX: usize = 10_000;

thread_local! {
    static LOCATIONS: RefCell<BTreeMap<String, (Option<String>, u64)>> = RefCell::default();
}

/// What the front tells a project or a fleet.
#[derive(Debug, Serialize, Deserialize)]
pub struct Admission {
    pub key: Identity,
    pub session: Option<String>,
    pub purpose: Purpose,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// The body is the tool's arguments.
    Tool {
        name: String,
        request_id: Option<String>,
    },
    /// The body is one frame.
    Frame,
    /// A watcher is sent the history after this entry.
    Socket {
        watch_after: Option<u64>,
        protocol: Option<String>,
    },
}

/// Carries an [`Admission`]. Each request to an object is built anew, so no caller can set it.
const ADMISSION_HEADER: &str = "leasehold-admission";

/// A header is ASCII, and a project's name need not be.
const ESCAPED: &percent_encoding::AsciiSet = &percent_encoding::CONTROLS.add(b'%');

impl Admission {
    pub fn of(request: &Request) -> Result<Self> {
        let encoded = request.headers().get(ADMISSION_HEADER)?.unwrap_or_default();
        Ok(serde_json::from_str(
            &percent_encoding::percent_decode_str(&encoded).decode_utf8_lossy(),
        )?)
    }
}

pub fn secret(env: &Env) -> String {
    crate::bindings::variable(env, SECRET)
}

/// These names address stored data, so their form cannot change.
fn place(tenant: &str, project: &str) -> (&'static str, String) {
    (
        if project == FLEET {
            "FLEETS"
        } else {
            "PROJECTS"
        },
        format!("{tenant}/{project}"),
    )
}

/// `outer` is the caller's own request: one that goes away leaves the queue.
pub async fn forward(
    env: &Env,
    project: &str,
    admission: &Admission,
    body: &[u8],
    outer: Option<&Request>,
) -> Result<Response> {
    let (init, headers) = (web_sys::RequestInit::new(), web_sys::Headers::new()?);
    let json = serde_json::to_string(admission)?;
    headers.set(
        ADMISSION_HEADER,
        &percent_encoding::utf8_percent_encode(&json, ESCAPED).to_string(),
    )?;
    if matches!(admission.purpose, Purpose::Socket { .. }) {
        headers.set("upgrade", "websocket")?;
    } else {
        init.set_method("POST");
        init.set_body(&Uint8Array::from(body));
        init.set_signal(outer.map(|outer| outer.inner().signal()).as_ref());
    }
    init.set_headers(&headers);
    let (binding, name) = place(&admission.key.tenant, project);
    let namespace = env.durable_object(binding)?;
    let stub = match location(env, &admission.key.tenant).await {
        Some(hint) => namespace.get_by_name_with_location_hint(&name, &hint)?,
        None => namespace.get_by_name(&name)?,
    };
    stub.fetch_with_request(
        web_sys::Request::new_with_str_and_init("https://object/", &init)?.into(),
    )
    .await
}

/// A hint only counts when an object is first used, so a stale or missing one does no harm.
async fn location(env: &Env, tenant: &str) -> Option<String> {
    let now = Date::now().as_millis();
    if let Some((known, _)) = LOCATIONS.with_borrow(|known| {
        known
            .get(tenant)
            .filter(|(_, at)| now.abs_diff(*at) < LOCATION_MS)
            .cloned()
    }) {
        return known;
    }
    let location = ask_tenant(env, tenant, &Message::Location)
        .await
        .ok()?
        .get("location")
        .as_str()
        .map(str::to_owned);
    LOCATIONS.with_borrow_mut(|known| {
        if known.len() >= LOCATIONS_MAX {
            known.clear();
        }
        known.insert(tenant.to_owned(), (location.clone(), now));
    });
    location
}

pub async fn ask_tenant(env: &Env, tenant: &str, message: &Message) -> Result<Outcome> {
    post(
        env,
        "TENANTS",
        tenant,
        "/",
        &serde_json::to_string(message)?,
    )
    .await
}

/// A tenant that does not exist has no live keys.
pub async fn report(env: &Env, tenant: &str, report: Report) -> Result<Verdict> {
    let outcome = ask_tenant(env, tenant, &Message::Report(report)).await?;
    Ok(
        serde_json::from_value::<Option<Verdict>>(outcome.get("verdict").clone())?
            .unwrap_or_default(),
    )
}

pub async fn erase_project(env: &Env, tenant: &str, project: &str) -> Result<()> {
    let (binding, name) = place(tenant, project);
    post(env, binding, &name, ERASE_PATH, "").await.map(drop)
}

pub async fn erase_tenant(env: &Env, tenant: &str) -> Result<()> {
    post(env, "TENANTS", tenant, ERASE_PATH, "").await.map(drop)
}

async fn post(env: &Env, binding: &str, name: &str, path: &str, body: &str) -> Result<Outcome> {
    let init = web_sys::RequestInit::new();
    init.set_method("POST");
    init.set_body(&body.into());
    let request = web_sys::Request::new_with_str_and_init(&format!("https://object{path}"), &init)?;
    let mut response = env
        .durable_object(binding)?
        .get_by_name(name)?
        .fetch_with_request(request.into())
        .await?;
    let outcome: Outcome = serde_json::from_slice(&response.bytes().await?)?;
    if response.status_code() == 200 {
        Ok(outcome)
    } else {
        Err(outcome.message().into())
    }
}
