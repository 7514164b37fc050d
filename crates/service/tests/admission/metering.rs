//! What is still promised over the rate limit, and that counting calls never gets in their way.

use leasehold_api::key::Role;
use leasehold_api::protection::SHELL_HOOK;
use leasehold_service::admission::{Batcher, Budget, Check, Rate};
use serde_json::{Value, json};

use crate::object::Object;

/// The tenant's other projects use up its rate, with the extra allowance.
fn exhaust(object: &mut Object) {
    object.rate = Some(Rate {
        per_minute: 10,
        used: 20,
        resets_at: object.now + 60_000,
    });
    object.consult_tenant(Check::LastReport);
}

fn cancel(agent: &str, id: &str) -> Value {
    json!({"cancel": {"agent": agent, "request_id": id}})
}

#[test]
fn over_the_rate_a_retry_gets_its_first_outcome_or_its_place() {
    let mut object = Object::new();
    let [ada, bob] = ["ada", "bob"].map(|name| object.connect(name));
    let claim = json!({"paths": ["x"], "request_id": "1", "wait_secs": 60});
    let first = object.call(&ada, "claim", claim.clone());
    object.call(&bob, "claim", claim.clone());
    exhaust(&mut object);
    assert_eq!(
        object.call(&ada, "claim", claim.clone())["fence"],
        first["fence"]
    );
    object.call(&bob, "claim", claim);
    assert_eq!(object.last_frame(&bob)["queued"]["position"], 1);

    let rows = object.billed_rows();
    let new = json!({"paths": ["y"], "request_id": "2"});
    assert_eq!(
        object.call(&ada, "claim", new.clone())["retry_after_secs"],
        60
    );
    assert_eq!(object.billed_rows(), rows);
    // The refusal is no first outcome.
    object.rate = None;
    object.now += 60_000;
    assert_eq!(object.call(&ada, "claim", new)["status"], "ok");
}

#[test]
fn over_the_rate_a_held_file_still_stops_edits_commits_and_commands() {
    let mut object = Object::new();
    let [ada, bob] = ["ada", "bob"].map(|name| object.connect(name));
    let edit = |agent: &str, path: &str| {
        let origin = json!({"checkout": "c", "conversation": agent, "hook": {}});
        let args = json!({"agent": agent, "paths": [path], "wait_secs": 3});
        json!({"call": {"id": 1, "tool": "claim", "args": args, "origin": origin}})
    };
    object.call(&ada, "claim", json!({"paths": ["src"]}));
    object.exchange(&bob, edit("bob", "own.rs"));
    for _ in 0..3 {
        object.call(&ada, "status", json!({}));
    }
    exhaust(&mut object);
    object.call(&ada, "status", json!({}));
    let rows = object.billed_rows();
    let mut result = |frame| object.exchange(&bob, frame)[0]["result"]["result"].take();
    let blocked = result(edit("bob", "src/a.rs"));
    assert_eq!(blocked["status"], "conflict");
    assert_eq!(blocked["conflicts"][0]["owner"], "ada");
    for path in ["own.rs", "free.rs"] {
        assert_eq!(result(edit("bob", path))["status"], "unavailable");
    }
    let guard = json!({"origin": {}, "agent": "bob", "paths": ["src/a.rs"], "deleted": false});
    let guarded = result(json!({"protect": {"id": 1, "request": {"guard": guard}}}));
    assert_eq!(guarded["status"], "conflict");
    assert_eq!(object.billed_rows(), rows);

    let args = json!({"agent": SHELL_HOOK, "all": true});
    let list = json!({"call": {"id": 1, "tool": "claims_list", "args": args}});
    assert_eq!(
        object.exchange(&bob, list)[0]["result"]["result"]["count"],
        2
    );
}

#[test]
fn safety_checks_are_billed_and_use_none_of_the_rate() {
    let mut object = Object::new();
    let ada = object.connect("ada");
    object.rate = Some(Rate {
        per_minute: 5,
        used: 0,
        resets_at: object.now + 60_000,
    });
    object.call(&ada, "claim", json!({"paths": ["x"]}));
    let args = json!({"agent": SHELL_HOOK, "all": true});
    for _ in 0..20 {
        object.exchange(
            &ada,
            json!({"call": {"id": 1, "tool": "claims_list", "args": args}}),
        );
    }
    assert_eq!(
        object.call(&ada, "claim", json!({"paths": ["y"]}))["status"],
        "ok"
    );
    object.consult_tenant(Check::LastReport);
    assert_eq!(object.usage(), (22, 0));
}

