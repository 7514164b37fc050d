//! Counts the cases that a run reaches, so that it cannot pass by reaching none.

use std::collections::BTreeMap;
use std::fmt;

macro_rules! cases {
    ($($case:ident),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Case { $($case),* }

        const ALL: &[Case] = &[$(Case::$case),*];
    };
}

cases! {
    Commit, GroupCommit,
    // Faults.
    LostCall, LostReply, Duplicate, CrashBeforeCommit, CrashAfterCommit, Hibernation, FailedWrite, FailedOnceWritten,
    EarlyAlarm, LateAlarm, ClockBack, ClosedSocket,
    // Leases.
    Grant, SharedGrant, Upgrade, Split, Join, Conflict, RivalUnderOneName, TakenOver, RefusedRelease, Expiry, AgeLimit,
    KeptByWaiting, Transfer, RefusedTransfer, Break, Denied, LostTold, LostRepeated,
    // The queue.
    GrantAfterWait, HeldBackByQueue, Passed, Deadlock, WaitRanOut, PlaceKept, PlaceResumed, KeptByRestart, KeptByCut,
    CancelledWait, ServedInCalm,
    // Request keys.
    Replay, ReplayOfEndedGrant, ChangedArguments, WaitSentAgain, CancelBeforeCall,
}

#[derive(Default)]
pub struct Coverage(BTreeMap<Case, u64>);

impl Coverage {
    pub fn count(&mut self, case: Case) {
        *self.0.entry(case).or_default() += 1;
    }

    pub fn missed(&self) -> Vec<Case> {
        ALL.iter()
            .copied()
            .filter(|case| !self.0.contains_key(case))
            .collect()
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .iter()
            .try_for_each(|(case, count)| writeln!(f, "{count:>10} {case:?}"))
    }
}
