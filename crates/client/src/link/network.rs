//! The one way out, for requests and WebSockets alike. It follows the proxy variables or else the
//! system's proxy settings, and leaves certificates to the system.

use std::error::Error;
use std::io;
use std::sync::{Arc, OnceLock};

use reqwest::{Client, redirect};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;

use super::{CONNECT_LIMIT, Fault, PATIENCE};
use crate::server::{Address, unavailable};
use crate::settings::variable;

pub(super) fn client(address: &Address) -> Result<Client, Fault> {
    // Plain http on loopback needs no certificates, and loading them takes longer than the call.
    let has_tls = !address.loopback || address.url.starts_with("https");
    let tls = tls_config(has_tls).map_err(|error| {
        Fault::Final(unavailable(format!(
            "the system's certificates cannot be read ({error}); install them, or set SSL_CERT_FILE"
        )))
    })?;
    let mut builder = Client::builder()
        .user_agent(concat!("leasehold/", env!("CARGO_PKG_VERSION")))
        .use_preconfigured_tls(tls)
        .connect_timeout(CONNECT_LIMIT)
        // A slow answer sends spaces, so silence means that the server is gone.
        .read_timeout(PATIENCE)
        .redirect(redirect::Policy::none());
    if address.loopback {
        builder = builder.no_proxy();
    }
    #[cfg(unix)]
    if let Some(file) = &address.socket_file {
        builder = builder.unix_socket(file.clone());
    }
    builder.build().map_err(failed)
}

#[expect(
    deprecated,
    reason = "the other provider needs CMake and NASM to build on Windows"
)]
fn tls_config(has_tls: bool) -> Result<ClientConfig, rustls::Error> {
    static VERIFIER: OnceLock<Result<Arc<Verifier>, rustls::Error>> = OnceLock::new();
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?;
    if !has_tls {
        return Ok(builder
            .with_root_certificates(RootCertStore::empty())
            .with_no_client_auth());
    }
    let verifier = VERIFIER.get_or_init(|| {
        // macOS and Windows do not look at this variable by themselves.
        let file =
            variable("SSL_CERT_FILE").and_then(|file| CertificateDer::pem_file_iter(file).ok());
        let extra = file
            .into_iter()
            .flatten()
            .flatten()
            .filter(|_| !cfg!(target_os = "linux"));
        Verifier::new_with_extra_roots(Vec::from_iter(extra), provider).map(Arc::new)
    });
    Ok(builder
        .dangerous()
        .with_custom_certificate_verifier(verifier.clone()?)
        .with_no_client_auth())
}

/// The innermost cause says what went wrong; the outer ones only repeat the URL.
pub(super) fn failed(error: reqwest::Error) -> Fault {
    let mut cause: &(dyn Error + 'static) = &error;
    while let Some(inner) = inner_of(cause) {
        cause = inner;
    }
    match cause.downcast_ref() {
        // No second try would change this, and nothing has been sent.
        Some(rustls::Error::InvalidCertificate(_)) => Fault::Final(unavailable(format!(
            "the server's certificate is not trusted ({cause}), so nothing was sent. If your \
             company signs its own, add its authority to the system's certificates, or name its \
             file in SSL_CERT_FILE"
        ))),
        _ => Fault::Passing(cause.to_string()),
    }
}

/// The `source` of an I/O error skips the error that it wraps.
fn inner_of<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref().and_then(io::Error::get_ref) {
        Some(wrapped) => Some(wrapped),
        None => error.source(),
    }
}