#[test]
fn a_viewers_cancels_are_denied_and_counted_and_store_nothing() {
    let mut object = Object::new();
    let ada = object.connect("ada");
    let wall = object.connect_as("wall", Role::Viewer);
    object.call(&ada, "claim", json!({"paths": ["x"]}));
    let rows = object.billed_rows();
    for id in ["1", "2"] {
        let frames = object.exchange(&wall, cancel("wall", id));
        assert_eq!(frames[0]["result"]["result"]["status"], "denied");
        assert_eq!(frames[1], json!({"done": {}}));
    }
    assert_eq!((object.billed_rows(), object.usage()), (rows, (1, 2)));
}

#[test]
fn over_the_rate_a_cancel_ends_its_wait_and_stores_nothing_else() {
    let mut object = Object::new();
    let [ada, bob] = ["ada", "bob"].map(|name| object.connect(name));
    let claim = json!({"paths": ["x"], "request_id": "1", "wait_secs": 60});
    object.call(&ada, "claim", claim.clone());
    object.call(&bob, "claim", claim);
    exhaust(&mut object);
    let frames = object.exchange(&bob, cancel("bob", "1"));
    assert_eq!(frames[0]["result"]["result"]["status"], "cancelled");
    let rows = object.billed_rows();
    let frames = object.exchange(&bob, cancel("bob", "2"));
    assert_eq!(frames[0]["result"]["result"]["status"], "unavailable");
    assert_eq!(object.billed_rows(), rows);
}

#[test]
fn failing_reports_fail_no_call_end_no_wait_and_lose_no_count() {
    let mut object = Object::new();
    let [ada, bob] = ["ada", "bob"].map(|name| object.connect(name));
    // The calls whose reports fail come to more than this, but never within one minute.
    object.rate = Some(Rate {
        per_minute: 15,
        used: 0,
        resets_at: object.now + 60_000,
    });
    object.is_billing_down = true;
    object.call(&ada, "claim", json!({"paths": ["x"]}));
    object.call(&bob, "claim", json!({"paths": ["x"], "wait_secs": 120}));
    for _ in 0..20 {
        object.now += 5_000;
        object.fire_alarm();
        assert_eq!(object.call(&ada, "status", json!({}))["status"], "ok");
        assert!(object.last_frame(&bob)["queued"].is_object());
    }
    object.is_billing_down = false;
    object.now += 5_000;
    object.fire_alarm();
    assert_eq!(object.usage(), (22, 0));
    assert_eq!(object.reports.last().unwrap().late, 21);
}

/// The tenant adds two rows to each: the day's count, and when the project was last active.
#[test]
fn a_call_after_hibernation_bills_the_project_little_more_than_one_row() {
    const CALLS: u64 = 200;
    let mut object = Object::new();
    let ada = object.connect("ada");
    object.call(&ada, "claim", json!({"paths": ["first"]}));
    let (rows, reports) = (object.billed_rows(), object.reports.len());
    for call in 0..CALLS {
        object.now += 60_000;
        object.batcher = Batcher::new("default/shop", &object.runtime, Budget::default());
        let tool = ["claim", "release"][call as usize % 2];
        let args = json!({"paths": ["x"], "request_id": format!("{:011x}", object.now)});
        assert_eq!(object.call(&ada, tool, args)["status"], "ok");
    }
    let billed = object.billed_rows() - rows;
    println!("{billed} rows for {CALLS} calls");
    assert!(billed * 10 <= CALLS * 14, "{billed} rows");
    let counted = object.reports[reports..]
        .iter()
        .filter(|it| it.has_counts());
    assert_eq!(counted.count() as u64, CALLS);
}

#[test]
fn a_few_calls_are_reported_at_once_and_many_share_one_alarm() {
    let mut object = Object::new();
    let ada = object.connect("ada");
    for _ in 0..3 {
        object.call(&ada, "status", json!({}));
    }
    assert_eq!((object.usage(), object.billed_rows()), ((3, 0), 0));
    let reports = object.reports.len();
    for _ in 0..100 {
        object.call(&ada, "status", json!({}));
    }
    assert_eq!(*object.runtime.alarms.borrow(), [object.now + 5_000]);
    object.now += 5_000;
    object.fire_alarm();
    assert_eq!(
        (object.usage(), object.reports.len()),
        ((103, 0), reports + 1)
    );
}
