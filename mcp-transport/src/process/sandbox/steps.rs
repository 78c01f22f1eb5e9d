//! The two steps that run confined: a server's start, and its download. It blocks on the file system.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use mcp_config::launch::{Download, Ecosystem};
use mcp_config::{Network, Sandbox, SandboxRules, Stdio, private_file};
use sha2::{Digest, Sha256};

use super::packages::{self, Packages, can_start_alone};
use super::paths::{Level, real};
use super::profile::{Profile, all_but_the_gateways};
use super::refusals::Recorder;
use super::runtime::script_in;
use super::{Confinement, check_sandbox};
use crate::process::launch::{TEMPORARY, make_workspace};
use crate::process::plan::{DownloadPlan, Plan};
use crate::{Target, Workspace};

/// The home of a child in a full sandbox, as a workspace below the folder that no child can alter.
pub(crate) fn home_of(target: &Target) -> Result<Option<Workspace>, String> {
    let Some(sandbox @ Sandbox::Full(_)) = target.server.sandbox() else {
        return Ok(None);
    };
    check_sandbox(sandbox)?;
    let folder = folder_of(target)?;
    Ok(Some(match &target.workspace {
        None => Workspace::new(&folder, folder.join("home")),
        Some(Workspace {
            homes: Some(homes),
            root,
            ..
        }) => Workspace::new(root, homes.join(folder.file_name().unwrap_or_default())),
        Some(workspace) => {
            let digest = Sha256::digest(workspace.directory.as_os_str().as_encoded_bytes());
            Workspace::new(
                &folder,
                folder.join(format!("home-{}", hex::encode(&digest[..16]))),
            )
        }
    }))
}

fn folder_of(target: &Target) -> Result<PathBuf, String> {
    let folder = target
        .sandbox
        .folder()
        .and_then(|it| private_file::make_folder(&it).map(|()| it));
    folder
        .map(|it| real(&it))
        .map_err(|error| format!("cannot make the sandbox's folder: {error}"))
}

/// Changes the `plan` of a server's start to suit its sandbox, if it has one. `home` is from [`home_of`].
pub(crate) fn confine_start(
    plan: &mut Plan<'_>,
    home: Option<&Workspace>,
    target: &Target,
) -> Result<Option<Confinement>, String> {
    let (mut rules, network) = match (target.server.sandbox(), home) {
        (None, _) => return Ok(None),
        (Some(Sandbox::Full(written)), Some(home)) => {
            let mut profile = Profile::new(plan.entry, written, target)?;
            allow_server(&mut profile, plan, target)?;
            profile.give_home(plan, &home.directory);
            (profile.rules, Some(&written.network))
        }
        (Some(sandbox), _) => {
            check_sandbox(sandbox)?;
            (all_but_the_gateways(plan, target)?, None)
        }
    };
    if let Some(workspace) = &target.workspace {
        rules.grant(&workspace.tree, Level::Write);
    }
    Confinement::new(rules, network, plan, Recorder::new(target)).map(Some)
}

/// Lets the child run its server, which takes the place of a launcher that has downloaded it.
fn allow_server(profile: &mut Profile, plan: &mut Plan<'_>, target: &Target) -> Result<(), String> {
    let Some(download) = plan.download().filter(can_start_alone) else {
        let (script, package) = (script_in(&plan.args, &plan.project), plan.entry.cwd.clone());
        return profile.allow_program(plan, script.as_deref(), package.as_deref());
    };
    if let Some(program) = installed(plan, &download)? {
        plan.run_instead(program, &download);
        return profile.allow_program(plan, None, None);
    }
    // What was downloaded has no say in what is granted.
    profile.allow_program(plan, None, None)?;
    let packages = packages_of(target)?;
    let (bin, name) = packages
        .program(&download)?
        .ok_or("its download is gone, or has no program to run")?;
    // As in `npx -p PACKAGE node`, the program need not be the package's.
    plan.run_instead(bin.join(&name), &download);
    if !plan.program.exists() {
        let found = which::which_in(&name, plan.variables.get(OsStr::new("PATH")), "/");
        plan.program = found.map_err(|_| format!("its download has no program `{name}`"))?;
    }
    profile.rules.grant(&packages.folder, Level::Read);
    Ok(())
}

