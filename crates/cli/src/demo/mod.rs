//! `leasehold demo`: two agents on a real server and in real git, in a scratch folder.

mod agent;
mod devices;
mod editing;
mod leases;

use leasehold_api::{Outcome, Status};
use leasehold_client::server::{blocking, unavailable};
use leasehold_client::settings::{Settings, Transport};
use serde::Serialize;

use self::agent::Agent;
use crate::output::Output;
use crate::{signals, terminal};

/// One line of the JSON output.
#[derive(Serialize)]
struct Step<'a> {
    agent: &'a str,
    tool: &'a str,
    result: &'a Outcome,
}

impl Step<'_> {
    fn show(&self, output: Output, prose: &str) {
        let prose = terminal::prose(prose.trim_end()).replace('\n', "\n        ");
        output.show(self, || format!("{:>5} < {prose}", self.agent));
    }
}

fn scene(output: Output, title: &str) {
    output.say(&format!("\n{}", terminal::paint(terminal::HEADING, title)));
}

pub async fn run(settings: Settings, output: Output) -> Result<i32, Outcome> {
    let interrupted = signals::interrupted();
    let scratch = tempfile::Builder::new()
        .prefix("leasehold-demo-")
        .tempdir()
        .map_err(unavailable)?;
    let local = settings.local.in_folder(&scratch.path().join("server"));
    let settings = Settings {
        home: scratch.path().to_owned(),
        local: local.clone(),
        url: None,
        key: None,
        project: None,
        transport: Transport::Auto,
        ..settings
    };
    let ada = Agent::new("ada", &settings, scratch.path(), output)?;
    let bo = Agent::new("bo", &settings, scratch.path(), output)?;
    let (running, key, local) =
        blocking(move || Ok((local.ensure()?, local.agent_key()?, local))).await?;
    output.say(&format!(
        "The Worker runs on workerd at {}. The agents ada and bo are scripted; all that they are told is real.",
        running.url()
    ));
    let played = interrupted
        .run_until_cancelled(async {
            editing::play(scratch.path(), &running.url(), &key, output).await?;
            leases::play(&ada, &bo, output).await?;
            devices::play(&settings, scratch.path(), &ada, &bo, output).await
        })
        .await;
    tokio::join!(ada.client.close(), bo.client.close());
    blocking(move || local.stop()).await?;
    played.unwrap_or_else(|| {
        Err(Outcome::failure(
            Status::Cancelled,
            "The demo was interrupted.",
        ))
    })?;
    output.say(
        "\nThe scratch server is gone. To use Leasehold, run `leasehold init` in your repository.",
    );
    Ok(0)
}
