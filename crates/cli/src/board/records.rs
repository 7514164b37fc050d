//! The records in a `.tirith/` folder. They stay JSON in Tirith's shape, which the server judges.

use std::collections::BTreeMap;

use leasehold_api::board::{Decision, MemoryNote, Time};
use leasehold_api::time;
use leasehold_board::markdown::{Markdown, derived_id};
use serde::Serialize;
use serde_json::{Value, json};

use super::folder::{Folder, Place, modified};

pub type Records = Vec<(Place, Value)>;

/// An escalation as the board adopts it, made of the values in a row of Tirith's log.
#[derive(Serialize)]
struct Escalation<'a> {
    id: String,
    at: &'a Value,
    agent: &'a Value,
    trigger: &'a Value,
    task: &'a Value,
    text: &'a str,
    paths: &'a [Value],
    route: &'static str,
    outcome: Option<&'static str>,
}

/// Each kind's records, oldest first.
pub fn read(folder: &mut Folder) -> [(&'static str, Records); 7] {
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
                markdown(folder, "memory", MemoryNote::from_markdown),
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
    let mut records = Records::new();
    let mut files_by_id = BTreeMap::new();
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

/// The notices, each with all who have seen it in its `acked_by`.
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
    if row["event"] != "escalation_raised" {
        return None;
    }
    let details = row.get("details")?;
    let is_for_person = details["delivered"]
        .as_array()
        .is_some_and(|ways| ways.iter().any(|way| way == "human_queue"));
    let id = match details["message"].as_str() {
        Some(id) => id.to_owned(),
        None => derived_id(&format!("{} {}", row["id"], row["at"])),
    };
    let item = Escalation {
        id,
        at: &row["at"],
        agent: &row["agent"],
        trigger: &details["trigger"],
        task: &details["task"],
        text: details["text"].as_str().unwrap_or_default(),
        paths: details["paths"].as_array().map_or(&[], Vec::as_slice),
        route: if is_for_person { "human" } else { "lead" },
        outcome: (!row["outcome"].is_null()).then_some("closed_in_tirith"),
    };
    Some((place, json!(item)))
}
