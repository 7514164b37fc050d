//! `leasehold hook EDITOR`: claims what an edit is about to touch, and releases it when the turn ends.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use leasehold_api::text::{self, Row};
use leasehold_api::{Outcome, Status, protection};
use leasehold_editors::Editor;
use leasehold_editors::hook::{self, Event, Kind, Verdict};
use serde_json::json;

use crate::checkout::{self, Checkouts, OnOffline};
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
    let read = std::io::stdin()
        .take(PAYLOAD_BYTES)
        .read_to_end(&mut payload)
        .map_err(|error| error.to_string());
    let event = match read.and_then(|_| hook::read(editor, &payload)) {
        Ok(event) => event,
        Err(problem) => {
            // Every editor takes 1 as a fault of the hook's, shows it, and goes on.
            eprintln!("leasehold: this edit was not checked: {problem}");
            return 1;
        }
    };
    let answer = hook::answer(&event, decide(settings.impatient(), &event).await);
    let _ = std::io::stdout()
        .write_all(answer.stdout.as_bytes())
        .and_then(|()| std::io::stdout().flush());
    eprint!("{}", answer.stderr);
    answer.code
}

async fn decide(mut settings: Settings, event: &Event) -> Verdict {
    settings.directory = event
        .cwd
        .clone()
        .filter(|cwd| cwd.is_dir())
        .unwrap_or(settings.directory);
    let conversation = event
        .conversation
        .clone()
        .unwrap_or_else(|| settings.directory.display().to_string());
    let speaker = Speaker {
        shares_shim: event.editor == Editor::Cursor,
        ..Speaker::new(&conversation, event.subagent.as_deref())
    };
    let hook = Hook {
        settings,
        editor: event.editor,
    };
    // What fails after an edit is left to the leases' expiry.
    match &event.kind {
        Kind::Edit(paths) => return hook.before_edit(&speaker, paths).await,
        Kind::ToolCall {
            tool,
            arguments,
            call_id,
        } => speaker.leave_note(&hook.settings.home, tool, arguments, call_id.as_deref()),
        Kind::Work => {
            for (client, control) in hook.visited(&speaker, false) {
                drop(client.note_work(&control).await);
            }
        }
        Kind::TurnEnd | Kind::SessionEnd => {
            let is_last = event.kind == Kind::SessionEnd;
            for (client, control) in hook.visited(&speaker, is_last) {
                let with_subagents = is_last && control.speaker.as_ref() == Some(&speaker);
                drop(client.finish_turn(&control, with_subagents).await);
            }
            if is_last {
                conversation::tidy(&hook.settings.home);
            }
        }
        Kind::Other => {}
    }
    Verdict::Pass
}

struct Hook {
    settings: Settings,
    editor: Editor,
}

impl Hook {
    fn client(&self, speaker: &Speaker, root: &Path) -> (Client, Control) {
        let settings = Settings {
            directory: root.to_owned(),
            ..self.settings.clone()
        };
        let name = speaker.hook_name(
            settings
                .agent
                .as_deref()
                .unwrap_or(&self.editor.to_string()),
        );
        let names = speaker.names(&settings.home, settings.agent.as_deref());
        let control = Control {
            speaker: Some(speaker.clone()),
            hook: Some(names),
            ..Control::default()
        };
        (
            Client::brief(settings, name).with_install_limit(INSTALL_LIMIT),
            control,
        )
    }

    /// A client for each checkout that the speaker, or `everyone` in its conversation, has worked in.
    /// Subagents come first, so that they report their changes while they still hold them.
    fn visited(
        &self,
        speaker: &Speaker,
        everyone: bool,
    ) -> impl Iterator<Item = (Client, Control)> {
        let mut visits = speaker.visits(&self.settings.home);
        let here = (
            speaker.clone(),
            checkout::root_of(&self.settings.directory).to_owned(),
        );
        visits.retain(|visit| {
            *visit != here && (everyone || visit.0 == *speaker) && visit.1.is_dir()
        });
        visits.push(here);
        visits.sort_by_key(|(visitor, _)| visitor.subagent.is_empty());
        visits
            .into_iter()
            .map(|(visitor, root)| self.client(&visitor, &root))
    }

    /// The files by checkout: the working directory's, or a file's own if only that has it or is set up.
    fn by_checkout(&self, paths: &[String]) -> BTreeMap<PathBuf, Vec<String>> {
        let (directory, checkouts) = (&self.settings.directory, Checkouts::new(&self.settings));
        let (here, mut found) = (checkouts.select(None), BTreeMap::<_, Vec<_>>::new());
        for path in paths {
            let file = directory.join(checkout::literal(path));
            let folder = file
                .ancestors()
                .skip(1)
                .find_map(|folder| dunce::canonicalize(folder).ok());
            let (own, file) = (
                folder.filter(|folder| checkout::is_set_up(folder)),
                file.display().to_string(),
            );
            // With a faulty settings file, the claim says what is wrong.
            let is_here = here
                .as_ref()
                .map_or(true, |here| checkouts.resolve(here, &file).is_some());
            let folder = match own {
                Some(own) if !is_here || !checkout::is_set_up(directory) => own,
                _ if is_here => directory.clone(),
                _ => continue,
            };
            found
                .entry(checkout::root_of(&folder).to_owned())
                .or_default()
                .push(file);
        }
        found
    }

    async fn before_edit(&self, speaker: &Speaker, paths: &[String]) -> Verdict {
        let mut warnings = Vec::new();
        for (root, files) in self.by_checkout(paths) {
            let (client, control) = self.client(speaker, &root);
            speaker.visit(&self.settings.home, &root);
            // A claim takes this many. Only a larger patch is claimed in parts.
            for files in files.chunks(protection::PATHS) {
                let claim = json!({"paths": files, "reason": "editing", "ttl_secs": TTL_SECS, "wait_secs": WAIT_SECS, "brief": false});
                let outcome = client
                    .call_with(
                        "claim",
                        claim.as_object().cloned().unwrap_or_default(),
                        &control,
                    )
                    .await;
                match outcome.status() {
                    Status::Ok => warnings.extend(
                        Row::from(&outcome)
                            .rows("stale")
                            .map(protection::stale_line),
                    ),
                    Status::Conflict => return Verdict::Block(refusal(&outcome)),
                    _ => return unchecked(checkout::policy_at(&root).offline, &outcome),
                }
            }
        }
        if warnings.is_empty() {
            Verdict::Pass
        } else {
            Verdict::Warn(warnings.join("\n"))
        }
    }
}

fn refusal(outcome: &Outcome) -> String {
    let (cause, next) = if Row::from(outcome).has("stale") {
        (
            "your copy is out of date",
            "Get the change, reread the file, then edit it.",
        )
    } else {
        (
            "another agent is working there",
            "Do not change it by other means. Work on something else and try again later, or call Leasehold's `claim` \
             with `wait_secs` to queue for it. If the holder is you, `claim` it again under that name.",
        )
    };
    let lines = [format!("Leasehold stopped this edit: {cause}.")]
        .into_iter()
        .chain(text::details(outcome));
    lines
        .chain([next.to_owned()])
        .collect::<Vec<_>>()
        .join("\n")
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
