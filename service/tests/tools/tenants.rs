//! A tenant and an object's gate.

use leasehold_protocol::admin::Operation;
use leasehold_protocol::key::{DEFAULT_TENANT, Identity, Role};
use leasehold_service::gate::Gate;
use leasehold_service::tenant::{Context, Message, Tenant};
use serde_json::{Value, json};

use crate::harness::{START, assert_has};
use crate::sqlite::Sqlite;

const SECRET: &str = "the secret of these tests, long enough";

struct Office {
    tenant: Tenant,
    sqlite: Sqlite,
    now: u64,
    turns: u64,
}

impl Office {
    fn new(id: &str) -> Self {
        Self { tenant: Tenant::new(id), sqlite: Sqlite::new(), now: START, turns: 0 }
    }

    fn ask(&mut self, message: Message) -> Value {
        self.turns += 1;
        let context =
            Context { sql: &self.sqlite, now: self.now, secret: SECRET, random: &format!("{:032x}", self.turns) };
        self.tenant.handle(&context, message).unwrap().into()
    }

    fn admin(&mut self, operation: Operation, argument: &str, body: Value) -> Value {
        let (caller, body) = (Identity::named("root", Role::Admin), serde_json::from_value(body).unwrap());
        self.ask(Message::Admin { caller, operator: true, operation, argument: argument.to_owned(), body })
    }

    fn key(&mut self, name: &str) -> Identity {
        let made = self.admin(Operation::CreateKey, "", json!({"name": name, "role": "agent"}));
        Identity::verify(SECRET, made["key"].as_str().unwrap()).unwrap()
    }

    /// One call through a gate, as an object makes it. Returns the refusal.
    fn call(&mut self, gate: &mut Gate, key: &Identity, tool: &str) -> Option<Value> {
        if gate.is_stale(self.now, key) || gate.is_due(self.now) {
            let report = gate.report("shop", [key].into_iter());
            let verdict = serde_json::from_value(self.ask(Message::Report(report.clone()))["verdict"].clone()).unwrap();
            gate.learn(self.now, report, verdict);
        }
        gate.refusal(self.now, key).or_else(|| gate.charge(self.now, tool)).map(Value::from)
    }
}

#[test]
fn a_revoked_key_is_refused_within_twenty_seconds() {
    let (mut office, mut gate) = (Office::new(DEFAULT_TENANT), Gate::default());
    let key = office.key("ci");
    assert_eq!(office.call(&mut gate, &key, "claim"), None);
    office.admin(Operation::RevokeKey, &key.id, json!({}));
    office.now += 20_000;
    assert_has(&office.call(&mut gate, &key, "claim").unwrap(), json!({"status": "denied"}));
}

#[test]
fn the_rate_limit_spans_objects_and_lifts_when_it_says() {
    let mut office = Office::new(DEFAULT_TENANT);
    let (key, mut gates) = (office.key("ci"), [Gate::default(), Gate::default()]);
    office.admin(Operation::UpdateTenant, "", json!({"calls_per_minute": 10}));
    let served =
        |office: &mut Office, gate: &mut Gate| (0..30).filter(|_| office.call(gate, &key, "claim").is_none()).count();
    assert_eq!(served(&mut office, &mut gates[0]), 10);
    office.now += 5_000;
    let refusal = office.call(&mut gates[0], &key, "claim").unwrap();
    assert_eq!((served(&mut office, &mut gates[1]), &refusal["retry_after_secs"]), (0, &json!(55)));
    assert_eq!(office.call(&mut gates[1], &key, "release"), None);
    office.now += 55_000;
    assert_eq!(served(&mut office, &mut gates[0]), 10);
    assert_has(
        &office.admin(Operation::Usage, "", json!({})),
        json!({"days": [{"day": "2027-01-15", "calls": 10, "refused": 21}]}),
    );
}

#[test]
fn a_code_works_once_for_a_minute_and_its_token_for_twelve_hours() {
    let mut office = Office::new(DEFAULT_TENANT);
    let [first, second] =
        [(); 2].map(|()| office.admin(Operation::CreateCode, "", json!({}))["code"].as_str().unwrap().to_owned());
    assert_eq!(Identity::verify(SECRET, &first), None);
    let token = office.ask(Message::Redeem { code: first.clone() })["token"].as_str().unwrap().to_owned();
    assert_eq!(Identity::verify(SECRET, &token).unwrap().expires_at, Some(START + 12 * 3_600_000));
    assert_eq!(office.ask(Message::Redeem { code: first })["status"], "denied");
    office.now += 60_000;
    assert_eq!(office.ask(Message::Redeem { code: second })["status"], "denied");
}

#[test]
fn a_tenant_that_does_not_exist_gets_no_storage() {
    let mut office = Office::new("gone");
    assert_eq!(office.admin(Operation::CreateKey, "", json!({"name": "ci", "role": "agent"}))["status"], "denied");
    assert_eq!(office.sqlite.0.query_row("SELECT count(*) FROM sqlite_master", [], |row| row.get(0)), Ok(0));
}
