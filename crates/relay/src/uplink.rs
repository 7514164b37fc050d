//! The relay's end of the conversation with its fleet. Asks outlive the connection that brought them.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use leasehold_api::devices::uplink::{Ask, FromRelay, ToRelay};
use leasehold_api::devices::{Answer, Failure, Success, code, limits};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::bmahs::text::json_bytes;
use crate::hub::Hub;

const CHANNEL_FRAMES: usize = 16;
/// With one more device, a `Devices` frame is still under 512 KB.
const DEVICES_FRAME_BYTES: usize = 400_000;
const KEEP_ANSWERS: Duration = Duration::from_secs(600);
const KEPT_BYTES: usize = 48 << 20;
/// Past this many unsent frames, the relay reads no more.
const BACKLOG: usize = 4_096;

/// One connection to the Worker. Dropping it says that the connection is down.
pub struct Uplink {
    pub outgoing: mpsc::Receiver<FromRelay>,
    pub incoming: mpsc::Sender<ToRelay>,
}

pub struct Connect {
    sender: mpsc::Sender<FromRelay>,
    receiver: mpsc::Receiver<ToRelay>,
    done: oneshot::Sender<()>,
}

pub async fn connect(links: &mpsc::Sender<Connect>) -> Uplink {
    let (sender, outgoing) = mpsc::channel(CHANNEL_FRAMES);
    let (incoming, receiver) = mpsc::channel(CHANNEL_FRAMES);
    let (done, connected) = oneshot::channel();
    // A relay that has stopped gives an uplink that is closed.
    let _ = links
        .send(Connect {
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

struct Kept {
    answer: Answer,
    bytes: usize,
    at: Instant,
}

struct Conversation {
    hub: Arc<Hub>,
    boot: String,
    /// Polled in the order of arrival, so that they queue for a device in that order.
    jobs: FuturesUnordered<BoxFuture<'static, Option<(u64, Answer)>>>,
    working: HashSet<u64>,
    kept: BTreeMap<u64, Kept>,
    kept_bytes: usize,
    unsent: VecDeque<Unsent>,
}

pub async fn run(
    hub: Arc<Hub>,
    mut connects: mpsc::Receiver<Connect>,
    mut ended: mpsc::UnboundedReceiver<FromRelay>,
) {
    let mut talk = Conversation {
        hub: hub.clone(),
        boot: crate::random_hex::<8>(),
        jobs: FuturesUnordered::new(),
        working: HashSet::new(),
        kept: BTreeMap::new(),
        kept_bytes: 0,
        unsent: VecDeque::new(),
    };
    let (mut sender, mut receiver) = (
        None::<mpsc::Sender<FromRelay>>,
        None::<mpsc::Receiver<ToRelay>>,
    );
    let mut sweep = tokio::time::interval(Duration::from_secs(30));
    loop {
        if sender.is_none() {
            // The next `Hello` says it all.
            talk.unsent.clear();
        }
        let has_news = !talk.unsent.is_empty() || hub.has_changes();
        let room = sender.clone().filter(|_| has_news);
        tokio::select! {
            Some(connect) = connects.recv() => {
                talk.unsent.clear();
                let _ = connect.sender.try_send(talk.hello());
                (sender, receiver) = (Some(connect.sender), Some(connect.receiver));
                let _ = connect.done.send(());
            }
            Some(frame) = async { Some(receiver.as_mut()?.recv().await) }, if talk.unsent.len() < BACKLOG => match frame {
                Some(frame) => talk.receive(frame),
                None => receiver = None,
            },
            Some(permit) = async { Some(room?.reserve_owned().await) } => match permit {
                Ok(permit) => {
                    if let Some(frame) = talk.next_frame() {
                        permit.send(frame);
                    }
                }
                Err(_) => sender = None,
            },
            Some(done) = talk.jobs.next() => {
                // What a job ended is reported before its answer.
                while let Ok(frame) = ended.try_recv() {
                    talk.unsent.push_back(Unsent::Frame(frame));
                }
                if let Some((ask, answer)) = done {
                    talk.keep(ask, answer);
                }
            }
            Some(frame) = ended.recv() => talk.unsent.push_back(Unsent::Frame(frame)),
            () = hub.news.notified() => {}
            _ = sweep.tick() => talk.sweep(),
        }
    }
}

impl Conversation {
    fn hello(&mut self) -> FromRelay {
        self.sweep();
        while self.hub.next_change().is_some() {}
        let units = self.hub.units();
        let devices: Vec<String> = units
            .iter()
            .filter(|unit| unit.is_known())
            .map(|unit| unit.id.clone())
            .collect();
        devices.iter().for_each(|id| self.hub.mark_changed(id));
        self.unsent
            .extend(self.kept.keys().map(|ask| Unsent::Answer(*ask)));
        FromRelay::Hello {
            boot: self.boot.clone(),
            devices,
            leases: units
                .iter()
                .filter_map(|unit| Some((unit.id.clone(), unit.fence()?)))
                .collect(),
            asks: self
                .working
                .iter()
                .chain(self.kept.keys())
                .copied()
                .collect(),
        }
    }

    /// Changes to devices go first, so that no answer speaks of a device that the fleet has not seen.
    fn next_frame(&mut self) -> Option<FromRelay> {
        let (mut put, mut gone, mut bytes) = (Vec::new(), Vec::new(), 0);
        while bytes < DEVICES_FRAME_BYTES
            && let Some(id) = self.hub.next_change()
        {
            match self.hub.unit(&id).ok().and_then(|unit| unit.device()) {
                Some(device) => {
                    bytes += json_bytes(&device) + 1;
                    put.push(device);
                }
                None => {
                    bytes += id.len() + 3;
                    gone.push(id);
                }
            }
        }
        if bytes > 0 {
            return Some(FromRelay::Devices { put, gone });
        }
        match self.unsent.pop_front()? {
            Unsent::Frame(frame) => Some(frame),
            Unsent::Answer(ask) => {
                let kept = self.kept.get_mut(&ask)?;
                if !kept.answer.as_ref().is_ok_and(|done| done.image.is_some()) {
                    return Some(FromRelay::Answer {
                        ask,
                        answer: kept.answer.clone(),
                    });
                }
                // An image goes once. One that is too much for the uplink would break each new connection.
                let lost = "the relay's uplink failed under the image; take another, with a smaller `max_width`";
                let lost = Failure {
                    retryable: true,
                    ..Failure::new(code::UI_STREAM, lost)
                };
                self.kept_bytes -= std::mem::take(&mut kept.bytes);
                Some(FromRelay::Answer {
                    ask,
                    answer: std::mem::replace(&mut kept.answer, Err(lost)),
                })
            }
        }
    }

    fn receive(&mut self, frame: ToRelay) {
        let hub = self.hub.clone();
        match frame {
            ToRelay::Sync { leases } => {
                for unit in hub.units().iter().filter(|unit| unit.fence().is_some()) {
                    unit.sync(leases.iter().filter(|standing| standing.device == unit.id));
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
            ToRelay::Taken { asks } => {
                self.kept_bytes -= asks
                    .iter()
                    .filter_map(|ask| self.kept.remove(ask))
                    .map(|kept| kept.bytes)
                    .sum::<usize>();
            }
        }
    }

    fn keep(&mut self, ask: u64, answer: Answer) {
        let bytes = answer.as_ref().map_or(0, |done| {
            json_bytes(&done.fields) + done.image.as_ref().map_or(0, String::len)
        });
        self.working.remove(&ask);
        self.kept_bytes += bytes;
        // An ask is remembered even without its answer, or the fleet would make it again.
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
            Kept {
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
        } => hub.unit(&device)?.occupy(fence, ttl_ms).await,
        Ask::Work {
            device,
            fence,
            work,
        } => {
            hub.unit(&device)?
                .work(fence, work, limits::IMAGE_BYTES)
                .await
        }
        Ask::Refresh => {
            hub.refresh().await;
            Ok(Success::default())
        }
    }
}
