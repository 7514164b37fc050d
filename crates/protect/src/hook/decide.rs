//! Claims what an edit is about to touch, and releases it when the turn ends.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use leasehold_api::catalogue::CommonArgs;
use leasehold_api::leases::{Claim, ClaimArgs};
use leasehold_api::protection::{self, StaleCopies, StaleRow};
use leasehold_api::{Outcome, Status, text};
use leasehold_client::checkout::{self, Checkouts, OnOffline};
use leasehold_client::identity::{self, Speaker, ToolCall};
use leasehold_client::settings::Settings;
use leasehold_client::{Client, Control};

use super::{Event, Kind, ShellCommand, Verdict, news};
use crate::copies::{self, Occasion};
use crate::{editors, tracker};

const TTL_SECS: i64 = 300;
const WAIT_SECS: i64 = 3;
/// An editor gives a hook 20 s.
const INSTALL_LIMIT: Duration = Duration::from_secs(12);

/// Acts on an event, and adds the conversation's news to a verdict that reaches its model.
pub async fn decide(settings: Settings, event: &Event) -> Verdict {
    let hook = Hook::new(settings.impatient(), event);
    let verdict = act(&hook, event).await;
    news::add_to_verdict(&hook.settings.home, &hook.speaker, event, verdict)
}

async fn act(hook: &Hook, event: &Event) -> Verdict {
    match &event.kind {
        Kind::Edit(paths) => return hook.before_edit(paths).await,
        Kind::ToolCall {
            tool,
            arguments,
            call_id,
        } => {
            let call = ToolCall {
                tool,
                arguments,
                id: call_id.as_deref(),
            };
            let Settings {
                home, directory, ..
            } = &hook.settings;
            hook.speaker
                .leave_note(home, &call, directory, editors::editor_process());
        }
        Kind::Work(command) => hook.after_work(command).await,
        Kind::TurnEnd => hook.end_turn().await,
        Kind::SessionEnd => hook.end_session().await,
        Kind::TurnStart => hook.start_turn().await,
        Kind::Edited(_) => {}
        Kind::Shell(command) => {
            hook.before_command(command);
            return super::shell::check_commits(&hook.settings, &hook.speaker, command).await;
        }
        Kind::Other => {}
    }
    Verdict::Pass
}

struct Hook {
    settings: Settings,
    speaker: Speaker,
}

impl Hook {
    fn new(mut settings: Settings, event: &Event) -> Self {
        if let Some(cwd) = &event.cwd
            && cwd.is_dir()
        {
            settings.directory = cwd.clone();
        }
        let conversation = match &event.conversation {
            Some(id) => id.clone(),
            None => settings.directory.display().to_string(),
        };
        let speaker = Speaker::new(event.editor.name, &conversation, event.subagent.as_deref());
        speaker.introduce(&settings.home, settings.agent.as_deref());
        Self { settings, speaker }
    }

