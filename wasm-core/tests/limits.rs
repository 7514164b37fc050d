//! Each bound in `limits`, at the limit and one past it.

use leasehold_core::{
    Claim, Command, Engine, EventKind, Mode, NameError, Party, Refusal, Rejection, Renewal, Reply,
    Resource, Selection, Wait, limits,
};

const TTL_MS: u64 = 600_000;

fn party(agent: &str) -> Party {
    Party {
        agent: agent.into(),
        session: None,
    }
}

fn claim_of<S: AsRef<str>>(paths: impl IntoIterator<Item = S>) -> Claim {
    Claim {
        origin: "".into(),
        zone: "".into(),
        choices: Vec::new(),
        resources: paths
            .into_iter()
            .map(|path| Resource::path(path.as_ref()).unwrap())
            .collect(),
        mode: Mode::Exclusive,
        reason: "".into(),
        ttl_ms: TTL_MS,
        keep_ttl: false,
        renewal: Renewal::Activity,
    }
}

fn files(folder: impl std::fmt::Display, count: usize) -> Claim {
    claim_of((0..count).map(|n| format!("{folder}/{n}.rs")))
}

fn patterns(folder: impl std::fmt::Display, count: usize) -> Claim {
    claim_of((0..count).map(|n| format!("{folder}/{n}/*")))
}

/// Names of the greatest length, `bytes` in all.
fn long_names(folder: impl std::fmt::Display, bytes: usize) -> Claim {
    assert_eq!(bytes % limits::PATH_BYTES, 0);
    claim_of(
        (0..bytes / limits::PATH_BYTES)
            .map(|n| format!("{:x<1$}", format!("{folder}/{n}"), limits::PATH_BYTES)),
    )
}

fn ask(engine: &mut Engine, agent: &str, claim: Claim) -> Reply {
    engine
        .step(
            0,
            Command::Claim {
                by: party(agent),
                claim,
                wait: Wait::default(),
            },
        )
        .reply
}

fn wait(engine: &mut Engine, agent: &str, claim: Claim) -> Reply {
    let wait = Wait {
        duration_ms: 1_000,
        ..Wait::default()
    };
    engine
        .step(
            0,
            Command::Claim {
                by: party(agent),
                claim,
                wait,
            },
        )
        .reply
}

#[track_caller]
fn hold(engine: &mut Engine, agent: &str, claim: Claim) {
    let reply = ask(engine, agent, claim);
    assert!(matches!(reply, Reply::Granted(_)), "{reply:?}");
}

#[track_caller]
fn queue(engine: &mut Engine, agent: &str, claim: Claim) {
    let reply = wait(engine, agent, claim);
    assert!(matches!(reply, Reply::Queued { .. }), "{reply:?}");
}

#[track_caller]
fn refusal(reply: Reply) -> Refusal {
    match reply {
        Reply::Refused(refusal) => refusal,
        other => panic!("{other:?}"),
    }
}

#[track_caller]
fn assert_rejected(engine: &mut Engine, agent: &str, claim: Claim, rejection: Rejection) {
    let before = engine.snapshot();
    assert_eq!(wait(engine, agent, claim), Reply::Rejected(rejection));
    assert!(
        engine.snapshot() == before,
        "a rejected claim changed the engine"
    );
}

#[test]
fn size_of_a_claim() {
    let with_ttl = |ttl_ms| Claim {
        ttl_ms,
        ..files("a", 1)
    };
    let with_reason = |bytes| Claim {
        reason: "r".repeat(bytes).into(),
        ..files("a", 1)
    };
    let (resources, wild) = (limits::RESOURCES_PER_CLAIM, limits::PATTERNS_PER_CLAIM);
    for (fits, too_much, rejection) in [
        (files("a", 1), files("a", 0), Rejection::Empty),
        (
            files("a", resources),
            files("a", resources + 1),
            Rejection::TooManyResources,
        ),
        (
            patterns("a", wild),
            patterns("a", wild + 1),
            Rejection::TooManyPatterns,
        ),
        (with_ttl(1), with_ttl(0), Rejection::Ttl),
        (
            with_ttl(limits::TTL_MS),
            with_ttl(limits::TTL_MS + 1),
            Rejection::Ttl,
        ),
        (
            with_reason(limits::REASON_BYTES),
            with_reason(limits::REASON_BYTES + 1),
            Rejection::Reason,
        ),
    ] {
        let mut engine = Engine::default();
        assert_rejected(&mut engine, "A", too_much, rejection);
        hold(&mut engine, "A", fits);
    }
}

