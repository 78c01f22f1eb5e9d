//! The digests by which a stored task names its server and its connection. They must never change.

use mcp_config::{Endpoint, Server};
use mcp_transport::PartitionKey;
use sha2::{Digest, Sha256};

/// What a task is bound to: the server's name, and its URL or command.
pub(crate) fn upstream_id(server: &Server) -> String {
    let mut parts = vec![server.name.as_bytes()];
    match &server.endpoint {
        Endpoint::Remote(remote) => parts.push(remote.url.expose().as_bytes()),
        Endpoint::Stdio(stdio) => {
            parts.push(stdio.command.as_bytes());
            parts.push(
                stdio
                    .cwd
                    .as_ref()
                    .map_or(&[], |cwd| cwd.as_os_str().as_encoded_bytes()),
            );
            parts.extend(
                stdio
                    .args
                    .iter()
                    .map(|argument| argument.expose().as_bytes()),
            );
        }
        _ => {}
    }
    hex::encode(&Sha256::digest(parts.join(&0))[..16])
}

/// The [`scope`](mcp_tasks::TaskSpec::scope) of a job that lives in the connection of `key`.
pub(crate) fn scope_of(key: &PartitionKey) -> String {
    let roots = (key.roots.as_ref()).map(|roots| hex::encode(Sha256::digest(roots.as_str())));
    let place = [
        key.thread.as_deref(),
        roots.as_deref(),
        key.session.as_deref(),
    ];
    let place = place.map(Option::unwrap_or_default).join("\n");
    // A variant is another process, with jobs of its own.
    let variant = [(key.is_legacy, "\nlegacy"), (key.lacks_apps, "\nno apps")];
    let variant = String::from_iter(variant.iter().filter(|it| it.0).map(|it| it.1));
    let text = match (&*key.owner, &key.credential) {
        ("", None) => "\0".to_owned(),
        (owner, None) => format!("{owner}\0{place}"),
        (owner, Some(credential)) => format!("{owner}\0{credential}\n{place}"),
    };
    hex::encode(&Sha256::digest(text + &variant)[..16])
}

#[cfg(test)]
mod tests {
    use mcp_transport::Partition;
    use mcp_transport::wire::Object;

    use super::*;

    #[test]
    fn a_scope_is_the_digest_that_the_first_release_stored() {
        let in_thread = Partition::new("ada", "t1");
        let in_session =
            (in_thread.clone().with_roots(Object::new())).for_session("s1", Object::new());
        for (partition, stored) in [
            (Partition::home(), "6e340b9cffb37a989ca544e6bb780a2c"),
            (in_thread, "cc9741134b7243449749df0ec89d6ded"),
            (in_session, "1a11b7be2def8aaa8970b50c03b16502"),
        ] {
            assert_eq!(scope_of(partition.key()), stored);
        }
    }
}
