//! The steps that the front takes in many projects for an admin.

use leasehold_api::Outcome;
use leasehold_api::admin::KeyReleased;
use leasehold_api::key::Identity;
use leasehold_api::wire::{Backup, ClientFrame, Evicted, ServerFrame};

use super::objects::reply_of;
use super::{Forward, Objects, Unreachable};
use crate::admission::entrance::{Purpose, Ticket};
use crate::tenant::Eviction;

pub(super) async fn take(
    objects: &impl Objects,
    admin: &Identity,
    project: &str,
    step: Backup,
) -> Result<Outcome, Unreachable> {
    let ticket = Ticket {
        caller: admin.clone(),
        session: None,
        purpose: Purpose::Frame,
    };
    let forward = Forward {
        project: project.to_owned(),
        ticket,
    };
    let frame = serde_json::to_vec(&ClientFrame::Backup { id: 0, step })?;
    match ServerFrame::read(&objects.call(&forward, &frame).await?) {
        Some(ServerFrame::Result { result, .. }) => Ok(result),
        _ => Err(Unreachable(format!(
            "the project {project:?} gave no result"
        ))),
    }
}

/// Stops at a project that has more to end, so that one request stays short.
pub(super) async fn evict(
    objects: &impl Objects,
    plan: Eviction,
) -> Result<KeyReleased, Unreachable> {
    let mut leases = 0;
    for project in plan.projects {
        let step = Backup::Evict {
            keys: plan.keys.clone(),
        };
        let evicted: Evicted = reply_of(&take(objects, &plan.admin, &project, step).await?)?;
        leases += evicted.leases;
        if evicted.more {
            return Ok(KeyReleased {
                leases,
                next: Some(project),
            });
        }
    }
    Ok(KeyReleased {
        leases,
        next: plan.next,
    })
}
