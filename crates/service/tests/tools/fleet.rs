//! The fleet, against a relay that the test plays by hand.

use leasehold_api::devices::uplink::{Ask, EndCause, FromRelay, ToRelay};
use leasehold_api::devices::{Answer, Device, Failure, Operation, Success, Work, code, tools};
use leasehold_api::wire::{ClientFrame, FLEET, ServerFrame};
use leasehold_service::Line;
use serde_json::{Value, json};

use crate::harness::*;

pub struct Site {
    pub server: Server,
    pub relay: Line,
    /// How many of the server's frames the relay has read.
    read: usize,
    /// The relay has read that it must connect again.
    pub is_dropped: bool,
}

pub const DEVICES: [&str; 3] = ["one", "two", "three"];

fn device(id: &str) -> Device {
    let operation = |name: &str| Operation {
        name: name.to_owned(),
        ..Operation::default()
    };
    Device {
        id: id.to_owned(),
        kind: "light".to_owned(),
        online: true,
        max_lease_secs: 3_600,
        operations: ["on", "ui.start", "a.b", "a_b"].map(operation).to_vec(),
        ..Device::default()
    }
}

impl Site {
    pub fn new() -> Self {
        let mut server = Server::named(FLEET);
        let mut site = Self {
            relay: server.line("relay", Some("r"), true),
            server,
            read: 0,
            is_dropped: false,
        };
        site.hello("boot", Vec::new(), Vec::new());
        site
    }

    pub fn hello(&mut self, boot: &str, leases: Vec<(String, u64)>, asks: Vec<u64>) {
        self.is_dropped = false;
        self.say(FromRelay::Hello {
            boot: boot.to_owned(),
            devices: DEVICES.map(str::to_owned).to_vec(),
            leases,
            asks,
        });
        self.say(FromRelay::Devices {
            put: DEVICES.map(device).to_vec(),
            gone: Vec::new(),
        });
    }

    /// What was sent on the old connection and not read is lost.
    pub fn reconnect(&mut self, boot: &str, leases: Vec<(String, u64)>, asks: Vec<u64>) {
        self.server.close(&self.relay.clone());
        self.relay = self.server.line("relay", Some("r"), true);
        self.hello(boot, leases, asks);
    }

    pub fn say(&mut self, message: FromRelay) {
        self.server
            .frame(&self.relay.clone(), ClientFrame::Relay(message));
    }

    pub fn heard(&mut self) -> Vec<ToRelay> {
        let unread =
            &self.server.frames[std::mem::replace(&mut self.read, self.server.frames.len())..];
        self.is_dropped |= unread.iter().any(|(line, frame)| {
            *line == self.relay.id && matches!(frame, ServerFrame::Retry { .. })
        });
        unread
            .iter()
            .filter_map(|(line, frame)| {
                if let ServerFrame::Relay(message) = frame {
                    (*line == self.relay.id).then(|| message.clone())
                } else {
                    None
                }
            })
            .collect()
    }

    pub fn asks(&mut self) -> Vec<(u64, Ask)> {
        self.heard()
            .into_iter()
            .filter_map(|message| {
                if let ToRelay::Ask { ask, what } = message {
                    Some((ask, what))
                } else {
                    None
                }
            })
            .collect()
    }

    pub fn answer_all(&mut self, answer: &Answer) {
        for (ask, _) in self.asks() {
            self.say(FromRelay::Answer {
                ask,
                answer: answer.clone(),
            });
        }
    }

    pub fn begin(&mut self, tool: &str, args: Value) -> u64 {
        let line = self.server.line("team", None, false);
        self.server.send(&line, tool, args, None)
    }

    /// Returns the fence.
    pub fn occupy(&mut self, agent: &str, device: &str) -> u64 {
        let call = self.begin(
            "bmahs_occupy",
            json!({"agent": agent, "device": device, "ttl": 60}),
        );
        assert!(
            self.server.answer(call).is_none(),
            "it was granted before the device agreed"
        );
        self.answer_all(&Ok(Success::default()));
        self.server.result(call)["fence"].as_u64().unwrap()
    }
}

