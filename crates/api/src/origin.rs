//! One name for every spelling of a git remote.

use leasehold_core::is_absolute;

#[derive(Debug, PartialEq, Eq)]
pub enum Origin {
    /// `host/path`, in lower case, with no credentials, port or `.git`.
    Hosted(String),
    Folder(String),
}

pub fn parse(url: &str) -> Origin {
    let (authority, path) = match (url.split_once("://"), url.split_once(':')) {
        (Some(("file", _)), _) => return Origin::Folder(url.to_owned()),
        // A password may hold anything, so the host starts after the last `@` before a slash.
        (Some((_, rest)), _) => rest.split_once('/').unwrap_or((rest, "")),
        (None, Some((host, path)))
            if !host.contains(['/', '\\']) && !is_absolute(host) && host.len() > 1 =>
        {
            (host, path)
        }
        _ => return Origin::Folder(url.to_owned()),
    };
    let host = authority
        .rsplit('@')
        .next()
        .unwrap_or(authority)
        .to_lowercase();
    let host = host
        .rsplit_once(':')
        .filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()))
        .map_or(&*host, |(name, _)| name);
    // Forges offer ssh on port 443 under these names.
    let host = ["ssh.", "altssh.", "www."]
        .iter()
        .find_map(|prefix| host.strip_prefix(prefix))
        .unwrap_or(host);
    let path = path.split(['?', '#']).next().unwrap_or(path).to_lowercase();
    let path = path.trim_matches('/');
    let path = path.strip_suffix(".git").unwrap_or(path);
    let path = match host {
        "dev.azure.com" => path
            .strip_prefix("v3/")
            .unwrap_or(path)
            .replace("/_git/", "/"),
        _ => path.to_owned(),
    };
    Origin::Hosted(format!("{host}/{path}"))
}

#[cfg(test)]
mod tests {
    use super::{Origin, parse};

    #[test]
    fn every_spelling_of_a_remote_is_one_name() {
        for url in [
            "git@github.com:Acme/Shop.git",
            "github.com:/acme/shop",
            "ssh://git@github.com/acme/shop.git",
            "ssh://git@ssh.github.com:443/acme/shop.git",
            "https://GitHub.com/acme/shop/",
            "https://me:p@ss@github.com:443/acme/shop.git?token=1",
            "git://github.com/acme/shop.git",
        ] {
            assert_eq!(
                parse(url),
                Origin::Hosted("github.com/acme/shop".to_owned()),
                "{url}"
            );
        }
        assert_eq!(
            parse("git@ssh.dev.azure.com:v3/acme/web/shop"),
            parse("https://acme@dev.azure.com/acme/web/_git/shop")
        );
    }

    #[test]
    fn paths_are_folders() {
        for url in [
            "/srv/shop.git",
            "../shop",
            "file:///srv/shop",
            r"C:\repos\shop",
            "d:/shop",
            "./a:b",
        ] {
            assert_eq!(parse(url), Origin::Folder(url.to_owned()));
        }
    }
}
