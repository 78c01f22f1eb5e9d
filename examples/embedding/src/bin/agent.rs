//! An agent that is written on rmcp, with the gateway in its own process. rmcp sees one server, at
//! the other end of a pipe in memory, so progress, elicitation and sampling work as they always do.
//!
//! ```sh
//! cargo run -p embedding --bin agent -- examples/servers.json everything_echo '{"message": "hi"}'
//! ```

use anyhow::bail;
use mcp_config::{Config, Environment};
use mcp_gateway::{Gateway, Options, StdioFront};
use rmcp::ServiceExt;
use rmcp::model::CallToolRequestParams;

const PIPE_BYTES: usize = 64 * 1024;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let [_, path, tool, arguments] = &Vec::from_iter(std::env::args())[..] else {
        bail!("usage: agent CONFIG TOOL JSON");
    };
    let config = Config::load(path.as_ref(), &Environment::current())?;
    let data_dir = tempfile::tempdir()?;
    let gateway = Gateway::start(config, Options::new(data_dir.path())?)?;

    let (agent_end, gateway_end) = tokio::io::duplex(PIPE_BYTES);
    let (input, output) = tokio::io::split(gateway_end);
    let serving =
        tokio::spawn(StdioFront::new(input, output).serve(gateway, std::future::pending()));

    let agent = ().serve(agent_end).await?;
    println!("{} tools", agent.list_all_tools().await?.len());
    let call = CallToolRequestParams::new(tool.clone());
    let call = call.with_arguments(serde_json::from_str(arguments)?);
    println!("{}", serde_json::to_string(&agent.call_tool(call).await?)?);

    // Closing the pipe stops the gateway, and its children with it.
    agent.cancel().await?;
    Ok(serving.await??)
}
