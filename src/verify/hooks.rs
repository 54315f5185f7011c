//! Trial commits in the check worktree, which run the person's git hooks.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::evidence::CheckOutcome;
use super::{CheckRunner, Trees};
use crate::change::{CommitSeries, CommitWriter};
use crate::files::{create_folder, entries, write_plain};
use crate::git::Repository;
use crate::git::check_worktree::Head;
use crate::git::commit::CommitDraft;
use crate::git::sandbox::SandboxRequest;
use crate::kill_point;
use crate::model::change::{Commit, Part};
use crate::model::ids::ObjectId;
use crate::model::terms::SETUP_LIMIT;
use crate::model::text::one_line;
use crate::process::child::Spec;

/// Some formatters refuse the commit whose files they have fixed, and one formatter's edits may trigger another.
const MAX_TRIES: usize = 3;
/// A person's variables that say who commits, or that switch hooks off.
const FOR_HOOKS: [&str; 8] = [
    "EMAIL",
    "GIT_AUTHOR_EMAIL",
    "GIT_AUTHOR_NAME",
    "GIT_COMMITTER_EMAIL",
    "GIT_COMMITTER_NAME",
    "HUSKY",
    "LEFTHOOK",
    "SKIP",
];

/// What the hooks made of one commit or several, or else how they refused.
pub type Hooked<T> = Result<T, CheckOutcome>;

/// What a trial commit of a revision has shown.
pub enum HookVerdict {
    Passed,
    /// The hooks take the commit, once they have turned its files into this tree.
    Formatted(ObjectId),
    Refused(CheckOutcome),
}

impl HookVerdict {
    /// Why the revision would not land as it is, in one line.
    pub fn refusal(&self) -> Option<String> {
        match self {
            Self::Passed => None,
            Self::Formatted(_) => Some("the git hooks change its files".to_owned()),
            Self::Refused(outcome) if outcome.has_failed() => Some(format!(
                "the git hooks refused the commit: {}",
                one_line(&outcome.detail, 600)
            )),
            Self::Refused(outcome) => {
                Some(format!("the git hooks could not run: {}", outcome.detail))
            }
        }
    }
}

impl CheckRunner<'_> {
    /// Tries the commits that would land `part` on its own base commit.
    pub async fn try_revision(
        &mut self,
        checkout: &Repository,
        writer: &CommitWriter<'_>,
        part: &Part,
        trees: &Trees,
        hooks: &Path,
    ) -> Result<HookVerdict> {
        let series = writer
            .series(
                checkout,
                part,
                &part.commits,
                &trees.start.tree,
                &trees.result,
            )
            .await?;
        let last = self
            .try_commits(checkout, &series, &trees.start, hooks)
            .await?;
        Ok(match last.map(|mut drafts| drafts.pop()) {
            Err(outcome) => HookVerdict::Refused(outcome),
            Ok(Some(last)) if last.tree != trees.result => HookVerdict::Formatted(last.tree),
            Ok(_) => HookVerdict::Passed,
        })
    }

    /// Tries the commits on top of `parent`, with the hooks in the folder `hooks`. A session's own commits stay apart
    /// only if the hooks take each as it is. So only a single commit can come back with another tree.
    pub async fn try_commits(
        &mut self,
        checkout: &Repository,
        series: &CommitSeries,
        parent: &Commit,
        hooks: &Path,
    ) -> Result<Hooked<Vec<CommitDraft>>> {
        if let Some(failure) = self.set_up_for_hooks(&series.squashed.tree, parent).await? {
            return Ok(Err(failure));
        }
        let mut passed = Vec::new();
        let mut head = parent.clone();
        for draft in &series.separate {
            match self.try_commit(draft, &head, hooks).await? {
                Ok(made) if made.tree == draft.tree => passed.push(made),
                _ => break,
            }
            head = checkout
                .detached_commit(&draft.tree, &head, &draft.message)
                .await?;
        }
        if !passed.is_empty() && passed.len() == series.separate.len() {
            return Ok(Ok(passed));
        }
        let squashed = self.try_commit(&series.squashed, parent, hooks).await?;
        Ok(squashed.map(|draft| vec![draft]))
    }

    /// Runs `setup` on `tree`, unless it just has, since hooks may need what it installs. Returns its failure, if any.
    pub async fn set_up_for_hooks(
        &mut self,
        tree: &ObjectId,
        parent: &Commit,
    ) -> Result<Option<CheckOutcome>> {
        if self.tree.as_ref() == Some(tree) {
            return Ok(None);
        }
        self.set_up(tree, parent, &self.context.logs.hooks()).await
    }

    /// Commits as a person would: if the hooks refuse but have changed files, those are added and committed again.
    /// Returns the commit with the files and the message that the hooks left.
    pub async fn try_commit(
        &mut self,
        draft: &CommitDraft,
        parent: &Commit,
        hooks: &Path,
    ) -> Result<Hooked<CommitDraft>> {
        let mut draft = draft.clone();
        let mut tries = 0;
        loop {
            let outcome = self.run_git_commit(&draft, parent, hooks).await?;
            kill_point::pass();
            tries += 1;
            if outcome.has_passed() {
                return self.worktree()?.read_head(draft).await.map(Ok);
            }
            if !outcome.has_failed() || tries == MAX_TRIES {
                return Ok(Err(outcome));
            }
            let files = self.worktree()?.read_files(&draft.tree).await?;
            if files == draft.tree {
                return Ok(Err(outcome));
            }
            draft.tree = files;
        }
    }

    async fn run_git_commit(
        &mut self,
        draft: &CommitDraft,
        parent: &Commit,
        hooks: &Path,
    ) -> Result<CheckOutcome> {
        let worktree = self.worktree()?;
        worktree
            .renew(&draft.tree, parent, Head::Staged { hooks })
            .await?;
        let mut environment = self.context.environment.clone();
        // A sandbox lets in the variables that are set, and not those that are only inherited.
        for name in FOR_HOOKS {
            if let Some(value) = self.context.environment.get(name) {
                environment.set(name, value);
            }
        }
        draft.set_author(&mut environment);
        let mut sandbox_request = SandboxRequest {
            folder: worktree.top(),
            ..self.sandbox_request()
        };
        sandbox_request.granted = files_of_hooks(hooks);
        let child_setup = sandbox_request
            .confine(&environment, &self.context.parent)
            .await?;
        worktree.stage(&draft.tree).await?;

        let message = self.context.logs.path().join("commit-message");
        create_folder(self.context.logs.path())?;
        write_plain(&message, &draft.message)?;
        let words = "git commit --quiet --allow-empty --cleanup=whitespace --file=-";
        let spec = Spec {
            stdin: Some(message),
            ..Spec::new(
                words.split(' ').map(str::to_owned).collect(),
                worktree.top(),
                SETUP_LIMIT,
            )
        };
        self.child_setup = Some(child_setup);
        (self.context.announce)("the git hooks");
        self.run("`git commit`", spec, &self.context.logs.hooks())
            .await
    }
}

/// The paths that the git hooks need. A hook may be a symlink, and husky's hooks in `.husky/_` run
/// the scripts in the parent folder.
fn files_of_hooks(hooks: &Path) -> Vec<PathBuf> {
    let mut paths = vec![hooks.to_owned()];
    paths.extend(
        hooks
            .parent()
            .filter(|_| hooks.ends_with("_"))
            .map(Path::to_owned),
    );
    paths.extend(entries(hooks).filter(|path| path.is_symlink()));
    paths
}
