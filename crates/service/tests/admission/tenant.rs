//! A tenant and an object's gate.

use leasehold_api::admin::Operation;
use leasehold_api::catalogue;
use leasehold_api::key::{DEFAULT_TENANT, Identity, Role};
use leasehold_api::wire::ClientFrame;
use leasehold_service::admission::{Gate, Report, Ruling};
use leasehold_service::sql::{Blank, Sql};
use leasehold_service::tenant::{AdminRequest, Context, Message, Tenant};
use leasehold_service::{Host, Input, Line, Project};
use leasehold_sql::Sqlite;
use serde_json::{Value, json};

use crate::{SECRET, START};

struct TestTenant {
    tenant: Tenant,
    sqlite: Sqlite,
    now: u64,
    turns: u64,
    project: &'static str,
}

impl TestTenant {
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
            secrets: SECRET.into(),
            random: &format!("{:032x}", self.turns),
        };
        self.tenant.handle(&context, message).unwrap().into()
    }

    fn admin(&mut self, operation: Operation, argument: &str, body: Value) -> Value {
        self.ask(Message::Admin(AdminRequest {
            caller: Identity::named("root", Role::Admin),
            is_operator: true,
            operation,
            argument: argument.to_owned(),
            body: serde_json::from_value(body).unwrap(),
        }))
    }

    fn key(&mut self, name: &str) -> Identity {
        let made = self.admin(
            Operation::CreateKey,
            "",
            json!({"name": name, "role": "agent"}),
        );
        Identity::verify(SECRET, made["key"].as_str().unwrap()).unwrap()
    }

    fn report(&mut self, gate: &mut Gate, needs_room: bool, key: &Identity) {
        let report = gate.report(self.project, needs_room, [key].into_iter());
        self.deliver(gate, report);
    }

    fn deliver(&mut self, gate: &mut Gate, report: Report) {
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
        let needs_room = gate.needs_room(self.now, key, &frame);
        if needs_room || gate.is_stale(self.now, key) || gate.is_due(self.now) {
            self.report(gate, needs_room, key);
        }
        let ruling = gate.check(self.now, key, &frame);
        if gate.report_at().is_some_and(|at| at <= self.now) {
            let mut report = gate.report(self.project, false, [key].into_iter());
            gate.add_counts(&mut report);
            self.deliver(gate, report);
        }
        ruling.map(|(Ruling::Refused(refusal) | Ruling::Restricted(refusal))| refusal.into())
    }

    fn projects(&mut self) -> Value {
        let list = self.admin(Operation::ListProjects, "", json!({}));
        let rows = list["projects"].as_array().unwrap();
        rows.iter().map(|row| row["name"].clone()).collect()
    }

    fn ask_as(&mut self, caller: &Identity, operation: Operation) -> Value {
        self.ask(Message::Admin(AdminRequest::plain(caller, operation)))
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
    let mut tenant = TestTenant::new(DEFAULT_TENANT);
    let mut gate = Gate::default();
    let (key, viewer) = (tenant.key("ci"), Identity::named("wall", Role::Viewer));
    tenant.admin(Operation::UpdateTenant, "", json!({"projects": 1}));
    for tool in ["status", "release", "renew", "misspelt", "claim_transfer"] {
        assert_eq!(tenant.call(&mut gate, &key, tool), None);
    }
    assert_eq!(tenant.call(&mut gate, &viewer, "claim"), None);
    for args in [json!({}), json!({"agent": "a", "inbox": false})] {
        assert_eq!(
            tenant.send(
                &mut gate,
                &key,
                json!({"call": {"id": 1, "tool": "claims_list", "args": args}})
            ),
            None
        );
    }
    assert_eq!(tenant.send(&mut gate, &key, json!({"here": {}})), None);
    for step in [json!({"export": {"live": false}}), json!({"freeze": {}})] {
        let frame = json!({"backup": {"id": 1, "step": step}});
        assert_eq!(
            tenant
                .send(&mut gate, &Identity::named("root", Role::Admin), frame)
                .unwrap()["status"],
            "not_found"
        );
    }
    assert_eq!((gate.exists(), tenant.projects()), (false, json!([])));
    assert_eq!(tenant.call(&mut gate, &key, "claim"), None);
    assert_eq!((gate.exists(), tenant.projects()), (true, json!(["shop"])));

    tenant.project = "second";
    gate = Gate::default();
    assert_eq!(
        tenant.call(&mut gate, &key, "claim").unwrap()["retry_after_secs"],
        60
    );
    assert_eq!(
        (tenant.call(&mut gate, &key, "status"), gate.exists()),
        (None, false)
    );
    tenant.ask(Message::Forget {
        projects: vec!["shop".to_owned()],
    });
    tenant.now += 1_000;
    assert_eq!(tenant.call(&mut gate, &key, "claim"), None);

    // One that has data is listed even past the quota, so that it can be deleted.
    tenant.project = "third";
    gate = Gate::new(true);
    assert_eq!(tenant.call(&mut gate, &key, "status"), None);
    assert_eq!(tenant.projects(), json!(["second", "third"]));
}

