//! Lease enforcement over a driver that has no protocol and no network: a board kept in memory.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use leasehold_api::Object;
use leasehold_api::devices::uplink::EndCause;
use leasehold_api::devices::{Answer, Device, Failure, Occupancy, Operation, Success, Work, code};
use leasehold_relay::direct::Client;
use leasehold_relay::driver::{
    BoxFuture, Command, DeviceDriver, Driver, Hub, LeaseSlot, Saved, Status,
};
use leasehold_relay::simulate::Kind;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::fleet::{Fleet, LONG_MS, code, eventually, invoke, simulated};

const ID: &str = "board";

/// It is its own driver, and it knows nothing of fences or deadlines.
#[derive(Default)]
struct Board {
    log: Mutex<Vec<String>>,
    is_held: AtomicBool,
    /// While this is set, each release fails.
    is_stuck: AtomicBool,
    /// Lets the action `wait` finish.
    resume: Notify,
}

impl Board {
    fn note(&self, event: &str) {
        self.log.lock().unwrap().push(event.to_owned());
    }

    fn log(&self) -> Vec<String> {
        self.log.lock().unwrap().clone()
    }
}

impl Driver for Board {
    fn restore(self: Arc<Self>, slot: &Arc<LeaseSlot>, _: &Saved) -> Option<Arc<dyn DeviceDriver>> {
        if slot.id() == ID { Some(self) } else { None }
    }

    fn start(self: Arc<Self>, hub: &Arc<Hub>) -> BoxFuture<'static, ()> {
        // The hub has the board already if it was restored.
        let _ = hub.add_device(ID, |_| self);
        Box::pin(async {})
    }
}

impl DeviceDriver for Board {
    fn description(&self) -> Result<Arc<Device>, Failure> {
        let operation = |name: &str| Operation {
            name: name.to_owned(),
            ..Operation::default()
        };
        Ok(Arc::new(Device {
            id: ID.to_owned(),
            operations: ["flash", "boot", "erase", "wait"].map(operation).into(),
            ..Device::default()
        }))
    }

    fn status(&self) -> Status {
        Status {
            online: true,
            source: "static",
            ..Status::default()
        }
    }

    fn acquire(self: Arc<Self>, _: Instant) -> BoxFuture<'static, Result<Object, Failure>> {
        Box::pin(async move {
            if !self.is_held.swap(true, SeqCst) {
                self.note("acquire");
            }
            Ok(Object::new())
        })
    }

    fn is_held(&self) -> bool {
        self.is_held.load(SeqCst)
    }

    fn release(self: Arc<Self>) -> BoxFuture<'static, Result<(), Failure>> {
        Box::pin(async move {
            if self.is_stuck.load(SeqCst) {
                return Err(Failure::new(code::BUSY, "the board is stuck"));
            }
            self.note("release");
            self.is_held.store(false, SeqCst);
            Ok(())
        })
    }

    fn run<'a>(self: Arc<Self>, work: Work, command: &'a mut Command) -> BoxFuture<'a, Answer> {
        Box::pin(async move {
            command.start(Occupancy::Exclusive)?;
            self.note(work.action());
            if work.action() == "wait" {
                self.resume.notified().await;
                self.note("resumed");
            }
            Ok(Success::default())
        })
    }
}

/// A relay that has the board and these BMAHS devices, and that denies `erase`.
async fn with_board(devices: &[String]) -> (Arc<Board>, Fleet) {
    let board = Arc::new(Board::default());
    let fleet = Fleet::with_drivers(devices, vec![board.clone()], |config| {
        config.deny = vec!["*__erase".to_owned()];
        config.listen = Some("127.0.0.1:0".parse().unwrap());
    })
    .await;
    (board, fleet)
}

async fn queue(fleet: &mut Fleet, action: &str) -> u64 {
    fleet.begin(ID, Some(1), invoke(action, Value::Null)).await
}

