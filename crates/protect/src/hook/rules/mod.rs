//! Holds what a `[[commands]]` rule asks for, from the hook before a command to the hook after it.

mod advice;
mod holds;
mod keeper;
mod needs;

use leasehold_api::catalogue::CommonArgs;
use leasehold_api::leases::{Claim, ClaimArgs, Granted};
use leasehold_api::{Outcome, Status};
use leasehold_client::Control;
use leasehold_client::checkout::{OnOffline, OnShell};

use self::holds::{Held, Hold};
pub use self::keeper::keep;
use self::needs::{Need, needs};
use super::decide::Hook;
use super::{ShellCommand, Verdict, news};
use crate::editors;
use crate::shell::{Command, Word};

impl Hook {
    /// Takes all that the line needs, or else none of it.
    pub(super) async fn hold_for(&self, line: &ShellCommand) -> Verdict {
        let home = &self.settings.home;
        let needs = needs(line, &self.settings.directory);
        let mut hold = Hold::of_command(home, &self.speaker, &line.text);
        let mut warnings = Vec::new();
        for need in &needs {
            match self.take(need, line, &mut hold).await {
                Verdict::Pass => {}
                Verdict::Block(cause) if need.policy.shell == OnShell::Block => {
                    // The same line may be running already.
                    if !hold.is_saved() {
                        self.give_back(hold).await;
                    }
                    let stopped = "Leasehold stopped this command, and none of it has run.";
                    return Verdict::Block(format!("{stopped} {cause}"));
                }
                Verdict::Warn(warning) | Verdict::Block(warning) => warnings.push(warning),
            }
        }
        if !hold.held.is_empty() {
            hold.editor = editors::editor_process();
            hold.signs = needs.iter().map(|need| sign(&need.command)).collect();
            hold.signs.push(line.text.clone());
            hold.twins += u32::from(hold.is_saved());
            hold.save();
            keeper::start(&hold);
        }
        if warnings.is_empty() {
            return Verdict::Pass;
        }
        Verdict::Warn(warnings.join("\n"))
    }

    async fn take(&self, need: &Need, line: &ShellCommand, hold: &mut Hold) -> Verdict {
        let home = &self.settings.home;
        let mut earlier = Hold::of_refusal(home, &self.speaker, need.takes.name());
        if need.is_under_run {
            self.give_back(earlier).await;
            return Verdict::Pass;
        }
        // No hook tells when such a command ends.
        if line.is_background || need.command.is_background {
            return Verdict::Block(advice::background(need));
        }
        let (mut outcome, must_be_told) = self.claim_member_or_lock(need, &earlier).await;
        let grant = outcome.reply::<Granted>();
        news::collect(home, &self.speaker, &mut outcome);
        let grant = match grant {
            Ok(grant) => grant,
            Err(_) if outcome.status() == Status::Conflict => {
                earlier.save();
                return Verdict::Block(advice::busy(need, &outcome));
            }
            Err(_) if need.policy.offline == OnOffline::Block => {
                return Verdict::Block(advice::unchecked(need, &outcome));
            }
            Err(_) => return Verdict::Warn(advice::unchecked(need, &outcome)),
        };
        // What the agent had claimed for itself stays its own, unless it did so on our advice.
        let mut renewed = grant.renewed.renewed_locks;
        let others = Hold::all_of(home, &self.speaker);
        let held = |lock: String| Held {
            root: need.root.clone(),
            scope: need.scope(),
            lock,
        };
        let was_advised = earlier.is_saved();
        renewed.retain(|lock| was_advised || others.iter().any(|it| it.has(&held(lock.clone()))));
        let taken = grant.new.new_locks.into_iter().chain(renewed).map(held);
        if let Some((variable, _)) = need.variable().filter(|_| must_be_told) {
            earlier.held.extend(taken);
            earlier.save();
            return Verdict::Block(advice::member(need, variable, &grant.chosen.join(",")));
        }
        hold.held.extend(taken);
        earlier.held.retain(|it| !hold.has(it));
        self.give_back(earlier).await;
        match need.members() {
            Some(_) if need.variable().is_none() => {
                Verdict::Warn(advice::chosen(need, &grant.chosen.join(",")))
            }
            _ => Verdict::Pass,
        }
    }

    /// Also returns whether the command has yet to be given the member that was claimed.
    async fn claim_member_or_lock(&self, need: &Need, earlier: &Hold) -> (Outcome, bool) {
        let Some((_, members)) = need.variable() else {
            return (self.claim_for(need, need.claim()).await, false);
        };
        let any_of = |members| ClaimArgs {
            any_of: Some(members),
            ..ClaimArgs::default()
        };
        if let Some(member) = need.member() {
            let outcome = self.claim_for(need, any_of(vec![member.to_owned()])).await;
            if outcome.status() != Status::Conflict {
                return (outcome, false);
            }
        }
        // The agent's own running commands keep their members to themselves.
        let running = Hold::all_of(&self.settings.home, &self.speaker);
        let in_use = running
            .iter()
            .filter(|it| it.file != earlier.file)
            .flat_map(|it| &it.held);
        let is_free = |member: &&String| !in_use.clone().any(|held| held.lock == **member);
        let free = Vec::from_iter(members.iter().filter(is_free).cloned());
        let args = if free.is_empty() {
            need.claim()
        } else {
            any_of(free)
        };
        (self.claim_for(need, args).await, true)
    }

    async fn claim_for(&self, need: &Need, args: ClaimArgs) -> Outcome {
        let (client, _) = self.client(&self.speaker, &need.root);
        // It is an ordinary claim of the conversation's, so that the agent can queue for the same.
        let control = Control {
            speaker: Some(self.speaker.clone()),
            ..Control::default()
        };
        // The reason has only the rule's words, because the command's own may hold secrets.
        let args = ClaimArgs {
            reason: Some(format!("running {}", need.pattern)),
            brief: Some(false),
            ..args
        };
        let common = CommonArgs::quietly_in(need.scope());
        client.call_as::<Claim>(&args, &common, &control).await
    }

    pub(super) async fn end_hold(&self, line: &ShellCommand) {
        // The editor has moved it to the background, so it is held until the turn ends.
        if line.is_background {
            return;
        }
        let mut hold = Hold::of_command(&self.settings.home, &self.speaker, &line.text);
        if hold.twins == 0 {
            return self.give_back(hold).await;
        }
        hold.twins -= 1;
        hold.save();
    }

    /// A command that was refused by its user, or interrupted, has no hook after it.
    pub(super) async fn end_holds(&self) {
        for hold in Hold::all_of(&self.settings.home, &self.speaker) {
            self.give_back(hold).await;
        }
    }

    /// Releases what no other command of this speaker still needs.
    async fn give_back(&self, hold: Hold) {
        hold.forget();
        if hold.held.is_empty() {
            return;
        }
        let others = Hold::all_of(&self.settings.home, &self.speaker);
        for held in &hold.held {
            if !others.iter().any(|other| other.has(held)) {
                let (client, _) = self.client(&self.speaker, &held.root);
                client.release_lock(held.scope, &held.lock).await;
            }
        }
    }
}

/// The start of a command, as its process would show it.
fn sign(command: &Command) -> String {
    let arguments = command.arguments().iter().map_while(Word::literal);
    String::from_iter(command.program().into_iter().chain(arguments))
}
