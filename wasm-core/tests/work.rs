//! What a bounded engine does with costly input, counted in steps of work and in changes.

use std::collections::BTreeSet;

use leasehold_core::{
    Claim, Command, Engine, EventKind, Index, Mode, Party, Rejection, Renewal, Reply, Resource,
    Selection, Step, Wait, Work, limits,
};

const TTL_MS: u64 = 600_000;

fn party(agent: &str) -> Party {
    Party {
        agent: agent.into(),
        session: None,
    }
}

fn path(typed: &str) -> Resource {
    Resource::path(typed).unwrap()
}

fn claim_of(paths: impl IntoIterator<Item = String>) -> Claim {
    Claim {
        origin: "".into(),
        zone: "".into(),
        choices: Vec::new(),
        resources: paths.into_iter().map(|typed| path(&typed)).collect(),
        mode: Mode::Exclusive,
        reason: "".into(),
        ttl_ms: TTL_MS,
        keep_ttl: false,
        renewal: Renewal::Activity,
    }
}

fn one(typed: &str) -> Claim {
    claim_of([typed.to_owned()])
}

fn ask(engine: &mut Engine, now: u64, agent: &str, claim: Claim, duration_ms: u64) -> Step {
    let (by, wait) = (
        party(agent),
        Wait {
            duration_ms,
            ..Wait::default()
        },
    );
    engine.step(now, Command::Claim { by, claim, wait })
}

/// Returns the steps that it took.
#[track_caller]
fn hold(engine: &mut Engine, agent: &str, claim: Claim) -> u64 {
    let step = ask(engine, 0, agent, claim, 0);
    assert!(matches!(step.reply, Reply::Granted(_)), "{:?}", step.reply);
    step.work
}

fn release_all(engine: &mut Engine, now: u64, agent: &str) -> Step {
    let (by, what) = (party(agent), Selection::All);
    engine.step(now, Command::Release { by, what })
}

/// An engine in which A holds this many files, in leases of `each`.
fn holding(count: usize, each: usize) -> Engine {
    let mut engine = Engine::default().bounded();
    for first in (0..count).step_by(each) {
        let name = |n| format!("src/module{}/held{n}.rs", n / 100);
        hold(&mut engine, "A", claim_of((first..first + each).map(name)));
    }
    engine
}

/// Ticks until nothing more is due at `now`.
fn catch_up(engine: &mut Engine, now: u64) -> Vec<Step> {
    let is_behind = |engine: &Engine| engine.wake_at().is_some_and(|at| at <= now);
    std::iter::from_fn(|| is_behind(engine).then(|| engine.step(now, Command::Tick))).collect()
}

#[test]
fn patterns_skip_the_files_that_cannot_match() {
    let mut engine = holding(100_000, 1_000);
    let patterns = |shape: &str| claim_of((0..32).map(|n| shape.replace('N', &n.to_string())));
    for shape in ["**/*.eN", "**/packageN/**", "src/*/test_N*.py"] {
        let work = hold(&mut engine, "B", patterns(shape));
        assert!(work < limits::WORK / 4, "{shape} took {work}");
    }
    let Reply::Refused(refusal) = ask(&mut engine, 0, "B", one("**/*d99999.rs"), 0).reply else {
        panic!("the last file was missed");
    };
    assert_eq!(
        refusal.conflicts[0].held,
        path("src/module999/held99999.rs")
    );
}

#[test]
fn a_block_is_never_skipped_for_a_pattern_that_matches_in_it() {
    let names = [
        "a", "Ab.x", "ab.y", "abc.x#S", "c.x/", "*.x", "é.x", "bca", "cab.xy",
    ];
    let typed = (0..900).map(|n| format!("d{}/{}{}", n / 300, n % 100, names[n / 100]));
    let held: Vec<Resource> = typed.map(|typed| path(&typed)).collect();
    let (mut index, work) = (Index::default(), Work::unlimited());
    index.extend(held.iter().cloned().zip(0..).collect());
    for question in [
        "**/*.x",
        "**/*ab*.*",
        "*/7abc.x",
        "d1/*.y",
        "**/5c.x/z.z",
        "**/*É.x",
        "d1/7é.x",
        "**/q.q",
        "d2/**/9cab.xy/",
    ] {
        let question = path(question);
        let found: BTreeSet<u64> = index
            .overlapping(&question, &work)
            .map(|(_, id)| id)
            .collect();
        let scanned = held
            .iter()
            .zip(0..)
            .filter(|(one, _)| one.overlaps(&question));
        assert_eq!(found, scanned.map(|(_, id)| id).collect(), "{question:?}");
    }
}

