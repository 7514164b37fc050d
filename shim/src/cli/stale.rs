//! `leasehold stale`: lists the changes that this copy lacks, or dismisses them.

use leasehold_api::outcome::quoted;
use leasehold_api::protection::Request;
use leasehold_api::{Invalid, Outcome, Status, text};
use leasehold_core::Resource;

use super::output::Output;
use crate::client::Client;
use crate::settings::Settings;

pub async fn run(
    settings: Settings,
    paths: &[String],
    dismiss: bool,
    output: Output,
) -> Result<i32, Outcome> {
    let client = Client::brief(settings, String::new());
    let checkout = client.checkouts.select(None)?;
    let read = |typed: &str, path: &str| {
        Resource::path(path)
            .map_err(|error| Invalid::new("PATH", format!("{} {error}", quoted(typed))))
    };
    let resolved = paths.iter().map(|typed| {
        read(
            typed,
            client
                .checkouts
                .resolve(&checkout, typed)
                .as_deref()
                .unwrap_or(typed),
        )
    });
    let resources: Vec<Resource> = if paths.is_empty() {
        vec![read(".", ".")?]
    } else {
        resolved.collect::<Result<_, _>>()?
    };
    let outcome = match dismiss {
        true => {
            client
                .protect(Request::Dismiss {
                    paths: resources.iter().map(Resource::to_typed).collect(),
                })
                .await
        }
        false => client.list_stale(&resources).await?,
    };
    if outcome.status() != Status::Ok {
        return Err(outcome);
    }
    output.show(&outcome, || {
        match (dismiss, outcome.get("count").as_u64().unwrap_or(0)) {
            (true, count) if outcome.get("truncated") == true => {
                format!("Dismissed {count}. There are more: run it again.")
            }
            (true, count) => format!("Dismissed {count}, for every checkout."),
            (false, 0) => "This copy has every change that others have reported.".to_owned(),
            (false, _) => text::details(&outcome).join("\n"),
        }
    });
    Ok(0)
}
