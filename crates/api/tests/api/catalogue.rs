//! What a client is shown of the tools, and what that costs in its context.

use leasehold_api::catalogue::{self, INSTRUCTIONS, ToolInfo, ToolSets};
use serde_json::{Value, json};

fn listed(sets: &str) -> Vec<&'static str> {
    sets.parse::<ToolSets>()
        .unwrap()
        .tools()
        .map(|tool| tool.name)
        .collect()
}

#[test]
fn the_claims_set_and_the_instructions_are_small() {
    let selection: ToolSets = "claims".parse().unwrap();
    let bytes = json!({"tools": Vec::from_iter(selection.tools().map(ToolInfo::listing))})
        .to_string()
        .len();
    assert!(bytes < 8_000, "{bytes}");
    assert!(INSTRUCTIONS.len() < 1_500, "{}", INSTRUCTIONS.len());
}

#[test]
fn rare_tools_are_listed_only_on_request() {
    assert_eq!(listed(""), listed("claims,files,numbers,devices"));
    assert!(
        json!(Vec::from_iter(
            ToolSets::default().tools().map(ToolInfo::listing)
        ))
        .to_string()
        .len()
            < 18_000
    );
    assert_eq!(
        listed("claims,files"),
        [
            "claim",
            "release",
            "renew",
            "claims_list",
            "status",
            "claim_files",
            "release_files",
            "conflicts_list"
        ]
    );
    assert_eq!(listed("Files"), ["claim_files", "release_files"]);
    assert_eq!(
        listed("advanced, files,devices,claims,team,board,numbers"),
        listed("all")
    );
    assert_eq!(listed("all").len(), catalogue::tools().count());
    assert_eq!(
        "claims,nope".parse::<ToolSets>().unwrap_err().field,
        "tools"
    );
}

#[test]
fn the_sets_hold_all_of_tiriths_and_bridges_tools_in_little_room() {
    assert_eq!(
        (listed("claims,board").len(), listed("files,team").len()),
        (24, 7)
    );
    let all = Vec::from_iter(catalogue::tools().map(ToolInfo::listing));
    let average = json!(all).to_string().len() / all.len();
    assert!(average <= 1_300, "{average}");
}

#[test]
fn input_schemas_are_flat_and_every_argument_is_described() {
    for tool in catalogue::tools() {
        let schema = &tool.listing()["inputSchema"];
        assert!(
            schema
                .as_object()
                .unwrap()
                .keys()
                .all(|key| ["type", "properties", "required"].contains(&&**key))
        );
        for (name, property) in schema["properties"].as_object().unwrap() {
            let mut shape = property.as_object().unwrap().clone();
            assert!(
                shape.remove("description").is_some_and(|text| text != ""),
                "{} {name}",
                tool.name
            );
            shape.remove("enum");
            let flat = [
                json!({"type": "string"}),
                json!({"type": "integer"}),
                json!({"type": "boolean"}),
                json!({"type": "object"}),
                json!({"type": "array", "items": {"type": "string"}}),
            ];
            assert!(flat.contains(&Value::Object(shape)), "{} {name}", tool.name);
        }
    }
}

#[test]
fn every_description_says_what_comes_back_and_points_to_a_sibling() {
    for tool in catalogue::tools() {
        let is_named = |other: &ToolInfo| {
            other.name != tool.name && tool.description.contains(&format!("`{}`", other.name))
        };
        assert!(tool.description.contains("Returns"), "{}", tool.name);
        assert!(catalogue::tools().any(is_named), "{}", tool.name);
    }
}

#[test]
fn annotations_mark_the_reads_and_the_destructive_tools() {
    let with = |hint: &str| {
        Vec::from_iter(
            catalogue::tools()
                .filter(|tool| tool.listing()["annotations"][hint] == true)
                .map(|tool| tool.name),
        )
    };
    assert_eq!(
        with("readOnlyHint"),
        [
            "claims_list",
            "status",
            "claim_check",
            "claims_log",
            "bmahs_devices",
            "bmahs_refresh",
            "bmahs_describe",
            "task_list",
            "contract_get",
            "contract_list",
            "notice_list",
            "decision_list",
            "memory_read",
            "memory_search",
            "message_list",
            "guide",
            "escalation_list",
            "bridge_overview",
            "read_messages",
            "list_projects",
            "conflicts_list"
        ]
    );
    assert_eq!(
        with("destructiveHint"),
        [
            "claim_break",
            "bmahs_call",
            "device_break",
            "device_clear",
            "memory_delete"
        ]
    );
    assert!(with("idempotentHint").contains(&"release"));
}

#[test]
fn every_main_field_exists_in_its_tools_types() {
    for tool in catalogue::tools() {
        let listed = &tool.listing()["outputSchema"]["properties"];
        for name in tool.main_fields {
            assert!(listed.get(name).is_some(), "{} has no `{name}`", tool.name);
        }
    }
}
