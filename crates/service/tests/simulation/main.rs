//! Drives a real `Project` through seeded traffic and faults. See `docs/simulator.md`.

mod batch;
mod calls;
mod calm;
mod clients;
mod compare;
mod coverage;
mod host;
mod model;
mod outcome;
mod promises;
mod random;
mod universe;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

use coverage::Coverage;
use world::World;

/// Each seed starts an empty project, and is short enough to replay at once.
const STEPS_PER_SEED: u64 = 1_000;
const STEPS_DEFAULT: u64 = 12_000;

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(
        text.replace('_', "")
            .parse()
            .unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")),
    )
}

#[test]
fn promises_hold_under_faults() {
    let first = setting("LEASEHOLD_SIM_SEED").unwrap_or(1);
    let steps = setting("LEASEHOLD_SIM_STEPS").unwrap_or(STEPS_DEFAULT);
    let trace = setting("LEASEHOLD_SIM_TRACE").is_some_and(|on| on > 0);
    let seeds = steps.div_ceil(STEPS_PER_SEED);
    let mut coverage = Coverage::default();
    for run in 0..seeds {
        let seed = first.wrapping_add(run);
        let mut world = World::new(seed, trace, &mut coverage);
        if catch_unwind(AssertUnwindSafe(|| world.run(STEPS_PER_SEED))).is_err() {
            panic!(
                "seed {seed} failed at its step {}, {} steps into the run. Replay it with:\n\
                 LEASEHOLD_SIM_SEED={seed} LEASEHOLD_SIM_STEPS={STEPS_PER_SEED} LEASEHOLD_SIM_TRACE=1 \
                 cargo test -p leasehold-service --test simulation",
                world.step,
                run * STEPS_PER_SEED + world.step,
            );
        }
    }
    println!(
        "{} steps from seed {first}\n{coverage}",
        seeds * STEPS_PER_SEED
    );
    // A replay of one seed is too short to reach every case.
    if steps >= STEPS_DEFAULT {
        assert_eq!(
            coverage.missed(),
            [],
            "the run no longer reaches these cases"
        );
    }
}
