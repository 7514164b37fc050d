//! Claims what an edit is about to touch.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use leasehold_api::catalogue::CommonArgs;
use leasehold_api::leases::{
    Blocked, Claim, ClaimArgs, ClaimsList, ClaimsListArgs, LeasePage, LeaseRow, NewResources,
    RenewedResources,
};
use leasehold_api::protection::{self, StaleCopies, StaleRow};
use leasehold_api::{Outcome, Status, text};
use leasehold_client::checkout::{self, Checkouts, OnOffline};
use leasehold_client::{Client, Control};
use leasehold_core::fold;

use super::decide::Hook;
use super::terms::{self, Edited, Reach, Terms};
use super::{Verdict, news};
use crate::conflicts::live::Base;
use crate::sources::merge_command;

const TTL_SECS: i64 = 300;
const WAIT_SECS: i64 = 3;
/// Each file of a patch costs a request.
const SYMBOL_FILES_MAX: usize = 10;
/// How often an edit that goes ahead in spite of clashes asks for the rest of its files.
const CLAIMS_MAX: usize = 5;

impl Hook {
    pub(super) async fn claim_for_edit(&self, paths: &[String]) -> Verdict {
        let mut warnings = Vec::new();
        for (root, files) in self.by_checkout(paths) {
            let (client, control) = self.client(&self.speaker, &root);
            self.speaker.record_visit(&self.settings.home, &root);
            for (terms, files) in terms::sort(&client.checkouts, files) {
                let control = Control {
                    confined: terms.reach == Reach::Checkout,
                    ..control.clone()
                };
                for files in files.chunks(protection::PATHS) {
                    match self.claim_on(&terms, &client, &control, files).await {
                        Ok(more) => warnings.extend(more),
                        Err(outcome) if outcome.status() == Status::Conflict => {
                            return Verdict::Block(refusal(&outcome, terms.reach));
                        }
                        Err(failure) => {
                            return unchecked(checkout::policy_at(&root).offline, &failure);
                        }
                    }
                }
            }
        }
        if warnings.is_empty() {
            Verdict::Pass
        } else {
            Verdict::Warn(warnings.join("\n"))
        }
    }

    /// Returns the warnings, or the answer that leaves the edit without its lease.
    async fn claim_on(
        &self,
        terms: &Terms,
        client: &Client,
        control: &Control,
        files: &[Edited],
    ) -> Result<Vec<String>, Outcome> {
        let mut warnings = Vec::new();
        let mut files = Vec::from_iter(files);
        let wait_secs = if terms.only_warns { 0 } else { WAIT_SECS };
        for _ in 0..CLAIMS_MAX {
            let paths: Vec<_> = files.iter().map(|file| file.given.clone()).collect();
            let mut outcome = claim(client, control, &paths, wait_secs).await;
            news::collect(&self.settings.home, &self.speaker, &mut outcome);
            if outcome.is_ok() {
                let stale = self.unheard(client, stale_rows(&outcome));
                warnings.extend(stale.iter().map(StaleRow::line));
                self.warn_of_symbols(client, control, &paths, &outcome)
                    .await;
                break;
            }
            if !terms.only_warns || outcome.status() != Status::Conflict {
                return Err(outcome);
            }
            warnings.push(clash(&outcome));
            // A claim is all or nothing, and the files that are free still need their lease.
            let held = outcome.part::<Blocked>().unwrap_or_default().conflicts;
            let held: BTreeSet<_> = held.iter().map(|row| fold(&row.requested.path)).collect();
            files.retain(|file| !held.contains(&fold(&file.name)));
            if files.is_empty() || files.len() == paths.len() {
                break;
            }
        }
        Ok(warnings)
    }

