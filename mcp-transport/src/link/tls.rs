//! HTTP clients: trust, client certificates, proxies and redirects.

use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use mcp_config::{ClientCertificate, Remote, Secret, Tls, Verification};
use parking_lot::Mutex;
use pkcs8::{EncryptedPrivateKeyInfoRef, LineEnding, SecretDocument};
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Certificate, Client, ClientBuilder, Identity, StatusCode, Url};

use super::http::causes;
use crate::{Error, ErrorKind};

const MAX_REDIRECTS: usize = 5;
const MAX_IDLE_CONNECTIONS_PER_HOST: usize = 256;
/// Under the minute after which most load balancers drop an idle connection.
const IDLE_CONNECTION: Duration = Duration::from_secs(50);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// Loading the system's roots is slow, so servers with no TLS settings share one client. It
/// goes, with its idle sockets, when the last of them does.
#[derive(Clone, Default)]
pub(crate) struct HttpClients(Arc<Mutex<Weak<Client>>>);

impl HttpClients {
    /// Certificate files are read for each new session, so a renewed one is picked up.
    pub(crate) async fn client(&self, remote: &Remote) -> Result<Arc<Client>, Error> {
        let (shared, tls) = (self.0.clone(), remote.tls.clone());
        let built = tokio::task::spawn_blocking(move || {
            if tls != Tls::default() {
                return build(&tls).map(Arc::new);
            }
            let mut shared = shared.lock();
            let client = shared
                .upgrade()
                .map_or_else(|| build(&tls).map(Arc::new), Ok)?;
            *shared = Arc::downgrade(&client);
            Ok(client)
        });
        let built = built.await.map_err(|_| Error::stopped())?;
        // A machine with no roots at all, such as a slim container, can still speak plain HTTP.
        let is_plain = Url::parse(remote.url.expose()).is_ok_and(|url| url.scheme() == "http");
        let built = built.or_else(|problem| {
            if is_plain {
                builder()
                    .tls_certs_only([])
                    .build()
                    .map(Arc::new)
                    .map_err(|_| problem)
            } else {
                Err(problem)
            }
        });
        built.map_err(|problem| Error::not_sent(ErrorKind::Setup, problem))
    }
}

fn builder() -> ClientBuilder {
    Client::builder()
        .user_agent(concat!("mcp-gateway/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::custom(follow_within_origin))
        .referer(false)
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_CONNECTION)
        .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS_PER_HOST)
}

fn build(tls: &Tls) -> Result<Client, String> {
    let mut builder = builder();
    builder = match &tls.verification {
        Verification::Authority(path) => builder.tls_certs_only(authorities(path)?),
        Verification::Off => builder.tls_danger_accept_invalid_certs(true),
        _ => builder,
    };
    if let Some(certificate) = &tls.client_certificate {
        builder = builder.identity(identity(certificate)?);
    }
    let client = builder.build();
    client.map_err(|error| format!("cannot set up TLS: {}", causes(error)))
}

/// Any header or the body may hold a credential, so nothing goes to another origin. Redirects
/// other than 307 and 308 would turn a POST into a GET.
fn follow_within_origin(attempt: Attempt<'_>) -> reqwest::redirect::Action {
    let keeps_method = matches!(
        attempt.status(),
        StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
    );
    let first = attempt.previous().first();
    let same_origin = first.is_some_and(|first| first.origin() == attempt.url().origin());
    if keeps_method && same_origin && attempt.previous().len() <= MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

fn read(key: &str, path: &Path) -> Result<String, String> {
    std::fs::read_to_string(path)
        .map_err(|error| format!("cannot read `{key}` {}: {error}", path.display()))
}

fn authorities(path: &Path) -> Result<Vec<Certificate>, String> {
    let certificates = Certificate::from_pem_bundle(read("ssl_verify", path)?.as_bytes()).ok();
    let certificates = certificates.filter(|certificates| !certificates.is_empty());
    certificates.ok_or_else(|| format!("`ssl_verify` {} holds no PEM certificate", path.display()))
}

fn identity(files: &ClientCertificate) -> Result<Identity, String> {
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
    Identity::from_pem(pem.as_bytes()).map_err(|_| {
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
