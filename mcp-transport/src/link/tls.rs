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

/// Servers with no TLS settings share a client. It goes, with its idle sockets, when the last of
/// them does.
#[derive(Clone, Default)]
pub(crate) struct HttpClients {
    plain: Arc<Shared>,
    secure: Arc<Shared>,
}

type Shared = Mutex<Weak<Client>>;

impl HttpClients {
    /// Certificate files are read for each new session, so a renewed one is picked up.
    pub(crate) async fn client(&self, remote: &Remote) -> Result<Arc<Client>, Error> {
        let (clients, tls) = (self.clone(), remote.tls.clone());
        let is_plain = Url::parse(remote.url.expose()).is_ok_and(|url| url.scheme() == "http");
        let built = tokio::task::spawn_blocking(move || {
            if is_plain && !has_tls_proxy() {
                share(&clients.plain, build_plain)
            } else if tls == Tls::default() {
                share(&clients.secure, || build(&tls))
            } else {
                build(&tls).map(Arc::new)
            }
        });
        let built = built.await.map_err(|_| Error::stopped())?;
        built.map_err(|problem| Error::not_sent(ErrorKind::Setup, problem))
    }
}

fn share(
    shared: &Shared,
    build: impl FnOnce() -> Result<Client, String>,
) -> Result<Arc<Client>, String> {
    let mut shared = shared.lock();
    let client = shared.upgrade().map_or_else(|| build().map(Arc::new), Ok)?;
    *shared = Arc::downgrade(&client);
    Ok(client)
}

/// Whether even plain HTTP may travel over TLS, as far as a proxy.
fn has_tls_proxy() -> bool {
    let proxies = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"].map(std::env::var);
    (proxies.iter().flatten()).any(|url| url.to_ascii_lowercase().starts_with("https:"))
}

/// The system's roots are slow to load, and a slim container has none. Retries are for HTTP/2, which
/// needs TLS, and cost a copy of each request.
fn build_plain() -> Result<Client, String> {
    let never = reqwest::retry::never().max_retries_per_request(0);
    let client = builder().tls_certs_only([]).retry(never).build();
    client.map_err(|error| format!("cannot set up HTTP: {}", causes(error)))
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
