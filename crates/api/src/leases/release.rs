//! `release`, `release_files` and `renew`.

use leasehold_core::Selection;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Expiry, NotHeld, ReleasedResources, inputs};
use crate::Invalid;
use crate::outcome::is_default;
use crate::params::Kind;
use crate::paths::Root;
use crate::text::{Part, counted, name_list};
use crate::tool::{Effect, Empty, Set, Tool};

pub struct Release;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ReleaseArgs {
    /// Leave out, with `locks`, to release everything.
    #[schemars(extend("kind" = Kind::Paths))]
    pub paths: Option<Vec<String>>,
    /// Named locks to release.
    #[schemars(extend("kind" = Kind::Names))]
    pub locks: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Released {
    pub agent: String,
    #[serde(flatten)]
    pub resources: ReleasedResources,
    pub count: usize,
    #[serde(flatten)]
    pub unreleased: Unreleased,
}

impl Released {
    /// Adds what was released in another scope, which has only locks.
    pub(crate) fn absorb(&mut self, more: Self) {
        self.count += more.count;
        (self.resources.released_locks).extend(more.resources.released_locks);
        self.resources.released_locks_more += more.resources.released_locks_more;
    }
}

/// What a release named, or touched, and did not release.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Unreleased {
    #[serde(flatten)]
    pub not_held: Option<NotHeld>,
    /// The caller's other leases on or around the names that it gave.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub still_held: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub still_held_more: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    pub still_held_truncated: bool,
}

impl Tool for Release {
    const NAME: &str = "release";
    const TITLE: &str = "Release paths";
    const SET: Set = Set::Claims;
    const EFFECT: Effect = Effect::Write;
    const DESCRIPTION: &str = "Give up your leases as soon as you are done, so that waiters go \
        on. Name paths exactly as claimed (a file does not stand for an anchor in it), or name \
        nothing to release all; `claims_list` shows what you hold. Returns `released`, or \
        `not_found` if one is not yours: then nothing is released.";
    const MAIN_FIELDS: &[&str] = &["released"];
    const TENDS_LEASES: bool = true;
    const IS_SCOPED: bool = true;

    type Args = ReleaseArgs;
    type Input = Selection;
    type Reply = Released;
    type Refusal = Unreleased;

    fn check(args: ReleaseArgs, root: Root<'_>) -> Result<Selection, Invalid> {
        if args.paths.is_none() && args.locks.is_none() {
            return Ok(Selection::All);
        }
        inputs::paths_and_locks(root, args.paths, args.locks).map(Selection::Exactly)
    }

    fn text(reply: &Released) -> Vec<String> {
        if reply.resources.is_empty() {
            return vec!["ok: released nothing.".to_owned()];
        }
        vec![format!("ok: released {}.", reply.resources)]
    }
}

impl Part for Unreleased {
    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(names) = self.not_held.as_ref().filter(|names| !names.is_empty()) {
            lines.push(format!("Not held by you: {names}."));
        }
        if !self.still_held.is_empty() {
            let names = name_list(&self.still_held, self.still_held_more);
            lines.push(format!("Still yours, under another name: {names}."));
        }
        if self.still_held_truncated {
            let hint = "You hold more there than is listed; `claims_list` shows it all.";
            lines.push(hint.to_owned());
        }
        lines
    }
}

pub struct ReleaseFiles;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ReleaseFilesArgs {
    /// Leave out, or give none, to release all of yours.
    #[schemars(extend("kind" = Kind::Paths))]
    pub files: Option<Vec<String>>,
}

impl Tool for ReleaseFiles {
    const NAME: &str = "release_files";
    const TITLE: &str = "Release files";
    const SET: Set = Set::Files;
    const EFFECT: Effect = Effect::Write;
    const DESCRIPTION: &str = "Give up files when you are done with them. Unlike `release`, it \
        passes over those that you do not hold. Returns `released`, `count` and any `not_held`.";
    const MAIN_FIELDS: &[&str] = Release::MAIN_FIELDS;
    const TENDS_LEASES: bool = true;

    type Args = ReleaseFilesArgs;
    type Input = Selection;
    type Reply = Released;
    type Refusal = Empty;

    /// Only a list with no entries means all. A list of blanks is a slip, and is refused.
    fn check(args: ReleaseFilesArgs, root: Root<'_>) -> Result<Selection, Invalid> {
        let files = args.files.unwrap_or_default();
        if files.is_empty() {
            return Ok(Selection::All);
        }
        inputs::files(root, &files).map(Selection::AnyOf)
    }

    fn text(reply: &Released) -> Vec<String> {
        Release::text(reply)
    }
}

pub struct Renew;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Renewed {
    pub agent: String,
    pub count: usize,
    /// The deadline of the lease that ends last.
    #[serde(flatten)]
    pub expiry: Expiry,
}

impl Renewed {
    /// Adds what was renewed in another scope.
    pub(crate) fn absorb(&mut self, more: Self) {
        self.count += more.count;
        if more.expiry.expires_in_secs > self.expiry.expires_in_secs {
            self.expiry = more.expiry;
        }
    }
}

impl Tool for Renew {
    const NAME: &str = "renew";
    const TITLE: &str = "Renew leases";
    const SET: Set = Set::Claims;
    const EFFECT: Effect = Effect::Write;
    const DESCRIPTION: &str = "Restart the clock of all your leases. Use it during long work, or \
        when a result has `expiring`; to change a lease's length, `claim` it again. Returns \
        `count` and the latest `expires_at`, or `not_found` if you hold none.";
    const MAIN_FIELDS: &[&str] = &["count", "expires_at"];
    const TENDS_LEASES: bool = true;
    const IS_SCOPED: bool = true;

    type Args = Empty;
    type Input = ();
    type Reply = Renewed;
    type Refusal = Empty;

    fn check(_: Empty, _: Root<'_>) -> Result<(), Invalid> {
        Ok(())
    }

    fn text(reply: &Renewed) -> Vec<String> {
        let leases = counted(reply.count as u64, "lease");
        vec![format!("ok: renewed {leases}, the last {}.", reply.expiry)]
    }
}
