//! A sandbox's list of hosts as it is enforced: which addresses it leads to, and the two services on
//! loopback by which the child uses names.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use mcp_config::HostList;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;
use url::Host;

use super::refusals::{Recorder, Refusal};
use super::{proxy, resolver};
use crate::process::environment::Variables;
use crate::process::settings_file;

/// For each service. Further connections wait to be accepted.
const MAX_CONNECTIONS: usize = 256;
/// The pause after a failure to accept, which is usually a lack of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How many of the resolver's latest answers are remembered.
const MAX_ANSWERS: usize = 4096;
const DNS_PORT: u16 = 53;
const PROXY_VARIABLES: [&str; 3] = ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY"];

pub(super) struct Hosts {
    pub(super) list: HostList,
    pub(super) refusals: Recorder,
    proxy: SocketAddr,
    resolver: SocketAddr,
    /// The addresses that the child was given for listed names, the newest last.
    answers: Mutex<VecDeque<(IpAddr, String)>>,
}

/// The proxy and the resolver, which serve until this is dropped.
pub(super) type Services = [AbortOnDropHandle<()>; 2];

impl Hosts {
    pub(super) fn start(list: HostList, refusals: Recorder) -> io::Result<(Arc<Self>, Services)> {
        let (for_proxy, for_resolver) = (listen()?, listen()?);
        let hosts = Arc::new(Self {
            list,
            refusals,
            proxy: for_proxy.local_addr()?,
            resolver: for_resolver.local_addr()?,
            answers: Mutex::default(),
        });
        let services = [
            accept(for_proxy, hosts.clone(), proxy::serve),
            accept(for_resolver, hosts.clone(), resolver::serve),
        ];
        Ok((hosts, services))
    }

    /// Tells a child how to use the two services.
    pub(super) fn announce(&self, variables: &mut Variables) {
        variables.retain(|name, _| !name.eq_ignore_ascii_case("NO_PROXY"));
        for name in PROXY_VARIABLES
            .into_iter()
            .flat_map(|it| [it.into(), it.to_ascii_lowercase()])
        {
            variables.insert(name.into(), format!("http://{}", self.proxy).into());
        }
        // glibc then asks over TCP, and for each name only as it is given.
        let for_glibc = [("RES_OPTIONS", "use-vc"), ("LOCALDOMAIN", "")];
        variables.extend(for_glibc.map(|(name, value)| (name.into(), value.into())));
        variables.insert("NODE_USE_ENV_PROXY".into(), "1".into());
    }

    /// Where a connection that the child makes to `wanted` goes. This blocks.
    pub(super) fn route(&self, wanted: SocketAddr) -> Result<SocketAddr, Refusal> {
        let (address, port) = (wanted.ip().to_canonical(), wanted.port());
        let plain = SocketAddr::new(address, port);
        if plain == self.proxy || self.list.allows(&as_host(address), port) {
            return Ok(wanted);
        }
        if port == DNS_PORT {
            let in_family = match wanted {
                SocketAddr::V4(_) => self.resolver.ip(),
                SocketAddr::V6(_) => Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(),
            };
            return Ok(SocketAddr::new(in_family, self.resolver.port()));
        }
        let names = self.names_of(address);
        match names
            .iter()
            .find(|name| self.list.allows(&Host::Domain(name.to_string()), port))
        {
            Some(_) if self.may_lead_to(plain) => Ok(wanted),
            Some(name) => Err(Refusal::LocalName(name.clone(), plain)),
            None => Err(Refusal::Host(
                match names.first().filter(|_| !is_local(address)) {
                    Some(name) => format!("{name}:{port}"),
                    None => plain.to_string(),
                },
            )),
        }
    }

    /// Whether a listed name may lead to `address`. Whoever owns the name chooses that, so an address of
    /// this machine or its link must be listed itself.
    pub(super) fn may_lead_to(&self, address: SocketAddr) -> bool {
        let (host, port) = (as_host(address.ip()), address.port());
        if is_local(address.ip()) {
            self.list.allows(&host, port)
        } else {
            !self.list.denies(&host, port)
        }
    }

