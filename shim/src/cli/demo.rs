//! `leasehold demo`: two agents in two checkouts, on a real server in a scratch folder.

use std::fs;
use std::path::Path;

use leasehold_api::{Outcome, Status, catalogue, text};
use leasehold_relay::simulate::{self, Kind};
use leasehold_relay::{Config, Relay};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::sleep;

use super::output::Output;
use super::relay;
use crate::client::{Client, Control, Name};
use crate::server::{blocking, unavailable};
use crate::settings::{Settings, Transport};
use crate::signals;

struct Agent {
    name: &'static str,
    client: Client,
    output: Output,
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
    let (ada, bo) = (
        Agent::new("ada", &settings, scratch.path(), output)?,
        Agent::new("bo", &settings, scratch.path(), output)?,
    );
    let (running, local) = blocking(move || Ok((local.ensure()?, local))).await?;
    say(
        output,
        &format!(
            "The Worker runs on workerd at {}. Agents ada and bo each have a checkout of one project.",
            running.url()
        ),
    );
    let played = interrupted
        .run_until_cancelled(async {
            story(&ada, &bo, output).await?;
            device_story(&settings, scratch.path(), &ada, &bo, output).await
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
    say(
        output,
        "\nThe scratch server is gone. To use Leasehold, give your editor the MCP command `leasehold mcp`.",
    );
    Ok(0)
}

async fn story(ada: &Agent, bo: &Agent, output: Output) -> Result<(), Outcome> {
    say(
        output,
        "\n1. They collide. A claim is all or nothing, so bo does not get the README either.",
    );
    ada.call(
        "claim",
        json!({"paths": ["src/cart.rs"], "reason": "add discounts"}),
        Status::Ok,
    )
    .await?;
    bo.call(
        "claim",
        json!({"paths": ["README.md", "src"], "reason": "rename Cart"}),
        Status::Conflict,
    )
    .await?;

    say(
        output,
        "\n2. bo waits. ada is told, and releases, and bo is granted at once.",
    );
    let control = Control::default();
    let waiting = json!({"paths": ["README.md", "src"], "reason": "rename Cart", "wait_secs": 30, "ttl_secs": 2});
    bo.announce("claim", &waiting);
    let releasing = async {
        let _ = control.position.subscribe().wait_for(Option::is_some).await;
        ada.call("renew", json!({}), Status::Ok).await?;
        ada.call("release", json!({}), Status::Ok).await
    };
    let granted = async {
        let outcome = bo
            .client
            .call_with(
                "claim",
                waiting.as_object().cloned().unwrap_or_default(),
                &control,
            )
            .await;
        if outcome.status() == Status::Ok {
            Ok(outcome)
        } else {
            Err(outcome)
        }
    };
    let (granted, ()) = tokio::try_join!(granted, releasing)?;
    bo.report("claim", &granted, Status::Ok)?;

    say(
        output,
        "\n3. bo goes silent. Its 2 s lease expires, ada gets the file with a warning, and bo is told.",
    );
    ada.call(
        "claim",
        json!({"paths": ["src/cart.rs"], "reason": "fix rounding", "wait_secs": 30}),
        Status::Ok,
    )
    .await?;
    bo.call("claims_list", json!({"all": true}), Status::Ok)
        .await
}

async fn device_story(
    settings: &Settings,
    scratch: &Path,
    ada: &Agent,
    bo: &Agent,
    output: Output,
) -> Result<(), Outcome> {
    say(
        output,
        "\n4. Hardware works the same way. A relay connects a simulated light, and ada's call leases it.",
    );
    let light = simulate::start(simulate::Options::new(Kind::Light, "lamp"))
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
    let calls = async {
        while ada
            .client
            .call("bmahs_devices", json!({}))
            .await
            .get("count")
            == 0
        {
            sleep(Duration::from_millis(50)).await;
        }
        ada.call(
            "bmahs_call",
            json!({"device": "lamp", "action": "brightness", "args": {"level": 40}}),
            Status::Ok,
        )
        .await?;
        bo.call(
            "bmahs_call",
            json!({"device": "lamp", "action": "off"}),
            Status::Conflict,
        )
        .await?;
        ada.call("bmahs_release", json!({"device": "lamp"}), Status::Ok)
            .await
    };
    let played = tokio::select! {
        played = calls => played,
        refusal = relay::stay_connected(&relay, &server, |_| {}) => Err(refusal),
    };
    relay.shutdown().await;
    played
}

impl Agent {
    fn new(
        name: &'static str,
        settings: &Settings,
        scratch: &Path,
        output: Output,
    ) -> Result<Self, Outcome> {
        let directory = scratch.join(name);
        // The `.git` marks the root, in case the scratch folder lies inside a repository.
        fs::create_dir_all(directory.join(".git")).map_err(unavailable)?;
        // It is empty, so git could not look for changes in it.
        fs::write(
            directory.join(".leasehold.toml"),
            "project = \"demo\"\nstale = \"off\"\n",
        )
        .map_err(unavailable)?;
        Ok(Self {
            name,
            client: Client::connected(
                Settings {
                    directory,
                    ..settings.clone()
                },
                Name::Lasting(name.to_owned()),
            ),
            output,
        })
    }

    async fn call(&self, tool: &str, arguments: Value, expected: Status) -> Result<(), Outcome> {
        self.announce(tool, &arguments);
        self.report(tool, &self.client.call(tool, arguments).await, expected)
    }

    fn announce(&self, tool: &str, arguments: &Value) {
        say(
            self.output,
            &format!("{:>5} > {tool} {arguments}", self.name),
        );
    }

    fn report(&self, tool: &str, outcome: &Outcome, expected: Status) -> Result<(), Outcome> {
        let prose = text::render(catalogue::find(tool).ok().map(|tool| tool.id), outcome)
            .replace('\n', "\n        ");
        self.output.show(
            &json!({"agent": self.name, "tool": tool, "result": outcome}),
            || format!("{:>5} < {prose}", self.name),
        );
        if outcome.status() == expected {
            Ok(())
        } else {
            Err(unavailable(format!(
                "the demo expected {expected:?} from `{tool}`"
            )))
        }
    }
}

/// The narration is left out of JSON output.
fn say(output: Output, line: &str) {
    if !output.json {
        output.show(&(), || line.to_owned());
    }
}