#[test]
fn an_extension_that_is_confirmed_after_the_lease_was_ended_takes_a_new_one() {
    let mut site = Site::new();
    let fence = site.occupy("a", "one");
    site.server.sleep(59);
    let args = json!({"agent": "a", "device": "one", "ttl": 60});
    let call = site.begin("bmahs_occupy", args);
    let (ask, _) = site.asks().remove(0);

    // The list that the relay is sent lacks the lease, whose deadline has passed.
    site.server.sleep(2);
    site.reconnect("boot", vec![("one".to_owned(), fence)], vec![ask]);
    let answer = Ok(Success::default());
    site.say(FromRelay::Answer { ask, answer });
    assert!(site.server.answer(call).is_none());

    site.say(FromRelay::Ended {
        device: "one".to_owned(),
        fence,
        cause: EndCause::Released,
    });
    site.answer_all(&Ok(Success::default()));
    assert!(site.server.result(call)["fence"].as_u64() > Some(fence));
}

#[test]
fn the_next_waiter_is_asked_for_when_the_relay_confirms_or_the_margin_has_passed() {
    for confirms in [true, false] {
        let mut site = Site::new();
        let fence = site.occupy("a", "one");
        site.begin(
            "bmahs_occupy",
            json!({"agent": "b", "device": "one", "wait_secs": 120}),
        );
        site.server.sleep(74);
        assert_eq!(site.asks(), []);
        if confirms {
            site.say(FromRelay::Ended {
                device: "one".to_owned(),
                fence,
                cause: EndCause::Expired,
            });
        } else {
            site.server.sleep(1);
        }
        assert!(matches!(
            site.asks()[..],
            [(_, Ask::Occupy { fence: next, ttl_ms: 120_000, .. })] if next > fence
        ));
        let told = site.server.call("bmahs_devices", json!({"agent": "a"}));
        assert_has(
            &told,
            json!({"lost": [{"path": "one", "cause": "expired"}]}),
        );
        assert!(prose("bmahs_devices", &told).contains("occupy it again"));
    }
}

#[test]
fn a_silent_or_refusing_device_undoes_the_whole_reservation() {
    for (answer, code) in [
        (None, "offline"),
        (Some(Failure::new(code::OCCUPIED, "taken")), "occupied"),
    ] {
        let mut site = Site::new();
        let call = site.begin(
            "bmahs_occupy",
            json!({"agent": "a", "devices": ["one", "two"]}),
        );
        let asks = site.asks();
        site.say(FromRelay::Answer {
            ask: asks[0].0,
            answer: Ok(Success::default()),
        });
        match answer {
            Some(failure) => site.say(FromRelay::Answer {
                ask: asks[1].0,
                answer: Err(failure),
            }),
            None => site.server.sleep(10),
        }
        assert_has(
            &site.server.result(call),
            json!({"ok": false, "code": code, "device": "two"}),
        );
        assert_eq!(
            site.heard()
                .iter()
                .filter(|message| matches!(message, ToRelay::End { .. }))
                .count(),
            2
        );
    }
}

#[test]
fn a_command_is_sent_again_only_if_the_same_boot_never_got_it() {
    for (boot, knows_it, sent_again, code) in [
        ("boot", false, 1, Value::Null),
        ("boot", true, 0, json!("unknown-outcome")),
        ("next", false, 0, json!("unknown-outcome")),
    ] {
        let mut site = Site::new();
        let fence = site.occupy("a", "one");
        let args = json!({"agent": "a", "device": "one", "action": "on", "request_id": "r"});
        site.begin("bmahs_call", args.clone());
        let ask = site.asks()[0].0;
        site.server.restart();
        let call = site.begin("bmahs_call", args.clone());
        site.reconnect(
            boot,
            vec![("one".to_owned(), fence)],
            Vec::from_iter(knows_it.then_some(ask)),
        );
        let asks = site.asks();
        assert_eq!(asks.len(), sent_again);
        asks.iter().for_each(|(ask, _)| {
            site.say(FromRelay::Answer {
                ask: *ask,
                answer: Ok(Success::default()),
            })
        });
        site.server.sleep(40);
        assert_eq!(site.server.result(call)["code"], code);
        assert_eq!(
            (
                &site.server.call("bmahs_call", args)["code"],
                site.asks().len()
            ),
            (&code, 0)
        );
    }
}

