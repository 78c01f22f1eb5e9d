//! The check of a server's certificate.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};

/// Which certificates are accepted.
#[derive(Debug)]
pub(super) enum Verifier {
    /// Those that one of these sets of roots accepts.
    AnyOf(Vec<Arc<dyn ServerCertVerifier>>),
    /// All, for `ssl_verify: false`. Signatures are not checked either, since webpki cannot read the
    /// version 1 certificates and short keys that such servers often have.
    Off,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Self::AnyOf(sets) = self else {
            return Ok(ServerCertVerified::assertion());
        };
        let unknown = Err(CertificateError::UnknownIssuer.into());
        sets.iter().fold(unknown, |verdict, roots| {
            verdict.or_else(|_| roots.verify_server_cert(certificate, chain, name, ocsp, now))
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self {
            Self::AnyOf(_) => {
                verify_tls12_signature(message, certificate, signature, &algorithms())
            }
            Self::Off => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self {
            Self::AnyOf(_) => {
                verify_tls13_signature(message, certificate, signature, &algorithms())
            }
            Self::Off => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        algorithms().supported_schemes()
    }
}

fn algorithms() -> WebPkiSupportedAlgorithms {
    super::tls::provider().signature_verification_algorithms
}
