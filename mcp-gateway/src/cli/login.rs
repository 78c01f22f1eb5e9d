//! `login` and `logout`, for the gateway's own account at a server.

use std::io::{BufRead, Read};
use std::net::{IpAddr, Ipv4Addr};
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use axum::Router;
use axum::extract::RawQuery;
use http::StatusCode;
use mcp_auth::{Login, OAuthSource};
use mcp_config::OAuthGrant;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use url::{Host, Url};

use super::output::{note, plain, print};
use super::places::Places;

const MAX_PASTED_BYTES: u64 = 256 * 1024;
/// How long the browser gets to receive its page.
const LAST_WRITE: Duration = Duration::from_secs(1);

/// The query string of a redirect, and the browser that waits to hear how it went.
type Redirect = (String, Option<oneshot::Sender<String>>);

pub(super) async fn login(
    places: &Places,
    server: &str,
    no_browser: bool,
    device: bool,
) -> anyhow::Result<ExitCode> {
    let oauth = source(places, server).await?;
    ensure!(
        oauth.signs_in(),
        "{server:?} uses a machine grant or an exchange, which needs no login"
    );
    if device || oauth.settings().uses_device_flow {
        return by_device(&oauth, server).await;
    }
    let (listener, redirect_uri) = listen(&oauth).await?;
    let login = oauth.begin_login(None, &redirect_uri).await?;

    let (sender, mut redirects) = mpsc::channel(1);
    let done = CancellationToken::new();
    let serving = listener.map(|listener| {
        let server = axum::serve(listener, callback(login.state().into(), sender.clone()));
        let server = server.with_graceful_shutdown(done.clone().cancelled_owned());
        tokio::spawn(server.into_future())
    });
    note(format_args!("Open this address to sign in to {server:?}:"));
    print(login.url());
    note("If the browser ends on a page that does not load, paste that page's address here.");
    if !no_browser && let Err(error) = open_browser(login.url()) {
        note(format_args!("No browser was opened: {error}."));
    }
    let state = login.state().to_owned();
    std::thread::spawn(move || read_pasted(&state, &sender));

    let limit = oauth.settings().login_timeout;
    let redirect = timeout(limit, redirects.recv()).await;
    let (query, browser) = redirect
        .map_err(|_| anyhow!("nobody signed in within {limit:?}; `oauth.timeout` sets that"))?
        .context("the input ended before a redirect was pasted")?;
    let outcome = finish(login, &query).await;
    if let Some((browser, serving)) = browser.zip(serving) {
        let _ = browser.send(match &outcome {
            Ok(()) => "You are signed in, and can close this page.".into(),
            Err(error) => format!("The sign-in failed: {error}."),
        });
        done.cancel();
        let _ = timeout(LAST_WRITE, serving).await;
    }
    outcome?;
    print(format_args!("Signed in to {}.", plain(server)));
    Ok(ExitCode::SUCCESS)
}

