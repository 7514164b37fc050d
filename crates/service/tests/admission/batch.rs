//! When a batch is committed, what it asks the tenant first, and what happens when it fails.

use leasehold_api::key::Role;
use leasehold_api::limits::REQUEST_BYTES;
use leasehold_service::Input;
use leasehold_service::admission::{Batcher, Budget, Next, Runtime, Standing};
use serde_json::{Value, json};

use crate::START;
use crate::object::{Object, call_frame};

fn path(name: &str) -> Value {
    json!({"paths": [name]})
}

#[test]
fn calls_that_arrive_together_share_one_transaction() {
    let mut object = Object::new();
    let ada = object.connect("ada");
    let bob = object.connect("bob");
    assert_eq!(object.push(&ada, "claim", path("x")), Next::YieldThenFlush);
    assert_eq!(object.push(&bob, "claim", path("x")), Next::Nothing);
    assert_eq!(object.last_frame(&ada), Value::Null);
    object.flush().unwrap();
    assert_eq!(object.runtime.transactions.get(), 1);
    assert_eq!(object.last_frame(&ada)["result"]["result"]["status"], "ok");
    assert_eq!(
        object.last_frame(&bob)["result"]["result"]["status"],
        "conflict"
    );
}

#[test]
fn a_batch_is_full_at_256_inputs_or_half_a_request() {
    let mut batcher = Object::new().batcher;
    assert_eq!(batcher.push(Input::Alarm, 0), Next::YieldThenFlush);
    for _ in 2..256 {
        assert_eq!(batcher.push(Input::Alarm, 0), Next::Nothing);
    }
    assert_eq!(batcher.push(Input::Alarm, 0), Next::Flush);

    let mut batcher = Object::new().batcher;
    assert_eq!(
        batcher.push(Input::Alarm, REQUEST_BYTES / 2 - 1),
        Next::YieldThenFlush
    );
    assert_eq!(batcher.push(Input::Alarm, 1), Next::Flush);
}

#[test]
fn a_message_joins_only_if_it_leaves_nothing_to_wait_for() {
    let mut object = Object::new();
    let ada = object.connect("ada");
    let batcher = &mut object.batcher;
    let status = call_frame("status", &json!({}));
    let mut push = |message: &str| batcher.try_push(ada.clone(), message);
    assert_eq!(push(&status), Some(Next::YieldThenFlush));
    assert_eq!(push("not a frame"), None);
    assert_eq!(push(&call_frame("list_projects", &json!({}))), None);
    let joined = Vec::from_iter((0..300).filter_map(|_| push(&status)));
    assert_eq!(joined, [Next::Nothing; 254]);
    assert!(!batcher.is_ready(START));
    object.flush().unwrap();
    assert!(object.batcher.is_ready(START) && !object.batcher.is_ready(START + 20_000));
}

#[test]
fn a_read_stores_nothing_and_the_first_write_asks_for_room() {
    let mut object = Object::new();
    let ada = object.connect("ada");
    assert_eq!(object.call(&ada, "status", json!({}))["status"], "ok");
    assert_eq!(object.runtime.transactions.get(), 0);
    for name in ["x", "y"] {
        assert_eq!(object.call(&ada, "claim", path(name))["status"], "ok");
    }
    let checks = object.reports.iter().filter(|report| !report.has_counts());
    let standings = checks.map(|report| report.standing);
    assert_eq!(
        Vec::from_iter(standings),
        [Standing::Blank, Standing::NeedsRoom]
    );
}

#[test]
fn the_alarm_is_written_only_to_move_it_earlier() {
    let mut object = Object::new();
    let ada = object.connect("ada");
    object.call(&ada, "claim", json!({"paths": ["x"], "ttl_secs": 60}));
    object.now += 1_000;
    object.call(&ada, "status", json!({}));
    assert_eq!(*object.runtime.alarms.borrow(), [START + 60_000]);

    // After hibernation the stored alarm is read, and is early enough already.
    object.batcher = Batcher::new("default/shop", &object.runtime, Budget::default());
    object.call(&ada, "status", json!({}));
    assert_eq!(object.runtime.alarms.borrow().len(), 1);

    // An alarm that is past may never fire, so it is set again.
    object.now = START + 60_001;
    object.call(&ada, "status", json!({}));
    assert_eq!(object.runtime.alarms.borrow()[1..], [START + 61_000]);
}

