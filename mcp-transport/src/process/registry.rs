//! The package registries that npx, uvx and pipx will use, as the environment and their own files say.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use mcp_config::Stdio;
use mcp_config::launch::{Ecosystem, Package, packages};
use url::Url;

use super::environment::{self, Variables};
use super::settings_file;

const NPM_PREFIX: &str = "npm_config_";
/// Others, such as `package`, are set by an npm that started us, and are about us.
const NPM_SETTINGS: &str =
    "cache cafile globalconfig https_proxy noproxy prefix proxy registry strict_ssl userconfig";
const NPM_PLACES: &str = "cache globalconfig logs_dir prefix userconfig";
const INDEX_VARIABLES: &str = "PIP_EXTRA_INDEX_URL PIP_INDEX_URL \
    UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL UV_FIND_LINKS UV_INDEX UV_INDEX_URL";
const PYTHON_SETTINGS: &str = "PIP_CERT PIP_CONFIG_FILE PIP_TRUSTED_HOST UV_CACHE_DIR UV_CONFIG_FILE \
    UV_HTTP_TIMEOUT UV_INDEX_STRATEGY UV_INSECURE_HOST UV_KEYRING_PROVIDER UV_NATIVE_TLS UV_OFFLINE \
    UV_PYTHON_INSTALL_DIR UV_SYSTEM_CERTS UV_TOOL_DIR";
const PUBLIC_HOSTS: [&str; 4] = [
    "pypi.org",
    "pypi.python.org",
    "registry.npmjs.org",
    "registry.yarnpkg.com",
];

/// Whether the variable `name` tells a launcher where to fetch from, and is no credential itself.
pub(super) fn is_setting(name: &str) -> bool {
    match npm_key(name) {
        Some(key) => has_word(NPM_SETTINGS, &key) || key.ends_with(":registry"),
        None => has_word(INDEX_VARIABLES, name) || has_word(PYTHON_SETTINGS, name),
    }
}

/// A setting's `value` with no user, password or query in its URLs.
pub(super) fn without_credentials(value: &str) -> String {
    let plain = |word: &str| {
        let (name, mut url) = split_url(word)?;
        let before = url.clone();
        url.set_username("").and(url.set_password(None)).ok()?;
        url.set_query(None);
        (url != before).then(|| format!("{name}{url}"))
    };
    let words = value.split(' ');
    Vec::from_iter(words.map(|word| plain(word).unwrap_or_else(|| word.into()))).join(" ")
}

/// The launchers' settings for one entry. Reading them blocks on the file system.
pub(super) struct Registries<'a> {
    entry: &'a Stdio,
    variables: &'a Variables,
    /// npm's keys, from its files and then the variables.
    npm: BTreeMap<String, String>,
    /// Read only for an entry that has a Python package.
    python_indexes: Vec<String>,
}

impl<'a> Registries<'a> {
    /// For a child of `entry` that has `variables`, and whose project is at `directory`.
    pub(super) fn read(
        entry: &'a Stdio,
        variables: &'a Variables,
        directory: &Path,
    ) -> Result<Self, String> {
        let from_variables = variables.iter().filter_map(|(name, value)| {
            Some((npm_key(name.to_str()?)?, value.to_str()?.to_owned()))
        });
        let mut this = Self {
            entry,
            variables,
            npm: from_variables.collect(),
            python_indexes: Vec::new(),
        };
        let of_user = this.npm_path("userconfig").or(this.in_home(".npmrc"));
        let of_project = npm_project(directory).join(".npmrc");
        let files = [Some(of_project), of_user, this.npm_path("globalconfig")];
        let texts = settings_file::read_all(files.into_iter().flatten())?;
        for (key, value) in texts.iter().flat_map(|it| settings_file::npm_settings(it)) {
            this.npm.entry(key).or_insert(value);
        }
        if packages(entry)
            .iter()
            .any(|it| it.ecosystem != Ecosystem::Npm)
        {
            this.python_indexes = this.read_python_indexes()?;
        }
        Ok(this)
    }

