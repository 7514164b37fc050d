//! Every spelling of a path or an argument is read as meant, or refused by name.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::Duration;

use crate::support::*;

fn each_transport(check: impl Fn(&Sandbox, &mut Shim)) {
    for transport in TRANSPORTS {
        let sandbox = Sandbox::new();
        check(&sandbox, &mut sandbox.shim_over(transport));
    }
}

#[test]
fn aliases_of_one_file_conflict_and_other_names_do_not() {
    each_transport(|sandbox, shim| {
        let root = sandbox.checkout.display();
        fs::create_dir_all(sandbox.checkout.join("real")).unwrap();
        fs::create_dir_all(sandbox.checkout.join("conf.d")).unwrap();
        symlink("real", sandbox.checkout.join("link")).unwrap();
        symlink("real/later.rs", sandbox.checkout.join("dangling.rs")).unwrap();
        symlink(&sandbox.checkout, sandbox.base.join("alias")).unwrap();
        let (absolute, aliased, url) = (
            format!("{root}/src/a.rs"),
            format!("{}/alias/src/a.rs", sandbox.base.display()),
            format!("file://{root}/src/a.rs"),
        );
        let table: &[(&str, &[&str], &[&str])] = &[
            (
                "src/a.rs",
                &[
                    r"src\a.rs",
                    "./src//a.rs",
                    "src/x/../a.rs",
                    "SRC/A.rs",
                    &absolute,
                    &aliased,
                    &url,
                    ".",
                ],
                &["src/a.rsx"],
            ),
            (
                "real/new.rs",
                &["link/new.rs", "link", "link/*.rs"],
                &["real/other.rs"],
            ),
            ("real/later.rs", &["dangling.rs"], &[]),
            ("caf\u{e9}.md", &["cafe\u{301}.md"], &["cafe.md"]),
            (
                "app/[id]/page.tsx",
                &["app/[id]/page.tsx"],
                &["app/i/page.tsx"],
            ),
            ("C#/Program.cs", &["C#"], &["C", "C#/Other.cs"]),
            (
                "docs/issue#12.md",
                &["docs/issue#12.md"],
                &["docs/issue", "docs/issue#13.md"],
            ),
            (
                "a.rs",
                &[
                    "a.rs:10-20",
                    "a.rs#L10-L20",
                    "a.rs,b.rs",
                    r#"["a.rs"]"#,
                    "a.rs#impl Foo",
                    "\"a.rs\"",
                    "`a.rs`",
                    "a.rs::foo",
                ],
                &["a:b.txt"],
            ),
            ("conf.d", &["**/*.conf"], &[]),
        ];
        for (held, same, other) in table {
            shim.claim("a", held).ok();
            for path in *same {
                assert_eq!(
                    shim.claim("b", path)["status"],
                    "conflict",
                    "{held} and {path}"
                );
            }
            for path in *other {
                shim.claim("b", path)
                    .is(json!({"status": "ok", "new_paths": [path]}));
            }
            shim.release("a").is(json!({"released": [held]}));
            shim.release("b").ok();
        }
    });
}

#[test]
fn a_windows_root_that_does_not_exist_here_stands_for_itself() {
    each_transport(|_, shim| {
        let claim = |shim: &mut Shim, agent, project, file| {
            shim.call(
                "claim_files",
                json!({"agent": agent, "project": project, "files": [file]}),
            )
        };
        claim(shim, "a", r"D:\repo", "d:/repo/a.rs")
            .is(json!({"status": "ok", "new_paths": ["a.rs"]}));
        claim(shim, "b", "d:/REPO/", "a.rs").has_status("conflict");
        claim(shim, "b", r"D:\repo", "d:/repository/a.rs")
            .is(json!({"status": "invalid", "field": "files"}));
        assert!(
            claim(shim, "b", r"D:\other", "a.rs").ok()["note"]
                .as_str()
                .unwrap()
                .contains("a project of its own")
        );
        shim.claim("a", "here.rs").ok();
        claim(shim, "b", "Shop", "here.rs").has_status("conflict");
    });
}