#[test]
fn a_device_cannot_speak_for_leasehold_and_its_image_is_not_kept() {
    let mut site = Site::new();
    site.occupy("a", "one");
    let args = json!({"agent": "a", "device": "one", "request_id": "r"});
    let call = site.begin("bmahs_screenshot", args.clone());
    let fields = json!({"status": "denied", "lost": [{"path": "x"}], "revoked": true, "width": 8})
        .as_object()
        .unwrap()
        .clone();
    site.answer_all(&Ok(Success {
        fields,
        image: Some("AAAA".to_owned()),
        ticket: None,
    }));
    let result = site.server.result(call);
    assert_has(
        &result,
        json!({
            "status": "ok", "lost": null, "image": "AAAA",
            "from_device": ["device_status", "device_lost", "device_revoked", "width"],
        }),
    );
    assert!(!prose("bmahs_screenshot", &result).contains("LOST"));
    assert_has(
        &site.server.call("bmahs_screenshot", args),
        json!({"width": 8, "image": null}),
    );
}

#[test]
fn a_relay_that_repeats_itself_changes_no_device_row() {
    let mut site = Site::new();
    let before = site.server.rows_changed();
    site.hello("boot", Vec::new(), Vec::new());
    assert_eq!(
        site.server.rows_changed() - before,
        1,
        "only the relay's own row"
    );
}

#[test]
fn an_extension_that_is_undone_leaves_the_lease_its_old_deadline() {
    for is_away in [false, true] {
        let mut site = Site::new();
        let fence = site.occupy("a", "one");
        let call = site.begin(
            "bmahs_occupy",
            json!({"agent": "a", "devices": ["one", "two"], "ttl": 3_600}),
        );
        for (ask, what) in site.asks() {
            let agrees = matches!(what, Ask::Occupy { device, .. } if device == "one");
            let answer = if agrees {
                Ok(Success::default())
            } else {
                Err(Failure::new(code::OCCUPIED, "taken"))
            };
            site.say(FromRelay::Answer { ask, answer });
        }
        assert_has(&site.server.result(call), json!({"code": "occupied"}));
        site.heard();
        site.server.sleep(59);
        assert_eq!(site.heard(), []);
        site.server.sleep(1);
        if is_away {
            site.reconnect("boot", vec![("one".to_owned(), fence)], Vec::new());
            assert!(site.heard().contains(&ToRelay::Sync { leases: Vec::new() }));
        } else {
            assert_eq!(
                site.heard(),
                [ToRelay::End {
                    device: "one".to_owned(),
                    fence
                }]
            );
        }
        site.say(FromRelay::Ended {
            device: "one".to_owned(),
            fence,
            cause: EndCause::Released,
        });
        assert!(site.occupy("b", "one") > fence);
        assert_has(
            &site.server.call("bmahs_devices", json!({"agent": "a"})),
            json!({"lost": [{"path": "one"}]}),
        );
    }
}

#[test]
fn a_relay_that_falls_silent_is_away_until_it_connects_again() {
    let mut site = Site::new();
    let fence = site.occupy("a", "one");
    let on = json!({"agent": "a", "device": "one", "action": "on"});
    let call = site.begin("bmahs_call", on.clone());
    site.server.sleep(40);
    assert_has(
        &site.server.result(call),
        json!({"code": "unknown-outcome"}),
    );
    assert_has(
        &site.server.call("bmahs_call", on.clone()),
        json!({"code": "offline", "held_offline": ["one"]}),
    );
    assert_eq!((site.asks().len(), site.is_dropped), (1, true));

    site.reconnect("boot", vec![("one".to_owned(), fence)], Vec::new());
    let call = site.begin("bmahs_call", on);
    site.answer_all(&Ok(Success::default()));
    assert_has(&site.server.result(call), json!({"ok": true}));
}

