//! What the record of authors adds to a ruling on a conversation's commit.

use std::collections::BTreeMap;
use std::path::Path;

use leasehold_api::text::{name_list, printable};
use leasehold_client::identity::Speaker;
use leasehold_git::Git;

use super::Paths;
use crate::shell::{Arguments, GitCall, Suggestion, Word};
use crate::work::Work;

/// The options of a commit that a suggestion keeps. None of them takes a value, or skips a hook.
const KEPT: [&str; 4] = ["--amend", "--no-edit", "--signoff", "-s"];
const MESSAGE_BYTES: usize = 200;

/// Says whose work the commit takes besides its maker's, if anyone's.
pub(super) fn warning(
    home: &Path,
    work: &Work,
    speaker: &Speaker,
    paths: &Paths,
) -> Option<String> {
    let mut by_author = BTreeMap::<_, Vec<_>>::new();
    for path in paths.keys() {
        for author in work.rivals(path, speaker) {
            // A conversation and its subagents commit each other's files.
            if author.conversation != speaker.conversation {
                by_author.entry(author.name(home)).or_default().push(path);
            }
        }
    }
    if by_author.is_empty() {
        return None;
    }
    let mut lines = vec!["This commit includes files that others have changed:".to_owned()];
    for (author, paths) in by_author {
        lines.push(format!("- {}: {}", printable(&author), name_list(paths, 0)));
    }
    lines.push("It goes ahead. Tell the user if you did not mean to include them.".to_owned());
    Some(lines.join("\n"))
}

/// Names the files that a suggested commit of `own` lacks, although its maker has work in them.
pub(super) fn left_out(
    work: &Work,
    speaker: &Speaker,
    paths: &Paths,
    own: &[&str],
) -> Option<String> {
    let has_work = |path: &&String| {
        let mut authors = work
            .changes()
            .get(*path)
            .into_iter()
            .flat_map(|it| &it.authors);
        !own.contains(&path.as_str()) && authors.any(|author| author.works_with(speaker))
    };
    let mixed: Vec<_> = paths.keys().filter(has_work).collect();
    (!mixed.is_empty()).then(|| {
        format!(
            "It leaves out your work in {}, which a person or another agent may have changed too. \
             Add a file if nobody else holds it and its diff is all yours.",
            name_list(mixed, 0)
        )
    })
}

/// The start of a commit like this one that takes only the files that follow. `None` if it is no
/// plain commit. Git's hook is not told the command, and passes none.
pub fn commit_words(call: Option<&GitCall>) -> Option<Vec<String>> {
    let arguments = match call {
        Some(call) if call.subcommand == "commit" => &call.arguments[..],
        Some(_) => return None,
        None => &[],
    };
    let given = Arguments::read(arguments, "-m --message -F -C -c -t -u? -S?");
    let mut words = vec!["git", "commit"];
    words.extend(KEPT.into_iter().filter(|option| given.has(option)));
    let is_showable = |text: &&str| text.len() <= MESSAGE_BYTES && printable(text) == **text;
    let messages = given.values("-m --message").map(Word::literal);
    let messages: Option<Vec<_>> = messages.map(|text| text.filter(is_showable)).collect();
    match messages.unwrap_or_default().as_slice() {
        [] if given.has("--no-edit") => {}
        [] => words.extend(["-m", "MESSAGE"]),
        messages => words.extend(messages.iter().flat_map(|message| ["-m", *message])),
    }
    words.push("--");
    Some(words.into_iter().map(str::to_owned).collect())
}

/// A line that commits these files alone, and leaves whatever else is staged as it is.
pub(super) fn commit_line(
    root: &Path,
    directory: &Path,
    words: &[String],
    files: &[&str],
) -> Option<String> {
    // Git makes no partial commit in the middle of these.
    let own = leasehold_git::own_directory(root)?;
    if ["MERGE_HEAD", "CHERRY_PICK_HEAD"]
        .iter()
        .any(|mark| own.join(mark).exists())
    {
        return None;
    }
    let suggestion = Suggestion::new(root, directory);
    let commit = suggestion.line(words, files)?;
    let listing = Git::reading(root).args(&["ls-files", "-z", "-o", "--exclude-standard"]);
    let untracked = listing.run().ok()?;
    let new: Vec<_> = untracked
        .split('\0')
        .filter(|path| files.contains(path))
        .collect();
    if new.is_empty() {
        return Some(commit);
    }
    let add = suggestion.line(&["git", "add", "--"], &new)?;
    Some(format!("{add} && {commit}"))
}