    /// Whether the entry's `package` comes from a public registry, and from nowhere else.
    pub(super) fn is_public(&self, package: &Package) -> bool {
        let mut sources = package.registries().to_vec();
        match package.ecosystem {
            Ecosystem::Npm => {
                let of_scope = package.scope().map(|scope| format!("{scope}:registry"));
                let general = self.npm.get("registry").filter(|_| sources.is_empty());
                sources.extend(
                    of_scope
                        .and_then(|it| self.npm.get(&it))
                        .or(general)
                        .cloned(),
                );
            }
            _ => sources.extend_from_slice(&self.python_indexes),
        }
        let is_public = |word: &str| {
            split_url(word)
                .is_some_and(|(_, url)| PUBLIC_HOSTS.contains(&url.host_str().unwrap_or_default()))
        };
        sources
            .iter()
            .flat_map(|it| it.split_whitespace())
            .all(is_public)
    }

    fn read_python_indexes(&self) -> Result<Vec<String>, String> {
        let of_user = self
            .variable("XDG_CONFIG_HOME")
            .or(self.variable("APPDATA"));
        let of_user = of_user.map(PathBuf::from).or(self.in_home(".config"));
        let folders = Vec::from_iter(of_user.into_iter().chain(["/etc".into()]));
        let texts = |variable, names: &[&str]| {
            let usual = folders
                .iter()
                .flat_map(|it| names.iter().map(|name| it.join(name)));
            settings_file::read_all(usual.chain(self.variable(variable).map(PathBuf::from)))
        };
        let in_variables = INDEX_VARIABLES
            .split(' ')
            .filter_map(|it| self.variable(it));
        let mut indexes = Vec::from_iter(in_variables.map(String::from));
        for text in texts("UV_CONFIG_FILE", &["uv/uv.toml"])? {
            indexes.extend(settings_file::uv_indexes(&text));
        }
        for text in texts("PIP_CONFIG_FILE", &["pip/pip.conf", "pip.conf"])? {
            indexes.extend(settings_file::pip_indexes(&text));
        }
        Ok(indexes)
    }

    /// The credentials for `ecosystem`'s registries in our own environment, which no child inherits.
    pub(super) fn credentials(&self, ecosystem: Ecosystem) -> Variables {
        let is_needed = self.needed_keys();
        let is_credential = |name: &str, value: &str| {
            let is_in_url = is_setting(name) && without_credentials(value) != value;
            match (ecosystem, npm_key(name)) {
                (Ecosystem::Npm, Some(key)) => {
                    let is_login = ["_auth", "_password", "username"].map(|it| key.contains(it));
                    is_in_url || (is_login.contains(&true) && is_needed(&key))
                }
                (Ecosystem::Npm, None) => {
                    !self.variables.contains_key(OsStr::new(name))
                        && self.npm_mentions(name, &is_needed)
                }
                (_, Some(_)) => false,
                (_, None) => {
                    let is_login = name.ends_with("_USERNAME") || name.ends_with("_PASSWORD");
                    is_in_url || (name.starts_with("UV_INDEX_") && is_login)
                }
            }
        };
        let all = environment::inherited_by(self.entry)
            .into_iter()
            .filter(|(name, value)| {
                name.to_str()
                    .zip(value.to_str())
                    .is_some_and(|(name, value)| {
                        !environment::is_set_by(self.entry, name) && is_credential(name, value)
                    })
            });
        all.collect()
    }

    /// Tells which of npm's keys matter: a public package has no use for the token of another registry.
    fn needed_keys(&self) -> impl Fn(&str) -> bool + use<> {
        let is_public = packages(self.entry).iter().all(|it| self.is_public(it));
        move |key| {
            let host = key.strip_prefix("//").and_then(|it| it.split('/').next());
            !is_public || host.is_none_or(|host| PUBLIC_HOSTS.contains(&host))
        }
    }

