//! One resource, from lease to lease: held, then reset and checked, then ready or in quarantine.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use leasehold_api::Object;
use leasehold_api::arguments::to_object;
use leasehold_api::devices::{
    Answer, Condition, Device, Failure, Occupancy, Success, Work, code, is_read,
};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep, timeout};

use super::file::{Resource, Target};
use super::session::{self, Session};
use super::{mcp, upkeep};
use crate::driver::{BoxFuture, Command, DeviceDriver, Enforcer, LeaseSlot, Saved, Status};
use crate::stream::Endpoint;

/// How long a new lease waits for a reset. The fleet then asks again, if its caller can wait.
const READY_WAIT: Duration = Duration::from_secs(6);
const RETRY_MIN: Duration = Duration::from_secs(5);
const RETRY_MAX: Duration = Duration::from_secs(600);
const SETTLE_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Phase {
    Ready,
    Held,
    Resetting,
    /// With the cause.
    Quarantined(String),
}

pub struct ResourceDevice {
    resource: Resource,
    description: Arc<Device>,
    slot: Arc<LeaseSlot>,
    phase: watch::Sender<Phase>,
    /// It has been leased since its last reset. This is on disk before the holder can use it.
    needs_reset: AtomicBool,
    /// A lease that outlasts its relay's restart has none until it is next used.
    session: Mutex<Option<Session>>,
    server: Mutex<Option<mcp::Server>>,
}

impl ResourceDevice {
    pub fn new(resource: &Resource, slot: &Arc<LeaseSlot>, needs_reset: bool) -> Arc<Self> {
        let (protocol, mut operations) = match resource.target {
            Target::Tcp(_) => ("tcp", Vec::new()),
            Target::Command(_) => ("command", mcp::operations()),
        };
        let rules = slot.hub().rules();
        operations.retain(|operation| rules.allows(&resource.id, &operation.name));
        let device = Self {
            description: Arc::new(Device {
                id: resource.id.clone(),
                name: resource.id.clone(),
                kind: resource.kind.clone(),
                summary: resource.summary.clone(),
                protocol: protocol.to_owned(),
                max_lease_secs: rules.max_lease_secs,
                operations,
                has_stream: true,
                keys: resource.keys.clone(),
                ..Device::default()
            }),
            resource: resource.clone(),
            slot: slot.clone(),
            phase: watch::Sender::new(Phase::Held),
            needs_reset: AtomicBool::new(needs_reset),
            session: Mutex::default(),
            server: Mutex::default(),
        };
        if slot.fence().is_none() {
            device.phase.send_replace(device.phase_between_leases());
        }
        Arc::new(device)
    }

    fn phase_between_leases(&self) -> Phase {
        let resets = self.resource.reset.is_some() && self.needs_reset.load(SeqCst);
        if resets || self.resource.check.is_some() {
            Phase::Resetting
        } else {
            Phase::Ready
        }
    }

    fn enter(&self, phase: Phase) {
        if phase == Phase::Ready {
            self.needs_reset.store(false, SeqCst);
            self.slot.store_soon(self);
        }
        let before = self.status();
        self.phase.send_replace(phase);
        if self.status() != before {
            self.slot.hub().mark_changed(self.slot.id());
        }
    }

    async fn until(&self, is_it: impl FnMut(&Phase) -> bool) {
        let _ = self.phase.subscribe().wait_for(is_it).await;
    }

    /// Resets and checks after each lease. An admin's word ends that at any point.
    async fn look_after(&self) {
        loop {
            self.until(|phase| *phase == Phase::Resetting).await;
            tokio::select! {
                () = self.prepare() => self.enter(Phase::Ready),
                () = self.until(|phase| matches!(phase, Phase::Ready | Phase::Held)) => {}
            }
        }
    }

    async fn prepare(&self) {
        let mut pause = RETRY_MIN;
        // A check that fails before any lease may be mended by a reset too.
        let mut resets = self.needs_reset.load(SeqCst);
        while let Err(cause) = upkeep::prepare(&self.resource, resets).await {
            let (id, secs) = (self.slot.id(), pause.as_secs());
            tracing::warn!("{id} is in quarantine: {cause}; trying again in {secs} s");
            self.enter(Phase::Quarantined(cause.to_string()));
            sleep(pause).await;
            (pause, resets) = ((pause * 2).min(RETRY_MAX), true);
        }
    }

    fn failure(&self, error: &std::io::Error) -> Failure {
        self.slot.offline(&error.to_string())
    }

