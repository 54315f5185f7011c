//! Pushing tasks' branches, opening their pull requests, and posting answers to comments. No push is forced.

use anyhow::{Context, Result, bail, ensure};

use super::description::describe;
use super::plan::BranchPlan;
use super::{AcceptRequest, Candidate};
use crate::change::{decision_comment, files_with_new_keys};
use crate::follow::Follower;
use crate::forge::Forge;
use crate::git::Repository;
use crate::git::commit::personal_environment;
use crate::git::merge::Difference;
use crate::kill_point;
use crate::model::change::{Commit, Event, Landing, TRAILER_KEY};
use crate::model::control::{Control, TaskAction};
use crate::model::pull_request::{Below, PullRequest, Sent};
use crate::model::run::Outcome;
use crate::model::task::Stage;
use crate::model::text::{counted, some_of};
use crate::process::foreground::Foreground;
use crate::process::parent::WaitContext;
use crate::review::Tell;
use crate::review::decision::cleanup_instructions;
use crate::tracker::comment_once;

/// One branch to push.
struct Push {
    repository: Repository,
    branch: String,
    head: Commit,
    /// For a branch that has no pull request yet: how its first task landed on it.
    first_landing: Option<Landing>,
    /// The indices of its tasks among the candidates, each with that of its part.
    parts: Vec<(usize, usize)>,
}

/// Sends each branch that is for a pull request. Safe to retry. On failure, new branches not yet pushed are deleted.
pub async fn send_all(
    targets: &[BranchPlan],
    candidates: &mut [Candidate<'_>],
    request: &AcceptRequest,
    say: Tell<'_>,
    tell: Tell<'_>,
) -> Result<()> {
    let pushes = gather(targets, candidates, request).await?;
    let mut pushed = Vec::new();
    let sent = async {
        for push in pushes.iter().filter(|_| !request.allows_secrets) {
            push.refuse_keys(candidates).await?;
        }
        for push in &pushes {
            let mut sender = Sender {
                push,
                candidates,
                request,
                say,
                tell,
            };
            let remote_said = sender.push().await?;
            pushed.push(push);
            sender.follow_up(&remote_said).await?;
        }
        anyhow::Ok(())
    };
    let sent = sent.await;
    for target in targets
        .iter()
        .filter(|target| target.is_new && sent.is_err())
    {
        if !pushed
            .iter()
            .any(|push| push.is_of(&target.repository, &target.branch))
        {
            // If the delete fails, the next attempt finds the branch.
            target
                .repository
                .delete_branch(&target.branch, target.head())
                .await
                .ok();
        }
    }
    sent
}

/// The branches to push, in the candidates' order.
async fn gather(
    targets: &[BranchPlan],
    candidates: &[Candidate<'_>],
    request: &AcceptRequest,
) -> Result<Vec<Push>> {
    let mut pushes: Vec<Push> = Vec::new();
    for (candidate, Candidate { ticket, change, .. }) in candidates.iter().enumerate() {
        for (position, part) in change
            .parts()
            .iter()
            .enumerate()
            .filter(|_| request.pushes(change))
        {
            let landing = change
                .landing_of(part)
                .filter(|landing| !landing.is_remote());
            let is_for_it = |target: &&BranchPlan| {
                target.is_remote
                    && target
                        .entries
                        .iter()
                        .any(|entry| (entry.candidate, entry.part) == (candidate, position))
            };
            let (branch, head, first_landing) = match (targets.iter().find(is_for_it), landing) {
                (Some(target), _) => (&target.branch, target.head(), None),
                (None, Some(landing)) => {
                    ensure!(
                        landing.forked_from.is_some(),
                        "task {} has landed on {}, so it has no branch of its own",
                        change.task(),
                        landing.branch
                    );
                    (&landing.branch, &landing.commit, Some(landing.clone()))
                }
                (None, None) => continue,
            };
            let repository = ticket.changes.checkout_of(part).await?;
            let head = Commit {
                id: head.clone(),
                tree: repository.tree_of(Some(head)).await?,
            };
            match pushes
                .iter_mut()
                .find(|push| push.is_of(&repository, branch))
            {
                Some(push) => {
                    push.head = head;
                    push.parts.push((candidate, position));
                }
                None => pushes.push(Push {
                    repository,
                    branch: branch.clone(),
                    head,
                    first_landing,
                    parts: vec![(candidate, position)],
                }),
            }
        }
    }
    Ok(pushes)
}

impl Push {
    fn is_of(&self, repository: &Repository, branch: &str) -> bool {
        self.repository.is_same_as(repository) && self.branch == branch
    }

    /// Fails if the push would send a key that any task has added, such as one that was accepted earlier and is below.
    async fn refuse_keys(&self, candidates: &[Candidate<'_>]) -> Result<()> {
        let Self {
            repository, branch, ..
        } = self;
        for (commit, parent) in repository
            .unpushed_commits_with(&self.head.id, TRAILER_KEY)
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
                     read `git show {}`, and if that is no secret, add {}",
                    commit.short(),
                    candidates[0].control(Control::AllowSecrets)
                );
            }
        }
        Ok(())
    }

    /// Returns what git and the remote said.
    async fn carry_out(&self, remote: &str, tell: Tell<'_>) -> Result<String> {
        let branch = &self.branch;
        tell(&format!("Pushing {branch} to {remote}."));
        let name = format!("refs/heads/{branch}");
        let mut arguments = vec!["push".to_owned(), "--no-follow-tags".to_owned()];
        if self.first_landing.is_some() {
            // With nothing after the colon, this forces nothing: the push is refused if the remote has such a branch.
            arguments.push(format!("--force-with-lease={name}:"));
        }
        arguments.extend([
            "--".to_owned(),
            remote.to_owned(),
            format!("{}:{name}", self.head.id),
        ]);
        let git = Foreground {
            program: "git".into(),
            arguments,
            cwd: self.repository.top(),
            environment: &personal_environment(),
        };
        let said = git.capture("").await?;
        ensure!(
            said.succeeded,
            "{branch} could not be pushed to {remote}; fix that, and run this again:\n{}",
            said.text
        );
        kill_point::pass();
        Ok(said.text)
    }
}

