//! Where the front sends a request, and what it refuses by itself.

use leasehold_api::key::{Identity, Role};
use leasehold_api::limits::FRAME_BYTES;
use leasehold_api::wire::FLEET;
use leasehold_service::admission::entrance::Purpose;
use leasehold_service::front::body::{Chunks, Reading};
use leasehold_service::front::{self, Action, Forward, Locations};

use crate::server::{Request, header};
use crate::{SECRET, START};

#[track_caller]
fn code(request: Request) -> u16 {
    match request.route() {
        Action::Respond(response) => response.code,
        other => panic!("the front did not answer: {other:?}"),
    }
}

#[track_caller]
fn forward(request: Request) -> Forward {
    match request.route() {
        Action::Forward(forward) => forward,
        other => panic!("the front did not forward: {other:?}"),
    }
}

fn claim_in(project: &str) -> Request {
    Request::new(&format!("POST /v1/projects/{project}/tools/claim"))
}

#[test]
fn only_an_unexpired_key_of_this_server_reaches_an_object() {
    let expiring_at = |at| Identity {
        expires_at: Some(at),
        ..Identity::named("ci", Role::Agent)
    };
    let good = expiring_at(START + 1);
    let ticket = forward(claim_in("shop").by(&good.sign(SECRET))).ticket;
    assert_eq!(ticket.caller, good);
    assert_eq!(code(claim_in("shop")), 401);
    for key in [expiring_at(START).sign(SECRET), good.sign("another secret")] {
        assert_eq!(code(claim_in("shop").by(&key)), 401);
        assert_eq!(code(Request::new("GET /v1/keys").by(&key)), 401);
    }
}

#[test]
fn a_limited_key_reaches_its_own_projects_and_the_fleet() {
    let identity = Identity {
        projects: vec!["shop".into()],
        ..Identity::named("ci", Role::Agent)
    };
    let key = identity.sign(SECRET);
    assert_eq!(forward(claim_in("shop").by(&key)).project, "shop");
    assert_eq!(code(claim_in("other").by(&key)), 403);
    let device_call = Request::new("POST /v1/projects/other/tools/bmahs_release");
    assert_eq!(forward(device_call.by(&key)).project, FLEET);
    assert_eq!(
        code(Request::new("POST /v1/fleet/tools/claim").by(&key)),
        400
    );
}

#[test]
fn a_mistaken_request_gets_the_status_that_names_the_mistake() {
    for (line, expected) in [
        ("GET /healthz", 200),
        ("POST /healthz", 405),
        ("GET /v1/sessions", 405),
        ("GET /v1/projects/shop/tools/claim", 405),
        ("POST /v1/projects/shop/tools/clam", 404),
        ("GET /v1/projects/shop/socket", 426),
        ("POST /nowhere", 404),
    ] {
        assert_eq!(code(Request::new(line).by(SECRET)), expected, "{line}");
    }
    let bad_session = claim_in("shop").with("leasehold-session", "a/b");
    assert_eq!(code(bad_session.by(SECRET)), 400);
    let Action::Respond(response) = Request::new("PUT /v1/keys").route() else {
        panic!("PUT was routed");
    };
    assert_eq!(header(&response, "allow"), Some("GET, POST"));
    assert!(matches!(
        Request::new("GET /dashboard").route(),
        Action::Page
    ));
}

#[test]
fn a_browser_offers_its_key_as_a_subprotocol_and_watches_from_now_on() {
    let socket = || Request::new("GET /v1/projects/shop/socket").with("upgrade", "WebSocket");
    let purpose = |watch_after, protocol: Option<&str>| Purpose::Socket {
        watch_after,
        protocol: protocol.map(str::to_owned),
    };
    let key = Identity::named("wall", Role::Viewer).sign(SECRET);
    let offered = format!("leasehold.watch, bearer.{key}");
    let browser = forward(socket().with("sec-websocket-protocol", &offered));
    assert_eq!(
        browser.ticket.purpose,
        purpose(Some(u64::MAX), Some("leasehold.watch"))
    );
    let watcher = forward(socket().by(&key).with("leasehold-watch", "7"));
    assert_eq!(watcher.ticket.purpose, purpose(Some(7), None));
    assert_eq!(
        forward(socket().by(&key)).ticket.purpose,
        purpose(None, None)
    );
}

#[test]
fn a_short_root_secret_closes_the_server() {
    assert_eq!(
        front::weak_secret_refusal(&"x".repeat(31)).unwrap().code,
        503
    );
    assert!(front::weak_secret_refusal(&"x".repeat(32)).is_none());
}

#[test]
fn a_body_is_kept_up_to_the_limit_and_drained_for_a_while_past_it() {
    let limit = FRAME_BYTES as u64;
    assert_eq!(Reading::for_length(Some(limit)), Reading::AtOnce);
    assert_eq!(Reading::for_length(Some(limit + 1)), Reading::InChunks);
    assert_eq!(Reading::for_length(None), Reading::InChunks);
    assert_eq!(Reading::for_length(Some(16 * limit + 1)), Reading::Refuse);

    let chunk = vec![b' '; FRAME_BYTES];
    let mut exact = Chunks::default();
    exact.push(&chunk);
    assert_eq!(exact.finish().map(|body| body.len()), Some(FRAME_BYTES));
    let mut endless = Chunks::default();
    for _ in 0..17 {
        assert!(endless.wants_more());
        endless.push(&chunk);
    }
    assert!(!endless.wants_more());
    assert!(endless.finish().is_none());
}

#[test]
fn a_location_is_remembered_for_five_minutes_even_if_there_is_none() {
    let mut locations = Locations::default();
    locations.insert(START, "acme", None);
    assert_eq!(locations.get(START + 299_999, "acme"), Some(None));
    assert_eq!(locations.get(START + 300_000, "acme"), None);
    assert_eq!(locations.get(START, "other"), None);
}
