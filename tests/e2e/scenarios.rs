//! Tirith's scenarios, through the shim and through remote MCP.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use crate::support::*;

/// Plays every scenario at once, each through a caller of its own in a project of that name.
fn play_all<Caller: FnMut(&str, Value) -> Value + Send>(caller: impl Fn(&str) -> Caller) {
    let scenarios: Vec<Value> =
        serde_json::from_str(include_str!("../fixtures/tirith.json")).unwrap();
    assert!(scenarios.len() >= 32);
    // Some count seconds, so they run once the others have stopped using the machine.
    let (timed, untimed): (Vec<_>, Vec<_>) = scenarios
        .iter()
        .enumerate()
        .partition(|(_, scenario)| scenario.to_string().contains("_secs"));
    for group in [untimed, timed] {
        let callers = Vec::from_iter(
            group
                .iter()
                .map(|(number, _)| caller(&format!("scenario-{number}"))),
        );
        thread::scope(|scope| {
            for ((_, scenario), call) in group.into_iter().zip(callers) {
                let name = scenario["name"].to_string();
                thread::Builder::new()
                    .name(name)
                    .spawn_scoped(scope, move || play(scenario, call))
                    .unwrap();
            }
        });
    }
}

fn play(scenario: &Value, mut call: impl FnMut(&str, Value) -> Value) {
    let mut saved = BTreeMap::new();
    for step in scenario["steps"].as_array().unwrap() {
        if let Some(secs) = step["sleep"].as_f64() {
            thread::sleep(Duration::from_secs_f64(secs));
            continue;
        }
        let mut arguments = step["args"].clone();
        for value in arguments.as_object_mut().unwrap().values_mut() {
            if let Some(name) = value.as_str().and_then(|text| text.strip_prefix('$')) {
                *value = Value::clone(&saved[name]);
            }
        }
        let result = call(step["tool"].as_str().unwrap(), arguments);
        assert!(
            matches(&result, &step["expect"]),
            "\nstep {step}\n got {result}"
        );
        for key in step["absent"].as_array().into_iter().flatten() {
            assert!(
                result.get(key.as_str().unwrap()).is_none(),
                "\nstep {step}\n got {result}"
            );
        }
        for (name, path) in step["save"].as_object().into_iter().flatten() {
            let pointer = format!("/{}", path.as_str().unwrap().replace('.', "/"));
            saved.insert(name.as_str(), result.pointer(&pointer).unwrap().clone());
        }
    }
}

#[test]
fn tiriths_scenarios_pass_over_both_transports() {
    for transport in TRANSPORTS {
        let sandbox = Sandbox::new();
        sandbox.info();
        play_all(|project| {
            let mut shim = sandbox.shim_with(&[
                ("LEASEHOLD_TRANSPORT", transport),
                ("LEASEHOLD_PROJECT", project),
            ]);
            shim.call("status", json!({})).ok();
            move |tool: &str, arguments| shim.call(tool, arguments)
        });
    }
}

#[test]
fn tiriths_scenarios_pass_through_remote_mcp() {
    let sandbox = &Sandbox::new();
    let key = &format!("Bearer {}", sandbox.agent_key());
    play_all(|project| {
        let path = format!("/mcp?project={project}&tools=all");
        move |tool: &str, arguments: Value| {
            let params = json!({"name": tool, "arguments": arguments});
            let message =
                json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
                    .to_string();
            let headers = [
                ("authorization", key.as_str()),
                ("accept", "application/json"),
            ];
            sandbox.post(&path, &headers, message.as_bytes()).1["result"]["structuredContent"]
                .clone()
        }
    });
}
