//! Whose work a line would harm, and what its caller is told.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use leasehold_api::text::{name_list, printable};
use leasehold_client::checkout::{self, OnShell};
use leasehold_client::identity::Speaker;
use leasehold_client::settings::Settings;
use leasehold_core::Resource;

use super::holders::{self, Holder};
use super::{Deed, Harm, foresee};
use crate::guard::{leasable, root_of};
use crate::hook::Verdict;
use crate::shell::Script;
use crate::work::Work;

/// Lines of one kind in a verdict. A loop can make thousands.
const LINES: usize = 10;
const ADVICE: &str = "Do not do the same by other means. Work on something else and try again \
    later; if it cannot wait, ask the user.";
const ADVICE_ON_SWITCH: &str =
    "To work on another commit, make a checkout of your own with `git worktree add`.";
const SAVED: &str = "`leasehold snapshots` lists the saved versions. Tell the user if you did not \
    mean to change that work.";

/// One checkout, as its caller finds it.
struct Scene<'a> {
    home: &'a Path,
    speaker: &'a Speaker,
    work: Work,
    holders: Vec<Holder>,
}

/// The files that would be harmed, by what is said of their owner.
type Owners<'a> = BTreeMap<String, BTreeSet<&'a str>>;

#[derive(Default)]
struct Findings {
    objections: Vec<String>,
    /// What the caller can do in its place.
    alternatives: Vec<String>,
    of_idle: Vec<String>,
    is_refused: bool,
}

/// `directory` is where the line starts.
pub(crate) async fn check(
    settings: &Settings,
    speaker: &Speaker,
    script: &Script,
    directory: &Path,
) -> Verdict {
    let home = &settings.home;
    let changed = |root: &Path| Work::read(home, root).changes().keys().cloned().collect();
    let mut by_root = BTreeMap::<_, Vec<_>>::new();
    for harm in foresee(script, &settings.directory, &changed) {
        by_root.entry(harm.root.clone()).or_default().push(harm);
    }
    let mut findings = Findings::default();
    for (root, harms) in &by_root {
        let mode = checkout::policy_at(root).shell;
        if mode == OnShell::Off {
            continue;
        }
        let mut scene = Scene {
            home,
            speaker,
            work: Work::read(home, root),
            holders: Vec::new(),
        };
        // The server is asked only where its answer could change the verdict.
        let is_settled = harms.iter().any(|harm| !scene.at_work(harm).is_empty());
        if !is_settled && !harms.iter().all(|harm| scene.is_all_own(harm)) {
            scene.admit(holders::in_checkout(settings, speaker, root).await);
        }
        for harm in harms {
            let is_opposed = findings.add(&scene, harm, directory);
            findings.is_refused |= is_opposed && mode == OnShell::Block;
        }
    }
    findings.verdict()
}

impl Scene<'_> {
    /// An edit's lease outlives an editor that was killed, and then speaks for nobody.
    fn admit(&mut self, mut holders: Vec<Holder>) {
        let authors = self.work.changes().values();
        let authors: Vec<_> = authors.flat_map(|change| &change.authors).collect();
        holders.retain(|holder| {
            let is_theirs = |author: &&&Speaker| author.conversation == holder.conversation;
            let mut theirs = authors.iter().filter(is_theirs).peekable();
            !holder.is_of_hook
                || theirs.peek().is_none()
                || theirs.any(|author| self.work.is_in_turn(author))
        });
        self.holders = holders;
    }

    fn is_own(&self, file: &str) -> bool {
        let change = self.work.changes().get(file);
        change.is_some_and(|change| change.is_only_by(self.speaker))
    }

    fn is_all_own(&self, harm: &Harm) -> bool {
        !harm.concerns_everyone() && harm.files.iter().all(|file| self.is_own(file))
    }

    /// The harmed files of each author other than the caller.
    fn authors<'h>(&self, harm: &'h Harm) -> BTreeMap<String, (&Speaker, Vec<&'h str>)> {
        let mut authors = BTreeMap::new();
        // The record is of what is on disk, so it says nothing of a stash.
        for file in harm.files.iter().filter(|_| harm.deed != Deed::DropStash) {
            for author in self.work.rivals(file, self.speaker) {
                let entry = authors.entry(author.id());
                let (_, files) = entry.or_insert_with(|| (author, Vec::new()));
                files.push(file.as_str());
            }
        }
        authors
    }

    fn holds_lease(&self, author: &Speaker) -> bool {
        let mut holders = self.holders.iter();
        holders.any(|holder| holder.conversation == author.conversation)
    }

    /// The owners that stand in the way.
    fn at_work<'h>(&self, harm: &'h Harm) -> Owners<'h> {
        let in_turn =
            |speaker: &Speaker| format!("{}, which is in mid-turn", speaker.name(self.home));
        let holding = |name: &str| format!("{name}, which holds a lease");
        let mut owners = Owners::new();
        for (author, files) in self.authors(harm).into_values() {
            if self.work.is_in_turn(author) {
                owners.entry(in_turn(author)).or_default().extend(files);
            } else if self.holds_lease(author) {
                let owner = holding(&author.name(self.home));
                owners.entry(owner).or_default().extend(files);
            }
        }
        if harm.concerns_everyone() {
            for speaker in self.work.speakers_in_turn() {
                if !speaker.works_with(self.speaker) {
                    owners.entry(in_turn(&speaker)).or_default();
                }
            }
        }
        if self.holders.is_empty() {
            return owners;
        }
        let files = harm.files.iter().filter(|file| !self.is_own(file));
        let files: Vec<_> = files
            .filter_map(|file| Some((file.as_str(), Resource::path(&leasable(file)).ok()?)))
            .collect();
        for holder in &self.holders {
            let is_held = |file: &Resource| holder.paths.iter().any(|path| path.overlaps(file));
            let held = files.iter().filter(|(_, file)| is_held(file));
            let held: Vec<_> = held.map(|(name, _)| *name).collect();
            // A lock that a script has taken says nothing of work on the files.
            let is_present = !holder.paths.is_empty() || !holder.conversation.is_empty();
            if !held.is_empty() || (harm.concerns_everyone() && is_present) {
                let owner = holding(&holder.name);
                owners.entry(owner).or_default().extend(held);
            }
        }
        owners
    }

    fn idle<'h>(&self, harm: &'h Harm) -> Owners<'h> {
        let has_joined_in = |file: &str| {
            let change = self.work.changes().get(file);
            change.is_some_and(|change| change.authors.contains(self.speaker))
        };
        let mut owners = Owners::new();
        for (author, mut files) in self.authors(harm).into_values() {
            // Whoever goes on editing a file needs telling only once.
            files.retain(|file| harm.deed != Deed::Rewrite || !has_joined_in(file));
            if !files.is_empty() {
                let owner = format!("{}, which is idle", author.name(self.home));
                owners.entry(owner).or_default().extend(files);
            }
        }
        owners
    }
}

