//! The rustls configuration for a URL: whom it trusts, and what it presents.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use url::Url;

use super::verifier::Verifier;
use super::{SetupError, identity, proxy_for};
use crate::{Tls, Verification};

/// How a client sets up TLS. The default trusts the system's roots and presents no certificate.
#[derive(Clone, Debug, Default)]
pub struct TlsOptions {
    tls: Tls,
    keeps_system_roots: bool,
}

impl TlsOptions {
    /// The options that a server's entry asks for.
    pub fn new(tls: Tls) -> Self {
        Self {
            tls,
            keeps_system_roots: false,
        }
    }

    /// Trusts the system's roots beside those of a [`Verification::Authority`].
    pub fn with_system_roots(mut self) -> Self {
        self.keeps_system_roots = true;
        self
    }
}

/// The configuration for connections to `url` and to its proxy. It offers HTTP/2 and HTTP/1.1.
///
/// Files are read on a blocking thread, and only if one of the two connections uses TLS.
pub async fn tls_config(url: &Url, options: TlsOptions) -> Result<ClientConfig, SetupError> {
    let has_tls_proxy = || proxy_for(url).is_some_and(|it| it.uri().scheme_str() == Some("https"));
    if url.scheme() != "https" && !has_tls_proxy() {
        let trusts_nobody = Verifier::AnyOf(Vec::new());
        return configure(trusts_nobody, &Tls::default()).map_err(SetupError);
    }
    let built = tokio::task::spawn_blocking(move || configure(verifier(&options)?, &options.tls));
    let stopping = |_| Err("the program is stopping".into());
    built.await.unwrap_or_else(stopping).map_err(SetupError)
}

fn configure(verifier: Verifier, tls: &Tls) -> Result<ClientConfig, String> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(unusable)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match &tls.client_certificate {
        Some(files) => {
            let (chain, key) = identity::load(files)?;
            builder
                .with_client_auth_cert(chain, key)
                .map_err(unusable)?
        }
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(config)
}

fn verifier(options: &TlsOptions) -> Result<Verifier, String> {
    Ok(match &options.tls.verification {
        Verification::Off => Verifier::Off,
        Verification::System => Verifier::AnyOf(vec![system_roots()?]),
        Verification::Authority(path) => {
            // The file is enough on a system that has no roots.
            let system = options.keeps_system_roots.then(system_roots);
            let system = system.and_then(Result::ok);
            Verifier::AnyOf(system.into_iter().chain([authorities(path)?]).collect())
        }
    })
}

/// The system's roots, which are slow to load. A failure is not kept, so a later client tries again.
fn system_roots() -> Result<Arc<dyn ServerCertVerifier>, String> {
    static LOADED: Mutex<Option<Arc<dyn ServerCertVerifier>>> = Mutex::new(None);
    let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(roots) = &*loaded {
        return Ok(roots.clone());
    }
    let roots = rustls_platform_verifier::Verifier::new(provider());
    let roots = roots.map_err(|_| unusable("the system has no root certificates"))?;
    Ok(loaded.insert(Arc::new(roots)).clone())
}

fn authorities(path: &Path) -> Result<Arc<dyn ServerCertVerifier>, String> {
    let empty = || format!("`ssl_verify` {} holds no PEM certificate", path.display());
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(read("ssl_verify", path)?.as_bytes()) {
        let certificate = certificate.map_err(|_| empty())?;
        roots.add(certificate).map_err(unusable)?;
    }
    let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build();
    Ok(verifier.map_err(|_| empty())?)
}

/// The cryptography that the program installed for rustls, or else aws-lc.
pub(super) fn provider() -> Arc<CryptoProvider> {
    let installed = CryptoProvider::get_default().cloned();
    installed.unwrap_or_else(|| Arc::new(aws_lc_rs::default_provider()))
}

/// The text of the file that the config names under `key`.
pub(super) fn read(key: &str, path: &Path) -> Result<String, String> {
    std::fs::read_to_string(path)
        .map_err(|error| format!("cannot read `{key}` {}: {error}", path.display()))
}

fn unusable(problem: impl std::fmt::Display) -> String {
    format!("cannot set up TLS: {problem}")
}
