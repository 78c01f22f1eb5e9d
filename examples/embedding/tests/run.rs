//! Each example calls a tool of a real child process, and leaves none behind.

#![cfg(test)]

use testkit::{Mock, Setup, Upstream, is_running, within};
use tokio::process::Command;

#[tokio::test]
async fn each_example_makes_its_call() {
    for program in [env!("CARGO_BIN_EXE_agent"), env!("CARGO_BIN_EXE_blocking")] {
        let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
        let setup = Setup::new(program).server(&mock);
        setup.write_config();
        let mut command = Command::new(program);
        command.arg(setup.config_path()).kill_on_drop(true);
        command.args(["mock_echo", r#"{"word": "marzipan"}"#]);
        let output = within(program, command.output()).await.unwrap();

        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success(), "{output:?}");
        assert!(printed.contains("marzipan"), "{printed}");
        assert!(!mock.pids().into_iter().any(is_running));
    }
}
