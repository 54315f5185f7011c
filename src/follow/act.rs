//! What follows from a pull request's state: a change that ends, a round that starts, or a call for a person.

use anyhow::{Result, ensure};

use super::Follower;
use super::observe::{Observation, memo_of};
use crate::api::Fault;
use crate::change::decision_comment;
use crate::config::Turn;
use crate::kill_point;
use crate::model::change::{Change, Event, Landing, Part};
use crate::model::control::{self, Control, TaskAction};
use crate::model::pull_request::{Need, PullRequest};
use crate::model::run::Run;
use crate::model::task::Stage;
use crate::tracker::{NotReleased, comment_once};

impl Follower<'_> {
    /// Brings the change up to date with its pull requests, and makes its task Ready if one of them needs a session.
    pub async fn follow(&self, mut change: Change) -> Result<()> {
        if !change.is_tracker_behind() {
            let last_run = self.last_run(&change).await?;
            let pulls = self.read_all(&change, last_run.as_ref(), true).await?;
            // A person's accept would fail if the change were written under it. The next pass reads it again.
            let Some(_lock) = self.changes.config().state.try_turn(Turn::Decision)? else {
                return Ok(());
            };
            let stored = self.changes.store().change_by_id(change.id()).await?;
            if stored.is_none_or(|stored| stored.version() != change.version()) {
                return Ok(());
            }
            self.record(&mut change, pulls, last_run.as_ref()).await?;
            kill_point::pass();
            if change.is_proposed()
                && change
                    .own_pull_request()
                    .is_some_and(|pull| has_a_round_due(pull, last_run.as_ref()))
            {
                self.move_task(&change, |stage| stage == Stage::Review, Stage::Ready)
                    .await?;
            }
        }
        self.tell_tracker(&mut change).await
    }

    /// As `follow`, but it starts no round. The caller must hold the lock for decisions.
    pub async fn refresh(&self, change: &mut Change) -> Result<()> {
        let last_run = self.last_run(change).await?;
        let pulls = self.read_all(change, last_run.as_ref(), false).await?;
        self.record(change, pulls, last_run.as_ref()).await?;
        self.tell_tracker(change).await
    }

    async fn last_run(&self, change: &Change) -> Result<Option<Run>> {
        let store = self.changes.store();
        store.last_session(change.task(), change.claim_key()).await
    }

    async fn read_all(
        &self,
        change: &Change,
        last_run: Option<&Run>,
        starts_rounds: bool,
    ) -> Result<Vec<PullRequest>> {
        let mut pulls = Vec::new();
        for part in change.parts() {
            let Some(pull) = change.pull_request_in(&part.origin) else {
                continue;
            };
            let mut observation = Observation {
                follower: self,
                change,
                part,
                pull: pull.clone(),
            };
            let mut need = observation.read(false).await?;
            let acts =
                change.is_proposed() && pull.is_answered_here && !has_a_round_due(pull, last_run);
            if acts && starts_rounds && matches!(need, Need::Session(_)) && part.origin.is_own {
                need = observation.read(true).await?;
            }
            let mut pull = observation.pull;
            pull.needs_a_person = None;
            match need {
                _ if !acts || pull.has_ended => {}
                Need::Nothing => {}
                Need::Session(reason) if !part.origin.is_own => pull.needs_a_person = Some(reason),
                Need::Session(reason) if starts_rounds => {
                    self.count_round(change, &mut pull, last_run, &reason)
                        .await?
                }
                Need::Session(_) => {}
                Need::Person(reason) => pull.needs_a_person = Some(reason),
                Need::Accept(reason) => {
                    let accept =
                        control::as_command(Control::OnTask(TaskAction::Accept, change.task()));
                    pull.needs_a_person = Some(format!("{reason}; {accept} sees to that"));
                }
            }
            pulls.push(pull);
        }
        Ok(pulls)
    }

    /// A round is counted before its task is made Ready, so that no crash and no other worker can add one.
    async fn count_round(
        &self,
        change: &Change,
        pull: &mut PullRequest,
        last_run: Option<&Run>,
        reason: &str,
    ) -> Result<()> {
        let id = change.task();
        if self
            .changes
            .tracker()
            .task(id)
            .await?
            .is_none_or(|task| task.status != Stage::Review)
        {
            return Ok(());
        }
        // Making it Ready approves its text, which a stranger may have edited since a person did that.
        if last_run.is_some() {
            match self.changes.tracker().check_release(id).await {
                Err(error) if error.is::<NotReleased>() => {
                    pull.needs_a_person = Some(format!("{reason}, but {error}"));
                    return Ok(());
                }
                checked => checked?,
            }
        }
        tracing::info!("task {id} goes back for {}, as {reason}", pull.name());
        pull.rounds += 1;
        pull.round_after = Some(id_of(last_run).to_owned());
        Ok(())
    }

    async fn record(
        &self,
        change: &mut Change,
        mut pulls: Vec<PullRequest>,
        last_run: Option<&Run>,
    ) -> Result<()> {
        ensure!(
            !pulls.is_empty(),
            "its change has no work in the repository of its pull request"
        );
        self.remember_comments(change, &pulls, last_run).await?;
        let is_merged = |pull: &PullRequest| pull.has_ended && pull.merged_as.is_some();
        let is_closed = |pull: &PullRequest| pull.has_ended && pull.merged_as.is_none();
        let mut ending = Vec::new();
        let revision = change.revision_id();
        let landing_of = |part: &Part| {
            let pull = pulls
                .iter()
                .find(|pull| pull.origin.is_same_as(&part.origin) && is_merged(pull))?;
            let landing = Landing::by_merge(&pull.route.base.name, pull.merged_as.as_ref()?);
            Some(Event::Landing(part.origin.top.clone(), landing))
        };
        let landings: Option<Vec<Event>> = change.work().map(landing_of).collect();
        if let Some(landings) = landings.filter(|_| pulls.iter().all(is_merged)) {
            ending.extend(landings);
            ending.extend([Event::Accepted { revision }, Event::Ended]);
        } else if pulls.iter().all(is_closed) {
            if change.state().is_undecided() && change.has_an_open_pull_request() {
                ending.extend([Event::Rejected { revision }, Event::Ended]);
            }
        } else {
            // A change in several repositories ends only when all of its pull requests have ended alike.
            for pull in &mut pulls {
                if is_closed(pull) {
                    pull.needs_a_person = Some(
                        "it was closed, and the task's other pull requests were not".to_owned(),
                    );
                }
                pull.has_ended = false;
            }
        }
        let followed = pulls.into_iter().map(|pull| Event::Followed(pull.into()));
        self.changes.apply(change, followed.chain(ending)).await
    }

    /// Stores the comments that are new, for later tasks to recall.
    async fn remember_comments(
        &self,
        change: &Change,
        pulls: &[PullRequest],
        last_run: Option<&Run>,
    ) -> Result<()> {
        let known: Vec<_> = change
            .pull_requests()
            .iter()
            .flat_map(PullRequest::open_comments)
            .collect();
        let answered_here = pulls.iter().filter(|pull| pull.is_answered_here);
        let new = answered_here
            .flat_map(PullRequest::open_comments)
            .filter(|comment| !known.contains(comment));
        let words: Vec<String> = new
            .map(|comment| format!("{}: {}", comment.heading(), comment.text))
            .collect();
        match last_run {
            Some(run) if !words.is_empty() => {
                self.changes
                    .store()
                    .add_review_comments(run, &words.join("\n\n"))
                    .await
            }
            _ => Ok(()),
        }
    }

    /// Closes the task of a change whose pull requests have ended, unless that has been done.
    async fn tell_tracker(&self, change: &mut Change) -> Result<()> {
        if !change.is_tracker_behind() {
            return Ok(());
        }
        let id = change.task();
        let comment = if change.is_accepted() {
            decision_comment::accepted(change)
                + &decision_comment::unsent_work(change, control::as_command)
        } else {
            decision_comment::CLOSED.to_owned()
        };
        tracing::info!("task {id}: {comment}");
        match comment_once(self.changes.tracker(), id, &comment).await {
            // The task may be locked or deleted.
            Err(error) if Fault::is_lasting(&error) => {
                tracing::warn!("task {id} gets no comment: {error:#}")
            }
            posted => posted?,
        }
        kill_point::pass();
        self.move_task(change, |stage| stage != Stage::Done, Stage::Done)
            .await?;
        for pull in change.pull_requests() {
            self.changes.store().drop_memo(&memo_of(change, pull)).await;
        }
        self.changes.apply(change, [Event::TrackerTold]).await
    }

    /// Moves the change's task, if `may_leave` holds for its stage.
    pub(super) async fn move_task(
        &self,
        change: &Change,
        may_leave: fn(Stage) -> bool,
        to: Stage,
    ) -> Result<()> {
        let id = change.task();
        let Some(task) = self.changes.tracker().task(id).await? else {
            return Ok(());
        };
        let mut stage = task.status;
        if may_leave(stage) {
            let moved = self.changes.tracker().move_task(id, stage, to).await?;
            ensure!(moved, "task {id} has just left {stage}");
            stage = to;
            kill_point::pass();
        }
        self.changes
            .store()
            .note_stage(&self.changes.org.name, id, Some(stage))
            .await
    }
}

fn id_of(run: Option<&Run>) -> &str {
    run.map_or("", |run| &run.id)
}

/// Whether a round has been counted, and has had no run yet.
fn has_a_round_due(pull: &PullRequest, last_run: Option<&Run>) -> bool {
    pull.round_after.as_deref() == Some(id_of(last_run))
}
