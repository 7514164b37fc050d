//! The Worker's modules, as built into this binary, and the configurations that run them.

use std::fs;
use std::path::Path;

use crate::{Result, at};

include!(concat!(env!("OUT_DIR"), "/bundle.rs"));

pub const ENTRY: &str = "entry.js";
/// The variable that the Worker reads its root secret from.
pub const SECRET_VARIABLE: &str = "LEASEHOLD_ROOT_SECRET";
pub const PREVIOUS_SECRETS_VARIABLE: &str = "LEASEHOLD_PREVIOUS_SECRETS";

const WRANGLER_TOML: &str = include_str!("../../../wrangler.toml");

/// A hash that changes whenever any module does.
pub fn digest() -> &'static str {
    DIGEST
}

pub fn write_modules(folder: &Path) -> Result<()> {
    for (name, bytes) in FILES {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, bytes))
            .map_err(at(&path))?;
    }
    Ok(())
}

/// Writes a folder that `wrangler deploy` takes. A `wrangler.toml` that is there already stays,
/// since its operator may have changed it.
pub fn write_deployable(folder: &Path) -> Result<()> {
    write_modules(&folder.join("worker"))?;
    let config = folder.join("wrangler.toml");
    if config.exists() {
        return Ok(());
    }
    let without_build = WRANGLER_TOML
        .split("[build]")
        .next()
        .unwrap_or_default()
        .trim_end();
    fs::write(
        &config,
        without_build.replace("build/worker/", "worker/") + "\n",
    )
    .map_err(at(&config))
}

/// workerd's configuration, for a file beside the modules. `main` may be another module that wraps
/// [`ENTRY`]. The socket `http` and the directory `data` get their places on the command line.
pub fn workerd_config(main: &str, has_socket_file: bool, mock_certificate: Option<&str>) -> String {
    let others = FILES
        .iter()
        .map(|(name, _)| *name)
        .filter(|name| *name != main);
    let module = |name: &str| {
        let kind = if name.ends_with(".wasm") {
            "wasm"
        } else {
            "esModule"
        };
        format!("    (name = \"{name}\", {kind} = embed \"{name}\"),\n")
    };
    let modules: String = std::iter::once(main).chain(others).map(module).collect();
    let date = WRANGLER_TOML
        .lines()
        .find_map(|line| line.strip_prefix("compatibility_date = "))
        .unwrap_or_default();
    let file_socket = if has_socket_file {
        r#"(name = "file", http = (), service = "leasehold"), "#
    } else {
        ""
    };
    // The Worker fetches only OAuth metadata documents, at URLs that strangers choose.
    let network = match mock_certificate {
        None => r#"allow = ["public"], tlsOptions = (trustBrowserCas = true)"#.to_owned(),
        Some(pem) => {
            format!(r#"allow = ["local"], tlsOptions = (trustedCertificates = [{pem:?}])"#)
        }
    };
    // workerd finds stored data by `uniqueKey`, so those values must never change.
    format!(
        r#"using Workerd = import "/workerd/workerd.capnp";

const config :Workerd.Config = (
  services = [
    (name = "leasehold", worker = .worker),
    (name = "data", disk = (writable = true)),
    (name = "internet", network = ({network})),
  ],
  sockets = [{file_socket}(name = "http", http = (), service = "leasehold")],
);

const worker :Workerd.Worker = (
  modules = [
{modules}  ],
  compatibilityDate = {date},
  bindings = [
    (name = "PROJECTS", durableObjectNamespace = "Project"),
    (name = "FLEETS", durableObjectNamespace = "Fleet"),
    (name = "TENANTS", durableObjectNamespace = "Tenant"),
    (name = "TUNNELS", durableObjectNamespace = "Tunnels"),
    (name = "LEASEHOLD_ORIGINS", fromEnvironment = "LEASEHOLD_ORIGINS"),
    (name = "{SECRET_VARIABLE}", fromEnvironment = "{SECRET_VARIABLE}"),
    (name = "{PREVIOUS_SECRETS_VARIABLE}", fromEnvironment = "{PREVIOUS_SECRETS_VARIABLE}"),
  ],
  durableObjectNamespaces = [
    (className = "Project", uniqueKey = "projects", enableSql = true),
    (className = "Fleet", uniqueKey = "fleets", enableSql = true),
    (className = "Tenant", uniqueKey = "tenants", enableSql = true),
    (className = "Tunnels", uniqueKey = "tunnels", enableSql = true),
  ],
  durableObjectStorage = (localDisk = "data"),
);
"#
    )
}
