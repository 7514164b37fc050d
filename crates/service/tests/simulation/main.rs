//! Drives the real service through seeded traffic and faults. See `docs/simulator.md`.

mod coverage;
mod limits;
mod names;
mod outcome;
mod project;
mod random;
mod server;
mod storage;

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

use coverage::Coverage;

const START: u64 = 1_800_000_000_000;
/// Each seed starts with empty storage, and is short enough to replay at once.
const STEPS_PER_SEED: u64 = 1_000;

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(
        text.replace('_', "")
            .parse()
            .unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")),
    )
}

/// Calls `run_seed` with each seed, and with whether to trace it.
fn simulate<Case: Copy + Debug + Ord>(
    name: &str,
    steps_default: u64,
    cases: &[Case],
    run_seed: impl Fn(u64, bool, &mut Coverage<Case>),
) {
    let first = setting("LEASEHOLD_SIM_SEED").unwrap_or(1);
    let steps = setting("LEASEHOLD_SIM_STEPS").unwrap_or(steps_default);
    let trace = setting("LEASEHOLD_SIM_TRACE").is_some_and(|on| on > 0);
    let mut coverage = Coverage::of(cases);
    for run in 0..steps.div_ceil(STEPS_PER_SEED) {
        let seed = first.wrapping_add(run);
        if catch_unwind(AssertUnwindSafe(|| run_seed(seed, trace, &mut coverage))).is_err() {
            panic!(
                "seed {seed} failed at its step {}, {} steps into the run. Replay it with:\n\
                 LEASEHOLD_SIM_SEED={seed} LEASEHOLD_SIM_STEPS={STEPS_PER_SEED} LEASEHOLD_SIM_TRACE=1 \
                 cargo test -p leasehold-service --test simulation {name}::",
                coverage.steps - run * STEPS_PER_SEED,
                coverage.steps,
            );
        }
    }
    println!(
        "{name}: {} steps from seed {first}\n{coverage}",
        coverage.steps
    );
    // A replay of one seed is too short to reach every case.
    if steps >= steps_default {
        let missed = coverage.missed();
        assert!(missed.is_empty(), "the run no longer reaches {missed:?}");
    }
}
