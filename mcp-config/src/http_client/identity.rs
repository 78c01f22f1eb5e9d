//! Reading a client certificate and its key.

use pkcs8::{EncryptedPrivateKeyInfoRef, LineEnding, SecretDocument};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::tls::read;
use crate::{ClientCertificate, Secret};

/// The certificate chain and the key. Of several keys the last counts, so `client_key` wins.
pub(super) fn load(
    files: &ClientCertificate,
) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), String> {
    let mut pem = read("client_cert", &files.certificate)?;
    if let Some(key) = &files.key {
        pem = format!("{pem}\n{}", read("client_key", key)?);
    }
    if pem.contains("Proc-Type: 4,ENCRYPTED") {
        return Err("the client key uses OpenSSL's old encryption; \
                    convert it with `openssl pkcs8 -topk8`"
            .into());
    }
    let pem = with_key_decrypted(pem, files.password.as_ref())?;
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let key = PrivateKeyDer::pem_slice_iter(pem.as_bytes()).last();
    chain.zip(key.and_then(Result::ok)).ok_or_else(|| {
        let path = files.certificate.display();
        format!(
            "`client_cert` {path} needs a PEM certificate, and its key there or in `client_key`"
        )
    })
}

fn with_key_decrypted(pem: String, password: Option<&Secret>) -> Result<String, String> {
    const BEGIN: &str = "-----BEGIN ENCRYPTED PRIVATE KEY-----";
    const END: &str = "-----END ENCRYPTED PRIVATE KEY-----";
    let Some((before, rest)) = pem.split_once(BEGIN) else {
        return Ok(pem);
    };
    let password = password.ok_or(
        "the client key is encrypted; write `client_cert` as [certificate, key, password]",
    )?;
    let decrypt = || {
        let (body, after) = rest.split_once(END)?;
        let (_, document) = SecretDocument::from_pem(&format!("{BEGIN}{body}{END}")).ok()?;
        let encrypted = EncryptedPrivateKeyInfoRef::try_from(document.as_bytes()).ok()?;
        let key = encrypted.decrypt(password.expose()).ok()?;
        let key = key.to_pem("PRIVATE KEY", LineEnding::LF).ok()?;
        Some(format!("{before}{}{after}", *key))
    };
    decrypt().ok_or_else(|| "cannot decrypt the client key; is the password right?".into())
}