fn long_names(first: usize, fill: &str) -> Claim {
    claim_of((first..first + 250).map(|n| format!("{n}{}.rs", fill.repeat(4_000 / fill.len()))))
}

fn near_misses() -> Claim {
    claim_of((0..32).map(|n| format!("*{}b*.rs", "a".repeat(209 + n))))
}

#[test]
fn a_name_is_matched_in_linear_time() {
    let steps = |run: usize, name: usize| {
        let (pattern, work) = (
            path(&format!("*{}b*.rs", "a".repeat(run))),
            Work::unlimited(),
        );
        assert!(!pattern.overlaps_within(&path(&format!("{}.rs", "a".repeat(name))), &work));
        assert!(pattern.overlaps(&path(&format!("{}b.rs", "a".repeat(name)))));
        work.spent()
    };
    assert!(steps(240, 4_000) < 2 * steps(24, 4_000));
    assert!(steps(240, 4_000) < 10 * steps(240, 400));
}

#[test]
fn near_misses_against_long_names_are_answered_whichever_is_held() {
    let mut engine = Engine::default().bounded();
    for first in [0, 250] {
        hold(&mut engine, "A", long_names(first, "a"));
    }
    hold(&mut engine, "B", near_misses());
    hold(&mut engine, "A", long_names(500, "a"));
}

#[test]
fn a_claim_that_no_filter_helps_is_rejected_at_the_limit_and_never_granted() {
    let mut engine = Engine::default().bounded();
    for first in [0, 250] {
        hold(&mut engine, "A", long_names(first, "aaab"));
    }
    let before = engine.snapshot();
    let step = ask(&mut engine, 0, "B", near_misses(), 1_000);
    assert_eq!(step.reply, Reply::Rejected(Rejection::TooMuchWork));
    assert!(step.work < limits::WORK + limits::WORK / 100);
    assert!(engine.snapshot() == before);

    // The same holds when it comes to the head of the queue.
    hold(&mut engine, "C", one("gate"));
    let mut claim = near_misses();
    claim.resources.insert(0, path("gate"));
    assert!(matches!(
        ask(&mut engine, 0, "B", claim, 1_000).reply,
        Reply::Queued { .. }
    ));
    let step = release_all(&mut engine, 0, "C");
    assert_eq!(step.answers[0].1, Reply::Rejected(Rejection::TooMuchWork));
}

#[test]
fn a_queue_event_costs_the_same_however_much_else_is_held() {
    let cost = |unrelated: usize| {
        let mut engine = holding(unrelated, 1_000);
        hold(&mut engine, "B", one("zoo/schema.sql"));
        hold(&mut engine, "B", one("hot.rs"));
        for waiter in 0..10 {
            let _ = ask(
                &mut engine,
                0,
                &format!("w{waiter}"),
                one("**/*.sql"),
                1_000,
            );
        }
        let Reply::Queued { waiter, .. } = ask(&mut engine, 0, "C", one("hot.rs"), 1_000).reply
        else {
            panic!("C was not queued");
        };
        let step = engine.step(0, Command::Cancel { waiter });
        assert_eq!(engine.totals().waiters, 10);
        step.work
    };
    assert_eq!(cost(30_000), cost(1_000));
}

#[test]
fn a_long_queue_is_served_in_order_over_several_ticks() {
    let shared = Claim {
        mode: Mode::Shared,
        ..one("hot")
    };
    // They are granted when the holder releases, and refused when it does not.
    for is_released in [true, false] {
        let mut engine = Engine::default().bounded();
        hold(&mut engine, "A", one("hot"));
        for n in 0..350 {
            let _ = ask(&mut engine, 0, &n.to_string(), shared.clone(), 1_000);
        }
        let mut steps = Vec::from_iter(is_released.then(|| release_all(&mut engine, 999, "A")));
        steps.extend(catch_up(&mut engine, 1_000));
        let most = steps.iter().map(|step| step.answers.len() as u64).max();
        assert!(most <= Some(2 * limits::ANSWERED_AT_ONCE));
        let answers = || steps.iter().flat_map(|step| &step.answers);
        let served: BTreeSet<_> = answers().map(|(waiter, _)| waiter.id).collect();
        assert_eq!(served.len(), 350);
        assert!(answers().all(|(_, reply)| matches!(reply, Reply::Granted(_)) == is_released));
    }
}

