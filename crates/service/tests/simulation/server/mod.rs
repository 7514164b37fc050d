//! A whole server: the front, two tenants, their projects and their fleets. It is seen only as its
//! callers see it.

mod calm;
mod checks;
mod clients;
mod cloud;
mod driver;
mod keys;
mod network;
mod object;
mod relay;
mod requests;
mod stored;
mod traffic;
mod world;

use crate::coverage::cases;

cases! {
    Commit, GroupCommit,
    // Faults.
    FailedWrite, FailedOnceWritten, Crash, CrashAfterCommit, Hibernation, HibernationUnderWait, TenantHibernation,
    LateAlarm, EarlyAlarm, ClosedSocket, CutSocket, SilentSocket, AbandonedRequest, LateVerdict, LostReport, LostVerdict,
    // Calls.
    OnSocket, OnFrameRoute, OnToolRoute, JoinedBatch, Replay, ReplayOfUnseenCommit, Superseded, Cancelled, Goodbye,
    Watched,
    // Tenants.
    Revocation, Rotation, ServedAfterRevocation, RefusedAsRevoked, HungUp, DeniedByRole, DeniedProject, OverRate,
    // Leases.
    Grant, GrantAfterWait, GrantBesideZone, Conflict, Release, Expiry, Break,
    // The board.
    TaskPulled, TaskPulledAfterWait, TaskWithLease, TaskRefusedForLease, TaskAfterDependency, TaskDone, TaskOfAnother,
    TaskOrphaned, MailTold, MailRepeated, WokenByMail,
    // The fleet.
    DeviceGranted, DeviceAfterWait, DeviceExtended, DeviceConflict, DeviceExpired, DeviceReleased, DeviceRefused,
    DeviceVanished, CommandRun, UnknownOutcome, AnswerSentAgain, RelayReconnected, RelayRestarted,
}

#[test]
fn keeps_its_promises_under_faults() {
    crate::simulate("server", 6_000, ALL, |seed, trace, coverage| {
        world::World::new(seed, trace, coverage).run();
    });
}