/// Sends one branch.
struct Sender<'s, 'a> {
    push: &'s Push,
    candidates: &'s mut [Candidate<'a>],
    request: &'s AcceptRequest,
    say: Tell<'s>,
    tell: Tell<'s>,
}

impl<'a> Sender<'_, 'a> {
    /// The branch's last task.
    fn last(&self) -> &Candidate<'a> {
        let (candidate, _) = self.push.parts[self.push.parts.len() - 1];
        &self.candidates[candidate]
    }

    fn pull_request(&self) -> Result<PullRequest> {
        let (candidate, position) = self.push.parts[self.push.parts.len() - 1];
        let change = &self.candidates[candidate].change;
        let pull = change.pull_request_in(&change.parts()[position].origin);
        pull.cloned().context("the task has no pull request")
    }

    async fn forge(&self, pull: &PullRequest) -> Result<Box<dyn Forge>, String> {
        let follower = Follower::new(&self.last().ticket.changes, &WaitContext::default());
        follower.forge(&pull.origin, &pull.route).await
    }

    /// Pushes the branch, and records that with each of its changes. Returns what the remote said.
    async fn push(&mut self) -> Result<String> {
        let Push {
            repository, head, ..
        } = self.push;
        let new = match &self.push.first_landing {
            Some(landing) => Some(
                self.new_pull_request(landing)
                    .await
                    .context("nothing is pushed")?,
            ),
            None => None,
        };
        let route = match &new {
            Some(pull) => pull.route.clone(),
            None => self.retarget().await?.route,
        };
        let mut remote_said = String::new();
        if new.is_some() || repository.known_tip(&route.head).await?.as_ref() != Some(head) {
            remote_said = self.push.carry_out(&route.head.remote, self.tell).await?;
        }

        for (number, &(candidate, position)) in (1..).zip(&self.push.parts) {
            let Candidate {
                ticket,
                change,
                last_run,
            } = &mut self.candidates[candidate];
            let part = &change.parts()[position];
            let mut pull = match &new {
                Some(new) => PullRequest {
                    origin: part.origin.clone(),
                    is_answered_here: number == self.push.parts.len(),
                    ..new.clone()
                },
                None => change
                    .pull_request_in(&part.origin)
                    .context("the task has no pull request")?
                    .clone(),
            };
            pull.route = route.clone();
            let has_finished = last_run
                .as_ref()
                .is_some_and(|run| run.outcome == Some(Outcome::Succeeded));
            for exchange in pull
                .exchanges
                .iter()
                .filter(|exchange| exchange.answer.is_none())
            {
                if has_finished && !pull.settled.contains(&exchange.comment.id) {
                    let whose = exchange.comment.heading();
                    (self.tell)(&format!(
                        "warning: the session gave no answer to the comment of {whose}, and no further one will"
                    ));
                }
            }
            pull.note_push(Sent::all_of(part, head.clone()), has_finished);
            // A change that was accepted onto a branch of its own stays accepted.
            let sent = (!change.is_accepted()).then_some(Event::Sent);
            ticket
                .changes
                .apply(
                    change,
                    [Event::Followed(pull.into())].into_iter().chain(sent),
                )
                .await?;
        }
        Ok(remote_said)
    }

    async fn new_pull_request(&self, landing: &Landing) -> Result<PullRequest> {
        let Push {
            repository,
            branch,
            head,
            parts,
            ..
        } = self.push;
        let (first, position) = parts[0];
        let Candidate { ticket, change, .. } = &self.candidates[first];
        let (changes, part) = (&ticket.changes, &change.parts()[position]);
        let base = landing.forked_from.as_deref().unwrap_or_default();

        let below = changes.store().below_change(change).await?;
        let lower = changes
            .pull_requests_among(repository, &below)
            .find(|(_, pull)| pull.route.head.name == base);
        let route = match lower {
            Some((_, lower)) => lower.route.above(branch),
            None => {
                Follower::new(changes, &WaitContext::default())
                    .route(repository, &part.origin, branch, base)
                    .await?
            }
        };
        if lower.is_none()
            && let Some(known) = repository.known_tip(&route.base).await?
            && !repository
                .history_contains(&known.id, &landing.parent)
                .await?
        {
            (self.tell)(&format!(
                "warning: {base} has commits that {} lacks, and they go with {branch}",
                route.base
            ));
        }
        let tasks: Vec<&Candidate> = parts
            .iter()
            .map(|&(task, _)| &self.candidates[task])
            .collect();
        Ok(PullRequest {
            description: describe(&tasks, repository).await?,
            below: lower.map(|(lower, _)| Below {
                change: lower.id().clone(),
                commit: landing.parent.clone(),
            }),
            ..PullRequest::new(part.origin.clone(), route, Sent::all_of(part, head.clone()))
        })
    }

    /// Points the pull request at the trunk, if the one below it has been merged into that.
    async fn retarget(&self) -> Result<PullRequest> {
        let mut pull = self.pull_request()?;
        let changes = &self.last().ticket.changes;
        pull.route.base = changes
            .branches_of(&self.push.repository, &pull)
            .await?
            .target;
        let base = &pull.route.base.name;
        if let Some(status) = pull.open_status().filter(|status| status.base != *base) {
            let forge = self.forge(&pull).await.map_err(anyhow::Error::msg)?;
            let retargeted = forge.repo().retarget(status.number, base).await;
            retargeted.with_context(|| {
                format!(
                    "nothing is pushed, as {} cannot be pointed at {base}; run this again",
                    status.url
                )
            })?;
            kill_point::pass();
        }
        Ok(pull)
    }

    /// Opens the pull request unless it is open, posts the answers, and tells the tracker and the person.
    async fn follow_up(&mut self, remote_said: &str) -> Result<()> {
        let mut pull = self.pull_request()?;
        let forge = self.forge(&pull).await;
        match &forge {
            Ok(forge) if pull.open_status().is_none() => {
                let is_draft = self
                    .last()
                    .ticket
                    .changes
                    .rules_of(&pull.origin)
                    .pull_requests
                    .is_draft;
                let opened = forge.open(&pull.route, &pull.description, is_draft).await.with_context(|| {
                    format!("{} is pushed, but no pull request was opened; fix that, and run this again", pull.route.head)
                })?;
                kill_point::pass();
                for &(candidate, _) in &self.push.parts {
                    let Candidate { ticket, change, .. } = &mut self.candidates[candidate];
                    let mut own = change
                        .pull_request_in(&pull.origin)
                        .unwrap_or(&pull)
                        .clone();
                    own.update_from(&opened)?;
                    ticket
                        .changes
                        .apply(change, [Event::Followed(own.into())])
                        .await?;
                }
                pull = self.pull_request()?;
            }
            Err(reason) if self.push.first_landing.is_some() => {
                (self.tell)(&format!(
                    "No pull request is opened, as {reason}. The remote said:\n{remote_said}"
                ));
            }
            _ => {}
        }

        for &(candidate, _) in &self.push.parts {
            let Candidate { ticket, change, .. } = &self.candidates[candidate];
            let id = &ticket.task.id;
            (self.say)(&format!("Task {id} is proposed in {}", pull.name()));
            if self.push.first_landing.is_some() {
                for sentence in
                    cleanup_instructions(&[(ticket, change)], |part| part.is_in_place).await
                {
                    (self.say)(&sentence);
                }
            }
            let told = async {
                if ticket.task.status != Stage::Review && change.is_proposed() {
                    ticket.move_to(Stage::Review, None).await?;
                }
                comment_once(ticket.tracker, id, &decision_comment::proposed(&pull)).await
            };
            told.await.with_context(|| {
                format!("task {id} is sent, but its tracker may not show that; run this again")
            })?;
        }
        match forge {
            Ok(forge) => self.post_answers(&*forge, &pull).await,
            Err(_) => Ok(()),
        }
    }

    async fn post_answers(&self, forge: &(dyn Forge + 'static), pull: &PullRequest) -> Result<()> {
        let Some(status) = pull
            .open_status()
            .filter(|_| pull.answers().next().is_some())
        else {
            return Ok(());
        };
        let answers = forge
            .unposted(status.number, pull.answers().collect())
            .await?;
        if answers.is_empty() {
            return Ok(());
        }
        let ticket = &self.last().ticket;
        let count = counted(answers.len(), "answer");
        let is_wanted = match self.request.confirm {
            _ if self.request.posts_answers => true,
            Some(confirm) => {
                (self.tell)(&pull.worded_exchanges());
                confirm(&format!("Post {count} in your name"))?
            }
            None => false,
        };
        if !is_wanted {
            (self.say)(&format!(
                "No answer is posted. {} has them, and {} posts them.",
                ticket.control(TaskAction::ShowAnswers),
                ticket.control(TaskAction::PostAnswers)
            ));
            return Ok(());
        }
        for (comment, text) in answers {
            let posted = forge.answer(status.number, comment, text).await;
            posted.with_context(|| {
                format!(
                    "task {} is sent, but not all of its answers are posted; run this again",
                    ticket.task.id
                )
            })?;
            kill_point::pass();
        }
        (self.say)(&format!("Posted {count}."));
        Ok(())
    }
}
