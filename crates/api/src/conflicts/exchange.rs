//! The one round trip in which a checkout tells the server of its work and hears of the others'.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Findings, Summary, limits};
use crate::leases::Who;
use crate::lists::json_bytes;
use crate::outcome::is_default;
use crate::protection::{Origin, is_object_id};
use crate::text::quoted;
use crate::tool::Effect;
use crate::{Invalid, names};

/// The body of [`crate::protection::Request::Branch`]. With no `state`, `findings` or `gone`, it
/// only reads.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exchange {
    /// The caller's checkout, as in an [`Origin`]. A reader that has none leaves it empty.
    pub checkout: String,
    /// Left out while the server has the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<BranchState>,
    /// They take the place of the checkout's earlier ones. Other checkouts are not sent them, so
    /// that a finding causes no traffic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub findings: Option<Findings>,
    /// Checkouts to forget. Another key's are passed over, unless the caller is an admin.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gone: Vec<String>,
    /// The `version` that the caller has of each other checkout. Those are not sent again.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub known: BTreeMap<String, String>,
}

/// A checkout's work, as it reports it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct BranchState {
    /// A digest that the worktrees of one repository on one machine share.
    pub repository: String,
    pub branch: String,
    /// The branch that it will be merged into, such as `origin/main`.
    pub base_branch: String,
    /// Empty before the first commit.
    pub head: String,
    /// Who worked in it last. The server puts the key's name in place of an empty one.
    pub agent: String,
    pub editor: String,
    pub machine: String,
    pub summary: Summary,
}

/// The reply to an [`Exchange`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exchanged {
    /// The server has a state for the caller's checkout. If not, the caller sends its state and its
    /// findings again.
    pub has_state: bool,
    /// Why the caller's state and findings were not kept. The rest of the reply holds all the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<String>,
    /// Every other live checkout. The caller forgets those that are not here.
    pub live: Vec<String>,
    /// Those of them that `known` lacks, or has in another version.
    pub changed: Vec<OtherCheckout>,
    /// More have changed than fit. The caller adds these to `known` and asks again.
    #[serde(skip_serializing_if = "is_default")]
    pub more: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct OtherCheckout {
    pub checkout: String,
    /// A digest of its state, so it means the same after a restart or on another server.
    pub version: String,
    pub key_name: String,
    pub state: BranchState,
}

impl OtherCheckout {
    pub fn who(&self) -> Who {
        Who::new(&self.key_name, &self.state.origin())
    }
}

impl Exchange {
    pub fn effect(&self) -> Effect {
        if self.state.is_none() && self.findings.is_none() && self.gone.is_empty() {
            Effect::Read
        } else {
            Effect::Write
        }
    }

    pub fn check(&self) -> Result<(), Invalid> {
        if self.gone.len().max(self.known.len()) > limits::NAMED_CHECKOUTS {
            let problem = format!("names more than {} checkouts", limits::NAMED_CHECKOUTS);
            return Err(Invalid::new("branch", problem));
        }
        if self.state.is_some() || self.findings.is_some() {
            check_checkout("checkout", &self.checkout)?;
        }
        for id in &self.gone {
            check_checkout("gone", id)?;
        }
        self.state.iter().try_for_each(BranchState::check)?;
        self.findings.iter().try_for_each(Findings::check)
    }
}

impl BranchState {
    pub fn origin(&self) -> Origin {
        Origin {
            branch: self.branch.clone(),
            editor: self.editor.clone(),
            machine: self.machine.clone(),
            ..Origin::default()
        }
    }

    /// Cuts the summary to the limits, and marks each cut. A client does so before it sends one,
    /// since a frame has a limit too.
    pub fn fit(&mut self) {
        let summary = &mut self.summary;
        summary.is_cut |= summary.commits.len() > limits::COMMITS;
        summary.commits.truncate(limits::COMMITS);
        let mut bytes = 0;
        let mut kept = 0;
        for file in summary.files.iter_mut().take(limits::FILES) {
            file.is_cut |= file.hunks.len() > limits::HUNKS;
            file.hunks.truncate(limits::HUNKS);
            bytes += json_bytes(file);
            if bytes > limits::SUMMARY_BYTES {
                break;
            }
            kept += 1;
        }
        summary.is_cut |= kept < summary.files.len();
        summary.files.truncate(kept);
    }

    /// Ids and paths end up in git's arguments on other machines.
    pub fn check(&self) -> Result<(), Invalid> {
        if !self.agent.is_empty() {
            names::agent("agent", &self.agent)?;
        }
        let base = Origin {
            branch: self.base_branch.clone(),
            ..Origin::default()
        };
        if self.origin().check().is_err() || base.check().is_err() || !is_digest(&self.repository) {
            let problem = "has a name that is too long, or is not one word";
            return Err(Invalid::new("state", problem));
        }
        let Summary {
            base,
            commits,
            files,
            ..
        } = &self.summary;
        let tips = [&self.head, base].into_iter().filter(|id| !id.is_empty());
        let blobs = files.iter().flat_map(|file| [&file.old, &file.new]);
        let mut ids = tips.chain(commits).chain(blobs.flatten());
        let mut hunks = files.iter().flat_map(|file| &file.hunks);
        if !ids.all(|id| is_object_id(id)) || !hunks.all(|hunk| is_digest(&hunk.digest)) {
            let problem = "has an id that is not a whole git object id, or a malformed digest";
            return Err(Invalid::new("state", problem));
        }
        for file in files {
            check_path("state", &file.path)?;
            (file.from.iter()).try_for_each(|from| check_path("state", from))?;
        }
        Ok(())
    }
}

pub(super) fn is_digest(text: &str) -> bool {
    text.len() <= 64 && text.bytes().all(|byte| byte.is_ascii_graphic())
}

pub(super) fn check_checkout(field: &str, id: &str) -> Result<(), Invalid> {
    if id.is_empty() || !is_digest(id) {
        return Err(Invalid::new(field, "is not the id of a checkout"));
    }
    Ok(())
}

/// A path is kept as git spells it, whatever odd characters it has, but stays inside the checkout.
pub(super) fn check_path(field: &str, path: &str) -> Result<(), Invalid> {
    let is_inside = path.split('/').all(|part| !matches!(part, "" | "." | ".."));
    if is_inside && path.len() <= limits::PATH_BYTES && !path.contains('\0') {
        return Ok(());
    }
    let problem = format!("has {}, which is not a path in a checkout", quoted(path));
    Err(Invalid::new(field, problem))
}
