//! Three gateways as a load balancer sees them, and what is done to them.

use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use testkit::{Client, Era, Gateway, Setup, Signal};

use super::jobs::{LEASE, SERVER};

pub(super) const REPLICAS: usize = 3;

pub(super) struct Replicas {
    setup: Setup,
    /// A gateway is out of this list while it is dead or frozen, and only one is at a time.
    serving: Mutex<Vec<Client>>,
    turn: AtomicUsize,
    log: File,
}

impl Replicas {
    pub(super) async fn start(setup: Setup, log: File) -> Self {
        let replicas = Self {
            setup,
            serving: Mutex::default(),
            turn: AtomicUsize::new(0),
            log,
        };
        for _ in 0..REPLICAS {
            replicas.add().await;
        }
        replicas
    }

    /// A client of the next gateway in turn.
    pub(super) fn next(&self) -> Client {
        let serving = self.serving.lock();
        serving[self.turn.fetch_add(1, Ordering::Relaxed) % serving.len()].clone()
    }

    pub(super) async fn kill_and_replace(&self, index: usize) {
        let victim = self.serving.lock().remove(index);
        victim.gateway().signal(Signal::KILL);
        victim.gateway().exited().await;
        self.keep_log(victim.gateway());
        self.add().await;
    }

    /// Replaces the oldest gateway, as a deploy does. False unless it stopped cleanly.
    pub(super) async fn restart_oldest(&self) -> bool {
        let oldest = self.serving.lock().remove(0);
        oldest.gateway().signal(Signal::TERM);
        let code = oldest.gateway().exited().await;
        self.keep_log(oldest.gateway());
        self.add().await;
        code == Some(0)
    }

    /// It wakes with replies in hand whose leases have passed to the others.
    pub(super) async fn freeze(&self, index: usize) {
        let victim = self.serving.lock().remove(index);
        victim.gateway().signal(Signal::STOP);
        tokio::time::sleep(LEASE + Duration::from_secs(2)).await;
        victim.gateway().signal(Signal::CONT);
        self.serving.lock().push(victim);
    }

    /// Expects a clean exit of each.
    pub(super) async fn stop(&self) {
        let serving = self.serving.lock().clone();
        for client in serving {
            client.gateway().stop().await;
        }
    }

    async fn add(&self) {
        let client = serve(&self.setup).await;
        self.serving.lock().push(client);
    }

    fn keep_log(&self, gateway: &Gateway) {
        let (pid, log) = (gateway.pid(), gateway.log());
        writeln!(&self.log, "--- gateway {pid}\n{log}").expect("a writable log");
    }
}

impl Drop for Replicas {
    fn drop(&mut self) {
        for client in self.serving.lock().iter() {
            self.keep_log(client.gateway());
        }
    }
}

/// Starts a gateway, and returns a client of it once it has found the job server.
pub(super) async fn serve(setup: &Setup) -> Client {
    let gateway = setup.serve().await;
    (gateway.wait_for_status(SERVER, |status| status["state"] == "ready")).await;
    gateway.client(Era::Modern)
}
