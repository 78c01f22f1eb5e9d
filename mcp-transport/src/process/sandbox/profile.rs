//! From an entry to what its child may reach, and to the variables that lead it to folders of its
//! own. It blocks on the file system.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use mcp_config::{SandboxRules, Stdio, private_file};

use super::kernel::unless_short;
use super::paths::{Level, PathRules, Written, real};
use super::runtime::{Runtime, data_of_uv, named_folder, pythons_of_uv};
use crate::Target;
use crate::process::plan::Plan;

const SYSTEM: &str = "/bin /etc /etc/resolv.conf /gnu/store /home/linuxbrew/.linuxbrew /lib /lib32 /lib64 \
    /nix/store /opt /run/current-system /run/systemd/resolve /sbin /snap /sys /usr /var/cache/fontconfig";
const DEVICES: &str = "/dev/full /dev/null /dev/random /dev/urandom /dev/zero";
/// What root could read among the system's files, and no program needs.
const SYSTEM_SECRETS: &str =
    "/etc/gshadow /etc/gshadow- /etc/shadow /etc/shadow- /etc/ssh /etc/ssl/private";
/// The variables that lead into the user's home or session.
const USER_VARIABLES: &str = "DISPLAY NPM_CONFIG_CACHE NPM_CONFIG_USERCONFIG UV_CACHE_DIR UV_CONFIG_FILE \
    UV_PYTHON_INSTALL_DIR UV_TOOL_DIR WAYLAND_DISPLAY XAUTHORITY XDG_CACHE_HOME XDG_CONFIG_HOME \
    XDG_DATA_HOME XDG_RUNTIME_DIR XDG_STATE_HOME";

/// Everything but the gateway's own files.
pub(super) fn all_but_the_gateways(plan: &Plan<'_>, target: &Target) -> Result<PathRules, String> {
    let mut rules = hiding_the_gateway(plan.entry, target);
    rules.grant("/".as_ref(), Level::Write);
    // A disk holds those files too, and its device is root's.
    let devices = unless_short(std::fs::read_dir("/dev"))
        .map_err(|error| format!("cannot list /dev: {error}"))?;
    let devices = devices.into_iter().flatten().flatten();
    let is_own_disk = |it: &std::fs::Metadata| {
        it.file_type().is_block_device() && it.uid() == rustix::process::geteuid().as_raw()
    };
    for disk in devices.filter(|it| it.metadata().is_ok_and(|it| is_own_disk(&it))) {
        rules.limit(&disk.path(), Level::None);
    }
    make_launchers_folders(plan, &rules);
    Ok(rules)
}

/// No program can be run from a folder that is made later beside one of the gateway's.
fn make_launchers_folders(plan: &Plan<'_>, rules: &PathRules) {
    let folders = [
        plan.registries().ok().and_then(|it| it.npm_cache()),
        named_folder(&plan.variables, "XDG_CACHE_HOME", ".cache"),
        data_of_uv(&plan.variables),
    ];
    let is_beside_ours = |folder: &PathBuf| {
        let nearest = folder.ancestors().find(|it| it.exists()).map(real);
        nearest.is_some_and(|it| rules.level_throughout(&it) < Level::Write)
    };
    for folder in folders
        .into_iter()
        .flatten()
        .filter(|it| it.is_absolute())
        .filter(is_beside_ours)
    {
        let _ = private_file::make_folder(&folder);
    }
}

fn hiding_the_gateway(entry: &Stdio, target: &Target) -> PathRules {
    let mut rules = PathRules::default();
    // The supervisor decides on each file there.
    rules.limit("/proc".as_ref(), Level::None);
    let private = target.sandbox.private_paths.get();
    for path in private.iter().filter(|it| !entry.own_files.contains(it)) {
        rules.hide(path);
    }
    rules
}

/// The rules of a full sandbox, while they are gathered.
pub(super) struct Profile {
    pub(super) rules: PathRules,
    /// The home of the user who runs the gateway.
    user_home: Option<PathBuf>,
    written: Written,
}

