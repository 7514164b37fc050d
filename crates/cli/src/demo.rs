//! `leasehold demo`: two agents in two checkouts, on a real server in a scratch folder.

use std::fs;
use std::path::Path;
use std::time::Duration;

use leasehold_api::devices::{
    BmahsCall, BmahsDevices, BmahsRelease, CallArgs, DevicePage, DevicesArgs, ReleaseDeviceArgs,
};
use leasehold_api::leases::{
    Claim, ClaimArgs, ClaimsList, ClaimsListArgs, Release, ReleaseArgs, Renew,
};
use leasehold_api::{Empty, Object, Outcome, Status, Tool, catalogue, text};
use leasehold_client::server::{blocking, unavailable};
use leasehold_client::settings::{Settings, Transport};
use leasehold_client::{AgentName, Client, Control};
use leasehold_protect::tracker;
use leasehold_relay::simulate::{self, Kind};
use leasehold_relay::{Config, Relay};
use serde::Serialize;
use serde_json::Value;
use tokio::time::sleep;

use crate::call::ToolCall;
use crate::output::Output;
use crate::{relay, signals};

const LAMP: &str = "lamp";

/// One line of the JSON output.
#[derive(Serialize)]
struct Step<'a> {
    agent: &'a str,
    tool: &'a str,
    result: &'a Outcome,
}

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
    let ada = Agent::new("ada", &settings, scratch.path(), output)?;
    let bo = Agent::new("bo", &settings, scratch.path(), output)?;
    let (running, local) = blocking(move || Ok((local.ensure()?, local))).await?;
    output.say(&format!(
        "The Worker runs on workerd at {}. Agents ada and bo each have a checkout of one \
             project.",
        running.url()
    ));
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
    output.say(
        "\nThe scratch server is gone. To use Leasehold, give your editor the MCP command \
         `leasehold mcp`.",
    );
    Ok(0)
}

async fn story(ada: &Agent, bo: &Agent, output: Output) -> Result<(), Outcome> {
    output
        .say("\n1. They collide. A claim is all or nothing, so bo does not get the README either.");
    ada.call::<Claim>(&claim(&["src/cart.rs"], "add discounts"), Status::Ok)
        .await?;
    let rename = claim(&["README.md", "src"], "rename Cart");
    bo.call::<Claim>(&rename, Status::Conflict).await?;

    output.say("\n2. bo waits. ada is told, and releases, and bo is granted at once.");
    let control = Control::default();
    let briefly = ClaimArgs {
        ttl_secs: Some(2),
        ..ClaimArgs::default()
    };
    let call = ToolCall::of::<Claim>(&waiting(rename)).and(&briefly);
    bo.announce(&call);
    let releasing = async {
        let _ = control.position.subscribe().wait_for(Option::is_some).await;
        ada.call::<Renew>(&Empty {}, Status::Ok).await?;
        ada.call::<Release>(&ReleaseArgs::default(), Status::Ok)
            .await
    };
    let granted = async {
        let outcome = call.send(&bo.client, &control).await;
        if outcome.is_ok() {
            Ok(outcome)
        } else {
            Err(outcome)
        }
    };
    let (granted, ()) = tokio::try_join!(granted, releasing)?;
    bo.report(Claim::NAME, &granted, Status::Ok)?;

    output.say(
        "\n3. bo goes silent. Its 2 s lease expires, ada gets the file with a warning, and bo is \
         told.",
    );
    let fix = waiting(claim(&["src/cart.rs"], "fix rounding"));
    ada.call::<Claim>(&fix, Status::Ok).await?;
    let all = ClaimsListArgs {
        all: Some(true),
        ..ClaimsListArgs::default()
    };
    bo.call::<ClaimsList>(&all, Status::Ok).await
}

fn claim(paths: &[&str], reason: &str) -> ClaimArgs {
    ClaimArgs {
        paths: Some(paths.iter().map(ToString::to_string).collect()),
        reason: Some(reason.to_owned()),
        ..ClaimArgs::default()
    }
}

fn waiting(claim: ClaimArgs) -> ClaimArgs {
    ClaimArgs {
        wait_secs: Some(30),
        ..claim
    }
}

async fn device_story(
    settings: &Settings,
    scratch: &Path,
    ada: &Agent,
    bo: &Agent,
    output: Output,
) -> Result<(), Outcome> {
    output.say(
        "\n4. Hardware works the same way. A relay connects a simulated light, and ada's call \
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
                AgentName::Lasting(name.to_owned()),
                tracker(),
            ),
            output,
        })
    }

    async fn call<T: Tool>(&self, args: &T::Args, expected: Status) -> Result<(), Outcome> {
        self.announce(&ToolCall::of::<T>(args));
        self.report(T::NAME, &self.client.call::<T>(args).await, expected)
    }

    fn announce(&self, call: &ToolCall) {
        let arguments = Value::Object(call.arguments.clone());
        let line = format!("{:>5} > {} {arguments}", self.name, call.tool);
        self.output.say(&line);
    }

    fn report(&self, tool: &str, outcome: &Outcome, expected: Status) -> Result<(), Outcome> {
        let prose = text::render(catalogue::find(tool).ok(), outcome).replace('\n', "\n        ");
        self.output.show(
            &Step {
                agent: self.name,
                tool,
                result: outcome,
            },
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