#[test]
fn length_of_a_name() {
    let (long, short) = (limits::PATH_BYTES, limits::SHORT_NAME_BYTES);
    assert!(Resource::path(&"a".repeat(long)).is_ok());
    assert_eq!(
        Resource::path(&"a".repeat(long + 1)),
        Err(NameError::TooLong(long))
    );
    assert_eq!(
        Resource::path(&"é".repeat(long / 2 + 1)),
        Err(NameError::TooLong(long))
    );
    assert_eq!(
        Resource::path(&format!("a.rs#{}", "S".repeat(long - 4))),
        Err(NameError::TooLong(long))
    );
    assert!(Resource::path(&"*".repeat(short)).is_ok());
    assert_eq!(
        Resource::path(&"*".repeat(short + 1)),
        Err(NameError::TooLong(short))
    );
    assert!(Resource::lock(&"a".repeat(short)).is_ok());
    assert_eq!(
        Resource::lock(&"a".repeat(short + 1)),
        Err(NameError::TooLong(short))
    );
}

#[test]
fn a_full_lease_spills_into_a_new_one() {
    let most = limits::BYTES_PER_LEASE - limits::PATH_BYTES;
    let rest = format!("{:x<1$}", "src/rest", limits::PATH_BYTES - "src".len());
    for fillers in [
        vec![files("src", limits::RESOURCES_PER_CLAIM - 1)],
        vec![long_names("src", most), claim_of([rest])],
    ] {
        let mut engine = Engine::default();
        hold(&mut engine, "A", claim_of(["src"]));
        for claim in fillers {
            hold(&mut engine, "A", claim);
        }
        assert_eq!(engine.totals().leases, 1);
        hold(&mut engine, "A", claim_of(["src/one-more"]));
        assert_eq!(engine.totals().leases, 2);
    }
}

#[test]
fn age_of_a_lease() {
    let mut engine = Engine::default();
    hold(
        &mut engine,
        "A",
        Claim {
            ttl_ms: 10,
            ..files("a", 1)
        },
    );
    let ended = (0..1_000).find(|now| {
        !engine
            .step(*now, Command::Touch { by: party("A") })
            .events
            .is_empty()
    });
    assert_eq!(ended, Some(10 * limits::AGE_IN_TTLS));
}

#[test]
fn life_of_a_kept_place() {
    let mut engine = Engine::default();
    hold(&mut engine, "A", files("a", 1));
    let wait = Wait {
        keep_place: true,
        ..Wait::default()
    };
    let step = engine.step(
        0,
        Command::Claim {
            by: party("B"),
            claim: files("a", 1),
            wait,
        },
    );
    assert_eq!(refusal(step.reply).kept, Some((1, limits::KEPT_PLACE_MS)));
    assert!(
        engine
            .step(limits::KEPT_PLACE_MS - 1, Command::Tick)
            .events
            .is_empty()
    );
    assert_eq!(
        engine
            .step(limits::KEPT_PLACE_MS, Command::Tick)
            .events
            .len(),
        1
    );
    assert_eq!(engine.totals().waiters, 0);
}

#[test]
fn live_resources() {
    let mut engine = Engine::default();
    for folder in 0..limits::LIVE_RESOURCES / 1_000 {
        hold(&mut engine, "A", files(folder, 1_000));
    }
    assert_rejected(&mut engine, "B", files("more", 1), Rejection::ProjectFull);
    // A renewal adds nothing, and nor does splitting a part off under new terms.
    hold(&mut engine, "A", files(0, 1_000));
    hold(
        &mut engine,
        "A",
        Claim {
            ttl_ms: 5,
            ..files(0, 1)
        },
    );
    let _ = engine.step(
        0,
        Command::Release {
            by: party("A"),
            what: Selection::Exactly(files(0, 1).resources),
        },
    );
    hold(&mut engine, "B", files("more", 1));
}

#[test]
fn live_bytes() {
    let mut engine = Engine::default();
    for folder in 0..limits::LIVE_BYTES >> 20 {
        hold(&mut engine, "A", long_names(folder, 1 << 20));
    }
    assert_eq!(engine.totals().bytes, limits::LIVE_BYTES);
    assert_rejected(&mut engine, "A", claim_of(["x"]), Rejection::ProjectFull);
    hold(&mut engine, "A", long_names(0, 1 << 20));

    // A new reason counts once for each lease that takes it.
    let spare = long_names(0, limits::PATH_BYTES).resources;
    let _ = engine.step(
        0,
        Command::Release {
            by: party("A"),
            what: Selection::Exactly(spare),
        },
    );
    for path in ["x", "y", "z"] {
        hold(&mut engine, "A", claim_of([path]));
    }
    let reason = "r".repeat(limits::REASON_BYTES);
    let wordy = |paths: &[&str]| Claim {
        reason: reason.as_str().into(),
        ..claim_of(paths)
    };
    assert_rejected(
        &mut engine,
        "A",
        wordy(&["x", "y", "z"]),
        Rejection::ProjectFull,
    );
    hold(&mut engine, "A", wordy(&["x", "y"]));
}

fn full_of_patterns() -> Engine {
    let mut engine = Engine::default();
    for folder in 0..limits::LIVE_PATTERNS / 25 {
        hold(
            &mut engine,
            "A",
            Claim {
                mode: Mode::Shared,
                ..patterns(folder, 25)
            },
        );
    }
    engine
}

