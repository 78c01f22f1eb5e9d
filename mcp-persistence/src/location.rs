//! Where a database is.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use mcp_config::{Redactor, Secret};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

use crate::DatabaseError;
use crate::engine::Engine;

/// The driver ignores any other parameter and logs its value, which may be a misspelt password.
const POSTGRES_PARAMETERS: [&str; 13] = [
    "application_name",
    "dbname",
    "host",
    "hostaddr",
    "options",
    "password",
    "port",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "statement-cache-capacity",
    "user",
];

/// A SQLite file or a PostgreSQL URL. Its `Debug` does not show the URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location(Kind);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Kind {
    Sqlite(PathBuf),
    Postgres(Secret),
}

impl Location {
    /// The SQLite file at `path`, which is made, for its owner alone, if there is none.
    pub fn sqlite(path: impl Into<PathBuf>) -> Self {
        Self(Kind::Sqlite(path.into()))
    }

    /// Reads `postgres://...`, `postgresql://...`, `sqlite:///absolute/path` or `sqlite:path`.
    pub fn parse(url: &str) -> Result<Self, DatabaseError> {
        let url = url.trim();
        let parsed = match url.split_once(':') {
            Some(("sqlite", rest)) => sqlite_path(rest).map(Kind::Sqlite),
            Some(("postgres" | "postgresql", rest)) if rest.starts_with("//") => {
                check_postgres(url).map(|()| Kind::Postgres(url.into()))
            }
            _ => Err("write postgres://user@host/name or sqlite:///path"),
        };
        parsed
            .map(Self)
            .map_err(|problem| DatabaseError::Location(problem.into()))
    }

    pub(crate) fn engine(&self) -> Engine {
        match self.0 {
            Kind::Sqlite(_) => Engine::Sqlite,
            Kind::Postgres(_) => Engine::Postgres,
        }
    }

    /// Makes the file, if there is to be one, and returns the URL for the driver.
    pub(crate) fn prepare(&self) -> Result<Secret, DatabaseError> {
        match &self.0 {
            Kind::Postgres(url) => Ok(url.clone()),
            Kind::Sqlite(path) => sqlite_url(path).map_err(|cause| {
                DatabaseError::Failed(format!("cannot make {}: {cause}", path.display()))
            }),
        }
    }

    /// Knows the URL and its password.
    pub(crate) fn redactor(&self) -> Redactor {
        let mut redactor = Redactor::default();
        if let Kind::Postgres(text) = &self.0
            && let Ok(url) = Url::parse(text.expose())
        {
            let written = percent_decode_str(url.password().unwrap_or_default());
            redactor = redactor
                .with(text)
                .with(&written.decode_utf8_lossy().into());
            for (_, password) in url.query_pairs().filter(|(name, _)| name == "password") {
                redactor = redactor.with(&password.into());
            }
        }
        redactor
    }
}

fn sqlite_path(rest: &str) -> Result<PathBuf, &'static str> {
    let path = rest.strip_prefix("//").unwrap_or(rest);
    match path.strip_suffix("?mode=rwc").unwrap_or(path) {
        "" | ":memory:" => Err("SQLite needs a file; write sqlite:///path"),
        path if path.contains('?') => Err("a SQLite URL takes no parameters; remove them"),
        path => match percent_decode_str(path).decode_utf8() {
            Ok(path) => Ok(path.into_owned().into()),
            Err(_) => Err("the path is not Unicode"),
        },
    }
}

fn check_postgres(url: &str) -> Result<(), &'static str> {
    let url = Url::parse(url)
        .map_err(|_| "it is malformed; percent-encode any punctuation in the password")?;
    let mut names = url.query_pairs().map(|(name, _)| name);
    if names.all(|name| POSTGRES_PARAMETERS.contains(&&*name)) {
        return Ok(());
    }
    Err("it has an unknown parameter; docs/storage.md lists those that are read")
}

fn sqlite_url(path: &Path) -> io::Result<Secret> {
    // Absolute, so that SQLite cannot take the name for one of its special forms.
    let path = std::path::absolute(path)?;
    let text = path.to_str();
    let text = text.ok_or_else(|| io::Error::other("the path is not Unicode"))?;
    create_private(&path)?;
    Ok(format!("sqlite:{}", utf8_percent_encode(text, NON_ALPHANUMERIC)).into())
}

/// SQLite would let everyone read the file. Its journals take their mode from it.
fn create_private(path: &Path) -> io::Result<()> {
    // Closing any descriptor of a file drops the whole process's locks on it, so no other thread
    // may get as far as connecting while ours is open.
    static CREATING: Mutex<()> = Mutex::new(());
    let _turn = CREATING.lock();
    mcp_config::private_file::make_parent(path)?;
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => Err(cause),
        _ => Ok(()),
    }
}
