//! Admin routes, from the front through to the tenants.

use leasehold_api::key::Identity;
use leasehold_service::admission::{KeyDigest, Report, Standing};
use leasehold_service::front::Action;
use leasehold_service::front::ask_verdict;
use leasehold_service::tenant::Message;
use serde_json::{Value, json};

use crate::SECRET;
use crate::server::{Request, Server, finish, text};

const NOW: &str = "2027-01-15T08:00:00.000Z";

/// Returns whether the key was live.
fn write_to(server: &Server, key: &str, project: &str) -> bool {
    let identity = Identity::verify(SECRET, key).unwrap();
    let report = Report {
        project: project.to_owned(),
        standing: Standing::NeedsRoom,
        keys: vec![KeyDigest::of(&identity)],
        ..Report::default()
    };
    let verdict = finish(ask_verdict(server, &identity.tenant, report)).unwrap();
    !verdict.live.is_empty()
}

fn admin_key(server: &Server, tenant: &str) -> String {
    server.create_key(tenant, json!({"name": "boss", "role": "admin"}))
}

fn tenants(server: &Server) -> Value {
    server.operate(Request::new("GET /v1/tenants"), json!({}))["tenants"].take()
}

#[test]
fn bodies_are_read_leniently_and_replies_keep_their_fields() {
    let server = Server::default();
    let body = json!({"name": " Acme ", "location": "APAC_NE", "callsPerMinute": "90"});
    let created = server.operate(Request::new("POST /v1/tenants"), body);
    let id = text(&created["id"]);
    let quotas = json!({"projects": 1000, "keys": 1000, "calls_per_minute": 90});
    let tenant = json!({"id": id, "name": "acme", "location": "apac-ne", "quotas": quotas});
    assert_eq!(
        created,
        json!({"status": "ok", "id": id, "name": "acme", "tenant": tenant})
    );
    assert_eq!(
        tenants(&server),
        json!([{"name": "acme", "id": id, "created_at": NOW}])
    );

    let body = json!({"name": "ci", "role": "Agent", "projects": "shop"});
    let issued = server.operate(Request::new("POST /v1/keys"), body);
    let expected = json!({
        "status": "ok", "id": issued["id"], "name": "ci", "role": "agent", "projects": ["shop"],
        "created_at": NOW, "expires_at": null, "revoked_at": null, "key": text(&issued["key"]),
    });
    assert_eq!(issued, expected);
}

#[test]
fn a_bad_body_is_refused_by_its_field_and_changes_nothing() {
    let server = Server::default();
    for (path, body, field) in [
        ("tenants", json!({}), "name"),
        ("tenants", json!({"name": "-a"}), "name"),
        (
            "tenants",
            json!({"name": "a", "location": "moon"}),
            "location",
        ),
        ("tenants", json!({"name": "a", "keys": -1}), "keys"),
        ("tenants", json!({"name": "a", "colour": "red"}), "colour"),
        ("keys", json!({"name": "a", "role": "owner"}), "role"),
        (
            "keys",
            json!({"name": "a", "role": "agent", "expires_in_days": 0}),
            "expires_in_days",
        ),
    ] {
        let request = Request::new(&format!("POST /v1/{path}")).by(SECRET);
        let (code, refusal) = server.admin(request, body);
        assert_eq!((code, text(&refusal["field"])), (400, field.to_owned()));
    }
    assert_eq!(tenants(&server), json!([]));
    assert!(server.audits.borrow().is_empty());
}

#[test]
fn only_the_operator_acts_in_another_tenant() {
    let server = Server::default();
    let id = server.create_tenant("acme");
    server.create_tenant("other");
    let key = admin_key(&server, "acme");
    let list_keys = |key: &str, tenant: &str| {
        let request = Request::new("GET /v1/keys").with("leasehold-tenant", tenant);
        server.admin(request.by(key), json!({})).0
    };
    assert_eq!(list_keys(&key, "ACME"), 200);
    assert_eq!(list_keys(&key, &id), 200);
    assert_eq!(list_keys(&key, "other"), 403);
    assert_eq!(list_keys(&key, "default"), 403);
    assert_eq!(list_keys(SECRET, "other"), 200);
    assert_eq!(list_keys(SECRET, "nobody"), 404);
}

#[test]
fn the_operator_revokes_a_key_by_its_id_alone_and_the_log_says_so() {
    let server = Server::default();
    let tenant = server.create_tenant("acme");
    let key = admin_key(&server, "acme");
    let id = Identity::verify(SECRET, &key).unwrap().id;
    server.operate(Request::new(&format!("DELETE /v1/keys/{id}")), json!({}));
    assert!(!write_to(&server, &key, "shop"));
    let audit = json!({"operation": "revoke_key", "tenant": tenant, "by": "root", "subject": id});
    assert_eq!(server.audits.borrow().last(), Some(&audit));
}

#[test]
fn a_tenant_that_could_not_be_set_up_frees_its_name() {
    let server = Server::default();
    server
        .lose
        .set(Some(|message| matches!(message, Message::SetUp { .. })));
    let request = Request::new("POST /v1/tenants").by(SECRET);
    assert!(server.try_admin(request, &json!({"name": "acme"})).is_err());
    assert_eq!(tenants(&server), json!([]));
}

