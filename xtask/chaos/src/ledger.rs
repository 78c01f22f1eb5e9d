//! Both sides' books: what the servers ran, and what the clients were told.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use testkit::{Call, Peer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Answer {
    /// The server's own result or error.
    Served,
    OutcomeUnknown,
    NotSent,
    BreakerOpen,
    /// The tool's server was out of the config.
    NoSuchTool,
}

#[derive(Default)]
pub(crate) struct Ledger(Mutex<Books>);

#[derive(Default)]
pub(crate) struct Books {
    /// How often each call's side effect ran.
    pub(crate) runs: HashMap<u64, u32>,
    /// Each call that got exactly one answer, with the index of its server.
    pub(crate) answers: BTreeMap<u64, (usize, Answer)>,
    pub(crate) progress_notifications: usize,
    /// Calls with no answer, several, or one that fits no known kind.
    pub(crate) misanswered: Vec<String>,
    /// Messages that reached the wrong client, and calls that reached the wrong process or session.
    pub(crate) misdelivered: Vec<String>,
    /// Whose each process or session is, by its address. Holding it keeps the address unique.
    tenants: HashMap<usize, (Arc<Peer>, Value)>,
}

impl Ledger {
    pub(crate) fn books(&self) -> MutexGuard<'_, Books> {
        self.0.lock()
    }

    /// The side effect.
    pub(crate) fn record_run(&self, call: &Call, isolation: &str) {
        let arguments = call.arguments();
        let mut books = self.books();
        let number = arguments["call"].as_u64().unwrap_or(u64::MAX);
        *books.runs.entry(number).or_default() += 1;

        let is_stateless = call.request.header("mcp-method").is_some();
        if isolation == "shared" || is_stateless {
            return;
        }
        let caller = &arguments["caller"][isolation];
        let tenant = books.tenants.entry(Arc::as_ptr(&call.peer).addr());
        let (_, tenant) = tenant.or_insert_with(|| (call.peer.clone(), caller.clone()));
        if tenant != caller {
            let problem = format!("call {number} of {caller} ran on the connection of {tenant}");
            books.misdelivered.push(problem);
        }
    }
}
