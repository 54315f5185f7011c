//! A run's live process: waiting for it, and judging it once it has ended.

use anyhow::Result;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use super::control::Wish;
use super::{Worker, progress};
use crate::contract::verdict;
use crate::model::cost::Cost;
use crate::model::lifecycle::{self, Child, Policy};
use crate::model::run::{Kind, Run};
use crate::model::setback::Setback;
use crate::model::task::Stage;
use crate::process::environment::Environment;
use crate::process::folder::{ChildFolder, State};
use crate::session::install::claude_folder;
use crate::session::recap::Recap;
use crate::session::transcript::Transcript;

impl Worker {
    pub(super) fn attempt(&self, run: &Run) -> ChildFolder {
        self.folder(run).attempt(run.attempts.count)
    }

    pub(super) async fn probe(&self, run: &Run, policy: Policy) -> Result<Child> {
        let (folder, attempt) = (self.folder(run), self.attempt(run));
        let exit = match attempt.state(&run.id).await? {
            State::Unstarted => return Ok(Child::Unstarted),
            State::Alive => return Ok(Child::Alive),
            State::Ended(exit) if run.is_command() => {
                return Ok(Child::Ended(verdict::of_command("the command", &exit).into()));
            }
            State::Ended(exit) => exit,
        };
        let recap = Recap::of(&attempt);
        let mut verdict = verdict::of_session(&exit, &recap, folder.account().as_ref());
        // A first attempt resumes nothing, so starting it afresh would only repeat it.
        verdict.setback.take_if(|setback| *setback == Setback::NoConversation && run.attempts.interruption.is_none());

        let earlier = (1..run.attempts.count).map(|number| Recap::of(&folder.attempt(number)).cost);
        verdict.cost = Cost::of_session(&earlier.chain([recap.cost]).collect::<Vec<_>>(), || {
            let transcript =
                claude_folder(&Environment::new(&self.config)).and_then(|folder| Transcript::find(&folder, &run.id));
            transcript.map(Transcript::usage).unwrap_or_default()
        });
        self.learn_from(&verdict, &recap, lifecycle::progress(run, &verdict, policy)).await?;
        Ok(Child::Ended(verdict.into()))
    }

    pub(super) async fn await_child(&self, run: &Run) -> Result<()> {
        let attempt = self.attempt(run);
        let cancel_on_request = async {
            tokio::select! {
                () = self.control.wished(Wish::Interrupt) => {}
                () = self.taken_away(run) => {}
            }
            attempt.cancel();
            std::future::pending().await
        };
        let parent = self.watchdog.parent();
        tokio::select! {
            ended = attempt.wait(&run.id, &parent) => ended,
            () = cancel_on_request => Ok(()),
            () = progress::show(run, &attempt), if self.attended => Ok(()),
        }
    }

    /// For a signal that was added from another worker. `signal add` passes its own on at once.
    async fn pass_on_signals(&self, run: &Run) -> Result<()> {
        let signals = self.store.signals(&run.org).await?;
        signals
            .iter()
            .filter(|signal| signal.created_at > self.store.stamp(run.started_at) && !run.is_command())
            .try_for_each(|signal| self.folder(run).pass_on(signal))
    }

    /// Returns once a person has cancelled the run or moved its task. A session may itself move it to Review.
    async fn taken_away(&self, run: &Run) {
        let mut polls = interval_at(Instant::now() + self.config.poll, self.config.poll);
        polls.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while !self.folder(run).is_cancelled() {
            let is_poll = tokio::select! {
                _ = polls.tick() => true,
                () = self.store.news() => false,
            };
            if self.store.cancellations().await.is_ok_and(|ids| ids.contains(&run.id)) {
                self.folder(run).cancel().ok();
                return;
            } else if !is_poll {
                continue;
            }
            self.pass_on_signals(run).await.ok();
            if let (Kind::Task, Ok(tracker)) = (run.kind, self.tracker_of(run))
                && let Ok(task) = tracker.task(&run.subject).await
                && !task.is_some_and(|task| matches!(task.status, Stage::InProgress | Stage::Review))
            {
                return;
            }
        }
    }
}