#[test]
fn deleting_a_project_erases_and_unlists_it() {
    let server = Server::default();
    assert!(write_to(&server, SECRET, "shop"));
    let delete = || {
        server.admin(
            Request::new("DELETE /v1/projects/shop").by(SECRET),
            json!({}),
        )
    };
    assert_eq!(delete(), (200, json!({"status": "ok", "project": "shop"})));
    assert_eq!(*server.erased.borrow(), ["default/shop"]);
    assert_eq!(server.audits.borrow()[0]["subject"], "shop");
    assert_eq!(delete().0, 404);
}

#[test]
fn deleting_a_tenant_goes_in_steps_and_resumes_after_a_cut() {
    let server = Server::default();
    let id = server.create_tenant("acme");
    let key = admin_key(&server, "acme");
    for number in 0..41 {
        assert!(write_to(&server, &key, &format!("p{number}")));
    }
    let delete = || Request::new("DELETE /v1/tenants/acme").by(SECRET);
    assert_eq!(server.operate(delete(), json!({}))["remaining"], 1);
    assert!(!write_to(&server, &key, "late"));

    server.lose.set(Some(|message| {
        matches!(message, Message::Unregister { .. })
    }));
    assert!(server.try_admin(delete(), &json!({})).is_err());
    assert_eq!(server.erased.borrow()[41..], [format!("{id}/"), id.clone()]);
    assert_eq!(tenants(&server)[0]["name"], "acme");

    assert_eq!(server.operate(delete(), json!({}))["remaining"], 0);
    assert_eq!(tenants(&server), json!([]));
    assert!(!write_to(&server, &key, "late"));
}

#[test]
fn a_code_signs_in_to_its_own_tenant_and_needs_one_of_its_keys() {
    let server = Server::default();
    server.create_tenant("acme");
    let key = admin_key(&server, "acme");
    let new_code = || Request::new("POST /v1/codes").with("leasehold-tenant", "acme");
    assert_eq!(server.admin(new_code().by(SECRET), json!({})).0, 403);
    let (_, made) = server.admin(new_code().by(&key), json!({}));

    let sign_in = |body| server.admin(Request::new("POST /v1/sessions"), body);
    assert_eq!(sign_in(json!({})).0, 401);
    assert_eq!(sign_in(json!({"code": "made.up.code"})).0, 401);
    let token = text(&sign_in(json!({"code": made["code"]})).1["token"]);
    let (_, shown) = server.admin(Request::new("GET /v1/tenant").by(&token), json!({}));
    assert_eq!(shown["tenant"]["name"], "acme");
}

#[test]
fn a_ticket_opens_one_socket_and_nothing_else() {
    let server = Server::default();
    let tenant = server.create_tenant("acme");
    let key = admin_key(&server, "acme");
    let issue =
        |route, field: &str| text(&server.admin(Request::new(route).by(&key), json!({})).1[field]);
    let open = |line: &str, ticket: &str| {
        let offered = format!("leasehold.watch, ticket.{ticket}");
        let request = Request::new(line)
            .with("upgrade", "websocket")
            .with("sec-websocket-protocol", &offered);
        let opened = match request.route() {
            Action::Redeem(socket) => finish(socket.redeem(&server, &request)).unwrap(),
            Action::Respond(refusal) => Err(refusal),
            other => panic!("{other:?}"),
        };
        opened
            .map(|forward| forward.ticket.caller.tenant)
            .map_err(|refusal| refusal.code)
    };
    let socket = "GET /v1/projects/shop/socket";
    let ticket = issue("POST /v1/tickets", "ticket");
    let sign_in = server.admin(Request::new("POST /v1/sessions"), json!({"code": ticket}));
    assert_eq!(sign_in.0, 401);
    assert_eq!(open("POST /v1/projects/shop/frames", &ticket), Err(401));
    assert_eq!(open(socket, &ticket), Ok(tenant));
    assert_eq!(open(socket, &ticket), Err(401));
    assert_eq!(open(socket, &issue("POST /v1/codes", "code")), Err(401));
    assert_eq!(open(socket, "made.up.ticket"), Err(401));
}

#[test]
fn an_admin_deletes_its_own_tenants_fleet() {
    let server = Server::default();
    let tenant = server.create_tenant("acme");
    let request = Request::new("DELETE /v1/fleet").by(&admin_key(&server, "acme"));
    assert_eq!(server.admin(request, json!({})).0, 200);
    assert_eq!(*server.erased.borrow(), [format!("{tenant}/")]);
}

#[test]
fn openapi_names_the_fields_that_a_route_takes_and_gives() {
    let server = Server::default();
    let (_, document) = server.admin(Request::new("GET /openapi.json"), json!({}));
    let names = |object: &Value| Vec::from_iter(object.as_object().unwrap().keys().cloned());
    let schema = |holder: &Value| holder["content"]["application/json"]["schema"].clone();
    for (path, body) in [
        (
            "/v1/tenants",
            json!({
                "name": "a", "id": null, "location": "oc", "projects": 1, "keys": 1, "calls_per_minute": 1,
            }),
        ),
        (
            "/v1/keys",
            json!({"name": "a", "role": "agent", "projects": ["shop"], "expires_in_days": 1}),
        ),
    ] {
        let operation = &document["paths"][path]["post"];
        assert_eq!(
            names(&schema(&operation["requestBody"])["properties"]),
            names(&body)
        );
        let reference = text(&schema(&operation["responses"]["200"])["allOf"][1]["$ref"]);
        let described = document.pointer(&reference[1..]).unwrap();
        let reply = server.operate(Request::new(&format!("POST {path}")), body);
        let mut described = names(&described["properties"]);
        // Only an OAuth client's key has this.
        described.retain(|name| *name != "grant");
        assert_eq!(described, names(&reply)[1..]);
    }
}
