//! The relay against simulated and misbehaving devices, all on loopback.

mod bad_devices;
mod commands;
mod direct;
mod discovery;
mod fleet;
mod leases;
mod mock;
mod other_driver;
mod restarts;
