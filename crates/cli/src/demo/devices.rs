//! The demo's scene on hardware.

use std::path::Path;
use std::time::Duration;

use leasehold_api::devices::{
    BmahsCall, BmahsDevices, BmahsRelease, CallArgs, DevicePage, DevicesArgs, ReleaseDeviceArgs,
};
use leasehold_api::{Object, Outcome, Status};
use leasehold_client::server::unavailable;
use leasehold_client::settings::Settings;
use leasehold_relay::simulate::{self, Kind};
use leasehold_relay::{Config, Relay};
use tokio::time::sleep;

use super::agent::Agent;
use super::scene;
use crate::output::Output;
use crate::relay;

const LAMP: &str = "lamp";

pub async fn play(
    settings: &Settings,
    scratch: &Path,
    ada: &Agent,
    bo: &Agent,
    output: Output,
) -> Result<(), Outcome> {
    scene(
        output,
        "7. Hardware works the same way. A relay connects a simulated light, and ada's call \
         leases it.",
    );
    let light = simulate::start(simulate::Options::new(Kind::Light, LAMP))
        .await
        .map_err(unavailable)?;
    let config = Config {
        devices: vec![light.url()],
        ..Config::new(scratch.join("relay.json"))
    };
    let relay = Relay::start(config).await.map_err(unavailable)?;
    let server = relay::server_for(&Settings {
        directory: scratch.join(ada.name),
        ..settings.clone()
    })?;
    let played = tokio::select! {
        played = share_lamp(ada, bo) => played,
        refusal = relay::stay_connected(&relay, &server, |_| {}) => Err(refusal),
    };
    relay.shutdown().await;
    played
}

async fn share_lamp(ada: &Agent, bo: &Agent) -> Result<(), Outcome> {
    // The lamp is listed once the relay has connected.
    let any = DevicesArgs::default();
    loop {
        let page: DevicePage = ada.client.call::<BmahsDevices>(&any).await.reply()?;
        if page.count > 0 {
            break;
        }
        sleep(Duration::from_millis(50)).await;
    }
    let action = |action: &str, args| CallArgs {
        device: LAMP.to_owned(),
        action: action.to_owned(),
        args,
        wait_secs: None,
    };
    let level = Object::from_iter([("level".to_owned(), 40.into())]);
    ada.call::<BmahsCall>(&action("brightness", Some(level)), Status::Ok)
        .await?;
    bo.call::<BmahsCall>(&action("off", None), Status::Conflict)
        .await?;
    let lamp = ReleaseDeviceArgs {
        device: Some(LAMP.to_owned()),
    };
    ada.call::<BmahsRelease>(&lamp, Status::Ok).await
}
