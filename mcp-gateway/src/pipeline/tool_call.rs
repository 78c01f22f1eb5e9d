//! A tool call, stage by stage:
//!
//! ```text
//! admit -> resolve -> interceptors -> restore arguments -> own tool | upstream | task -> finish
//! ```
//!
//! [`Pipeline::admit`](super::Pipeline::admit) has run before this. Direct calls, calls through
//! `tool_call`, calls that become tasks and an embedder's calls all pass here: once, or again if a
//! reload stops them before they are sent. The task worker's own calls of a toolset's status, cancel
//! and input tools are no client's, and start in [`task_transport`](super::task_transport).

use mcp_transport::Call;
use mcp_transport::wire::Request;

use super::intercept::InterceptedCall;
use super::own_tools::wrapper;
use super::resolve::{self, ServerTool, Tool};
use super::translate::Translation;
use super::upstream::{self, Via};
use super::{Context, finish, jobs, utility};
use crate::failure::Reply;

pub(super) async fn call_tool(context: &mut Context, mut call: Request) -> Reply {
    let is_wrapped = wrapper::unwrap(context, &mut call)?;
    let tool = resolve::tool(context, &mut call, is_wrapped).await?;
    let mut interceptors = InterceptedCall::of_tool(context, &tool);
    let mut translation = Translation::NONE;
    let reply = async {
        if let Some(answer) = interceptors.before(&mut call).await? {
            return Ok(answer);
        }
        translation = Translation::of_tool(context, &tool);
        translation.restore_arguments(context, &mut call)?;
        // `call` is now as its server will get it. A check that must see it so goes here. It reads
        // `params::arguments_of(&call)`, and refuses with a `Failure`, which the interceptors, the
        // audit record and the client then get.
        match &tool {
            Tool::Own(own) => own.run(context, call).await,
            Tool::Server(tool) => run_on_server(context, tool, call).await,
        }
    };
    let reply = reply.await;
    let reply = finish::finish(context, translation, interceptors, reply).await;
    wrapper::explain_rejection(is_wrapped, &tool, reply)
}

async fn run_on_server(context: &Context, tool: &ServerTool, call: Request) -> Reply {
    if let Some(utility) = tool.route.utility() {
        return Box::pin(utility::run(context, tool, utility, call)).await;
    }
    if let Some(kind) = jobs::kind_of(context, tool) {
        return Box::pin(jobs::start(context, tool, kind, call)).await;
    }
    let call = Call::new(&call).for_client(&context.origin.client);
    upstream::send_tool_call(context, tool, call, Via::Queue).await
}