#[test]
fn stringified_arguments_are_read_as_meant() {
    each_transport(|_, shim| {
        shim.call(
            "claim",
            json!({"agent": "a", "paths": r#"["a.rs","b.rs"]"#, "ttl_secs": "600"}),
        )
        .is(json!({"new_paths": ["a.rs", "b.rs"]}));
        shim.call(
            "claim",
            json!({"agent": "a", "paths": "c.rs", "ttl_secs": 600.0, "brief": "false"}),
        )
        .is(json!({"new_paths": ["c.rs"]}));
        shim.call(
            "claims_list",
            json!({"agent": "a", "path": "", "before": ""}),
        )
        .is(json!({"claims": [{"ttl_secs": 600}, {"ttl_secs": 600}]}));
    });
}

#[test]
fn bad_input_names_its_field_and_changes_nothing() {
    each_transport(|_, shim| {
        shim.call("claim", json!({"agent": "a", "paths": ["one", "two"]}))
            .ok();
        let refusal = shim
            .call("release", json!({"agent": "a", "path": "one"}))
            .has_status("invalid");
        assert!(refusal["message"].as_str().unwrap().contains("`paths`"));
        let many: Vec<String> = (0..1_001).map(|n| format!("f{n}")).collect();
        for (tool, mut arguments, field) in [
            ("release", json!({"paths": ""}), "paths"),
            ("release_files", json!({"files": [" "]}), "files"),
            ("claim", json!({"paths": ["ok.rs", "a\u{0}b"]}), "paths"),
            ("claim", json!({"paths": ["a\nb"]}), "paths"),
            ("claim", json!({"paths": ["~/x"]}), "paths"),
            ("claim", json!({"paths": ["file:///x"]}), "paths"),
            ("claim", json!({"paths": ["x".repeat(4_097)]}), "paths"),
            ("claim", json!({"paths": many}), "paths"),
            (
                "claim",
                json!({"paths": ["x"], "reason": "r".repeat(200_000)}),
                "reason",
            ),
            (
                "claim",
                json!({"paths": ["x"], "reason": "r".repeat(2_000_000)}),
                "arguments",
            ),
            ("claim", json!({"paths": ["x"], "ttl": 5}), "ttl"),
            (
                "claim",
                json!({"paths": ["x"], "ttl_secs": "soon"}),
                "ttl_secs",
            ),
        ] {
            arguments["agent"] = "a".into();
            shim.call(tool, arguments)
                .is(json!({"status": "invalid", "field": field}));
        }
        shim.call("claims_list", json!({"all": true}))
            .is(json!({"claims": [{"paths": ["one", "two"]}]}));
    });
}

#[test]
fn requests_at_the_limits_are_served_and_results_stay_bounded() {
    each_transport(|_, shim| {
        let many: Vec<String> = (0..1_000)
            .map(|n| format!("big/{n:04}-{}", "x".repeat(1_020)))
            .collect();
        let granted = shim
            .call("claim", json!({"agent": "a", "paths": many}))
            .ok();
        assert_eq!(
            granted["new_paths"].as_array().unwrap().len() as u64
                + granted["new_paths_more"].as_u64().unwrap(),
            1_000
        );
        shim.claim("a", &"y".repeat(4_096)).ok();
        shim.claim("a", &"z/".repeat(2_048)).ok();
        let refusal = shim
            .claim("b", "big")
            .is(json!({"status": "conflict", "conflicts_truncated": true}));
        assert!(refusal.to_string().len() < 40_000);
        shim.release("a").is(json!({"count": 1_002}));
    });
}

#[test]
fn a_short_claim_on_a_directory_leaves_a_longer_lease_inside_it() {
    each_transport(|_, shim| {
        shim.call(
            "claim",
            json!({"agent": "a", "paths": ["src/a.rs"], "ttl_secs": 3_600}),
        )
        .ok();
        shim.call(
            "claim",
            json!({"agent": "a", "paths": ["src"], "ttl_secs": 1}),
        )
        .ok();
        std::thread::sleep(Duration::from_secs(2));
        shim.claim("b", "src/a.rs").has_status("conflict");
        shim.claim("b", "src/b.rs").ok();
    });
}

#[test]
fn bridges_tools_share_leases_with_claim() {
    each_transport(|sandbox, shim| {
        let (project, file) = (
            sandbox.checkout.to_str().unwrap(),
            sandbox.checkout.join("a.rs"),
        );
        shim.call(
            "claim_files",
            json!({"agent": "a", "project": project, "files": [file, " ", "b.rs"], "note": "edit"}),
        )
        .is(json!({"status": "ok", "new_paths": ["a.rs", "b.rs"], "expires_in_secs": 3_600}));
        shim.claim("b", "a.rs")
            .is(json!({"conflicts": [{"owner": "a", "reason": "edit", "last_seen": "*"}]}));
        shim.call(
            "claim_files",
            json!({"agent": "b", "files": ["free.rs", "b.rs"]}),
        )
        .has_status("conflict");
        let capped = shim
            .call(
                "claim_files",
                json!({"agent": "a", "files": ["free.rs"], "ttl_minutes": 9_999}),
            )
            .is(json!({"expires_in_secs": 86_400}));
        assert!(capped["note"].as_str().unwrap().contains("24 hours"));
        shim.call(
            "release_files",
            json!({"agent": "a", "files": ["a.rs", "never.rs"]}),
        )
        .is(json!({"released": ["a.rs"], "not_held": ["never.rs"]}));
        shim.call("release_files", json!({"agent": "a", "files": []}))
            .is(json!({"count": 2}));
    });
}
