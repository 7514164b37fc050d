//! `leasehold guard`: prints the commit guard's ruling.

use std::io::{self, IsTerminal};

use leasehold_api::Outcome;
use leasehold_client::settings::Settings;
use leasehold_protect::editors;
use leasehold_protect::guard::{self, Ruling};
use serde::Serialize;

use crate::output::Output;

const ADVICE_TO_PERSON: &str = "Unstage those paths or try again later. If a holder is you, name it in \
                      LEASEHOLD_AGENT. To commit all the same: LEASEHOLD_GUARD=off git commit";

/// What `--json` adds to the server's answer.
#[derive(Serialize)]
struct Verdict {
    refused: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

pub async fn run(
    settings: Settings,
    only_warn: bool,
    refusal_code: u8,
    output: Output,
) -> Result<i32, Outcome> {
    let Some(ruling) = guard::check(settings, only_warn).await? else {
        return Ok(0);
    };
    let code = if ruling.is_refused { refusal_code } else { 0 };
    if output.json {
        let verdict = Verdict {
            refused: ruling.is_refused,
            warning: ruling.warning,
        };
        output.show(&ruling.outcome.and(&verdict), String::new);
        return Ok(code.into());
    }
    if !ruling.outcome.is_ok() {
        explain(&ruling);
    }
    if let Some(warning) = &ruling.warning {
        eprintln!("leasehold: warning: {warning}");
    }
    Ok(code.into())
}

fn explain(ruling: &Ruling) {
    let label = if ruling.is_refused {
        "commit refused"
    } else {
        "warning"
    };
    eprintln!("leasehold: {label}: {}", ruling.explanation());
    if ruling.is_refused {
        let is_person = io::stderr().is_terminal() && editors::speaker_of_environment().is_none();
        if is_person {
            eprintln!("{ADVICE_TO_PERSON}");
        } else {
            eprintln!("{}", ruling.advice());
        }
    }
}
