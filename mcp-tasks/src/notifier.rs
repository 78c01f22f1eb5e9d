//! Telling someone that a task needs input, has ended, or can no longer be tracked.

use std::time::Duration;

use async_trait::async_trait;

use crate::text::cut;
use crate::{Delivery, DeliveryStatus, Event, Rules, Settlement};

/// Standard Webhooks advises retries that span several days.
const RETRY_SPAN: Duration = Duration::from_secs(3 * 86_400);
const MAX_ERROR_CHARS: usize = 500;

/// Delivers events from the outbox, each at least once and one of a task at a time.
#[async_trait]
pub trait Notifier: Send + Sync {
    /// Tells this receiver from those of other programs on the same store. It is stored, so it must
    /// hold no secret.
    fn audience(&self) -> &str;

    /// Delivers `event`. A receiver tells a repeat by [`Event::id`].
    async fn notify(&self, event: &Event) -> Result<(), NotifyError>;
}

/// Why an event was not delivered. Its text holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NotifyError {
    /// The receiver wants this event later, perhaps after this long. That counts as no failure.
    #[error("the receiver is busy")]
    Busy(Option<Duration>),
    /// The receiver wants fewer requests, perhaps none for this long. That counts as no failure.
    #[error("the receiver is overloaded")]
    Throttled(Option<Duration>),
    /// Another try may work. An event that still fails after three days is a dead letter.
    #[error("{0}")]
    Failed(String),
    /// The receiver is up, and will not take this event as it is. That is retried as a failure is.
    #[error("{0}")]
    Rejected(String),
    /// The receiver wants no more events, which makes a dead letter at once.
    #[error("{0}")]
    Gone(String),
}

/// Where `event` stands after a try that went as `outcome`.
pub(crate) fn settlement(
    event: &Event,
    outcome: Result<(), NotifyError>,
    rules: &Rules,
) -> Settlement {
    let counted = event.failures.saturating_add(1);
    let mut retry_after = rules.backoff(event.failures);
    let webhook = rules.settings.webhook.as_ref();
    let max_attempts = webhook.and_then(|it| it.max_attempts).unwrap_or(u32::MAX);
    let (status, failures) = match &outcome {
        Ok(()) => (DeliveryStatus::Delivered, 0),
        Err(_) if event.age >= RETRY_SPAN => (DeliveryStatus::DeadLetter, counted),
        Err(NotifyError::Busy(wanted) | NotifyError::Throttled(wanted)) => {
            let wanted = wanted.unwrap_or_default();
            retry_after = retry_after.max(wanted.min(rules.settings.max_poll_backoff));
            (DeliveryStatus::Pending, event.failures)
        }
        Err(NotifyError::Failed(_) | NotifyError::Rejected(_)) if counted < max_attempts => {
            (DeliveryStatus::Retry, counted)
        }
        Err(_) => (DeliveryStatus::DeadLetter, counted),
    };
    let error = outcome.err().map(|e| cut(&e.to_string(), MAX_ERROR_CHARS));
    Settlement {
        delivery: Delivery {
            status,
            failures,
            error,
        },
        retry_after,
    }
}
