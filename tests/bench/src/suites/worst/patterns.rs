//! Patterns against paths, with either side held.

use anyhow::Result;
use serde_json::json;

use super::{Trial, claim, guard, hold_paths, numbered};
use crate::load::held_path;

pub async fn against_many_paths(trial: &mut Trial) -> Result<()> {
    let count = trial.scaled(100_000);
    hold_paths(&mut trial.socket, count).await?;
    let by_extension = claim("caller", numbered("**/*.eN", 0..32));
    trial
        .once(
            "32 patterns `**/*.eN` against 100,000 paths, the first time",
            "claim",
            by_extension.clone(),
        )
        .await?;
    trial
        .repeated("The same again", "claim", by_extension)
        .await?;
    let by_folder = claim("caller", numbered("**/packageN/**", 0..32));
    trial
        .repeated("32 patterns `**/packageN/**`", "claim", by_folder)
        .await?;
    let alike = claim("caller", numbered("**/held*/module*N*.rs", 0..32));
    trial
        .repeated("32 patterns made of the paths' own words", "claim", alike)
        .await?;
    trial
        .repeated(
            "A claim of the whole project",
            "claim",
            claim("caller", vec![".".to_owned()]),
        )
        .await?;
    let listing = json!({"all": true, "path": "**/*.rs"});
    trial
        .repeated(
            "A listing of `**/*.rs`, which matches all",
            "claims_list",
            listing,
        )
        .await?;
    trial
        .repeated("A verbose `status`", "status", json!({"verbose": true}))
        .await?;
    trial
        .repeated(
            "The guard, on 1,000 patterns",
            "protect",
            guard(numbered("**/*.xN", 0..1_000)),
        )
        .await?;
    let scattered =
        json!({"agent": "holder", "paths": Vec::from_iter((0..count).step_by(100).map(held_path))});
    trial
        .once(
            "A release of 10 paths from each of 100 leases",
            "release",
            scattered,
        )
        .await?;
    trial
        .once(
            "A release of all the rest",
            "release",
            json!({"agent": "holder"}),
        )
        .await
}

pub async fn held(trial: &mut Trial) -> Result<()> {
    for first in (0..trial.scaled(1_000)).step_by(20) {
        let patterns = numbered("**/packageN/**/*.rs", first..first + 20);
        trial
            .socket
            .call("claim", claim("holder", patterns))
            .await?;
    }
    let paths = || (0..1_000).map(held_path).collect();
    trial
        .repeated(
            "1,000 paths against 1,000 held patterns",
            "claim",
            claim("caller", paths()),
        )
        .await?;
    trial
        .repeated("The guard, on the same", "protect", guard(paths()))
        .await
}

pub async fn against_long_names(trial: &mut Trial) -> Result<()> {
    let names = |fill: &str, first: usize| {
        let shape = format!("N{}.rs", fill.repeat(4_000 / fill.len()));
        numbered(&shape, first..first + 250)
    };
    let near_misses = || {
        (209..241)
            .map(|run| format!("*{}b*.rs", "a".repeat(run)))
            .collect()
    };
    let count = trial.scaled(2_500);
    for first in (0..count).step_by(250) {
        trial
            .socket
            .call("claim", claim("holder", names("a", first)))
            .await?;
    }
    trial
        .once(
            "32 patterns `*a…ab*.rs` against 2,500 names of 4 KB",
            "claim",
            claim("caller", near_misses()),
        )
        .await?;
    trial
        .once(
            "250 such names against those patterns",
            "claim",
            claim("holder", names("a", count)),
        )
        .await?;
    let unfiltered = claim("holder", names("aaab", 0));
    trial
        .repeated(
            "The same, with names that no filter rules out",
            "claim",
            unfiltered,
        )
        .await?;
    trial
        .repeated(
            "The guard, on those names",
            "protect",
            guard(names("aaab", 0)),
        )
        .await?;

    let deep = numbered(
        &format!("a/b/{}N.rs", "a/".repeat(1_900)),
        0..trial.scaled(250),
    );
    trial
        .once(
            "A claim of 250 paths of 1,900 levels",
            "claim",
            claim("holder", deep),
        )
        .await?;
    let listing = json!({"all": true, "path": format!("**/{}b/**/*.rs", "a/".repeat(100))});
    trial
        .repeated(
            "A listing of `**/a/…/a/b/**/*.rs` over them",
            "claims_list",
            listing,
        )
        .await
}
