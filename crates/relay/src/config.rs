//! The operator's settings, and their checked form.

use std::net::SocketAddr;
use std::path::PathBuf;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use leasehold_api::devices::{limits, tools};

use crate::{Error, Resource};

#[derive(Clone, Debug)]
pub struct Config {
    pub state_file: PathBuf,
    /// The static list, each as `tcp://HOST:PORT`.
    pub devices: Vec<String>,
    /// Look for devices by multicast and mDNS.
    pub discovery: bool,
    /// CIDRs, beyond the private ranges, that announced addresses may be in.
    pub networks: Vec<String>,
    /// Globs over `<id>__<action>`. If there are any, only what they match is offered.
    pub allow: Vec<String>,
    /// Globs over `<id>__<action>`. They win over `allow`.
    pub deny: Vec<String>,
    pub max_lease_secs: u64,
    /// Where to serve the direct path.
    pub listen: Option<SocketAddr>,
    pub resources: Vec<Resource>,
}

impl Config {
    /// Settings with no devices, no discovery and no direct path.
    pub fn new(state_file: impl Into<PathBuf>) -> Self {
        Self {
            state_file: state_file.into(),
            devices: Vec::new(),
            discovery: false,
            networks: Vec::new(),
            allow: Vec::new(),
            deny: Vec::new(),
            max_lease_secs: limits::MAX_LEASE_SECS_DEFAULT,
            listen: None,
            resources: Vec::new(),
        }
    }

    pub fn rules(&self) -> Result<Rules, Error> {
        let least = limits::TTL_SECS_MIN;
        let most = limits::MAX_LEASE_SECS;
        if !(least..=most).contains(&self.max_lease_secs) {
            return Err(Error::Config(format!(
                "the longest lease must be from {least} to {most} seconds, not {}",
                self.max_lease_secs
            )));
        }
        Ok(Rules {
            // Only `deny` ignores case, so that a pattern in the wrong case never offers more.
            allow: globs(&self.allow, false)?,
            deny: globs(&self.deny, true)?,
            max_lease_secs: self.max_lease_secs,
        })
    }
}

fn globs(patterns: &[String], any_case: bool) -> Result<GlobSet, Error> {
    let problem =
        |error: globset::Error| Error::Config(format!("bad allow or deny pattern: {error}"));
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        set.add(
            GlobBuilder::new(pattern.trim())
                .case_insensitive(any_case)
                .build()
                .map_err(problem)?,
        );
    }
    set.build().map_err(problem)
}

/// The operator's limits, which hold for the devices of every driver.
pub struct Rules {
    allow: GlobSet,
    deny: GlobSet,
    pub max_lease_secs: u64,
}

impl Rules {
    pub fn allows(&self, device: &str, action: &str) -> bool {
        if self.allow.is_empty() && self.deny.is_empty() {
            return true;
        }
        let names = [format!("{device}__{action}"), tools::name(device, action)];
        let matches = |set: &GlobSet| names.iter().any(|name| set.is_match(name));
        (self.allow.is_empty() || matches(&self.allow)) && !matches(&self.deny)
    }
}
