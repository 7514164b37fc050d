//! The tool reference page, written from the catalogue.

use crate::catalogue::{self, COMMON_PARAMS, ToolSets};
use crate::params::{Kind, Param};
use crate::{Effect, Set};

pub fn markdown() -> String {
    let mut page = vec![
        "# Tools".to_owned(),
        "<!-- Generated from crates/api by `cargo xtask docs`. Do not edit. -->".to_owned(),
        "[Leases](leases.md) explains the rules, and the fields that any result may carry. `leasehold mcp --tools SET,...` \
         chooses the sets to list, or `all`. A tool that is not listed can still be called."
            .to_owned(),
    ];
    let sets = Set::ALL.map(|set| {
        let tools: Vec<String> = catalogue::tools()
            .filter(|tool| tool.set == set)
            .map(|tool| format!("[`{0}`](#{0})", tool.name))
            .collect();
        format!(
            "| `{}` | {} | {} |",
            set.name(),
            if ToolSets::default().contains(set) {
                "yes"
            } else {
                "no"
            },
            tools.join(", ")
        )
    });
    page.push(format!(
        "| Set | Listed by default | Tools |\n|---|---|---|\n{}",
        sets.join("\n")
    ));
    let scoped = catalogue::tools().filter(|tool| tool.is_scoped);
    let scoped = Vec::from_iter(scoped.map(|tool| format!("`{}`", tool.name))).join(", ");
    let common = format!("Every tool takes these, except that `scope` is only for {scoped}:");
    page.extend([common, table(&COMMON_PARAMS)]);
    for tool in catalogue::tools() {
        let effect = match tool.effect {
            Effect::Read => " Read-only.",
            Effect::Write | Effect::Admin => "",
        };
        page.extend([
            format!("## {}", tool.name),
            format!("{}{effect}", tool.description),
        ]);
        if !tool.own_params().is_empty() {
            page.push(table(tool.own_params()));
        }
    }
    page.join("\n\n") + "\n"
}

fn table(params: &[Param]) -> String {
    let row = |param: &Param| {
        let kind = match &param.kind {
            Kind::Object => "object".to_owned(),
            Kind::Text | Kind::Name | Kind::Path | Kind::Device => "text".to_owned(),
            Kind::Json => "any JSON".to_owned(),
            Kind::Integer => "integer".to_owned(),
            Kind::Flag => "boolean".to_owned(),
            Kind::Choice(choices) => choices
                .iter()
                .map(|choice| format!("`{choice}`"))
                .collect::<Vec<_>>()
                .join(" or "),
            Kind::Paths | Kind::Names | Kind::Texts => "list of text".to_owned(),
        };
        format!(
            "\n| `{}` | {kind}{} | {} |",
            param.name,
            if param.required { ", required" } else { "" },
            param.description
        )
    };
    "| Argument | Type | Meaning |\n|---|---|---|".to_owned()
        + &params.iter().map(row).collect::<String>()
}
