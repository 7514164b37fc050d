//! Which rules the commands of a line meet, and what each of those asks for.

use std::path::{Path, PathBuf};

use leasehold_api::leases::ClaimArgs;
use leasehold_api::scopes::Scope;
use leasehold_client::checkout::{self, OnShell, Policy, Pool, PoolKind, Takes};
use leasehold_client::settings::RUN_VARIABLE;

use crate::hook::ShellCommand;
use crate::shell::{self, Command, Word};

/// What one rule wants for one command of a line.
pub(super) struct Need {
    pub root: PathBuf,
    pub policy: Policy,
    pub takes: Takes,
    pub pattern: String,
    pub command: Command,
    /// `leasehold run` takes it for the command.
    pub is_under_run: bool,
}

impl Need {
    fn pool(&self) -> Option<&Pool> {
        let Takes::Pool(name) = &self.takes else {
            return None;
        };
        self.policy.pools.get(name)
    }

    pub fn members(&self) -> Option<&[String]> {
        match &self.pool()?.kind {
            PoolKind::Members(members) => Some(members),
            PoolKind::Slots(_) => None,
        }
    }

    /// The variable through which the command learns its member, and the pool's members.
    pub fn variable(&self) -> Option<(&str, &[String])> {
        self.pool()?.variable.as_deref().zip(self.members())
    }

    /// The member that the line has given the command already.
    pub fn member(&self) -> Option<&str> {
        let (variable, members) = self.variable()?;
        let value = self.command.variable(variable)?;
        members.iter().any(|it| it == value).then_some(value)
    }

    fn is_like(&self, other: &Self) -> bool {
        (&self.root, &self.takes, self.member(), self.is_under_run)
            == (
                &other.root,
                &other.takes,
                other.member(),
                other.is_under_run,
            )
    }

    pub fn scope(&self) -> Scope {
        match &self.takes {
            Takes::Lock { scope, .. } => *scope,
            Takes::Pool(_) => self.pool().map(|pool| pool.scope).unwrap_or_default(),
        }
    }

    /// What an agent gives `claim` to take the same.
    pub fn claim(&self) -> ClaimArgs {
        match &self.takes {
            Takes::Pool(name) => ClaimArgs {
                pool: Some(name.clone()),
                ..ClaimArgs::default()
            },
            Takes::Lock { name, slots, .. } => ClaimArgs {
                locks: Some(vec![name.clone()]),
                slots: slots.map(i64::from),
                ..ClaimArgs::default()
            },
        }
    }
}

pub(super) fn needs(line: &ShellCommand, directory: &Path) -> Vec<Need> {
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
            let Some(pattern) = command
                .program()
                .and_then(|it| rule.matching(it, &arguments))
            else {
                continue;
            };
            let need = Need {
                root: root.to_owned(),
                policy: policy.clone(),
                takes: rule.takes.clone(),
                pattern: pattern.to_owned(),
                command: command.clone(),
                is_under_run: under_run
                    .split(',')
                    .any(|it| it.trim().eq_ignore_ascii_case(name)),
            };
            if !needs.iter().any(|earlier| earlier.is_like(&need)) {
                needs.push(need);
            }
        }
    }
    needs
}
