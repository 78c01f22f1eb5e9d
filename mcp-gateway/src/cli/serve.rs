//! `serve` and `stdio`.

use std::io::{IsTerminal, stdout};
use std::process::ExitCode;

use mcp_gateway::{Gateway, HttpFront, Options, StdioFront};

use super::keys::{ADMIN_KEY, SECRET_KEY, key};
use super::output::{print, server_states};
use super::process::{reload_on_hangup, second_stop_signal, stop_signal};
use super::setup::{Loaded, Places};

pub(super) async fn over_http(places: &Places, listen: Option<String>) -> anyhow::Result<ExitCode> {
    let loaded = places.load()?;
    let mut options = places.serving_options(&loaded).await?;
    let address = loaded.address(listen.as_deref());
    let front = HttpFront::bind(address, &loaded.config.settings).await?;
    let loaded = places.load_as(front.address(), &loaded)?;
    options.secret_key = key(SECRET_KEY, &options.data_dir)?;
    let admin_key = key(ADMIN_KEY, &options.data_dir)?;
    options.secrets.push(admin_key.secret().clone());
    let mut front = front.with_admin_key(admin_key);
    if let Some(file) = &loaded.file {
        front = front.with_config_file(file.clone());
    }

    let stop = stop_signal()?;
    let gateway = start(loaded, options)?;
    print(format_args!("Listening on http://{}/mcp", front.address()));
    // Anything but a terminal may be a log, which others can read.
    if stdout().is_terminal()
        && let Some(link) = front.console_link(&gateway)
    {
        print(format_args!("Console at   {link}"));
    }
    let reporter = gateway.clone();
    tokio::spawn(async move {
        reporter.warm_up().await;
        server_states(&reporter.status());
    });
    front.serve(gateway, stop).await;
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn over_stdio(places: &Places) -> anyhow::Result<ExitCode> {
    let loaded = places.load()?;
    let (options, stop) = (places.serving_options(&loaded).await?, stop_signal()?);
    let gateway = start(loaded, options)?;
    let front = StdioFront::new(tokio::io::stdin(), tokio::io::stdout());
    front.serve(gateway, stop).await?;
    Ok(ExitCode::SUCCESS)
}

fn start(loaded: Loaded, options: Options) -> anyhow::Result<Gateway> {
    reload_on_hangup(loaded.file.clone())?;
    let gateway = Gateway::start(loaded.config, options)?;
    if let Some(file) = loaded.file {
        file.follow(&gateway);
    }
    let (hurried, stopping) = (second_stop_signal()?, gateway.clone());
    tokio::spawn(async move {
        hurried.await;
        tracing::warn!("a second signal: stopping now, whatever is still running");
        stopping.shutdown().await;
    });
    Ok(gateway)
}

pub(super) fn parse_address(text: &str) -> Result<String, &'static str> {
    match text.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => Ok(text.into()),
        _ => Err("write HOST:PORT, such as 127.0.0.1:8765"),
    }
}
