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
    // Pools.
    MemberGranted, SlotGranted, MemberSetAside, PoolDeadlock, CycleWithWayOut,
    // Request keys.
    Replay, ReplayOfEndedGrant, ChangedArguments, WaitSentAgain, CancelBeforeCall,
}

#[test]
fn agrees_with_the_model_under_faults() {
    crate::simulate("project", 10_000, ALL, |seed, trace, coverage| {
        world::World::new(seed, trace, coverage).run();
    });
}
