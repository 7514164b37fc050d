//! Leases in different zones have the same name side by side, and meet every other lease.

use leasehold_core::{
    Claim, Command, Engine, Mode, Party, Renewal, Reply, Resource, Selection, Wait, Work,
};

fn party(agent: &str) -> Party {
    Party {
        agent: agent.into(),
        session: None,
    }
}

fn claim(engine: &mut Engine, agent: &str, zone: &str, mode: Mode, duration_ms: u64) -> Reply {
    let claim = Claim {
        resources: vec![Resource::path("a.rs").unwrap()],
        mode,
        reason: "".into(),
        ttl_ms: 1_000,
        keep_ttl: false,
        renewal: Renewal::Activity,
        origin: zone.into(),
        zone: zone.into(),
        choices: Vec::new(),
    };
    let wait = Wait {
        duration_ms,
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

fn gets(engine: &mut Engine, agent: &str, zone: &str) -> bool {
    matches!(
        claim(engine, agent, zone, Mode::Exclusive, 0),
        Reply::Granted(_)
    )
}

fn release(engine: &mut Engine, agent: &str) {
    let _ = engine.step(
        0,
        Command::Release {
            by: party(agent),
            what: Selection::All,
        },
    );
}

#[test]
fn a_zone_has_one_holder_however_many_zones_there_are() {
    let mut engine = Engine::default();
    for number in 0..100 {
        let zone = format!("zone {number}");
        assert!(gets(&mut engine, &format!("agent {}", number % 3), &zone));
        assert!(!gets(&mut engine, "rival", &zone));
    }
    for mode in [Mode::Shared, Mode::Exclusive] {
        assert!(matches!(
            claim(&mut engine, "rival", "", mode, 0),
            Reply::Refused(_)
        ));
    }
    assert!(Engine::try_restore(engine.snapshot()).is_ok());
}

#[test]
fn a_waiter_concerns_only_its_own_zone() {
    let mut engine = Engine::default();
    assert!(gets(&mut engine, "ana", "left"));
    let reply = claim(&mut engine, "cem", "left", Mode::Exclusive, 500);
    assert!(matches!(reply, Reply::Queued { .. }));
    assert!(gets(&mut engine, "ben", "right"));
    assert_eq!(engine.waiting_for(&party("ana"), &Work::default()).len(), 1);
    assert_eq!(engine.waiting_for(&party("ben"), &Work::default()).len(), 0);
    release(&mut engine, "ana");
    assert_eq!(engine.waiters_of(&"cem".into()).count(), 0);
    assert!(!gets(&mut engine, "ana", "left"));
}

#[test]
fn a_lease_leaves_its_zone_only_while_no_other_zone_has_the_name() {
    let mut engine = Engine::default();
    let Reply::Granted(grant) = claim(&mut engine, "ana", "left", Mode::Exclusive, 0) else {
        panic!("the file was free");
    };
    assert!(gets(&mut engine, "ben", "right"));
    let transfer = Command::Transfer {
        by: party("ana"),
        lease: grant.created.unwrap(),
        to: "cem".into(),
        origin: "".into(),
    };
    assert!(matches!(engine.step(0, transfer).reply, Reply::Refused(_)));
    assert!(!gets(&mut engine, "ana", ""));
    release(&mut engine, "ben");
    assert!(gets(&mut engine, "ana", ""));
    // Claiming it in the zone again does not narrow the lease.
    assert!(gets(&mut engine, "ana", "left"));
    assert!(!gets(&mut engine, "ben", "right"));
    assert_eq!(engine.snapshot().leases.len(), 1);
}
