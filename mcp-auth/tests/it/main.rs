//! Callers, keys and seals.

#![cfg(test)]

mod arguments;
mod chain;
mod jwt;
mod oauth;
#[cfg(feature = "cel")]
mod policy;
mod rate;

use mcp_auth::{Caller, Key, Sealer};

#[test]
fn a_token_opens_only_under_its_own_key_and_binding_and_unaltered() {
    let sealer = |key: &str| Sealer::new(&Key::new(&key.repeat(6)).unwrap());
    let token = sealer("one").seal(b"content", &["ab", "c"]);
    assert_eq!(
        sealer("one").open(&token, &["ab", "c"]).unwrap(),
        b"content"
    );
    assert_eq!(sealer("two").open(&token, &["ab", "c"]), None);
    assert_eq!(sealer("one").open(&token, &["a", "bc"]), None);
    for place in 0..token.len() {
        let mut altered = token.clone();
        altered.replace_range(
            place..=place,
            if token[place..].starts_with('A') {
                "B"
            } else {
                "A"
            },
        );
        assert_eq!(
            sealer("one").open(&altered, &["ab", "c"]),
            None,
            "{altered}"
        );
    }
}

#[test]
fn threads_that_race_to_make_a_key_file_agree_and_nobody_else_can_read_it() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("key");
    let keys: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..8)
            .map(|_| scope.spawn(|| Key::from_file(&path).unwrap()))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    });
    let text = std::fs::read_to_string(&path).unwrap();
    assert!(
        keys.iter()
            .all(|key| key.matches(text.trim()) && !key.matches(""))
    );
    assert!(!format!("{keys:?}").contains(text.trim()));
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777,
        0o600
    );
}

#[test]
fn a_short_key_is_refused_also_in_a_file() {
    assert!(Key::new(" 0123456789abcde\n").is_err() && Key::new("0123456789abcdef").is_ok());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "hunter2\n").unwrap();
    let error = Key::from_file(file.path()).unwrap_err().to_string();
    assert!(error.contains("under 16 bytes"), "{error}");
}

#[test]
fn ids_are_bounded_text_and_the_default_thread_is_no_thread() {
    for id in ["", "a\nb", &"x".repeat(257)] {
        assert!(Caller::local().with_user(id).is_err() && Caller::local().with_thread(id).is_err());
    }
    assert_eq!(
        Caller::local().with_thread("default").unwrap(),
        Caller::local()
    );
}
