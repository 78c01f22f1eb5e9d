//! Which URLs stay on this machine.

use url::{Host, Url};

/// Whether the host of `url` is a loopback address or `localhost`, so that plain HTTP is safe.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