impl Findings {
    /// Returns whether anyone stands in the way of this harm.
    fn add(&mut self, scene: &Scene<'_>, harm: &Harm, directory: &Path) -> bool {
        let owners = scene.at_work(harm);
        if owners.is_empty() {
            note(
                &mut self.of_idle,
                sentences(harm, &scene.idle(harm), directory),
            );
            return false;
        }
        note(&mut self.objections, sentences(harm, &owners, directory));
        let files = harm.files.iter().map(String::as_str);
        let own: Vec<_> = files.filter(|file| scene.is_own(file)).collect();
        let alternative = match harm.limited_to(&own, directory) {
            Some(line) => Some(format!(
                "This does the same to only the files that you alone have changed:\n  {line}"
            )),
            None => (harm.deed == Deed::Switch).then(|| ADVICE_ON_SWITCH.to_owned()),
        };
        note(&mut self.alternatives, alternative);
        true
    }

    fn verdict(self) -> Verdict {
        let (objections, of_idle) = (self.objections.join("\n"), self.of_idle.join("\n"));
        if self.is_refused {
            let stopped = "Leasehold stopped this command, and none of it has run. It would:";
            let mut lines = vec![stopped.to_owned(), objections];
            lines.extend(self.alternatives);
            lines.push(ADVICE.to_owned());
            return Verdict::Block(lines.join("\n"));
        }
        let harms = format!("{objections}\n{of_idle}");
        match harms.trim() {
            "" => Verdict::Pass,
            harms => Verdict::Warn(format!(
                "Leasehold lets this command run. It is set to:\n{harms}\n{SAVED}"
            )),
        }
    }
}

fn note(lines: &mut Vec<String>, more: impl IntoIterator<Item = String>) {
    for line in more {
        if lines.len() < LINES && !lines.contains(&line) {
            lines.push(line);
        }
    }
}

fn sentences(harm: &Harm, owners: &Owners<'_>, directory: &Path) -> Vec<String> {
    let deed = match harm.deed {
        Deed::Discard => "discard the uncommitted work of",
        Deed::Stash => "stash the uncommitted work of",
        Deed::Overwrite => "overwrite the uncommitted work of",
        Deed::Rewrite => "rewrite the uncommitted work of",
        Deed::Delete => "delete the uncommitted work of",
        Deed::Move => "move the uncommitted work of",
        Deed::DropStash => "drop a stash that may have the work of",
        Deed::Switch => "switch the files to another commit under",
        Deed::RemoveCheckout => "remove the checkout of",
    };
    let place = match root_of(directory) {
        Some(root) if root == harm.root => String::new(),
        _ => format!("in {}, ", harm.root.display()),
    };
    let sentence = |(owner, files): (&String, &BTreeSet<&str>)| {
        let colon = if files.is_empty() { "" } else { ": " };
        let start = printable(&format!("- {place}{deed} {owner}"));
        format!("{start}{colon}{}", name_list(files, 0))
    };
    owners.iter().map(sentence).collect()
}
