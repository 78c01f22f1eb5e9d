//! Chooses the headers for each caller of one server, with no gateway and no network.
//!
//!     cargo run -p mcp-auth --example credential_chain

use std::error::Error;
use std::sync::Arc;

use async_trait::async_trait;
use mcp_auth::{Caller, Chain, CredentialError, CredentialSource, Rejection, Supplied};
use mcp_config::{Config, Endpoint, Environment, Secret};

const CONFIG: &str = r#"{"mcpServers": {"wiki": {
  "url": "https://wiki.example/mcp",
  "headers": {"X-Tenant": "public"},
  "user_auth": {"users": {"ada": "Bearer of-ada"}, "on_missing": "passthrough"},
  "headers_from_context": {"headers": {"X-Tenant": "tenant"}}
}}}"#;

/// Stands where `OAuthSource` would, for tokens that come from somewhere of your own.
struct ServiceToken;

#[async_trait]
impl CredentialSource for ServiceToken {
    async fn authorization(&self, _: Option<&str>) -> Result<Option<Secret>, CredentialError> {
        Ok(Some("Bearer of-the-service".into()))
    }

    async fn rejected(&self, _: Option<&str>, _: &Rejection) -> Result<(), CredentialError> {
        Err(CredentialError::Denied("there is no other token".into()))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    for line in requests().await? {
        println!("{line}");
    }
    Ok(())
}

async fn requests() -> Result<Vec<String>, Box<dyn Error>> {
    let config = Config::parse(CONFIG, "servers.json".as_ref(), &Environment::default())?;
    let Some(Endpoint::Remote(wiki)) = config.servers().next().map(|server| &server.endpoint)
    else {
        return Err("the config has no remote server".into());
    };
    let chain = Chain::new(wiki, Some(Arc::new(ServiceToken)));

    let mut lines = Vec::new();
    for (user, tenant) in [
        ("ada", Some("north")),
        ("bob", Some("south")),
        ("eve", None),
    ] {
        let mut supplied = Supplied::default();
        if let Some(tenant) = tenant {
            supplied.set_secret("tenant", tenant);
        }
        lines.push(match chain.choose(&Caller::new(user)?, &supplied) {
            Ok(credential) => {
                // A real program exposes these only to its HTTP client.
                let headers = credential.headers().await?;
                let [token, tenant] = ["authorization", "x-tenant"].map(|n| headers[n].expose());
                format!("{user} sends {token}, for {tenant}")
            }
            Err(reason) => format!("{user} is refused: {reason}"),
        });
    }
    Ok(lines)
}

#[tokio::test]
async fn each_layer_replaces_those_below_it() -> Result<(), Box<dyn Error>> {
    let lines = requests().await?;
    assert_eq!(lines[0], "ada sends Bearer of-ada, for north");
    assert_eq!(lines[1], "bob sends Bearer of-the-service, for south");
    assert!(lines[2].starts_with("eve is refused"), "{lines:?}");
    Ok(())
}
