//! What all objects share: the clock, the front, and the tenants' own objects.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::pin;
use std::task::{self, Poll, Waker};

use leasehold_api::Outcome;
use leasehold_service::front::{self, Action, Forward, Objects, Unreachable, admin};
use leasehold_service::tenant::{Context, Message, Tenant};
use serde_json::Value;

use super::Case;
use crate::START;
use crate::storage::{INJECTED, Storage};

pub const ROOT_SECRET: &str = "the simulated server's root secret";

pub struct HttpRequest {
    pub method: &'static str,
    pub path: String,
    pub headers: Vec<(&'static str, String)>,
}

impl HttpRequest {
    pub fn new(method: &'static str, path: String, key: &str) -> Self {
        Self {
            method,
            path,
            headers: vec![("authorization", format!("Bearer {key}"))],
        }
    }
}

impl front::Request for HttpRequest {
    fn method(&self) -> &str {
        self.method
    }

    fn path(&self) -> &str {
        &self.path
    }

    fn header(&self, name: &str) -> Option<String> {
        let (_, value) = self.headers.iter().find(|(given, _)| *given == name)?;
        Some(value.clone())
    }

    fn query(&self) -> Vec<(String, String)> {
        Vec::new()
    }

    fn origin_host(&self) -> Option<String> {
        None
    }
}

pub struct Cloud {
    pub now: Cell<u64>,
    tenants: RefCell<BTreeMap<String, (Tenant, Storage)>>,
    messages: Cell<u64>,
    /// While this is set, whatever moves between an object and its tenant is lost.
    pub is_link_down: Cell<bool>,
    /// How many messages are on their way to a tenant, or back.
    pub under_way: Cell<u64>,
    /// The calls in reports that arrived, but whose verdicts were lost.
    pub unconfirmed_calls: Cell<u64>,
    pub cases: RefCell<Vec<Case>>,
}

impl Cloud {
    pub fn new() -> Self {
        Self {
            now: Cell::new(START),
            tenants: RefCell::default(),
            messages: Cell::new(0),
            is_link_down: Cell::new(false),
            under_way: Cell::new(0),
            unconfirmed_calls: Cell::new(0),
            cases: RefCell::default(),
        }
    }

    pub fn route(&self, request: &HttpRequest) -> Action {
        front::route(request, ROOT_SECRET.into(), self.now.get())
    }

    /// A request on an admin route, which must succeed.
    pub fn administer(&self, request: &HttpRequest, body: &Value) -> Value {
        let Action::Admin(call) = self.route(request) else {
            panic!("{} is no admin route", request.path);
        };
        let body = body.to_string();
        let served = pin!(admin::serve(
            self,
            ROOT_SECRET.into(),
            call,
            body.as_bytes()
        ));
        let Poll::Ready(served) = served.poll(&mut task::Context::from_waker(Waker::noop())) else {
            panic!("an admin's request never waits here");
        };
        let response = served.unwrap().response;
        let reply = serde_json::from_slice(&response.body.unwrap()).unwrap();
        assert_eq!(response.code, 200, "{reply}");
        reply
    }

    pub fn hibernate_tenants(&self) {
        for (id, (tenant, _)) in self.tenants.borrow_mut().iter_mut() {
            *tenant = Tenant::new(id);
        }
    }

    /// One way of a message's journey, during which anything else may happen.
    async fn travel(&self, loss: Case) -> Result<(), Unreachable> {
        let _under_way = UnderWay::new(&self.under_way);
        pause().await;
        if self.is_link_down.get() {
            self.cases.borrow_mut().push(loss);
            return Err(Unreachable(INJECTED.to_owned()));
        }
        Ok(())
    }
}

/// Counts a message for as long as it travels. A crash may drop it on the way.
struct UnderWay<'a>(&'a Cell<u64>);

impl<'a> UnderWay<'a> {
    fn new(count: &'a Cell<u64>) -> Self {
        count.update(|count| count + 1);
        Self(count)
    }
}

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        self.0.update(|count| count - 1);
    }
}

/// Lets other events run. The world decides when this one goes on.
pub async fn pause() {
    let mut has_paused = false;
    let poll = |_: &mut task::Context<'_>| match std::mem::replace(&mut has_paused, true) {
        true => Poll::Ready(()),
        false => Poll::Pending,
    };
    std::future::poll_fn(poll).await;
}

impl Objects for Cloud {
    async fn ask_tenant(&self, id: &str, message: &Message) -> Result<Outcome, Unreachable> {
        let report = match message {
            Message::Report(report) => Some(report),
            _ => None,
        };
        if report.is_some() {
            self.travel(Case::LostReport).await?;
        }
        let outcome = self.deliver(id, message)?;
        if let Some(report) = report
            && let Err(lost) = self.travel(Case::LostVerdict).await
        {
            let calls = report.calls + report.refused;
            self.unconfirmed_calls.update(|sum| sum + calls);
            return Err(lost);
        }
        Ok(outcome)
    }

    async fn call(&self, _: &Forward, _: &[u8]) -> Result<Vec<u8>, Unreachable> {
        panic!("remote MCP is not simulated");
    }

    async fn erase_project(&self, _: &str, _: &str) -> Result<(), Unreachable> {
        panic!("deletion is not simulated");
    }

    async fn erase_tenant(&self, _: &str) -> Result<(), Unreachable> {
        panic!("deletion is not simulated");
    }
}

impl Cloud {
    fn deliver(&self, id: &str, message: &Message) -> Result<Outcome, Unreachable> {
        self.messages.update(|count| count + 1);
        let mut tenants = self.tenants.borrow_mut();
        let (tenant, storage) = tenants
            .entry(id.to_owned())
            .or_insert_with(|| (Tenant::new(id), Storage::default()));
        let context = Context {
            sql: storage,
            now: self.now.get(),
            secrets: ROOT_SECRET.into(),
            random: &format!("{:08x}", self.messages.get()).repeat(4),
        };
        let arrived = serde_json::from_str(&serde_json::to_string(message)?)?;
        Ok(tenant.handle(&context, arrived).unwrap())
    }
}
