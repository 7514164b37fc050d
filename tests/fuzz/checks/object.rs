//! A project or a fleet on SQLite, which is loaded anew for each frame.

use leasehold_api::key::{Identity, Role};
use leasehold_api::wire::{Backup, BackupRow, Call, ClientFrame, ExportPage, ServerFrame};
use leasehold_api::{Outcome, catalogue, text};
use leasehold_service::sql::Sql;
use leasehold_service::{Host, Input, Line, Project};
use leasehold_sql::Sqlite;
use serde_json::Value;

/// Shortly after the times in the seeds.
const NOW: u64 = 1_798_227_260_000;

pub struct Object {
    name: &'static str,
    sqlite: Sqlite,
}

fn line(role: Role) -> Line {
    let name = if role == Role::Relay { "relay" } else { "root" };
    Line {
        id: name.to_owned(),
        key: Identity::named(name, role),
        session: Some(name.to_owned()),
        socket: true,
    }
}

impl Host for Object {
    fn sql(&self) -> &dyn Sql {
        &self.sqlite
    }

    fn lines(&self) -> Vec<Line> {
        vec![line(Role::Admin), line(Role::Relay)]
    }

    fn is_watched(&self) -> bool {
        true
    }
}

impl Object {
    pub fn new(name: &'static str) -> Self {
        let sqlite = Sqlite::new();
        Self { name, sqlite }
    }

    /// No frame may fail its batch, or leave a row that has to be set aside. All that is sent back
    /// can be read, and shown on a terminal.
    pub fn send(&self, role: Role, frame: ClientFrame) -> Vec<ServerFrame> {
        let line = line(role);
        let inputs = vec![Input::Frame { line, frame }];
        let output = Project::new(self.name).handle(self, NOW, inputs).unwrap();
        let frames: Vec<ServerFrame> = output.frames.into_iter().map(|(_, frame)| frame).collect();
        for frame in &frames {
            assert!(!matches!(frame, ServerFrame::Retry { .. }), "{frame:?}");
            let sent = serde_json::to_vec(frame).unwrap();
            assert_eq!(ServerFrame::read(&sent).as_ref(), Some(frame));
        }
        frames
    }

    pub fn call(&self, tool: &str, args: Value) -> Vec<ServerFrame> {
        let frame = ClientFrame::Call(Call {
            tool: tool.to_owned(),
            args: serde_json::from_value(args).unwrap(),
            ..Call::default()
        });
        let frames = self.send(Role::Admin, frame);
        assert_printable(tool, &frames);
        frames
    }

    pub fn step(&self, step: Backup) -> Outcome {
        let frames = self.send(Role::Admin, ClientFrame::Backup { id: 0, step });
        results(&frames).next().unwrap().clone()
    }

    /// With its leases.
    pub fn export(&self) -> Vec<BackupRow> {
        assert!(self.step(Backup::Freeze {}).is_ok());
        let (mut rows, mut resume) = (Vec::new(), Some(String::new()));
        loop {
            let (live, after) = (true, None);
            let page: ExportPage = self
                .step(Backup::Export {
                    live,
                    after,
                    resume,
                })
                .reply()
                .unwrap();
            if page.rows.is_empty() {
                return rows;
            }
            rows.extend(page.rows);
            resume = page.next;
        }
    }
}

pub fn assert_printable(tool: &str, frames: &[ServerFrame]) {
    for result in results(frames) {
        let prose = text::render(catalogue::find(tool).ok(), result);
        assert!(
            prose
                .split(['\n', '\t'])
                .all(|part| text::printable(part) == part),
            "{prose:?}"
        );
    }
}

fn results(frames: &[ServerFrame]) -> impl Iterator<Item = &Outcome> {
    frames.iter().filter_map(|frame| match frame {
        ServerFrame::Result { result, .. } => Some(result),
        _ => None,
    })
}
