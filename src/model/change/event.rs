//! The state machine of a change, as one pure function.
//!
//! ```text
//! open -> accepted
//!      -> proposed   which a merge accepts, a close rejects, and a new revision makes open again
//!      -> rejected   which can still be accepted, or rebased and so be open again
//!      -> closed     by `task done`; it can still be accepted, rejected or released
//!      -> discarded  when its task begins another change, as also a rejected or closed one is
//! ```

use std::path::PathBuf;

use jiff::Timestamp;

use super::{Change, Landing, PassedChecks, RefusedAccept, Revision, Rework, Sharing, State};
use crate::model::check::CheckResult;
use crate::model::ids::{ObjectId, TaskId};
use crate::model::pull_request::PullRequest;
use crate::model::terms::Check;

/// How many passing check runs are remembered for the newest revision.
const MAX_PASSES: usize = 4;
const MAX_REFUSED_ACCEPTS: usize = 5;

/// Something that happens to a change. A repository is identified by a part's `origin.top`, a revision by its id.
#[derive(Debug, Clone)]
pub enum Event {
    /// A person has made the task Ready again.
    Released(Option<Rework>),
    /// A run has started that continues this change.
    Resumed,
    Revised(Revision),
    /// A session has written the commit message.
    MessageWritten(String),
    /// A person has written the commit message. It stands for all of the work, so the sessions' own commits are squashed.
    Reworded(String),
    /// A session has written the text for a pull request.
    PullRequestWritten(String),
    /// A run has ended, with this final report.
    Reported(Option<String>),
    Passed {
        revision: String,
        tree: ObjectId,
        checks: Vec<Check>,
    },
    /// A person has run the checks. The checks that passed are recorded by a separate `Passed` event.
    Checked {
        revision: String,
        results: Vec<CheckResult>,
    },
    /// The git hooks have run on a trial commit.
    Hooked {
        revision: String,
        refusal: Option<String>,
    },
    /// An accept has been refused, for this reason.
    AcceptRefused(String),
    /// An accept is about to move a branch.
    Landing(PathBuf, Landing),
    /// The branch of a recorded landing never moved, or a person has undone the landing.
    NotLanded(PathBuf),
    /// Something has been learned about a pull request, or done to it.
    Followed(Box<PullRequest>),
    /// A person has accepted the work for its pull requests. It is proposed if those have all of it.
    Sent,
    /// Its pull requests have been merged or closed. An `Accepted` or a `Rejected` goes with this.
    Ended,
    /// The tracker shows how its pull requests ended.
    TrackerTold,
    Accepted {
        revision: String,
    },
    Rejected {
        revision: String,
    },
    /// The task is Done.
    Closed,
    /// The task has begun another change.
    Superseded,
    Shared(PathBuf, Sharing),
    Pruned,
}

/// An event that the change's state does not allow.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Impossible {
    #[error("the change of task {task} is {state}")]
    InState { task: TaskId, state: State },
    #[error("the change of task {task} is no longer kept (`keep_runs_days`)")]
    Pruned { task: TaskId },
    #[error("the newest revision of task {task} is {newest}, and not {named}")]
    NotNewest {
        task: TaskId,
        newest: String,
        named: String,
    },
    #[error("the change of task {task} has not landed")]
    NotLanded { task: TaskId },
    #[error("task {task} has landed on {branch} as {commit}; to undo that, use `git revert`")]
    HasLanded {
        task: TaskId,
        branch: String,
        commit: String,
    },
}

