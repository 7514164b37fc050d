//! Keeps the engines of all the objects in an isolate within its memory.
//!
//! An evicted object's Rust side lives on until JavaScript collects it, so nothing can be left
//! to `Drop`. An unloaded project reloads from SQL on its next call.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use leasehold_service::Project;

/// The isolate has 128 MB, for JavaScript's heap too.
const BYTES_MAX: usize = 48 * 1024 * 1024;

thread_local! {
    static BUDGET: RefCell<Budget> = RefCell::default();
}

#[derive(Default)]
struct Budget {
    /// Each project with its weight, least recently used first.
    loaded: BTreeMap<u64, (Weak<RefCell<Project>>, usize)>,
    bytes: usize,
    last_turn: u64,
}

/// Notes that `project` was just used, and unloads idle ones until all fit. `turn` is what the
/// last call for this project returned, or 0.
pub fn charge(project: &Rc<RefCell<Project>>, turn: u64) -> u64 {
    let weight = project.borrow().weight();
    BUDGET.with_borrow_mut(|budget| {
        budget.bytes = budget.bytes.saturating_sub(budget.loaded.remove(&turn).map_or(0, |(_, weight)| weight));
        while budget.bytes + weight > BYTES_MAX
            && let Some((_, (idle, freed))) = budget.loaded.pop_first()
        {
            budget.bytes = budget.bytes.saturating_sub(freed);
            if let Some(idle) = idle.upgrade() {
                idle.borrow_mut().unload();
            }
        }
        budget.last_turn += 1;
        budget.bytes += weight;
        budget.loaded.insert(budget.last_turn, (Rc::downgrade(project), weight));
        budget.last_turn
    })
}
