//! The licences of the crates that are built into the binary and its Worker.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use crate::workspace::{self, output};

/// The IJG licence of the `jpeg-encoder` crate asks for this sentence.
const IJG: &str = "This software is based in part on the work of the Independent JPEG Group.";

pub fn text() -> Result<String> {
    let cargo = |arguments: &[&str]| {
        output(
            workspace::cargo()
                .current_dir(workspace::root())
                .args(arguments)
                .arg("--locked"),
        )
    };
    let mut built = BTreeSet::new();
    for root in [
        &["-p", "leasehold"][..],
        &[
            "-p",
            "leasehold-worker",
            "--target",
            "wasm32-unknown-unknown",
        ],
    ] {
        let tree = cargo(
            &[
                &[
                    "tree",
                    "--edges",
                    "normal,no-proc-macro",
                    "--prefix",
                    "none",
                ],
                root,
            ]
            .concat(),
        )?;
        built.extend(
            String::from_utf8(tree)?
                .lines()
                .map(|line| line.split(' ').take(2).collect::<Vec<_>>().join(" ")),
        );
    }
    let metadata: Value = serde_json::from_slice(&cargo(&["metadata", "--format-version", "1"])?)?;
    // Many crates have the very same text, which is given once.
    let mut users: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for package in metadata["packages"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|package| !package["source"].is_null())
    {
        let field = |name: &str| package[name].as_str().unwrap_or_default();
        let name = format!("{} v{}", field("name"), field("version"));
        if !built.contains(&name) {
            continue;
        }
        let files = fs::read_dir(Path::new(field("manifest_path")).with_file_name(""))?
            .flatten()
            .filter(|file| {
                let name = file.file_name().to_string_lossy().to_uppercase();
                ["LICEN", "COPYING", "NOTICE"]
                    .iter()
                    .any(|start| name.starts_with(start))
            });
        let mut texts: Vec<String> = files
            .filter_map(|file| fs::read_to_string(file.path()).ok())
            .collect();
        if texts.is_empty() {
            texts.push(format!(
                "Licensed under {}. See {}.\n",
                field("license"),
                field("repository")
            ));
        }
        texts
            .into_iter()
            .for_each(|text| users.entry(text).or_default().push(name.clone()));
    }
    let sections = users
        .iter()
        .map(|(text, users)| format!("\n==== {}\n\n{text}", users.join(", ")));
    Ok(format!("Leasehold is built with these crates. {IJG}\n") + &sections.collect::<String>())
}
