//! Which sockets and frames an object takes, and the HTTP status of each answer.

use leasehold_api::devices::limits::RELAY_FRAME_BYTES;
use leasehold_api::key::Role;
use leasehold_api::limits::FRAME_BYTES;
use leasehold_api::wire::{ClientFrame, ServerFrame};
use leasehold_api::{Outcome, Status};
use leasehold_service::admission::entrance::{self, SocketRequest};
use leasehold_service::admission::http::Response;
use leasehold_service::admission::{revoked, try_again_in};

use crate::server::header;

#[test]
fn a_relay_opens_only_the_fleets_socket_and_may_not_watch_it() {
    let refusal = |role, is_to_fleet, is_watcher, open_sockets| {
        let request = SocketRequest {
            role,
            is_watcher,
            is_to_fleet,
            open_sockets,
        };
        request.refusal().map(|response| response.code)
    };
    assert_eq!(refusal(Role::Relay, true, false, 0), None);
    assert_eq!(refusal(Role::Relay, true, true, 0), Some(403));
    assert_eq!(refusal(Role::Relay, false, false, 0), Some(403));
    assert_eq!(refusal(Role::Viewer, false, true, 19_999), None);
    assert_eq!(refusal(Role::Viewer, false, true, 20_000), Some(503));
}

#[test]
fn each_role_has_its_own_limit_on_a_message() {
    for (role, limit) in [(Role::Agent, FRAME_BYTES), (Role::Relay, RELAY_FRAME_BYTES)] {
        let mut message = br#"{"here": {}}"#.to_vec();
        message.resize(limit, b' ');
        assert_eq!(
            entrance::read_message(role, &message),
            Ok(ClientFrame::Here {})
        );
        message.push(b' ');
        assert_eq!(
            entrance::read_message(role, &message).unwrap_err().field,
            "arguments"
        );
    }
    assert_eq!(entrance::read_frame(b"{}").unwrap_err().field, "frame");
}

#[test]
fn an_idempotency_header_must_agree_with_the_body() {
    let read =
        |body: &str| entrance::read_tool_call("claim".into(), Some("r1".into()), body.as_bytes());
    for body in ["", r#"{"request_id": null}"#, r#"{"request_id": "r1"}"#] {
        let Ok(ClientFrame::Call(call)) = read(body) else {
            panic!("{body} was not read");
        };
        assert_eq!(call.args["request_id"], "r1");
    }
    assert_eq!(
        read(r#"{"request_id": "r2"}"#).unwrap_err().field,
        "request_id"
    );
}

#[test]
fn a_tools_refusal_is_a_200_unless_the_key_or_a_quota_is_at_fault() {
    let failure = |status| Outcome::failure(status, "No.");
    for (result, on_admin_route, on_tool_route) in [
        (Outcome::ok(), 200, 200),
        (failure(Status::Invalid), 400, 200),
        (failure(Status::Denied), 403, 200),
        (failure(Status::NotFound), 404, 200),
        (failure(Status::Conflict), 409, 200),
        (failure(Status::Unavailable), 503, 200),
        (revoked(), 401, 401),
        (try_again_in(7, "Later.".into()), 429, 429),
    ] {
        assert_eq!(Response::of(&result).code, on_admin_route);
        let answer = Some(ServerFrame::Result {
            id: 0,
            result,
            mark: None,
        });
        assert_eq!(entrance::frame_response(answer.clone()).code, 200);
        assert_eq!(entrance::tool_response(answer).code, on_tool_route);
    }
}

#[test]
fn a_refusal_says_in_a_header_what_to_do_next() {
    let over_quota = Response::of(&try_again_in(7, "Later.".into()));
    assert_eq!(header(&over_quota, "retry-after"), Some("7"));
    assert_eq!(
        header(&Response::of(&revoked()), "www-authenticate"),
        Some("Bearer")
    );
    let message = "storage failed".to_owned();
    let failed = entrance::tool_response(Some(ServerFrame::Retry { message }));
    assert_eq!(
        (failed.code, header(&failed, "retry-after")),
        (503, Some("1"))
    );
}
