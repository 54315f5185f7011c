//! The order of a pass: the open runs, the due jobs, then one task for each org.

use std::collections::VecDeque;

use crate::config::job::Job;
use crate::model::run::{Phase, Run};

/// One thing that has the worker to itself until it is over.
pub enum Turn {
    /// Wait until the processes of a run that was abandoned have ended.
    AwaitAbandoned(Box<Run>),
    Settle(Box<Run>),
    Job(Box<Job>),
    /// A job that a person has asked for, whatever its schedule says.
    AskedJob(Box<Job>),
    RetireWorktrees,
    /// The next task of the org that has this name.
    Task(String),
}

/// The turns that are left of a pass.
#[derive(Default)]
pub struct Agenda {
    turns: VecDeque<Turn>,
}

impl Agenda {
    /// Whatever may still have a process comes first, so that no session starts beside it.
    pub fn new(abandoned: Vec<Run>, mut open_runs: Vec<Run>) -> Self {
        open_runs.sort_by_key(|run| run.phase != Phase::Running);
        let abandoned = abandoned
            .into_iter()
            .map(|run| Turn::AwaitAbandoned(run.into()));
        let open_runs = open_runs.into_iter().map(|run| Turn::Settle(run.into()));
        Self {
            turns: abandoned.chain(open_runs).collect(),
        }
    }

    pub fn add_jobs(&mut self, due: Vec<Job>) {
        self.turns
            .extend(due.into_iter().map(|job| Turn::Job(job.into())));
    }

    pub fn add(&mut self, turn: Turn) {
        self.turns.push_back(turn);
    }

    pub fn take_next(&mut self) -> Option<Turn> {
        self.turns.pop_front()
    }

    pub fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    /// Keeps only the runs that have a process already, which are still seen to their end.
    pub fn start_nothing_more(&mut self) {
        self.turns
            .retain(|turn| matches!(turn, Turn::Settle(run) if run.phase == Phase::Running));
    }
}
