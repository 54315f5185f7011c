//! A cache of opened repositories, so that git is asked only once for each one's location.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;

use super::cache::GitCache;
use super::{Git, Repository};
use crate::config::Config;
use crate::config::state::StateDir;
use crate::model::ids::ObjectId;
use crate::process::environment::Environment;
use crate::process::parent::WaitContext;

pub struct Repositories {
    state: StateDir,
    environment: Environment,
    parent: WaitContext,
    by_top: RefCell<HashMap<PathBuf, Repository>>,
    /// Keyed by git folder, since the worktrees of a repository share their objects.
    caches: RefCell<HashMap<PathBuf, Rc<GitCache>>>,
}

impl Repositories {
    pub fn new(config: &Config, parent: WaitContext) -> Self {
        Self {
            state: config.state.clone(),
            environment: Environment::new(config),
            parent,
            by_top: RefCell::default(),
            caches: RefCell::default(),
        }
    }

    pub async fn open(&self, top: &Path) -> Result<Repository> {
        if let Some(known) = self.by_top.borrow().get(top) {
            return Ok(known.clone());
        }
        let git = Git::new(top, &self.environment, &self.parent);
        let mut repository = Repository::open(git, &self.state).await?;
        let mut caches = self.caches.borrow_mut();
        let git_folder = repository.common_folder.clone();
        repository.cache = caches.entry(git_folder).or_default().clone();
        self.by_top
            .borrow_mut()
            .insert(top.to_owned(), repository.clone());
        Ok(repository)
    }

    /// The archive that holds `tree`, with no checkout.
    pub async fn archive_of(&self, tree: &ObjectId) -> Result<Repository> {
        Repository::of_archive(&self.state, tree, &self.environment, &self.parent).await
    }

    /// Drops the cached repository at `top`. Call it when that repository is replaced.
    pub fn forget_at(&self, top: &Path) {
        self.by_top.borrow_mut().remove(top);
    }

    /// Drops all cached repositories. Call it when a session or the user may have moved or replaced one.
    pub fn forget(&self) {
        self.by_top.borrow_mut().clear();
    }
}
