//! `leasehold stale`: lists the changes that this copy lacks, or dismisses them.

use leasehold_api::protection::{Dismissed, Request};
use leasehold_api::text::{self, quoted};
use leasehold_api::{Invalid, Outcome};
use leasehold_client::Client;
use leasehold_client::settings::Settings;
use leasehold_core::Resource;
use leasehold_protect::{copies, editors, tracker};
use serde::Deserialize;

use crate::output::Output;

/// What [`copies::list_stale`] gives beside the rows.
#[derive(Deserialize)]
struct Listed {
    count: usize,
}

pub async fn run(
    settings: Settings,
    paths: &[String],
    dismiss: bool,
    output: Output,
) -> Result<i32, Outcome> {
    let client = Client::brief(settings, String::new(), tracker());
    let resources = resolve(&client, paths)?;
    if dismiss {
        let paths = resources.iter().map(Resource::to_typed).collect();
        let outcome = client.protect(Request::Dismiss { paths }).await;
        let Dismissed { count, truncated } = outcome.reply()?;
        output.show(&outcome, || {
            if truncated {
                format!("Dismissed {count}. There are more: run it again.")
            } else {
                format!("Dismissed {count}, for every checkout.")
            }
        });
    } else {
        let speaker = editors::speaker_of_environment();
        let outcome = copies::list_stale(&client, speaker.as_ref(), &resources).await?;
        let Listed { count } = outcome.reply()?;
        output.show(&outcome, || match count {
            0 => "This copy has every change that others have reported.".to_owned(),
            _ => text::details(&outcome).join("\n"),
        });
    }
    Ok(0)
}

/// How many changes this copy lacks.
pub async fn count(client: &Client) -> Result<usize, Outcome> {
    let outcome = copies::list_stale(client, None, &resolve(client, &[])?).await?;
    outcome.reply().map(|Listed { count }| count)
}

/// The paths from the checkout's root. No paths stand for the whole project.
fn resolve(client: &Client, paths: &[String]) -> Result<Vec<Resource>, Outcome> {
    let checkout = client.checkouts.select(None)?;
    let read = |typed: &str, path: &str| {
        Resource::path(path)
            .map_err(|error| Invalid::new("PATH", format!("{} {error}", quoted(typed))))
    };
    if paths.is_empty() {
        return Ok(vec![read(".", ".")?]);
    }
    let mut resources = Vec::new();
    for typed in paths {
        let resolved = client.checkouts.resolve(&checkout, typed);
        resources.push(read(typed, resolved.as_deref().unwrap_or(typed))?);
    }
    Ok(resources)
}
