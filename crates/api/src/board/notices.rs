//! `notice_publish` and `notice_list`.

use leasehold_core::{Resource, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::limits::REMARK_BYTES;
use super::prose::{labelled, labelled_list, page_lines, quotation};
use super::{Paging, Time, inputs};
use crate::Invalid;
use crate::lists::{Page, PageArgs};
use crate::params::Kind;
use crate::paths::Root;
use crate::text::printable;
use crate::tool::{Effect, Empty, Set, Tool};

pub const NOTICE_KINDS: &[&str] = &[
    "rename",
    "signature",
    "removed",
    "moved",
    "behavior",
    "contract",
];

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Notice {
    pub id: String,
    pub kind: String,
    pub summary: String,
    pub from: Option<String>,
    pub to: Option<String>,
    #[serde(default)]
    pub affected_paths: Vec<String>,
    pub contract_id: Option<String>,
    pub published_by: String,
    pub published_at: Time,
}

impl Notice {
    fn describe(&self) -> String {
        format!(
            "{} notice {} by {} at {}{}{}{}:{}",
            printable(&self.kind),
            printable(&self.id),
            printable(&self.published_by),
            self.published_at,
            labelled("; from", self.from.as_deref()),
            labelled("; to", self.to.as_deref()),
            labelled_list("; affects", &self.affected_paths),
            quotation(&self.summary),
        )
    }
}

pub struct NoticePublish;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct NoticePublishArgs {
    /// What sort of change.
    #[schemars(extend("kind" = inputs::one_of(NOTICE_KINDS)))]
    pub kind: String,
    /// What changed, and what callers must do.
    pub summary: String,
    /// Code that has to follow.
    #[schemars(extend("kind" = Kind::Paths))]
    pub affected_paths: Vec<String>,
    /// The old name or form.
    pub from: Option<String>,
    /// The new one.
    pub to: Option<String>,
    /// A contract that it is about.
    pub contract_id: Option<String>,
}

#[derive(Debug)]
pub struct NewNotice {
    pub kind: String,
    pub summary: String,
    pub paths: Vec<String>,
    pub from: Option<String>,
    pub to: Option<String>,
    /// A contract's name, or the start of its id.
    pub contract: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NoticeReply {
    pub notice: Notice,
}

impl Tool for NoticePublish {
    const NAME: &str = "notice_publish";
    const TITLE: &str = "Announce a change";
    const SET: Set = Set::Board;
    const EFFECT: Effect = Effect::Write;
    const DESCRIPTION: &str = "Announce a change that breaks other code. Holders of those paths \
        get it at once, and others with their next `claim` there. Returns the `notice`.";
    const MAIN_FIELDS: &[&str] = &["notice"];

    type Args = NoticePublishArgs;
    type Input = NewNotice;
    type Reply = NoticeReply;
    type Refusal = Empty;

    fn check(args: NoticePublishArgs, root: Root<'_>) -> Result<NewNotice, Invalid> {
        Ok(NewNotice {
            kind: args.kind,
            summary: inputs::text("summary", args.summary, REMARK_BYTES)?,
            paths: inputs::paths(root, "affected_paths", Some(args.affected_paths))?
                .unwrap_or_default(),
            from: inputs::optional_text("from", args.from, REMARK_BYTES)?,
            to: inputs::optional_text("to", args.to, REMARK_BYTES)?,
            contract: inputs::optional_name("contract_id", args.contract_id)?,
        })
    }

    fn text(reply: &NoticeReply) -> Vec<String> {
        vec![format!("ok: published {}", reply.notice.describe())]
    }
}

pub struct NoticeList;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct NoticeListArgs {
    /// Only those that overlap this path.
    #[schemars(extend("kind" = Kind::Path))]
    pub path: Option<String>,
    /// Only from this time on, such as 2026-01-31T12:00:00Z.
    pub since: Option<String>,
    /// Only those new to you, on paths that you hold; marks them seen.
    pub unread: Option<bool>,
    /// With `unread`: on any path.
    pub all: Option<bool>,
    #[serde(flatten)]
    pub page: PageArgs,
}

#[derive(Debug)]
pub struct NoticeFilter {
    pub path: Option<Resource>,
    pub since: Option<Timestamp>,
    pub unread: bool,
    pub all: bool,
    pub page: Page,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NoticePage {
    #[serde(flatten)]
    pub paging: Paging,
    pub notices: Vec<Notice>,
}

impl Tool for NoticeList {
    const NAME: &str = "notice_list";
    const TITLE: &str = "List notices";
    const SET: Set = Set::Board;
    const EFFECT: Effect = Effect::Read;
    const DESCRIPTION: &str = "Read announced changes, beyond those that came with a `claim`. \
        Returns `notices`, newest first.";
    const MAIN_FIELDS: &[&str] = &["notices", "total"];

    type Args = NoticeListArgs;
    type Input = NoticeFilter;
    type Reply = NoticePage;
    type Refusal = Empty;

    fn check(args: NoticeListArgs, root: Root<'_>) -> Result<NoticeFilter, Invalid> {
        Ok(NoticeFilter {
            path: root.read_optional("path", args.path.as_deref())?,
            since: inputs::time("since", args.since)?,
            unread: args.unread.unwrap_or(false),
            all: args.all.unwrap_or(false),
            page: args.page.check()?,
        })
    }

    fn text(page: &NoticePage) -> Vec<String> {
        page_lines(&page.paging, "notice", &page.notices, Notice::describe)
    }
}
