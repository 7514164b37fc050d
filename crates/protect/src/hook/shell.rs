//! Checks a shell line before it runs: what it would destroy, and what it would commit.

use std::path::Path;

use leasehold_client::identity::Speaker;
use leasehold_client::settings::{self, Settings};

use super::{ShellCommand, Verdict};
use crate::shell::{self, GitCall, Script};
use crate::{guard, harm};

pub(super) async fn check(settings: &Settings, speaker: &Speaker, line: &ShellCommand) -> Verdict {
    // PowerShell's plain commands and chains read alike, and whatever does not read passes.
    let directory = line.directory.as_ref().unwrap_or(&settings.directory);
    let script = shell::read(&line.text, directory);
    let mut warnings = Vec::new();
    match harm::check(settings, speaker, &script, directory).await {
        Verdict::Pass => {}
        Verdict::Warn(warning) => warnings.push(warning),
        refusal @ Verdict::Block(_) => return refusal,
    }
    match commit_warnings(settings, speaker, &script, directory).await {
        Ok(more) => warnings.extend(more),
        Err(refusal) => return Verdict::Block(refusal),
    }
    warnings.dedup();
    if warnings.is_empty() {
        return Verdict::Pass;
    }
    Verdict::Warn(warnings.join("\n"))
}

/// Git's own hook may not run at all. The error is the refusal of a commit.
async fn commit_warnings(
    settings: &Settings,
    speaker: &Speaker,
    script: &Script,
    directory: &Path,
) -> Result<Vec<String>, String> {
    let mut warnings = Vec::new();
    for commit in guard::commits(script, &settings.directory) {
        let variable = |name| commit.command.variable(name).map(str::to_owned);
        let committer = guard::Committer {
            settings: Settings {
                directory: commit.root,
                agent: variable("LEASEHOLD_AGENT").or_else(|| settings.agent.clone()),
                ..settings.clone()
            },
            speaker: Some(speaker.clone()),
            choice: variable(guard::VARIABLE).or_else(|| settings::variable(guard::VARIABLE)),
            words: GitCall::of(commit.command).and_then(|call| guard::commit_words(Some(&call))),
            directory: Some(directory.to_owned()),
        };
        match committer.rule(false, || Ok(commit.taken)).await {
            Ok(Some(ruling)) if ruling.is_refused => {
                let (cause, advice) = (ruling.explanation(), ruling.advice());
                return Err(format!(
                    "Leasehold stopped this command, and none of it has run. {cause}\n{advice}"
                ));
            }
            Ok(Some(ruling)) => {
                warnings.extend((!ruling.outcome.is_ok()).then(|| ruling.explanation()));
                warnings.extend(ruling.warning);
            }
            Ok(None) => {}
            Err(invalid) => warnings.push(format!("This commit could not be checked: {invalid}")),
        }
    }
    Ok(warnings)
}
