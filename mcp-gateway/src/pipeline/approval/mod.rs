//! Getting a person's approval of a call: from its user, in [`client`], or from an admin, in [`stored`].
//!
//! An approval is spent before its call is sent, and is not given back if the call then fails.

mod client;
mod stored;

use std::sync::Arc;

use mcp_auth::approval::{ApprovalError, Arguments, CallKey, Question};
use mcp_config::{Action, Approver};
use mcp_transport::ClientChannel;
use mcp_transport::wire::names::{META, meta, method};
use mcp_transport::wire::{Json, ListKind, Notification, Object, Request};

use super::params::{arguments_of, arguments_text_of};
use super::policy::Judgement;
use super::resolve::{Subject, Tool};
use super::{Context, fixed_arguments};
use crate::admission::Permit;
use crate::tasks::upstream_id;
use crate::{Denial, Failure, FailureKind};

const STATE: &str = "requestState";
const ANSWERS: &str = "inputResponses";
/// A waiting call reports progress this often, so that its client does not give up on it.
const PROGRESS_INTERVAL: std::time::Duration = std::time::Duration::from_secs(5);

/// The approval that a request has spent.
pub(super) struct Approved {
    key: CallKey,
    /// Who gave it, for the audit record.
    by: String,
}

/// A call that needs approval.
struct Pending {
    key: CallKey,
    question: Question,
    progress_token: Option<Json>,
}

/// Why a call is not approved.
enum Refusal {
    /// The person said no.
    Denied,
    /// The user closed the question, or let it expire.
    Unanswered,
    /// The request with this id still waits for an admin.
    Waiting(String),
    /// The answer to the request with this id went to another call, or it expired.
    Gone(String),
    /// The user is at `limits.max_approvals_per_user`.
    TooMany,
    /// The call cannot be put to a person, for this reason.
    Unfit(String),
    Store(ApprovalError),
}

/// How asking went, short of a refusal.
enum Asked {
    /// With who approved it.
    Approved(String),
    /// A modern client is to get this result, and come back with its user's answer.
    InputRequired(Object),
}

/// Lets the call go on if it needs no approval or gets one. If it gives a result, that is a question
/// for the client, and the call must not be made.
pub(super) async fn obtain(
    context: &mut Context,
    tool: &Tool,
    judgement: Judgement,
    call: &mut Request,
) -> Result<Option<Object>, Failure> {
    if judgement.action == Action::Allow && !call.params.has(STATE) {
        return Ok(None);
    }
    let snapshot = context.snapshot.clone();
    let outcome = Box::pin(seek(context, tool, judgement, call)).await;
    if let Some(question) = outcome.map_err(|refusal| refusal.into_failure(context))? {
        context.record.explain("asked the user for approval");
        return Ok(Some(question));
    }
    if let Some(approved) = &context.approved {
        context.record.explain(&format!("approved {}", approved.by));
        // A person may take long, and meanwhile the rules, the grant or the tool may change.
        if !Arc::ptr_eq(&snapshot, &context.pipeline.servers.snapshot()) {
            return Err(Failure::outdated());
        }
        if has_changed(context, tool) {
            return Err(
                Refusal::Unfit("its tool changed while it waited".into()).into_failure(context)
            );
        }
    }
    Ok(None)
}

/// If an approved call's `result` asks its client for input, lets the client come back with that, once.
pub(super) async fn extend_to_next_round(context: &Context, result: &Object) {
    if let Some(approved) = &context.approved
        && result.text("resultType").as_deref() == Some("input_required")
        && let Err(error) = Box::pin(issue_ticket(context, round_key(&approved.key, result))).await
    {
        tracing::warn!("the next round of a call will need approval again: {error}");
    }
}

async fn seek(
    context: &mut Context,
    tool: &Tool,
    judgement: Judgement,
    call: &mut Request,
) -> Result<Option<Object>, Refusal> {
    let Some(subject) = tool.subject() else {
        return Ok(None);
    };
    let place = place_of(tool);
    let answer = client::take_answer(call, &place);
    let Action::Ask(approver) = judgement.action else {
        // A reload has dropped the rule since the user was asked. Their "no" still counts.
        return answer.map_or(Ok(()), |it| it.verdict()).map(|()| None);
    };
    let pending = Pending::new(
        context,
        (tool, &subject, &place),
        (approver, judgement.reason),
        call,
    )?;
    if context
        .approved
        .as_ref()
        .is_some_and(|it| it.key == pending.key)
    {
        return Ok(None);
    }
    let is_retry = context.is_modern() && (call.params.has(STATE) || call.params.has(ANSWERS));
    let asked = if is_retry && redeem_ticket(context, round_key(&pending.key, &call.params)).await?
    {
        Asked::Approved("in an earlier round".into())
    } else if approver == Approver::User
        && let Some(asked) = client::ask(context, &pending, &place, answer).await?
    {
        asked
    } else {
        Asked::Approved(stored::ask(context, &pending).await?)
    };
    match asked {
        Asked::InputRequired(question) => Ok(Some(question)),
        Asked::Approved(by) => {
            context.approved = Some(Box::new(Approved {
                key: pending.key,
                by,
            }));
            Ok(None)
        }
    }
}

