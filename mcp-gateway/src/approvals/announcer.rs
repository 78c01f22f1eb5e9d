//! Posting each new request to the webhook, at least once, and clearing away those that have expired.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mcp_auth::approval::{ApprovalError, ApprovalStore};
use mcp_config::{Action, Config, Webhook};
use mcp_tasks::{Notifier, NotifyError, WebhookNotifier};
use mcp_transport::wire::{Json, Object};
use tokio::time::{Instant, timeout};

use super::{ApprovalRequest, Approvals};
use crate::servers::Servers;

/// How often the store is read for what another process has left, or a receiver has refused.
const TICK: Duration = Duration::from_secs(2);
const POST_LIMIT: Duration = Duration::from_secs(10);
/// A request that is not marked as announced by then is posted again, by any process.
const RETRY_AFTER: Duration = Duration::from_secs(15);
const MAX_POSTS: usize = 32;
const PURGE_INTERVAL: Duration = Duration::from_secs(60);

pub(super) async fn run(approvals: Arc<Approvals>, servers: Arc<Servers>) {
    let mut announcer = Announcer {
        notifier: None,
        next_purge: Instant::now() + PURGE_INTERVAL,
    };
    let mut is_failing = false;
    loop {
        let _ = timeout(TICK, approvals.filed.notified()).await;
        let config = servers.snapshot().config.clone();
        if may_ask(&config) {
            let outcome = announcer
                .turn(&approvals, config.settings.tasks.webhook.as_ref())
                .await;
            if let (Err(error), false) = (&outcome, is_failing) {
                tracing::warn!("{error}");
            }
            is_failing = outcome.is_err();
        }
    }
}

fn may_ask(config: &Config) -> bool {
    let mut rules = config.settings.policy.iter();
    rules.any(|rule| matches!(rule.action, Action::Ask(_)))
        || config.settings.tool_search.enabled
        || config.servers().any(|server| server.is_untrusted)
}

struct Announcer {
    /// Kept, with its connections, for as long as its settings are.
    notifier: Option<(Webhook, WebhookNotifier)>,
    next_purge: Instant,
}

impl Announcer {
    async fn turn(
        &mut self,
        approvals: &Approvals,
        webhook: Option<&Webhook>,
    ) -> Result<(), ApprovalError> {
        if self.notifier.as_ref().map(|(settings, _)| settings) != webhook {
            self.notifier =
                webhook.and_then(|it| Some((it.clone(), WebhookNotifier::new(it).ok()?)));
        }
        let is_purge_due = Instant::now() >= self.next_purge;
        if is_purge_due {
            self.next_purge = Instant::now() + PURGE_INTERVAL;
        } else if self.notifier.is_none() {
            return Ok(());
        }
        let Some(store) = approvals.existing_store().await? else {
            return Ok(());
        };
        if let Some((_, notifier)) = &self.notifier {
            let requests = store
                .claim_unannounced(notifier.audience(), RETRY_AFTER, MAX_POSTS)
                .await?;
            if requests.len() == MAX_POSTS {
                approvals.filed.notify_one();
            }
            let posts = requests
                .into_iter()
                .map(|it| announce(&*store, notifier, it.into()));
            join_all(posts)
                .await
                .into_iter()
                .collect::<Result<(), _>>()?;
        }
        if is_purge_due {
            store.purge().await
        } else {
            Ok(())
        }
    }
}

async fn announce(
    store: &dyn ApprovalStore,
    notifier: &WebhookNotifier,
    request: ApprovalRequest,
) -> Result<(), ApprovalError> {
    let body = Object::new()
        .with("type", "approval.requested")
        .with("timestamp", request.created_at.as_str())
        .with("data", Json::encode(&request).map_err(ApprovalError::new)?);
    let posting = notifier.post(format!("approval-{}", request.id), body.to_string());
    let late = |_| {
        Err(NotifyError::Failed(
            "the receiver did not answer in time".into(),
        ))
    };
    let posted = timeout(POST_LIMIT, posting).await.unwrap_or_else(late);
    if let Err(error) = &posted {
        tracing::warn!(
            request = request.id,
            "a request for approval was not announced: {error}"
        );
    }
    match posted {
        Ok(()) | Err(NotifyError::Gone(_)) => store.mark_announced(&request.id).await,
        Err(_) => Ok(()),
    }
}