#[test]
fn a_wait_for_a_pool_takes_a_device_that_an_outsider_lets_go() {
    let mut site = Site::new();
    site.occupy("a", "one");
    site.occupy("a", "two");
    let call = site.begin(
        "bmahs_occupy",
        json!({"agent": "b", "type": "light", "wait_secs": 30}),
    );
    let [(ask, Ask::Occupy { fence, .. })] = site.asks()[..] else {
        panic!("the free one was not asked")
    };
    site.say(FromRelay::Answer {
        ask,
        answer: Err(Failure::new(code::OCCUPIED, "taken")),
    });
    site.say(FromRelay::Ended {
        device: "three".to_owned(),
        fence,
        cause: EndCause::Released,
    });
    assert_eq!(site.asks(), []);
    site.say(FromRelay::Devices {
        put: vec![device("three")],
        gone: Vec::new(),
    });
    site.answer_all(&Ok(Success::default()));
    assert_has(&site.server.result(call), json!({"device": "three"}));
}

#[test]
fn each_tool_name_runs_its_own_action_without_being_listed() {
    let mut site = Site::new();
    site.occupy("a", "one");
    for (name, operation) in tools::named(&device("one")) {
        let (tool, args) = tools::resolve(
            &name,
            None,
            json!({"agent": "a"}).as_object().unwrap().clone(),
        )
        .unwrap();
        site.begin(tool.name, args.into());
        let asks = site.asks();
        let [
            (
                _,
                Ask::Work {
                    work: Work::Invoke { action, .. },
                    ..
                },
            ),
        ] = &asks[..]
        else {
            panic!("{name}: {asks:?}")
        };
        assert_eq!(*action, operation.name);
    }
    let near = site.server.call(
        "bmahs_call",
        json!({"agent": "a", "device": "one", "action": "ui_start"}),
    );
    assert_has(&near, json!({"code": "bad-arg"}));
}

#[test]
fn an_idle_fleet_writes_nothing_and_sets_no_alarm() {
    let mut site = Site::new();
    let fence = site.occupy("a", "one");
    site.say(FromRelay::Ended {
        device: "one".to_owned(),
        fence,
        cause: EndCause::Expired,
    });
    site.server.sleep(3_600);
    assert_eq!(site.server.wake_at, None);
    let before = site.server.rows_changed();
    site.server.project.unload();
    site.server.handle(leasehold_service::Input::Alarm);
    assert_eq!(
        (site.server.rows_changed(), site.server.wake_at),
        (before, None)
    );
}

#[test]
fn a_device_taken_with_a_longer_lease_keeps_to_its_own_cap() {
    let mut site = Site::new();
    site.say(FromRelay::Devices {
        put: vec![Device {
            max_lease_secs: 20,
            ..device("two")
        }],
        gone: Vec::new(),
    });
    site.occupy("a", "one");
    let call = site.begin(
        "bmahs_occupy",
        json!({"agent": "a", "devices": ["one", "two"]}),
    );
    site.answer_all(&Ok(Success::default()));
    assert_has(&site.server.result(call), json!({"expires_in_secs": 20}));
    let listed = site.server.call("bmahs_devices", json!({"agent": "a"}));
    assert_eq!(
        column(&listed["devices"], "expires_in_secs"),
        json!([60, null, 20])
    );
}

#[test]
fn a_wait_goes_on_when_its_caller_is_back_before_the_relay() {
    for (tool, mut args) in [
        ("bmahs_occupy", json!({"device": "one"})),
        ("bmahs_occupy", json!({"type": "light"})),
        ("bmahs_call", json!({"device": "one", "action": "on"})),
    ] {
        let mut site = Site::new();
        let leases = DEVICES.map(|device| (device.to_owned(), site.occupy("a", device)));
        args["agent"] = json!("b");
        args["wait_secs"] = json!(30);
        args["request_id"] = json!("r");
        site.begin(tool, args.clone());
        site.server.restart();
        let call = site.begin(tool, args);
        assert!(site.server.answer(call).is_none());
        site.reconnect("boot", leases.to_vec(), Vec::new());
        site.say(FromRelay::Ended {
            device: "one".to_owned(),
            fence: leases[0].1,
            cause: EndCause::Released,
        });
        (0..2).for_each(|_| site.answer_all(&Ok(Success::default())));
        assert_has(
            &site.server.result(call),
            json!({"ok": true, "device": "one"}),
        );
    }
}
