//! What a shim tells the server of its working copy, for edit hooks, the commit guard and stale copies.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Invalid;
use crate::conflicts::Exchange;
use crate::outcome::is_default;
use crate::text::{Part, printable, section};
use crate::tool::Effect;

/// Bytes in a checkout's or a conversation's id.
const ID_BYTES: usize = 16;
/// A longer branch name is cut.
pub const BRANCH_BYTES: usize = 100;
/// Bytes in the name of an editor or a machine.
pub const LABEL_BYTES: usize = 64;
/// Paths or changes in one request.
pub const PATHS: usize = 1_000;
/// Agent names that one conversation is known by.
pub const NAMES: usize = 32;
/// In a grant: the changes to its paths that other copies have made. The shim turns it into `stale`.
pub const CHANGES: &str = "changes";

/// Where a claim comes from. Ids are digests, so no path or editor's id leaves the machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub checkout: String,
    /// Empty if this copy's changes are not tracked.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub branch: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub conversation: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub subagent: String,
    /// Present when an edit hook claims.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook: Option<Names>,
    /// The editor and the machine are only shown, and decide nothing.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub editor: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub machine: String,
    /// The hook passes mail and notices on to its model, so the result may deliver them.
    #[serde(skip_serializing_if = "is_default")]
    pub news: bool,
    /// The hook's lease is to keep off only the hooks of its own checkout, and explicit claims.
    /// Release 0.1 ignores this, and so keeps off everyone.
    #[serde(skip_serializing_if = "is_default")]
    pub confined: bool,
}

/// The agent names under which a conversation has called tools.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Names {
    pub own: Vec<String>,
    pub parents: Vec<String>,
}

impl Origin {
    pub fn check(&self) -> Result<(), Invalid> {
        let ids = [&self.checkout, &self.conversation, &self.subagent];
        let few = self
            .hook
            .as_ref()
            .is_none_or(|names| names.own.len().max(names.parents.len()) <= NAMES);
        let labels = [&self.editor, &self.machine];
        if ids.iter().all(|id| is_word(id, ID_BYTES))
            && labels.iter().all(|label| is_word(label, LABEL_BYTES))
            && is_word(&self.branch, BRANCH_BYTES)
            && few
        {
            return Ok(());
        }
        Err(Invalid::new(
            "origin",
            "is not one that a shim writes; leave it out",
        ))
    }

    /// Two origins that have no conversation share none.
    pub fn shares_conversation(&self, other: &Self) -> bool {
        !self.conversation.is_empty() && self.conversation == other.conversation
    }

    /// As a lease stores it. The names, `news` and `confined` are left out. A new word goes last,
    /// since stored ones are read by position.
    pub fn stored(&self) -> String {
        let hook = if self.hook.is_some() { "hook" } else { "" };
        [
            &self.checkout,
            &self.branch,
            &self.conversation,
            &self.subagent,
            hook,
            &self.editor,
            &self.machine,
        ]
        .join(" ")
        .trim_end()
        .to_owned()
    }

    pub fn of_stored(text: &str) -> Self {
        let mut words = text.split(' ');
        let mut next = || words.next().unwrap_or_default().to_owned();
        Self {
            checkout: next(),
            branch: next(),
            conversation: next(),
            subagent: next(),
            hook: (next() == "hook").then(Names::default),
            editor: next(),
            machine: next(),
            news: false,
            confined: false,
        }
    }
}

/// As much of a name as an origin can carry as its editor or machine.
pub fn label(name: &str) -> String {
    let word = name.replace(|c: char| c == ' ' || c.is_control(), "-");
    let end = word.floor_char_boundary(LABEL_BYTES);
    word.get(..end).unwrap_or_default().to_owned()
}

fn is_word(text: &str, bytes_max: usize) -> bool {
    text.len() <= bytes_max && !text.contains(|c: char| c == ' ' || c.is_control())
}

/// What one copy has made of one file, as git object ids. Contents never leave the machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    pub path: String,
    pub checkout: String,
    pub branch: String,
    /// The file when it was claimed. `None` if it did not exist.
    pub base: Option<String>,
    /// The file now. `None` if it is deleted.
    pub blob: Option<String>,
    /// `None` until it is committed.
    pub commit: Option<String>,
    pub pushed: bool,
    /// One digest of all the lines that its pushed branch adds to the file and removes from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delta: Option<String>,
}

impl Change {
    /// Object ids end up in git's arguments on other machines.
    pub fn is_well_formed(&self) -> bool {
        let is_id = |id: &String| is_object_id(id);
        [&self.base, &self.blob, &self.commit]
            .into_iter()
            .flatten()
            .all(is_id)
            && self.delta.iter().all(|delta| is_word(delta, ID_BYTES))
            && is_word(&self.checkout, ID_BYTES)
            && is_word(&self.branch, BRANCH_BYTES)
    }

    /// A later change with the same slot takes this one's place. What is committed has its own, so
    /// that undoing a later edit leaves it.
    pub fn slot(&self) -> [&str; 4] {
        [
            &self.checkout,
            &self.branch,
            &self.path,
            if self.commit.is_some() {
                "committed"
            } else {
                "uncommitted"
            },
        ]
    }

    /// The file is as it was, so the earlier report in this slot is withdrawn.
    pub fn is_undone(&self) -> bool {
        self.blob == self.base
    }
}

