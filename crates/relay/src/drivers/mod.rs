//! The relay's drivers. A new one is a module here and an entry in [`Drivers`].

pub mod bmahs;

use std::sync::Arc;

use crate::driver::Driver;
use crate::{Config, Error};
use bmahs::Bmahs;

pub struct Drivers {
    pub bmahs: Arc<Bmahs>,
}

impl Drivers {
    /// Checks each driver's settings. Nothing is started.
    pub fn new(config: &Config) -> Result<Self, Error> {
        Ok(Self {
            bmahs: Arc::new(Bmahs::new(config)?),
        })
    }

    /// BMAHS must stay last, because it restores every stored device that is offered to it.
    pub fn all(&self) -> Vec<Arc<dyn Driver>> {
        vec![self.bmahs.clone()]
    }
}
