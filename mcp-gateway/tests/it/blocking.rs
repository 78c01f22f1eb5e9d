//! The gateway as a library, from synchronous code.

use mcp_auth::Caller;
use mcp_config::{Config, Environment};
use mcp_gateway::{Options, Origin, blocking};
use mcp_transport::wire::{Object, Version};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn calls_from_any_thread_share_one_child_which_ends_with_the_gateway() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let setup = setup().server(&mock);
    setup.write_config();
    let config = Config::load(&setup.config_path(), &Environment::current()).unwrap();
    let options = Options::new(setup.data_dir()).unwrap();
    let gateway = blocking::Gateway::start(config, options).unwrap();

    let origin = Origin::new(Caller::local(), mcp_transport::Client::new(Version::LEGACY));
    let call = || gateway.call_tool(&origin, "mock_echo", Object::new().with("n", 7));
    // This thread is inside a runtime, and the other is not.
    let results = [
        call(),
        std::thread::scope(|s| s.spawn(call).join().unwrap()),
    ];
    for result in results {
        assert!(result.unwrap().has("content"));
    }
    let children = mock.pids();
    assert_eq!((mock.count("tools/call"), children.len()), (2, 1));
    drop(gateway);
    assert!(!is_running(children[0]));
}
