//! Holds what a `[[commands]]` rule asks for, from the hook before a command to the hook after it.

mod advice;
mod holds;
mod keeper;

use std::path::{Path, PathBuf};

use leasehold_api::catalogue::CommonArgs;
use leasehold_api::leases::{Claim, ClaimArgs, Granted};
use leasehold_api::scopes::Scope;
use leasehold_api::{Outcome, Status};
use leasehold_client::Control;
use leasehold_client::checkout::{self, OnOffline, OnShell, Policy, PoolKind, Takes};
use leasehold_client::settings::RUN_VARIABLE;

use self::holds::{Held, Hold};
pub use self::keeper::keep;
use super::decide::Hook;
use super::{ShellCommand, Verdict, news};
use crate::editors;
use crate::shell::{self, Command, Word};

/// What one rule wants for one command of a line.
struct Need {
    root: PathBuf,
    policy: Policy,
    takes: Takes,
    pattern: String,
    command: Command,
}

impl Need {
    /// The variable through which the command learns its member, and the pool's members.
    fn variable(&self) -> Option<(&str, &[String])> {
        let Takes::Pool(name) = &self.takes else {
            return None;
        };
        let pool = self.policy.pools.get(name)?;
        match &pool.kind {
            PoolKind::Members(members) => Some((pool.variable.as_deref()?, members)),
            PoolKind::Slots(_) => None,
        }
    }

    /// The member that the line has given the command already.
    fn member(&self) -> Option<&str> {
        let (variable, members) = self.variable()?;
        let value = self.command.variable(variable)?;
        members.iter().any(|it| it == value).then_some(value)
    }

    fn scope(&self) -> Scope {
        match &self.takes {
            Takes::Lock { scope, .. } => *scope,
            Takes::Pool(name) => self
                .policy
                .pools
                .get(name)
                .map(|it| it.scope)
                .unwrap_or_default(),
        }
    }

    /// What an agent gives `claim` to take the same.
    fn claim(&self) -> ClaimArgs {
        match (&self.takes, self.member()) {
            (_, Some(member)) => ClaimArgs {
                any_of: Some(vec![member.to_owned()]),
                ..ClaimArgs::default()
            },
            (Takes::Pool(name), None) => ClaimArgs {
                pool: Some(name.clone()),
                ..ClaimArgs::default()
            },
            (Takes::Lock { name, slots, .. }, None) => ClaimArgs {
                locks: Some(vec![name.clone()]),
                slots: slots.map(i64::from),
                ..ClaimArgs::default()
            },
        }
    }
}

fn needs(line: &ShellCommand, directory: &Path) -> Vec<Need> {
    let start = line.directory.as_deref().unwrap_or(directory);
    let mut needs: Vec<Need> = Vec::new();
    let mut known: Option<(PathBuf, Policy)> = None;
    for command in shell::read(&line.text, start).commands {
        let place = command.directory.as_deref().unwrap_or(start);
        let root = checkout::root_of(if checkout::is_set_up(place) {
            place
        } else {
            directory
        });
        known.take_if(|(last, _)| last != root);
        let (_, policy) = known.get_or_insert_with(|| (root.to_owned(), checkout::policy_at(root)));
        let arguments = Vec::from_iter(command.arguments().iter().map(Word::literal));
        let under_run = command.variable(RUN_VARIABLE).unwrap_or_default();
        for rule in policy
            .commands
            .iter()
            .filter(|_| policy.shell != OnShell::Off)
        {
            let name = rule.takes.name();
            let is_had = under_run
                .split(',')
                .any(|it| it.trim().eq_ignore_ascii_case(name))
                || needs
                    .iter()
                    .any(|it| it.root == root && it.takes == rule.takes);
            let program = command.program().filter(|_| !is_had);
            if let Some(pattern) = program.and_then(|it| rule.matching(it, &arguments)) {
                needs.push(Need {
                    root: root.to_owned(),
                    policy: policy.clone(),
                    takes: rule.takes.clone(),
                    pattern: pattern.to_owned(),
                    command: command.clone(),
                });
            }
        }
    }
    needs
}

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
                    self.give_back(hold).await;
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
            hold.save();
            keeper::start(&hold);
        }
        if warnings.is_empty() {
            return Verdict::Pass;
        }
        Verdict::Warn(warnings.join("\n"))
    }

    async fn take(&self, need: &Need, line: &ShellCommand, hold: &mut Hold) -> Verdict {
        // No hook tells when such a command ends.
        if line.is_background || need.command.is_background {
            return Verdict::Block(advice::background(need));
        }
        let home = &self.settings.home;
        let mut earlier = Hold::of_refusal(home, &self.speaker, need.takes.name());
        let mut outcome = self.claim_for(need).await;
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
        if let (Some((variable, _)), None) = (need.variable(), need.member()) {
            earlier.held.extend(taken);
            earlier.save();
            return Verdict::Block(advice::member(need, variable, &grant.chosen.join(",")));
        }
        hold.held.extend(taken);
        earlier.held.retain(|it| !hold.has(it));
        self.give_back(earlier).await;
        Verdict::Pass
    }

    async fn claim_for(&self, need: &Need) -> Outcome {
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
            ..need.claim()
        };
        let common = CommonArgs::quietly_in(need.scope());
        client.call_as::<Claim>(&args, &common, &control).await
    }

    pub(super) async fn end_hold(&self, line: &ShellCommand) {
        let hold = Hold::of_command(&self.settings.home, &self.speaker, &line.text);
        self.give_back(hold).await;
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