impl Change {
    /// The change after `event`. Nothing else alters a change.
    pub fn apply(&self, event: Event, now: Timestamp) -> Result<Self, Impossible> {
        let mut next = self.clone();
        match event {
            Event::Released(rework) => {
                if rework == Some(Rework::Rebase) {
                    self.require_work_in_progress()?;
                }
                next.rework = rework;
                next.is_tracker_behind = false;
                if matches!(self.state, State::Closed | State::Proposed) {
                    next.enter(State::Open, now);
                }
            }
            Event::Resumed => {
                self.require_work_in_progress()?;
                next.enter(State::Open, now);
                next.rework = None;
                next.landings.clear();
            }
            Event::Revised(revision) => {
                self.require_work_in_progress()?;
                next.revise(revision);
            }
            Event::MessageWritten(message) => {
                self.require_work_in_progress()?;
                next.set_message(message);
            }
            Event::Reworded(message) => {
                self.require_work_in_progress()?;
                next.set_message(message);
                next.is_squashed = true;
            }
            Event::PullRequestWritten(text) => next.pull_request_text = Some(text),
            Event::Reported(report) => next.report = report,
            Event::Passed {
                revision,
                tree,
                checks,
            } => {
                self.require_newest(&revision)?;
                next.passes.insert(0, PassedChecks { tree, checks });
                next.passes.truncate(MAX_PASSES);
            }
            Event::Checked { revision, results } => {
                self.require_newest(&revision)?;
                next.passes.clear();
                next.checks_by_hand = Some(results);
            }
            Event::Hooked { revision, refusal } => {
                self.require_newest(&revision)?;
                next.hook_refusal = refusal;
            }
            Event::AcceptRefused(reason) => {
                let refused = RefusedAccept { at: now, reason };
                next.refused_accepts.insert(0, refused);
                next.refused_accepts.truncate(MAX_REFUSED_ACCEPTS);
            }
            Event::Landing(repository, landing) => {
                self.require_work_in_progress()?;
                next.landings.insert(repository, landing);
            }
            Event::NotLanded(repository) => {
                next.landings.remove(&repository);
                if self.state == State::Accepted {
                    next.state = State::Closed;
                }
            }
            Event::Followed(pull) => next.set_pull_request(*pull),
            Event::Sent => {
                self.require_work_in_progress()?;
                let is_unsent = |top: &PathBuf| {
                    !self
                        .work()
                        .any(|part| part.origin.top == *top && self.has_sent(part))
                };
                next.landings.retain(|top, _| is_unsent(top));
                if self.has_an_open_pull_request() && self.work().all(|part| self.has_sent(part)) {
                    next.enter(State::Proposed, now);
                    next.rework = None;
                }
            }
            Event::Ended => next.is_tracker_behind = true,
            Event::TrackerTold => next.is_tracker_behind = false,
            Event::Accepted { revision } => {
                self.require_newest(&revision)?;
                self.require_landed()?;
                next.enter(State::Accepted, now);
                next.rework = None;
            }
            Event::Rejected { revision } => {
                self.require_newest(&revision)?;
                self.require_not_landed()?;
                next.enter(State::Rejected, now);
                next.rework = None;
            }
            // With no forge to ask, the person's word says that the branch has been merged.
            Event::Closed
                if self.is_proposed()
                    && self.pull_requests.iter().all(|pull| pull.status.is_none()) =>
            {
                for pull in &self.pull_requests {
                    next.landings
                        .insert(pull.origin.top.clone(), Landing::of_branch(pull));
                }
                next.enter(State::Accepted, now);
            }
            Event::Closed if matches!(self.state, State::Open | State::Proposed) => {
                next.enter(State::Closed, now);
                next.rework = None;
            }
            Event::Closed => {}
            Event::Superseded => {
                if self.state != State::Accepted {
                    next.enter(State::Discarded, now);
                }
                next.is_tracker_behind = false;
                next.rework = None;
            }
            Event::Shared(repository, sharing) => {
                next.sharing.insert(repository, sharing);
            }
            Event::Pruned if self.state.is_undecided() => return Err(self.state_error()),
            Event::Pruned => next.is_pruned = true,
        }
        Ok(next)
    }

    fn enter(&mut self, state: State, now: Timestamp) {
        if self.state != state {
            self.state = state;
            self.closed_at = (!matches!(state, State::Open | State::Proposed)).then_some(now);
        }
    }

    /// Adds a revision, and clears the state that applied only to the previous one.
    fn revise(&mut self, revision: Revision) {
        // A step that is repeated after a crash produces the same revision.
        if self.revisions.last() == Some(&revision) {
            return;
        }
        let mut same_parts = self.parts().to_vec();
        same_parts.retain(|part| revision.parts.contains(part));
        self.sharing
            .retain(|top, _| same_parts.iter().any(|part| part.origin.top == *top));
        self.passes.clear();
        self.checks_by_hand = None;
        self.hook_refusal = None;
        self.landings.clear();
        self.revisions.push(revision);
        // Work that goes on after its pull request was closed is not for that one any more.
        self.pull_requests.retain(|pull| !pull.has_ended);
        if self.state == State::Proposed {
            self.state = State::Open;
        }
    }

    fn state_error(&self) -> Impossible {
        Impossible::InState {
            task: self.task.clone(),
            state: self.state,
        }
    }

    /// Fails unless the change can still get a new revision and still land.
    pub fn require_work_in_progress(&self) -> Result<(), Impossible> {
        match self.state {
            State::Accepted | State::Discarded => Err(self.state_error()),
            State::Open | State::Proposed | State::Closed | State::Rejected => self.require_kept(),
        }
    }

    pub fn require_kept(&self) -> Result<(), Impossible> {
        if !self.is_pruned {
            return Ok(());
        }
        Err(Impossible::Pruned {
            task: self.task.clone(),
        })
    }

    pub fn require_newest(&self, revision: &str) -> Result<(), Impossible> {
        if revision == self.revision_id() {
            return Ok(());
        }
        Err(Impossible::NotNewest {
            task: self.task.clone(),
            newest: self.revision_id(),
            named: revision.to_owned(),
        })
    }

    fn require_landed(&self) -> Result<(), Impossible> {
        if self.state == State::Discarded {
            return Err(self.state_error());
        }
        if self.work().all(|part| self.landing_of(part).is_some()) {
            return Ok(());
        }
        Err(Impossible::NotLanded {
            task: self.task.clone(),
        })
    }

    pub fn require_not_landed(&self) -> Result<(), Impossible> {
        if self.state == State::Discarded {
            return Err(self.state_error());
        }
        let Some(landing) = self.landings.values().next() else {
            return Ok(());
        };
        Err(Impossible::HasLanded {
            task: self.task.clone(),
            branch: landing.branch.clone(),
            commit: landing.commit.short().to_owned(),
        })
    }
}
