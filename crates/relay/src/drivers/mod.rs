//! The relay's drivers. A new one is a module here and an entry in [`Drivers`].

pub mod bmahs;
pub mod resources;

use std::sync::Arc;

use crate::driver::Driver;
use crate::{Config, Error};
use bmahs::Bmahs;
use resources::Resources;

pub struct Drivers {
    pub resources: Arc<Resources>,
    pub bmahs: Arc<Bmahs>,
}

impl Drivers {
    /// Checks each driver's settings. Nothing is started.
    pub fn new(config: &Config) -> Result<Self, Error> {
        Ok(Self {
            resources: Arc::new(Resources(config.resources.clone())),
            bmahs: Arc::new(Bmahs::new(config)?),
        })
    }

    /// BMAHS must stay last, because it restores every stored device that is offered to it.
    pub fn all(&self) -> Vec<Arc<dyn Driver>> {
        vec![self.resources.clone(), self.bmahs.clone()]
    }
}
