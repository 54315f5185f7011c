//! The sandbox around what works in a checkout: a session, `setup`, a check, and the worker's own
//! git once one of those has been there.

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
use crate::process::parent::Parent;
use crate::process::sandbox::mounts::Content;
use crate::process::sandbox::tools::BuildTools;
use crate::process::sandbox::view::{MountPlan, WorkerPaths, is_of_the_system};
use crate::process::sandbox::written::{Holding, Written};
use crate::process::sandbox::{ChildSetup, HOME, SandboxSpec};

/// The place in which a child is to work.
pub struct SandboxRequest<'a> {
    pub config: &'a Config,
    pub org: &'a Org,
    pub sandbox: &'a Sandbox,
    /// It gets the whole of this folder's repository.
    pub folder: &'a Path,
    pub given: Vec<PathBuf>,
    /// Read-only, besides what `sandbox` names.
    pub shown: Vec<PathBuf>,
    /// Likewise, and found through the child's home folder too.
    pub granted: Vec<PathBuf>,
    pub allow_git: &'a [GitVerb],
    /// What the child has for its home folder.
    pub home: PathBuf,
}

impl<'a> SandboxRequest<'a> {
    /// With the home of the org's sessions, no further folder, and git's folder closed.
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
    /// With the sandbox on, this notes each folder that it opens as written.
    pub async fn confine(&self, environment: &Environment, parent: &Parent) -> Result<ChildSetup> {
        if !self.sandbox.enabled {
            return Ok(ChildSetup::none(environment.clone()));
        }
        let sandbox_spec = self.enclose(environment, parent).await;
        let mut inside = environment.confined();
        git_config::point_to_the_copy(&mut inside);
        Ok(ChildSetup {
            environment: inside,
            sandbox_spec: Some(sandbox_spec.context("cannot lay out its sandbox")?),
        })
    }

    /// For a `project` whose files were written after its `confinement` was laid out.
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
            is_of_the_system(path)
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

    /// For a folder in which a child has worked. The worker's own git there gets its owner's config
    /// as that is now.
    pub async fn renew_git_config(&self, environment: &Environment, parent: &Parent) -> Result<()> {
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

    /// Once no child of the room is left. From then on, a repository that appears is its owner's.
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

    /// All that any child of the org sees, before it is given a folder to work in.
    pub fn view<'a>(
        org: &Org,
        sandbox: &Sandbox,
        config: &Config,
        worker_paths: &'a WorkerPaths,
        environment: &'a Environment,
    ) -> Result<MountPlan<'a>> {
        let mut view = MountPlan::basic(worker_paths, environment)?;
        view.show_the_tools();
        for other in config.orgs.iter().filter(|other| other.name != org.name) {
            view.bar(&config.root.join(&other.name));
            view.bar(&other.layer);
        }
        for path in [&org.layer].into_iter().chain(&sandbox.read) {
            view.show(path);
            if path.exists()
                && let Err(error) = view.real_path(path)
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
            view.grant(path);
        }
        Ok(view)
    }

    /// Their real paths, the room's own first. One that is given and missing is left out.
    fn writable(&self, view: &MountPlan) -> Result<Vec<PathBuf>> {
        let own = view.real_path(self.folder)?;
        let mut folders = vec![self.config.repository_of(&own).unwrap_or(own)];
        for path in self.given.iter().chain(&self.sandbox.write) {
            if path.exists() {
                folders.push(view.real_path(path)?);
            }
        }
        Ok(folders)
    }

    async fn enclose(&self, environment: &Environment, parent: &Parent) -> Result<SandboxSpec> {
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

        // Only what exists can be hidden, and a job that a child filed there would run outside.
        let is_open = |path: &&PathBuf| {
            let real = path.ancestors().find_map(|above| above.canonicalize().ok());
            real.is_some_and(|real| folders.iter().any(|folder| real.starts_with(folder)))
        };
        if let Some(jobs) = self.config.jobs_dir.as_ref().filter(is_open) {
            create_folder(jobs)?;
        }

        let mut view = Self::view(
            self.org,
            self.sandbox,
            self.config,
            &worker_paths,
            environment,
        )?;
        create_folder(&self.home)?;
        view.put(HOME, Content::WritableFrom(self.home.clone()));
        for path in self.shown.iter().chain(&self.granted) {
            if path.canonicalize().is_ok_and(|real| !view.is_barred(&real)) {
                view.show_program(path);
            }
        }
        git_config::show_the_copy(&mut view, own, written);
        for path in [self.folder].into_iter().chain(
            self.given
                .iter()
                .chain(&self.sandbox.write)
                .map(PathBuf::as_path),
        ) {
            // Under the name by which it is given too, should that be a link.
            view.open(path).ok();
        }
        view.open(own)?;
        for path in self
            .given
            .iter()
            .chain(&self.granted)
            .filter(|path| path.exists())
        {
            view.grant(path);
        }
        checkouts.retain(|top| !view.is_barred(top));
        for top in &checkouts {
            let holding = trust::holding_of(written, top);
            let found = GitFolders::of(top, holding, written)?;
            // A child may have had its `.git` name another org's.
            if let Some(git) = found
                .filter(|git| holding == Holding::OwnersRepository || !view.is_barred(&git.common))
            {
                git.show(&mut view);
                // That of the root, or of a submodule, is none of the session's to commit in.
                let is_its_own = self
                    .config
                    .repository_of(top)
                    .is_some_and(|found| found == *top)
                    && (folders.contains(top) || top.join(".git").is_dir());
                git.open_for(if is_its_own { self.allow_git } else { &[] }, &mut view)?;
                git.hide_passwords(&mut view);
                if holding == Holding::OwnersRepository {
                    let included = git
                        .included_files(&Git::new(top, environment, parent))
                        .await?;
                    for file in included
                        .iter()
                        .filter(|file| folders.iter().any(|folder| file.starts_with(folder)))
                    {
                        view.put(file, Content::Reserved(git_folders::NO_CONFIG.to_owned()));
                    }
                }
            }
        }
        // If they were hidden in a checkout, git would take them for deleted.
        for path in [&self.config.path].into_iter().chain(&self.config.jobs_dir) {
            let top = path
                .canonicalize()
                .ok()
                .and_then(|real| self.config.repository_of(&real));
            if top.is_some_and(|top| checkouts.contains(&top)) {
                view.show(path);
            }
        }
        let Sandbox {
            hosts,
            watched_ports,
            ..
        } = self.sandbox;
        Ok(SandboxSpec {
            network: Some(Network::new(
                hosts.clone(),
                view.registries(self.folder),
                watched_ports,
            )),
            mounts: view.into_mounts(),
        })
    }
}
