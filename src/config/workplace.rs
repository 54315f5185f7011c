//! Resolves a task's workplace name to a checkout inside its org's folders.

use std::path::{Component, Path, PathBuf};

use super::Rules;
use super::{Config, Org};

impl Config {
    /// The folders that hold an org's checkouts, in the order in which they are searched.
    pub fn org_folders(&self, org: &Org) -> Vec<PathBuf> {
        let own = self.root.join(&org.name);
        if self.orgs.len() == 1 {
            vec![own, self.root.clone()]
        } else {
            vec![own]
        }
    }

    /// The top of the repository that `folder` is in. A repository that contains the whole root does not count.
    pub fn repository_of(&self, folder: &Path) -> Option<PathBuf> {
        let root = self.root.canonicalize().ok()?;
        // In a worktree or a submodule, `.git` is a file.
        let is_top = |top: &&Path| top.join(".git/HEAD").exists() || top.join(".git").is_file();
        folder
            .ancestors()
            .take_while(|top| !root.starts_with(top))
            .find(is_top)
            .map(Path::to_owned)
    }

    /// The rules for `folder`: those of the innermost configured workplace that contains it, or else the org's.
    pub fn rules<'a>(&self, org: &'a Org, folder: &Path) -> &'a Rules {
        let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        let named = org
            .workplaces
            .iter()
            .filter_map(|(name, rules)| Some((self.workplace(org, name).ok()?, rules)));
        let around = named.filter(|(workplace, _)| folder.starts_with(workplace));
        let nearest = around.max_by_key(|(workplace, _)| workplace.components().count());
        nearest.map_or(&org.rules, |(_, rules)| rules)
    }

    /// The name by which a task would name the checkout at `path`.
    pub fn workplace_name(&self, org: &Org, path: &Path) -> Option<String> {
        let path = path.canonicalize().ok()?;
        let below = |folder: &PathBuf| {
            Some(
                path.strip_prefix(folder.canonicalize().ok()?)
                    .ok()?
                    .to_str()?
                    .to_owned(),
            )
        };
        self.org_folders(org).iter().find_map(below)
    }

    /// The real path of the checkout called `repo` or `<org>/repo`, or why there is none.
    pub fn workplace(&self, org: &Org, name: &str) -> Result<PathBuf, String> {
        let written = Path::new(name.trim());
        if written
            .components()
            .any(|part| part == Component::ParentDir)
        {
            return Err(format!(
                "the workplace `{name}` has `..` in it, and so leaves the org's folders"
            ));
        }
        if !written
            .components()
            .any(|part| matches!(part, Component::Normal(_)))
        {
            return Err(format!(
                "the workplace `{name}` names no checkout; give its folder's name"
            ));
        }
        let folders = self.org_folders(org);
        let bare = written
            .strip_prefix(&org.name)
            .ok()
            .filter(|rest| !rest.as_os_str().is_empty());
        // A repo's owner on its git host may differ from the org's name.
        let repo = name
            .trim()
            .split_once('/')
            .filter(|(owner, _)| !org.is_local() && self.find_org(owner).is_none());
        let mut candidates: Vec<PathBuf> =
            [Some(written), bare, repo.map(|(_, repo)| Path::new(repo))]
                .into_iter()
                .flatten()
                .flat_map(|name| folders.iter().map(move |folder| folder.join(name)))
                .collect();
        candidates.dedup();

        let Some(real) = candidates
            .iter()
            .filter_map(|path| path.canonicalize().ok())
            .find(|path| path.is_dir())
        else {
            let tried: Vec<_> = candidates
                .iter()
                .map(|path| path.display().to_string())
                .collect();
            return Err(format!(
                "the workplace `{name}` does not exist; check it out at {}",
                tried.join(" or ")
            ));
        };
        let inside = |folder: &PathBuf| {
            folder
                .canonicalize()
                .is_ok_and(|folder| real != folder && real.starts_with(folder))
        };
        if !folders.iter().any(inside) {
            return Err(format!(
                "the workplace `{name}` leads to {}, outside the org's folders",
                real.display()
            ));
        }
        Ok(real)
    }
}
