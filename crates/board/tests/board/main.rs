//! The board alone, with no leases around it. `service/tests` has it within a project.

mod markdown;
mod paths;
mod search;

use leasehold_api::board::MemoryDeleteArgs;
use leasehold_api::request::Request;
use leasehold_api::{Outcome, catalogue, names};
use leasehold_board::{Board, BoardState, SCHEMA, Team, to_outcome};
use leasehold_core::{Resource, Text, Work};
use leasehold_sql::{Result, Sql, Sqlite};
use serde_json::Value;

#[derive(Default)]
struct Nobody(Work);

impl Team for Nobody {
    fn show(&self, agent: &str) -> String {
        names::name_of(agent).to_owned()
    }

    fn lead(&self) -> Option<Text> {
        None
    }

    fn holders(&self, _: &Resource) -> Vec<(Resource, Text)> {
        Vec::new()
    }

    fn held_by(&self, _: &str) -> Vec<Resource> {
        Vec::new()
    }

    fn work(&self) -> &Work {
        &self.0
    }

    fn named(&self, _: &str) -> Result<Vec<Text>> {
        Ok(Vec::new())
    }

    fn conversations(&self, _: &str) -> Result<Vec<Text>> {
        Ok(Vec::new())
    }

    fn active(&self) -> Result<Vec<Text>> {
        Ok(Vec::new())
    }
}

fn input<T: 'static>(request: Request) -> T {
    *request.input.downcast().unwrap()
}

struct TestBoard {
    sql: Sqlite,
    state: BoardState,
}

impl TestBoard {
    fn new() -> Self {
        let sql = Sqlite::new();
        SCHEMA
            .iter()
            .for_each(|statement| sql.execute(statement, &[]).unwrap());
        Self {
            sql,
            state: BoardState::default(),
        }
    }

    #[track_caller]
    fn call(&mut self, tool: &str, mut args: Value) -> Value {
        args["agent"] = "ann".into();
        let request = Request::decode(
            catalogue::find(tool).unwrap(),
            serde_json::from_value(args).unwrap(),
        )
        .unwrap();
        let mut board = Board {
            sql: &self.sql,
            now: 1_800_000_000_000,
            team: &Nobody::default(),
            state: &mut self.state,
        };
        let me = "ann@key";
        let outcome = match tool {
            "memory_write" => to_outcome(board.write_note(me, input(request))),
            "memory_read" => to_outcome(board.read_note(input(request))),
            "memory_delete" => {
                to_outcome(board.delete_note(me, &input::<MemoryDeleteArgs>(request).name))
            }
            "memory_search" => board
                .search_notes(input(request))
                .map(|found| Outcome::of(&found)),
            "decision_record" => to_outcome(board.record_decision(me, input(request))),
            "decision_list" => board
                .list_decisions(input(request))
                .map(|page| Outcome::of(&page)),
            _ => panic!("these tests do not call {tool}"),
        };
        outcome.unwrap().into()
    }

    /// The titles of the notes that a search finds.
    fn found(&mut self, args: Value) -> Vec<String> {
        let result = self.call("memory_search", args);
        result["notes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|note| note["title"].as_str().unwrap().to_owned())
            .collect()
    }
}
