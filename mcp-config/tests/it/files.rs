//! Finding, decoding and watching real files.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use mcp_config::{Config, Environment, Signature, locate};

use crate::support::*;

fn write(directory: &Path, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = directory.join(name);
    fs::write(&path, content).unwrap();
    path
}

#[test]
fn each_place_beats_the_one_after_it() {
    let parent = tempfile::tempdir().unwrap();
    let working = parent.path().join("app");
    fs::create_dir(&working).unwrap();
    let mut environment = Environment::default()
        .with_working_dir(&working)
        .with_variable("MCP_GATEWAY_CONFIG", "");
    assert_eq!(locate(None, &environment), Ok(None));

    for name in ["mcp_config.json", "extensions_config.json"] {
        for directory in [parent.path(), &working] {
            let path = write(directory, name, "");
            assert_eq!(locate(None, &environment), Ok(Some(path)));
        }
    }
    for variable in ["DEER_FLOW_EXTENSIONS_CONFIG_PATH", "MCP_GATEWAY_CONFIG"] {
        environment = environment.with_variable(variable, variable);
        assert_says(
            &locate(None, &environment).unwrap_err(),
            &format!("{variable} names"),
        );
        let path = write(&working, variable, "");
        assert_eq!(locate(None, &environment), Ok(Some(path)));
    }
    let explicit = Some(Path::new("~/mine.json"));
    let environment = environment.with_home(parent.path());
    assert_says(&locate(explicit, &environment).unwrap_err(), "--config");
    let path = write(parent.path(), "mine.json", "");
    assert_eq!(locate(explicit, &environment), Ok(Some(path)));
}

#[cfg(unix)]
#[test]
fn another_users_file_is_used_only_when_named() {
    use std::os::unix::fs::{MetadataExt, chown};

    let directory = tempfile::tempdir().unwrap();
    let path = write(directory.path(), "extensions_config.json", "");
    // Root's files are trusted, so root must first give this one away.
    if path.metadata().unwrap().uid() == 0 {
        chown(&path, Some(1000), None).unwrap();
    }
    let owner = path.metadata().unwrap().uid();
    let user = |id| {
        Environment::default()
            .with_working_dir(directory.path())
            .with_user_id(id)
    };
    assert_says(&locate(None, &user(owner + 1)).unwrap_err(), "another user");
    assert_eq!(
        locate(Some(&path), &user(owner + 1)),
        Ok(Some(path.clone()))
    );
    assert_eq!(locate(None, &user(owner)), Ok(Some(path)));
}

#[test]
fn a_file_that_cannot_be_read_says_why() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    for (path, expected) in [
        (directory.join("missing.json"), "cannot read the file"),
        (directory.to_owned(), "not a regular file"),
        (write(directory, "empty.json", ""), "empty"),
        (
            write(directory, "latin.json", b"{\n\"caf\xE9\": 1}"),
            "latin.json:2:5: not UTF-8",
        ),
        (
            write(directory, "big.json", vec![b' '; 9 << 20]),
            "larger than 8 MiB",
        ),
    ] {
        assert_says(&Config::load(&path, &environment()).unwrap_err(), expected);
    }
}

#[test]
fn a_signature_sees_what_time_and_size_do_not() {
    let directory = tempfile::tempdir().unwrap();
    let write_undated = |name, content| {
        let path = write(directory.path(), name, content);
        let file = File::options().write(true).open(&path).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        path
    };
    let signature = |name, content| Signature::of(&write_undated(name, content)).unwrap();
    assert_eq!(signature("a", "one"), signature("a", "one"));
    assert_ne!(signature("a", "one"), signature("a", "two"));
    assert!(Signature::of(&directory.path().join("missing")).is_err());

    #[cfg(unix)]
    {
        let link = directory.path().join("link");
        let through_link = |target| {
            std::os::unix::fs::symlink(write_undated(target, "same"), &link).unwrap();
            let signature = Signature::of(&link).unwrap();
            fs::remove_file(&link).unwrap();
            signature
        };
        assert_ne!(through_link("a"), through_link("b"));
    }
}
