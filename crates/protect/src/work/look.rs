//! One look at a checkout: the one place that finds what has changed since the last hook there.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::time::{Duration, SystemTime};

use leasehold_client::identity::Speaker;
use leasehold_git::Repository;

use super::attribute::Now;
use super::record::{Record, Tracked};
use super::status::{self, Stamp};
use super::tell::Teller;
use super::{Action, GitState, turns};
use crate::snapshots::{Label, Store};

/// Past this many changed files in a checkout, new untracked ones are left out.
pub const CHANGES_MAX: usize = 20_000;
/// With more edited files than this, git is asked about all.
const PATHSPECS_MAX: usize = 100;
/// Commands that begin this close together run side by side. Otherwise the later one shows that the
/// earlier is over.
const TOGETHER: Duration = Duration::from_secs(2);

/// The hook that looks.
#[derive(Clone, Copy)]
pub enum Moment<'a> {
    Before(&'a Action),
    After(&'a Action),
    /// Whatever the speaker has begun is over. `has_run` if a command is known to have been cut short.
    TurnEnd {
        has_run: bool,
    },
}

/// Brings the record up to date, saves every changed file, and tells of losses.
///
/// Returns whether the checkout's files or its commit may have changed since a command last ended.
pub fn look(home: &Path, root: &Path, speaker: &Speaker, moment: Moment<'_>) -> bool {
    let store = Store::of(home, root);
    let teller = Teller {
        home,
        root,
        speaker,
        store: &store,
    };
    let look = Look { teller, moment };
    Record::change(home, root, |record| look.run(record)).unwrap_or_else(|cause| {
        teller.failure(&cause);
        true
    })
}

/// Notes that an action is about to run. It follows the look before it, unless it was refused.
pub fn begin(home: &Path, root: &Path, mut action: Action) {
    if action.reach.is_harmless {
        return;
    }
    action.began = Some(SystemTime::now());
    // The look has warned of a record that cannot be written.
    let _ = Record::change(home, root, |record| {
        record.end_actions(false, |open| open.is_same(&action));
        record.actions.push(action);
    });
}

struct Look<'a> {
    teller: Teller<'a>,
    moment: Moment<'a>,
}

