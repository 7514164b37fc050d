//! `leasehold import tirith`: merges a `.tirith/` folder, or a Markdown export, into the board.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use leasehold_api::board::{Adopted, AdoptedRecord, Fate};
use leasehold_api::catalogue::CommonArgs;
use leasehold_api::leases::{Claim, ClaimArgs, Granted};
use leasehold_api::text::printable;
use leasehold_api::wire::Backup;
use leasehold_api::{Invalid, Outcome, json, limits, time};
use leasehold_client::settings::Settings;
use leasehold_client::{Client, Control};
use leasehold_protect::tracker;
use serde::Serialize;
use serde_json::Value;

use super::folder::{Folder, Problem};
use super::records::{self, Records};
use crate::arguments::integer;
use crate::backup::Target;
use crate::call::{ToolCall, without_inbox};
use crate::output::Output;

/// What such a folder has at least one of.
const PARTS: [&str; 6] = [
    "memory",
    "decisions",
    "contracts",
    "runtime",
    "notices.jsonl",
    "decisions.jsonl",
];
const SENT_AT_ONCE: usize = 100;

/// For each kind, how many records met each fate.
type Counts = BTreeMap<&'static str, BTreeMap<&'static str, u64>>;

/// The fate of a lease whose time had run out. No record of the board's has it.
const EXPIRED: &str = "expired";

#[derive(Serialize)]
struct Merged<'a> {
    project: &'a str,
    records: &'a Counts,
    problems: &'a [Problem],
}

/// The arguments of a claim as Tirith stored them. The tool reads them leniently.
#[derive(Serialize)]
struct StoredClaim<'a> {
    paths: &'a Value,
    reason: &'a Value,
}

pub async fn import(
    mut settings: Settings,
    project: Option<&str>,
    dir: &Path,
    output: Output,
) -> Result<i32, Outcome> {
    let is_board = |root: &Path| PARTS.iter().any(|part| root.join(part).exists());
    let root = [dir.join(".tirith"), dir.join(".leasehold"), dir.to_owned()]
        .into_iter()
        .find(|root| is_board(root));
    let problem = || {
        format!(
            "{} is no .tirith folder and has none; name that, or the repository around it",
            dir.display()
        )
    };
    let mut folder = Folder {
        root: root.ok_or_else(|| Invalid::new("DIR", problem()))?,
        problems: Vec::new(),
    };
    let target = Target::new(&settings, project).await?;
    let mut counts = Counts::new();
    for (kind, records) in records::read(&mut folder) {
        send(&target, kind, records, &mut counts, &mut folder).await?;
    }
    settings.project = Some(target.project.clone());
    settings.paths_from_directory = false;
    claim_again(
        Client::brief(settings, "import".to_owned(), tracker()),
        &mut folder,
        &mut counts,
    )
    .await;

    let merged = Merged {
        project: &target.project,
        records: &counts,
        problems: &folder.problems,
    };
    output.success(&merged, || report(&merged));
    Ok(0)
}

async fn send(
    target: &Target,
    kind: &'static str,
    records: Records,
    counts: &mut Counts,
    folder: &mut Folder,
) -> Result<(), Outcome> {
    let mut records = records
        .into_iter()
        .map(|(place, record)| (record.to_string().len(), place, record))
        .peekable();
    while records.peek().is_some() {
        let mut places = Vec::new();
        let mut page = Vec::new();
        let mut bytes = 0;
        let room = limits::REQUEST_BYTES / 2;
        while let Some((size, place, record)) = records
            .next_if(|(size, ..)| page.len() < SENT_AT_ONCE && (bytes == 0 || bytes + size <= room))
        {
            if size > room || json::depth(&record) > json::ARGUMENT.depth {
                folder.note(
                    &place.file,
                    place.line,
                    "it is too large or too deep for the board",
                );
                continue;
            }
            bytes += size;
            places.push(place);
            page.push((kind.to_owned(), record));
        }
        let adopted: Adopted = target.send(Backup::Adopt(page)).await?.reply()?;
        for (place, result) in places.into_iter().zip(adopted.results) {
            match result.reply::<AdoptedRecord>() {
                Ok(record) => count(counts, kind, record.fate.name()),
                Err(refusal) => folder.note(&place.file, place.line, printable(&refusal.message())),
            }
        }
    }
    Ok(())
}

/// Takes each live lease again for its owner, under this user's key, for the time that it has left.
async fn claim_again(client: Client, folder: &mut Folder, counts: &mut Counts) {
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_millis() as u64);
    for (place, lease) in folder.objects("runtime/claims.json") {
        let (Some(expires_at), Some(owner)) = (
            lease["expires_at"].as_str().and_then(time::parse),
            lease["owner"].as_str(),
        ) else {
            folder.note(
                &place.file,
                place.line,
                "the lease has no `owner` or `expires_at`",
            );
            continue;
        };
        let ttl_secs = expires_at
            .saturating_sub(now)
            .min(leasehold_core::limits::TTL_MS)
            .div_ceil(1_000);
        if ttl_secs == 0 {
            count(counts, "leases", EXPIRED);
            continue;
        }
        let terms = ClaimArgs {
            ttl_secs: Some(integer(ttl_secs)),
            brief: Some(false),
            ..ClaimArgs::default()
        };
        let stored = StoredClaim {
            paths: &lease["paths"],
            reason: &lease["reason"],
        };
        let as_owner = CommonArgs {
            agent: Some(owner.to_owned()),
            ..without_inbox()
        };
        let claim = ToolCall::of::<Claim>(&terms).and(&stored).and(&as_owner);
        let outcome = claim.send(&client, &Control::default()).await;
        match outcome.reply::<Granted>() {
            Ok(grant) if grant.claim_id.is_some() => count(counts, "leases", Fate::Added.name()),
            Ok(_) => count(counts, "leases", Fate::Unchanged.name()),
            Err(refusal) => folder.note(&place.file, place.line, refusal.message()),
        }
    }
}

fn count(counts: &mut Counts, kind: &'static str, fate: &'static str) {
    *counts.entry(kind).or_default().entry(fate).or_default() += 1;
}

fn report(merged: &Merged<'_>) -> String {
    let Merged {
        project,
        records,
        problems,
    } = *merged;
    let mut lines = vec![format!(
        "Imported into {}{}",
        printable(project),
        if records.is_empty() {
            ": nothing."
        } else {
            ":"
        }
    )];
    for (kind, fates) in records {
        let label = |fate: &str| {
            if fate == Fate::Kept.name() {
                "left out for the board's own version".to_owned()
            } else {
                fate.to_owned()
            }
        };
        let fates: Vec<String> = fates
            .iter()
            .map(|(fate, count)| format!("{count} {}", label(fate)))
            .collect();
        lines.push(format!("  {kind}: {}", fates.join(", ")));
    }
    if !problems.is_empty() {
        lines.push("Mend these, and import again:".to_owned());
    }
    lines.extend(problems.iter().map(|Problem { place, error }| {
        let line = place
            .line
            .map(|line| format!(":{line}"))
            .unwrap_or_default();
        printable(&format!("  {}{line}: {error}", place.file))
    }));
    lines.join("\n")
}
