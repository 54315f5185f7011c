//! A worktree in which a tree is checked or committed, while the checkout and the task's folder are
//! left alone. It holds nothing that the archive does not, so it can be removed at any time.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::git::LOCATING_VARIABLES;
use super::worktree::{Saving, Worktree};
use super::{Repository, fields, lossy};
use crate::config::state::StateDir;
use crate::model::change::{Author, Commit};
use crate::model::object_id::ObjectId;
use crate::model::text::some_of;
use crate::process::environment::Environment;
use crate::process::foreground::Foreground;
use crate::process::parent::Parent;

const COMMIT_HOOKS: [&str; 4] = [
    "pre-commit",
    "prepare-commit-msg",
    "commit-msg",
    "post-commit",
];
/// These keys may be set for one branch or one folder, and the scratch worktree has neither.
const PERSONAL_KEYS: &str = r"^(user|author|committer|commit|gpg)\.";

pub struct Scratch {
    pub worktree: Worktree,
    repository: Repository,
    /// The person's own, with their checkout's identity, signing and hooks.
    environment: Environment,
    /// Whether a commit runs any.
    pub has_hooks: bool,
}

/// A commit that is yet to be made.
pub struct Draft {
    pub tree: ObjectId,
    pub message: String,
    /// `None` for the person.
    pub author: Option<Author>,
}

/// The environment for a person's own git and `gh`.
pub fn personal_environment() -> Environment {
    let mut environment = Environment::inherited();
    for name in LOCATING_VARIABLES {
        environment.remove(name);
    }
    environment
}

impl Scratch {
    /// It has no files yet. Writing them is most of what an accept costs in a large repository.
    pub async fn create(
        checkout: &Repository,
        commit: &ObjectId,
        folder: &Path,
        state: &StateDir,
    ) -> Result<Self> {
        let name = uuid::Uuid::new_v4().simple().to_string();
        let worktree = Worktree::of(folder, checkout.top(), &name[..8]);
        worktree.add("--no-checkout", commit, &checkout.git).await?;
        let repository = Repository::open(checkout.git.at(&worktree.path), state).await?;

        let mut environment = personal_environment();
        let listing = checkout
            .git
            .call("config -z --get-regexp")
            .arg(PERSONAL_KEYS)
            .reply()
            .await?;
        for entry in fields(&listing.stdout).map(lossy) {
            // A key with no value means true.
            let (key, value) = entry.split_once('\n').unwrap_or((&entry, "true"));
            environment.add_git_config(key, value);
        }
        // A relative path, such as husky sets, would lead nowhere from here.
        let hooks = checkout
            .git
            .call("rev-parse --path-format=absolute --git-path hooks")
            .text()
            .await?;
        environment.add_git_config("core.hooksPath", &hooks);
        environment.add_git_config("maintenance.auto", "false");
        let has_hooks = COMMIT_HOOKS
            .iter()
            .any(|name| Path::new(&hooks).join(name).exists());
        Ok(Self {
            worktree,
            repository,
            environment,
            has_hooks,
        })
    }

    /// Also those that a kill has left in `folder`. None of them may be in use.
    pub async fn remove_all(
        folder: &Path,
        state: &StateDir,
        environment: &Environment,
        parent: &Parent,
    ) -> Result<()> {
        let saving = Saving {
            state,
            patches: folder,
            saved_tree: None,
            environment,
            parent,
        };
        for worktree in Worktree::all(folder) {
            worktree.retire(&saving).await?;
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        self.repository.top()
    }

    /// Puts HEAD at `parent`, with `tree` staged and, if so asked, in the files.
    pub async fn stage(&self, parent: &Commit, tree: &ObjectId, with_files: bool) -> Result<()> {
        self.repository.export(tree, &parent.tree).await?;
        let git = &self.repository.git;
        git.call(&format!("update-ref --no-deref HEAD {}", parent.id))
            .run()
            .await?;
        let update = if with_files { "-u" } else { "-i" };
        git.call(&format!(
            "read-tree --no-recurse-submodules --reset {update} {tree}"
        ))
        .run()
        .await?;
        if with_files {
            git.call("clean --quiet --force -d").run().await?;
        }
        Ok(())
    }

    /// Gives it what a task's worktree has besides its commit, once `stage` has written its files.
    pub async fn furnish(&self, checkout: &Repository) -> Result<Vec<String>> {
        self.worktree.furnish(checkout, &BTreeSet::new()).await
    }

    /// Writes `tree` as uncommitted changes, as a session leaves them, and furnishes it. Unlike
    /// `stage`, it adds no object to the checkout's repository.
    pub async fn lay_out(&self, tree: &ObjectId, checkout: &Repository) -> Result<()> {
        let git = &self.repository.private;
        let read_tree = "read-tree --no-recurse-submodules --reset";
        git.call(&format!("{read_tree} -u {tree}")).run().await?;
        self.furnish(checkout).await?;
        git.call(&format!("{read_tree} HEAD")).run().await.map(drop)
    }

    /// Commits the draft as the person, with their hooks and their signing.
    pub async fn commit(&self, parent: &Commit, draft: &Draft) -> Result<Commit> {
        self.stage(parent, &draft.tree, self.has_hooks).await?;
        let mut arguments: Vec<String> = ["commit", "--quiet", "--cleanup=whitespace", "--file=-"]
            .map(str::to_owned)
            .into();
        if let Some(Author { name, email, date }) = &draft.author {
            arguments.push(format!("--author={name} <{email}>"));
            arguments.push(format!("--date={date}"));
        }
        let git = Foreground {
            program: "git".into(),
            arguments,
            cwd: self.path(),
            environment: &self.environment,
        };
        let said = git.capture(&draft.message).await?;
        if !said.succeeded {
            bail!("`git commit` was refused:\n{}", said.text);
        }

        let commit = self.repository.commit("HEAD").await?;
        let commit = commit.context("`git commit` left no commit")?;
        let rewritten = self
            .repository
            .edits_between(&draft.tree, &commit.tree)
            .await?;
        ensure!(
            rewritten.is_empty(),
            "a hook changed {}, so the commit would not be what was reviewed",
            some_of(rewritten.keys().map(|path| lossy(path)))
        );
        Ok(commit)
    }
}