#[tokio::test]
async fn only_allowed_commands_under_the_live_fence_reach_the_driver() {
    let (board, mut fleet) = with_board(&[]).await;
    assert_eq!(code(fleet.call(ID, None, "flash").await), "no-token");
    fleet.occupy(ID, 1, LONG_MS).await.unwrap();
    assert_eq!(code(fleet.call(ID, Some(1), "flash").await), "ok");
    assert_eq!(code(fleet.call(ID, Some(1), "erase").await), "denied");
    assert_eq!(code(fleet.call(ID, None, "boot").await), "occupied");

    fleet.occupy(ID, 2, LONG_MS).await.unwrap();
    assert_eq!(fleet.ended(ID, 1).await, EndCause::Released);
    assert_eq!(code(fleet.call(ID, Some(1), "boot").await), "stale-fence");
    assert_eq!(code(fleet.occupy(ID, 1, LONG_MS).await), "stale-fence");
    assert_eq!(board.log(), ["acquire", "flash", "release", "acquire"]);
}

#[tokio::test]
async fn commands_run_one_at_a_time_and_in_order() {
    let (board, mut fleet) = with_board(&[]).await;
    fleet.occupy(ID, 1, LONG_MS).await.unwrap();
    queue(&mut fleet, "wait").await;
    queue(&mut fleet, "flash").await;
    let last = queue(&mut fleet, "boot").await;
    // The answer to a later ask shows that the relay has read all three.
    fleet.refresh().await;
    board.resume.notify_one();
    fleet.answer(last).await.unwrap();
    assert_eq!(board.log(), ["acquire", "wait", "resumed", "flash", "boot"]);
}

#[tokio::test]
async fn the_deadline_interrupts_commands_and_releases_the_device() {
    let (board, mut fleet) = with_board(&[]).await;
    fleet.occupy(ID, 1, LONG_MS).await.unwrap();
    let running = queue(&mut fleet, "wait").await;
    let queued = queue(&mut fleet, "flash").await;
    fleet.occupy(ID, 1, 50).await.unwrap();

    assert_eq!(fleet.ended(ID, 1).await, EndCause::Expired);
    assert_eq!(code(fleet.answer(running).await), "unknown-outcome");
    assert_eq!(code(fleet.answer(queued).await), "stale-fence");
    assert_eq!(board.log(), ["acquire", "wait", "release"]);
}

#[tokio::test]
async fn a_failed_release_blocks_the_next_lease_and_is_tried_again() {
    let (board, mut fleet) = with_board(&[]).await;
    fleet.occupy(ID, 1, LONG_MS).await.unwrap();
    board.is_stuck.store(true, SeqCst);
    assert_eq!(fleet.end(ID, 1).await, EndCause::Released);
    assert_eq!(code(fleet.occupy(ID, 2, LONG_MS).await), "busy");

    board.is_stuck.store(false, SeqCst);
    eventually(|| !board.is_held()).await;
    fleet.occupy(ID, 3, LONG_MS).await.unwrap();
    assert_eq!(board.log(), ["acquire", "release", "acquire"]);
}

#[tokio::test]
async fn a_restart_gives_each_lease_back_to_its_own_driver() {
    let light = simulated(Kind::Light, "lamp").await;
    let (board, mut fleet) = with_board(&[light.url()]).await;
    let ticket = fleet.occupy(ID, 5, LONG_MS).await.unwrap().ticket.unwrap();
    fleet.occupy("lamp", 6, LONG_MS).await.unwrap();
    fleet.restart().await;

    let direct = Client::new();
    let answer = direct.call(&ticket, invoke("boot", Value::Null)).await;
    assert_eq!(code(answer.unwrap()), "ok");
    fleet.connect().await;
    fleet.sync(&[("lamp", 6, LONG_MS)]).await;
    assert_eq!(fleet.ended(ID, 5).await, EndCause::Released);
    assert_eq!(code(fleet.occupy(ID, 5, LONG_MS).await), "stale-fence");
    assert_eq!(code(fleet.call("lamp", Some(6), "on").await), "ok");
    assert_eq!(board.log(), ["acquire", "boot", "release"]);
}
