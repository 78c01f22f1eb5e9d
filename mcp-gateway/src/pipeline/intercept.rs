//! One call's way through the interceptors.

use mcp_tasks::TaskSpec;
use mcp_transport::wire::{Object, Outcome, Request};

use super::Context;
use super::params::arguments_of;
use super::resolve::Tool;
use crate::failure::{Reply, outcome_of};
use crate::intercept::{Interceptors, denial_text};
use crate::{Denial, Failure, FailureKind, Purpose, ToolCall, Verdict};

/// A call between its interceptors' `before` and their `after`. It is empty if there are none.
pub(super) struct InterceptedCall(Option<Box<Chain>>);

struct Chain {
    interceptors: Interceptors,
    /// How many of them have let the call continue.
    passed: usize,
    call: ToolCall,
}

impl InterceptedCall {
    pub(super) const NONE: Self = Self(None);

    /// A client's call of `tool`.
    pub(super) fn of_tool(context: &Context, tool: &Tool) -> Self {
        match tool {
            Tool::Own(own) if !own.is_intercepted() => Self::NONE,
            Tool::Own(own) => Self::new(context, None, own.name(), None),
            Tool::Server(it) => {
                Self::new(context, Some(it.server.name()), it.route.own_name(), None)
            }
        }
    }

    /// The worker's call of `tool` about `task`.
    pub(super) fn of_upkeep(context: &Context, task: &TaskSpec, tool: &str) -> Self {
        Self::new(context, Some(&task.server), tool, Some(&task.id))
    }

    /// The end of `task`, which every interceptor sees with no `before`. A toolset's job ends with the
    /// reply to the worker's call that had these `params`.
    pub(super) fn of_ended(context: &Context, task: &TaskSpec, params: Option<Object>) -> Self {
        let tool = params.as_ref().and_then(|params| params.text("name"));
        let mut intercepted = Self::of_upkeep(context, task, tool.as_deref().unwrap_or(&task.tool));
        if let Some(chain) = &mut intercepted.0 {
            match &params {
                Some(params) => {
                    chain.call.arguments = params.object("arguments").unwrap_or_default()
                }
                None => chain.call.purpose = Purpose::TaskResult,
            }
        }
        intercepted
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Like [`InterceptedCall::after`], but fails with the reason if one of them gives no verdict.
    pub(super) async fn judge(self, mut outcome: Outcome) -> Result<Outcome, String> {
        if let Some(chain) = self.0 {
            for interceptor in chain.interceptors.all().iter().rev() {
                outcome = interceptor.try_after(&chain.call, outcome).await?;
            }
        }
        Ok(outcome)
    }

    fn new(context: &Context, server: Option<&str>, tool: &str, task_id: Option<&str>) -> Self {
        let interceptors = &context.snapshot.interceptors;
        Self((!interceptors.all().is_empty()).then(|| {
            Box::new(Chain {
                interceptors: interceptors.clone(),
                passed: 0,
                call: ToolCall {
                    caller: context.origin.caller.clone(),
                    server: server.map(Into::into),
                    tool: tool.into(),
                    arguments: Object::new(),
                    purpose: context.purpose,
                    task_id: task_id.map(Into::into),
                },
            })
        }))
    }

    /// Shows `request` to the interceptors, which may change its arguments. If one gives a result or
    /// denies it, the call must not be made.
    pub(super) async fn before(
        &mut self,
        request: &mut Request,
    ) -> Result<Option<Object>, Failure> {
        match &mut self.0 {
            Some(chain) => Box::pin(chain.before(request)).await,
            None => Ok(None),
        }
    }

    /// Shows `reply` to those that let the call continue, the last first.
    pub(super) async fn after(self, reply: Reply) -> Reply {
        match self.0 {
            Some(chain) => Box::pin(chain.after(reply)).await,
            None => reply,
        }
    }
}

impl Chain {
    async fn before(&mut self, request: &mut Request) -> Result<Option<Object>, Failure> {
        let refuse = |kind, reason: &str| Failure::tool_error(kind, &denial_text(reason));
        let given = arguments_of(request).map_err(|it| refuse(FailureKind::Invalid, &it))?;
        self.call.arguments = given.clone();
        for interceptor in self.interceptors.all() {
            // Only the arguments are theirs to change.
            let mut shown = self.call.clone();
            let verdict = interceptor.before(&mut shown).await;
            self.call.arguments = shown.arguments;
            match verdict {
                Verdict::Continue => self.passed += 1,
                Verdict::Answer(result) => return Ok(Some(result)),
                Verdict::Deny(reason) => {
                    return Err(refuse(FailureKind::Denied(Denial::Interceptor), &reason));
                }
            }
        }
        if self.call.arguments != given {
            request.params.set("arguments", self.call.arguments.clone());
        }
        Ok(None)
    }

    async fn after(&self, reply: Reply) -> Reply {
        let failure = reply.as_ref().err().cloned();
        let mut outcome = outcome_of(reply);
        for interceptor in self.interceptors.all()[..self.passed].iter().rev() {
            outcome = interceptor.after(&self.call, outcome).await;
        }
        let Some(mut failure) = failure else {
            return outcome.map_err(Failure::of_server);
        };
        // A call that a reload has stopped begins again, whatever they made of that.
        if !failure.is_outdated() && *failure.outcome() != outcome {
            match outcome {
                Ok(result) => return Ok(result),
                reworded => *failure.outcome_mut() = reworded,
            }
        }
        Err(failure)
    }
}
