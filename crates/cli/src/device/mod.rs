//! `leasehold device`: one device from a shell, and simulated ones.

mod simulation;

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Subcommand;
use leasehold_api::devices::{
    BmahsCall, BmahsDescribe, BmahsDevices, BmahsOccupy, BmahsRefresh, BmahsRelease,
    BmahsScreenshot, CallArgs, DescribeArgs, DeviceBreak, DeviceBreakArgs, DeviceClear,
    DeviceClearArgs, DevicePage, DevicesArgs, OccupyArgs, ReleaseDeviceArgs, ScreenshotArgs,
    results,
};
use leasehold_api::{Empty, Invalid, Outcome, Tool};
use leasehold_client::server::unavailable;
use leasehold_client::settings::Settings;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::simulation::Simulation;
use crate::arguments::integer;
use crate::call::{ToolCall, read_json};
use crate::output::Output;

#[derive(Subcommand)]
pub enum Command {
    /// Run an action, taking a lease if the device needs one
    Call {
        /// Its id or exact name
        device: String,
        /// As `describe` lists it
        action: String,
        /// Its arguments as a JSON object
        #[arg(value_name = "JSON", default_value = "{}")]
        args: String,
        /// Queue this long if it is busy
        #[arg(long, value_name = "TIME", value_parser = crate::duration::seconds)]
        wait: Option<u64>,
    },
    /// Ask a device for its actions
    Describe {
        /// Its id or exact name
        device: String,
    },
    /// Lease devices, all or nothing
    Occupy {
        /// Ids or exact names
        #[arg(required_unless_present = "kind")]
        devices: Vec<String>,
        /// Any free device of this type
        #[arg(long = "type", value_name = "TYPE")]
        kind: Option<String>,
        /// Lease length [default: 120]
        #[arg(long, value_name = "TIME", value_parser = crate::duration::seconds)]
        ttl: Option<u64>,
        /// Queue this long if one is busy
        #[arg(long, value_name = "TIME", value_parser = crate::duration::seconds)]
        wait: Option<u64>,
    },
    /// Free a device; with no name, all of yours
    Release {
        /// Its id or exact name
        device: Option<String>,
    },
    /// End anyone's lease and cut its connections, with the admin key
    Break {
        /// Its id or exact name
        device: String,
        /// Shown to the holder
        #[arg(long, short = 'm')]
        reason: String,
    },
    /// Offer a quarantined resource again as it is, with the admin key
    Clear {
        /// Its id or exact name
        device: String,
    },
    /// Save a device's screen as a JPEG
    Screenshot {
        /// Its id or exact name
        device: String,
        /// The file to write
        file: PathBuf,
    },
    /// Run simulated devices, and print their addresses
    Simulate(Simulation),
}

/// What a screenshot's result has in place of the image.
#[derive(Serialize)]
struct Saved {
    saved_to: String,
}

/// The rows of a [`DevicePage`] as they came, so that the fields of a newer server pass through.
#[derive(Default, Serialize, Deserialize)]
struct Rows {
    count: usize,
    total: usize,
    devices: Vec<Value>,
}

pub async fn run(settings: Settings, command: Command, output: Output) -> Result<i32, Outcome> {
    let mut image_file = None;
    let call = match command {
        Command::Simulate(simulation) => return simulation::run(simulation, output).await,
        Command::Call {
            device,
            action,
            args,
            wait,
        } => ToolCall::of::<BmahsCall>(&CallArgs {
            device,
            action,
            args: Some(read_json(&args)?),
            wait_secs: wait.map(integer),
        }),
        Command::Describe { device } => ToolCall::of::<BmahsDescribe>(&DescribeArgs {
            device: Some(device),
        }),
        Command::Occupy {
            devices,
            kind,
            ttl,
            wait,
        } => ToolCall::of::<BmahsOccupy>(&OccupyArgs {
            device: None,
            devices: Some(devices),
            kind,
            ttl: ttl.map(integer),
            fence: None,
            wait_secs: wait.map(integer),
        }),
        Command::Release { device } => ToolCall::of::<BmahsRelease>(&ReleaseDeviceArgs { device }),
        Command::Break { device, reason } => ToolCall::of::<DeviceBreak>(&DeviceBreakArgs {
            device,
            reason,
            fence: None,
        }),
        Command::Clear { device } => ToolCall::of::<DeviceClear>(&DeviceClearArgs { device }),
        Command::Screenshot { device, file } => {
            image_file = Some(file);
            ToolCall::of::<BmahsScreenshot>(&ScreenshotArgs {
                device,
                ..ScreenshotArgs::default()
            })
        }
    };
    let tool = call.tool.clone();
    let mut outcome = call.send_once(settings).await?;
    // An image is never printed.
    let image = outcome.take::<String>(results::IMAGE);
    if let (Some(file), Some(image)) = (image_file, image) {
        outcome = outcome.replace(&save(&image, &file)?);
    }
    output.result(&tool, &outcome)
}

fn save(base64: &str, file: &Path) -> Result<Saved, Outcome> {
    let saved_to = file.display().to_string();
    let bytes = BASE64_STANDARD.decode(base64).map_err(unavailable)?;
    std::fs::write(file, bytes)
        .map_err(|error| Invalid::new("FILE", format!("{saved_to} cannot be written ({error})")))?;
    Ok(Saved { saved_to })
}

/// `leasehold devices`: every page of the list, as one result.
pub async fn list(
    settings: Settings,
    kind: Option<String>,
    refresh: bool,
    output: Output,
) -> Result<i32, Outcome> {
    if refresh {
        let call = ToolCall::of::<BmahsRefresh>(&Empty {});
        call.send_once(settings.clone()).await?;
    }
    let mut all = Rows::default();
    let mut args = DevicesArgs {
        kind,
        ..DevicesArgs::default()
    };
    let last_page = loop {
        let call = ToolCall::of::<BmahsDevices>(&args);
        let page = call.send_once(settings.clone()).await?;
        all.devices.extend(page.reply::<Rows>()?.devices);
        args.after = page.reply::<DevicePage>()?.next_after;
        if args.after.is_none() {
            break page;
        }
    };
    all.count = all.devices.len();
    all.total = all.count;
    output.result(BmahsDevices::NAME, &last_page.replace(&all))
}
