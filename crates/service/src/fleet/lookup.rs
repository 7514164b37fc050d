//! Finds the device that a caller means.

use leasehold_api::devices::arguments::{CANDIDATES_MAX, nearest};
use leasehold_api::devices::{Device, Failure, code};
use leasehold_api::text::quoted;
use leasehold_core::fold;

use super::directory::Directory;

/// The id of the one device with this id or name. Anything less certain fails with candidates.
pub(super) fn device_id(directory: &Directory, typed: &str) -> Result<String, Failure> {
    if let Some(seen) = directory.sighting(typed, None) {
        return Ok(seen.device.id.clone());
    }
    let refuse = |problem: &str, candidates| Failure {
        candidates,
        ..Failure::new(code::BAD_ARG, format!("{} {problem}", quoted(typed)))
    };
    let sightings = directory
        .ids()
        .filter_map(|id| directory.sighting(id, None));
    let devices: Vec<&Device> = sightings.map(|seen| seen.device).collect();
    if devices.is_empty() {
        let problem =
            "is no device, and no relay has reported any; start `leasehold relay` near them";
        return Err(refuse(problem, Vec::new()));
    }
    let folded = fold(typed);
    let mut named: Vec<String> = devices
        .iter()
        .filter(|device| !folded.is_empty() && fold(device.name.trim()) == folded)
        .take(CANDIDATES_MAX)
        .map(|device| device.id.clone())
        .collect();
    if named.len() > 1 {
        let problem = "names several devices; choose an id from `candidates`";
        return Err(refuse(problem, named));
    }
    named.pop().ok_or_else(|| {
        let problem =
            "is no device's id or name; choose an id from `candidates` or `bmahs_devices`";
        refuse(problem, ids_like(typed, &devices))
    })
}

/// The ids of the devices whose id or name is most like `typed`, best first.
fn ids_like(typed: &str, devices: &[&Device]) -> Vec<String> {
    let texts = devices
        .iter()
        .flat_map(|device| [device.id.as_str(), device.name.as_str()]);
    let mut ids = Vec::new();
    for text in nearest(typed, texts) {
        for device in devices {
            let is_meant = device.id == text || device.name == text;
            if is_meant && ids.len() < CANDIDATES_MAX && !ids.contains(&device.id) {
                ids.push(device.id.clone());
            }
        }
    }
    ids
}
