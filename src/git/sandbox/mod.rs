//! The sandbox for processes that run in a checkout: a session, `setup`, a check, and the worker's own
//! git once one of those has run there.

mod filters;
pub(super) mod git_config;
pub(super) mod git_folders;
mod own_git;
pub mod trust;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use self::git_folders::GitFolders;
use self::trust::Opened;
use super::Git;
use crate::config::{Config, Org};
use crate::files::create_folder;
use crate::model::network::Network;
use crate::model::terms::{GitVerb, Sandbox};
use crate::process::environment::Environment;
use crate::process::parent::WaitContext;
use crate::process::sandbox::mount_plan::{MountPlan, WorkerPaths, is_system_path};
use crate::process::sandbox::mounts::Content;
use crate::process::sandbox::tools::{BuildTools, registries_of_commands};
use crate::process::sandbox::written::{Holding, Written};
use crate::process::sandbox::{ChildSetup, HOME, SandboxSpec};

/// Describes where a child will work and what it may access.
pub struct SandboxRequest<'a> {
    pub config: &'a Config,
    pub org: &'a Org,
    pub sandbox: &'a Sandbox,
    /// The child gets access to the whole repository that contains this folder.
    pub folder: &'a Path,
    pub given: Vec<PathBuf>,
    /// Read-only, besides what `sandbox` names.
    pub shown: Vec<PathBuf>,
    /// Read-only like `shown`, and also reachable through the child's home folder.
    pub granted: Vec<PathBuf>,
    pub allow_git: &'a [GitVerb],
    /// The folder that is mounted as the child's home.
    pub home: PathBuf,
}

impl<'a> SandboxRequest<'a> {
    /// A request with the home of the org's sessions, no extra folders, and a read-only git folder.
    pub fn new(config: &'a Config, org: &'a Org, sandbox: &'a Sandbox, folder: &'a Path) -> Self {
        Self {
            config,
            org,
            sandbox,
            folder,
            given: Vec::new(),
            shown: Vec::new(),
            granted: Vec::new(),
            allow_git: &[],
            home: config.state.private_home(&org.name),
        }
    }
}

