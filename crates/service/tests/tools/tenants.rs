//! A tenant and an object's gate.

use leasehold_api::admin::Operation;
use leasehold_api::catalogue;
use leasehold_api::key::{DEFAULT_TENANT, Identity, Role};
use leasehold_api::wire::{Call, ClientFrame};
use leasehold_service::gate::Gate;
use leasehold_service::sql::{Blank, Sql};
use leasehold_service::tenant::{Context, Message, Tenant};
use leasehold_service::{Host, Input, Line, Project};
use leasehold_sql::Sqlite;
use serde_json::{Value, json};

use crate::harness::{START, Server, assert_has, column};

const SECRET: &str = "the secret of these tests, long enough";

struct Office {
    tenant: Tenant,
    sqlite: Sqlite,
    now: u64,
    turns: u64,
    project: &'static str,
}

impl Office {
    fn new(id: &str) -> Self {
        Self {
            tenant: Tenant::new(id),
            sqlite: Sqlite::new(),
            now: START,
            turns: 0,
            project: "shop",
        }
    }

    fn ask(&mut self, message: Message) -> Value {
        self.turns += 1;
        let context = Context {
            sql: &self.sqlite,
            now: self.now,
            secret: SECRET,
            random: &format!("{:032x}", self.turns),
        };
        self.tenant.handle(&context, message).unwrap().into()
    }

    fn admin(&mut self, operation: Operation, argument: &str, body: Value) -> Value {
        let (caller, body) = (
            Identity::named("root", Role::Admin),
            serde_json::from_value(body).unwrap(),
        );
        self.ask(Message::Admin {
            caller,
            operator: true,
            operation,
            argument: argument.to_owned(),
            body,
        })
    }

    fn key(&mut self, name: &str) -> Identity {
        let made = self.admin(
            Operation::CreateKey,
            "",
            json!({"name": name, "role": "agent"}),
        );
        Identity::verify(SECRET, made["key"].as_str().unwrap()).unwrap()
    }

    fn report(&mut self, gate: &mut Gate, founding: bool, key: &Identity) {
        let report = gate.report(self.project, founding, [key].into_iter());
        let verdict =
            serde_json::from_value(self.ask(Message::Report(report.clone()))["verdict"].clone())
                .unwrap();
        gate.learn(self.now, report, verdict);
    }

    /// One call through a gate, as an object makes it. Returns the refusal.
    fn call(&mut self, gate: &mut Gate, key: &Identity, tool: &str) -> Option<Value> {
        let args = if tool == "claim" {
            json!({"agent": "a", "paths": ["x"]})
        } else {
            json!({"agent": "a"})
        };
        self.send(
            gate,
            key,
            json!({"call": {"id": 1, "tool": tool, "args": args}}),
        )
    }

    fn send(&mut self, gate: &mut Gate, key: &Identity, frame: Value) -> Option<Value> {
        let frame = serde_json::from_value(frame).unwrap();
        let founding = gate.needs_room(self.now, key, &frame);
        if founding || gate.is_stale(self.now, key) || gate.is_due(self.now) {
            self.report(gate, founding, key);
        }
        gate.check(self.now, key, &frame).map(Value::from)
    }

    fn projects(&mut self) -> Value {
        column(
            &self.admin(Operation::ListProjects, "", json!({}))["projects"],
            "name",
        )
    }

    fn ask_as(&mut self, caller: &Identity, operation: Operation) -> Value {
        let (caller, argument, body) = (caller.clone(), String::new(), Default::default());
        self.ask(Message::Admin {
            caller,
            operator: false,
            operation,
            argument,
            body,
        })
    }

    fn sign_in(&mut self, key: &Identity) -> Identity {
        let code = self.ask_as(key, Operation::CreateCode)["code"]
            .as_str()
            .unwrap()
            .to_owned();
        Identity::verify(
            SECRET,
            self.ask(Message::Redeem { code })["token"]
                .as_str()
                .unwrap(),
        )
        .unwrap()
    }
}

