//! Crosses the released binary with this build. `cargo xtask compat` builds it, and runs these.
//!
//! Each test plays a script with the two binaries in different parts. The answers must be those
//! that the release gave on its own.
#![cfg(unix)]

#[path = "../e2e/released/replay/mod.rs"]
mod replay;
#[allow(
    dead_code,
    unused_imports,
    reason = "the end-to-end tests use the rest"
)]
#[path = "../e2e/support/mod.rs"]
mod support;

use std::path::PathBuf;

use replay::{Setup, check};

fn released() -> PathBuf {
    let binary = std::env::var_os("LEASEHOLD_RELEASED_BINARY");
    binary.expect("run these with `cargo xtask compat`").into()
}

fn today() -> PathBuf {
    env!("CARGO_BIN_EXE_leasehold").into()
}

fn record(script: &str, setup: &Setup) {
    let transcript = replay::play(script, setup, &[]);
    let json = serde_json::to_string_pretty(&transcript).unwrap() + "\n";
    std::fs::write(replay::fixture(&format!("recorded/{script}.json")), json).unwrap();
}

/// A module with one test for each script.
macro_rules! tests {
    ($module:ident, $run:ident, $setup:expr, [$($script:ident),*]) => {
        mod $module {
            use super::*;
            $(
                #[test]
                fn $script() {
                    $run(stringify!($script), &$setup);
                }
            )*
        }
    };
}

tests!(
    released_client_and_relay,
    check,
    Setup {
        server: today(),
        ..Setup::only(&released())
    },
    [
        admin, backup, board, cli, devices, expiring, leases, protection, team
    ]
);

tests!(
    released_client_over_http,
    check,
    Setup {
        server: today(),
        transport: "http",
        ..Setup::only(&released())
    },
    [leases, team]
);

tests!(
    released_server,
    check,
    Setup {
        server: released(),
        ..Setup::only(&today())
    },
    [
        admin, backup, board, cli, devices, expiring, leases, protection, team
    ]
);

tests!(
    released_server_over_http,
    check,
    Setup {
        server: released(),
        transport: "http",
        ..Setup::only(&today())
    },
    [leases, team]
);

// In these two, a shim and a relay of different versions meet on the direct path.
tests!(
    released_relay_alone,
    check,
    Setup {
        relay: released(),
        ..Setup::only(&today())
    },
    [devices]
);

tests!(
    released_client_alone,
    check,
    Setup {
        client: released(),
        ..Setup::only(&today())
    },
    [devices]
);

tests!(
    upgrade,
    check,
    Setup {
        upgrade: today(),
        ..Setup::only(&released())
    },
    [home]
);

// Only `cargo xtask compat --record` runs these.
tests!(
    record,
    record,
    Setup {
        is_recording: true,
        ..Setup::only(&released())
    },
    [
        admin, backup, board, cli, devices, expiring, home, leases, listing, protection, remote,
        setup, team
    ]
);
