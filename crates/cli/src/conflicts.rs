//! `leasehold conflicts`: where this checkout, the other branches and the base branch conflict.

use clap::Args;
use leasehold_api::conflicts::{ConflictsList, ConflictsListArgs};
use leasehold_api::paths::Root;
use leasehold_api::{Outcome, Status, Tool};
use leasehold_client::Client;
use leasehold_client::settings::Settings;
use leasehold_protect::conflicts::live::{self, Listing};
use leasehold_protect::tracker;

use crate::output::{Output, exit_code};
use crate::{call, signals, terminal};

#[derive(Args)]
pub struct Options {
    /// Show the other side's lines
    #[arg(long)]
    diff: bool,
    /// The branch that the work will be merged into [default: origin's default branch, else main]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
}

pub async fn run(settings: Settings, options: Options, output: Output) -> Result<i32, Outcome> {
    let args = ConflictsListArgs {
        diff: Some(options.diff),
        base: options.base,
    };
    let args = ConflictsList::check(args, Root(None))?;
    let name = call::own_name(&settings)?;
    let control = call::control(signals::interrupted());
    let client = Client::brief(settings.for_one_call(), name, tracker());
    let checkout = client.checkouts.select(None)?;
    terminal::begin_progress("Comparing branches");
    let Some(outcome) = live::list(&client, &checkout, &control, client.name(), &args).await else {
        let message = "This is no git checkout. Run it in one, or see the dashboard.";
        return Err(Outcome::failure(Status::Invalid, message));
    };
    let listing: Listing = outcome.reply()?;
    output.show(&outcome, || listing.text());
    Ok(match listing.list.conflicts.is_empty() {
        true => 0,
        false => exit_code(Status::Conflict),
    })
}
