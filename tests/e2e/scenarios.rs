//! Tirith's lease scenarios, through the shim.

use std::thread;
use std::time::Duration;

use crate::support::*;

#[test]
fn tiriths_scenarios_pass_over_both_transports() {
    let scenarios: Vec<Value> = serde_json::from_str(include_str!("../fixtures/tirith-leases.json")).unwrap();
    assert!(scenarios.len() >= 14);
    let sandbox = Sandbox::new();
    sandbox.info();
    thread::scope(|scope| {
        for (transport, (number, scenario)) in
            TRANSPORTS.into_iter().flat_map(|transport| std::iter::repeat(transport).zip(scenarios.iter().enumerate()))
        {
            let project = format!("{transport}-{number}");
            let mut shim = sandbox.shim_with(&[("LEASEHOLD_TRANSPORT", transport), ("LEASEHOLD_PROJECT", &project)]);
            // Some scenarios count seconds, so each project is made before its clock matters.
            shim.call("status", json!({})).ok();
            let name = format!("{} ({transport})", scenario["name"]);
            thread::Builder::new().name(name).spawn_scoped(scope, move || play(scenario, &mut shim)).unwrap();
        }
    });
}

fn play(scenario: &Value, shim: &mut Shim) {
    for step in scenario["steps"].as_array().unwrap() {
        if let Some(secs) = step["sleep"].as_f64() {
            thread::sleep(Duration::from_secs_f64(secs));
            continue;
        }
        let result = shim.call(step["tool"].as_str().unwrap(), step["args"].clone());
        assert!(matches(&result, &step["expect"]), "\nstep {step}\n got {result}");
        for key in step["absent"].as_array().into_iter().flatten() {
            assert!(result.get(key.as_str().unwrap()).is_none(), "\nstep {step}\n got {result}");
        }
    }
}