#[test]
fn only_a_write_or_a_reader_of_mail_creates_a_project_and_meets_the_quota() {
    let (mut office, mut gate) = (Office::new(DEFAULT_TENANT), Gate::default());
    let (key, viewer) = (office.key("ci"), Identity::named("wall", Role::Viewer));
    office.admin(Operation::UpdateTenant, "", json!({"projects": 1}));
    for tool in ["status", "release", "renew", "misspelt", "claim_transfer"] {
        assert_eq!(office.call(&mut gate, &key, tool), None);
    }
    assert_eq!(office.call(&mut gate, &viewer, "claim"), None);
    for args in [json!({}), json!({"agent": "a", "inbox": false})] {
        assert_eq!(
            office.send(
                &mut gate,
                &key,
                json!({"call": {"id": 1, "tool": "claims_list", "args": args}})
            ),
            None
        );
    }
    assert_eq!(office.send(&mut gate, &key, json!({"here": {}})), None);
    for step in [json!({"export": {"live": false}}), json!({"freeze": {}})] {
        let frame = json!({"backup": {"id": 1, "step": step}});
        assert_eq!(
            office
                .send(&mut gate, &Identity::named("root", Role::Admin), frame)
                .unwrap()["status"],
            "not_found"
        );
    }
    assert_eq!((gate.exists(), office.projects()), (false, json!([])));
    assert_eq!(office.call(&mut gate, &key, "claim"), None);
    assert_eq!((gate.exists(), office.projects()), (true, json!(["shop"])));

    (office.project, gate) = ("second", Gate::default());
    assert_has(
        &office.call(&mut gate, &key, "claim").unwrap(),
        json!({"retry_after_secs": 60}),
    );
    assert_eq!(
        (office.call(&mut gate, &key, "status"), gate.exists()),
        (None, false)
    );
    office.ask(Message::Forget {
        projects: vec!["shop".to_owned()],
    });
    office.now += 1_000;
    assert_eq!(office.call(&mut gate, &key, "claim"), None);

    // One that has data is listed even past the quota, so that it can be deleted.
    (office.project, gate) = ("third", Gate::new(true));
    assert_eq!(office.call(&mut gate, &key, "status"), None);
    assert_eq!(office.projects(), json!(["second", "third"]));
}

#[test]
fn a_project_without_storage_answers_as_an_empty_one_does() {
    struct Nowhere;
    impl Host for Nowhere {
        fn sql(&self) -> &dyn Sql {
            &Blank
        }
        fn lines(&self) -> Vec<Line> {
            Vec::new()
        }
        fn is_watched(&self) -> bool {
            false
        }
    }
    for tool in catalogue::tools() {
        let mut server = Server::new();
        let line = server.line("team", Some("s"), true);
        let args = serde_json::from_value(json!({"agent": "a"})).unwrap();
        let frame = ClientFrame::Call(Call {
            id: 1,
            tool: tool.name.to_owned(),
            args,
            ack: Some(0),
            origin: None,
        });
        if !Gate::default().needs_room(START, &line.key, &frame) {
            server.frame(&line, frame.clone());
            let blank = Project::new("shop")
                .handle(&Nowhere, START, vec![Input::Frame { line, frame }])
                .unwrap();
            assert_eq!(blank.frames, server.frames, "{}", tool.name);
        }
    }
}

#[test]
fn a_socket_admitted_on_an_old_verdict_is_looked_at_again_in_time() {
    let (mut office, mut gate) = (Office::new(DEFAULT_TENANT), Gate::new(true));
    let (watcher, other) = (office.key("watcher"), office.key("other"));
    office.report(&mut gate, false, &watcher);
    office.now += 19_000;
    office.report(&mut gate, false, &other);
    assert_eq!(gate.admit(office.now, &watcher), None);
    assert!(!gate.is_due(office.now) && gate.is_due(office.now + 1_000));
}

#[test]
fn signing_out_ends_one_session_and_spares_its_key() {
    let (mut office, mut gate) = (Office::new(DEFAULT_TENANT), Gate::default());
    for key in [office.key("ci"), Identity::named("root", Role::Admin)] {
        let [first, second] = [(); 2].map(|()| office.sign_in(&key));
        assert_eq!(office.call(&mut gate, &first, "status"), None);
        assert_eq!(
            office.ask_as(&first, Operation::CreateCode)["status"],
            "denied"
        );
        assert_eq!(
            office.ask_as(&key, Operation::EndSession)["status"],
            "not_found"
        );
        assert_eq!(office.ask_as(&first, Operation::EndSession)["status"], "ok");
        assert_eq!(
            office.ask_as(&first, Operation::ShowTenant)["revoked"],
            true
        );
        office.now += 20_000;
        let served = [&first, &second, &key]
            .map(|caller| office.call(&mut gate, caller, "status").is_none());
        assert_eq!(served, [false, true, true]);
    }
}

