//! Which proxy a request goes through.

use std::net::IpAddr;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use url::{Host, Url};

/// The proxy that the environment names for `url`. Loopback has none: a proxy would reach its own
/// machine instead, and would see the credentials of a local server.
pub fn proxy_for(url: &Url) -> Option<Intercept> {
    choose(&Matcher::from_system(), url)
}

fn choose(variables: &Matcher, url: &Url) -> Option<Intercept> {
    if reaches_this_machine(url) {
        return None;
    }
    let origin = url.origin().ascii_serialization().parse().ok()?;
    variables.intercept(&origin)
}

/// Wider than [`crate::is_loopback`], which lists only the hosts that are sure to.
fn reaches_this_machine(url: &Url) -> bool {
    // Connecting to the unspecified address reaches this machine too.
    let is_local = |address: IpAddr| address.is_loopback() || address.is_unspecified();
    match url.host() {
        Some(Host::Ipv4(address)) => is_local(address.into()),
        Some(Host::Ipv6(address)) => is_local(address.to_canonical()),
        Some(Host::Domain(name)) => {
            name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
        }
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_exempts_the_hosts_that_it_names() {
        let variables = Matcher::builder().all("proxy.test:3128").no("near.test");
        let variables = variables.build();
        let is_proxied = |url: &str| choose(&variables, &url.parse().unwrap()).is_some();
        assert!(is_proxied("https://ada:pw@far.test/mcp"));
        assert!(!is_proxied("https://ada:pw@mcp.near.test/mcp"));
        assert!(!is_proxied("http://127.0.0.1:1/"));
    }

    /// Runs itself again with the variables set, which a test cannot safely do in its own process.
    #[test]
    fn the_variables_are_the_environments() {
        let is_proxied = |url: &str| proxy_for(&url.parse().unwrap()).is_some();
        if std::env::var_os("IS_INNER_TEST").is_some() {
            assert_eq!(
                ["http://far.test/", "http://near.test/"].map(is_proxied),
                [true, false]
            );
            return;
        }
        let mut inner = std::process::Command::new(std::env::current_exe().unwrap());
        inner
            .arg("the_variables_are_the_environments")
            .env_clear()
            .env("IS_INNER_TEST", "1");
        inner
            .env("HTTP_PROXY", "http://proxy.test:3128")
            .env("NO_PROXY", "near.test");
        let report = String::from_utf8(inner.output().unwrap().stdout).unwrap();
        assert!(report.contains("ok. 1 passed"), "{report}");
    }

    #[test]
    fn loopback_is_known_in_each_spelling() {
        let verdict = |host| reaches_this_machine(&format!("http://{host}:1/").parse().unwrap());
        let addresses = ["127.8.0.1", "0.0.0.0", "[::1]", "[::ffff:127.0.0.1]"];
        let names = ["LOCALHOST", "localhost.", "app.localhost"];
        for host in addresses.into_iter().chain(names) {
            assert!(verdict(host), "{host}");
        }
        for host in ["192.0.2.1", "localhost.test", "notlocalhost"] {
            assert!(!verdict(host), "{host}");
        }
    }
}