impl Pending {
    fn new(
        context: &Context,
        (tool, subject, place): (&Tool, &Subject<'_>, &str),
        (approver, reason): (Approver, Option<String>),
        call: &Request,
    ) -> Result<Self, Refusal> {
        let text = arguments_text_of(call).map_err(Refusal::Unfit)?;
        if text.len() > context.snapshot.limits().max_approval_bytes {
            return Err(Refusal::Unfit(
                "its arguments are too large to show (`limits.max_approval_bytes`)".into(),
            ));
        }
        let parse =
            |text: &str| Arguments::parse(text).map_err(|it| Refusal::Unfit(it.to_string()));
        let (user, exact) = (context.origin.caller.user(), parse(text)?);
        let shown = fixed_arguments::masked(tool, arguments_of(call).map_err(Refusal::Unfit)?);
        let definition = match tool {
            Tool::Server(tool) => tool.route.digest().into(),
            Tool::Own(_) => subject.definition.to_string(),
        };
        let mut question = Question::new(
            user,
            subject.server,
            subject.tool,
            parse(&shown.to_string())?,
        );
        question.reason = reason;
        let members = call.params.object(META).unwrap_or_default();
        Ok(Self {
            key: CallKey::new(
                user,
                &[place, subject.tool, &definition, approver.as_str()],
                &exact,
            ),
            question,
            progress_token: members
                .get(meta::PROGRESS_TOKEN)
                .filter(|it| !it.is_null())
                .cloned(),
        })
    }

    /// Tells the client that the call is waiting, for ever.
    async fn report_progress(&self, context: &Context, message: &str) -> std::convert::Infallible {
        let mut reports = 0_u32;
        loop {
            reports += 1;
            if let Some((channel, token)) = context
                .origin
                .client
                .channel
                .as_ref()
                .zip(self.progress_token.clone())
            {
                // Progress must only rise, and the server's own is yet to come.
                let progress = serde_json::Value::from(f64::from(reports) / 1e6);
                let params = Object::new()
                    .with(meta::PROGRESS_TOKEN, token)
                    .with("progress", progress);
                channel.notify(Notification::new(
                    method::PROGRESS,
                    params.with("message", message),
                ));
            }
            tokio::time::sleep(PROGRESS_INTERVAL).await;
        }
    }
}

impl Refusal {
    /// Records the refusal, and words it for the model.
    fn into_failure(self, context: &mut Context) -> Failure {
        let (detail, advice) = match self {
            Self::Denied => (
                "a person denied it".into(),
                "Do not retry it, or seek another way to the same end.",
            ),
            Self::Unanswered => (
                "the user did not answer".into(),
                "Ask the user before you try again.",
            ),
            Self::Waiting(id) => (
                format!("the request {id} is still waiting"),
                "Tell the user, and make the same call again later, with exactly the same arguments. \
                 Do not try to approve it yourself.",
            ),
            Self::Gone(id) => (
                format!("the request {id} has expired, or its answer went to an identical call"),
                "Make the call again only if it is still needed; that asks anew.",
            ),
            Self::TooMany => (
                "too many of this user's calls are waiting (`limits.max_approvals_per_user`)"
                    .into(),
                "Make the same call again later.",
            ),
            Self::Unfit(problem) => (problem, ""),
            Self::Store(error) => {
                tracing::error!("{error}");
                (
                    "approvals cannot be stored just now".into(),
                    "Make the same call again later.",
                )
            }
        };
        context.record.explain(&detail);
        let text =
            format!("The call needs a person's approval, and was not run: {detail}. {advice}");
        Failure::tool_error(FailureKind::Denied(Denial::Approval), text.trim_end())
    }
}

impl From<ApprovalError> for Refusal {
    fn from(error: ApprovalError) -> Self {
        Self::Store(error)
    }
}

/// Tells the tool's server from every other, also from one of the same name in another config.
fn place_of(tool: &Tool) -> String {
    match tool {
        Tool::Server(tool) => upstream_id(tool.server.entry()),
        Tool::Own(_) => "in-process".into(),
    }
}

fn has_changed(context: &Context, tool: &Tool) -> bool {
    let Tool::Server(tool) = tool else {
        return false;
    };
    let catalog = context.catalog_cache().current();
    let listed = catalog.server(tool.server.name());
    let now = listed.and_then(|it| it.view().route(ListKind::Tools, tool.route.own_name()));
    // A personal catalog that is being read again has no tools yet.
    let is_unread = listed.is_some_and(|it| it.is_pending(ListKind::Tools));
    now.map_or(!is_unread, |now| now.digest() != tool.route.digest())
}

/// The ticket for the round that follows a result. The result and the retry hold the same state.
fn round_key(call: &CallKey, holder: &Object) -> CallKey {
    call.at(&["round", &holder.text(STATE).unwrap_or_default()])
}

async fn issue_ticket(context: &Context, key: CallKey) -> Result<(), ApprovalError> {
    let (user, settings) = (
        context.origin.caller.user(),
        &context.snapshot.settings().approvals,
    );
    let store = context.pipeline.approvals.store().await?;
    store.issue_ticket(&key, user, settings.expire_after).await
}

async fn redeem_ticket(context: &Context, key: CallKey) -> Result<bool, ApprovalError> {
    context
        .pipeline
        .approvals
        .store()
        .await?
        .redeem_ticket(&key)
        .await
}

/// The way back to the client, unless it takes nothing but its reply.
fn open_channel(context: &Context) -> Option<&Arc<dyn ClientChannel>> {
    context
        .origin
        .client
        .channel
        .as_ref()
        .filter(|it| !it.is_closed())
}

fn admit_wait(context: &Context) -> Result<Permit, Refusal> {
    let admission = &context.pipeline.admission;
    admission
        .admit_wait(context.snapshot.limits(), &context.origin.caller)
        .ok_or(Refusal::TooMany)
}