/// A change as the server keeps it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recorded {
    #[serde(flatten)]
    pub change: Change,
    pub changed_by: String,
    /// Only this is known: a lease on the path ended, and its copy has not reported since.
    pub lapsed: bool,
}

/// Each is safe to repeat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Records an agent's changes. `watched` has a checkout and a path in each entry; the result's
    /// `left_ms` says for each how long the agent still holds it, or null.
    Report {
        agent: String,
        changes: Vec<Change>,
        watched: Vec<(String, String)>,
        /// Paths that git could not be asked about. Each is kept like a lapse.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        unchecked: Vec<Change>,
    },
    /// Other copies' changes to these paths.
    Changes { origin: Origin, paths: Vec<String> },
    /// Forgets the changes to these paths.
    Dismiss { paths: Vec<String> },
    /// The leases that a commit of these files, or of their deletion, would go against.
    Guard {
        origin: Origin,
        agent: Option<String>,
        paths: Vec<String>,
        deleted: bool,
        /// The name of the committer's conversation. With it, one checkout's conversations are told apart.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        caller: Option<String>,
        /// Files that a merge brings in. Only leases from the same checkout count against them.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        arriving: Vec<String>,
        /// The ids of the leases that the commit runs under, which are therefore its own.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        runs: Vec<String>,
    },
    /// A conversation is at work, which keeps its hook's leases alive.
    Work {
        agent: String,
        /// The result is to deliver the agent's news, as with [`Origin::news`].
        #[serde(default, skip_serializing_if = "is_default")]
        news: bool,
    },
    /// Releases a conversation's hook leases; with `subagents`, those of its subagents too.
    Finish {
        agent: String,
        origin: Origin,
        subagents: bool,
    },
    /// Tells of this checkout's work, and hears of the others'. Release 0.1 cannot read it.
    Branch(Box<Exchange>),
}

impl Request {
    pub fn effect(&self) -> Effect {
        match self {
            Self::Changes { .. } | Self::Guard { .. } => Effect::Read,
            Self::Branch(exchange) => exchange.effect(),
            _ => Effect::Write,
        }
    }
}

/// A hook adds this to its agent's name once that agent has claims of its own. A server of release
/// 0.1 would else turn such a claim into the hook's lease. Later servers take it off again.
pub const HOOK_SUFFIX: &str = "/hook";

/// The agent under which a hook lists the leases that a shell command might harm. A listing made
/// under the conversation's own name would use up its news.
pub const SHELL_HOOK: &str = "shell-hook";

/// Whether `holder` is `name`, or a hook or subagent that is named after it.
pub fn is_named_after(holder: &str, name: &str) -> bool {
    holder
        .strip_prefix(name)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Rides on a grant: what other copies have made of its paths. The client turns it into `stale`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OthersChanges {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Recorded>,
    #[serde(skip_serializing_if = "is_default")]
    pub stale_truncated: bool,
}

/// The reply to [`Request::Report`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reported {
    /// For each watched path, how long the agent still holds it.
    pub left_ms: Vec<Option<u64>>,
}

/// The reply to [`Request::Dismiss`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dismissed {
    pub count: usize,
    /// There are more to dismiss.
    pub truncated: bool,
}

/// The reply to [`Request::Finish`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finished {
    /// How many paths were released.
    pub count: usize,
}

/// Others' changes that the caller's copy lacks.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct StaleCopies {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stale: Vec<StaleRow>,
    #[serde(skip_serializing_if = "is_default")]
    pub stale_more: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub stale_truncated: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StaleRow {
    pub path: String,
    pub changed_by: String,
    pub branch: String,
    pub commit: Option<String>,
    pub state: StaleState,
    pub command: Option<String>,
    pub advice: String,
}

/// How far a change has come on its way to the caller's copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StaleState {
    Fetched,
    Pushed,
    Unpushed,
    Uncommitted,
    #[serde(other)]
    Unknown,
}

impl Part for StaleCopies {
    fn lines(&self) -> Vec<String> {
        section("stale", &self.stale, self.stale_more, StaleRow::line)
    }

    fn cut_hint(&self) -> Option<&'static str> {
        self.stale_truncated.then_some(
            "Only the newest changes were checked against your copy; claim narrower paths.",
        )
    }
}

impl StaleRow {
    /// The same for as long as there is nothing new to do about it, so that a hook says it once.
    pub fn key(&self) -> String {
        let to_merge = self.command.as_ref().and(self.commit.as_deref());
        let parts = [&self.path, &self.branch, to_merge.unwrap_or_default()];
        format!("stale {}", parts.join("\0"))
    }

    pub fn line(&self) -> String {
        let Self {
            path,
            changed_by,
            branch,
            advice,
            ..
        } = self;
        let lacks = format!("your copy lacks a change by {changed_by} on branch {branch}");
        let what = match (self.state, &self.commit) {
            (StaleState::Unknown, _) => {
                format!("{changed_by} may have changed it on branch {branch}")
            }
            (_, Some(commit)) => format!("{lacks}, commit {commit:.12}"),
            (_, None) => lacks,
        };
        printable(&format!("STALE: {path}: {what}. {advice}"))
    }
}

/// Whether it is the whole id of a git blob or commit, and so safe to hand to git.
pub fn is_object_id(id: &str) -> bool {
    matches!(id.len(), 40 | 64) && id.bytes().all(|byte| byte.is_ascii_hexdigit())
}
