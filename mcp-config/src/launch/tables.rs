//! Written by `cargo xtask codegen`; do not edit.

use super::launcher::Table;

/// From npm 12.2.3.
#[rustfmt::skip]
pub(super) const NPX: Table = Table {
    switches: &[
        "?", "B", "D", "E", "H", "O", "P", "S", "a", "all", "allow-same-version",
        "allow-scripts-pending", "allow-scripts-pin", "allow-unused-patches", "always-spawn",
        "audit", "bin-links", "browser", "bypass-2fa", "color", "commit-hooks", "d",
        "dangerously-allow-all-scripts", "dd", "ddd", "desc", "description", "dev",
        "diff-ignore-all-space", "diff-name-only", "diff-no-prefix", "diff-text", "dry-run",
        "engine-strict", "expect-results", "f", "force", "foreground-scripts",
        "format-package-lock", "fund", "g", "git-tag-version", "global", "global-style", "h",
        "help", "if-present", "ignore-existing", "ignore-extension", "ignore-patch-failures",
        "ignore-scripts", "include-attestations", "include-staged", "include-workspace-root",
        "init-private", "install-links", "iwr", "json", "keep-edit-dir", "l", "legacy-bundling",
        "legacy-peer-deps", "link", "long", "no-install", "offline",
        "omit-lockfile-registry-resolved", "optional", "package-lock", "package-lock-only",
        "packages-all", "parseable", "porcelain", "prefer-dedupe", "prefer-offline",
        "prefer-online", "production", "progress", "provenance", "q", "quiet", "read-only",
        "readonly", "rebuild-bundle", "s", "save", "save-bundle", "save-dev", "save-exact",
        "save-optional", "save-peer", "save-prod", "shell-auto-fallback", "sign-git-commit",
        "sign-git-tag", "silent", "strict-allow-scripts", "strict-npmrc", "strict-peer-deps",
        "strict-ssl", "timing", "unicode", "update-notifier", "usage", "v", "verbose", "version",
        "versions", "workspaces", "workspaces-update", "ws", "y", "yes",
    ],
    values: &[
        "C", "L", "_auth", "access", "allow-directory", "allow-file", "allow-git", "allow-remote",
        "allow-scripts", "also", "audit-level", "auth-type", "before", "ca", "cache", "cache-max",
        "cache-min", "cafile", "cert", "cidr", "cpu", "depth", "diff", "diff-unified", "edit-dir",
        "enjoy-by", "expect-result-count", "expires", "extension-file", "fetch-retries",
        "fetch-retry-factor", "fetch-retry-maxtimeout", "fetch-retry-mintimeout", "fetch-timeout",
        "global-ignore-file", "globalconfig", "https-proxy", "include", "init-author-url",
        "init-module", "init-version", "init.author.url", "init.module", "init.version",
        "install-strategy", "key", "libc", "local-address", "location", "lockfile-version",
        "loglevel", "logs-dir", "logs-max", "maxsockets", "min-release-age",
        "min-release-age-exclude", "n", "name", "node-arg", "node-gyp", "node-options", "noproxy",
        "npm", "omit", "only", "orgs", "orgs-permission", "os", "otp", "p", "package", "packages",
        "packages-and-scopes-permission", "password", "prefix", "provenance-file", "proxy", "reg",
        "registry", "replace-registry-host", "sbom-format", "sbom-type", "scopes", "script-shell",
        "searchlimit", "searchstaleness", "shell", "to", "token-description", "umask",
        "userconfig", "w", "which", "workspace",
    ],
    texts: &[
        "c", "call", "diff-dst-prefix", "diff-src-prefix", "editor", "git", "heading",
        "init-author-email", "init-author-name", "init-license", "init-type", "init.author.email",
        "init.author.name", "init.license", "m", "message", "pack-destination", "patches-dir",
        "preid", "save-prefix", "scope", "searchexclude", "searchopts", "tag",
        "tag-version-prefix", "user-agent", "viewer",
    ],
};

/// From uv 0.13.15.
#[rustfmt::skip]
pub(super) const UVX: Table = Table {
    switches: &[
        "U", "V", "allow-python-downloads", "binary", "build", "build-isolation",
        "compile-bytecode", "h", "help", "isolated", "lfs", "managed-python", "n", "native-tls",
        "no-binary", "no-build", "no-build-isolation", "no-cache", "no-color",
        "no-compile-bytecode", "no-config", "no-env-file", "no-index", "no-installer-metadata",
        "no-managed-python", "no-native-tls", "no-offline", "no-preview", "no-progress",
        "no-python-downloads", "no-refresh", "no-reinstall", "no-require-build-hashes",
        "no-sources", "no-system-certs", "no-upgrade", "offline", "pre", "preview", "q", "quiet",
        "refresh", "reinstall", "require-build-hashes", "show-resolution", "show-settings",
        "system-certs", "upgrade", "v", "verbose", "version",
    ],
    values: &[
        "C", "P", "allow-insecure-host", "b", "build-constraints", "c", "cache-dir", "color",
        "config-file", "config-setting", "config-settings-package", "constraints", "default-index",
        "directory", "env-file", "exclude-newer", "exclude-newer-package", "extra-index-url", "f",
        "find-links", "fork-strategy", "from", "generate-shell-completion", "i", "index",
        "index-strategy", "index-url", "keyring-provider", "link-mode", "no-binary-package",
        "no-build-isolation-package", "no-build-package", "no-sources-package", "overrides", "p",
        "prerelease", "prerelease-package", "preview-features", "project", "python",
        "python-fetch", "python-platform", "python-preference", "refresh-package",
        "reinstall-package", "resolution", "torch-backend", "upgrade-group", "upgrade-package",
        "w", "with", "with-editable", "with-requirements",
    ],
    texts: &[],
};

/// From pipx 1.21.8.
#[rustfmt::skip]
pub(super) const PIPX: Table = Table {
    switches: &[
        "e", "editable", "fetch-missing-python", "global", "h", "help", "no-cache",
        "no-path-check", "path", "pypackages", "q", "quiet", "refresh", "skip-maintenance",
        "system-site-packages", "v", "verbose",
    ],
    values: &[
        "backend", "cooldown", "fetch-python", "i", "index-url", "pip-args", "python",
        "python-args", "spec", "with",
    ],
    texts: &[],
};
