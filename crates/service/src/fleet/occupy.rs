//! Leasing devices: reserve them in the engine, ask their relays, then activate or undo all.

use leasehold_api::devices::request::Wanted;
use leasehold_api::devices::uplink::Ask;
use leasehold_api::devices::{Failure, code, limits};
use leasehold_api::outcome::quoted;
use leasehold_api::wire::ServerFrame;
use leasehold_core::{
    Claim, Command, Grant, Mode, Party, Renewal, Reply, Selection, Timestamp, Wait, fold,
};

use super::jobs::Progress;
use super::locks;
use super::records::{Goal, Hold, HoldState, Job, Stage};
use crate::Result;
use crate::tools::rejected;
use crate::turn::Turn;

/// How often a waiting job asks a device that an outsider holds.
const PAUSE_SECS: u64 = 2;
const MARGIN_MS: u64 = limits::MARGIN_SECS * 1_000;

pub(super) fn offline(device: &str) -> Failure {
    Failure::new(
        code::OFFLINE,
        format!("{device} is offline, or its relay is not connected; try again later"),
    )
}

impl Turn<'_> {
    pub(super) fn occupy(
        &mut self,
        job: &mut Job,
        wanted: &Wanted,
        ttl_secs: u64,
    ) -> Result<Progress> {
        let devices = match wanted {
            Wanted::Devices(devices) => devices,
            Wanted::Kind(kind) => return self.occupy_any(job, kind, ttl_secs),
        };
        let view = self.view();
        if let Some(device) = devices.iter().find(|device| {
            !view
                .sighting(device)
                .is_some_and(|sighting| sighting.online)
        }) && !devices.iter().any(|device| view.would_queue(job, device))
        {
            return Ok(offline(device).into());
        }
        let is_own = |device: &String| view.own_hold(&job.party, device).is_some();
        // A caller that can wait takes its place at once, unless the lease in flux is its own.
        let unsettled = devices.iter().find(|device| {
            view.is_in_flux(device) && (is_own(device) || job.route.until <= self.now)
        });
        match unsettled {
            Some(_) if self.now < job.deadline => return Ok(Progress::Unchanged),
            Some(device) if is_own(device) => return Ok(offline(device).into()),
            _ => {}
        }
        let reply = self.claim_devices(job, devices, ttl_secs, true)?;
        self.claimed(job, reply)
    }

    fn occupy_any(&mut self, job: &mut Job, kind: &str, ttl_secs: u64) -> Result<Progress> {
        let view = self.view();
        let folded = fold(kind);
        let pool: Vec<_> = view
            .state
            .fleet
            .directory
            .keys()
            .filter_map(|key| view.sighting(key))
            .filter(|sighting| fold(&sighting.device.kind) == folded)
            .collect();
        let mut online: Vec<_> = pool
            .iter()
            .filter(|sighting| {
                sighting.online && view.own_hold(&job.party, &sighting.device.id).is_none()
            })
            .collect();
        if online.is_empty() {
            online.extend(
                pool.iter()
                    .filter(|sighting| view.would_queue(job, &sighting.device.id)),
            );
        }
        if online.is_empty() {
            let (code, problem) = if pool.is_empty() {
                (code::BAD_ARG, "is known; `bmahs_devices` lists the types")
            } else {
                (code::OFFLINE, "is online, beyond any that you hold")
            };
            return Ok(Failure::new(
                code,
                format!("No device of type {} {problem}", quoted(kind)),
            )
            .into());
        }
        online.sort_by_key(|sighting| {
            (
                view.hold(&sighting.device.id).map(|hold| hold.until),
                sighting.device.outsider.is_some(),
            )
        });
        let ids = online
            .iter()
            .map(|sighting| sighting.device.id.clone())
            .filter(|id| !job.tried.contains(id));
        let (free, held): (Vec<String>, Vec<String>) = ids
            .take(limits::DEVICES_PER_CALL)
            .partition(|id| view.hold(id).is_none());
        let can_wait = job.route.until > self.now;
        if free.is_empty()
            && !can_wait
            && self.now < job.deadline
            && held.iter().any(|id| view.is_in_flux(id))
        {
            return Ok(Progress::Unchanged);
        }
        let mut last = None;
        // The free ones first. Then, for a job that can wait, a place in the queue of each.
        let attempts = free.iter().map(|id| (id, false)).chain(
            held.iter()
                .chain(&free)
                .take(if can_wait { usize::MAX } else { 1 })
                .map(|id| (id, true)),
        );
        for (id, may_wait) in attempts {
            match self.claim_devices(job, std::slice::from_ref(id), ttl_secs, may_wait)? {
                granted @ Reply::Granted(_) => return self.claimed(job, granted),
                _ if matches!(last, Some(Reply::Queued { .. })) => {}
                reply => last = Some(reply),
            }
        }
        match last {
            Some(reply) => self.claimed(job, reply),
            None => Ok(self.pause_or(
                job,
                Failure::new(
                    code::OCCUPIED,
                    format!(
                        "No device of type {} would agree; each is held outside Leasehold, or does not answer",
                        quoted(kind)
                    ),
                ),
            )),
        }
    }

    fn claim_devices(
        &mut self,
        job: &mut Job,
        devices: &[String],
        ttl_secs: u64,
        may_wait: bool,
    ) -> Result<Reply> {
        let view = self.view();
        let cap = devices
            .iter()
            .map(|device| view.cap_secs(device))
            .min()
            .unwrap_or(limits::TTL_SECS_MIN);
        let note = format!("`ttl` was cut to the operator's cap of {cap} s.");
        if ttl_secs > cap && matches!(job.goal, Goal::Occupy { .. }) && !job.notes.contains(&note) {
            job.notes.push(note);
        }
        // Occupying again never shortens a lease.
        let remaining = devices
            .iter()
            .filter_map(|device| view.own_hold(&job.party, device))
            .map(|hold| hold.until.saturating_sub(self.now));
        let ttl_ms = remaining.fold(ttl_secs.min(cap) * 1_000, u64::max) + MARGIN_MS;
        let claim = Claim {
            origin: "".into(),
            resources: locks(devices),
            mode: Mode::Exclusive,
            reason: "".into(),
            ttl_ms,
            keep_ttl: false,
            renewal: Renewal::Explicit,
        };
        let duration_ms = if may_wait {
            job.route.until.saturating_sub(self.now)
        } else {
            0
        };
        let wait = Wait {
            duration_ms,
            keep_place: false,
            ticket: format!("job {}", job.id).into(),
            route: serde_json::to_string(&job.route)?.into(),
        };
        self.step(Command::Claim {
            by: job.party.clone(),
            claim,
            wait,
        })
    }

    pub(super) fn wait_ended(&mut self, job: &mut Job, reply: Reply) -> Result<Progress> {
        let is_waiting = self
            .state
            .engine
            .waiters_of(&job.party.agent)
            .any(|waiter| *waiter.ticket == format!("job {}", job.id));
        match reply {
            // One device of a pool would deadlock, and others may still come free.
            Reply::Refused(_) if is_waiting => Ok(Progress::Unchanged),
            reply => self.claimed(job, reply),
        }
    }

    fn claimed(&mut self, job: &mut Job, reply: Reply) -> Result<Progress> {
        Ok(match reply {
            Reply::Granted(grant) => self.reserve(job, grant)?,
            Reply::Queued { position, .. } => {
                self.tell_position(job, position);
                job.stage = Stage::Queued;
                job.deadline = job.route.until + 1;
                Progress::Changed
            }
            Reply::Refused(refusal) => Progress::Done(self.view().occupied(refusal)),
            Reply::Rejected(rejection) => Progress::Done(rejected(rejection)),
            _ => Progress::Done(crate::tools::cancelled()),
        })
    }

    fn tell_position(&mut self, job: &Job, position: usize) {
        if job.route.socket {
            self.send(
                &job.route.line,
                ServerFrame::Queued {
                    id: job.route.id,
                    position,
                },
            );
        }
    }

    /// Releases what the engine granted to a job that no longer wants it.
    pub(super) fn give_back(&mut self, party: &Party, reply: Reply) -> Result<()> {
        let Reply::Granted(grant) = reply else {
            return Ok(());
        };
        self.step(Command::Release {
            by: party.clone(),
            what: Selection::AnyOf(grant.new),
        })
        .map(drop)
    }

    fn reserve(&mut self, job: &mut Job, grant: Grant) -> Result<Progress> {
        self.leave_queue(job)?;
        let names = |resources: &[leasehold_core::Resource]| {
            resources
                .iter()
                .map(|resource| resource.as_str().to_owned())
                .collect::<Vec<_>>()
        };
        let (fresh, renewed) = (names(&grant.new), names(&grant.renewed));
        let view = self.view();
        let relay_of = |device: &String| {
            view.sighting(device)
                .filter(|sighting| sighting.online)
                .map(|sighting| (device.clone(), sighting.relay.to_owned()))
        };
        let relays: Option<Vec<(String, String)>> =
            fresh.iter().chain(&renewed).map(relay_of).collect();
        // While it waited, a device may have gone, or another call of this agent may have taken it.
        let Some(relays) = relays.filter(|_| {
            renewed
                .iter()
                .all(|device| view.hold(device).is_some_and(|hold| hold.is_live(self.now)))
        }) else {
            self.give_back(&job.party, Reply::Granted(grant))?;
            return Ok(self.restart(job));
        };
        let until = grant.expires_at.saturating_sub(MARGIN_MS);
        for (device, relay) in &relays {
            // What is left of one device's lease may be above another's cap.
            let until = until.min(self.now + self.view().cap_secs(device) * 1_000);
            if fresh.contains(device) {
                self.put_hold(Hold {
                    device: device.clone(),
                    relay: relay.clone(),
                    fence: grant.fence,
                    until,
                    state: HoldState::Reserved,
                    ticket: None,
                    overruns: false,
                })?;
            }
            let fence = self
                .view()
                .hold(device)
                .map_or(grant.fence, |hold| hold.fence);
            self.ask(
                job,
                relay,
                Ask::Occupy {
                    device: device.clone(),
                    fence,
                    ttl_ms: until.saturating_sub(self.now),
                },
            );
        }
        let devices = relays.into_iter().map(|(device, _)| device).collect();
        Ok(self.enter(
            job,
            Stage::Reserving {
                devices,
                fresh,
                since: self.now,
            },
            limits::ASK_SECS,
        ))
    }

    /// Every relay has answered, or the time is up.
    pub(super) fn reserved(
        &mut self,
        job: &mut Job,
        devices: &[String],
        fresh: &[String],
        since: Timestamp,
    ) -> Result<Progress> {
        let mut agreed = Vec::new();
        let mut refusal = None;
        for asked in std::mem::take(&mut job.asks) {
            let Ask::Occupy {
                device,
                fence,
                ttl_ms,
            } = asked.what
            else {
                continue;
            };
            let hold = self
                .view()
                .hold(&device)
                .filter(|hold| hold.fence == fence && hold.state != HoldState::Ending)
                .cloned();
            match (asked.answer.unwrap_or_else(|| Err(offline(&device))), hold) {
                (Ok(done), Some(hold)) => agreed.push(Hold {
                    until: hold.until.max(since + ttl_ms),
                    state: HoldState::Active,
                    ticket: done.ticket,
                    ..hold
                }),
                (answer, _) => {
                    let ended = || {
                        Failure::new(
                            code::STALE_FENCE,
                            format!("The lease on {device} ended meanwhile; occupy it again"),
                        )
                    };
                    refusal = refusal.or(Some((answer.err().unwrap_or_else(ended), device)));
                }
            }
        }
        let Some((failure, device)) = refusal else {
            agreed
                .into_iter()
                .try_for_each(|hold| self.put_hold(hold))?;
            return Ok(match job.goal {
                Goal::Occupy { .. } => Progress::Done(self.view().occupancy(&job.party, devices)),
                _ => self.restart(job),
            });
        };
        self.undo(devices, fresh)?;
        if failure.code == code::STALE_FENCE {
            return self.start_over(job, &device, failure);
        }
        if matches!(
            job.goal,
            Goal::Occupy {
                wanted: Wanted::Kind(_),
                ..
            }
        ) && job.tried.len() < limits::DEVICES_PER_CALL
        {
            job.tried.push(device);
            return Ok(self.restart(job));
        }
        Ok(match self.pause_or(job, failure) {
            Progress::Done(outcome) => Progress::Done(outcome.with("device", device)),
            paused => paused,
        })
    }

    /// The relay has no such lease any more, and ran nothing. The job may take a new one.
    pub(super) fn start_over(
        &mut self,
        job: &mut Job,
        device: &str,
        failure: Failure,
    ) -> Result<Progress> {
        if self
            .view()
            .own_hold(&job.party, device)
            .is_some_and(|hold| hold.state == HoldState::Active)
        {
            self.end_hold(device)?;
        }
        job.restarts += 1;
        Ok(if job.restarts > 2 {
            failure.into()
        } else {
            self.restart(job)
        })
    }

    /// An outsider has no place in the queue, so a job that can wait asks again in a moment.
    fn pause_or(&self, job: &mut Job, failure: Failure) -> Progress {
        if failure.code != code::OCCUPIED || job.route.until <= self.now {
            return failure.into();
        }
        job.tried.clear();
        self.enter(
            job,
            Stage::Pausing,
            PAUSE_SECS.min((job.route.until - self.now).div_ceil(1_000)),
        )
    }
}
