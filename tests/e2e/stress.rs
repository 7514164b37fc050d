//! Many clients at once, with the server killed and connections cut under them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Instant;

use crate::support::*;

/// Runs `client` on `count` threads while `disturb` runs, and gathers what they return.
fn under_faults<T: Send>(
    count: usize,
    client: impl Fn(usize, &dyn Fn() -> bool) -> Vec<T> + Sync,
    disturb: impl FnOnce(&dyn Fn()),
) -> Vec<T> {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    let (stopped, rounds) = (AtomicBool::new(false), AtomicUsize::new(0));
    let goes_on = || rounds.fetch_add(1, SeqCst) < 100_000 && !stopped.load(SeqCst);
    thread::scope(|scope| {
        let (client, goes_on) = (&client, &goes_on);
        let clients: Vec<_> = (0..count)
            .map(|number| scope.spawn(move || client(number, goes_on)))
            .collect();
        let stop = Stop(&stopped);
        disturb(&|| {
            let target = rounds.load(SeqCst) + 4 * count;
            eventually("the clients make progress", || {
                rounds.load(SeqCst) >= target
            });
        });
        drop(stop);
        clients
            .into_iter()
            .flat_map(|client| client.join().unwrap())
            .collect()
    })
}

fn all_pages(sandbox: &Sandbox, tool: &str, field: &str, mut arguments: Value) -> Vec<Value> {
    let (mut shim, mut rows) = (sandbox.shim(), Vec::new());
    arguments["limit"] = 200.into();
    loop {
        let page = shim.call(tool, arguments.clone()).ok();
        rows.extend(page[field].as_array().unwrap().iter().cloned());
        let Some(cursor) = page.get("next_before") else {
            return rows;
        };
        arguments["before"] = cursor.clone();
    }
}

#[test]
fn of_eight_processes_claiming_at_once_one_wins_each_round() {
    for transport in TRANSPORTS {
        let sandbox = Sandbox::new();
        let (start, wins) = (Barrier::new(8), [const { AtomicUsize::new(0) }; 100]);
        thread::scope(|scope| {
            for mut shim in (0..8).map(|_| sandbox.shim_over(transport)) {
                let (start, wins) = (&start, &wins);
                scope.spawn(move || {
                    for (round, wins) in wins.iter().enumerate() {
                        start.wait();
                        wins.fetch_add(
                            usize::from(shim.call("claim", json!({"paths": [format!("r{round}")]}))["status"] == "ok"),
                            SeqCst,
                        );
                    }
                });
            }
        });
        assert_eq!(wins.map(AtomicUsize::into_inner), [1; 100]);
    }
}

#[test]
fn eight_kills_under_sixteen_writers_lose_no_claim_and_grant_nothing_twice() {
    let sandbox = Sandbox::new();
    // Each path is tried by two writers.
    let next = AtomicUsize::new(0);
    let writer = |number: usize, goes_on: &dyn Fn() -> bool| {
        let (mut shim, mut grants) = (sandbox.shim_over(TRANSPORTS[number % 2]), Vec::new());
        while goes_on() {
            let path = format!("f{}", next.fetch_add(1, SeqCst) / 2);
            let result = shim.call(
                "claim",
                json!({"agent": format!("w{number}"), "paths": [path], "ttl_secs": 3_600}),
            );
            if result["new_paths"] == json!([path]) {
                grants.push((path, (result["agent"].clone(), result["fence"].clone())));
            }
        }
        grants
    };
    let grants = under_faults(16, writer, |progress| {
        for _ in 0..8 {
            progress();
            sandbox.kill_server();
        }
        progress();
    });
    let acknowledged: BTreeMap<_, _> = grants.iter().cloned().collect();
    assert_eq!(acknowledged.len(), grants.len(), "a path was granted twice");
    let leases = all_pages(&sandbox, "claims_list", "claims", json!({"all": true}));
    let held: BTreeMap<_, _> = leases
        .iter()
        .map(|lease| {
            (
                lease["paths"][0].as_str().unwrap().to_owned(),
                (lease["owner"].clone(), lease["fence"].clone()),
            )
        })
        .collect();
    assert_eq!(held.len(), leases.len(), "a path is held twice");
    assert!(
        grants.len() > 200
            && acknowledged
                .iter()
                .all(|(path, grant)| held.get(path) == Some(grant)),
        "an acknowledged claim was lost"
    );
    println!("{} acknowledged claims", grants.len());
}

