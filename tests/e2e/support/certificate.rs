//! A certificate for `localhost` and `0.0.0.0`, from an authority that no system trusts.

use std::path::PathBuf;

use super::{Finished, Sandbox};

pub struct Certificate {
    pub authority: PathBuf,
    pub file: PathBuf,
    pub key: PathBuf,
}

impl Certificate {
    pub fn new(sandbox: &Sandbox) -> Self {
        let script = "cd ..; new='openssl req -x509 -newkey rsa:2048 -nodes -days 2'
            $new -subj /CN=Authority -keyout ca.key -out ca.pem
            $new -subj /CN=localhost -keyout tls.key -out tls.pem -CA ca.pem -CAkey ca.key \
                -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost,IP:0.0.0.0";
        Finished::of(sandbox.program("sh").args(["-ec", script])).exits(0);
        let [authority, file, key] =
            ["ca.pem", "tls.pem", "tls.key"].map(|name| sandbox.base.join(name));
        Self {
            authority,
            file,
            key,
        }
    }
}
