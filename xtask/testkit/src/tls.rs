//! A certificate authority that lasts for one test.

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;

use pkcs8::der::Decode;
use pkcs8::pkcs5::pbes2::Parameters;
use pkcs8::{LineEnding, PrivateKeyInfoRef};
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair,
};
use tempfile::TempDir;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

type Fallible<T> = Result<T, Box<dyn Error>>;

/// A fresh root and one client identity under it, as PEM files.
pub struct Authority {
    /// The root certificate.
    pub root: PathBuf,
    /// The client's certificate.
    pub client_certificate: PathBuf,
    /// The client's key.
    pub client_key: PathBuf,
    /// The client's key, encrypted with [`Authority::PASSWORD`].
    pub encrypted_client_key: PathBuf,
    /// The client's certificate and key in one file.
    pub client_bundle: PathBuf,
    issuer: CertifiedIssuer<'static, KeyPair>,
    _directory: TempDir,
}

impl Authority {
    /// Opens the encrypted key.
    pub const PASSWORD: &str = "key-password-4f1c";

    /// A name that servers' certificates also carry. It resolves nowhere, so only a
    /// [`Proxy`](crate::Proxy) can reach it.
    pub const PROXIED_NAME: &str = "mock.invalid";

    /// Makes the keys and writes the files.
    pub fn generate() -> Self {
        Self::try_generate().expect("certificates")
    }

    fn try_generate() -> Fallible<Self> {
        let mut root = CertificateParams::default();
        root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        root.distinguished_name
            .push(DnType::CommonName, "Test root");
        let issuer = CertifiedIssuer::self_signed(root, KeyPair::generate()?)?;
        let (certificate, key) = issue(&issuer, "client", ExtendedKeyUsagePurpose::ClientAuth)?;

        let directory = TempDir::new()?;
        let write = |name: &str, text: String| {
            let path = directory.path().join(name);
            std::fs::write(&path, text).map(|()| path)
        };
        Ok(Self {
            root: write("root.pem", issuer.pem())?,
            client_certificate: write("client.pem", certificate.pem())?,
            client_key: write("client.key", key.serialize_pem())?,
            encrypted_client_key: write("encrypted.key", encrypt(&key)?)?,
            client_bundle: write("bundle.pem", certificate.pem() + &key.serialize_pem())?,
            issuer,
            _directory: directory,
        })
    }

    /// Issues a certificate for 127.0.0.1, and returns it with its key as PEM.
    pub fn server_bundle(&self) -> String {
        let purpose = ExtendedKeyUsagePurpose::ServerAuth;
        let (certificate, key) = issue(&self.issuer, "127.0.0.1", purpose).expect("a certificate");
        certificate.pem() + &key.serialize_pem()
    }

    /// An [`http_client`](crate::http_client) that trusts it.
    pub fn http_client(&self) -> reqwest::Client {
        let root = reqwest::Certificate::from_der(self.issuer.der()).expect("a certificate");
        crate::client::trusting(Some(root))
    }

    /// The server's side of TLS for 127.0.0.1.
    pub(crate) fn acceptor(&self, wants_client_certificate: bool) -> Fallible<TlsAcceptor> {
        let provider = Arc::new(default_provider());
        let verifier = if wants_client_certificate {
            let mut roots = RootCertStore::empty();
            roots.add(self.issuer.der().clone())?;
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?
        } else {
            WebPkiClientVerifier::no_client_auth()
        };
        let purpose = ExtendedKeyUsagePurpose::ServerAuth;
        let (certificate, key) = issue(&self.issuer, "127.0.0.1", purpose)?;
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![certificate.der().clone()], key.into())?;
        Ok(Arc::new(config).into())
    }
}

fn issue(
    issuer: &CertifiedIssuer<'static, KeyPair>,
    name: &str,
    purpose: ExtendedKeyUsagePurpose,
) -> Fallible<(Certificate, KeyPair)> {
    let mut params = CertificateParams::new([name, Authority::PROXIED_NAME].map(String::from))?;
    params.extended_key_usages.push(purpose);
    let key = KeyPair::generate()?;
    Ok((params.signed_by(&key, issuer)?, key))
}

/// Encrypts as `openssl pkcs8 -topk8` does, with few rounds so that unoptimised builds stay quick.
fn encrypt(key: &KeyPair) -> Fallible<String> {
    let scheme = Parameters::generate_pbkdf2_sha256_aes256cbc(2048, &[1; 16], [2; 16])?;
    let plain = key.serialize_der();
    let plain = PrivateKeyInfoRef::from_der(&plain)?;
    let sealed = plain.encrypt_with_params(scheme, Authority::PASSWORD)?;
    Ok((sealed.to_pem("ENCRYPTED PRIVATE KEY", LineEnding::LF)?).to_string())
}
