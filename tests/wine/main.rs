//! The Windows binary under Wine, against a Linux server. `cargo xtask wine` builds it, and runs this.
#![cfg(target_os = "linux")]

#[allow(
    dead_code,
    unused_imports,
    reason = "the end-to-end tests use the rest"
)]
#[path = "../e2e/support/mod.rs"]
mod support;

use std::fs::File;
use std::process::Command;

use support::*;

/// A Windows machine whose folder `C:\shop` is a checkout of the server's own project.
struct Windows(Sandbox);

impl Windows {
    fn new(server: &Sandbox) -> Self {
        let mut machine = Sandbox::new().using(&server.url(), &server.agent_key());
        let prefix = machine.base.join("wine");
        let mut boot = machine.program("wineboot");
        Finished::of(
            boot.arg("--init")
                .env("WINEPREFIX", &prefix)
                .env("WINEDLLOVERRIDES", "mscoree,mshtml="),
        )
        .exits(0);
        machine.checkout = prefix.join("drive_c/shop");
        for checkout in [&machine.checkout, &server.checkout] {
            write(checkout, ".leasehold.toml", "project = \"shop\"\r\n");
        }
        Self(machine)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.0.program("wine");
        command
            .arg(std::env::var_os("LEASEHOLD_WINDOWS_BINARY").expect("run `cargo xtask wine`"))
            .args(arguments);
        command
            .env("WINEPREFIX", self.0.base.join("wine"))
            .env("WINEDEBUG", "-all");
        command
            .env("WINEPATH", r"C:\shop\tools")
            .env("LEASEHOLD_HOME", r"C:\leasehold");
        command
    }

    fn cli(&self, arguments: &[&str]) -> Finished {
        Finished::of(&mut self.command(arguments))
    }
}

impl Drop for Windows {
    /// Ends the processes of this test's own prefix.
    fn drop(&mut self) {
        let _ = Command::new("wineserver")
            .arg("-k")
            .env("WINEPREFIX", self.0.base.join("wine"))
            .status();
    }
}

#[test]
fn claims_mcp_a_hook_and_run_work_on_windows() {
    let server = Sandbox::new();
    let windows = Windows::new(&server);
    write(&windows.0.checkout, "src/held.rs", "");
    server
        .cli(&["claim", "src/held.rs", "--agent", "linux"])
        .exits(0);

    windows.cli(&["claim", r"C:\shop\SRC\held.rs"]).exits(1);
    windows
        .cli(&["claim", r"src\own.rs", "--json"])
        .exits(0)
        .json()
        .is(json!({"new_paths": ["src/own.rs"]}));
    server.cli(&["claim", "src/own.rs"]).exits(1);

    let mut shim = Shim::start(
        windows
            .command(&["mcp"])
            .env("LEASEHOLD_TRANSPORT", "websocket"),
    );
    shim.claim("editor", r"src\held.rs").has_status("conflict");
    shim.claim("editor", r"c:\shop\docs\a.md")
        .is(json!({"new_paths": ["docs/a.md"]}));
    assert_eq!(shim.close(), Some(0));

    let edit = |file: &str| {
        let payload = json!({"hook_event_name": "PreToolUse", "session_id": "s", "cwd": r"C:\shop",
            "tool_name": "Write", "tool_input": {"file_path": file}});
        write(&windows.0.base, "payload", &payload.to_string());
        let mut hook = windows.command(&["hook", "claude"]);
        Finished::of(hook.stdin(File::open(windows.0.base.join("payload")).unwrap()))
            .exits(0)
            .stdout
    };
    let verdict = edit(r"C:\shop\src\held.rs");
    assert!(
        verdict.contains("deny") && verdict.contains("linux"),
        "{verdict}"
    );
    assert!(!edit(r"C:\shop\src\free.rs").contains("deny"));
    server.cli(&["claim", "src/free.rs"]).exits(1);

    write(
        &windows.0.checkout,
        "tools/npm.cmd",
        "@echo %1 %LEASEHOLD_CHOSEN%\r\n@exit /b 7\r\n",
    );
    let run = windows
        .cli(&["run", "--any-of", "3000", "--", "npm", "test"])
        .exits(7);
    assert_eq!(run.stdout.trim(), "test 3000");
    server.cli(&["claim", "--lock", "3000"]).exits(0);
}