#[test]
fn a_key_keeps_its_newest_hundred_sessions() {
    let mut office = Office::new(DEFAULT_TENANT);
    let (key, other) = (office.key("ci"), office.key("other"));
    let mut tokens = vec![office.sign_in(&other)];
    for _ in 0..101 {
        office.now += 1;
        tokens.push(office.sign_in(&key));
    }
    let statuses = [0, 1, 2]
        .map(|index| office.ask_as(&tokens[index], Operation::ShowTenant)["status"].clone());
    assert_eq!(statuses, ["ok", "denied", "ok"]);
}

#[test]
fn an_expired_key_frees_its_name_and_its_place() {
    let mut office = Office::new(DEFAULT_TENANT);
    office.admin(Operation::UpdateTenant, "", json!({"keys": 1}));
    let body = json!({"name": "ci", "role": "agent", "expires_in_days": 1});
    let first = office.admin(Operation::CreateKey, "", body.clone());
    assert_eq!(
        office.admin(Operation::CreateKey, "", body.clone())["status"],
        "conflict"
    );
    office.now += 24 * 3_600_000;
    assert_eq!(
        office.admin(
            Operation::RotateKey,
            first["id"].as_str().unwrap(),
            json!({})
        )["status"],
        "not_found"
    );
    assert_eq!(office.admin(Operation::CreateKey, "", body)["status"], "ok");
}

#[test]
fn a_revoked_key_is_refused_within_twenty_seconds() {
    let (mut office, mut gate) = (Office::new(DEFAULT_TENANT), Gate::default());
    let key = office.key("ci");
    assert_eq!(office.call(&mut gate, &key, "claim"), None);
    office.admin(Operation::RevokeKey, &key.id, json!({}));
    office.now += 20_000;
    assert_has(
        &office.call(&mut gate, &key, "claim").unwrap(),
        json!({"status": "denied"}),
    );
}

#[test]
fn the_rate_limit_spans_objects_and_lifts_when_it_says() {
    let mut office = Office::new(DEFAULT_TENANT);
    let (key, mut gates) = (office.key("ci"), [Gate::default(), Gate::default()]);
    office.admin(Operation::UpdateTenant, "", json!({"calls_per_minute": 10}));
    let served = |office: &mut Office, gate: &mut Gate| {
        (0..30)
            .filter(|_| office.call(gate, &key, "claim").is_none())
            .count()
    };
    assert_eq!(served(&mut office, &mut gates[0]), 10);
    office.now += 5_000;
    let refusal = office.call(&mut gates[0], &key, "claim").unwrap();
    assert_eq!(
        (
            served(&mut office, &mut gates[1]),
            &refusal["retry_after_secs"]
        ),
        (0, &json!(55))
    );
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
    let [first, second] = [(); 2].map(|()| {
        office.admin(Operation::CreateCode, "", json!({}))["code"]
            .as_str()
            .unwrap()
            .to_owned()
    });
    assert_eq!(Identity::verify(SECRET, &first), None);
    let token = office.ask(Message::Redeem {
        code: first.clone(),
    })["token"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        Identity::verify(SECRET, &token).unwrap().expires_at,
        Some(START + 12 * 3_600_000)
    );
    assert_eq!(
        office.ask(Message::Redeem { code: first })["status"],
        "denied"
    );
    office.now += 60_000;
    assert_eq!(
        office.ask(Message::Redeem { code: second })["status"],
        "denied"
    );
}

#[test]
fn a_tenant_that_does_not_exist_gets_no_storage() {
    let mut office = Office::new("gone");
    assert_eq!(
        office.admin(
            Operation::CreateKey,
            "",
            json!({"name": "ci", "role": "agent"})
        )["status"],
        "denied"
    );
    assert_eq!(
        office
            .sqlite
            .0
            .query_row("SELECT count(*) FROM sqlite_master", [], |row| row.get(0)),
        Ok(0)
    );
}
