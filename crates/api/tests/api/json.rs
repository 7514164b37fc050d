//! The bounds on JSON, and what is still learnt from a text that is refused.

use leasehold_api::arguments::{Arguments, parse_json};
use leasehold_api::devices::uplink::FromRelay;
use leasehold_api::json::{self, Bounds, Unreadable};
use leasehold_api::wire::{ClientFrame, ServerFrame};
use leasehold_api::{Status, catalogue};
use serde_json::{Value, json};

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

#[test]
fn a_text_is_measured_by_its_structure_and_not_by_its_strings() {
    let check = |text: &str| {
        json::check(
            text.as_bytes(),
            Bounds {
                depth: 2,
                values: 4,
            },
        )
    };
    for fits in [
        r#"[[1],2]"#,
        r#"["[[[,,,,", "\"[[[", "\\"]"#,
        r#"{"[[[":{"a":1}}"#,
    ] {
        assert!(check(fits).is_ok(), "{fits}");
    }
    for deep in ["[[[]]]", r#"["\\",[[1]]]"#] {
        assert!(matches!(check(deep), Err(Unreadable::TooDeep(2))), "{deep}");
    }
    assert!(matches!(check("[1,2,3,4]"), Err(Unreadable::TooMany(4))));
}

#[test]
fn the_densest_argument_of_legal_size_is_read() {
    for item in ["0", "[]", "[[]]", r#"{"":0}"#] {
        let shape = vec![item; 65_536 / (item.len() + 1)].join(",");
        assert!(parse_json(format!(r#"{{"shape":[{shape}]}}"#).as_bytes()).is_ok());
    }
}

#[test]
fn json_inside_an_argument_has_the_same_bounds() {
    let read = |args: Value| {
        let call = json!({"device": "d", "action": "on", "args": args});
        let tool = catalogue::find("bmahs_call").unwrap();
        Arguments::read(tool, serde_json::from_value(call).unwrap())
    };
    for (depth, is_read) in [(99, true), (100, false), (122, false)] {
        let text = format!(r#"{{"x":{}}}"#, nested(depth));
        assert_eq!(read(serde_json::from_str(&text).unwrap()).is_ok(), is_read);
        assert_eq!(read(text.into()).is_ok(), is_read);
    }
    let many = format!(r#"{{"x":[{}]}}"#, vec!["[0]"; 100_000].join(","));
    assert_eq!(read(many.into()).unwrap_err().field, "args");
}

#[test]
fn only_frames_that_are_no_calls_may_be_bulky() {
    let frame = |start: &str, end: &str, values| {
        ClientFrame::read(format!("{start}{}{end}", vec!["0"; values].join(",")).as_bytes())
    };
    let call = r#"{"call":{"id":1,"tool":"t","args":{"x":["#;
    let rows = r#"{"backup":{"id":1,"step":{"rows":[["t",["#;
    assert!(
        frame(call, "]}}}", 60_000)
            .unwrap_err()
            .problem
            .contains("50000")
    );
    assert!(frame(rows, "]]]}}}", 60_000).is_ok());
    assert!(
        frame(rows, "]]]}}}", 160_000)
            .unwrap_err()
            .problem
            .contains("150000")
    );
}

#[test]
fn an_unreadable_frame_is_answered_by_its_id_in_both_directions() {
    for (text, expected) in [
        (r#"{"call":{"args":{"id":1,"x":1e999},"id":7}}"#, Some(7)),
        (
            r#"{ "protect" : { "id" : 7 , "request": {"later":{}}}}"#,
            Some(7),
        ),
        (
            r#"{"call":{"tool":"\"id\":1,","id":7,"args":{"x":"#,
            Some(7),
        ),
        (r#"{"call":{"args":{"id":1}}}"#, None),
        ("nonsense", None),
    ] {
        let invalid = ClientFrame::read(text.as_bytes()).unwrap_err();
        match ClientFrame::refuse(text.as_bytes(), invalid) {
            ServerFrame::Result { id, .. } => assert_eq!(Some(id), expected, "{text}"),
            _ => assert_eq!(expected, None, "{text}"),
        }
    }
    let Some(ServerFrame::Result { id: 7, result, .. }) =
        ServerFrame::read(br#"{"result":{"id":7,"result":[]}}"#)
    else {
        panic!("the call would wait for ever");
    };
    assert!(result.status() == Status::Unavailable && result.cause().may_have_run);
    assert_eq!(ServerFrame::read(b"pong"), None);
}

#[test]
fn one_odd_device_does_not_cost_its_relay_the_frame() {
    let deep = nested(120);
    let answer = format!(
        r#"{{"relay":{{"answer":{{"ask":5,"answer":{{"Ok":{{"fields":{{"x":{deep}}}}}}}}}}}}}"#
    );
    assert!(ClientFrame::read(answer.as_bytes()).is_err());
    assert!(matches!(
        FromRelay::salvage(answer.as_bytes()),
        Some(FromRelay::Answer {
            ask: 5,
            answer: Err(_)
        })
    ));
    let odd = format!(r#"{{"id":"odd","operations":[{{"args":[{{"enum":{deep}}}]}}]}}"#);
    let devices =
        format!(r#"{{"relay":{{"devices":{{"put":[{odd},{{"id":"lamp"}}],"gone":["old"]}}}}}}"#);
    let Some(FromRelay::Devices { put, gone }) = FromRelay::salvage(devices.as_bytes()) else {
        panic!("nothing was salvaged");
    };
    assert_eq!(
        (put.len(), &*put[0].id, gone),
        (1, "lamp", vec!["old".to_owned()])
    );
}
