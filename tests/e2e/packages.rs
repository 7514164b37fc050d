//! The clients for Python and TypeScript, each built and installed as a package.

use std::ffi::OsStr;
use std::fs;

use crate::support::*;

/// Runs a test file, beside a cable to the server that the test can cut.
fn play(sandbox: &Sandbox, program: impl AsRef<OsStr>, file: &str) {
    let tests = repository_root().join("tests/clients/packages");
    let cable = Daemon::start(
        sandbox
            .program("node")
            .arg(tests.join("cable.js"))
            .arg(sandbox.url()),
    );
    // From here, it finds only the installed package.
    let copy = sandbox.base.join(file);
    fs::copy(tests.join(file), &copy).unwrap();
    let mut test = sandbox.program(program);
    test.arg(copy)
        .env("PATH", sandbox.path())
        .env("PYTHONPATH", sandbox.base.join("site"));
    test.env("CABLE", cable.url())
        .env("KEY", sandbox.agent_key());
    Finished::of(test.env("PROJECT", sandbox.info()["project"].as_str().unwrap())).exits(0);
}

#[test]
fn the_python_package_works() {
    let Some(python) = python() else { return };
    let sandbox = Sandbox::new();
    let mut pip = sandbox.program(python);
    pip.args(["-m", "pip", "install", "--quiet", "--target", "../site"]);
    Finished::of(pip.arg(repository_root().join("clients/python"))).exits(0);
    assert!(sandbox.base.join("site/leasehold/py.typed").exists());
    play(&sandbox, python, "test_python.py");
}

#[test]
fn the_typescript_package_works() {
    node_modules();
    let sandbox = Sandbox::new();
    let script = r#"echo '{"type": "module"}' > package.json && here=$PWD &&
        (cd "$0" && npm pack --silent --pack-destination "$here") && npm install --offline --silent ./*.tgz"#;
    let mut install = sandbox.program("sh");
    install.current_dir(&sandbox.base).args(["-c", script]);
    Finished::of(install.arg(repository_root().join("clients/typescript"))).exits(0);
    assert!(
        sandbox
            .base
            .join("node_modules/leasehold-client/dist/index.d.ts")
            .exists()
    );
    play(&sandbox, "node", "typescript.js");
}
