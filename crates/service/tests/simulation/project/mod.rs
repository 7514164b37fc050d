//! One project's leases, held against a model that predicts every reply.

mod batch;
mod calls;
mod calm;
mod clients;
mod compare;
mod host;
mod model;
mod promises;
mod universe;
mod world;

use crate::coverage::cases;

cases! {
    Commit, GroupCommit,
    // Faults.
    LostCall, LostReply, Duplicate, CrashBeforeCommit, CrashAfterCommit, Hibernation, FailedWrite, FailedOnceWritten,
    EarlyAlarm, LateAlarm, ClockBack, ClosedSocket,
    // Leases.
    Grant, SharedGrant, Upgrade, Split, Join, Conflict, RivalUnderOneName, TakenOver, RefusedRelease, Expiry, AgeLimit,
    KeptByWaiting, Transfer, RefusedTransfer, Break, Denied, LostTold, LostRepeated,
    // Hooks' leases.
    GrantBesideZone, ConflictInZone, ConflictWithZone, ConflictAcrossZones, UpgradeOutOfZone,
    // The queue.
    GrantAfterWait, HeldBackByQueue, Passed, Deadlock, WaitRanOut, PlaceKept, PlaceResumed, KeptByRestart, KeptByCut,
    CancelledWait, ServedInCalm,
    // Request keys.
    Replay, ReplayOfEndedGrant, ChangedArguments, WaitSentAgain, CancelBeforeCall,
}

#[test]
fn agrees_with_the_model_under_faults() {
    crate::simulate("project", 10_000, ALL, |seed, trace, coverage| {
        world::World::new(seed, trace, coverage).run();
    });
}

/// A claim is sent again by a client that thereby takes over the lease that its first copy waits for.
#[test]
fn a_claim_that_frees_its_own_first_copy_has_one_outcome() {
    let mut coverage = crate::coverage::Coverage::of(ALL);
    world::World::new(9_609, false, &mut coverage).run();
}
