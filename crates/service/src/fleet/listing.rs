//! The lists of devices and of their typed tools.

use leasehold_api::devices::tools::{self, TypedTool, TypedTools};
use leasehold_api::devices::{Deadline, DeviceFilter, DevicePage, DeviceRow, RelayRow, limits};
use leasehold_api::lists::{Cut, cut, cut_aside, json_bytes};
use leasehold_core::{Party, Resource, fold};

use super::directory::{Relay, Sighting};
use super::folded_id;
use super::view::{self, View};
use crate::Result;
use crate::leases::rows;
use crate::store::set_aside;
use leasehold_api::leases::WaiterRow;

const PAGE_ROWS: usize = 100;
const QUEUE_ROWS: usize = 5;

pub(super) fn page(view: View<'_>, party: &Party, filter: &DeviceFilter) -> Result<DevicePage> {
    let mut found: Vec<Sighting<'_>> = view.sightings().collect();
    if let Some(kind) = filter.kind.as_deref().map(fold) {
        found.retain(|seen| fold(&seen.device.kind) == kind);
    }
    if let Some(after) = filter.after.as_deref().map(folded_id) {
        found.retain(|seen| folded_id(&seen.device.id) > after);
    }
    let first = found.iter().take(PAGE_ROWS);
    let rows = first.map(|seen| row(view, party, *seen));
    let devices = cut(found.len(), rows.collect::<Result<Vec<_>>>()?);
    let next_after = match devices.rows.last() {
        Some(last) if devices.more > 0 => Some(last.id.clone()),
        _ => None,
    };

    let relays = view.directory.relays().map(|relay| RelayRow {
        id: relay.id.clone(),
        connected: relay.is_connected(),
    });
    let relays = cut_aside(view.directory.relays().count(), relays);
    let mut notes = set_aside::report(view.turn.sql, view.turn.now)?;
    if !view.directory.relays().any(Relay::is_connected) {
        let advice = "No relay is connected. Start `leasehold relay` on the devices' network.";
        notes.push(advice.to_owned());
    }
    Ok(DevicePage {
        ok: true,
        count: devices.rows.len(),
        total: found.len(),
        next_after,
        devices: devices.rows,
        untrusted: DevicePage::UNTRUSTED.to_owned(),
        relays: relays.rows,
        relays_more: relays.more,
        note: (!notes.is_empty()).then(|| notes.join(" ")),
    })
}

fn row(view: View<'_>, party: &Party, seen: Sighting<'_>) -> Result<DeviceRow> {
    let turn = view.turn;
    let device = seen.with_operations(turn.sql)?;
    let mut holder = view::holder(turn, &device.id).map(|holder| turn.name(&holder.agent));
    let mut until = None;
    if let Some(outsider) = &device.outsider
        && holder.is_none()
        && seen.online
    {
        holder = Some(outsider.holder.clone());
        until = Some(outsider.until);
    }
    let mut expiry = None;
    if let Some(hold) = view.hold(&device.id) {
        let deadline = Deadline::new(turn.now, hold.until);
        until = Some(deadline.until);
        expiry = Some(deadline.expiry);
    }
    let tool_names = tools::named(&device).into_iter().map(|(name, _)| name);
    let queue = queue(view, &device.id);
    Ok(DeviceRow {
        fence: view.hold(&device.id).map(|hold| hold.fence),
        condition: device.condition,
        quarantine: device.quarantine.clone(),
        queue: queue.rows,
        queue_more: queue.more,
        tool_names: tool_names.collect(),
        occupied_by_gateway: view.own_hold(party, &device.id).is_some(),
        id: device.id,
        name: device.name,
        kind: device.kind,
        summary: device.summary,
        service: device.service,
        model: device.model,
        protocol: device.protocol,
        occupancy: device.occupancy,
        state: if seen.online { "online" } else { "offline" }.to_owned(),
        online: seen.online,
        busy: holder.is_some(),
        holder,
        until,
        id_conflict: device.id_conflict,
        source: device.source,
        relay: seen.relay.to_owned(),
        hint: device.hint,
        expiry,
    })
}

fn queue(view: View<'_>, device: &str) -> Cut<WaiterRow> {
    let turn = view.turn;
    let wants = |one: &Resource| one.as_str().eq_ignore_ascii_case(device);
    let waiters = turn.engine().waiters();
    let waiters = Vec::from_iter(waiters.filter(|it| it.claim.resources.iter().any(wants)));
    let first = waiters.iter().take(QUEUE_ROWS);
    cut_aside(
        waiters.len(),
        first.map(|waiter| rows::waiter(turn, waiter)),
    )
}

/// The tools of the first online devices. A device is listed whole or not at all.
pub(super) fn typed_tools(view: View<'_>) -> Result<TypedTools> {
    let mut tools = Vec::new();
    let mut bytes = 0;
    let online = view.sightings().filter(|seen| seen.online);
    for seen in online.take(2 * limits::TYPED_TOOLS) {
        let added = TypedTool::all_of(&seen.with_operations(view.turn.sql)?);
        let added_bytes: usize = added.iter().map(json_bytes).sum();
        if tools.len() + added.len() <= limits::TYPED_TOOLS
            && bytes + added_bytes <= limits::TYPED_TOOL_BYTES
        {
            bytes += added_bytes;
            tools.extend(added);
        }
    }
    Ok(TypedTools { ok: true, tools })
}
