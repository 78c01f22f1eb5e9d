//! Where a server may send us. Its metadata names URLs that no operator has seen.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use mcp_config::is_loopback;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

/// AWS's metadata address for IPv6, which is not link-local.
const METADATA_V6: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);

/// Why `url`, learned from `server`, may not be used.
pub(super) fn objection(server: &Url, url: &Url) -> Option<&'static str> {
    if url.origin() == server.origin() {
        return None;
    }
    if url.scheme() != "https" && (url.scheme(), server.scheme()) != ("http", "http") {
        return Some("it is not https");
    }
    let is_allowed = address_of(url).is_none_or(|address| allows(address, is_loopback(server)));
    (!is_allowed).then_some("it is a loopback or link-local address")
}

/// Applies the same rule to what a name resolves to. The server's own name is the operator's word.
pub(super) struct Resolver(pub(super) Url);

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let is_server = self.0.host_str() == Some(name.as_str());
        let loopback = is_loopback(&self.0) || is_proxy(name.as_str());
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let found: Vec<SocketAddr> = found
                .filter(|address| is_server || allows(address.ip(), loopback))
                .collect();
            if found.is_empty() {
                Err("the name leads to a loopback or link-local address".into())
            } else {
                Ok(Box::new(found.into_iter()) as Addrs)
            }
        })
    }
}

/// A proxy is resolved here too, and is often on this machine.
fn is_proxy(name: &str) -> bool {
    let variables = ["https_proxy", "http_proxy", "all_proxy"].into_iter();
    variables
        .flat_map(|variable| [variable.to_owned(), variable.to_uppercase()])
        .filter_map(|variable| std::env::var(variable).ok())
        .any(|proxy| has_host(&proxy, name))
}

/// A proxy may be written with no scheme, which [`Url`] would take its host for.
fn has_host(proxy: &str, name: &str) -> bool {
    let proxy = proxy.parse::<http::Uri>();
    proxy.is_ok_and(|proxy| {
        proxy
            .host()
            .is_some_and(|host| host.eq_ignore_ascii_case(name))
    })
}

fn allows(address: IpAddr, loopback: bool) -> bool {
    match address.to_canonical() {
        address if address.is_loopback() || address.is_unspecified() => loopback,
        IpAddr::V4(address) => !address.is_link_local(),
        IpAddr::V6(address) => !address.is_unicast_link_local() && address != METADATA_V6,
    }
}

fn address_of(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain("localhost") => Some(Ipv6Addr::LOCALHOST.into()),
        Host::Domain(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_is_known_with_or_without_its_scheme() {
        for proxy in ["localhost:3128", "http://ada:pw@LOCALHOST:3128/"] {
            assert!(
                has_host(proxy, "localhost") && !has_host(proxy, "ada"),
                "{proxy}"
            );
        }
    }

    #[test]
    fn a_server_cannot_name_a_weaker_or_a_nearer_address() {
        for (server, url, is_allowed) in [
            ("https://mcp.test/", "https://id.test/token", true),
            ("https://mcp.test/", "http://id.test/token", false),
            ("https://mcp.test/", "https://127.0.0.1/token", false),
            ("https://mcp.test/", "https://localhost/token", false),
            ("https://mcp.test/", "https://[::ffff:127.0.0.1]/", false),
            ("http://mcp.test/", "file:///token", false),
            ("http://localhost:1/", "http://127.0.0.1:2/token", true),
            ("http://localhost:1/", "http://[fe80::1]/token", false),
        ] {
            let objection = objection(&server.parse().unwrap(), &url.parse().unwrap());
            assert_eq!(objection.is_none(), is_allowed, "{url} from {server}");
        }
    }
}
