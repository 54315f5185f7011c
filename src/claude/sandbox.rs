//! What the CLI needs inside a sandbox: its program, its login, its settings and its service.

use std::path::{Path, PathBuf};

use super::owners_setup::{IMPORTS_APPROVED, OwnersSetup, STATE_FILE, dotenv_files_in};
use crate::config::Config;
use crate::config::variables::{BASE_URL, LOGIN_TOKEN};
use crate::files::entries;
use crate::model::network::{Destination, HostRule};
use crate::process::environment::Environment;
use crate::process::sandbox::mount_plan::{MountPlan, WorkerPaths};
use crate::process::sandbox::mounts::Content;
use crate::process::sandbox::written::Written;
use crate::process::sandbox::{CLAUDE_FOLDER, ChildSetup, login};

/// The hosts that the CLI needs. The second one serves the account's connectors.
const SERVICE: [&str; 2] = ["api.anthropic.com", "mcp-proxy.anthropic.com"];
/// The CLI reads these in every ancestor of its working folder.
const INSTRUCTIONS: [&str; 5] = [
    ".claude/CLAUDE.md",
    ".claude/rules",
    ".mcp.json",
    "CLAUDE.local.md",
    "CLAUDE.md",
];
const PROJECT_KEYS: [&str; 8] = [
    IMPORTS_APPROVED,
    "allowedTools",
    "enabledMcpServers",
    "disabledMcpServers",
    "disabledMcpjsonServers",
    "enabledMcpjsonServers",
    "hasTrustDialogAccepted",
    "mcpServers",
];

pub struct ClaudeSandbox<'a> {
    pub config: &'a Config,
    /// The environment that the session would have without a sandbox.
    pub outside: &'a Environment,
    pub program: Option<&'a Path>,
    pub cwd: &'a Path,
    /// The owner's own folder, of which `cwd` may be a worktree.
    pub workplace: &'a Path,
}

impl ClaudeSandbox<'_> {
    /// The CLI keeps a project's servers, trust and memory under this path, also in a worktree.
    pub fn checkout(&self) -> PathBuf {
        let top = self.config.repository_of(self.workplace);
        top.unwrap_or_else(|| self.workplace.to_owned())
    }

    /// The files outside the CLI's folder that the owner's configuration refers to.
    pub fn named_files(&self) -> Vec<PathBuf> {
        let checkout = self.checkout();
        let is_trusted = Written::of(&self.config.state)
            .nearest_note(&checkout)
            .is_none();
        let setup = OwnersSetup::of(self.outside);
        setup
            .iter()
            .flat_map(|setup| setup.named_files(&checkout, is_trusted))
            .collect()
    }

    /// Adds the mounts, variables and hosts that the CLI needs. Does nothing if the sandbox is off.
    pub fn equip(&self, child_setup: &mut ChildSetup) {
        let ChildSetup {
            environment,
            sandbox_spec: Some(sandbox_spec),
        } = child_setup
        else {
            return;
        };
        let worker_paths = WorkerPaths::of(self.config);
        let mut mount_plan = MountPlan::further(&worker_paths);
        if let Some(program) = self.program {
            mount_plan.show_program(program);
        }
        if let Some(setup) = OwnersSetup::of(self.outside) {
            self.show_own_folder(&setup, &mut mount_plan);
        }
        // Skip writable folders, where a read-only mount would take away the child's write access.
        let is_open = |folder: &&Path| {
            let mut open = sandbox_spec
                .mounts
                .iter()
                .filter(|mount| mount.content == Content::Writable);
            open.any(|mount| folder.starts_with(&mount.at))
        };
        for folder in self
            .cwd
            .ancestors()
            .skip(1)
            .filter(|folder| !is_open(folder))
        {
            INSTRUCTIONS
                .iter()
                .for_each(|name| mount_plan.show(&folder.join(name)));
        }
        sandbox_spec.mounts.extend(mount_plan.into_mounts());

        if let Some(token) = self.outside.get(LOGIN_TOKEN) {
            environment.set(LOGIN_TOKEN, token);
        }
        // The CLI's program is mounted read-only, so it could not update itself.
        environment.set("DISABLE_AUTOUPDATER", "1");
        if let Some(network) = &mut sandbox_spec.network {
            network.service = service(self.outside);
        }
    }

    /// Inside the sandbox, the CLI's folder is in memory and holds symlinks to the owner's files.
    fn show_own_folder(&self, setup: &OwnersSetup, mount_plan: &mut MountPlan) {
        let inside = Path::new(CLAUDE_FOLDER);
        mount_plan.put(inside.join("plugins"), Content::Temporary);
        for path in setup.entries() {
            // Mount each entry at its real path too, since settings and plugins refer to each other by those paths.
            mount_plan.show(&path);
            // A skill or an agent is often a link into a folder of dotfiles.
            entries(&path)
                .filter(|entry| entry.is_symlink())
                .for_each(|link| mount_plan.show(&link));
            dotenv_files_in(&path).for_each(|file| mount_plan.hide(&file));
            let name = path.strip_prefix(&setup.folder).unwrap_or(&path);
            mount_plan.put(inside.join(name), Content::Link(path.clone()));
        }
        if self.outside.get(LOGIN_TOKEN).is_none() {
            let file = setup.folder.join(login::FILE);
            mount_plan.put(inside.join(login::FILE), Content::Login(file));
        }
        mount_plan.put(
            inside.join(STATE_FILE),
            Content::Excerpt {
                from: setup.state_file.clone(),
                keys: self.state_keys(),
            },
        );
    }

    fn state_keys(&self) -> Vec<Vec<String>> {
        let mut keys: Vec<Vec<String>> = ["hasCompletedOnboarding", "mcpServers", "oauthAccount"]
            .map(|key| vec![key.to_owned()])
            .into();
        for project in [&self.checkout(), self.cwd] {
            let project = project.to_string_lossy();
            keys.extend(
                PROJECT_KEYS.map(|key| ["projects", &project, key].map(str::to_owned).into()),
            );
        }
        keys
    }
}

/// The hosts that a session always reaches.
fn service(outside: &Environment) -> Vec<HostRule> {
    let base_url = outside.get(BASE_URL).and_then(|url| url.parse().ok());
    let own = base_url.as_ref().and_then(Destination::of_url);
    let usual = SERVICE
        .iter()
        .filter_map(|host| Destination::new(host, 443));
    usual.chain(own).map(HostRule::exactly).collect()
}

/// Why the CLI could not reach its service from inside a sandbox, if it could not.
pub fn unreachable_service(outside: &Environment) -> Option<String> {
    let mut entries = service(outside).into_iter().map(String::from);
    let cause = entries.find_map(|entry| entry.parse::<HostRule>().err())?;
    Some(format!(
        "the sandbox cannot reach {BASE_URL}: {cause}; change that address, or set `sandbox: {{ enabled: false }}`"
    ))
}
