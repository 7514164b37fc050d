//! How typed names are read. Expected values are model-labelled.

use leasehold_core::{NameError, Resource, ResourceKind};

#[test]
fn paths_are_read_as_meant() {
    for (typed, file, symbol) in [
        ("src\\a.rs", "src/a.rs", None),
        ("./src//a.rs", "src/a.rs", None),
        ("src/../lib/A.rs", "lib/A.rs", None),
        ("\u{feff} a.rs\n", "a.rs", None),
        ("src/", "src", None),
        (".", ".", None),
        ("src/..", ".", None),
        ("a.rs:10", "a.rs", None),
        ("a.rs:10-20", "a.rs", None),
        ("a.rs:10:5", "a.rs", None),
        ("a.rs#10-20", "a.rs", None),
        ("a.rs#L10-L20", "a.rs", None),
        ("a.rs#L10C3-L12C5", "a.rs", None),
        ("a.rs #L10", "a.rs", None),
        ("a.rs :10", "a.rs", None),
        ("Makefile#L3", "Makefile", None),
        ("a.rs#Foo", "a.rs", Some("Foo")),
        ("a.rs # Foo", "a.rs", Some("Foo")),
        ("a.rs:10#Foo", "a.rs", Some("Foo")),
        ("a.rs#Foo:10-20", "a.rs", Some("Foo")),
        ("a.rs#Pair::0", "a.rs", Some("Pair::0")),
        ("a.rs#impl  Foo", "a.rs", Some("impl Foo")),
        ("a.rs#Foo<Vec<T>>::new()", "a.rs", Some("Foo::new")),
        ("a.py#Foo.bar", "a.py", Some("Foo::bar")),
        ("a.go#(*S).H", "a.go", Some("S::H")),
        ("a.cc#operator<", "a.cc", Some("operator<")),
        ("a.js#Foo.#secret", "a.js", Some("Foo::#secret")),
        ("Makefile#build", "Makefile", Some("build")),
        ("C#/Program.cs#Main", "C#/Program.cs", Some("Main")),
    ] {
        let resource = Resource::path(typed).unwrap();
        assert_eq!(
            (resource.split_anchor(), resource.kind()),
            ((file, symbol), ResourceKind::Path),
            "{typed}"
        );
    }
}

#[test]
fn odd_names_are_literal() {
    for typed in [
        "C#",
        "C#/Program.cs",
        "src/C#/Program.cs",
        "#todo.md#",
        "docs/issue#12.md",
        "docs/C# notes.md",
        "docs/C#-guide.md",
        "app/[id]/page.tsx",
        "{a,b}?.rs",
        "a:b.txt",
        "logs/:10",
        "~backup",
        "...",
    ] {
        let resource = Resource::path(typed).unwrap();
        assert_eq!(
            (resource.split_anchor(), resource.kind()),
            ((typed, None), ResourceKind::Path)
        );
    }
}

#[test]
fn junk_is_refused() {
    for (typed, error) in [
        ("", NameError::Blank),
        (" \t", NameError::Blank),
        ("a\0b", NameError::ControlCharacter),
        ("a\nb", NameError::ControlCharacter),
        ("..", NameError::Outside),
        ("src/../../a", NameError::Outside),
        ("/etc/hosts", NameError::Outside),
        ("\\\\host\\share", NameError::Outside),
        ("d:/repo/a.rs", NameError::Outside),
        ("D:\\repo", NameError::Outside),
        ("~/x", NameError::Outside),
        ("file:///x", NameError::Outside),
        ("a.rs#::", NameError::EmptyAnchor),
        ("*.rs#Foo", NameError::AnchorWithoutFile),
        ("src/..#Foo", NameError::AnchorWithoutFile),
    ] {
        assert_eq!(Resource::path(typed), Err(error), "{typed:?}");
    }
}

#[test]
fn case_and_unicode_form_fold() {
    let key = |typed| Resource::path(typed).unwrap().key().to_owned();
    for (one, other) in [
        ("README.md", "readme.MD"),
        ("caf\u{e9}", "CAFE\u{301}"),
        ("ΟΔΟΣ", "οδος"),
        ("\u{212a}", "k"),
    ] {
        assert_eq!(key(one), key(other));
    }
    assert_ne!(key("caf\u{e9}"), key("cafe"));
    assert_ne!(key("a.rs#b"), key("a.rs/b"));
}

#[test]
fn a_trailing_slash_marks_only_a_name_that_looks_like_a_file() {
    for (typed, marked) in [
        ("v1.2/", true),
        ("v1.2\\", true),
        ("v1.2/x/..", true),
        ("v1.2", false),
        ("src/", false),
    ] {
        assert_eq!(
            Resource::path(typed).unwrap().is_marked_directory(),
            marked,
            "{typed}"
        );
    }
}

#[test]
fn the_stored_form_is_fixed() {
    let paths = [".", "Src/a.rs", "v1.2/", "a.rs#Foo.new", "**/*.rs"]
        .map(|typed| Resource::path(typed).unwrap());
    assert_eq!(
        serde_json::to_string(&(paths, Resource::lock("DB").unwrap())).unwrap(),
        r#"[[{"path":"."},{"path":"Src/a.rs"},{"directory":"v1.2"},{"symbol":["a.rs","Foo::new"]},{"path":"**/*.rs"}],{"lock":"DB"}]"#
    );
}