    /// Leaves out what has been said before, as a stale copy or as a conflict with the base branch.
    fn unheard(&self, client: &Client, mut stale: Vec<StaleRow>) -> Vec<StaleRow> {
        let is_unsaid = |key: &str| news::is_unsaid(&self.settings.home, &self.speaker, key);
        stale.retain(|row| is_unsaid(&row.key()));
        let base = || Base::usual(client.checkouts.select(None).ok()?.tracked()?);
        if stale.iter().any(|row| row.command.is_some())
            && let Some(base) = base()
            && let Some(merge) = merge_command(&base.name)
        {
            stale.retain(|row| {
                row.command.as_ref() != Some(&merge) || is_unsaid(&base.advice_key(&row.path))
            });
        }
        stale
    }

    /// An agent that holds one symbol of a file may edit the file, and nothing checks where. So it
    /// is told, once, of the symbols that others hold there.
    async fn warn_of_symbols(
        &self,
        client: &Client,
        control: &Control,
        files: &[String],
        granted: &Outcome,
    ) {
        // The hook is granted a whole file only if nobody else holds a part of it.
        let new = granted.part::<NewResources>().unwrap_or_default();
        let renewed = granted.part::<RenewedResources>().unwrap_or_default();
        let whole = new.new_paths.len() + new.new_paths_more;
        if whole + renewed.renewed_paths.len() + renewed.renewed_paths_more >= files.len() {
            return;
        }
        let home = &self.settings.home;
        let names = control.hook.clone().unwrap_or_default();
        let is_own = |owner: &String| names.own.contains(owner) || names.parents.contains(owner);
        for file in files.iter().take(SYMBOL_FILES_MAX) {
            let args = ClaimsListArgs {
                path: Some(file.clone()),
                all: Some(true),
                ..ClaimsListArgs::default()
            };
            let common = CommonArgs::default();
            let mut outcome = client.call_as::<ClaimsList>(&args, &common, control).await;
            news::collect(home, &self.speaker, &mut outcome);
            let rows = outcome.reply::<LeasePage>().map(|page| page.claims);
            for LeaseRow { id, lease } in rows.unwrap_or_default() {
                let mut symbols = lease.resources.paths;
                symbols.retain(|name| is_symbol_of(name, file));
                if symbols.is_empty() || is_own(&lease.owner) {
                    continue;
                }
                let text = format!(
                    "{} holds {}{}. Your edit may be in their part: Leasehold does not check \
                     which lines it changes. Keep to what you hold.",
                    text::printable(&lease.owner),
                    text::name_list(symbols, 0),
                    text::remark(&lease.reason),
                );
                news::post(home, &self.speaker, &format!("symbols {id} {file}"), &text);
            }
        }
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

fn is_symbol_of(name: &str, file: &str) -> bool {
    let file = PathBuf::from(file.to_lowercase());
    name.split_once('#')
        .is_some_and(|(path, _)| file.ends_with(path.to_lowercase()))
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

async fn claim(client: &Client, control: &Control, files: &[String], wait_secs: i64) -> Outcome {
    let args = ClaimArgs {
        paths: Some(files.to_vec()),
        reason: Some("editing".to_owned()),
        ttl_secs: Some(TTL_SECS),
        wait_secs: Some(wait_secs),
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

fn cause(conflict: &Outcome) -> &'static str {
    if stale_rows(conflict).is_empty() {
        "another agent is working there"
    } else {
        "your copy is out of date"
    }
}

fn clash(outcome: &Outcome) -> String {
    let mut lines = vec![format!(
        "Leasehold lets this edit go ahead, but {}.",
        cause(outcome)
    )];
    lines.extend(text::details(outcome));
    lines.push("Reread the file, and keep what others have changed.".to_owned());
    lines.join("\n")
}

fn refusal(outcome: &Outcome, reach: Reach) -> String {
    let advice = if stale_rows(outcome).is_empty() {
        "Do not change it by other means. Work on something else and try again later, or call \
         Leasehold's `claim` with `wait_secs` to queue for it. If the holder is you, `claim` it \
         again under that name."
    } else {
        "Once your copy has the change, reread the file, then edit it."
    };
    let mut lines = vec![format!("Leasehold stopped this edit: {}.", cause(outcome))];
    lines.extend(text::details(outcome));
    if reach == Reach::Unmergeable {
        lines.push("Such a file cannot be merged, so one checkout has it at a time.".to_owned());
    }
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