    async fn before_edit(&self, paths: &[String]) -> Verdict {
        let mut warnings = Vec::new();
        for (root, files) in self.by_checkout(paths) {
            let (client, control) = self.client(&self.speaker, &root);
            self.speaker.record_visit(&self.settings.home, &root);
            // Only a patch with more files than one claim takes is claimed in parts.
            for files in files.chunks(protection::PATHS) {
                let mut outcome = claim(&client, &control, files).await;
                news::collect(&self.settings.home, &self.speaker, &mut outcome);
                match outcome.status() {
                    Status::Ok => warnings.extend(stale_rows(&outcome).iter().map(StaleRow::line)),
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

    fn before_command(&self, command: &ShellCommand) {
        let editor = editors::editor_process();
        self.speaker
            .begin_command(&self.settings.home, &command.text, editor);
    }

    async fn after_work(&self, command: &ShellCommand) {
        self.speaker.end_command(&self.settings.home, &command.text);
        for root in self.own_checkouts() {
            let (client, control) = self.client(&self.speaker, &root);
            let expects_news = news::is_expected(&self.settings.home, &self.speaker);
            if let Some(mut outcome) = copies::note_work(&client, &control, expects_news).await {
                news::collect(&self.settings.home, &self.speaker, &mut outcome);
            }
        }
    }

    /// A turn that was interrupted has had no end.
    async fn start_turn(&self) {
        let home = &self.settings.home;
        self.speaker.end_commands(home);
        if !self.speaker.visits(home).is_empty() || news::is_expected(home, &self.speaker) {
            self.release_hook_leases(Occasion::TurnStart).await;
        }
    }

    /// A subagent has only one turn, so its claims end with it.
    async fn end_turn(&self) {
        self.speaker.end_commands(&self.settings.home);
        self.release_hook_leases(Occasion::TurnEnd).await;
        if !self.speaker.subagent.is_empty() {
            for root in self.own_checkouts() {
                let (client, control) = self.client(&self.speaker, &root);
                copies::release_claims(&client, &control).await;
            }
        }
    }

    async fn release_hook_leases(&self, occasion: Occasion) {
        for root in self.own_checkouts() {
            let (client, control) = self.client(&self.speaker, &root);
            let answer = copies::finish_turn(&client, &control, occasion).await;
            if let (Occasion::TurnStart, Some(mut outcome)) = (occasion, answer) {
                news::collect(&self.settings.home, &self.speaker, &mut outcome);
            }
        }
    }

    async fn end_session(&self) {
        for (visitor, root) in self.visits() {
            let (client, control) = self.client(&visitor, &root);
            let occasion = if visitor == self.speaker {
                Occasion::SessionEnd
            } else {
                Occasion::TurnEnd
            };
            copies::finish_turn(&client, &control, occasion).await;
            copies::release_claims(&client, &control).await;
            visitor.end_commands(&self.settings.home);
        }
        identity::tidy(&self.settings.home);
        news::tidy(&self.settings.home);
    }

    /// A client that acts as this speaker's hook, in the checkout at `root`.
    fn client(&self, speaker: &Speaker, root: &Path) -> (Client, Control) {
        let given_name = self.settings.agent.as_deref();
        let name = speaker.name(&self.settings.home);
        let control = Control {
            speaker: Some(speaker.clone()),
            hook: Some(speaker.names(&self.settings.home, given_name)),
            ..Control::default()
        };
        let settings = Settings {
            directory: root.to_owned(),
            ..self.settings.clone()
        };
        let client = Client::brief(settings, name, tracker()).with_install_limit(INSTALL_LIMIT);
        (client, control)
    }

    /// Who in this conversation has worked in which checkout, counting the present one. Subagents
    /// come first, so that they report their changes while they still hold the leases.
    fn visits(&self) -> Vec<(Speaker, PathBuf)> {
        let root = checkout::root_of(&self.settings.directory);
        let present = (self.speaker.clone(), root.to_owned());
        let mut visits = self.speaker.visits(&self.settings.home);
        visits.retain(|visit| *visit != present && visit.1.is_dir());
        visits.push(present);
        visits.sort_by_key(|(visitor, _)| visitor.subagent.is_empty());
        visits
    }

    fn own_checkouts(&self) -> impl Iterator<Item = PathBuf> {
        self.visits()
            .into_iter()
            .filter(|(visitor, _)| *visitor == self.speaker)
            .map(|(_, root)| root)
    }

    /// Groups files by the root of the checkout that claims them. That is the working directory's
    /// checkout, unless the file lies outside it or only the file's own checkout is set up. A file
    /// outside it, whose own checkout is not set up, is left out. A file in a submodule has a name
    /// in each repository around it, and is claimed in all of them.
    fn by_checkout(&self, paths: &[String]) -> BTreeMap<PathBuf, Vec<String>> {
        let directory = &self.settings.directory;
        let checkouts = Checkouts::new(&self.settings);
        let here = checkouts.select(None);
        let mut found = BTreeMap::<_, Vec<_>>::new();
        for path in paths {
            let file = directory.join(checkout::literal(path));
            let mut folders = file.ancestors().skip(1);
            let own_folder = folders.find_map(|folder| dunce::canonicalize(folder).ok());
            let nested = own_folder.as_deref().map(nested_roots).unwrap_or_default();
            let set_up_folder = own_folder
                .into_iter()
                .chain(nested.iter().cloned())
                .find(|folder| checkout::is_set_up(folder));
            let file = file.display().to_string();
            let is_here = match &here {
                Ok(here) => checkouts.resolve(here, &file).is_some(),
                // The settings file is faulty, and the claim will say so.
                Err(_) => true,
            };
            let folder = match set_up_folder {
                Some(folder) if !is_here || !checkout::is_set_up(directory) => folder,
                _ if is_here => directory.clone(),
                _ => continue,
            };
            let mut roots = BTreeSet::from_iter(nested);
            roots.insert(checkout::root_of(&folder).to_owned());
            for root in roots {
                found.entry(root).or_default().push(file.clone());
            }
        }
        found
    }
}

/// The root of the submodule that a folder is in, and those of its superprojects. Else none.
fn nested_roots(folder: &Path) -> Vec<PathBuf> {
    let own = checkout::root_of(folder);
    let mut roots: Vec<_> = checkout::superprojects(own).map(Path::to_owned).collect();
    if !roots.is_empty() {
        roots.insert(0, own.to_owned());
    }
    roots
}

async fn claim(client: &Client, control: &Control, files: &[String]) -> Outcome {
    let args = ClaimArgs {
        paths: Some(files.to_vec()),
        reason: Some("editing".to_owned()),
        ttl_secs: Some(TTL_SECS),
        wait_secs: Some(WAIT_SECS),
        brief: Some(false),
        ..ClaimArgs::default()
    };
    client
        .call_as::<Claim>(&args, &CommonArgs::default(), control)
        .await
}

fn stale_rows(outcome: &Outcome) -> Vec<StaleRow> {
    outcome.part::<StaleCopies>().unwrap_or_default().stale
}

fn refusal(outcome: &Outcome) -> String {
    let (cause, advice) = if !stale_rows(outcome).is_empty() {
        (
            "your copy is out of date",
            "Get the change, reread the file, then edit it.",
        )
    } else {
        (
            "another agent is working there",
            "Do not change it by other means. Work on something else and try again later, or call \
             Leasehold's `claim` with `wait_secs` to queue for it. If the holder is you, `claim` \
             it again under that name.",
        )
    };
    let mut lines = vec![format!("Leasehold stopped this edit: {cause}.")];
    lines.extend(text::details(outcome));
    lines.push(advice.to_owned());
    lines.join("\n")
}

/// The verdict on an edit whose claim got no answer.
fn unchecked(policy: OnOffline, failure: &Outcome) -> Verdict {
    let cause = text::printable(&failure.message());
    match policy {
        OnOffline::Warn => Verdict::Warn(format!(
            "This edit goes ahead without a lease, so another agent may be changing the file too. \
             {cause}"
        )),
        OnOffline::Block => Verdict::Block(format!(
            "Leasehold stopped this edit: it could not get a lease, and this project allows no \
             edit without one. {cause} Tell the user; `leasehold doctor` shows what is wrong."
        )),
    }
}
