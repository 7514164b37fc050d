//! `leasehold import tirith`: merges a `.tirith/` folder, or a Markdown export, into the board.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use leasehold_api::text::{Row, printable};
use leasehold_api::wire::Backup;
use leasehold_api::{Invalid, Outcome, Status, limits, time};
use leasehold_board::markdown::derived_id;
use leasehold_board::{Decision, Note, Time};
use serde::Serialize;
use serde_json::{Value, json};

use super::folder::{Folder, Place, Problem, modified};
use crate::cli::backup::Target;
use crate::cli::output::Output;
use crate::client::Client;
use crate::settings::Settings;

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
/// Levels of JSON that still fit a frame.
const DEPTH_MAX: usize = 100;

type Records = Vec<(Place, Value)>;
/// For each kind, how many records met each fate.
type Counts = BTreeMap<&'static str, BTreeMap<String, u64>>;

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
    for (kind, records) in read(&mut folder) {
        send(&target, kind, records, &mut counts, &mut folder).await?;
    }
    (settings.project, settings.paths_from_directory) = (Some(target.project.clone()), false);
    claim_again(
        Client::brief(settings, "import".to_owned()),
        &mut folder,
        &mut counts,
    )
    .await;

    let result = Outcome::ok()
        .with("project", target.project.as_str())
        .with("records", json!(counts));
    output.show(&result.with("problems", json!(folder.problems)), || {
        report(&target.project, &counts, &folder.problems)
    });
    Ok(0)
}

/// Each kind's records, oldest first.
fn read(folder: &mut Folder) -> [(&'static str, Records); 7] {
    let contracts = folder
        .files("contracts", "json")
        .iter()
        .flat_map(|file| folder.objects(file))
        .collect();
    let mut decisions = folder.objects("decisions.jsonl");
    decisions.extend(markdown(folder, "decisions", Decision::from_markdown));
    let by_time = |mut records: Records, pointer: &str| {
        records.sort_by_cached_key(|(_, record)| {
            record
                .pointer(pointer)
                .and_then(Value::as_str)
                .and_then(time::parse)
        });
        records
    };
    [
        (
            "tasks",
            by_time(folder.objects("runtime/tasks.json"), "/created_at"),
        ),
        ("contracts", by_time(contracts, "/current/published_at")),
        ("notices", by_time(notices(folder), "/published_at")),
        ("decisions", by_time(decisions, "/recorded_at")),
        (
            "notes",
            by_time(
                markdown(folder, "memory", Note::from_markdown),
                "/updated_at",
            ),
        ),
        (
            "messages",
            by_time(folder.objects("runtime/messages.jsonl"), "/at"),
        ),
        (
            "escalations",
            folder
                .objects("runtime/lead_log.jsonl")
                .into_iter()
                .filter_map(escalation)
                .collect(),
        ),
    ]
}

fn markdown<T: Serialize>(
    folder: &mut Folder,
    within: &str,
    parse: fn(&str, &str, Time) -> Result<T, String>,
) -> Records {
    let (mut records, mut files_by_id) = (Records::new(), BTreeMap::new());
    for file in folder.files(within, "md") {
        let Some(text) = folder.text(&file) else {
            continue;
        };
        let permalink = &file[within.len() + 1..file.len() - ".md".len()];
        match parse(&text, permalink, modified(&folder.root.join(&file))) {
            Ok(record) => {
                let record = json!(record);
                match files_by_id
                    .entry(record["id"].to_string())
                    .or_insert_with(|| file.clone())
                {
                    first if *first == file => records.push((Place { file, line: None }, record)),
                    first => folder.note(
                        &file,
                        None,
                        format!("it has the `id` of {first}; delete that line"),
                    ),
                }
            }
            Err(error) => folder.note(&file, None, error),
        }
    }
    records
}

/// With all who have seen each in its `acked_by`.
fn notices(folder: &mut Folder) -> Records {
    let mut seen = BTreeMap::<String, Vec<Value>>::new();
    for (_, row) in folder.objects("runtime/notice_seen.jsonl") {
        seen.entry(row["notice_id"].to_string())
            .or_default()
            .extend(row["agent"].as_str().map(Value::from));
    }
    let mut notices = folder.objects("notices.jsonl");
    for (_, notice) in &mut notices {
        let mut agents = seen.remove(&notice["id"].to_string()).unwrap_or_default();
        agents.extend(notice["acked_by"].as_array().into_iter().flatten().cloned());
        notice["acked_by"] = agents.into();
    }
    notices
}

/// The log's other rows are the history of leases, which stays behind.
fn escalation((place, row): (Place, Value)) -> Option<(Place, Value)> {
    let details = row
        .get("details")
        .filter(|_| row["event"] == "escalation_raised")?;
    let is_for_person = details["delivered"]
        .as_array()
        .is_some_and(|ways| ways.iter().any(|way| way == "human_queue"));
    let item = json!({
        "id": details["message"].as_str().map_or_else(|| derived_id(&format!("{} {}", row["id"], row["at"])), str::to_owned),
        "at": row["at"],
        "agent": row["agent"],
        "trigger": details["trigger"],
        "task": details["task"],
        "text": details["text"].as_str().unwrap_or_default(),
        "paths": details["paths"].as_array().cloned().unwrap_or_default(),
        "route": if is_for_person { "human" } else { "lead" },
        "outcome": (!row["outcome"].is_null()).then_some("closed_in_tirith"),
    });
    Some((place, item))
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
        let (mut places, mut page, mut bytes) = (Vec::new(), Vec::new(), 0);
        let room = limits::REQUEST_BYTES / 2;
        while let Some((size, place, record)) = records
            .next_if(|(size, ..)| page.len() < SENT_AT_ONCE && (bytes == 0 || bytes + size <= room))
        {
            if size > room || leasehold_api::board::depth(&record) > DEPTH_MAX {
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
        let answer = target.send(Backup::Adopt(page)).await?;
        for (place, result) in places.into_iter().zip(Row::from(&answer).rows("results")) {
            match result.has("fate") {
                true => {
                    *counts
                        .entry(kind)
                        .or_default()
                        .entry(result.text("fate"))
                        .or_default() += 1
                }
                false => folder.note(&place.file, place.line, result.text("message")),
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
        let claim = json!({"agent": owner, "paths": lease["paths"], "reason": lease["reason"], "ttl_secs": ttl_secs, "brief": false, "inbox": false});
        let fate = match ttl_secs {
            0 => "expired",
            _ => match client.call("claim", claim).await {
                grant if grant.status() == Status::Ok && grant.get("claim_id").is_null() => {
                    "unchanged"
                }
                grant if grant.status() == Status::Ok => "added",
                refusal => {
                    folder.note(&place.file, place.line, refusal.message());
                    continue;
                }
            },
        };
        *counts
            .entry("leases")
            .or_default()
            .entry(fate.to_owned())
            .or_default() += 1;
    }
}

fn report(project: &str, counts: &Counts, problems: &[Problem]) -> String {
    let mut lines = vec![format!(
        "Imported into {}{}",
        printable(project),
        if counts.is_empty() { ": nothing." } else { ":" }
    )];
    for (kind, fates) in counts {
        let label = |fate: &'_ str| {
            if fate == "kept" {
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
    lines.extend((!problems.is_empty()).then(|| "Mend these, and import again:".to_owned()));
    lines.extend(problems.iter().map(|Problem { place, error }| {
        let line = place
            .line
            .map(|line| format!(":{line}"))
            .unwrap_or_default();
        printable(&format!("  {}{line}: {error}", place.file))
    }));
    lines.join("\n")
}
