//! One handler for each device tool. A handler answers at once, or names the goal of a job.

use leasehold_api::devices::arguments::prepare;
use leasehold_api::devices::{
    CallInput, DescribeInput, DescribeReply, DeviceBreakInput, DeviceFilter, DevicesInput,
    DevicesReply, Failure, OccupyInput, ReleaseDeviceInput, Wanted, Work, WorkInput,
};
use leasehold_api::{Object, Outcome};
use leasehold_core::Party;

use super::records::{DeviceWork, Goal};
use super::view::View;
use super::{listing, lookup};
use crate::{Result, kernel};

pub(super) enum Plan {
    Answer(Outcome),
    Job(Goal),
}

pub(super) type Planned = Result<Plan, kernel::Failure>;

impl From<Failure> for kernel::Failure {
    fn from(failure: Failure) -> Self {
        Self::Refused(failure.into())
    }
}

pub(super) fn devices(view: View<'_>, party: &Party, input: DevicesInput) -> Planned {
    let reply = match input {
        DevicesInput::Devices(filter) => {
            DevicesReply::Devices(listing::page(view, party, &filter)?)
        }
        DevicesInput::TypedTools => DevicesReply::TypedTools(listing::typed_tools(view)?),
    };
    Ok(Plan::Answer(Outcome::of(&reply)))
}

pub(super) fn refresh(_: View<'_>, _: &Party, (): ()) -> Planned {
    Ok(Plan::Job(Goal::Refresh))
}

pub(super) fn describe(view: View<'_>, party: &Party, input: DescribeInput) -> Planned {
    let Some(device) = input.device.or_else(|| view.directory.only_id()) else {
        let mut page = listing::page(view, party, &DeviceFilter::default())?;
        page.note = Some("Give `device` to have one described.".to_owned());
        return Ok(Plan::Answer(Outcome::of(&DescribeReply::Devices(page))));
    };
    let input = WorkInput {
        device,
        work: Work::Invoke {
            action: "describe".to_owned(),
            args: Object::new(),
        },
    };
    work(view, party, input)
}

pub(super) fn occupy(view: View<'_>, _: &Party, input: OccupyInput) -> Planned {
    let OccupyInput {
        mut wanted,
        ttl_secs,
        fence,
    } = input;
    if let Wanted::Devices(devices) = &mut wanted {
        for device in devices {
            *device = lookup::device_id(view.directory, device)?;
        }
    }
    Ok(Plan::Job(Goal::Occupy {
        wanted,
        ttl_secs,
        fence,
    }))
}

pub(super) fn release(view: View<'_>, _: &Party, input: ReleaseDeviceInput) -> Planned {
    let Some(typed) = input.device else {
        return Ok(Plan::Job(Goal::Release(None)));
    };
    Ok(Plan::Job(Goal::Release(Some(held_id(view, &typed)?))))
}

/// A device that has left the directory can still be held.
fn held_id(view: View<'_>, typed: &str) -> Result<String, Failure> {
    match view.hold(typed) {
        Some(hold) => Ok(hold.device.clone()),
        None => lookup::device_id(view.directory, typed),
    }
}

pub(super) fn break_lease(view: View<'_>, _: &Party, mut input: DeviceBreakInput) -> Planned {
    input.device = held_id(view, &input.device)?;
    Ok(Plan::Job(Goal::Break(input)))
}

pub(super) fn clear(view: View<'_>, _: &Party, typed: String) -> Planned {
    Ok(Plan::Job(Goal::Clear(lookup::device_id(
        view.directory,
        &typed,
    )?)))
}

pub(super) fn call(view: View<'_>, party: &Party, input: CallInput) -> Planned {
    match input {
        CallInput::Occupy(input) => occupy(view, party, input),
        CallInput::Release(input) => release(view, party, input),
        CallInput::Work(input) => work(view, party, input),
    }
}

/// Serves `bmahs_screenshot`, and whatever else a device has to answer.
pub(super) fn work(view: View<'_>, _: &Party, input: WorkInput) -> Planned {
    let id = lookup::device_id(view.directory, &input.device)?;
    let device = match view.sighting(&id) {
        Some(sighting) => sighting.with_operations(view.turn.sql)?,
        None => Default::default(),
    };
    // The relay checks this too. It is checked here so that a typo takes no lease.
    let (work, coerced) = prepare(&device, input.work)?;
    Ok(Plan::Job(Goal::Work(DeviceWork {
        timeout_secs: device.timeout_secs(work.action()),
        device: id,
        work,
        coerced,
    })))
}