#[test]
fn leases_that_are_overdue_together_end_at_once_and_are_reported_in_parts() {
    let mut engine = holding(5_000, 1);
    let first = engine.step(TTL_MS, Command::Tick);
    assert_eq!((engine.totals().leases, engine.totals().resources), (0, 0));
    assert_eq!(engine.agents().count(), 0);
    assert_eq!(engine.overlapping(&path("."), &Work::default()).count(), 0);
    assert_eq!(
        engine.unreported_lapses(&party("A")),
        5_000 - first.events.len()
    );

    // The last lease's end comes before the next grant of its file.
    let taken = ask(&mut engine, TTL_MS, "B", one("src/module49/held4999.rs"), 0);
    let kinds: Vec<_> = taken.events.iter().map(|event| &event.kind).collect();
    assert_eq!(
        kinds,
        [&EventKind::Expired, &EventKind::Granted { waited_ms: 0 }]
    );

    let mut steps = vec![first, taken];
    steps.extend(catch_up(&mut engine, TTL_MS));
    assert!(
        steps
            .iter()
            .all(|step| step.changes.len() <= limits::REPORTED_AT_ONCE + 1)
    );
    let events = steps.iter().flat_map(|step| &step.events);
    let expired: Vec<_> = events
        .filter(|event| event.kind == EventKind::Expired)
        .collect();
    assert!(expired.iter().all(|event| event.at == TTL_MS));
    let ids: BTreeSet<_> = expired.iter().map(|event| event.lease).collect();
    assert_eq!((expired.len(), ids.len()), (5_000, 5_000));
    assert_eq!(
        (
            engine.snapshot().leases.len(),
            engine.snapshot().seats.len()
        ),
        (1, 0)
    );
}

#[test]
fn no_activity_restart_or_clock_revives_a_lease_that_is_not_reported_yet() {
    for is_released in [false, true] {
        let mut engine = holding(2_000, 1);
        let ended = if is_released {
            release_all(&mut engine, TTL_MS - 1, "A")
        } else {
            engine.step(TTL_MS, Command::Tick)
        };
        let renewed = ask(&mut engine, TTL_MS, "A", one("new.rs"), 0);
        let _ = engine.step(TTL_MS, Command::Renew { by: party("A") });
        let stored = serde_json::to_string(&engine.snapshot()).unwrap();
        let mut engine = Engine::restore(serde_json::from_str(&stored).unwrap()).bounded();
        assert_eq!(engine.totals().leases, 1);

        let steps = catch_up(&mut engine, 0);
        let kind = if is_released {
            EventKind::Released
        } else {
            EventKind::Expired
        };
        let events = [&ended, &renewed]
            .into_iter()
            .chain(&steps)
            .flat_map(|step| &step.events);
        assert_eq!(events.filter(|event| event.kind == kind).count(), 2_000);
        let left = engine.snapshot();
        assert_eq!(left.leases.len(), 1);
        assert!(
            left.seats
                .iter()
                .all(|seat| seat.sweeps.is_empty() && seat.released_at.is_none())
        );
    }
}

#[test]
fn origins_count_against_the_memory_of_a_project_and_are_given_back() {
    let mut engine = Engine::default().bounded();
    let from_afar = |n: usize| Claim {
        origin: format!("{n}{}", " ".repeat(1 << 20)).into(),
        ..one(&format!("{n}.rs"))
    };
    for n in 0..limits::LIVE_WEIGHT >> 20 {
        hold(&mut engine, "A", from_afar(n));
    }
    let step = ask(&mut engine, 0, "A", from_afar(1_000), 0);
    assert_eq!(step.reply, Reply::Rejected(Rejection::ProjectFull));
    hold(&mut engine, "A", one("0.rs"));
    let _ = release_all(&mut engine, 0, "A");
    assert_eq!(engine.weight(), 0);
}