    /// Notes that the child is told `addresses` for the listed `name`.
    pub(super) fn remember(&self, name: &str, addresses: &HashSet<IpAddr>) {
        let mut answers = self.answers.lock();
        answers.retain(|(address, known)| known != name || !addresses.contains(address));
        answers.extend(addresses.iter().map(|address| (*address, name.to_owned())));
        let excess = answers.len().saturating_sub(MAX_ANSWERS);
        answers.drain(..excess);
    }

    /// The names by which the child may have found `address`: from our resolver, or in `/etc/hosts`.
    fn names_of(&self, address: IpAddr) -> Vec<String> {
        let table = settings_file::text(&std::fs::read("/etc/hosts").unwrap_or_default());
        let lines = table.lines().filter_map(|line| {
            let mut words = line.split('#').next()?.split_whitespace();
            (words.next()?.parse() == Ok(address)).then_some(words)
        });
        let answers = self.answers.lock();
        let answered = answers.iter().rev().filter(|it| it.0 == address);
        let in_table = lines.flatten().map(str::to_ascii_lowercase);
        answered.map(|it| it.1.clone()).chain(in_table).collect()
    }
}

/// Whether `address` is of this machine or of its link.
fn is_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(it) => it.is_loopback() || it.is_link_local() || it.octets()[0] == 0,
        IpAddr::V6(it) => it.is_loopback() || it.is_unicast_link_local() || it.is_unspecified(),
    }
}

fn as_host(address: IpAddr) -> Host {
    match address {
        IpAddr::V4(address) => Host::Ipv4(address),
        IpAddr::V6(address) => Host::Ipv6(address),
    }
}

fn listen() -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

fn accept<F>(
    listener: TcpListener,
    hosts: Arc<Hosts>,
    serve: fn(Arc<Hosts>, TcpStream) -> F,
) -> AbortOnDropHandle<()>
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    AbortOnDropHandle::new(tokio::spawn(async move {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((client, _)) => drop(connections.spawn(serve(hosts.clone(), client))),
                    Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
                },
            }
        }
    }))
}

#[cfg(test)]
mod tests {
    use mcp_config::{Server, Stdio};

    use super::*;
    use crate::Target;

    /// These addresses are only judged. Nothing connects to them.
    #[tokio::test]
    async fn a_name_opens_its_addresses_at_its_port_but_no_local_one_that_is_not_listed() {
        let mut list = HostList::default();
        list.allowed = ["*.example.org:443", "169.254.7.7"]
            .map(|it| it.parse().unwrap())
            .into();
        let target = Target::new(Server::new("s", Stdio::new("s", [""; 0])));
        let (hosts, _services) = Hosts::start(list, Recorder::new(&target)).unwrap();
        let route = |address: &str| hosts.route(address.parse().unwrap());
        assert_eq!(
            route("192.0.2.1:443"),
            Err(Refusal::Host("192.0.2.1:443".into()))
        );

        let local = ["127.0.0.9", "0.0.0.0", "169.254.7.8", "::", "fe80::1"];
        let all = local.into_iter().chain(["192.0.2.1", "169.254.7.7"]);
        hosts.remember(
            "api.example.org",
            &all.map(|it| it.parse().unwrap()).collect(),
        );
        for open in ["192.0.2.1:443", "[::ffff:192.0.2.1]:443", "169.254.7.7:443"] {
            assert_eq!(route(open), Ok(open.parse().unwrap()));
        }
        assert_eq!(
            route("192.0.2.1:22"),
            Err(Refusal::Host("api.example.org:22".into()))
        );
        for address in local.map(|it| SocketAddr::new(it.parse().unwrap(), 443)) {
            assert_eq!(
                hosts.route(address),
                Err(Refusal::LocalName("api.example.org".into(), address))
            );
        }
    }
}