impl Look<'_> {
    fn run(&self, record: &mut Record) -> bool {
        let Teller { home, speaker, .. } = self.teller;
        let finished = match self.moment {
            Moment::After(action) if !action.reach.is_harmless => Some(action),
            _ => None,
        };
        let time = SystemTime::now();
        if let Some(action) = finished
            && !record.actions.iter().any(|open| open.is_same(action))
        {
            record.actions.push(action.clone());
        }
        self.compare(record, Now { time, finished });

        record.end_actions(true, |open| match self.moment {
            Moment::After(action) => open.is_same(action),
            Moment::TurnEnd { has_run } => has_run && open.speaker == *speaker,
            Moment::Before(_) => false,
        });
        record.end_actions(false, |open| {
            let age = open.age(time).unwrap_or_default();
            match self.moment {
                _ if open.speaker != *speaker => {
                    age > turns::SILENCE_IN_COMMAND || !turns::is_in_turn(home, &open.speaker)
                }
                Moment::Before(_) => age > TOGETHER,
                Moment::After(_) => open.is_edit() && age > TOGETHER,
                Moment::TurnEnd { .. } => true,
            }
        });
        if matches!(self.moment, Moment::TurnEnd { .. }) && !speaker.subagent.is_empty() {
            record.hand_to_parent(speaker);
        }
        let notices = self.teller.losses(record.take_settled_losses());
        record.notices.extend(notices);
        self.teller.withdraw(&record.take_outdated_notices(time));
        record.trim_past(time);
        match self.moment {
            Moment::After(action) if !action.is_edit() => std::mem::take(&mut record.has_moved),
            _ => record.has_moved,
        }
    }

    /// The only paths to look at, round an edit. Any other look is at all.
    fn scope(&self, record: &Record) -> Option<BTreeSet<String>> {
        let (Moment::Before(action) | Moment::After(action)) = self.moment else {
            return None;
        };
        let own = (record.actions.iter()).filter(|open| open.speaker == action.speaker);
        let mut paths = BTreeSet::new();
        for action in own.chain([action]) {
            if !action.is_edit() {
                return None;
            }
            paths.extend(action.reach.named.iter().cloned());
        }
        (paths.len() <= PATHSPECS_MAX).then_some(paths)
    }

    fn compare(&self, record: &mut Record, now: Now<'_>) {
        let root = self.teller.root;
        let scope = self.scope(record);
        // It is read first, so that a commit made during this look counts as new at the next.
        let commit = Repository::open(root).and_then(|repository| repository.head().commit);
        let mut states = match status::changed_files(root, scope.as_ref()) {
            Ok(states) => states,
            Err(cause) => {
                record.has_moved = true;
                return self.teller.failure(&cause);
            }
        };
        if states.len() > CHANGES_MAX {
            let is_extra = |path: &String, state: &GitState| {
                state.is_untracked && !record.changes.contains_key(path)
            };
            let kept = states.iter().filter(|(path, it)| !is_extra(path, it));
            let mut room = 0..CHANGES_MAX.saturating_sub(kept.count());
            states.retain(|path, state| !is_extra(path, state) || room.next().is_some());
            self.teller.too_many();
        }
        let is_gone = |path: &&String| {
            !states.contains_key(*path) && scope.as_ref().is_none_or(|only| only.contains(*path))
        };
        let gone: Vec<String> = record.changes.keys().filter(is_gone).cloned().collect();
        let is_whole = scope.is_none() || record.changes.is_empty();
        let start = record.commit.clone();
        let committed = LazyCell::new(|| status::committed_since(root, start.as_deref()));
        let is_in_commit = |path: &str, file: &Tracked| {
            file.version.as_ref().is_some_and(|version| {
                let blob = version.blob().unwrap_or_default();
                committed.contains(&(path.to_owned(), blob.to_owned()))
            })
        };
        for path in &gone {
            let file = record.files.get(path).cloned().unwrap_or_default();
            if file.stamp == Stamp::of(&root.join(path)) || is_in_commit(path, &file) {
                record.note_committed(path, now);
            } else {
                record.note_removed(path, now);
            }
        }
        let is_in_new_commit =
            |path: &str, file: &Tracked| start != commit && is_in_commit(path, file);
        self.note_present(record, &states, is_in_new_commit, now);
        if is_whole && record.commit != commit {
            record.commit = commit;
            record.has_moved = true;
        }
    }

    fn note_present(
        &self,
        record: &mut Record,
        states: &BTreeMap<String, GitState>,
        is_in_commit: impl Fn(&str, &Tracked) -> bool,
        now: Now<'_>,
    ) {
        let mut staged = Vec::new();
        for (path, found) in self.save(record, states, now) {
            let state = GitState {
                is_deleted: found.stamp.is_none(),
                ..states[&path]
            };
            let known = record
                .files
                .get_mut(&path)
                .zip(record.changes.get_mut(&path));
            let is_news = match known {
                Some((file, authorship)) if is_same_content(file, &found) => {
                    file.stamp = found.stamp;
                    if file.version.is_none() {
                        (file.version, file.snapshot) = (found.version, found.snapshot);
                    }
                    std::mem::replace(&mut authorship.state, state) != state
                }
                known => {
                    // What is written on top of a commit is a new change.
                    if known.is_some_and(|(file, _)| is_in_commit(&path, file)) {
                        record.note_committed(&path, now);
                    }
                    record.note_written(&path, state, found, now);
                    true
                }
            };
            // What is staged and then changed again is nowhere but in the index.
            if is_news && state.is_staged && state.is_unstaged {
                staged.push(path);
            }
        }
        if let Err(cause) = self.teller.store.save_staged(&staged, &Label::default()) {
            self.teller.failure(&cause);
        }
    }

    /// Saves all of these files, each under the name of whoever would have changed it.
    fn save(
        &self,
        record: &Record,
        states: &BTreeMap<String, GitState>,
        now: Now<'_>,
    ) -> Vec<(String, Tracked)> {
        let Teller { home, root, .. } = self.teller;
        let mut by_writer = HashMap::<_, Vec<String>>::new();
        for path in states.keys() {
            let paths = by_writer.entry(record.writer(path, now)).or_default();
            paths.push(path.clone());
        }
        let (mut found, mut skipped) = (Vec::new(), Vec::new());
        for (writer, paths) in by_writer {
            let label = Label {
                agent: writer.map(|speaker| speaker.name(home)),
                before: match self.moment {
                    Moment::Before(action) => action.command.clone(),
                    _ => None,
                },
            };
            let stamps = Vec::from_iter(paths.iter().map(|path| Stamp::of(&root.join(path))));
            let saved = self.teller.store.save(&paths, &label);
            let mut saved = saved
                .inspect_err(|cause| self.teller.failure(cause))
                .unwrap_or_default();
            for (path, stamp) in paths.into_iter().zip(stamps) {
                let version = saved.versions.remove(&path);
                let file = Tracked {
                    stamp,
                    snapshot: saved.id.clone().filter(|_| version.is_some()),
                    version,
                    ..Tracked::default()
                };
                found.push((path, file));
            }
            skipped.append(&mut saved.skipped);
        }
        skipped.retain(|(path, _)| record.files.get(path).is_none_or(|it| it.version.is_some()));
        self.teller.skipped(&skipped);
        found
    }
}

fn is_same_content(known: &Tracked, found: &Tracked) -> bool {
    match (&known.version, &found.version) {
        (Some(known), Some(found)) => known == found,
        _ => known.stamp == found.stamp,
    }
}