impl Profile {
    /// The system, and the `listed` paths.
    pub(super) fn new(
        entry: &Stdio,
        listed: &SandboxRules,
        target: &Target,
    ) -> Result<Self, String> {
        let mut rules = hiding_the_gateway(entry, target);
        let is_kept = |path: &&PathBuf| !listed.deny_write.iter().any(|it| path.starts_with(it));
        for path in listed.write.iter().filter(is_kept) {
            rules.grant(path, Level::Write);
        }
        let of_others = target.sandbox.written_paths.get();
        let written = Written(
            of_others
                .iter()
                .chain(&listed.write)
                .map(|it| real(it))
                .collect(),
        );
        for path in listed.read.iter().chain(&listed.write) {
            if let Some(link) = written.planted_link(path) {
                return Err(format!(
                    "{} is a symlink where a server can write; put the real path in `sandbox`",
                    link.display()
                ));
            }
        }
        for path in listed.read.iter().chain(&listed.write) {
            rules.grant(path, Level::Read);
        }
        let user_home = std::env::home_dir()
            .map(|it| real(&it))
            .filter(|it| it.parent().is_some());
        let mut secrets = Vec::from_iter(user_home.clone());
        if rustix::process::geteuid().is_root() {
            secrets.extend(SYSTEM_SECRETS.split(' ').map(PathBuf::from));
        }
        secrets.retain(|path| rules.level(path) == Level::None);
        let system = SYSTEM.split_whitespace().map(Path::new);
        let system = Vec::from_iter(system.filter_map(|it| it.canonicalize().ok()));
        for path in &system {
            rules.grant(path, Level::Read);
        }
        // A home that is one of the system's folders, as `daemon` has, holds nothing personal.
        secrets.retain(|path| rules.level(path) > Level::None && !system.contains(path));
        for path in &secrets {
            rules.limit(path, Level::None);
        }
        for path in &listed.deny_read {
            rules.deny(path, Level::None);
        }
        for path in &listed.deny_write {
            rules.deny(path, Level::Read);
        }
        for device in DEVICES.split(' ') {
            rules.grant(device.as_ref(), Level::Write);
        }
        Ok(Self {
            rules,
            user_home,
            written,
        })
    }

    /// Lets the child run the program of `plan`, with a `script` and from a `package` if it has those.
    pub(super) fn allow_program(
        &mut self,
        plan: &mut Plan<'_>,
        script: Option<&Path>,
        package: Option<&Path>,
    ) -> Result<(), String> {
        let failed = |error| {
            format!(
                "cannot find the runtime of {}: {error}",
                plan.program.display()
            )
        };
        let is_uv = plan
            .program
            .file_name()
            .is_some_and(|it| it == "uv" || it == "uvx");
        let pythons = if is_uv {
            pythons_of_uv(&plan.variables).map_err(failed)?
        } else {
            Vec::new()
        };
        let mut runtime = Runtime::of(
            &plan.program,
            &plan.variables,
            self.user_home.as_deref(),
            &self.written,
        )
        .map_err(failed)?;
        for bin in &pythons {
            runtime
                .add_program(&bin.join("python3"), 0)
                .map_err(failed)?;
        }
        let is_trusted = |path: &&Path| self.written.planted_link(path).is_none();
        script
            .filter(is_trusted)
            .inspect(|it| runtime.add_script(it));
        package
            .filter(is_trusted)
            .inspect(|it| runtime.add_package(&real(it)));
        let paths = runtime.paths;
        // With a home of its own, Python would not find what `pip install --user` has put here.
        let user_base = (self.user_home.as_ref()).map(|it| it.join(".local"));
        if let Some(base) = user_base.filter(|it| paths.contains(&it.join("lib"))) {
            plan.variables
                .entry("PYTHONUSERBASE".into())
                .or_insert(base.into());
        }
        for path in paths {
            self.allow_reading(&path);
        }
        // With a home of its own, uv finds them only there.
        let path = plan.variables.entry("PATH".into()).or_default();
        if let Ok(longer) =
            std::env::join_paths(pythons.into_iter().chain(std::env::split_paths(path)))
        {
            *path = longer;
        }
        Ok(())
    }

    /// Grants a `path` that the entry does not list, unless it is the gateway's or a server chose it.
    pub(super) fn allow_reading(&mut self, path: &Path) {
        let (is_planted, path) = (self.written.planted_link(path).is_some(), real(path));
        if !is_planted && self.rules.level(&path) == Level::None && !self.rules.is_private(&path) {
            self.rules.grant(&path, Level::Read);
        }
    }

    /// Makes `home` the child's, unless its entry says otherwise.
    pub(super) fn give_home(&mut self, plan: &mut Plan<'_>, home: &Path) {
        self.rules.grant(home, Level::Write);
        let is_the_users = |name: &str| {
            USER_VARIABLES
                .split_whitespace()
                .any(|it| it.eq_ignore_ascii_case(name))
        };
        let entry = plan.entry;
        plan.variables.retain(|name, _| {
            name.to_str()
                .is_none_or(|it| !is_the_users(it) || entry.env.contains_key(it))
        });
        if !entry.env.contains_key("HOME") {
            plan.variables.insert("HOME".into(), home.into());
        }
    }
}
