//! Pushing the branches that were made for tasks, and opening a pull request for each with the
//! person's own `gh`.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::Candidate;
use super::description::Description;
use super::plan::BranchPlan;
use crate::change::files_with_new_keys;
use crate::git::Repository;
use crate::git::commit::personal_environment;
use crate::git::merge::Difference;
use crate::kill_point;
use crate::model::change::TRAILER_KEY;
use crate::model::text::some_of;
use crate::process::foreground::{Foreground, Said};
use crate::review::Tell;

struct PullRequest {
    repository: Repository,
    branch: String,
    base: String,
    /// The indices of the pull request's tasks among the candidates.
    tasks: Vec<usize>,
}

/// Pushes each branch and opens its pull request. Safe to retry. On failure, new branches not yet pushed are deleted.
pub async fn open_all(
    lines: &[BranchPlan],
    candidates: &mut [Candidate<'_>],
    allows_secrets: bool,
    tell: Tell<'_>,
) -> Result<()> {
    let mut pushed = Vec::new();
    let opened = async {
        let mut answers = Vec::new();
        let requests = gather(candidates).await?;
        if !allows_secrets {
            for request in &requests {
                request.refuse_keys().await?;
            }
        }
        for request in requests {
            let remote_said = request.push(tell).await?;
            pushed.push((request.repository.clone(), request.branch.clone()));
            kill_point::pass();
            let address = request.open(candidates, &remote_said, tell).await?;
            answers.push((request.tasks, address));
        }
        anyhow::Ok(answers)
    };
    let answers = match opened.await {
        Ok(answers) => answers,
        Err(error) => {
            for line in lines.iter().filter(|line| line.is_new) {
                let is_it = |(repository, branch): &(Repository, String)| {
                    line.repository.is_same_as(repository) && line.branch == *branch
                };
                if !pushed.iter().any(is_it) {
                    // If the delete fails, the next attempt finds the branch.
                    line.repository
                        .delete_branch(&line.branch, line.head())
                        .await
                        .ok();
                }
            }
            return Err(error);
        }
    };
    for (tasks, address) in answers {
        for task in tasks {
            candidates[task].pull_requests.extend(address.clone());
        }
    }
    Ok(())
}

/// Builds one pull request for each branch that was created for the candidates, in the candidates' order.
async fn gather(candidates: &[Candidate<'_>]) -> Result<Vec<PullRequest>> {
    let mut requests: Vec<PullRequest> = Vec::new();
    for (position, Candidate { ticket, change, .. }) in candidates.iter().enumerate() {
        for part in change.work() {
            let Some(landing) = change.landing_of(part) else {
                continue;
            };
            let base = landing.forked_from.clone().with_context(|| {
                format!(
                    "task {} has landed on {}, so it has no branch of its own",
                    change.task(),
                    landing.branch
                )
            })?;
            let repository = ticket.changes.open(&ticket.changes.top_of(part)?).await?;
            let is_it = |known: &&mut PullRequest| {
                known.repository.is_same_as(&repository) && known.branch == landing.branch
            };
            match requests.iter_mut().find(is_it) {
                Some(known) => known.tasks.push(position),
                None => requests.push(PullRequest {
                    repository,
                    branch: landing.branch.clone(),
                    base,
                    tasks: vec![position],
                }),
            }
        }
    }
    Ok(requests)
}

impl PullRequest {
    /// Fails if the push would send a key that any task has added, such as one that was accepted earlier and is below.
    async fn refuse_keys(&self) -> Result<()> {
        let Self {
            repository, branch, ..
        } = self;
        for (commit, parent) in repository
            .unpushed_commits_with(branch, TRAILER_KEY)
            .await?
        {
            let work = Difference {
                from: &repository.tree_of(Some(&parent)).await?,
                to: &repository.tree_of(Some(&commit)).await?,
            };
            let files = some_of(files_with_new_keys(repository, work).await?);
            if !files.is_empty() {
                bail!(
                    "nothing is pushed, as {branch} has a commit that adds what looks like a secret key to {files}; \
                     read `git show {}`, and if that is no secret, add --with-secrets",
                    commit.short()
                );
            }
        }
        Ok(())
    }

    /// Pushes the branch, and returns the output of git and the remote.
    async fn push(&self, tell: Tell<'_>) -> Result<String> {
        let Self {
            repository,
            branch,
            base,
            ..
        } = self;
        let remote = repository.push_remote(base).await?;
        let remote = remote.with_context(|| {
            format!(
                "{} has no remote to push {branch} to; add one, or use --branch",
                repository.top().display()
            )
        })?;
        let local = repository.commit(&format!("refs/heads/{base}")).await?;
        let known = repository
            .commit(&format!("refs/remotes/{remote}/{base}"))
            .await?;
        if let Some((local, known)) = local.zip(known)
            && !repository.history_contains(&known.id, &local.id).await?
        {
            tell(&format!(
                "warning: {base} has commits that {remote} lacks, and they go with {branch}"
            ));
        }

        tell(&format!("Pushing {branch} to {remote}."));
        let name = format!("refs/heads/{branch}");
        // With an empty expected value after the colon, the push never overwrites an existing remote branch.
        let only_if_new = format!("--force-with-lease={name}:");
        let arguments = [
            "push",
            "--no-follow-tags",
            &only_if_new,
            "--",
            &remote,
            &format!("{name}:{name}"),
        ];
        let said = self.run("git", &arguments, "").await?;
        if !said.succeeded {
            bail!(
                "{branch} could not be pushed to {remote}; fix that, and run this again:\n{}",
                said.text
            );
        }
        Ok(said.text)
    }

    /// Opens the pull request and returns its URL. `None` if `gh` is not installed or prints no URL.
    async fn open(
        &self,
        candidates: &[Candidate<'_>],
        remote_said: &str,
        tell: Tell<'_>,
    ) -> Result<Option<String>> {
        if personal_environment()
            .find(Path::new("gh"), Path::new("/"))
            .is_none()
        {
            tell(&format!(
                "There is no `gh` to open a pull request with. The remote said:\n{remote_said}"
            ));
            return Ok(None);
        }
        let tasks: Vec<&Candidate> = self.tasks.iter().map(|&task| &candidates[task]).collect();
        let Description { title, body } = Description::of(&tasks, &self.repository).await?;
        let arguments = [
            "pr",
            "create",
            &format!("--head={}", self.branch),
            &format!("--base={}", self.base),
            &format!("--title={title}"),
            "--body-file=-",
        ];
        let said = self.run("gh", &arguments, &body).await?;
        if !said.succeeded && !said.text.contains("already exists") {
            bail!(
                "{} is pushed, but `gh` opened no pull request; fix that and run this again, or \
                 accept it with no --pr to close the task:\n{}\n{remote_said}",
                self.branch,
                said.text
            );
        }
        let address = said
            .text
            .split_whitespace()
            .rfind(|word| word.contains("/pull/"));
        Ok(address.map(str::to_owned))
    }

    async fn run(&self, program: &str, arguments: &[&str], input: &str) -> Result<Said> {
        let child = Foreground {
            program: program.into(),
            arguments: arguments
                .iter()
                .map(|&argument| argument.to_owned())
                .collect(),
            cwd: self.repository.top(),
            environment: &personal_environment(),
        };
        child.capture(input).await
    }
}