#[test]
fn live_patterns() {
    let mut engine = full_of_patterns();
    assert_rejected(
        &mut engine,
        "B",
        patterns("more", 1),
        Rejection::ProjectFull,
    );
    hold(&mut engine, "B", files("more", 1));
    // An upgrade adds no pattern.
    hold(&mut engine, "A", patterns(0, 25));
}

#[test]
fn a_waiter_whose_turn_comes_in_a_full_project_leaves() {
    let mut engine = full_of_patterns();
    hold(&mut engine, "B", claim_of(["more"]));
    queue(&mut engine, "C", patterns("more", 1));
    let step = engine.step(
        7,
        Command::Release {
            by: party("B"),
            what: Selection::All,
        },
    );
    assert_eq!(step.answers[0].1, Reply::Rejected(Rejection::ProjectFull));
    assert_eq!(
        step.events.last().unwrap().kind,
        EventKind::Left { waited_ms: 7 }
    );
}

#[test]
fn holders() {
    let mut engine = Engine::default();
    for n in 0..limits::HOLDERS {
        hold(&mut engine, &n.to_string(), files(n, 1));
    }
    assert_rejected(
        &mut engine,
        "late",
        files("late", 1),
        Rejection::ProjectFull,
    );
    hold(&mut engine, "0", files("more", 1));
    let transfer = Command::Transfer {
        by: party("0"),
        lease: 1,
        to: "late".into(),
        origin: "".into(),
    };
    assert_eq!(
        engine.step(0, transfer).reply,
        Reply::Rejected(Rejection::ProjectFull)
    );

    // A holder that goes makes room in the same step.
    queue(&mut engine, "late", files(1, 1));
    let step = engine.step(
        0,
        Command::Release {
            by: party("1"),
            what: Selection::All,
        },
    );
    assert!(
        matches!(step.answers[..], [(_, Reply::Granted(_))]),
        "{:?}",
        step.answers
    );
}

#[test]
fn size_of_the_queue() {
    let fillers: [Vec<Claim>; 4] = [
        (0..limits::WAITERS).map(|n| files(n, 1)).collect(),
        (0..limits::QUEUED_RESOURCES / 1_000)
            .map(|n| files(n, 1_000))
            .collect(),
        (0..limits::QUEUED_BYTES >> 20)
            .map(|n| long_names(n, 1 << 20))
            .collect(),
        (0..limits::LIVE_PATTERNS / 25)
            .map(|n| patterns(n, 25))
            .collect(),
    ];
    for claims in fillers {
        let mut engine = Engine::default();
        hold(&mut engine, "A", claim_of(["."]));
        for (n, claim) in claims.into_iter().enumerate() {
            queue(&mut engine, &n.to_string(), claim);
        }
        assert_rejected(
            &mut engine,
            "late",
            patterns("late", 1),
            Rejection::QueueFull,
        );
    }
}

#[test]
fn a_holder_renews_past_a_full_queue() {
    let mut engine = Engine::default();
    hold(&mut engine, "A", claim_of(["hot"]));
    for n in 0..limits::WAITERS {
        hold(&mut engine, &n.to_string(), files(n, 1));
        assert!(
            matches!(wait(&mut engine, &n.to_string(), claim_of(["hot"])), Reply::Queued { position, .. } if position == n + 1)
        );
    }
    hold(&mut engine, "A", claim_of(["hot"]));
}

#[test]
fn conflicts_listed() {
    let listed = limits::CONFLICTS_LISTED;
    for (held, truncated) in [(listed, false), (listed + 1, true), (1_000, true)] {
        let mut engine = Engine::default();
        hold(&mut engine, "A", files("src", held));
        let refusal = refusal(ask(&mut engine, "B", claim_of(["src"])));
        assert_eq!(
            (refusal.conflicts.len(), refusal.truncated),
            (listed, truncated)
        );
    }
}

#[test]
fn waiters_listed() {
    let listed = limits::CONFLICTS_LISTED;
    for (waiting, truncated) in [(listed, false), (listed + 1, true)] {
        let mut engine = Engine::default();
        hold(&mut engine, "A", claim_of(["x"]));
        for n in 0..waiting {
            queue(&mut engine, &n.to_string(), claim_of(["x"]));
        }
        let refusal = refusal(ask(&mut engine, "B", claim_of(["x"])));
        assert_eq!(
            (refusal.queued_behind.len(), refusal.truncated),
            (listed, truncated)
        );
    }
}

#[test]
fn one_rival_is_found_among_many_of_the_callers_own() {
    let mut engine = Engine::default();
    hold(&mut engine, "A", files("src", 1_000));
    hold(&mut engine, "B", claim_of(["src/z.rs"]));
    let refusal = refusal(ask(&mut engine, "A", claim_of(["src"])));
    assert_eq!(
        refusal
            .conflicts
            .iter()
            .map(|conflict| conflict.held.as_str())
            .collect::<Vec<_>>(),
        ["src/z.rs"]
    );
}
