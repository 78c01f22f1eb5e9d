//! Connecting an account to a server through the gateway's own address.
//!
//! A link can be forwarded, so whoever finishes the sign-in is only shown a code. The account is
//! connected when the user for whom the link was made presents that code.

mod tool;

use std::sync::Arc;

use mcp_auth::sign_in::{FlowError, Owner};
use mcp_auth::{CredentialError, CredentialSource, OAuthSource};

pub(super) use self::tool::SignInTool;
use super::{Gateway, Origin};

pub(crate) const CALLBACK_PATH: &str = "/oauth/callback";
pub(crate) const LINK_PATH: &str = "/oauth/start";

#[derive(Debug, thiserror::Error)]
pub(crate) enum SignInError {
    #[error("No server of that name takes a sign-in")]
    NoSuchServer,
    #[error("The gateway has no address for a browser; its operator must set `gateway.public_url`")]
    NoAddress,
    #[error(transparent)]
    Flow(#[from] FlowError),
    #[error("The sign-in failed: {0}")]
    Credential(#[from] CredentialError),
}

/// What a caller whose call needs a sign-in should do about it.
pub(super) fn advice(gateway: &Gateway, origin: &Origin, server: &str) -> String {
    if origin.caller.is_local() {
        return format!("Ask the user to run `mcp-gateway login {server}`, then retry.");
    }
    match gateway.sign_in_link(&Owner::new(server, Some(origin.caller.user()))) {
        Ok(link) => tool::instructions(server, &link),
        Err(error) => format!("{error}."),
    }
}

impl Gateway {
    /// A link that works once, within the server's `oauth.timeout`.
    pub(crate) fn sign_in_link(&self, owner: &Owner) -> Result<String, SignInError> {
        let (oauth, base) = (self.interactive(owner)?, self.browser_url()?);
        let id = self
            .0
            .sign_ins
            .offer(owner, oauth.settings().login_timeout)?;
        Ok(format!("{base}{LINK_PATH}/{id}"))
    }

    /// Spends a link, and gives the issuer's URL.
    pub(crate) async fn follow_link(&self, id: &str) -> Result<String, SignInError> {
        let owner = self.0.sign_ins.follow(id)?;
        let oauth = self.interactive(&owner)?;
        let callback = format!("{}{CALLBACK_PATH}", self.browser_url()?);
        let login = oauth.begin_login(owner.account(), &callback).await?;
        let (url, patience) = (login.url().to_owned(), oauth.settings().login_timeout);
        self.0.sign_ins.await_issuer(&owner, login, patience)?;
        Ok(url)
    }

    /// Takes the query string of an issuer's redirect, and gives the code to show.
    pub(crate) async fn return_from_issuer(
        &self,
        query: &str,
    ) -> Result<(Owner, String), SignInError> {
        let (owner, login) = self.0.sign_ins.resume(query)?;
        let patience = self.interactive(&owner)?.settings().login_timeout;
        let approval = login.redeem(query).await?;
        let code = self.0.sign_ins.approve(&owner, approval, patience)?;
        Ok((owner, code))
    }

    /// `owner` must come from an authenticated request.
    pub(crate) async fn confirm_sign_in(
        &self,
        owner: &Owner,
        code: &str,
    ) -> Result<(), SignInError> {
        let oauth = self.interactive(owner)?;
        let approval = self.0.sign_ins.confirm(owner, code)?;
        if !approval.suits(&oauth) {
            return Err(FlowError::Gone.into());
        }
        approval.connect().await?;
        tracing::info!(
            server = owner.server,
            user = owner.account(),
            "an account was connected"
        );
        self.credentials_changed(&owner.server, owner.account());
        Ok(())
    }

    pub(crate) async fn sign_out(&self, owner: &Owner) -> Result<(), SignInError> {
        self.0.sign_ins.abandon(owner);
        if self.interactive(owner)?.logout(owner.account()).await? {
            self.credentials_changed(&owner.server, owner.account());
        }
        Ok(())
    }

    fn interactive(&self, owner: &Owner) -> Result<Arc<OAuthSource>, SignInError> {
        let oauth = self
            .oauth(&owner.server)
            .filter(|oauth| oauth.is_personal());
        oauth.ok_or(SignInError::NoSuchServer)
    }

    /// Never from a `Host` header: an issuer will send a code to this address.
    fn browser_url(&self) -> Result<String, SignInError> {
        let listening = self.0.address.get().ok_or(SignInError::NoAddress)?;
        let own = || {
            listening
                .ip()
                .is_loopback()
                .then(|| format!("http://{listening}"))
        };
        self.public_base()
            .or_else(own)
            .ok_or(SignInError::NoAddress)
    }

    /// `gateway.public_url`, without a final slash or `/mcp`.
    pub(crate) fn public_base(&self) -> Option<String> {
        let url = self.config().settings.public_url.clone()?;
        let path = url.path().trim_end_matches('/');
        let path = path.strip_suffix("/mcp").unwrap_or(path);
        Some(format!("{}{path}", url.origin().ascii_serialization()))
    }
}
