//! Keeps the projects of all the objects in an isolate within its memory.
//!
//! An evicted object's Rust side lives on until JavaScript collects it, so nothing can be left
//! to `Drop`. An unloaded project reloads from SQL on its next call.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use crate::Project;

/// The isolate has 128 MB, which it shares with JavaScript's heap. This holds three projects of
/// 100,000 leases, and leaves room below 80 MB for the call under way.
const BYTES_MAX: usize = 66 * 1024 * 1024;

/// Clones share one budget.
#[derive(Clone, Debug)]
pub struct Budget(Rc<RefCell<Ledger>>);

#[derive(Debug, Default)]
struct Ledger {
    bytes_max: usize,
    bytes: usize,
    /// Ordered by the number of their last use, so the project that is idle longest comes first.
    loaded: BTreeMap<u64, Entry>,
    /// The number of each object's last use.
    last_uses: BTreeMap<Rc<str>, u64>,
    uses: u64,
}

#[derive(Debug)]
struct Entry {
    object: Rc<str>,
    project: Weak<RefCell<Project>>,
    weight: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(BYTES_MAX)
    }
}

impl Budget {
    pub fn new(bytes_max: usize) -> Self {
        Self(Rc::new(RefCell::new(Ledger {
            bytes_max,
            ..Ledger::default()
        })))
    }

    /// The estimated size of all loaded projects.
    pub fn bytes(&self) -> usize {
        self.0.borrow().bytes
    }

    /// Frees what an object held before it hibernated. Wasm memory never shrinks, so this must
    /// come before the object loads again.
    pub(super) fn unload(&self, object: &str) {
        self.0.borrow_mut().unload(object);
    }

    /// Unloads other objects' idle projects until `weight` more fits. An object that loads calls
    /// it as it grows, so that it takes over their memory and does not add to it.
    pub(super) fn make_room(&self, object: &str, weight: usize) {
        let mut ledger = self.0.borrow_mut();
        ledger.remove(object);
        while ledger.bytes + weight > ledger.bytes_max
            && let Some(idle) = ledger.loaded.values().next()
        {
            let idle = Rc::clone(&idle.object);
            ledger.unload(&idle);
        }
    }

    /// Notes that `project` was just used, and unloads idle ones until all fit.
    pub(super) fn charge(&self, object: &Rc<str>, project: &Rc<RefCell<Project>>) {
        let weight = project.borrow().weight();
        self.make_room(object, weight);
        self.0.borrow_mut().add(Entry {
            object: Rc::clone(object),
            project: Rc::downgrade(project),
            weight,
        });
    }
}

impl Ledger {
    fn add(&mut self, entry: Entry) {
        self.uses += 1;
        self.bytes += entry.weight;
        self.last_uses.insert(Rc::clone(&entry.object), self.uses);
        self.loaded.insert(self.uses, entry);
    }

    fn remove(&mut self, object: &str) -> Option<Entry> {
        let last_use = self.last_uses.remove(object)?;
        let entry = self.loaded.remove(&last_use)?;
        self.bytes = self.bytes.saturating_sub(entry.weight);
        Some(entry)
    }

    fn unload(&mut self, object: &str) {
        if let Some(entry) = self.remove(object)
            && let Some(project) = entry.project.upgrade()
        {
            project.borrow_mut().unload();
        }
    }
}
