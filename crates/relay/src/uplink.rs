//! The relay's end of the conversation with its fleet.
//!
//! An ask goes on running if its connection breaks, and is answered on the next one.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use leasehold_api::devices::uplink::{Ask, FromRelay, ToRelay};
use leasehold_api::devices::{Answer, Failure, Success, code, limits};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::hub::Hub;
use crate::payload::json_bytes;

const CHANNEL_FRAMES: usize = 16;
/// A `Devices` frame may pass this by one device. A value takes two bytes at the least, so it is
/// then still within the values that the server reads.
const DEVICES_FRAME_BYTES: usize = 250_000;
const KEEP_ANSWERS: Duration = Duration::from_secs(600);
const KEPT_BYTES: usize = 48 << 20;
/// Past this many unsent frames, the relay reads no more.
const BACKLOG: usize = 4_096;

/// One connection to the Worker. Dropping it says that the connection is down.
pub struct Uplink {
    pub outgoing: mpsc::Receiver<FromRelay>,
    pub incoming: mpsc::Sender<ToRelay>,
}

pub struct NewConnection {
    sender: mpsc::Sender<FromRelay>,
    receiver: mpsc::Receiver<ToRelay>,
    done: oneshot::Sender<()>,
}

pub async fn connect(connections: &mpsc::Sender<NewConnection>) -> Uplink {
    let (sender, outgoing) = mpsc::channel(CHANNEL_FRAMES);
    let (incoming, receiver) = mpsc::channel(CHANNEL_FRAMES);
    let (done, connected) = oneshot::channel();
    // A relay that has stopped gives an uplink that is closed.
    let _ = connections
        .send(NewConnection {
            sender,
            receiver,
            done,
        })
        .await;
    let _ = connected.await;
    Uplink { outgoing, incoming }
}

enum Unsent {
    Frame(FromRelay),
    Answer(u64),
}

struct KeptAnswer {
    answer: Answer,
    bytes: usize,
    at: Instant,
}

struct Conversation {
    hub: Arc<Hub>,
    boot: String,
    /// Jobs are first polled in the order of arrival, so they queue for a device in that order.
    jobs: FuturesUnordered<BoxFuture<'static, Option<(u64, Answer)>>>,
    /// The asks that have no answer yet.
    working: HashSet<u64>,
    /// The answers that the fleet has not yet confirmed, by ask.
    kept: BTreeMap<u64, KeptAnswer>,
    kept_bytes: usize,
    unsent: VecDeque<Unsent>,
}

pub async fn run(
    hub: Arc<Hub>,
    mut connections: mpsc::Receiver<NewConnection>,
    mut ended: mpsc::UnboundedReceiver<FromRelay>,
) {
    let mut conversation = Conversation {
        hub: hub.clone(),
        boot: crate::random_hex::<8>(),
        jobs: FuturesUnordered::new(),
        working: HashSet::new(),
        kept: BTreeMap::new(),
        kept_bytes: 0,
        unsent: VecDeque::new(),
    };
    let mut sender: Option<mpsc::Sender<FromRelay>> = None;
    let mut receiver: Option<mpsc::Receiver<ToRelay>> = None;
    let mut sweep = tokio::time::interval(Duration::from_secs(30));
    loop {
        if sender.is_none() {
            // The next `Hello` tells the fleet all that these frames would have.
            conversation.unsent.clear();
        }
        let can_read = conversation.unsent.len() < BACKLOG;
        let has_news = !conversation.unsent.is_empty() || hub.has_changes();
        tokio::select! {
            Some(connection) = connections.recv() => {
                conversation.unsent.clear();
                let _ = connection.sender.try_send(conversation.hello());
                sender = Some(connection.sender);
                receiver = Some(connection.receiver);
                let _ = connection.done.send(());
            }
            frame = next_incoming(&mut receiver), if can_read => match frame {
                Some(frame) => conversation.receive(frame),
                None => receiver = None,
            },
            room = room_to_send(sender.clone()), if has_news => match room {
                Some(room) => {
                    if let Some(frame) = conversation.next_frame() {
                        room.send(frame);
                    }
                }
                None => sender = None,
            },
            Some(done) = conversation.jobs.next() => {
                // If the job ended a lease, the fleet must hear of that before the job's answer.
                while let Ok(frame) = ended.try_recv() {
                    conversation.unsent.push_back(Unsent::Frame(frame));
                }
                if let Some((ask, answer)) = done {
                    conversation.keep(ask, answer);
                }
            }
            Some(frame) = ended.recv() => conversation.unsent.push_back(Unsent::Frame(frame)),
            () = hub.change_signal.notified() => {}
            _ = sweep.tick() => conversation.sweep(),
        }
    }
}

/// Returns `None` when the connection closes, and waits for ever if there is no connection.
async fn next_incoming(receiver: &mut Option<mpsc::Receiver<ToRelay>>) -> Option<ToRelay> {
    match receiver {
        Some(receiver) => receiver.recv().await,
        None => std::future::pending().await,
    }
}

/// Returns `None` when the connection closes, and waits for ever if there is no connection.
async fn room_to_send(
    sender: Option<mpsc::Sender<FromRelay>>,
) -> Option<mpsc::OwnedPermit<FromRelay>> {
    match sender {
        Some(sender) => sender.reserve_owned().await.ok(),
        None => std::future::pending().await,
    }
}

