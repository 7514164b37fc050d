//! The reader of shell commands.
#![cfg(unix)]

use std::fs;
use std::path::Path;

use leasehold_git::Git;
use leasehold_protect::shell::{self, Command, GitCall, Script, Unread, Word};
use tempfile::TempDir;

fn read(line: &str) -> Script {
    shell::read(line, Path::new("/r"))
}

fn words(command: &Command) -> String {
    let show = |word: &Word| match word {
        Word::Literal(text) => text.replace(' ', "_"),
        Word::Glob { pattern, .. } => format!("<{pattern}>"),
        Word::Unknown(start) => format!("{start}?"),
    };
    command.words.iter().map(show).collect::<Vec<_>>().join(" ")
}

/// Each line's commands. A space within a word is shown as `_`.
#[track_caller]
fn assert_reads(cases: &[(&str, &str)]) {
    let mut wrong = Vec::new();
    for (line, expected) in cases {
        let script = read(line);
        let found: Vec<_> = script.commands.iter().map(words).collect();
        if found.join("; ") != *expected || !script.unread.is_empty() {
            wrong.push((line, found, script.unread));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_command_is_found_in_order() {
    assert_reads(&[
        ("a && b || c; d | e &\nf", "a; b; c; d; e; f"),
        ("(a; { b; }); ! time c", "a; b; c"),
        ("if a; then b; elif c; then d; else e; fi", "a; b; c; d; e"),
        ("while a; do b; done; case x in x) c;; esac", "a; b; c"),
        ("for f in x 'y z'; do rm \"$f\"; done", "rm x; rm y_z"),
        ("a \"$(b $(c))\" `d $x e` <(f)", "c; b ?; d ? e; f; a ? ? ?"),
        ("leasehold run --lock x -- a -v", "a -v"),
        ("f() { a; }; g() { b; }; g", "b"),
        (
            "sudo -u x env A=1 nohup timeout -s 9 5 command a -v",
            "a -v",
        ),
        ("bash -lc 'a; sh -ec \"b \\$1\" sh c'", "a; b c"),
        ("bash -euo pipefail <<'E'\na\nE", "a"),
        ("eval 'a;' b", "a; b"),
        ("a | xargs -n 1 rm -f", "a; rm -f ?"),
        (
            "git -c alias.ci='commit -a' ci -q",
            "git -c alias.ci=commit_-a commit -a -q",
        ),
        ("git -c 'alias.x=!a; b' x c", "a; b c"),
    ]);
}

#[test]
fn words_are_as_the_program_gets_them() {
    assert_reads(&[
        (r#"a 'b c'"d"\ e $'\x41' "\a\$" é\"#, r"a b_cd_e A \a$ é\"),
        (
            "x='b c'; a $x \"$x\" '$x' $y -m\"$y\"",
            "a b c b_c $x ? -m?",
        ),
        (
            "a s/{b,c}.rs '{b,c}' *.rs '*'.rs '*'?",
            "a s/b.rs s/c.rs {b,c} <*.rs> *.rs <[*]?>",
        ),
        ("x=1; if a; then x=2; fi; b $x", "a; b ?"),
        ("x=1 a; (x=2); b $x", "a; b ?"),
        ("a \\\n b", "a b"),
    ]);
}

#[test]
fn a_mention_is_no_command() {
    assert_reads(&[
        ("echo 'rm x; $(rm y)' # rm z", "echo rm_x;_$(rm_y)"),
        ("cat <<'E'\nrm x\n$(rm y)\nE\na", "cat; a"),
        (
            "a -m \"$(cat <<'E'\nDon't :) `rm` \"it\n\nrm x\nE\n)\" && b",
            "cat; a -m ?; b",
        ),
        ("command -v rm", "command -v rm"),
    ]);
}

#[test]
fn the_directory_and_the_environment_are_followed() {
    for (line, expected) in [
        ("cd a/b && cd .. && git x", Some("/r/a")),
        ("(cd a); cd b | c; sh -c 'cd d'; git x", Some("/r")),
        ("pushd a; cd /b; popd; cd c; cd -; git x", Some("/r")),
        (
            "cd a || exit; env -C b git -C c -C ../d x",
            Some("/r/a/b/d"),
        ),
        ("d=$(pwd); cd /; cd \"$d/a\"; git x", Some("/r/a")),
        ("cd \"$(mktemp -d)\"; git x", None),
        ("if a; then cd b; fi; git x", None),
        ("GIT_DIR=a git x", None),
    ] {
        let call = GitCall::of(read(line).commands.last().unwrap()).unwrap();
        assert_eq!(call.directory.as_deref(), expected.map(Path::new), "{line}");
    }
    let script = read("export A=1 E=5; B=2; C=3 env -u E D=4 sh -c x");
    let command = script.commands.last().unwrap();
    assert_eq!(
        ["A", "B", "C", "D", "E"].map(|name| command.variable(name)),
        [Some("1"), None, Some("3"), Some("4"), None]
    );
}

#[test]
fn writes_patterns_and_aliases_are_looked_up() {
    let folder = TempDir::new().unwrap();
    let root = folder.path().join("[x]");
    fs::create_dir_all(root.join("d")).unwrap();
    for name in ["a.rs", "b.rs", ".c.rs"] {
        fs::write(root.join(name), "").unwrap();
    }
    for (line, expected) in [
        (
            "sed -Ei.bak s/a/b/ *.rs; sed s/a/b/ c",
            "Edit a.rs, Edit b.rs",
        ),
        ("sed -i '' -e x a; perl -pi -e x b", "Edit a, Edit b"),
        ("a >b 2>&1 <c; { d; } >>e", "Overwrite b, Append e"),
        ("cat <<E >a\nx\nE", "Overwrite a"),
        (
            "mv a d; rm -rf -- -b $x",
            "Overwrite d/a, Delete a, Delete -b",
        ),
    ] {
        let script = shell::read(line, &root);
        let writes = script
            .commands
            .iter()
            .flat_map(Command::writes)
            .map(|write| {
                let path = write.path.strip_prefix(&root).unwrap().display();
                format!("{:?} {path}", write.change)
            });
        assert_eq!(writes.collect::<Vec<_>>().join(", "), expected, "{line}");
    }
    for arguments in [
        &["init", "-q"][..],
        &["config", "alias.one", "two -a"],
        &["config", "alias.two", "commit"],
    ] {
        Git::in_checkout(&root).args(arguments).run().unwrap();
    }
    let script = shell::read("git one -m x", &root);
    assert_eq!(words(&script.commands[0]), "git commit -a -m x");
}

#[test]
fn what_cannot_be_read_is_marked() {
    let doubling = format!("x=ab; {} eval $x", "x=$x$x;".repeat(200));
    for (line, cause) in [
        ("a 'b".to_owned(), Unread::Syntax),
        ("$x a".to_owned(), Unread::Computed),
        ("eval \"$(a)\"".to_owned(), Unread::Computed),
        ("a $(b $(c $(d)))".to_owned(), Unread::Computed),
        ("cat <<E\n$(a)\nE".to_owned(), Unread::Computed),
        ("a | sh".to_owned(), Unread::ScriptFile),
        (". ./a".to_owned(), Unread::ScriptFile),
        ("a".repeat(shell::LINE_BYTES + 1), Unread::Limit),
        ("$(".repeat(60_000), Unread::Limit),
        ("f() { f; f; }; f".to_owned(), Unread::Limit),
        ("x='eval $x'; eval $x".to_owned(), Unread::Limit),
        (doubling, Unread::Limit),
    ] {
        assert!(read(&line).unread.contains(&cause), "{line:.60}");
    }
}

#[test]
fn nesting_that_the_count_of_brackets_misses_overflows_no_stack() {
    for unit in ["${x:-\\}", "\"$(: \\) ", "! ", "if ", "[[ ! ", "$["] {
        let line = unit.repeat(shell::LINE_BYTES / unit.len());
        assert!(!read(&line).unread.is_empty(), "{unit}");
    }
}
