//! One tool call from a program that has no async code.
//!
//! ```sh
//! cargo run -p embedding --bin blocking -- examples/servers.json everything_echo '{"message": "hi"}'
//! ```

use anyhow::bail;
use mcp_auth::Caller;
use mcp_config::{Config, Environment};
use mcp_gateway::{Options, Origin, blocking};
use mcp_transport::Client;
use mcp_transport::wire::{Json, Version};

fn main() -> anyhow::Result<()> {
    let [_, path, tool, arguments] = &Vec::from_iter(std::env::args())[..] else {
        bail!("usage: blocking CONFIG TOOL JSON");
    };
    let config = Config::load(path.as_ref(), &Environment::current())?;
    let data_dir = tempfile::tempdir()?;
    let gateway = blocking::Gateway::start(config, Options::new(data_dir.path())?)?;

    let origin = Origin::new(Caller::local(), Client::new(Version::LEGACY));
    let result = gateway.call_tool(&origin, tool, Json::parse(arguments)?.object()?)?;
    println!("{}", result.to_json());
    Ok(())
}