fn installed(plan: &Plan<'_>, download: &Download) -> Result<Option<PathBuf>, String> {
    match plan.installed_program(download)? {
        None => packages::in_project(download, &plan.project),
        found => Ok(found),
    }
}

fn packages_of(target: &Target) -> Result<Packages, String> {
    Ok(Packages {
        folder: folder_of(target)?.join("packages"),
    })
}

/// Changes the `plan` of a download to suit a sandbox that only keeps it from the gateway.
pub(crate) fn confine_download(
    plan: &mut Plan<'_>,
    target: &Target,
) -> Result<Option<Confinement>, String> {
    let Some(sandbox) = target.server.sandbox() else {
        return Ok(None);
    };
    check_sandbox(sandbox)?;
    Confinement::new(
        all_but_the_gateways(plan, target)?,
        None,
        plan,
        Recorder::new(target),
    )
    .map(Some)
}

/// The download of a server in a full sandbox. It has the network, the registries' settings and
/// folders of its own, and nothing else of the entry's.
pub(crate) fn plan_download_apart(
    whole: &Plan<'_>,
    download: Download,
    target: &Target,
) -> Result<Option<DownloadPlan>, String> {
    target.server.sandbox().map_or(Ok(()), check_sandbox)?;
    if !can_start_alone(&download) || installed(whole, &download)?.is_some() {
        return Ok(None);
    }
    let (registries, folder, packages) = (
        whole.registries()?,
        folder_of(target)?,
        packages_of(target)?,
    );
    let home = Workspace::new(&folder, folder.join("download"));
    // npm takes the nearest folder that has modules for its project.
    let made = make_workspace(&home)
        .and_then(|_| private_file::make_folder(&home.directory.join("node_modules")))
        .and_then(|()| private_file::make_folder(&packages.folder));
    made.map_err(|error| format!("cannot make the folders of the download: {error}"))?;

    let mut bare = Stdio::new(
        whole.program.to_string_lossy(),
        packages.download_args(&download),
    );
    bare.env.clone_from(&whole.entry.env);
    bare.env.retain(|name, _| registries.is_for_launcher(name));
    let mut plan = Plan::new(&bare)?;
    let mut profile = Profile::new(&bare, &SandboxRules::default(), target)?;
    let credentials = registries.credentials(download.ecosystem);
    let is_required = !credentials.is_empty() || packages.program(&download)?.is_none();
    if download.ecosystem == Ecosystem::Npm {
        plan.variables.retain(|name, _| {
            !name
                .to_string_lossy()
                .to_ascii_lowercase()
                .starts_with("npm_config_")
        });
        plan.variables.extend(registries.npm_settings());
    }
    plan.variables.extend(credentials);
    plan.put_program_on_path();
    profile.allow_program(&mut plan, None, None)?;
    profile.give_home(&mut plan, &home.directory);
    profile.rules.grant(&packages.folder, Level::Write);
    if let Some(file) = registries.uv_settings_file() {
        profile.allow_reading(&file);
        plan.variables.insert("UV_CONFIG_FILE".into(), file.into());
    }
    let links = plan
        .variables
        .get(OsStr::new("UV_FIND_LINKS"))
        .and_then(|it| it.to_str());
    for folder in links
        .unwrap_or_default()
        .split(',')
        .map(Path::new)
        .filter(|it| it.is_absolute())
    {
        profile.allow_reading(folder);
    }
    plan.variables.extend(packages.variables());
    plan.variables
        .insert("TMPDIR".into(), home.directory.join(TEMPORARY).into());
    plan.directory = Some(home.directory);
    Ok(Some(DownloadPlan {
        confinement: Some(Confinement::new(
            profile.rules,
            Some(&Network::Any),
            &mut plan,
            Recorder::apart(target),
        )?),
        command: plan.into_command(),
        download,
        npm_cache: Some(packages.folder),
        locks: Some(folder),
        is_required,
        is_the_only_fetch: true,
    }))
}
