//! What is done to the servers.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use testkit::{Gateway, Method, Signal};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::census::{self, Process};
use crate::fleet::{Fleet, Server};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fault {
    KillChild,
    /// Its own children live on, and keep the pipes open.
    KillWrapper,
    /// SIGSTOP, and SIGCONT later.
    FreezeChild,
    Hang,
    /// Connections are cut and refused for a while.
    Outage,
    ForgetSessions,
    RestartRoute,
    ResetRoute,
}

/// Deals shuffled rounds of every fault until the round in which `done` is cancelled.
pub(crate) async fn inflict(
    fleet: &Fleet,
    gateway: &Gateway,
    mut random: Rng,
    done: &CancellationToken,
) -> anyhow::Result<BTreeMap<Fault, usize>> {
    use Fault::*;
    let mut counts = BTreeMap::new();
    while !done.is_cancelled() {
        let mut round = [
            KillChild,
            KillChild,
            KillChild,
            KillWrapper,
            FreezeChild,
            Hang,
            Outage,
            ForgetSessions,
            RestartRoute,
            ResetRoute,
        ];
        random.shuffle(&mut round);
        for fault in round {
            sleep(Duration::from_millis(random.u64(100..600))).await;
            // A generator of its own, so that what one fault finds cannot change the next.
            let has_hit = strike(fault, fleet, gateway, random.fork()).await?;
            *counts.entry(fault).or_default() += usize::from(has_hit && !done.is_cancelled());
        }
    }
    Ok(counts)
}

/// False if there was no process to hit.
async fn strike(
    fault: Fault,
    fleet: &Fleet,
    gateway: &Gateway,
    mut random: Rng,
) -> anyhow::Result<bool> {
    // Some end before the call timeout, and some after it.
    let spell = Duration::from_millis(random.u64(300..1500));
    let server = fleet.pick(
        &mut random,
        match fault {
            Fault::KillChild | Fault::FreezeChild => |server| server.is_child,
            Fault::KillWrapper => |server| server.is_wrapped,
            Fault::ForgetSessions => |it| !it.is_child && it.mock.name().starts_with("legacy"),
            _ => |_| true,
        },
    );
    let mock = &server.mock;
    match fault {
        Fault::KillChild => {
            let child = any_child(server, &mut random);
            return Ok(child.is_some_and(|child| child.signal(Signal::KILL)));
        }
        Fault::KillWrapper => {
            let child = any_child(server, &mut random);
            let wrapper = child.and_then(|child| find(child.parent));
            let wrapper = wrapper.filter(|wrapper| wrapper.parent == gateway.pid());
            return Ok(wrapper.is_some_and(|wrapper| wrapper.signal(Signal::KILL)));
        }
        Fault::FreezeChild => {
            let child = any_child(server, &mut random);
            let Some(child) = child.filter(|child| child.signal(Signal::STOP)) else {
                return Ok(false);
            };
            sleep(spell).await;
            find(child.pid).map(|child| child.signal(Signal::CONT));
        }
        Fault::Hang => {
            mock.pause();
            sleep(spell).await;
            mock.resume();
        }
        Fault::Outage => {
            mock.stop().await;
            sleep(spell).await;
            mock.restart().await;
        }
        Fault::ForgetSessions => mock.forget_sessions(),
        Fault::RestartRoute => {
            let path = format!("/api/mcp/servers/{}/restart", mock.name());
            let response = gateway.admin(Method::POST, &path).send().await?;
            // An edit may have taken the server out of the config.
            if response.status() == 404 {
                return Ok(false);
            }
            response.error_for_status()?;
        }
        Fault::ResetRoute => {
            let request = gateway.admin(Method::POST, "/api/mcp/cache/reset");
            request.send().await?.error_for_status()?;
        }
    }
    Ok(true)
}

fn any_child(server: &Server, random: &mut Rng) -> Option<Process> {
    let mut peers = server.mock.peers();
    peers.retain(|peer| !peer.is_closed());
    find(random.choice(peers)?.pid?)
}

fn find(pid: u32) -> Option<Process> {
    let mut processes = census::descendants().into_iter();
    processes.find(|process| process.pid == pid)
}