#[test]
fn a_failed_write_asks_everyone_to_resend_and_grants_nothing() {
    let mut object = Object::new();
    let ada = object.connect("ada");
    let bob = object.connect("bob");
    object.call(&ada, "claim", path("first"));
    object.runtime.is_storage_broken.set(true);
    assert_eq!(object.push(&ada, "claim", path("x")), Next::YieldThenFlush);
    let cause = object.flush().unwrap_err().cause;
    assert_eq!(cause, "storage failed: the disk is full");
    for line in [&ada, &bob] {
        assert_eq!(
            object.last_frame(line),
            json!({"retry": {"message": cause}})
        );
    }
    object.runtime.is_storage_broken.set(false);
    assert_eq!(object.call(&bob, "claim", path("x"))["status"], "ok");
}

#[test]
fn keys_that_cannot_be_checked_drop_the_batch_and_end_no_other_wait() {
    let mut object = Object::new();
    let ada = object.connect("ada");
    let bob = object.connect("bob");
    object.call(&ada, "claim", path("first"));
    object.call(&bob, "claim", json!({"paths": ["first"], "wait_secs": 60}));
    object.now += 20_000;
    object.is_tenant_down = true;
    assert_eq!(object.push(&ada, "claim", path("x")), Next::YieldThenFlush);
    assert!(object.flush().is_err());
    assert!(object.last_frame(&ada)["retry"].is_object());
    assert!(object.last_frame(&bob)["queued"].is_object());
    assert_eq!(
        object.runtime.alarms.borrow().last(),
        Some(&(object.now + 5_000))
    );

    object.is_tenant_down = false;
    object.now += 5_000;
    object.fire_alarm();
    assert_eq!(object.call(&ada, "release", json!({}))["count"], 1);
    assert_eq!(object.last_frame(&bob)["result"]["result"]["status"], "ok");
}

#[test]
fn a_revoked_waiter_is_hung_up_on_before_an_expiry_can_grant_its_wait() {
    let mut object = Object::new();
    let ada = object.connect("ada");
    let bob = object.connect("bob");
    object.call(&ada, "claim", json!({"paths": ["x"], "ttl_secs": 30}));
    object.call(&bob, "claim", json!({"paths": ["x"], "wait_secs": 60}));
    assert!(object.last_frame(&bob)["queued"].is_object());
    object.revoked = Some("bob");
    object.now += 31_000;
    object.fire_alarm();
    assert_eq!(object.runtime.lines(), std::slice::from_ref(&ada));
    assert_eq!(object.call(&ada, "status", json!({}))["claims"], 0);
}

#[test]
fn erasing_hangs_up_and_drops_what_was_waiting_to_be_committed() {
    let mut object = Object::new();
    let ada = object.connect("ada");
    assert_eq!(object.push(&ada, "claim", path("x")), Next::YieldThenFlush);
    object.batcher.erase(&object.runtime);
    object.flush().unwrap();
    assert_eq!(object.runtime.lines(), []);
    assert_eq!(object.runtime.transactions.get(), 0);
    assert!(!Batcher::needs_close(&object.runtime, false));
}

#[test]
fn an_idle_project_is_unloaded_to_make_room_and_loses_nothing() {
    let claim_in = |name: &str, budget: &Budget| {
        let mut object = Object::named(name, budget);
        let ada = object.connect("ada");
        object.call(&ada, "claim", path("x"));
        object
    };
    let roomy = Budget::default();
    claim_in("default/one", &roomy);
    let weight = roomy.bytes();
    claim_in("default/two", &roomy);
    assert_eq!(roomy.bytes(), 2 * weight);

    let tight = Budget::new(weight);
    let mut first = claim_in("default/one", &tight);
    let _second = claim_in("default/two", &tight);
    assert_eq!(tight.bytes(), weight);
    // `started_at` is when the project was last loaded.
    first.now += 1_000;
    let bob = first.connect("bob");
    let status = first.call(&bob, "status", json!({}));
    assert_eq!(status["started_at"], status["now"]);
    assert_eq!(status["claims"], 1);
}

#[test]
fn a_viewer_does_not_wait_on_a_project_that_does_not_exist() {
    let mut object = Object::new();
    let mut line = object.connect("eye");
    line.key.role = Role::Viewer;
    let result = object.call(&line, "read_messages", json!({"wait_secs": 30}));
    assert_eq!(result["status"], "ok");
    assert_eq!(object.runtime.transactions.get(), 0);
}
