//! The text of a git hook: the one line that runs the guard, and where in a script it goes.
//!
//! Scripts are bytes, since a shell does not mind their encoding.

use std::path::Path;

use crate::setup::launcher::{Launcher, shell_word};

/// Ends the line. As a comment, it also makes a carriage return after it harmless.
pub const MARK: &str = "# added by `leasehold init`";
/// Not 1, with which a launcher such as npx reports its own failures.
const REFUSED: u8 = 86;
const NEW: &str = "#!/bin/sh\n# `leasehold init` made this file. Other commands may follow.\n";
/// Where a hook goes that cannot take the line. With an extension, Node would refuse to run it.
pub const ORIGINAL: &str = "pre-commit-original";
const WRAPPER: &str = r#"#!/bin/sh
# `leasehold init` made this file, and moved the hook that was here to pre-commit-original.
hooks=$(CDPATH= cd -- "$(dirname -- "$0")" && pwd)
[ -x "$hooks/pre-commit-original" ] || exit 0
"#;
const RUN: &str = "exec \"$hooks/pre-commit-original\" \"$@\"\n";
const RUN_BY_NAME: &str = r#"# That hook may look at its own name, so it runs from a copy of this folder, made of links.
links=$(mktemp -d "$(CDPATH= cd -- "$(git rev-parse --git-common-dir)" && pwd)/hooks.XXXXXX") || exit 1
trap 'rm -rf "$links"' EXIT
ln -s "$hooks"/* "$links" && ln -sf "$hooks/pre-commit-original" "$links/pre-commit" && "$links/pre-commit" "$@"
"#;

/// The guard's line in one script.
pub struct GuardLine {
    /// Limits it to one repository, in a script that others may use too.
    scope: Option<String>,
    /// One script may be linked under the names of many hooks.
    is_linked: bool,
}

impl GuardLine {
    pub fn new(only_for: Option<&Path>, is_linked: bool) -> Self {
        let scope = |folder: &Path| {
            format!(
                "[ \"$(git rev-parse --git-common-dir)\" -ef {} ]",
                shell_word(&folder.to_string_lossy())
            )
        };
        Self {
            scope: only_for.map(scope),
            is_linked,
        }
    }

    /// Only a refusal stops a commit: neither a missing program nor a broken one stops them all.
    pub fn text(&self, launcher: &Launcher) -> String {
        let conditions = [
            self.scope.as_deref(),
            self.is_linked
                .then_some(r#"[ "$(basename "$0" .legacy)" = pre-commit ]"#),
            Some(r#"[ "${LEASEHOLD_GUARD-}" != off ]"#),
        ];
        let conditions = conditions
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" && ");
        let program = shell_word(launcher.program());
        let warn = |cause| format!("echo 'leasehold: {cause}, so this commit is not checked' >&2");
        let failed = warn("the guard failed");
        let missing = warn("command not found");
        format!(
            "if {conditions}; then if command -v {program} >/dev/null; then {launcher} guard --refusal-code {REFUSED} \
             || if [ $? -eq {REFUSED} ]; then exit 1; else {failed}; fi; else {missing}; fi; fi {MARK}"
        )
    }

    fn is(&self, line: &[u8]) -> bool {
        let is_in_scope = match &self.scope {
            Some(scope) => contains(line, scope) || !contains(line, " -ef "),
            None => true,
        };
        line.trim_ascii_end().ends_with(MARK.as_bytes()) && is_in_scope
    }

    /// The program that the line starts, if the script has the line and gets as far as it.
    pub fn program(&self, script: &[u8]) -> Option<String> {
        let ends_script = |line: &[u8]| {
            let words: Vec<_> = line
                .trim_ascii_end()
                .split(u8::is_ascii_whitespace)
                .collect();
            // `exec 1>&2` only redirects.
            matches!(words[..], [b"exit", ..])
                || matches!(words[..], [b"exec", next, ..] if !next.contains(&b'>') && !next.contains(&b'<'))
        };
        let line = lines(script)
            .take_while(|line| !ends_script(line))
            .find(|line| self.is(line))?;
        let words = shlex::split(&String::from_utf8_lossy(line))
            .filter(|words| words.first().is_some_and(|first| first == "if"))?;
        words.into_iter().skip_while(|word| word != "-v").nth(1)
    }

    /// Puts the line first, where no `exit` or `exec` can skip it.
    pub fn insert(&self, script: &[u8], launcher: &Launcher) -> Vec<u8> {
        self.insert_text(script, &self.text(launcher))
    }

    pub fn insert_text(&self, script: &[u8], text: &str) -> Vec<u8> {
        let script = self.strip(script);
        let lines: Vec<_> = lines(&script).collect();
        // Husky 8 runs a script again from this line, so the guard would run twice above it.
        let husky = lines
            .iter()
            .take(5)
            .position(|line| line.starts_with(b". ") && contains(line, "husky.sh"));
        let at = husky.map_or(usize::from(script.starts_with(b"#!")), |line| line + 1);
        let above = lines[..at].concat();
        let below = lines[at..].concat();
        let end: &[u8] = if lines.first().is_some_and(|line| line.ends_with(b"\r\n")) {
            b"\r\n"
        } else {
            b"\n"
        };
        if above.last().is_none_or(|last| *last == b'\n') {
            [&above, text.as_bytes(), end, &below].concat()
        } else {
            [&above, &b"\n"[..], text.as_bytes()].concat()
        }
    }

    pub fn strip(&self, script: &[u8]) -> Vec<u8> {
        let mut rest = lines(script)
            .filter(|line| !self.is(line))
            .collect::<Vec<_>>()
            .concat();
        if !script.ends_with(b"\n") {
            rest.pop_if(|last| *last == b'\n');
        }
        rest
    }
}

pub fn new() -> &'static [u8] {
    NEW.as_bytes()
}

/// A script that runs `original` from its new place.
pub fn wrapper(original: &[u8]) -> Vec<u8> {
    let reads_own_name = ["basename", "argv[0]", "$0", "${0", "PROGRAM_NAME"]
        .iter()
        .any(|sign| contains(original, sign));
    [
        WRAPPER,
        if reads_own_name || original.contains(&0) {
            RUN_BY_NAME
        } else {
            RUN
        },
    ]
    .concat()
    .into()
}

pub fn is_wrapper(script: &[u8]) -> bool {
    script
        .strip_prefix(WRAPPER.as_bytes())
        .is_some_and(|rest| [RUN, RUN_BY_NAME].map(str::as_bytes).contains(&rest))
}

/// Git gives a text file with no `#!` to `sh`.
pub fn is_shell(script: &[u8]) -> bool {
    let Some(interpreter) = lines(script)
        .next()
        .and_then(|line| line.strip_prefix(b"#!"))
    else {
        return !script.contains(&0) && !script.starts_with("\u{feff}".as_bytes());
    };
    let interpreter = String::from_utf8_lossy(interpreter);
    let mut names = interpreter
        .split_whitespace()
        .filter_map(|word| word.rsplit('/').next());
    let name = names.find(|name| *name != "env" && !name.starts_with('-'));
    name.is_some_and(|name| ["sh", "bash", "dash", "ash", "ksh", "zsh"].contains(&name))
}

pub fn is_lefthook(script: &[u8]) -> bool {
    contains(script, "call_lefthook")
}

pub fn is_pre_commit_framework(script: &[u8]) -> bool {
    contains(script, "File generated by pre-commit")
}

fn lines(script: &[u8]) -> impl Iterator<Item = &[u8]> {
    script.split_inclusive(|byte| *byte == b'\n')
}

fn contains(bytes: &[u8], text: &str) -> bool {
    bytes
        .windows(text.len())
        .any(|window| window == text.as_bytes())
}
