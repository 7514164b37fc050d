//! The tenants and their keys, which are made and ended on the admin routes.

use serde_json::{Value, json};

use super::Case;
use super::cloud::{Cloud, HttpRequest, ROOT_SECRET};
use super::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Admin,
    Agent,
    Viewer,
    Relay,
}

/// Each tenant has these keys, under the same names. `blue` is only for the project `shop`.
const KEYS: [(&str, Role); 5] = [
    ("red", Role::Agent),
    ("blue", Role::Agent),
    ("ops", Role::Admin),
    ("eye", Role::Viewer),
    ("site", Role::Relay),
];

/// One secret of a key. A rotation makes another.
#[derive(Clone)]
pub struct Key {
    pub tenant: usize,
    pub name: String,
    pub role: Role,
    pub only_for: Option<&'static str>,
    pub secret: String,
    /// When it was revoked or rotated, and which key its users move on to.
    pub ended: Option<(u64, usize)>,
}

/// A request by the operator within a tenant.
pub fn operate(
    cloud: &Cloud,
    tenant: &str,
    method: &'static str,
    path: &str,
    body: Value,
) -> Value {
    let mut request = HttpRequest::new(method, path.to_owned(), ROOT_SECRET);
    request
        .headers
        .push(("leasehold-tenant", tenant.to_owned()));
    cloud.administer(&request, &body)
}

/// Returns the tenant's id.
pub fn create_tenant(cloud: &Cloud, name: &str, calls_per_minute: u64) -> String {
    let request = HttpRequest::new("POST", "/v1/tenants".to_owned(), ROOT_SECRET);
    let body = json!({"name": name, "calls_per_minute": calls_per_minute});
    let created = cloud.administer(&request, &body);
    created["id"].as_str().unwrap().to_owned()
}

impl World<'_> {
    pub fn create_keys(&mut self, tenant: usize) {
        for (name, role) in KEYS {
            self.issue(Key {
                tenant,
                name: name.to_owned(),
                role,
                only_for: (name == "blue").then_some("shop"),
                secret: String::new(),
                ended: None,
            });
        }
    }

    pub fn key_named(&self, tenant: usize, name: &str) -> usize {
        let mut keys = self.keys.iter();
        keys.position(|key| key.tenant == tenant && key.name == name)
            .unwrap()
    }

    /// This key, or the one that has replaced it.
    pub fn live_key(&self, mut key: usize) -> usize {
        while let Some((_, next)) = self.keys[key].ended {
            key = next;
        }
        key
    }

    fn issue(&mut self, key: Key) {
        let role = format!("{:?}", key.role).to_lowercase();
        let projects = key.only_for.map(|project| [project]);
        let body = json!({"name": key.name, "role": role, "projects": projects});
        let issued = self.operate(key.tenant, "POST", "/v1/keys", body);
        self.keep(key, &issued);
    }

    fn keep(&mut self, key: Key, issued: &Value) {
        let secret = issued["key"].as_str().unwrap().to_owned();
        self.keys.push(Key { secret, ..key });
    }

    pub fn operate(&self, tenant: usize, method: &'static str, path: &str, body: Value) -> Value {
        operate(&self.cloud, &self.tenants[tenant].id, method, path, body)
    }

    /// Revokes or rotates a key. Its users go on with it until they are refused.
    pub fn end_a_key(&mut self) {
        let tenant = self.places[self.random.pick(&self.mix.places)].tenant;
        let name = self
            .random
            .pick(&["red", "red", "blue", "ops", "eye", "site"]);
        self.end_key(tenant, name);
    }

    pub fn end_key(&mut self, tenant: usize, name: &str) {
        let ending = self.live_key(self.key_named(tenant, name));
        let old = self.keys[ending].clone();
        self.keys[ending].ended = Some((self.now(), self.keys.len()));
        self.log(format_args!("key {} of tenant {tenant} ends", old.name));
        // Under a new key a relay would be another relay.
        if old.role == Role::Relay || self.random.percent(50) {
            let path = format!("/v1/keys/{}/rotate", old.name);
            let issued = self.operate(tenant, "POST", &path, json!({}));
            self.keep(old, &issued);
            self.coverage.count(Case::Rotation);
        } else {
            self.operate(
                tenant,
                "DELETE",
                &format!("/v1/keys/{}", old.name),
                json!({}),
            );
            let name = format!("{name}{}", self.keys.len());
            self.issue(Key { name, ..old });
            self.coverage.count(Case::Revocation);
        }
    }
}
