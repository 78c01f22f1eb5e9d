//! The variables that a child may see.

use std::collections::BTreeMap;
use std::ffi::OsString;

const BASICS: &[&str] = &[
    "HOME", "LANG", "LC_ALL", "PATH", "SHELL", "TERM", "TMPDIR", "USER",
];

/// Without these a child starts well and then fails at every download. Either letter case passes.
const NETWORK: &[&str] = &[
    "ALL_PROXY",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];

/// What programs on Windows need to find the system and the user's folders.
const WINDOWS: &str = "ALLUSERSPROFILE APPDATA COMMONPROGRAMFILES COMMONPROGRAMFILES(X86) \
    COMMONPROGRAMW6432 COMPUTERNAME COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA NUMBER_OF_PROCESSORS OS \
    PATHEXT PROCESSOR_ARCHITECTURE PROGRAMDATA PROGRAMFILES PROGRAMFILES(X86) PROGRAMW6432 PUBLIC \
    SYSTEMDRIVE SYSTEMROOT TEMP TMP USERDOMAIN USERNAME USERPROFILE WINDIR";

/// The part of our own environment that a child needs. Only a proxy's URL may hold a credential.
pub(super) fn inherited() -> BTreeMap<OsString, OsString> {
    let variables = std::env::vars_os().filter_map(|(name, value)| {
        let name = normalised(name.to_str()?);
        is_safe(&name).then(|| (name.into(), value))
    });
    variables.collect()
}

/// Windows compares names without case, so there one spelling stands for all.
pub(super) fn normalised(name: &str) -> String {
    if cfg!(windows) {
        name.to_ascii_uppercase()
    } else {
        name.to_owned()
    }
}

fn is_safe(name: &str) -> bool {
    BASICS.contains(&name)
        || name.starts_with("XDG_")
        || NETWORK.iter().any(|safe| safe.eq_ignore_ascii_case(name))
        || WINDOWS.split(' ').any(|safe| safe == name)
}
