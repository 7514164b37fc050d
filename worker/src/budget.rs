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
    /// By turn, so the least recently used comes first.
    loaded: BTreeMap<u64, Entry>,
    turns: BTreeMap<Rc<str>, u64>,
    bytes: usize,
    last_turn: u64,
}

struct Entry {
    object: Rc<str>,
    project: Weak<RefCell<Project>>,
    weight: usize,
}

impl Budget {
    fn take(&mut self, object: &str) -> Option<Entry> {
        let entry = self.loaded.remove(&self.turns.remove(object)?)?;
        self.bytes = self.bytes.saturating_sub(entry.weight);
        Some(entry)
    }

    fn unload(&mut self, object: &str) {
        if let Some(project) = self.take(object).and_then(|entry| entry.project.upgrade()) {
            project.borrow_mut().unload();
        }
    }
}

/// Frees what an object held before it hibernated. Wasm memory never shrinks, so this must come
/// before the object loads again.
pub fn forget(object: &str) {
    BUDGET.with_borrow_mut(|budget| budget.unload(object));
}

/// Notes that `project` was just used, and unloads idle ones until all fit.
pub fn charge(object: &Rc<str>, project: &Rc<RefCell<Project>>) {
    let weight = project.borrow().weight();
    BUDGET.with_borrow_mut(|budget| {
        budget.take(object);
        while budget.bytes + weight > BYTES_MAX
            && let Some(idle) = budget
                .loaded
                .values()
                .next()
                .map(|entry| entry.object.clone())
        {
            budget.unload(&idle);
        }
        budget.last_turn += 1;
        budget.bytes += weight;
        budget.turns.insert(object.clone(), budget.last_turn);
        budget.loaded.insert(
            budget.last_turn,
            Entry {
                object: object.clone(),
                project: Rc::downgrade(project),
                weight,
            },
        );
    });
}
