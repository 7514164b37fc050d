//! Whole frames through a project on SQLite.
//!
//! Steps are separated by `|`. A step's first byte picks a line. The rest is a frame, or `+` for
//! time to pass, `-` to close the line or `!` to hibernate.

#![no_main]

use leasehold_api::Status;
use leasehold_api::key::{Identity, Role};
use leasehold_api::wire::{ClientFrame, ServerFrame};
use leasehold_core::Engine;
use leasehold_service::sql::Sql;
use leasehold_service::{Host, Input, Line, Project};
use leasehold_sql::Sqlite;

struct Lines(Sqlite, Vec<Line>);

impl Host for Lines {
    fn sql(&self) -> &dyn Sql {
        &self.0
    }

    fn lines(&self) -> Vec<Line> {
        self.1.clone()
    }

    fn is_watched(&self) -> bool {
        true
    }
}

fn line(number: u8) -> Line {
    let key = if number < 2 {
        Identity::named("team", Role::Agent)
    } else {
        Identity::named("root", Role::Admin)
    };
    Line {
        id: number.to_string(),
        key,
        session: (number < 3).then(|| number.to_string()),
        socket: true,
    }
}

libfuzzer_sys::fuzz_target!(|steps: &[u8]| {
    let host = Lines(Sqlite::new(), (0..4).map(line).collect());
    let (mut project, mut now) = (Project::new("fuzz"), 1_800_000_000_000);
    for (first, step) in steps
        .split(|byte| *byte == b'|')
        .filter_map(<[u8]>::split_first)
    {
        let line = line(first % 4);
        let mut call = None;
        match step.trim_ascii() {
            b"+" => now += 7_000,
            b"!" => project.unload(),
            _ => {}
        }
        let input = match serde_json::from_slice(step) {
            Ok(frame) => {
                if let ClientFrame::Call(sent) = &frame {
                    call = Some(sent.id);
                }
                Input::Frame {
                    line: line.clone(),
                    frame,
                }
            }
            Err(_) if step == b"-" => Input::Close { line: line.clone() },
            Err(_) => Input::Alarm,
        };
        // No frame may fail the batch, since other clients' calls are in it too.
        let output = project.handle(&host, now, vec![input]).unwrap();
        let answers = |(to, frame): &(String, ServerFrame)| match frame {
            ServerFrame::Result { id, .. } | ServerFrame::Queued { id, .. } => {
                *to == line.id && Some(*id) == call
            }
            _ => false,
        };
        assert!(call.is_none() || output.frames.iter().any(answers));
        for (_, frame) in &output.frames {
            assert!(
                !matches!(frame, ServerFrame::Result { result, .. } if result.status() == Status::Unavailable)
            );
        }
    }

    // What is stored is sound, and is what was in memory.
    project.handle(&host, now, vec![Input::Alarm]).unwrap();
    let leases_and_queue = |project: &Project| {
        let snapshot = project.engine().unwrap().snapshot();
        Engine::try_restore(snapshot.clone()).unwrap();
        (
            snapshot.last_fence,
            snapshot.leases,
            snapshot.seats,
            snapshot.waiters,
        )
    };
    let mut reloaded = Project::new("fuzz");
    // No socket is open now, so the reload brings back no client that has left.
    let host = Lines(
        host.0,
        host.1
            .into_iter()
            .map(|line| Line {
                socket: false,
                ..line
            })
            .collect(),
    );
    reloaded.handle(&host, now, vec![Input::Alarm]).unwrap();
    assert_eq!(leases_and_queue(&reloaded), leases_and_queue(&project));
});