/// A lease as its holder saw it: certainly held from `granted` to `released`.
struct Hold {
    path: &'static str,
    shared: bool,
    fence: u64,
    granted: Instant,
    released: Instant,
}

impl Hold {
    fn excludes(&self, other: &Self) -> bool {
        !(self.shared && other.shared)
            && (self.path.starts_with(other.path) || other.path.starts_with(self.path))
    }
}

#[test]
fn thirty_two_clients_under_kills_and_cuts_leave_a_sound_history() {
    const PATHS: [&str; 7] = ["a/1", "a/2", "a/3", "b/1", "b/2", "c", "a"];
    let sandbox = Sandbox::new();
    let proxy = Proxy::to(&sandbox);
    let client = |number: usize, goes_on: &dyn Fn() -> bool| {
        let (mut shim, mut holds) = (
            proxy.shim(&sandbox, TRANSPORTS[usize::from(number.is_multiple_of(4))]),
            Vec::new(),
        );
        let agent = format!("c{number}");
        for turn in (number..).step_by(number % 5 + 1).take_while(|_| goes_on()) {
            let (path, shared) = (PATHS[turn % PATHS.len()], turn % 3 == 0);
            let result = shim.call("claim", json!({"agent": agent, "paths": [path], "mode": shared.then_some("shared"), "wait_secs": turn % 2 * 20}));
            if result["status"] == "ok" {
                let granted = Instant::now();
                let check = shim.call(
                    "claim_check",
                    json!({"claim_id": result["claim_id"], "fence": result["fence"]}),
                );
                assert!(
                    check["status"] == "ok" || check["status"] == "unavailable",
                    "a grant was lost: {check}"
                );
                holds.push(Hold {
                    path,
                    shared,
                    fence: result["fence"].as_u64().unwrap(),
                    granted,
                    released: Instant::now(),
                });
            }
            if result["status"] != "conflict" {
                eventually("the release is answered", || {
                    shim.release(&agent)["status"] == "ok"
                });
            }
        }
        holds
    };
    let holds = under_faults(32, client, |progress| {
        for round in 0..9 {
            progress();
            match round % 3 {
                0 => proxy.cut_all(),
                1 => proxy.state.results_to_lose.store(10, SeqCst),
                _ => {
                    sandbox.kill_server();
                    proxy.follow(&sandbox);
                }
            }
        }
        progress();
    });

    assert!(holds.len() > 300);
    for (earlier, later) in holds
        .iter()
        .flat_map(|one| holds.iter().map(move |other| (one, other)))
    {
        if earlier.fence < later.fence && earlier.excludes(later) {
            assert!(
                earlier.released < later.granted,
                "fences {} and {} overlap, or are out of order",
                earlier.fence,
                later.fence
            );
        }
    }
    let history = all_pages(&sandbox, "claims_log", "entries", json!({}));
    let fences = |event: &str| {
        history
            .iter()
            .rev()
            .filter(|entry| entry["event"] == event)
            .map(|entry| entry["fence"].as_u64().unwrap())
            .collect::<Vec<_>>()
    };
    let granted = fences("granted");
    assert!(granted.is_sorted_by(|earlier, later| earlier < later));
    let released: BTreeSet<u64> = fences("released").into_iter().collect();
    assert!(
        holds.iter().all(
            |hold| granted.binary_search(&hold.fence).is_ok() && released.contains(&hold.fence)
        ),
        "a write was lost"
    );
    assert_eq!(
        holds
            .iter()
            .map(|hold| hold.fence)
            .collect::<BTreeSet<_>>()
            .len(),
        holds.len(),
        "a fence was given twice"
    );
    println!("{} holds, {} history entries", holds.len(), history.len());
}