    async fn begin(&self, session: &mut Option<Session>) -> Result<(), Failure> {
        if session.is_none() {
            let begun = Session::begin(&self.resource).await;
            *session = Some(begun.map_err(|error| self.failure(&error))?);
        }
        Ok(())
    }

    /// The relay drops this when the lease ends, so nothing is started after a release.
    async fn open(&self) -> Result<Endpoint, Failure> {
        loop {
            let mut session = self.session.lock().await;
            if self.slot.live().is_none() {
                return Err(self.slot.offline("its lease has ended"));
            }
            self.begin(&mut session).await?;
            if let Some(session) = &mut *session {
                let opened = session.open(&self.resource).await;
                if let Some(endpoint) = opened.map_err(|error| self.failure(&error))? {
                    return Ok(endpoint);
                }
            }
            drop(session);
            session::pause().await;
        }
    }
}

impl DeviceDriver for ResourceDevice {
    fn description(&self) -> Result<Arc<Device>, Failure> {
        Ok(self.description.clone())
    }

    fn status(&self) -> Status {
        let (condition, quarantine) = match self.phase.borrow().clone() {
            Phase::Ready | Phase::Held => (Condition::Ready, String::new()),
            Phase::Resetting => (Condition::Resetting, String::new()),
            Phase::Quarantined(cause) => (Condition::Quarantined, cause),
        };
        Status {
            online: condition != Condition::Quarantined,
            source: "config",
            condition,
            quarantine,
            ..Status::default()
        }
    }

    fn acquire(self: Arc<Self>, _: Instant) -> BoxFuture<'static, Result<Object, Failure>> {
        Box::pin(async move {
            let _ = timeout(READY_WAIT, self.until(|phase| *phase != Phase::Resetting)).await;
            let phase = self.phase.borrow().clone();
            match phase {
                Phase::Held => {}
                Phase::Ready => {
                    self.begin(&mut *self.session.lock().await).await?;
                    self.needs_reset.store(true, SeqCst);
                    self.enter(Phase::Held);
                }
                Phase::Resetting => {
                    let id = self.slot.id();
                    let problem = format!("{id} is being reset; give `wait_secs` to queue");
                    return Err(Failure::new(code::RESETTING, problem));
                }
                Phase::Quarantined(cause) => {
                    return Err(Failure::quarantined(self.slot.id(), &cause));
                }
            }
            Ok(Object::new())
        })
    }

    fn is_held(&self) -> bool {
        *self.phase.borrow() == Phase::Held
    }

    fn release(self: Arc<Self>) -> BoxFuture<'static, Result<(), Failure>> {
        Box::pin(async move {
            self.server.lock().await.take();
            if let Some(session) = self.session.lock().await.take() {
                session.end().await;
            }
            self.enter(self.phase_between_leases());
            Ok(())
        })
    }

    fn run<'a>(self: Arc<Self>, work: Work, command: &'a mut Command) -> BoxFuture<'a, Answer> {
        Box::pin(async move {
            let (action, args) = match &work {
                Work::Invoke { action, args } if !is_read(action) => (action, args),
                _ => {
                    let description = Device::clone(&self.description);
                    return Ok(Success {
                        fields: to_object(&Device {
                            keys: Vec::new(),
                            online: self.status().online,
                            ..description
                        }),
                        ..Success::default()
                    });
                }
            };
            let mut running = self.server.lock().await;
            let server = match running.take().filter(mcp::Server::is_running) {
                Some(server) => running.insert(server),
                None => running.insert(mcp::Server::start(self.open().await?).await?),
            };
            command.start(Occupancy::Exclusive)?;
            server.run(action, args).await
        })
    }

    fn open_stream(self: Arc<Self>) -> BoxFuture<'static, Result<Endpoint, Failure>> {
        Box::pin(async move { self.open().await })
    }

    fn clear(&self) {
        if self.status().condition == Condition::Quarantined {
            tracing::info!("an admin has taken {} out of quarantine", self.slot.id());
            self.enter(Phase::Ready);
        }
    }

    fn saved(&self) -> Saved {
        Saved {
            needs_reset: self.needs_reset.load(SeqCst),
            ..Saved::default()
        }
    }

    fn watch(self: Arc<Self>, enforcer: Arc<Enforcer>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let settle = async {
                loop {
                    sleep(SETTLE_EVERY).await;
                    enforcer.settle().await;
                }
            };
            tokio::join!(self.look_after(), settle);
        })
    }
}
