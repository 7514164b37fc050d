//! `leasehold next`.

use clap::Args;
use leasehold_api::catalogue::CommonArgs;
use leasehold_api::numbers::{Numbered, SequenceArgs, SequenceNext};
use leasehold_api::{Outcome, text};
use leasehold_client::settings::Settings;

use crate::arguments::integer;
use crate::call::{ToolCall, without_inbox};
use crate::output::Output;

#[derive(Args)]
pub struct Options {
    /// The counter, such as `migrations`
    name: String,
    /// One above the highest number that your files use
    #[arg(long, value_name = "N")]
    at_least: Option<u64>,
    /// Get the same number when this is repeated within 10 minutes
    #[arg(long, value_name = "KEY")]
    request_id: Option<String>,
}

/// Prints the number alone, so that a script can take it.
pub async fn next(settings: Settings, options: Options, output: Output) -> Result<i32, Outcome> {
    let call = ToolCall::of::<SequenceNext>(&SequenceArgs {
        name: options.name,
        at_least: options.at_least.map(integer),
    });
    let call = call.and(&CommonArgs {
        request_id: options.request_id,
        ..without_inbox()
    });
    let outcome = call.send_once(settings).await?;
    let Numbered { number, .. } = outcome.reply()?;
    output.show(&outcome, || number.to_string());
    for line in text::details(&outcome).iter().filter(|_| !output.json) {
        eprintln!("{line}");
    }
    Ok(0)
}