#[test]
fn only_a_checkouts_state_creates_a_project_and_an_exchange_has_no_extra_allowance() {
    let mut tenant = TestTenant::new(DEFAULT_TENANT);
    let mut gate = Gate::default();
    let (key, viewer) = (tenant.key("ci"), Identity::named("wall", Role::Viewer));
    tenant.admin(Operation::UpdateTenant, "", json!({"calls_per_minute": 10}));
    let frame = |branch| json!({"protect": {"id": 1, "request": {"branch": branch}}});
    let report = json!({"checkout": "a", "state": {}});
    for (key, branch) in [
        (
            &key,
            json!({"checkout": "a", "findings": {}, "gone": ["b"]}),
        ),
        (&key, json!({"state": {}})),
        (&viewer, report.clone()),
    ] {
        assert_eq!(tenant.send(&mut gate, key, frame(branch)), None);
    }
    assert!(!gate.exists());
    let served = (0..20).filter(|_| {
        tenant
            .send(&mut gate, &key, frame(report.clone()))
            .is_none()
    });
    assert_eq!((served.count(), gate.exists()), (7, true));
    assert_eq!(tenant.call(&mut gate, &key, "release"), None);
}

#[test]
fn a_project_without_storage_answers_as_an_empty_one_does() {
    struct On<'a>(&'a dyn Sql, &'a Line);
    impl Host for On<'_> {
        fn sql(&self) -> &dyn Sql {
            self.0
        }
        fn lines(&self) -> Vec<Line> {
            vec![self.1.clone()]
        }
        fn is_watched(&self) -> bool {
            false
        }
    }
    let line = Line {
        id: "1".to_owned(),
        key: Identity::named("team", Role::Agent),
        session: Some("s".to_owned()),
        socket: true,
    };
    for tool in catalogue::tools() {
        let call = json!({"id": 1, "tool": tool.name, "args": {"agent": "a"}, "ack": 0});
        let frame = ClientFrame::Call(serde_json::from_value(call).unwrap());
        if Gate::default().needs_room(START, &line.key, &frame) {
            continue;
        }
        let frames_on = |sql: &dyn Sql| {
            let input = Input::Frame {
                line: line.clone(),
                frame: frame.clone(),
            };
            let output = Project::new("shop").handle(&On(sql, &line), START, vec![input]);
            output.unwrap().frames
        };
        assert_eq!(
            frames_on(&Blank),
            frames_on(&Sqlite::new()),
            "{}",
            tool.name
        );
    }
}

#[test]
fn a_socket_admitted_on_an_old_verdict_is_looked_at_again_in_time() {
    let mut tenant = TestTenant::new(DEFAULT_TENANT);
    let mut gate = Gate::new(true);
    let (watcher, other) = (tenant.key("watcher"), tenant.key("other"));
    tenant.report(&mut gate, false, &watcher);
    tenant.now += 19_000;
    tenant.report(&mut gate, false, &other);
    assert_eq!(gate.admit(tenant.now, &watcher), None);
    assert!(!gate.is_due(tenant.now) && gate.is_due(tenant.now + 1_000));
}

#[test]
fn signing_out_ends_one_session_and_spares_its_key() {
    let mut tenant = TestTenant::new(DEFAULT_TENANT);
    let mut gate = Gate::default();
    for key in [tenant.key("ci"), Identity::named("root", Role::Admin)] {
        let [first, second] = [(); 2].map(|()| tenant.sign_in(&key));
        assert_eq!(tenant.call(&mut gate, &first, "status"), None);
        assert_eq!(
            tenant.ask_as(&first, Operation::CreateCode)["status"],
            "denied"
        );
        assert_eq!(
            tenant.ask_as(&key, Operation::EndSession)["status"],
            "not_found"
        );
        assert_eq!(tenant.ask_as(&first, Operation::EndSession)["status"], "ok");
        assert_eq!(
            tenant.ask_as(&first, Operation::ShowTenant)["revoked"],
            true
        );
        tenant.now += 20_000;
        let served = [&first, &second, &key]
            .map(|caller| tenant.call(&mut gate, caller, "status").is_none());
        assert_eq!(served, [false, true, true]);
    }
}

#[test]
fn a_key_keeps_its_newest_hundred_sessions() {
    let mut tenant = TestTenant::new(DEFAULT_TENANT);
    let (key, other) = (tenant.key("ci"), tenant.key("other"));
    let mut tokens = vec![tenant.sign_in(&other)];
    for _ in 0..101 {
        tenant.now += 1;
        tokens.push(tenant.sign_in(&key));
    }
    let statuses = [0, 1, 2]
        .map(|index| tenant.ask_as(&tokens[index], Operation::ShowTenant)["status"].clone());
    assert_eq!(statuses, ["ok", "denied", "ok"]);
}

