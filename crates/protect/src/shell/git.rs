//! A command that runs git: where, and which of its subcommands.

use std::path::PathBuf;

use leasehold_git::Git;

use super::arguments::is_among;
use super::{Arguments, Command, Word, folder};

/// No alias can have one of these names, so git need not be asked about them.
const BUILT_IN: &str = "add am apply archive bisect blame branch bundle cat-file check-ignore \
    checkout cherry cherry-pick clean clone commit config describe diff diff-files diff-index \
    diff-tree fetch for-each-ref format-patch fsck gc grep hash-object help init log ls-files \
    ls-remote ls-tree merge merge-base merge-tree mv notes pull push range-diff rebase reflog \
    remote reset restore rev-list rev-parse revert rm shortlog show show-ref sparse-checkout stage \
    stash status submodule switch symbolic-ref tag update-index update-ref version worktree";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitCall {
    /// Where git works, after each `-C`. `None` if that is unknown, or if the line names another
    /// repository or index than that folder's own.
    pub directory: Option<PathBuf>,
    /// Each `-c NAME=VALUE`. They can name programs, so they must never be passed to git.
    pub settings: Vec<(String, Word)>,
    pub subcommand: String,
    pub arguments: Vec<Word>,
}

impl GitCall {
    pub fn of(command: &Command) -> Option<Self> {
        if command.program()? != "git" {
            return None;
        }
        let valued = "-C -c --git-dir --work-tree --namespace --config-env --attr-source";
        let global = Arguments::read_leading(command.arguments(), valued);
        let (subcommand, arguments) = global.operands.split_first()?;
        if global.has("-h --help -v --version") {
            return None;
        }
        let mut directory = command.directory.clone();
        for word in global.values("-C") {
            directory = folder(directory.as_deref(), word);
        }
        let is_elsewhere = global.has("--git-dir --work-tree --bare")
            || ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"]
                .iter()
                .any(|name| command.assignments.contains_key(*name));
        Some(Self {
            directory: directory.filter(|_| !is_elsewhere),
            settings: global.values("-c").filter_map(Word::assignment).collect(),
            subcommand: subcommand.literal()?.to_owned(),
            arguments: arguments.to_vec(),
        })
    }

    /// What its subcommand stands for, if that is an alias.
    pub(super) fn alias(&self) -> Option<String> {
        if is_among(&self.subcommand, BUILT_IN) {
            return None;
        }
        let key = format!("alias.{}", self.subcommand);
        let mut settings = self.settings.iter().rev();
        if let Some((_, value)) = settings.find(|(name, _)| name.eq_ignore_ascii_case(&key)) {
            return value.literal().map(str::to_owned);
        }
        let lookup = Git::in_checkout(self.directory.as_ref()?).args(&["config", "--get", &key]);
        Some(lookup.run().ok()?.trim_end().to_owned())
    }
}
