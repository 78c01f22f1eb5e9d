//! Judging a tool call, as its server will get it.

use std::fmt;

use mcp_auth::policy::{self, Ruling};
use mcp_config::{Action, Approver};
use mcp_transport::wire::Request;

use super::Context;
use super::own_tools::wrapper::Wrapper;
use super::params::arguments_text_of;
use super::resolve::{Subject, Tool};
use crate::intercept::denial_text;
use crate::{Denial, Failure, FailureKind};

/// What becomes of a tool call, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Judgement {
    /// What becomes of it.
    pub action: Action,
    /// What decides that.
    pub ground: Ground,
    /// What the model is told of a denial, and a person of a request.
    pub reason: Option<String>,
}

/// What decides a tool call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ground {
    /// The rule at this place in `gateway.policy`, from 0.
    Rule(usize),
    /// No rule matches, the server has `trust: untrusted`, and the tool is not read-only.
    UntrustedServer,
    /// No rule matches, and the tool declares `destructiveHint: true` and came through `tool_call`.
    WrappedDestructiveTool,
    /// Nothing stands in its way.
    NoRule,
}

impl Judgement {
    const ALLOWED: Self = Self {
        action: Action::Allow,
        ground: Ground::NoRule,
        reason: None,
    };

    fn ask(ground: Ground, reason: &str) -> Self {
        Self {
            action: Action::Ask(Approver::User),
            ground,
            reason: Some(reason.into()),
        }
    }
}

impl From<Ruling<'_>> for Judgement {
    fn from(ruling: Ruling<'_>) -> Self {
        let given = ruling.rule.reason.as_ref();
        let reason = match (&ruling.doubt, given) {
            (None, _) => given.cloned(),
            (Some(doubt), None) => Some(format!("a rule cannot judge it: {doubt}")),
            (Some(doubt), Some(given)) => Some(format!(
                "a rule cannot judge it: {doubt}. That rule says: {given}"
            )),
        };
        Self {
            action: ruling.action(),
            ground: Ground::Rule(ruling.index),
            reason,
        }
    }
}

impl fmt::Display for Ground {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rule(index) => write!(f, "gateway.policy[{index}]"),
            Self::UntrustedServer => f.write_str("trust: untrusted"),
            Self::WrappedDestructiveTool => f.write_str("a destructive tool through tool_call"),
            Self::NoRule => f.write_str("no rule matches"),
        }
    }
}

/// [`judge`], with a denial recorded and made a failure.
pub(super) fn enforce(
    context: &mut Context,
    tool: &Tool,
    wrapper: Option<Wrapper>,
    call: &Request,
) -> Result<Judgement, Failure> {
    let judgement = judge(context, tool, wrapper, call)?;
    if judgement.action != Action::Deny {
        return Ok(judgement);
    }
    let reason = judgement
        .reason
        .as_deref()
        .unwrap_or("a rule of the gateway forbids it");
    context
        .record
        .explain(&format!("{}: {reason}", judgement.ground));
    Err(denied(reason))
}

fn denied(reason: &str) -> Failure {
    Failure::tool_error(FailureKind::Denied(Denial::Policy), &denial_text(reason))
}

/// What the first rule that matches says, or else what holds without one.
pub(super) fn judge(
    context: &Context,
    tool: &Tool,
    wrapper: Option<Wrapper>,
    call: &Request,
) -> Result<Judgement, Failure> {
    let is_untrusted = matches!(tool, Tool::Server(it) if it.listed_by().config().is_untrusted);
    let may_matter = is_untrusted || wrapper.is_some() || !context.snapshot.policy.is_empty();
    let Some(subject) = may_matter.then(|| tool.subject()).flatten() else {
        return Ok(Judgement::ALLOWED);
    };
    Ok(match ruling(context, &subject, call)? {
        Some(ruling) => ruling.into(),
        None if is_untrusted && !subject.hints.is_read_only => Judgement::ask(
            Ground::UntrustedServer,
            "The server is untrusted, and the tool is not read-only.",
        ),
        None if wrapper == Some(Wrapper::Any) && subject.hints.declares_destructive => {
            Judgement::ask(
                Ground::WrappedDestructiveTool,
                "The tool is marked destructive.",
            )
        }
        None => Judgement::ALLOWED,
    })
}

fn ruling<'a>(
    context: &'a Context,
    subject: &Subject<'_>,
    call: &Request,
) -> Result<Option<Ruling<'a>>, Failure> {
    let (origin, policy) = (&context.origin, &context.snapshot.policy);
    if policy.is_empty() {
        return Ok(None);
    }
    let arguments = arguments_text_of(call).map_err(|problem| denied(&problem))?;
    let mut tool = policy::Tool::new(subject.tool);
    tool.is_read_only = subject.hints.is_read_only;
    tool.is_destructive = subject.hints.is_destructive;
    tool.is_open_world = subject.hints.is_open_world;
    let mut call = policy::Call::new(&origin.caller, subject.server, tool, arguments);
    let granted;
    call.groups = match &origin.grant_basis {
        Some(basis) => basis.groups(),
        None => {
            granted = Vec::from_iter(origin.grant.groups().cloned());
            &granted
        }
    };
    Ok(policy.judge(&call))
}