async fn by_device(oauth: &OAuthSource, server: &str) -> anyhow::Result<ExitCode> {
    let login = oauth.begin_device_login(None).await?;
    note(format_args!(
        "Open this address on any device to sign in to {server:?}:"
    ));
    print(login.url());
    print(format_args!("The code is {}", plain(login.user_code())));
    login.approval().await?.connect().await?;
    print(format_args!("Signed in to {}.", plain(server)));
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn logout(places: &Places, server: &str) -> anyhow::Result<ExitCode> {
    let oauth = source(places, server).await?;
    ensure!(
        oauth.settings().grant != OAuthGrant::RefreshToken,
        "what is stored for {server:?} may be the only live successor of its `oauth.refresh_token`; replace that token instead"
    );
    if oauth.logout(None).await? {
        print(format_args!("Forgot the tokens for {}.", plain(server)))
    } else {
        print(format_args!("No tokens are stored for {}.", plain(server)))
    }
    Ok(ExitCode::SUCCESS)
}

async fn finish(login: Login, query: &str) -> anyhow::Result<()> {
    Ok(login.redeem(query).await?.connect().await?)
}

async fn source(places: &Places, name: &str) -> anyhow::Result<Arc<OAuthSource>> {
    let loaded = places.load()?;
    let entry = loaded
        .config
        .entries
        .iter()
        .find(|entry| entry.name == name);
    let entry = entry.with_context(|| format!("no server is named {name:?}"))?;
    let problem = entry.problem.as_deref().unwrap_or("it is disabled");
    let server = entry
        .server
        .as_ref()
        .with_context(|| format!("{name:?} cannot run: {problem}"))?;
    OAuthSource::new(server, places.options(&loaded).await?.token_store).with_context(|| {
        format!("{name:?} does not use OAuth; add `\"auth\": \"oauth\"` to its entry")
    })
}

/// The redirect URI, and a listener for it unless it leads somewhere else. Whatever host the URI
/// names, only loopback is bound.
async fn listen(oauth: &OAuthSource) -> anyhow::Result<(Option<TcpListener>, String)> {
    let settings = oauth.settings();
    let bind = async |host: Option<IpAddr>, port: u16| {
        let address = host
            .filter(IpAddr::is_loopback)
            .unwrap_or(Ipv4Addr::LOCALHOST.into());
        let listener = TcpListener::bind((address, port)).await;
        listener.with_context(|| format!("cannot listen for the redirect on port {port}"))
    };
    if let Some(uri) = &settings.redirect_uri {
        let url = Url::parse(uri).context("`oauth.redirect_uri` is not a URL")?;
        let address = match url.host() {
            Some(Host::Ipv4(address)) => Some(address.into()),
            Some(Host::Ipv6(address)) => Some(address.into()),
            Some(Host::Domain("localhost")) => Some(Ipv4Addr::LOCALHOST.into()),
            _ => None,
        };
        let is_here = url.scheme() == "http" && mcp_config::is_loopback(&url);
        // Otherwise a tunnel may lead to `redirect_port`.
        let port = url.port_or_known_default().filter(|_| is_here);
        let listener = match port.unwrap_or(settings.redirect_port) {
            0 => None,
            port => Some(bind(address, port).await?),
        };
        return Ok((listener, uri.clone()));
    }

    let host = settings.redirect_host.trim_matches(['[', ']']);
    let address = host.parse().ok();
    let registered = oauth.registered_redirect(None).await;
    let registered = registered.and_then(|uri| Url::parse(&uri).ok());
    let registered = registered.filter(|url| url.path() == "/callback");
    let listener = match (
        settings.redirect_port,
        registered.and_then(|url| url.port()),
    ) {
        (0, Some(port)) => match bind(address, port).await {
            Ok(listener) => listener,
            Err(_) => bind(address, 0).await?,
        },
        (port, _) => bind(address, port).await?,
    };
    let port = listener.local_addr()?.port();
    let uri = if host.contains(':') {
        format!("http://[{host}]:{port}/callback")
    } else {
        format!("http://{host}:{port}/callback")
    };
    Ok((Some(listener), uri))
}

/// Any page can make a browser call loopback, so a request without our `state` ends nothing.
fn callback(state: String, redirects: mpsc::Sender<Redirect>) -> Router {
    Router::new().fallback(async move |RawQuery(query): RawQuery| {
        let Some(query) = query.filter(|query| has_state(query, &state)) else {
            return (
                StatusCode::NOT_FOUND,
                "This is not the sign-in that is under way.".into(),
            );
        };
        let (browser, verdict) = oneshot::channel();
        let _ = redirects.try_send((query, Some(browser)));
        let verdict = verdict
            .await
            .unwrap_or_else(|_| "The sign-in is over.".into());
        (StatusCode::OK, verdict)
    })
}

fn read_pasted(state: &str, redirects: &mpsc::Sender<Redirect>) {
    for line in std::io::stdin()
        .lock()
        .take(MAX_PASTED_BYTES)
        .lines()
        .map_while(Result::ok)
    {
        let address = line.trim().split('#').next().unwrap_or_default();
        let query = address.split_once('?').map_or(address, |(_, query)| query);
        // The address that was printed has the same `state`, and is easily pasted by mistake.
        if has_state(query, state) && !query.contains("code_challenge=") {
            let _ = redirects.blocking_send((query.into(), None));
            return;
        }
        if !address.is_empty() {
            note("That is not where this sign-in ended; paste the page's whole address.");
        }
    }
}

fn has_state(query: &str, state: &str) -> bool {
    url::form_urlencoded::parse(query.as_bytes())
        .any(|(name, value)| name == "state" && value == state)
}

/// No shell is involved, since the URL comes from the server.
pub(super) fn open_browser(url: &str) -> anyhow::Result<()> {
    let has = |variable| std::env::var_os(variable).is_some_and(|value| !value.is_empty());
    let opener = match std::env::var("BROWSER") {
        Ok(browser) if !browser.trim().is_empty() => browser,
        _ if has("SSH_CONNECTION") && !has("DISPLAY") => anyhow::bail!("this is a remote session"),
        _ if cfg!(target_os = "macos") => "open".into(),
        _ if cfg!(windows) => "rundll32 url.dll,FileProtocolHandler".into(),
        _ if has("DISPLAY") || has("WAYLAND_DISPLAY") => "xdg-open".into(),
        _ => anyhow::bail!("there is no display"),
    };
    let words = if std::path::Path::new(&opener).is_file() {
        Some(vec![opener])
    } else {
        shlex::split(&opener)
    };
    let (program, arguments) = (words.as_ref().and_then(|words| words.split_first()))
        .context("BROWSER is not a command")?;
    let mut command = Command::new(program);
    command
        .args(arguments.iter().filter(|word| *word != "%s"))
        .arg(url);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut child = command
        .spawn()
        .with_context(|| format!("cannot start {program}"))?;
    std::thread::spawn(move || child.wait());
    Ok(())
}
