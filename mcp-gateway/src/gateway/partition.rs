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
        let session = origin
            .session
            .as_deref()
            .filter(|_| server.isolation == Isolation::Session);
        let roots = roots::of(origin, source);
        let thread = caller
            .thread()
            .filter(|_| !matches!(server.isolation, Isolation::Shared | Isolation::User));
        let is_default =
            caller.is_local() && session.is_none() && thread.is_none() && roots.is_none();
        if personal.is_none() && (is_default || server.isolation == Isolation::Shared) {
            return Ok(Partition::home());
        }
        // No thread id holds a control character.
        let digest = roots.map(|roots| hex::encode(Sha256::digest(roots.to_json().as_str())));
        let key = [thread, digest.as_deref(), session]
            .map(Option::unwrap_or_default)
            .join("\n");
        let mut partition = Partition::new(caller.user(), key);
        if let Some(roots) = roots {
            partition = partition.with_roots(roots.clone());
        }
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

    /// Closes the connections that only `session` could use.
    pub(crate) fn end_session(&self, session: &str) {
        for source in self.0.roster.load().sources.values() {
            source
                .upstream
                .release(|_, key| key.rsplit('\n').next() == Some(session));
        }
    }
}

/// The connection of `user`'s default thread under `credential`.
pub(super) fn for_discovery(user: &str, credential: Credential) -> Partition {
    under(credential, Partition::new(user, "\n\n"))
}

fn under(credential: Credential, partition: Partition) -> Partition {
    let fingerprint = credential.fingerprint().cloned().unwrap_or_default();
    partition.with_credential(&fingerprint, Arc::new(Headers(credential)))
}
