//! The driver for what the relay's own file lists: a TCP service, or a command's input and output.

mod file;
mod group;
mod mcp;
mod resource;
mod session;
mod upkeep;

use std::sync::Arc;

pub use file::{Resource, read};
use resource::ResourceDevice;

use crate::driver::{BoxFuture, DeviceDriver, Driver, Hub, LeaseSlot, Saved};

pub struct Resources(pub Vec<Resource>);

impl Driver for Resources {
    fn restore(
        self: Arc<Self>,
        slot: &Arc<LeaseSlot>,
        saved: &Saved,
    ) -> Option<Arc<dyn DeviceDriver>> {
        let resource = self.0.iter().find(|resource| resource.id == slot.id())?;
        Some(ResourceDevice::new(resource, slot, saved.needs_reset))
    }

    fn start(self: Arc<Self>, hub: &Arc<Hub>) -> BoxFuture<'static, ()> {
        for resource in &self.0 {
            // The hub has those already that were restored.
            let _ = hub.add_device(&resource.id, |slot| {
                ResourceDevice::new(resource, slot, false)
            });
        }
        Box::pin(async {})
    }
}
