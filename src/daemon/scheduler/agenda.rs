//! The order of a pass: the open runs, the due jobs, the pull requests, then one task for each org. A job that falls
//! due during a run goes before the next task.

use std::collections::{HashSet, VecDeque};

use crate::config::job::Job;
use crate::model::run::{Kind, Phase, Run};

/// One turn of a pass. Turns are taken one at a time.
pub enum AgendaItem {
    /// Wait until the processes of a run that was abandoned have ended.
    AwaitAbandoned(Box<Run>),
    Settle(Box<Run>),
    Job(Box<Job>),
    /// A job that a person has asked for, whatever its schedule says.
    AskedJob(Box<Job>),
    FollowPullRequests,
    RetireWorktrees,
    /// The next task of the org that has this name.
    Task(String),
    /// The org's next plan, and no other task.
    Plan(String),
}

/// The turns that are left of a pass.
#[derive(Default)]
pub struct Agenda {
    turns: VecDeque<AgendaItem>,
    /// The jobs that have had a turn since the last task ran. They get no second turn before the next
    /// task, or a job that is always due would starve the tasks.
    served_jobs: HashSet<String>,
    /// A run has ended since the due jobs were listed, so more may be due by now.
    are_jobs_stale: bool,
}

impl Agenda {
    /// Runs that may still have a process come first, so that no session starts while one is alive.
    pub fn new(abandoned: Vec<Run>, mut open_runs: Vec<Run>) -> Self {
        open_runs.sort_by_key(|run| run.phase != Phase::Running);
        let abandoned = abandoned
            .into_iter()
            .map(|run| AgendaItem::AwaitAbandoned(run.into()));
        let open_runs = open_runs
            .into_iter()
            .map(|run| AgendaItem::Settle(run.into()));
        Self {
            turns: abandoned.chain(open_runs).collect(),
            ..Self::default()
        }
    }

    /// Queues the due jobs after the open runs, and before everything else.
    pub fn add_jobs(&mut self, due: Vec<Job>) {
        self.are_jobs_stale = false;
        let is_of_an_open_run = |turn: &&AgendaItem| {
            matches!(turn, AgendaItem::Settle(_) | AgendaItem::AwaitAbandoned(_))
        };
        let mut place = self.turns.iter().take_while(is_of_an_open_run).count();
        for job in due {
            if self.served_jobs.insert(job.name.clone()) {
                self.turns.insert(place, AgendaItem::Job(job.into()));
                place += 1;
            }
        }
    }

    pub fn note_end_of(&mut self, run: &Run) {
        self.are_jobs_stale = true;
        if run.kind == Kind::Task {
            self.served_jobs.clear();
        }
    }

    /// Whether the due jobs are to be listed again before the next turn.
    pub fn needs_job_scan(&self) -> bool {
        self.are_jobs_stale && matches!(self.turns.front(), Some(AgendaItem::Task(_)))
    }

    pub fn add(&mut self, turn: AgendaItem) {
        self.turns.push_back(turn);
    }

    pub fn take_next(&mut self) -> Option<AgendaItem> {
        self.turns.pop_front()
    }

    pub fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    /// Drops every turn except the runs that already have a process. Those are still finished.
    pub fn start_nothing_more(&mut self) {
        self.turns
            .retain(|turn| matches!(turn, AgendaItem::Settle(run) if run.phase == Phase::Running));
    }
}
