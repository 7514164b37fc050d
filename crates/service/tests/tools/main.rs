//! What callers see of each tool, on a virtual clock. Expected values are model-labelled.

mod backups;
mod board;
mod bounded;
mod branches;
mod claims;
mod connections;
mod damage;
mod fleet;
mod fleet_jobs;
mod fleet_resources;
mod fleet_swarm;
mod handover;
mod harness;
mod journal;
mod listings;
mod losses;
mod pools;
mod protection;
mod retries;
mod storage;
mod waiting;
