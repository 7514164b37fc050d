//! The board alone, with no leases around it. `service/tests` has it within a project.

mod markdown;
mod paths;
mod search;

use leasehold_api::board::BoardAction;
use leasehold_api::request::{Action, Request};
use leasehold_api::{catalogue, names};
use leasehold_board::{Board, Clerk, SCHEMA, Team};
use leasehold_core::{Resource, Text};
use leasehold_sql::{Result, Sql, Sqlite};
use serde_json::Value;

struct Nobody;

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

    fn named(&self, _: &str) -> Result<Vec<Text>> {
        Ok(Vec::new())
    }

    fn active(&self) -> Result<Vec<Text>> {
        Ok(Vec::new())
    }
}

struct Desk {
    sql: Sqlite,
    board: Board,
}

impl Desk {
    fn new() -> Self {
        let sql = Sqlite::new();
        SCHEMA
            .iter()
            .for_each(|statement| sql.execute(statement, &[]).unwrap());
        Self {
            sql,
            board: Board::default(),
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
        let Action::Board(request) = request.action else {
            panic!("{tool} is not the board's")
        };
        let BoardAction::Plain(plain) = request.action else {
            panic!("{tool} needs a project")
        };
        let mut clerk = Clerk {
            sql: &self.sql,
            now: 1_800_000_000_000,
            team: &Nobody,
            board: &mut self.board,
        };
        clerk.serve("ann@key", plain).unwrap().into()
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