    fn npm_mentions(&self, variable: &str, is_needed: &impl Fn(&str) -> bool) -> bool {
        let mentions = [format!("${{{variable}}}"), format!("${{{variable}?}}")];
        (self.npm.iter()).any(|(key, it)| is_needed(key) && mentions.iter().any(|m| it.contains(m)))
    }

    /// Whether a launcher needs the entry's variable `name` in order to download.
    pub(super) fn is_for_launcher(&self, name: &str) -> bool {
        let is_uvs = name.starts_with("UV_") && name != "UV_PUBLISH_TOKEN";
        is_uvs
            || is_setting(name)
            || (environment::is_safe(name) && name != "HOME")
            || self.npm_mentions(name, &self.needed_keys())
    }

    /// npm's settings as variables, for a launcher that cannot read their files and has its own folders.
    pub(super) fn npm_settings(&self) -> Variables {
        let is_needed = self.needed_keys();
        let is_passed = |key: &str| {
            is_needed(key) && !has_word(NPM_PLACES, &key.replace('-', "_")) && !key.contains('[')
        };
        // A variable's key has been put in lower case, and has `_` where a file's has `-`.
        let spelt = |key: &str| {
            if key.starts_with("//") {
                key.replace("_authtoken", "_authToken")
            } else if key.starts_with('@') {
                key.to_owned()
            } else {
                key.replace('-', "_")
            }
        };
        let passed = self.npm.iter().filter(|(key, _)| is_passed(key));
        passed
            .map(|(key, value)| (format!("{NPM_PREFIX}{}", spelt(key)).into(), value.into()))
            .collect()
    }

    /// The user's `uv.toml`, if there is one.
    pub(super) fn uv_settings_file(&self) -> Option<PathBuf> {
        let folder =
            (self.variable("XDG_CONFIG_HOME").map(PathBuf::from)).or(self.in_home(".config"));
        let named = self
            .variable("UV_CONFIG_FILE")
            .map(|it| std::path::absolute(it).unwrap_or_default());
        named
            .or(folder.map(|it| it.join("uv/uv.toml")))
            .filter(|it| it.is_file())
    }

    /// The folder in which npm keeps its downloads.
    pub(super) fn npm_cache(&self) -> Option<PathBuf> {
        let of_windows = self.variable("LOCALAPPDATA").filter(|_| cfg!(windows));
        let of_windows = of_windows.map(|folder| Path::new(folder).join("npm-cache"));
        self.npm_path("cache")
            .or(of_windows)
            .or(self.in_home(".npm"))
    }

    /// The value of npm's `key` as a path.
    pub(super) fn npm_path(&self, key: &str) -> Option<PathBuf> {
        let value = self.npm.get(key)?;
        match value.strip_prefix("~/") {
            Some(rest) => self.in_home(rest),
            None => Some(value.into()),
        }
    }

    fn in_home(&self, path: &str) -> Option<PathBuf> {
        let home = self.variable("HOME").or(self.variable("USERPROFILE"))?;
        Some(Path::new(home).join(path))
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(OsStr::new(name))?.to_str()
    }
}

/// The folder that npm takes for the project when it runs in `directory`.
pub(super) fn npm_project(directory: &Path) -> &Path {
    let is_project =
        |it: &&Path| it.join("package.json").exists() || it.join("node_modules").exists();
    directory.ancestors().find(is_project).unwrap_or(directory)
}

fn npm_key(variable: &str) -> Option<String> {
    Some(
        variable
            .to_ascii_lowercase()
            .strip_prefix(NPM_PREFIX)?
            .into(),
    )
}

fn has_word(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

/// The URL in `word`, and what precedes it: uv takes `name=URL`, and a value may have kept its quotes.
fn split_url(word: &str) -> Option<(&str, Url)> {
    let scheme_end = word.find("://")?;
    let start = word[..scheme_end]
        .rfind(['=', '"', '\'', '['])
        .map_or(0, |it| it + 1);
    let url = word[start..].trim_end_matches(['"', '\'', ']', ',']);
    Some((&word[..start], url.parse().ok()?))
}