impl Conversation {
    /// Also queues every device and every kept answer to be sent again.
    fn hello(&mut self) -> FromRelay {
        self.sweep();
        self.hub.forget_changes();
        let mut devices = Vec::new();
        let mut leases = Vec::new();
        for enforcer in self.hub.enforcers() {
            let id = enforcer.id();
            if enforcer.is_listed() {
                self.hub.mark_changed(id);
                devices.push(id.to_owned());
            }
            if let Some(fence) = enforcer.slot.fence() {
                leases.push((id.to_owned(), fence));
            }
        }
        self.unsent
            .extend(self.kept.keys().copied().map(Unsent::Answer));
        let asks = self.working.iter().chain(self.kept.keys());
        FromRelay::Hello {
            boot: self.boot.clone(),
            devices,
            leases,
            asks: asks.copied().collect(),
        }
    }

    /// Changes to devices go first, so that no answer names a device that the fleet has not seen.
    fn next_frame(&mut self) -> Option<FromRelay> {
        if let Some(frame) = self.devices_frame() {
            return Some(frame);
        }
        match self.unsent.pop_front()? {
            Unsent::Frame(frame) => Some(frame),
            Unsent::Answer(ask) => {
                let answer = self.answer_to_send(ask)?;
                Some(FromRelay::Answer { ask, answer })
            }
        }
    }

    fn devices_frame(&self) -> Option<FromRelay> {
        let mut put = Vec::new();
        let mut gone = Vec::new();
        let mut bytes = 0;
        while bytes < DEVICES_FRAME_BYTES
            && let Some(id) = self.hub.next_change()
        {
            let enforcer = self.hub.enforcer(&id).ok();
            if let Some(device) = enforcer.and_then(|enforcer| enforcer.device()) {
                bytes += json_bytes(&device) + 1;
                put.push(device);
            } else {
                bytes += json_bytes(&id) + 1;
                gone.push(id);
            }
        }
        if bytes == 0 {
            return None;
        }
        Some(FromRelay::Devices { put, gone })
    }

    fn answer_to_send(&mut self, ask: u64) -> Option<Answer> {
        let kept = self.kept.get_mut(&ask)?;
        let has_image = kept.answer.as_ref().is_ok_and(|done| done.image.is_some());
        if !has_image {
            return Some(kept.answer.clone());
        }
        // An image is sent only once. If it is too large for the uplink, sending it again would
        // break every new connection.
        let advice = "the relay's uplink failed under the image; \
                      take another, with a smaller `max_width`";
        let lost = Failure {
            retryable: true,
            ..Failure::new(code::UI_STREAM, advice)
        };
        self.kept_bytes -= std::mem::take(&mut kept.bytes);
        Some(std::mem::replace(&mut kept.answer, Err(lost)))
    }

    fn receive(&mut self, frame: ToRelay) {
        let hub = self.hub.clone();
        match frame {
            ToRelay::Sync { leases } => {
                for enforcer in hub.enforcers() {
                    enforcer.sync(&leases);
                }
            }
            ToRelay::Ask { ask, .. } if self.working.contains(&ask) => {}
            ToRelay::Ask { ask, .. } if self.kept.contains_key(&ask) => {
                self.unsent.push_back(Unsent::Answer(ask))
            }
            ToRelay::Ask { ask, .. } if self.working.len() >= limits::JOBS => {
                self.keep(
                    ask,
                    Err(Failure::new(
                        code::BUSY,
                        "the relay has too many calls under way",
                    )),
                );
            }
            ToRelay::Ask { ask, what } => {
                self.working.insert(ask);
                self.jobs.push(Box::pin(
                    async move { Some((ask, answer(&hub, what).await)) },
                ));
            }
            ToRelay::End { device, fence } => self.jobs.push(Box::pin(async move {
                hub.end(&device, fence).await;
                None
            })),
            // It is for the caller, which alone can reach the Worker.
            ToRelay::Join { .. } => {}
            ToRelay::Taken { asks } => {
                for ask in asks {
                    if let Some(kept) = self.kept.remove(&ask) {
                        self.kept_bytes -= kept.bytes;
                    }
                }
            }
        }
    }

    fn keep(&mut self, ask: u64, answer: Answer) {
        let bytes = answer.as_ref().map_or(0, |done| {
            json_bytes(&done.fields) + done.image.as_ref().map_or(0, String::len)
        });
        self.working.remove(&ask);
        self.kept_bytes += bytes;
        // To save memory, old answers are replaced and not removed. The fleet would send a
        // forgotten ask again, and its command would run twice.
        for old in self.kept.values_mut().filter(|old| old.bytes > 1024) {
            if self.kept_bytes <= KEPT_BYTES {
                break;
            }
            self.kept_bytes -= std::mem::take(&mut old.bytes);
            old.answer = Err(Failure::new(
                code::UNKNOWN_OUTCOME,
                "the relay had no room to keep the device's reply",
            ));
        }
        self.kept.insert(
            ask,
            KeptAnswer {
                answer,
                bytes,
                at: Instant::now(),
            },
        );
        self.unsent.push_back(Unsent::Answer(ask));
    }

    fn sweep(&mut self) {
        self.kept.retain(|_, kept| kept.at.elapsed() < KEEP_ANSWERS);
        self.kept_bytes = self.kept.values().map(|kept| kept.bytes).sum();
    }
}

async fn answer(hub: &Hub, what: Ask) -> Answer {
    match what {
        Ask::Occupy {
            device,
            fence,
            ttl_ms,
        } => hub.enforcer(&device)?.occupy(fence, ttl_ms).await,
        Ask::Work {
            device,
            fence,
            work,
        } => {
            hub.enforcer(&device)?
                .work(fence, work, limits::IMAGE_BYTES)
                .await
        }
        Ask::Clear { device } => {
            hub.enforcer(&device)?.clear();
            Ok(Success::default())
        }
        Ask::Refresh => {
            hub.refresh().await;
            Ok(Success::default())
        }
    }
}
