//! What does a checkout have that a new worktree of it would lack?

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Diagnoses, Level, orgs};
use crate::config::Org;
use crate::git::Git;
use crate::model::terms::{Isolation, Terms};
use crate::model::text::some_of;
use crate::process::environment::Environment;
use crate::process::parent::WaitContext;
use crate::resources::Resources;

/// Lockfiles of package managers that install packages into the checkout.
const LOCKFILES: [&str; 8] = [
    "Pipfile.lock",
    "bun.lock",
    "composer.lock",
    "package-lock.json",
    "pnpm-lock.yaml",
    "poetry.lock",
    "uv.lock",
    "yarn.lock",
];
/// If an org has more checkouts than this, only those in use are examined.
const FEW_CHECKOUTS: usize = 10;

pub async fn examine(resources: &Resources, environment: &Environment, diagnoses: &mut Diagnoses) {
    for org in &resources.config.orgs {
        for workplace in workplaces(resources, org).await {
            let terms = &resources.config.rules(org, &workplace).terms;
            let Some(top) = resources
                .config
                .repository_of(&workplace)
                .filter(|_| terms.isolation == Isolation::Worktree)
            else {
                continue;
            };
            let git = Git::new(&top, environment, &WaitContext::default());
            let lacks = lacks(&git, &top, &workplace, terms, environment).await;
            for lack in lacks.unwrap_or_else(|error| vec![format!("{error:#}")]) {
                diagnoses.add(
                    Level::Warn,
                    "worktree",
                    format!("{}: {lack}", workplace.display()),
                );
            }
        }
    }
}

async fn workplaces(resources: &Resources, org: &Org) -> BTreeSet<PathBuf> {
    let mut folders = orgs::checkouts(&resources.config, org);
    folders.retain(|folder| folder.join(".git").exists());
    if folders.len() > FEW_CHECKOUTS {
        let here = std::env::current_dir().unwrap_or_default();
        folders.retain(|folder| here.starts_with(folder));
    }
    // Store errors are reported by a separate check.
    folders.extend(
        resources
            .store
            .workplaces(&org.name)
            .await
            .unwrap_or_default(),
    );
    folders.extend(
        org.workplaces
            .keys()
            .filter_map(|name| resources.config.workplace(org, name).ok()),
    );
    folders
        .iter()
        .filter_map(|folder| folder.canonicalize().ok())
        .collect()
}

/// Describes what a worktree would lack. Each message ends with its fix.
async fn lacks(
    git: &Git,
    top: &Path,
    workplace: &Path,
    terms: &Terms,
    environment: &Environment,
) -> Result<Vec<String>> {
    let mut lacks = Vec::new();
    if terms.setup.is_none()
        && let Some(lockfile) = LOCKFILES.iter().find(|name| workplace.join(name).exists())
    {
        lacks.push(format!("it has a {lockfile}, and a worktree would lack those packages; install them with `setup`"));
    }
    let left_behind = git.uncopied_env_files().await?;
    if !left_behind.is_empty() {
        lacks.push(format!(
            "a worktree would lack {}; if sessions need that, name it in .worktreeinclude",
            some_of(left_behind)
        ));
    }
    let attributes = fs::read_to_string(top.join(".gitattributes")).unwrap_or_default();
    if attributes.contains("filter=lfs") && environment.find(Path::new("git-lfs"), top).is_none() {
        lacks.push(
            "a worktree would lack the contents of its large files; install git-lfs".to_owned(),
        );
    }
    let subfolder = workplace.strip_prefix(top)?;
    let mut caches: Vec<PathBuf> = terms
        .caches
        .iter()
        .map(|name| subfolder.join(name))
        .collect();
    let ignored = git.ignored_among(&caches).await?;
    caches.retain(|folder| !ignored.contains(folder));
    if !caches.is_empty() {
        let names = some_of(caches.iter().map(|folder| folder.to_string_lossy()));
        lacks.push(format!(
            "git does not ignore {names}; add that to .gitignore, or take it out of `caches`"
        ));
    }
    if let Some(base) = &terms.base
        && !git.may_have_base(base).await?
    {
        lacks.push(format!("it has no `{base}`; correct `base`"));
    }
    Ok(lacks)
}
