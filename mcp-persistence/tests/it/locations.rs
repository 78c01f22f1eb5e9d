use mcp_auth::Key;
use mcp_persistence::{Database, Location};

use crate::support::MARKER;

#[test]
fn a_url_names_a_file_or_a_server_and_is_never_shown() {
    for (url, path) in [
        ("sqlite:///a/b%20c.db?mode=rwc", "/a/b c.db"),
        ("sqlite://a.db", "a.db"),
        ("sqlite:a.db", "a.db"),
    ] {
        assert_eq!(Location::parse(url), Ok(Location::sqlite(path)));
    }
    let location = Location::parse(&format!("postgresql://a:{MARKER}@h/db?sslmode=require"));
    assert!(!format!("{:?}", location.unwrap()).contains(MARKER));

    for (url, problem) in [
        (format!("mysql://a:{MARKER}@h"), "write postgres://"),
        (format!("postgres://a:{MARKER}/x@h"), "malformed"),
        (
            format!("postgres://h?pasword={MARKER}"),
            "unknown parameter",
        ),
        (format!("sqlite:a?key={MARKER}"), "no parameters"),
        ("sqlite::memory:".into(), "needs a file"),
    ] {
        let error = Location::parse(&url).unwrap_err().to_string();
        assert!(
            error.contains(problem) && !error.contains(MARKER),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_database_that_cannot_be_used_is_reported_without_its_url() {
    let directory = tempfile::tempdir().unwrap();
    let empty = directory.path().display();
    let text = directory.path().join("text");
    std::fs::write(&text, MARKER.repeat(100)).unwrap();
    for (url, problem) in [
        (
            format!("postgres://a:{MARKER}@localhost/db?host={empty}"),
            "os error",
        ),
        (
            format!("postgres://localhost/db?host={empty}&sslmode={MARKER}"),
            "a setting",
        ),
        (format!("sqlite://{empty}/text"), "not a database"),
    ] {
        let location = Location::parse(&url).unwrap();
        let opened = Database::open(&location, &Key::random().unwrap()).await;
        let error = opened.unwrap_err().to_string();
        assert!(
            error.contains(problem) && !error.contains(MARKER),
            "{error}"
        );
    }
    assert_eq!(std::fs::read_to_string(text).unwrap(), MARKER.repeat(100));
}

#[cfg(unix)]
#[tokio::test]
async fn a_new_file_has_exactly_its_name_and_is_private() {
    use std::os::unix::fs::MetadataExt;

    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("a b?c#d%41é.db");
    let opened = Database::open(&Location::sqlite(&path), &Key::random().unwrap()).await;
    opened.unwrap().close().await;
    let metadata = path.metadata().unwrap();
    assert!(metadata.len() > 0);
    assert_eq!(metadata.mode() & 0o777, 0o600);
}
