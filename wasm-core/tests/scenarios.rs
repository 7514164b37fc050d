//! Runs the files in `scenarios/`, whose README gives the format.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use leasehold_core::json::JsonEngine;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct File {
    scenarios: BTreeMap<String, Vec<Step>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    at: Value,
    #[serde(rename = "do")]
    command: Value,
    expect: Option<Value>,
    throws: Option<String>,
    leases: Option<Value>,
    waiters: Option<Value>,
}

#[test]
fn scenarios_pass_with_and_without_restarts() {
    let scenarios = load();
    assert!(!scenarios.is_empty());
    let failures: Vec<String> = scenarios
        .iter()
        .filter_map(|(name, steps)| run(steps).err().map(|error| format!("{name}: {error}")))
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn a_wrong_expectation_fails() {
    let claim = json!({ "op": "claim", "agent": "A", "resources": ["x"] });
    let wrong = [
        json!({ "at": 0, "do": claim }),
        json!({ "at": 0, "do": claim, "throws": "" }),
        json!({ "at": 0, "do": claim, "expect": { "status": "refused" } }),
        json!({ "at": 0, "do": claim, "expect": { "no_such_key": null } }),
        json!({ "at": 0, "do": claim, "expect": {}, "leases": [] }),
    ];
    for step in wrong {
        assert!(run(&[Step::deserialize(&step).unwrap()]).is_err(), "{step}");
    }
}

fn load() -> Vec<(String, Vec<Step>)> {
    let mut scenarios = Vec::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("scenarios")).unwrap() {
        let entry = entry.unwrap();
        let file_name = entry.file_name().into_string().unwrap();
        if file_name.ends_with(".json") {
            let text = fs::read_to_string(entry.path()).unwrap();
            let file: File =
                serde_json::from_str(&text).unwrap_or_else(|error| panic!("{file_name}: {error}"));
            scenarios.extend(
                file.scenarios
                    .into_iter()
                    .map(|(name, steps)| (format!("{file_name}: {name}"), steps)),
            );
        }
    }
    scenarios
}

fn run(steps: &[Step]) -> Result<(), String> {
    let (mut steady, mut restarted) = (JsonEngine::default(), JsonEngine::default());
    for (step, number) in steps.iter().zip(1..) {
        let located = |error| format!("step {number}: {error}");
        let seen = take(&mut steady, step).map_err(located)?;
        restarted = JsonEngine::restore(&restarted.snapshot())
            .map_err(|error| located(error.to_string()))?;
        let seen_again = take(&mut restarted, step)
            .map_err(|error| located(format!("after a restart: {error}")))?;
        if seen != seen_again {
            return Err(located(format!("a restart changed {seen} to {seen_again}")));
        }
    }
    Ok(())
}

/// Checks one step, and returns all that it showed.
fn take(engine: &mut JsonEngine, step: &Step) -> Result<Value, String> {
    let before = engine.snapshot();
    match (
        engine.apply(&step.at.to_string(), &step.command.to_string()),
        &step.expect,
        &step.throws,
    ) {
        (Ok(result), Some(expected), None) => {
            let [mut result, leases, waiters] = [result, engine.leases(), engine.waiters()]
                .map(|text| serde_json::from_str::<Value>(&text).unwrap());
            check(expected, &result)?;
            check(
                expected.get("answers").unwrap_or(&json!([])),
                &result["answers"],
            )?;
            step.leases
                .iter()
                .try_for_each(|expected| check(expected, &leases))?;
            step.waiters
                .iter()
                .try_for_each(|expected| check(expected, &waiters))?;
            // Only a lower bound, which a restart may tighten.
            result["wake_at"].take();
            Ok(json!([result, leases, waiters]))
        }
        (Err(error), None, Some(part)) if error.to_string().contains(part) => {
            if engine.snapshot() == before {
                Ok(Value::Null)
            } else {
                Err(format!("`{error}` changed the engine"))
            }
        }
        (outcome, ..) => Err(format!("did not expect {outcome:?}")),
    }
}

fn check(expected: &Value, actual: &Value) -> Result<(), String> {
    if is_part_of(expected, actual) {
        Ok(())
    } else {
        Err(format!("expected {expected}, got {actual}"))
    }
}

fn is_part_of(expected: &Value, actual: &Value) -> bool {
    match (expected, actual) {
        (Value::Object(expected), Value::Object(actual)) => expected.iter().all(|(key, value)| {
            actual
                .get(key)
                .is_some_and(|found| is_part_of(value, found))
        }),
        (Value::Array(expected), Value::Array(actual)) => {
            expected.len() == actual.len()
                && expected.iter().zip(actual).all(|(a, b)| is_part_of(a, b))
        }
        _ => expected == actual,
    }
}