impl SandboxRequest<'_> {
    /// Builds the child's setup. With the sandbox on, each writable folder is also recorded in [`Written`].
    pub async fn confine(
        &self,
        environment: &Environment,
        parent: &WaitContext,
    ) -> Result<ChildSetup> {
        if !self.sandbox.enabled {
            return Ok(ChildSetup::none(environment.clone()));
        }
        let sandbox_spec = self.enclose(environment, parent).await;
        let mut inside = environment.confined();
        git_config::point_to_the_copy(&mut inside);
        Ok(ChildSetup {
            environment: inside,
            sandbox_spec: Some(sandbox_spec.context("cannot plan its sandbox")?),
        })
    }

    /// Allows the package registries of a `project` whose files were written after `child_setup` was built.
    pub fn add_registries_of(
        &self,
        project: &Path,
        environment: &Environment,
        child_setup: &mut ChildSetup,
    ) {
        let sandbox_spec = child_setup.sandbox_spec.as_mut();
        let Some(network) = sandbox_spec.and_then(|sandbox_spec| sandbox_spec.network.as_mut())
        else {
            return;
        };
        let is_in_sight = |path: &Path| {
            is_system_path(path)
                || self
                    .sandbox
                    .read
                    .iter()
                    .any(|granted| path.starts_with(granted))
        };
        network.add_registries(BuildTools::of(environment).registries(
            std::iter::empty(),
            project,
            is_in_sight,
        ));
    }

    /// Refreshes the copy of the owner's config that the worker's own git uses in a folder where a child has worked.
    pub async fn renew_git_config(
        &self,
        environment: &Environment,
        parent: &WaitContext,
    ) -> Result<()> {
        let written = Written::of(&self.config.state);
        let Some(note) = written.note_on(self.folder) else {
            return Ok(());
        };
        let copy = git_config::Copy::read(
            &note.folder,
            &self.sandbox.read,
            &written,
            environment,
            parent,
        )
        .await?;
        copy.keep_for(&note.folder, &written)
    }

    /// Call once all children in this sandbox have exited. A repository that appears later is trusted as the owner's.
    pub fn survey(&self) -> Result<()> {
        if !self.sandbox.enabled {
            return Ok(());
        }
        let worker_paths = WorkerPaths::of(self.config);
        for folder in self.writable(&MountPlan::further(&worker_paths))? {
            Opened::at(folder, self.config).survey(&worker_paths.written)?;
        }
        Ok(())
    }

    /// The mounts that every child of the org gets, before its working folder is added.
    pub fn mount_plan<'a>(
        org: &Org,
        sandbox: &Sandbox,
        config: &Config,
        worker_paths: &'a WorkerPaths,
        environment: &'a Environment,
    ) -> Result<MountPlan<'a>> {
        let mut mount_plan = MountPlan::basic(worker_paths, environment)?;
        mount_plan.mount_build_tools();
        for other in config.orgs.iter().filter(|other| other.name != org.name) {
            mount_plan.bar(&config.root.join(&other.name));
            mount_plan.bar(&other.layer);
        }
        for path in [&org.layer].into_iter().chain(&sandbox.read) {
            mount_plan.show(path);
            if path.exists()
                && let Err(error) = mount_plan.real_path(path)
            {
                tracing::warn!("the sandbox leaves a folder out: {error:#}");
            }
        }
        for path in sandbox
            .read
            .iter()
            .chain(&sandbox.write)
            .filter(|path| path.exists())
        {
            mount_plan.grant(path);
        }
        Ok(mount_plan)
    }

    /// The real paths of the writable folders, the child's own first. Extra folders that do not exist are skipped.
    fn writable(&self, mount_plan: &MountPlan) -> Result<Vec<PathBuf>> {
        let own = mount_plan.real_path(self.folder)?;
        let mut folders = vec![self.config.repository_of(&own).unwrap_or(own)];
        for path in self.given.iter().chain(&self.sandbox.write) {
            if path.exists() {
                folders.push(mount_plan.real_path(path)?);
            }
        }
        Ok(folders)
    }

    async fn enclose(
        &self,
        environment: &Environment,
        parent: &WaitContext,
    ) -> Result<SandboxSpec> {
        let worker_paths = WorkerPaths::of(self.config);
        let written = &worker_paths.written;
        let folders = self.writable(&MountPlan::further(&worker_paths))?;
        let own = &folders[0];
        let copy =
            git_config::Copy::read(own, &self.sandbox.read, written, environment, parent).await?;
        let mut checkouts = Vec::new();
        for folder in &folders {
            let top = self
                .config
                .repository_of(folder)
                .unwrap_or_else(|| folder.clone());
            let opened = Opened::at(top, self.config);
            for noted in opened.note_as_written(written)? {
                copy.keep_for(&noted, written)?;
            }
            checkouts.extend(
                opened
                    .checkouts
                    .into_iter()
                    .filter(|top| top.starts_with(folder)),
            );
        }

        // Create the jobs folder so that it can be hidden. A job that a child wrote there would run unsandboxed.
        let is_open = |path: &&PathBuf| {
            let real = path.ancestors().find_map(|above| above.canonicalize().ok());
            real.is_some_and(|real| folders.iter().any(|folder| real.starts_with(folder)))
        };
        if let Some(jobs) = self.config.jobs_dir.as_ref().filter(is_open) {
            create_folder(jobs)?;
        }

        let mut mount_plan = Self::mount_plan(
            self.org,
            self.sandbox,
            self.config,
            &worker_paths,
            environment,
        )?;
        create_folder(&self.home)?;
        mount_plan.put(HOME, Content::WritableFrom(self.home.clone()));
        for path in self.shown.iter().chain(&self.granted) {
            if path
                .canonicalize()
                .is_ok_and(|real| !mount_plan.is_barred(&real))
            {
                mount_plan.show_program(path);
            }
        }
        git_config::show_the_copy(&mut mount_plan, own, written);
        for path in [self.folder].into_iter().chain(
            self.given
                .iter()
                .chain(&self.sandbox.write)
                .map(PathBuf::as_path),
        ) {
            // Also mount it under the path as given, in case that is a symlink.
            mount_plan.open(path).ok();
        }
        mount_plan.open(own)?;
        for path in self
            .given
            .iter()
            .chain(&self.granted)
            .filter(|path| path.exists())
        {
            mount_plan.grant(path);
        }
        checkouts.retain(|top| !mount_plan.is_barred(top));
        for top in &checkouts {
            let holding = trust::holding_of(written, top);
            let found = GitFolders::of(top, holding, written)?;
            // A child may have pointed this `.git` at another org's repository.
            if let Some(git) = found.filter(|git| {
                holding == Holding::OwnersRepository || !mount_plan.is_barred(&git.common)
            }) {
                git.show(&mut mount_plan);
                // The session may not commit in the root's repository or in a submodule.
                let is_its_own = self
                    .config
                    .repository_of(top)
                    .is_some_and(|found| found == *top)
                    && (folders.contains(top) || top.join(".git").is_dir());
                git.open_for(
                    if is_its_own { self.allow_git } else { &[] },
                    &mut mount_plan,
                )?;
                git.hide_passwords(&mut mount_plan);
                if holding == Holding::OwnersRepository {
                    let included = git
                        .included_files(&Git::new(top, environment, parent))
                        .await?;
                    for file in included
                        .iter()
                        .filter(|file| folders.iter().any(|folder| file.starts_with(folder)))
                    {
                        mount_plan.put(file, Content::Reserved(git_folders::NO_CONFIG.to_owned()));
                    }
                }
            }
        }
        // If the config or the jobs were hidden inside a checkout, git would report them as deleted.
        for path in [&self.config.path].into_iter().chain(&self.config.jobs_dir) {
            let top = path
                .canonicalize()
                .ok()
                .and_then(|real| self.config.repository_of(&real));
            if top.is_some_and(|top| checkouts.contains(&top)) {
                mount_plan.show(path);
            }
        }
        let Sandbox {
            hosts,
            watched_ports,
            ..
        } = self.sandbox;
        let registries = mount_plan.registries(self.folder);
        let mut network = Network::new(hosts.clone(), registries, watched_ports);
        let commands = self
            .org
            .all_rules()
            .flat_map(|rules| rules.terms.commands());
        network.add_registries(registries_of_commands(commands));
        Ok(SandboxSpec {
            network: Some(network),
            mounts: mount_plan.into_mounts(),
        })
    }
}
