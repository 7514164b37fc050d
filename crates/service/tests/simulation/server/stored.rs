//! What an object would say after a reload. A twin reads its storage and is asked through the public
//! tools, in a transaction that is rolled back.

use leasehold_api::key::{Identity, Role};
use leasehold_api::time;
use leasehold_api::wire::{Call, ClientFrame, FLEET, ServerFrame};
use leasehold_service::sql::Sql;
use leasehold_service::{Host, Input, Line, Project};
use serde_json::{Value, json};

use super::requests::{Agent, tagged};
use crate::names::Resources;
use crate::outcome::{instant, resources, rows, text};
use crate::storage::{Disk, Storage};

#[derive(Debug)]
pub struct Lease {
    pub id: String,
    pub owner: Agent,
    pub resources: Resources,
    pub shared: bool,
    pub zone: Option<String>,
    pub fence: u64,
    pub expires_at: u64,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub id: String,
    /// The request that made it.
    pub request: usize,
    pub status: String,
    pub owner: Option<String>,
    pub priority: i64,
    pub depends_on: Vec<String>,
    pub paths: Resources,
}

impl Task {
    pub fn of_row(row: &Value) -> Self {
        Self {
            id: text(&row["id"]),
            request: tagged(&row["title"]).unwrap(),
            status: text(&row["status"]),
            owner: row["owner"].as_str().map(str::to_owned),
            priority: row["priority"].as_i64().unwrap(),
            depends_on: rows(&row["depends_on"]).iter().map(text).collect(),
            paths: resources(&row["paths"], &Value::Null),
        }
    }
}

#[derive(Debug)]
pub struct Hold {
    pub device: String,
    pub holder: String,
    pub expires_at: Option<u64>,
}

#[derive(Debug, Default)]
pub struct Stored {
    /// The time of the commit.
    pub at: u64,
    pub last_seq: u64,
    /// The history since the last look.
    pub events: Vec<Value>,
    pub leases: Vec<Lease>,
    pub tasks: Vec<Task>,
    /// From the time of the last look on, oldest first.
    pub messages: Vec<Value>,
    pub holds: Vec<Hold>,
}

struct Twin<'a> {
    storage: &'a Storage,
    lines: &'a [Line],
}

impl Host for Twin<'_> {
    fn sql(&self) -> &dyn Sql {
        self.storage
    }

    fn lines(&self) -> Vec<Line> {
        self.lines.to_vec()
    }

    fn is_watched(&self) -> bool {
        true
    }
}

impl Stored {
    /// What follows `self`, after a commit at `now` with these lines open.
    pub fn next(&self, project: &str, storage: &Storage, lines: &[Line], now: u64) -> Self {
        let line = Line {
            id: "twin".to_owned(),
            key: Identity::named("twin", Role::Admin),
            session: None,
            socket: true,
        };
        let listings = match project {
            FLEET => vec![("bmahs_devices", json!({}))],
            _ => vec![
                ("claims_list", json!({"all": true, "limit": 200})),
                ("task_list", json!({"limit": 200})),
                (
                    "message_list",
                    json!({"all": true, "limit": 200, "since": time::format(self.at)}),
                ),
            ],
        };
        let mut inputs = vec![Input::Open {
            line: line.clone(),
            watch_after: Some(self.last_seq),
        }];
        inputs.extend(listings.into_iter().map(|(tool, args)| Input::Frame {
            line: line.clone(),
            frame: ClientFrame::Call(Call {
                tool: tool.to_owned(),
                args: serde_json::from_value(args).unwrap(),
                ..Call::default()
            }),
        }));
        storage.disk.set(Disk::Rehearsal);
        let output = Project::new(project)
            .handle(&Twin { storage, lines }, now, inputs)
            .expect("durable: what was stored cannot be read back");

        let mut next = Self {
            at: now,
            last_seq: self.last_seq,
            ..Self::default()
        };
        for (to, frame) in output.frames {
            match frame {
                ServerFrame::Event(event) if to == line.id => next.add_event(json!(event)),
                ServerFrame::Result { result, .. } if to == line.id => {
                    next.add_listing(&Value::Object(result.to_object()));
                }
                ServerFrame::DevicesChanged {} => {}
                other => panic!("durable: only a reload would send {other:?} to {to}"),
            }
        }
        let mut events = output.events.iter();
        if let Some(event) = events.find(|frame| matches!(frame, ServerFrame::Event(_))) {
            panic!("durable: only a reload would lead to {event:?}");
        }
        next
    }

    fn add_event(&mut self, event: Value) {
        self.last_seq += 1;
        assert_eq!(
            event["seq"], self.last_seq,
            "durable: the history has a gap"
        );
        self.events.push(event);
    }

    fn add_listing(&mut self, listing: &Value) {
        assert!(
            listing["status"] == "ok" && listing["truncated"] != true,
            "a listing is not whole: {listing}"
        );
        self.leases
            .extend(rows(&listing["claims"]).iter().map(|row| {
                let is_confined = row["exclusive_in_checkout"] == true;
                Lease {
                    id: text(&row["id"]),
                    owner: Agent::of_row(row, "owner"),
                    resources: resources(&row["paths"], &row["locks"]),
                    shared: row["mode"] == "shared" && !is_confined,
                    zone: is_confined.then(|| text(&row["checkout"])),
                    fence: row["fence"].as_u64().unwrap(),
                    expires_at: instant(&row["expires_at"]),
                }
            }));
        self.tasks
            .extend(rows(&listing["tasks"]).iter().map(Task::of_row));
        self.messages
            .extend(rows(&listing["messages"]).iter().rev().cloned());
        let held = rows(&listing["devices"])
            .iter()
            .filter(|row| row["busy"] == true);
        self.holds.extend(held.map(|row| Hold {
            device: text(&row["id"]),
            holder: text(&row["holder"]),
            expires_at: row.get("expires_at").map(instant),
        }));
    }
}
