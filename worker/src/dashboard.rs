//! The dashboard's files, from `worker/dashboard/`. They hold no data, so they need no key.

use leasehold_api::admin::JOIN_PAGE;
use leasehold_service::front::oauth::AUTHORIZE_PATH;
use worker::{Response, ResponseBuilder, Result};

const SCRIPT: &str = "text/javascript; charset=utf-8";

struct Asset {
    name: &'static str,
    media_type: &'static str,
    text: &'static str,
}

macro_rules! asset {
    ($name:literal, $media_type:expr) => {
        Asset {
            name: $name,
            media_type: $media_type,
            text: include_str!(concat!("../dashboard/", $name)),
        }
    };
}

const ASSETS: &[Asset] = &[
    asset!("index.html", "text/html; charset=utf-8"),
    asset!("style.css", "text/css; charset=utf-8"),
    asset!("icon.svg", "image/svg+xml"),
    asset!("api.js", SCRIPT),
    asset!("dialog.js", SCRIPT),
    asset!("dom.js", SCRIPT),
    asset!("feed.js", SCRIPT),
    asset!("finder.js", SCRIPT),
    asset!("format.js", SCRIPT),
    asset!("history.js", SCRIPT),
    asset!("main.js", SCRIPT),
    asset!("socket.js", SCRIPT),
    asset!("views/attention.js", SCRIPT),
    asset!("views/board.js", SCRIPT),
    asset!("views/branches.js", SCRIPT),
    asset!("views/consent.js", SCRIPT),
    asset!("views/devices.js", SCRIPT),
    asset!("views/frame.js", SCRIPT),
    asset!("views/join.js", SCRIPT),
    asset!("views/keys.js", SCRIPT),
    asset!("views/lease.js", SCRIPT),
    asset!("views/lists.js", SCRIPT),
    asset!("views/parts.js", SCRIPT),
    asset!("views/pools.js", SCRIPT),
    asset!("views/project.js", SCRIPT),
    asset!("views/projects.js", SCRIPT),
    asset!("views/question.js", SCRIPT),
    asset!("views/timeline.js", SCRIPT),
    asset!("views/tree.js", SCRIPT),
    asset!("views/usage.js", SCRIPT),
];

/// Answers a GET of `path`, if it is the dashboard's. `host` includes any port.
pub fn serve(path: &str, host: &str) -> Option<Result<Response>> {
    let name = match path {
        "/" => return Some(redirect(host)),
        "/dashboard" | "/dashboard/" | JOIN_PAGE | AUTHORIZE_PATH => "index.html",
        _ => path.strip_prefix("/dashboard/")?,
    };
    let asset = ASSETS.iter().find(|asset| asset.name == name)?;
    // An OAuth client may open the consent page as a pop-up, and must be able to hear back from it.
    let opener = if path == AUTHORIZE_PATH {
        "unsafe-none"
    } else {
        "same-origin"
    };
    Some(send(asset, host, opener))
}

fn redirect(host: &str) -> Result<Response> {
    Ok(guarded(host)?
        .with_status(302)
        .with_header("location", "/dashboard")?
        .empty())
}

fn send(asset: &Asset, host: &str, opener: &str) -> Result<Response> {
    Ok(guarded(host)?
        .with_header("cross-origin-opener-policy", opener)?
        .with_header("content-type", asset.media_type)?
        .fixed(asset.text.into()))
}

fn guarded(host: &str) -> Result<ResponseBuilder> {
    ResponseBuilder::new()
        .with_header("content-security-policy", &policy(host))?
        .with_header("x-content-type-options", "nosniff")?
        .with_header("referrer-policy", "no-referrer")?
        // Modules of two versions must never meet.
        .with_header("cache-control", "no-cache")
}

fn policy(host: &str) -> String {
    // Some browsers do not count a WebSocket as 'self'. The host is the caller's text, so it must
    // be plain.
    let is_plain = !host.is_empty()
        && host
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b".-:".contains(&byte));
    let sockets = if is_plain {
        format!(" ws://{host} wss://{host}")
    } else {
        String::new()
    };
    format!(
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'{sockets}; base-uri 'none'; form-action 'none'; \
         frame-ancestors 'none'; require-trusted-types-for 'script'"
    )
}
