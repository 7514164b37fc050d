//! Ordinary variations are read as meant. Anything else is refused, naming the field.

use leasehold_api::leases::{ClaimInput, ListInput, LogInput};
use leasehold_api::lists::Cursor;
use leasehold_api::request::Request;
use leasehold_api::{Invalid, arguments, catalogue};
use leasehold_core::{Mode, Resource, Selection};
use serde_json::{Value, json};

/// Adds an agent's name unless the arguments have one.
fn decode(tool: &str, mut args: Value) -> Result<Request, Invalid> {
    args.as_object_mut()
        .unwrap()
        .entry("agent")
        .or_insert("ann".into());
    Request::decode(
        catalogue::find(tool)?,
        serde_json::from_value(args).unwrap(),
    )
}

fn input<T: 'static>(tool: &str, args: Value) -> T {
    *decode(tool, args).unwrap().input.downcast().unwrap()
}

fn claim(tool: &str, args: Value) -> ClaimInput {
    input(tool, args)
}

fn names(resources: &[Resource]) -> Vec<&str> {
    resources.iter().map(Resource::as_str).collect()
}

#[test]
fn lists_of_paths_are_read_however_they_are_written() {
    let both: &[&str] = &["a.rs", "b.rs"];
    for (paths, expected) in [
        (json!(["a.rs", "b.rs"]), both),
        (json!(r#"["a.rs","b.rs"]"#), both),
        (json!([r#"["a.rs", "b.rs"]"#]), both),
        (json!("['a.rs', 'b.rs']"), both),
        (json!("\u{feff} [\n\"a.rs\",\n\"b.rs\"\n]"), both),
        (json!("a.rs\r\n\r\nb.rs\r\n"), both),
        (json!("a.rs, b.rs"), both),
        (json!(["a.rs,b.rs"]), both),
        (json!("a.rs"), &["a.rs"]),
        (json!("src/, docs/"), &["src", "docs"]),
        (json!([2024]), &["2024"]),
        (json!("[id]/page.tsx"), &["[id]/page.tsx"]),
        (json!("Hello, world.md"), &["Hello, world.md"]),
        (json!("src/{a.rs,b.rs}"), &["src/{a.rs,b.rs}"]),
        (json!("a.rs#Map<K, V>.get"), &["a.rs#Map::get"]),
        (
            json!(["C#/Program.cs", "docs/issue#12.md"]),
            &["C#/Program.cs", "docs/issue#12.md"],
        ),
        (json!(["a.rs:10-20", "b.rs#L10-L20"]), both),
    ] {
        assert_eq!(
            names(&claim("claim", json!({"paths": paths})).claim.resources),
            expected,
            "{paths}"
        );
    }
}

#[test]
fn numbers_flags_and_names_are_read_in_any_ordinary_form() {
    for args in [
        json!({"ttl_secs": 90, "keep_place": true, "mode": "shared"}),
        json!({"ttl_secs": "90", "keep_place": "true", "mode": " Shared "}),
        json!({"ttl_secs": 90.0, "keep_place": 1, "mode": "SHARED"}),
        json!({"ttlSecs": " 90.0 ", "KEEP-PLACE": "yes", "Mode": "shared", "unknown": null}),
    ] {
        let mut given = args.clone();
        given["paths"] = json!(["a.rs"]);
        let read = claim("claim", given);
        assert_eq!(
            (read.claim.ttl_ms, read.keep_place, read.claim.mode),
            (90_000, true, Mode::Shared),
            "{args}"
        );
    }
}

#[test]
fn blank_and_null_options_take_their_defaults() {
    let args =
        json!({"paths": "a.rs", "ttl_secs": "", "mode": " ", "wait_secs": null, "reason": ""});
    let request = decode("claim", args).unwrap();
    let read: &ClaimInput = request.input().unwrap();
    assert_eq!(
        (
            read.claim.ttl_ms,
            read.claim.keep_ttl,
            read.claim.mode,
            request.wait.ms
        ),
        (600_000, true, Mode::Exclusive, 0)
    );
    let list: ListInput = input(
        "claims_list",
        json!({"path": "", "before": " ", "limit": ""}),
    );
    assert_eq!((list.path, list.all), (None, false));
    assert_eq!((list.page.limit, list.page.before), (20, None));
}

#[test]
fn a_value_that_is_cut_to_its_limit_comes_with_a_note() {
    for (tool, args, ttl_secs, wait_secs, note) in [
        (
            "claim",
            json!({"paths": "a", "wait_secs": 120}),
            600,
            120,
            None,
        ),
        (
            "claim",
            json!({"paths": "a", "wait_secs": 1e30}),
            600,
            120,
            Some("`wait_secs` was cut"),
        ),
        ("claim_files", json!({"files": "a"}), 3_600, 0, None),
        (
            "claim_files",
            json!({"files": "a", "ttl_minutes": 1_440}),
            86_400,
            0,
            None,
        ),
        (
            "claim_files",
            json!({"files": "a", "ttl_minutes": 1_441}),
            86_400,
            0,
            Some("`ttl_minutes` was capped"),
        ),
        (
            "claim_files",
            json!({"files": "a", "ttl_minutes": -5}),
            60,
            0,
            Some("`ttl_minutes` was raised"),
        ),
    ] {
        let request = decode(tool, args.clone()).unwrap();
        let read: &ClaimInput = request.input().unwrap();
        assert_eq!(
            (read.claim.ttl_ms, request.wait.ms),
            (ttl_secs * 1_000, wait_secs * 1_000),
            "{args}"
        );
        assert_eq!(
            read.note
                .as_deref()
                .or(request.wait.note.as_deref())
                .map(|text| &text[..note.map_or(0, str::len)]),
            note,
            "{args}"
        );
    }
}

#[test]
fn a_refusal_names_the_field_and_says_what_is_wrong() {
    let many: Vec<String> = (0..1_001).map(|number| number.to_string()).collect();
    let id = leasehold_api::names::claim_id(1);
    for (tool, args, field, problem) in [
        (
            "release",
            json!({"path": "one"}),
            "path",
            "Did you mean `paths`?",
        ),
        (
            "release",
            json!({"force": true}),
            "force",
            "of `release`. It takes `paths`, `locks`",
        ),
        ("release", json!({"paths": ""}), "paths", "is blank"),
        ("release", json!({"paths": [null]}), "paths", "list of text"),
        ("release", json!({"locks": [" "]}), "locks", "blank entry"),
        (
            "release_files",
            json!({"files": ["", " "]}),
            "files",
            "names no file",
        ),
        ("claim", json!({}), "paths", "missing or empty"),
        ("claim", json!({"paths": "[]"}), "paths", "missing or empty"),
        ("claim", json!({"paths": {"a": 1}}), "paths", "list of text"),
        (
            "claim",
            json!({"paths": "[\"a.rs\", "}),
            "paths",
            "not valid JSON",
        ),
        (
            "claim",
            json!({"paths": ["../a"]}),
            "paths",
            "outside the project",
        ),
        (
            "claim",
            json!({"paths": ["~/a"]}),
            "paths",
            "outside the project",
        ),
        (
            "claim",
            json!({"paths": ["file:///a"]}),
            "paths",
            "outside the project",
        ),
        (
            "claim",
            json!({"paths": ["a\u{0}b"]}),
            "paths",
            "control character",
        ),
        (
            "claim",
            json!({"paths": ["x".repeat(4_097)]}),
            "paths",
            "longer than 4096",
        ),
        ("claim", json!({"paths": many}), "paths", "1001 entries"),
        (
            "claim",
            json!({"paths": "a", "Paths": "b"}),
            "paths",
            "given twice",
        ),
        (
            "claim",
            json!({"paths": "a", "ttl_secs": 0}),
            "ttl_secs",
            "from 1 to 86400",
        ),
        (
            "claim",
            json!({"paths": "a", "ttl_secs": 86_401}),
            "ttl_secs",
            "from 1 to 86400",
        ),
        (
            "claim",
            json!({"paths": "a", "ttl_secs": 1.5}),
            "ttl_secs",
            "whole number",
        ),
        (
            "claim",
            json!({"paths": "a", "ttl_secs": "10m"}),
            "ttl_secs",
            "whole number",
        ),
        (
            "claim",
            json!({"paths": "a", "ttl_secs": "inf"}),
            "ttl_secs",
            "whole number",
        ),
        (
            "claim",
            json!({"paths": "a", "wait_secs": -1}),
            "wait_secs",
            "from 0 to 120",
        ),
        (
            "claim",
            json!({"paths": "a", "mode": "read"}),
            "mode",
            "one of: exclusive, shared",
        ),
        (
            "claim",
            json!({"paths": "a", "keep_place": "maybe"}),
            "keep_place",
            "true or false",
        ),
        (
            "claim",
            json!({"paths": "a", "reason": "r".repeat(2_001)}),
            "reason",
            "longer than 2000",
        ),
        (
            "claim",
            json!({"paths": "a", "reason": "r".repeat(1 << 20)}),
            "arguments",
            "larger than 1 MiB",
        ),
        (
            "claim",
            json!({"paths": "a", "request_id": "k".repeat(129)}),
            "request_id",
            "at most 128",
        ),
        ("claim_files", json!({}), "files", "is required"),
        (
            "claim_files",
            json!({"project": "/repo", "files": ["/other/a.rs"]}),
            "files",
            "outside the project",
        ),
        ("renew", json!({"agent": null}), "agent", "is required"),
        ("renew", json!({"agent": " "}), "agent", "is blank"),
        ("renew", json!({"agent": "Tirith"}), "agent", "reserved"),
        (
            "renew",
            json!({"agent": "a\nb"}),
            "agent",
            "control character",
        ),
        (
            "renew",
            json!({"agent": "é".repeat(65)}),
            "agent",
            "longer than 64",
        ),
        (
            "claims_list",
            json!({"before": "yesterday"}),
            "before",
            "neither",
        ),
        (
            "claim_check",
            json!({"claim_id": "f143a3"}),
            "claim_id",
            "first 8 digits",
        ),
        (
            "claim_break",
            json!({"claim_id": id, "reason": " "}),
            "reason",
            "is blank",
        ),
        (
            "claim_transfer",
            json!({"claim_id": id, "to": " "}),
            "to",
            "is blank",
        ),
        ("releas", json!({}), "tool", "the nearest are: release, "),
    ] {
        let invalid = decode(tool, args).expect_err(problem);
        assert_eq!(invalid.field, field, "{invalid}");
        assert!(
            invalid.problem.contains(problem) && invalid.problem.len() < 400,
            "{invalid}"
        );
    }
}

#[test]
fn a_release_means_all_only_when_it_names_nothing() {
    for (tool, args, is_all) in [
        ("release", json!({}), true),
        ("release", json!({"paths": null}), true),
        ("release", json!({"paths": []}), false),
        ("release", json!({"locks": ["db"]}), false),
        ("release_files", json!({}), true),
        ("release_files", json!({"files": []}), true),
        ("release_files", json!({"files": ["", "a.rs"]}), false),
    ] {
        assert_eq!(
            matches!(input(tool, args.clone()), Selection::All),
            is_all,
            "{tool} {args}"
        );
    }
}

#[test]
fn a_cursor_is_a_row_or_a_time() {
    for (before, expected) in [
        (Cursor::after_row(5, 42), Cursor::Row(42)),
        ("1970-01-01T01:00:01+01:00".to_owned(), Cursor::Time(1_000)),
    ] {
        let LogInput { page, .. } = input("claims_log", json!({"before": before, "limit": 999}));
        assert_eq!((page.before, page.limit), (Some(expected), 200));
    }
}

#[test]
fn a_fingerprint_follows_the_meaning_of_the_arguments_and_not_their_form() {
    let print = |tool, mut args: Value| {
        args["request_id"] = "k".into();
        decode(tool, args).unwrap().key.map(|key| key.fingerprint)
    };
    let first = print("claim", json!({"paths": ["a.rs"], "ttl_secs": 5}));
    assert_eq!(
        print(
            "claim",
            json!({"ttlSecs": "5", "paths": "a.rs", "reason": null})
        ),
        first
    );
    assert_ne!(
        print("claim", json!({"paths": ["a.rs"], "ttl_secs": 6})),
        first
    );
    assert_ne!(
        print("claim", json!({"paths": ["a.rs"]})),
        print("release", json!({"paths": ["a.rs"]}))
    );
    assert_eq!(print("status", json!({})), None);
}

#[test]
fn a_body_is_an_object_or_nothing() {
    for (body, fields) in [
        ("", Some(0)),
        (" \n", Some(0)),
        ("\u{feff}{\"a\": 1}", Some(1)),
        ("[]", None),
        ("{a}", None),
    ] {
        let read = arguments::parse_json(body.as_bytes())
            .map(|object| object.len())
            .map_err(|invalid| invalid.field);
        assert_eq!(read, fields.ok_or("arguments".to_owned()), "{body:?}");
    }
}
