//! Routes and frames. Clients and servers of different versions depend on these exact forms.

use leasehold_api::wire::{Call, ClientFrame, Endpoint, ServerFrame};
use leasehold_api::{Object, Outcome, Status};

#[test]
fn a_route_gives_its_project_back() {
    for project in [
        "shop",
        "github.com/acme/shop",
        "a/tools",
        "tools",
        "frames",
        "100% caf\u{e9}?#",
    ] {
        for endpoint in [
            Endpoint::Tool("claim".into()),
            Endpoint::Frames,
            Endpoint::Socket,
        ] {
            assert_eq!(
                Endpoint::parse(&endpoint.path(project)),
                Some((project.to_owned(), endpoint))
            );
        }
    }
}

#[test]
fn routes_are_read_as_people_type_them() {
    let tool = |project: &str| Some((project.to_owned(), Endpoint::Tool("claim".into())));
    for (path, expected) in [
        ("/v1/projects/acme/shop/tools/claim", tool("acme/shop")),
        ("/v1/projects/acme%2Fshop/tools/claim/", tool("acme/shop")),
        (
            "/v1/projects/shop/socket",
            Some(("shop".to_owned(), Endpoint::Socket)),
        ),
        ("/v1/projects/shop", None),
        ("/v1/projects/shop/claim", None),
        ("/v1/projects/shop/tools/", None),
        ("/v1/projects/%ff/frames", None),
        ("/v2/projects/shop/frames", None),
    ] {
        assert_eq!(Endpoint::parse(path), expected, "{path}");
    }
}

#[test]
fn client_frames_keep_their_form_and_ignore_new_fields() {
    let call = Call {
        id: 1,
        tool: "renew".into(),
        args: Object::new(),
        ack: None,
        origin: None,
    };
    for (frame, json) in [
        (
            ClientFrame::Call(call.clone()),
            r#"{"call":{"id":1,"tool":"renew","args":{}}}"#,
        ),
        (
            ClientFrame::Call(Call {
                ack: Some(7),
                ..call
            }),
            r#"{"call":{"id":1,"tool":"renew","args":{},"ack":7}}"#,
        ),
        (
            ClientFrame::Cancel {
                agent: "a".into(),
                request_id: "k".into(),
            },
            r#"{"cancel":{"agent":"a","request_id":"k"}}"#,
        ),
        (ClientFrame::Here {}, r#"{"here":{}}"#),
        (
            ClientFrame::Bye {
                acks: vec![("a".into(), 7)],
            },
            r#"{"bye":{"acks":[["a",7]]}}"#,
        ),
    ] {
        assert_eq!(serde_json::to_string(&frame).unwrap(), json);
        assert_eq!(
            serde_json::from_str::<ClientFrame>(&with_new_field(json)).unwrap(),
            frame
        );
    }
}

#[test]
fn server_frames_keep_their_form_and_ignore_new_fields() {
    let result = ServerFrame::Result {
        id: 1,
        result: Outcome::ok(),
        mark: Some(7),
    };
    for (frame, json) in [
        (
            result,
            r#"{"result":{"id":1,"result":{"status":"ok"},"mark":7}}"#,
        ),
        (
            ServerFrame::Queued { id: 1, position: 2 },
            r#"{"queued":{"id":1,"position":2}}"#,
        ),
        (
            ServerFrame::Retry {
                message: "m".into(),
            },
            r#"{"retry":{"message":"m"}}"#,
        ),
        (
            ServerFrame::Error {
                message: "m".into(),
            },
            r#"{"error":{"message":"m"}}"#,
        ),
        (ServerFrame::Done {}, r#"{"done":{}}"#),
    ] {
        assert_eq!(serde_json::to_string(&frame).unwrap(), json);
        assert_eq!(
            serde_json::from_str::<ServerFrame>(&with_new_field(json)).unwrap(),
            frame
        );
    }
}

fn with_new_field(json: &str) -> String {
    let mut frame: Object = serde_json::from_str(json).unwrap();
    frame
        .values_mut()
        .for_each(|fields| fields["new"] = true.into());
    serde_json::to_string(&frame).unwrap()
}

#[test]
fn an_unknown_or_missing_status_is_never_success() {
    for json in ["{}", r#"{"status":"granted"}"#, r#"{"status":true}"#] {
        assert_eq!(
            serde_json::from_str::<Outcome>(json).unwrap().status(),
            Status::Unavailable
        );
    }
}

#[test]
fn an_event_keeps_the_fields_of_a_later_version() {
    let frame = serde_json::json!({"event": {
        "seq": 1, "at": "T", "event": "granted", "agent": "ana", "paths": ["a.rs"], "reason": "",
        "pool": "ports",
    }});
    let read: ServerFrame = serde_json::from_str(&frame.to_string()).unwrap();
    assert_eq!(serde_json::to_string(&read).unwrap(), frame.to_string());
}

#[test]
fn a_result_that_is_joined_by_hand_is_the_frame_that_serde_writes() {
    for mark in [None, Some(7)] {
        let result = Outcome::failure(Status::Conflict, "a \"b\"");
        let frame = ServerFrame::Result {
            id: 3,
            result,
            mark,
        };
        assert_eq!(
            frame.to_json().unwrap(),
            serde_json::to_string(&frame).unwrap()
        );
    }
}
