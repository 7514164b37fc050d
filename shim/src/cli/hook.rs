//! `leasehold hook EDITOR`: claims what an edit is about to touch, and releases it when the turn ends.

use std::io::{Read, Write};
use std::time::Duration;

use leasehold_editors::Editor;
use leasehold_editors::hook::{self, Event, Kind, Verdict};
use leasehold_protocol::text::{self, Row};
use leasehold_protocol::{Outcome, Status, protection};
use serde_json::json;

use crate::checkout::{Checkouts, OnOffline};
use crate::client::{Client, Control};
use crate::conversation::{self, Speaker};
use crate::settings::Settings;

/// An edit's payload holds the file's whole new text.
const PAYLOAD_BYTES: u64 = 64 << 20;
const TTL_SECS: u64 = 300;
const WAIT_SECS: u64 = 3;
/// An editor gives a hook 20 s.
const INSTALL_LIMIT: Duration = Duration::from_secs(12);

pub async fn run(settings: Settings, editor: Editor) -> i32 {
    let mut payload = Vec::new();
    let read = std::io::stdin().take(PAYLOAD_BYTES).read_to_end(&mut payload).map_err(|error| error.to_string());
    let event = match read.and_then(|_| hook::read(editor, &payload)) {
        Ok(event) => event,
        Err(problem) => {
            // Every editor takes 1 as a fault of the hook's, shows it, and goes on.
            eprintln!("leasehold: this edit was not checked: {problem}");
            return 1;
        }
    };
    let answer = hook::answer(&event, decide(settings.impatient(), &event).await);
    let _ = std::io::stdout().write_all(answer.stdout.as_bytes()).and_then(|()| std::io::stdout().flush());
    eprint!("{}", answer.stderr);
    answer.code
}

async fn decide(mut settings: Settings, event: &Event) -> Verdict {
    settings.directory = event.cwd.clone().filter(|cwd| cwd.is_dir()).unwrap_or(settings.directory);
    let conversation = event.conversation.clone().unwrap_or_else(|| settings.directory.display().to_string());
    let speaker = Speaker {
        shares_shim: event.editor == Editor::Cursor,
        ..Speaker::new(&conversation, event.subagent.as_deref())
    };
    let name = speaker.hook_name(settings.agent.as_deref().unwrap_or(&event.editor.to_string()));
    let names = speaker.names(&settings.home, settings.agent.as_deref());
    let control = Control { speaker: Some(speaker.clone()), hook: Some(names), ..Control::default() };
    let client = Client::brief(settings.clone(), name).with_install_limit(INSTALL_LIMIT);
    // What fails after an edit is left to the leases' expiry.
    match &event.kind {
        Kind::Edit(paths) => return before_edit(&settings, &client, &control, paths).await,
        Kind::ToolCall { tool, arguments, call_id } => {
            speaker.leave_note(&settings.home, tool, arguments, call_id.as_deref())
        }
        Kind::Work => drop(client.note_work(&control).await),
        Kind::TurnEnd => drop(client.finish_turn(&control, false).await),
        Kind::SessionEnd => {
            drop(client.finish_turn(&control, true).await);
            conversation::tidy(&settings.home);
        }
        Kind::Other => {}
    }
    Verdict::Pass
}

async fn before_edit(settings: &Settings, client: &Client, control: &Control, paths: &[String]) -> Verdict {
    let checkouts: &Checkouts = &client.checkouts;
    let checkout = match checkouts.select(None) {
        Ok(checkout) => checkout,
        Err(failure) => return unchecked(OnOffline::Warn, &failure),
    };
    let absolute = paths
        .iter()
        .map(|path| settings.directory.join(path.replace(char::is_control, "\u{fffd}")).display().to_string());
    let inside: Vec<String> = absolute.filter(|path| checkouts.resolve(&checkout, path).is_some()).collect();
    let mut warnings = Vec::new();
    // A claim takes this many. Only a larger patch is claimed in parts.
    for files in inside.chunks(protection::PATHS) {
        let claim =
            json!({"paths": files, "reason": "editing", "ttl_secs": TTL_SECS, "wait_secs": WAIT_SECS, "brief": false});
        let outcome = client.call_with("claim", claim.as_object().cloned().unwrap_or_default(), control).await;
        match outcome.status() {
            Status::Ok => warnings.extend(Row::from(&outcome).rows("stale").map(protection::stale_line)),
            Status::Conflict => return Verdict::Block(refusal(&outcome)),
            _ => return unchecked(checkout.policy.offline, &outcome),
        }
    }
    if warnings.is_empty() { Verdict::Pass } else { Verdict::Warn(warnings.join("\n")) }
}

fn refusal(outcome: &Outcome) -> String {
    let (cause, next) = if Row::from(outcome).has("stale") {
        ("your copy is out of date", "Get the change, reread the file, then edit it.")
    } else {
        (
            "another agent is working there",
            "Do not change it by other means. Work on something else and try again later, or call Leasehold's `claim` \
             with `wait_secs` to queue for it. If the holder is you, `claim` it again under that name.",
        )
    };
    let lines = [format!("Leasehold stopped this edit: {cause}.")].into_iter().chain(text::details(outcome));
    lines.chain([next.to_owned()]).collect::<Vec<_>>().join("\n")
}

fn unchecked(policy: OnOffline, failure: &Outcome) -> Verdict {
    let cause = text::printable(failure.message());
    match policy {
        OnOffline::Warn => Verdict::Warn(format!(
            "This edit goes ahead without a lease, so another agent may be changing the file too. {cause}"
        )),
        OnOffline::Block => Verdict::Block(format!(
            "Leasehold stopped this edit: it could not get a lease, and this project allows no edit without one. {cause} \
             Tell the user; `leasehold doctor` shows what is wrong."
        )),
    }
}
