//! Which connection a request is entitled to.

use std::sync::Arc;

use mcp_auth::Credential;
use mcp_config::{Endpoint, Isolation, Server};
use mcp_transport::{Error, Partition};

use sha2::{Digest, Sha256};

use super::credentials::{Headers, refusal};
use super::source::Source;
use super::{Gateway, Origin, roots};
use crate::workspace::ThreadTree;

impl Gateway {
    /// The local user's default thread uses the connection that discovery has already opened, so a
    /// developer's dozen servers are a dozen processes. Fails if the caller is denied a credential.
    pub(super) fn partition(&self, origin: &Origin, source: &Source) -> Result<Partition, Error> {
        let (caller, server) = (&origin.caller, source.upstream.server());
        let chosen = source
            .chain
            .as_ref()
            .map(|chain| chain.choose(caller, &origin.supplied));
        let personal = chosen
            .transpose()
            .map_err(refusal)?
            .filter(|c| c.fingerprint().is_some());
        // Roots stay with a connection, so it is one session's, or belongs to one set of roots.
        let has_roots = roots::are_forwarded(origin, source);
        let session = origin
            .session
            .as_deref()
            .filter(|_| has_roots || server.isolation == Isolation::Session);
        let roots = origin.client.roots.as_ref().filter(|_| session.is_none());
        let thread = caller
            .thread()
            .filter(|_| !matches!(server.isolation, Isolation::Shared | Isolation::User));
        let is_default =
            caller.is_local() && session.is_none() && thread.is_none() && roots.is_none();
        if personal.is_none() && (is_default || server.isolation == Isolation::Shared) {
            return Ok(Partition::home());
        }
        // No thread id holds a control character.
        let mut key = [thread.unwrap_or_default(), session.unwrap_or_default()].join("\n");
        key.extend(roots.map(|roots| hex::encode(Sha256::digest(roots.as_str()))));
        let mut partition = Partition::new(caller.user(), key);
        if session.is_some() {
            partition = partition.declaring(origin.client.capabilities.clone());
        }
        Ok(match (personal, self.tree(origin, server)) {
            (Some(credential), _) => under(credential, partition),
            (None, Some(tree)) => partition.in_workspace(tree.workspace()),
            (None, None) => partition,
        })
    }

    /// The thread's files, where `server` runs a process of its own for the thread.
    pub(super) fn tree(&self, origin: &Origin, server: &Server) -> Option<ThreadTree> {
        let is_per_thread = matches!(server.isolation, Isolation::Thread | Isolation::Session);
        let has_workspace = is_per_thread && matches!(server.endpoint, Endpoint::Stdio(_));
        has_workspace.then(|| self.0.workspaces.tree(&origin.caller))?
    }

    /// Closes the connections that only `origin`'s session could use.
    pub(crate) fn end_session(&self, origin: &Origin) {
        for source in self.0.roster.load().sources.values() {
            let is_own = source.upstream.server().isolation == Isolation::Session
                || roots::are_forwarded(origin, source);
            if is_own
                && origin.session.is_some()
                && let Ok(partition) = self.partition(origin, source)
            {
                source.upstream.release(&partition);
            }
        }
    }
}

pub(super) fn under(credential: Credential, partition: Partition) -> Partition {
    let fingerprint = credential.fingerprint().cloned().unwrap_or_default();
    partition.with_credential(&fingerprint, Arc::new(Headers(credential)))
}