#[test]
fn an_expired_key_frees_its_name_and_its_place() {
    let mut tenant = TestTenant::new(DEFAULT_TENANT);
    tenant.admin(Operation::UpdateTenant, "", json!({"keys": 1}));
    let body = json!({"name": "ci", "role": "agent", "expires_in_days": 1});
    let first = tenant.admin(Operation::CreateKey, "", body.clone());
    assert_eq!(
        tenant.admin(Operation::CreateKey, "", body.clone())["status"],
        "conflict"
    );
    tenant.now += 24 * 3_600_000;
    assert_eq!(
        tenant.admin(
            Operation::RotateKey,
            first["id"].as_str().unwrap(),
            json!({})
        )["status"],
        "not_found"
    );
    assert_eq!(tenant.admin(Operation::CreateKey, "", body)["status"], "ok");
}

#[test]
fn a_revoked_key_is_refused_within_twenty_seconds() {
    let mut tenant = TestTenant::new(DEFAULT_TENANT);
    let mut gate = Gate::default();
    let key = tenant.key("ci");
    assert_eq!(tenant.call(&mut gate, &key, "claim"), None);
    tenant.admin(Operation::RevokeKey, &key.id, json!({}));
    tenant.now += 20_000;
    assert_eq!(
        tenant.call(&mut gate, &key, "claim").unwrap()["status"],
        "denied"
    );
}

#[test]
fn the_rate_limit_spans_objects_and_lifts_when_it_says() {
    let mut tenant = TestTenant::new(DEFAULT_TENANT);
    let (key, mut gates) = (tenant.key("ci"), [Gate::default(), Gate::default()]);
    tenant.admin(Operation::UpdateTenant, "", json!({"calls_per_minute": 10}));
    let served = |tenant: &mut TestTenant, gate: &mut Gate| {
        (0..30)
            .filter(|_| tenant.call(gate, &key, "claim").is_none())
            .count()
    };
    assert_eq!(served(&mut tenant, &mut gates[0]), 10);
    tenant.now += 5_000;
    let refusal = tenant.call(&mut gates[0], &key, "claim").unwrap();
    assert_eq!(
        (
            served(&mut tenant, &mut gates[1]),
            &refusal["retry_after_secs"]
        ),
        (0, &json!(55))
    );
    assert_eq!(tenant.call(&mut gates[1], &key, "release"), None);
    tenant.now += 55_000;
    assert_eq!(served(&mut tenant, &mut gates[0]), 10);
    tenant.now += 5_000;
    for gate in &mut gates {
        tenant.call(gate, &key, "release");
    }
    assert_eq!(
        tenant.admin(Operation::Usage, "", json!({}))["days"],
        json!([{"day": "2027-01-15", "calls": 23, "refused": 71}])
    );
}

#[test]
fn a_code_works_once_for_a_minute_and_its_token_for_twelve_hours() {
    let mut tenant = TestTenant::new(DEFAULT_TENANT);
    let [first, second] = [(); 2].map(|()| {
        tenant.admin(Operation::CreateCode, "", json!({}))["code"]
            .as_str()
            .unwrap()
            .to_owned()
    });
    assert_eq!(Identity::verify(SECRET, &first), None);
    let token = tenant.ask(Message::Redeem {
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
        tenant.ask(Message::Redeem { code: first })["status"],
        "denied"
    );
    tenant.now += 60_000;
    assert_eq!(
        tenant.ask(Message::Redeem { code: second })["status"],
        "denied"
    );
}

#[test]
fn a_tenant_that_does_not_exist_gets_no_storage() {
    let mut tenant = TestTenant::new("gone");
    assert_eq!(
        tenant.admin(
            Operation::CreateKey,
            "",
            json!({"name": "ci", "role": "agent"})
        )["status"],
        "denied"
    );
    assert_eq!(
        tenant
            .sqlite
            .0
            .query_row("SELECT count(*) FROM sqlite_master", [], |row| row.get(0)),
        Ok(0)
    );
}

#[test]
fn messages_keep_the_form_that_a_released_object_sends() {
    let caller = json!({"tenant": "default", "id": "root", "name": "root", "role": "admin"});
    let admin = json!({
        "caller": caller, "operator": true, "operation": "usage", "argument": "", "body": {},
    });
    let report = json!({
        "project": "shop", "standing": "founding", "keys": [{"id": "root", "hash": null}],
        "calls": 1, "refused": 0,
    });
    let found = json!({"name": "acme", "body": {}});
    for sent in [
        json!({"admin": admin}),
        json!({"report": report}),
        json!({"found": found}),
    ] {
        let message: Message = serde_json::from_value(sent.clone()).unwrap();
        assert_eq!(json!(message), sent);
    }
}
