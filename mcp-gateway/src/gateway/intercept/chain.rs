//! The interceptors that a config lists, and one call's way through them.

use std::sync::Arc;

use mcp_config::Config;
use mcp_tasks::TaskSpec;
use mcp_transport::wire::{Object, Outcome, Request, Version};

use super::hook::Hook;
use super::{Interceptor, Purpose, ToolCall, Verdict, denial};
use crate::gateway::pipeline::is_respelt;
use crate::gateway::{Gateway, Options, Origin, own_result};
use crate::telemetry::{Denial, note};

#[derive(Clone, Default)]
pub(in crate::gateway) struct Interceptors(Arc<[Arc<dyn Interceptor>]>);

impl Interceptors {
    /// The usable entries of `mcpInterceptors`.
    pub(in crate::gateway) fn of(config: &Config, options: &Options) -> Self {
        let resolve = |entry: &mcp_config::Secret| {
            let hook = || Some(Arc::new(Hook::new(entry, &config.settings.limits)?) as _);
            options
                .interceptors
                .get(entry.expose())
                .cloned()
                .or_else(hook)
        };
        Self(
            config
                .settings
                .interceptors
                .iter()
                .filter_map(resolve)
                .collect(),
        )
    }

    /// How to name each of the others, without what may be a secret in a URL.
    pub(in crate::gateway) fn unknown(config: &Config, options: &Options) -> Vec<String> {
        let entries = config
            .settings
            .interceptors
            .iter()
            .map(|entry| entry.expose());
        let unknown = entries.filter(|entry| {
            !options.interceptors.contains_key(*entry) && Hook::url_in(entry).is_none()
        });
        let is_plain = |c: char| c.is_alphanumeric() || "_-.:".contains(c);
        let named = |entry: &str| match entry.split_once(|c| !is_plain(c)) {
            Some((start, _)) => format!("{start:.64}..."),
            None => format!("{entry:.128}"),
        };
        unknown.map(named).collect()
    }
}

/// A call between its `before` and its `after`.
pub(in crate::gateway) struct Passage {
    chain: Interceptors,
    /// How many of them let it continue.
    passed: usize,
    call: ToolCall,
    answer: Option<Object>,
    version: Version,
}

impl Gateway {
    /// Shows `request` to the interceptors, which may change its arguments. `None` if there are none.
    pub(in crate::gateway) async fn intercept(
        &self,
        origin: &Origin,
        server: Option<&str>,
        purpose: Purpose,
        task_id: Option<&str>,
        request: &mut Request,
    ) -> Option<Passage> {
        let mut passage = self.passage(origin, purpose)?;
        let call = &mut passage.call;
        (call.server, call.task_id) = (server.map(Into::into), task_id.map(Into::into));
        call.tool = request.params.text("name").unwrap_or_default().into();
        match arguments_of(request) {
            Ok(arguments) => call.arguments = arguments,
            Err(problem) => passage.answer = Some(denial(&problem)),
        }
        let given = passage.call.arguments.clone();
        for interceptor in passage.chain.clone().0.iter() {
            if passage.answer.is_some() {
                break;
            }
            // Only the arguments are theirs to change.
            let mut shown = passage.call.clone();
            match interceptor.before(&mut shown).await {
                Verdict::Continue => passage.passed += 1,
                Verdict::Answer(result) => passage.answer = Some(result),
                Verdict::Deny(reason) => {
                    note(|call| call.deny(Denial::Interceptor));
                    passage.answer = Some(denial(&reason));
                }
            }
            passage.call.arguments = shown.arguments;
        }
        if passage.call.arguments != given {
            request
                .params
                .set("arguments", passage.call.arguments.clone());
        }
        Some(passage)
    }

    pub(in crate::gateway) async fn intercept_task_result(
        &self,
        origin: &Origin,
        task: &TaskSpec,
        outcome: Outcome,
    ) -> Outcome {
        let Some(mut passage) = self.passage(origin, Purpose::TaskResult) else {
            return outcome;
        };
        passage.passed = passage.chain.0.len();
        passage.call.server = Some(task.server.clone());
        passage.call.tool.clone_from(&task.tool);
        passage.call.task_id = Some(task.id.clone());
        passage.finish(outcome).await
    }

    fn passage(&self, origin: &Origin, purpose: Purpose) -> Option<Passage> {
        let roster = self.0.roster.load();
        (!roster.interceptors.0.is_empty()).then(|| Passage {
            chain: roster.interceptors.clone(),
            passed: 0,
            answer: None,
            version: origin.client.version,
            call: ToolCall {
                caller: origin.caller.clone(),
                server: None,
                tool: String::new(),
                arguments: Object::new(),
                purpose,
                task_id: None,
            },
        })
    }
}

impl Passage {
    /// The result that an interceptor gave, in which case the call must not be made.
    pub(in crate::gateway) fn take_answer(&mut self) -> Option<Object> {
        self.answer.take()
    }

    pub(in crate::gateway) async fn finish(self, mut outcome: Outcome) -> Outcome {
        for interceptor in self.chain.0[..self.passed].iter().rev() {
            outcome = interceptor.after(&self.call, outcome).await;
        }
        // An interceptor need not know the client's era.
        outcome.map(|result| {
            if result.has("resultType") {
                result
            } else {
                own_result(result, self.version)
            }
        })
    }
}

/// A guard must see what the server will, so arguments that could be read two ways are refused.
fn arguments_of(request: &Request) -> Result<Object, String> {
    if is_respelt(&request.params, "arguments") {
        return Err("`arguments` must be written in lower case".into());
    }
    match request.params.get("arguments").filter(|a| !a.is_null()) {
        Some(arguments) => arguments.object().map_err(|e| format!("`arguments` {e}")),
        None => Ok(Object::new()),
    }
}
