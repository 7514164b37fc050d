//! A server's front and its tenants, joined in memory.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::pin;
use std::task::{Poll, Waker};

use leasehold_api::Outcome;
use leasehold_service::admission::http::Response;
use leasehold_service::front::{self, Action, Forward, Objects, Unreachable, admin};
use leasehold_service::tenant::{Context, Message, Tenant};
use leasehold_sql::Sqlite;
use serde_json::{Value, json};

use crate::{SECRET, START};

pub struct Request {
    method: String,
    path: String,
    query: Vec<(String, String)>,
    headers: BTreeMap<String, String>,
}

impl Request {
    /// `line` is a method and a URL, such as `POST /mcp?project=shop`.
    pub fn new(line: &str) -> Self {
        let (method, url) = line.split_once(' ').unwrap();
        let (path, query) = url.split_once('?').unwrap_or((url, ""));
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        Self {
            method: method.into(),
            path: path.into(),
            query: pairs
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            headers: BTreeMap::new(),
        }
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    pub fn by(self, key: &str) -> Self {
        self.with("authorization", &format!("Bearer {key}"))
    }

    pub fn route(&self) -> Action {
        front::route(self, SECRET.into(), START)
    }
}

impl front::Request for Request {
    fn method(&self) -> &str {
        &self.method
    }

    fn path(&self) -> &str {
        &self.path
    }

    fn header(&self, name: &str) -> Option<String> {
        self.headers.get(name).cloned()
    }

    fn query(&self) -> Vec<(String, String)> {
        self.query.clone()
    }

    fn origin_host(&self) -> Option<String> {
        let (_, address) = self.headers.get("origin")?.split_once("://")?;
        address.split(':').next().map(str::to_owned)
    }
}

type MessageFilter = fn(&Message) -> bool;

#[derive(Default)]
pub struct Server {
    tenants: RefCell<BTreeMap<String, (Tenant, Sqlite)>>,
    messages: Cell<u64>,
    /// The next message for which this is true is lost.
    pub lose: Cell<Option<MessageFilter>>,
    /// The names of the objects that were erased, in order.
    pub erased: RefCell<Vec<String>>,
    pub audits: RefCell<Vec<Value>>,
}

impl Server {
    pub fn try_admin(&self, request: Request, body: &Value) -> Result<Response, Unreachable> {
        let body = body.to_string();
        match request.route() {
            Action::Admin(call) => {
                let served = finish(admin::serve(self, SECRET.into(), call, body.as_bytes()))?;
                let audit = served.audit.map(|audit| json!(audit));
                self.audits.borrow_mut().extend(audit);
                Ok(served.response)
            }
            Action::SignIn => finish(front::sign_in(self, SECRET.into(), body.as_bytes())),
            Action::Respond(response) => Ok(response),
            other => panic!("{other:?} is no admin route"),
        }
    }

    pub fn admin(&self, request: Request, body: Value) -> (u16, Value) {
        let response = self.try_admin(request, &body).unwrap();
        (response.code, body_of(&response))
    }

    /// A request by the operator, which must succeed.
    #[track_caller]
    pub fn operate(&self, request: Request, body: Value) -> Value {
        let (code, reply) = self.admin(request.by(SECRET), body);
        assert_eq!(code, 200, "{reply}");
        reply
    }

    /// Returns its id.
    pub fn create_tenant(&self, name: &str) -> String {
        let created = self.operate(Request::new("POST /v1/tenants"), json!({"name": name}));
        text(&created["id"])
    }

    /// Returns the key.
    pub fn create_key(&self, tenant: &str, body: Value) -> String {
        let request = Request::new("POST /v1/keys").with("leasehold-tenant", tenant);
        text(&self.operate(request, body)["key"])
    }
}

impl Objects for Server {
    async fn ask_tenant(&self, id: &str, message: &Message) -> Result<Outcome, Unreachable> {
        if self.lose.get().is_some_and(|is_lost| is_lost(message)) {
            self.lose.set(None);
            return Err(Unreachable("the message was lost".into()));
        }
        self.messages.set(self.messages.get() + 1);
        let mut tenants = self.tenants.borrow_mut();
        let (tenant, sqlite) = tenants
            .entry(id.to_owned())
            .or_insert_with(|| (Tenant::new(id), Sqlite::new()));
        let context = Context {
            sql: sqlite,
            now: START,
            secrets: SECRET.into(),
            random: &format!("{:08x}", self.messages.get()).repeat(4),
        };
        let sent = serde_json::from_str(&serde_json::to_string(message)?)?;
        Ok(tenant.handle(&context, sent).unwrap())
    }

    /// No project stands behind this front, so a call's result only says where it was sent.
    async fn call(&self, forward: &Forward, _: &[u8]) -> Result<Vec<u8>, Unreachable> {
        let result = json!({"status": "none", "message": forward.project});
        Ok(result.to_string().into_bytes())
    }

    async fn erase_project(&self, tenant: &str, project: &str) -> Result<(), Unreachable> {
        self.erased.borrow_mut().push(format!("{tenant}/{project}"));
        Ok(())
    }

    async fn erase_tenant(&self, tenant: &str) -> Result<(), Unreachable> {
        self.tenants.borrow_mut().remove(tenant);
        self.erased.borrow_mut().push(tenant.to_owned());
        Ok(())
    }
}

/// Runs a future that never has to wait.
pub fn finish<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut std::task::Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => panic!("nothing here waits"),
    }
}

pub fn body_of(response: &Response) -> Value {
    serde_json::from_slice(response.body.as_ref().unwrap()).unwrap()
}

pub fn header<'a>(response: &'a Response, wanted: &str) -> Option<&'a str> {
    let (_, value) = response.headers.iter().find(|(name, _)| *name == wanted)?;
    Some(value)
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}
