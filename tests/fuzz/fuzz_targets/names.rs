//! Text as a claim id, a project's name, an agent's name, a time and a list of tool sets.

#![no_main]

use leasehold_api::catalogue::ToolSets;
use leasehold_api::{limits, names, time};

/// The last moment with a year of four digits.
const YEAR_9999_ENDS: u64 = 253_402_300_799_999;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(Some(id)) = names::parse_claim_id(text) {
        assert_eq!(
            names::claim_id(id).replace('-', ""),
            text.trim().replace('-', "").to_lowercase()
        );
    }
    if let Some(bytes) = text.as_bytes().first_chunk() {
        let id = u64::from_le_bytes(*bytes);
        assert_eq!(names::parse_claim_id(&names::claim_id(id)), Ok(Some(id)));
    }
    // The shim and the Worker each apply these, and must arrive at one name.
    if let Ok(project) = names::project(text) {
        assert!(project.len() <= limits::PROJECT_BYTES && !project.contains(char::is_control));
        assert_eq!(names::project(&project).as_ref(), Ok(&project));
        assert_eq!(names::project(&text.to_ascii_uppercase()), Ok(project));
    }
    if let Ok(agent) = names::agent("agent", text) {
        assert_eq!(names::agent("agent", agent), Ok(agent));
    }
    if let Some(at) = time::parse(text.trim()).filter(|at| *at <= YEAR_9999_ENDS) {
        assert_eq!(time::parse(&time::format(at)), Some(at));
    }
    if let Ok(sets) = text.trim().parse::<ToolSets>() {
        assert!(sets.tools().next().is_some());
    }
});
