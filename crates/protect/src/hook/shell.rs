//! Checks a shell line's commits before it runs, since git's own hook may not run at all.

use leasehold_api::Status;
use leasehold_client::identity::Speaker;
use leasehold_client::settings::{self, Settings};

use super::{ShellCommand, Verdict};
use crate::{guard, shell};

pub(super) async fn check_commits(
    settings: &Settings,
    speaker: &Speaker,
    line: &ShellCommand,
) -> Verdict {
    // PowerShell's plain commands and chains read alike, and whatever does not read passes.
    let directory = line.directory.as_ref().unwrap_or(&settings.directory);
    let script = shell::read(&line.text, directory);
    let mut verdict = Verdict::Pass;
    for commit in guard::commits(&script, &settings.directory) {
        let variable = |name| commit.command.variable(name).map(str::to_owned);
        let committer = guard::Committer {
            settings: Settings {
                directory: commit.root,
                agent: variable("LEASEHOLD_AGENT").or_else(|| settings.agent.clone()),
                ..settings.clone()
            },
            speaker: Some(speaker.clone()),
            choice: variable(guard::VARIABLE).or_else(|| settings::variable(guard::VARIABLE)),
        };
        match committer.rule(false, || Ok(commit.taken)).await {
            Ok(Some(ruling)) if ruling.is_refused => {
                let advice = match ruling.outcome.status() {
                    Status::Conflict => guard::ADVICE,
                    _ => "Tell the user; `leasehold doctor` shows what is wrong.",
                };
                let cause = ruling.explanation();
                return Verdict::Block(format!(
                    "Leasehold stopped this command, and none of it has run. {cause}\n{advice}"
                ));
            }
            Ok(Some(ruling)) if !ruling.outcome.is_ok() => {
                verdict = Verdict::Warn(ruling.explanation())
            }
            Ok(_) => {}
            Err(invalid) => {
                verdict = Verdict::Warn(format!("This commit could not be checked: {invalid}"))
            }
        }
    }
    verdict
}
