//! Renews a command's leases while it runs. No hook runs meanwhile, so this is a process of its own.
//!
//! It never releases. If it cannot see the command, the leases simply run out.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use leasehold_api::limits::TTL_SECS_DEFAULT;
use leasehold_client::settings::Settings;
use leasehold_client::{Client, processes};

use super::holds::Hold;
use crate::tracker;

/// How soon it exits after the hook has ended the hold.
const LOOK_EVERY: Duration = Duration::from_millis(500);
const RENEW_EVERY: Duration = Duration::from_secs(5);
const RENEW_EVERY_MAX: Duration = Duration::from_secs(TTL_SECS_DEFAULT / 5);

pub(super) fn start(hold: &Hold) {
    let Ok(program) = std::env::current_exe() else {
        return;
    };
    let mut keeper = Command::new(program);
    keeper.arg("keep").arg(&hold.file);
    keeper
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    leasehold_runtime::detach(&mut keeper);
    let _ = keeper.spawn();
}

/// `leasehold keep`. `file` is the note of a hold.
pub async fn keep(settings: Settings, file: &Path) {
    let (mut seen_at, mut looked_at) = (Instant::now(), Instant::now());
    let mut pause = RENEW_EVERY;
    while seen_at.elapsed().as_secs() < TTL_SECS_DEFAULT && file.exists() {
        tokio::time::sleep(LOOK_EVERY).await;
        if looked_at.elapsed() < pause {
            continue;
        }
        looked_at = Instant::now();
        pause = (pause * 2).min(RENEW_EVERY_MAX);
        let Some(hold) = Hold::read(file) else { return };
        if hold.editor.is_some_and(|editor| !editor.is_running()) {
            return;
        }
        if processes::any_shows(hold.editor, &hold.signs) {
            seen_at = Instant::now();
            renew(&settings, &hold).await;
        }
    }
}

async fn renew(settings: &Settings, hold: &Hold) {
    for held in &hold.held {
        let settings = Settings {
            directory: held.root.clone(),
            ..settings.clone().for_one_call()
        };
        let name = hold.speaker.name(&settings.home);
        let client = Client::brief(settings, name, tracker());
        client.renew_unattended(held.scope).await;
    }
}
