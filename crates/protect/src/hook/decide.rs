//! What each of an editor's events leads to.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use leasehold_client::checkout;
use leasehold_client::identity::{self, Speaker, ToolCall};
use leasehold_client::settings::Settings;
use leasehold_client::{Client, Control};

use super::watch::{Actions, Finished, Watch};
use super::{Event, Kind, ShellCommand, Verdict, news, reach};
use crate::conflicts::live::{self, Moment};
use crate::copies::{self, Occasion};
use crate::{editors, tracker};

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
            hook.watch().note_turn(&Actions::new(), false);
        }
        Kind::Work(command) => hook.after_work(command).await,
        Kind::TurnEnd => hook.end_turn(event.follows_failure).await,
        Kind::SessionEnd => hook.end_session().await,
        Kind::TurnStart => hook.start_turn().await,
        Kind::Edited(paths) => hook.after_edit(paths).await,
        Kind::Shell(command) => return hook.before_command(command).await,
        Kind::Other => {}
    }
    Verdict::Pass
}

pub(super) struct Hook {
    pub settings: Settings,
    pub speaker: Speaker,
    began: Instant,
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
        Self {
            settings,
            speaker,
            began: Instant::now(),
        }
    }

    fn watch(&self) -> Watch<'_> {
        Watch {
            settings: &self.settings,
            speaker: &self.speaker,
        }
    }

    async fn before_edit(&self, paths: &[String]) -> Verdict {
        // The claim may wait for a holder, whose last write must not be taken for this edit's.
        let verdict = self.claim_for_edit(paths).await;
        let watch = self.watch();
        let actions = watch.edit(paths);
        watch.note_turn(&actions, false);
        if !matches!(verdict, Verdict::Block(_)) {
            watch.look_before(&actions);
            watch.begin(actions);
        }
        verdict
    }

    async fn after_edit(&self, paths: &[String]) {
        let watch = self.watch();
        let actions = watch.edit(paths);
        watch.finish(&actions);
        for root in self.own_checkouts().filter(|it| actions.contains_key(it)) {
            let (client, control) = self.client(&self.speaker, &root);
            live::follow(&client, &control, Moment::Changed, self.began).await;
        }
    }

    /// The check reads the record, so the look comes first. A refused command never begins.
    async fn before_command(&self, command: &ShellCommand) -> Verdict {
        let watch = self.watch();
        let actions = watch.command(command);
        watch.look_before(&actions);
        let verdict = match super::shell::check(&self.settings, &self.speaker, command).await {
            refusal @ Verdict::Block(_) => refusal,
            Verdict::Pass => self.hold_for(command).await,
            Verdict::Warn(warning) => match self.hold_for(command).await {
                Verdict::Pass => Verdict::Warn(warning),
                Verdict::Warn(more) => Verdict::Warn(format!("{warning}\n{more}")),
                refusal => refusal,
            },
        };
        let will_run = !matches!(verdict, Verdict::Block(_));
        watch.note_turn(&actions, will_run);
        if will_run {
            watch.begin(actions);
            let editor = editors::editor_process();
            self.speaker
                .begin_command(&self.settings.home, &command.text, editor);
        }
        verdict
    }

    async fn after_work(&self, command: &ShellCommand) {
        self.end_hold(command).await;
        let Finished { changed, unchanged } = self.watch().finish_command(command);
        self.speaker.end_command(&self.settings.home, &command.text);
        for root in self.own_checkouts() {
            let (client, control) = self.client(&self.speaker, &root);
            let expects_news = news::is_expected(&self.settings.home, &self.speaker);
            let answer = copies::note_work(&client, &control, expects_news, &unchanged).await;
            for mut outcome in answer.into_iter().chain(client.tend_scopes(&control).await) {
                news::collect(&self.settings.home, &self.speaker, &mut outcome);
            }
            // A fetch changes no file, but may bring a base branch that conflicts.
            if changed.contains(&root) || reach::fetches(&self.settings.directory, command) {
                live::follow(&client, &control, Moment::Changed, self.began).await;
            }
        }
    }

    /// A turn that was interrupted has had no end.
    async fn start_turn(&self) {
        let home = &self.settings.home;
        self.speaker.end_commands(home);
        self.end_holds().await;
        self.watch().end_turn(false);
        self.watch().note_turn(&Actions::new(), false);
        if !self.speaker.visits(home).is_empty() || news::is_expected(home, &self.speaker) {
            self.release_hook_leases(Occasion::TurnStart).await;
        }
        self.follow_branches(Moment::TurnStart).await;
    }

    /// A subagent has only one turn, so its claims end with it.
    async fn end_turn(&self, is_command_cut_short: bool) {
        self.watch().end_turn(is_command_cut_short);
        self.speaker.end_commands(&self.settings.home);
        self.end_holds().await;
        self.release_hook_leases(Occasion::TurnEnd).await;
        if !self.speaker.subagent.is_empty() {
            for root in self.own_checkouts() {
                let (client, control) = self.client(&self.speaker, &root);
                copies::release_claims(&client, &control).await;
            }
        }
        self.follow_branches(Moment::TurnEnd).await;
    }

    async fn follow_branches(&self, moment: Moment) {
        for root in self.own_checkouts() {
            let (client, control) = self.client(&self.speaker, &root);
            live::follow(&client, &control, moment, self.began).await;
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
        self.watch().end_session();
        self.end_holds().await;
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
    pub fn client(&self, speaker: &Speaker, root: &Path) -> (Client, Control) {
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
}
