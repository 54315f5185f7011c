//! The scheduler: it spawns each turn of a pass as a tokio task, and handles the result.
//!
//! It waits only for the store, so its caller stays responsive while a run is live. Turns are taken
//! one at a time, so there is one session at a time. Only commands marked `alongside` run without
//! taking a turn.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use tokio::task::JoinSet;

use super::agenda::{Agenda, AgendaItem};
use super::checkouts::Checkouts;
use super::live::{LiveRuns, await_abandoned};
use super::pass::{ClaimResult, PassContext, SchedulerPass, has_done_work};
use super::problems::{Problems, announce_holds};
use super::stuck::StuckRuns;
use super::{jobs, prune, pull_requests, reserve};
use crate::config::job::{Job, Jobs};
use crate::model::clock::time_until;
use crate::model::run::{Kind, Phase, Run};
use crate::model::schedule::Due;
use crate::process::parent::{Deadlines, WaitContext};
use crate::resources::Resources;
use crate::run::{Driven, RunOrigin, Runner, Shutdown, Stopping};
use crate::store::notices::NoticeKind;
use crate::store::{Superseded, Unreachable};

/// The `Problems` topic for the errors of a pass.
const FAILURES: &str = "failures";

pub struct Scheduler {
    resources: Rc<Resources>,
    shutdown: Shutdown,
    deadlines: Deadlines,
    agenda: Agenda,
    /// The tokio task of the current turn, if any.
    turn: JoinSet<RunEnd>,
    /// The claims and runs of `alongside` jobs, which take no turn.
    alongside: JoinSet<RunEnd>,
    /// The names of the `alongside` jobs that are being claimed.
    alongside_claims: HashSet<String>,
    /// When the next `alongside` job is due.
    next_alongside: Option<Timestamp>,
    /// Whether this pass starts everything that is due, rather than a single job.
    is_full_pass: bool,
    /// When the pull requests were last given a turn.
    followed_at: Option<Instant>,
    checkouts: Checkouts,
    live: LiveRuns,
    stuck: StuckRuns,
    problems: Problems,
    pass: SchedulerPass,
}

/// The result of a tokio task that the scheduler spawned.
pub enum RunEnd {
    TaskClaim {
        org: String,
        claim: Result<ClaimResult>,
    },
    JobClaim {
        job: String,
        claim: Result<ClaimResult>,
    },
    Run(Box<Driven>),
    /// Any other work. After an error, the pass starts nothing more.
    Chore(Result<()>),
}

/// What a [`RunEnd`] means for the scheduler's caller.
#[derive(PartialEq)]
pub enum Ended {
    NoRun,
    Run,
    /// A job that runs alongside has done its work, and may be due again already.
    RunAlongside,
}

impl Scheduler {
    pub fn new(resources: &Rc<Resources>, shutdown: &Shutdown, deadlines: &Deadlines) -> Self {
        Self {
            resources: resources.clone(),
            shutdown: shutdown.clone(),
            deadlines: deadlines.clone(),
            agenda: Agenda::default(),
            turn: JoinSet::new(),
            alongside: JoinSet::new(),
            alongside_claims: HashSet::new(),
            next_alongside: None,
            is_full_pass: false,
            followed_at: None,
            checkouts: Checkouts::default(),
            live: LiveRuns::default(),
            stuck: StuckRuns::default(),
            problems: Problems::default(),
            pass: SchedulerPass::default(),
        }
    }

    pub fn reload(&mut self, resources: &Rc<Resources>) {
        self.resources = resources.clone();
    }

    /// An error means that the store is unusable. A store that is only unreachable, as just after a boot,
    /// is no error: the daemon starts and waits for it.
    pub async fn count_jobs(&self) -> Result<usize> {
        match jobs::load(&self.resources, &self.problems).await {
            Ok((jobs, _)) => Ok(jobs.jobs.len()),
            Err(error) if error.is::<Unreachable>() => {
                Ok(Jobs::load(&self.resources.config).jobs.len())
            }
            Err(error) => Err(error),
        }
    }

    pub async fn begin_pass(&mut self) {
        self.is_full_pass = true;
        match self.full_agenda().await {
            Ok(agenda) => self.agenda = agenda,
            Err(error) => self.note_store_failure(&error),
        }
    }

    /// A pass that settles the open runs, and then runs this job alone.
    pub async fn begin_pass_for_job(&mut self, name: &str) -> Result<()> {
        let (jobs, _) = jobs::load(&self.resources, &self.problems).await?;
        let job = jobs.find(name)?.clone();
        self.agenda = self.agenda_of_open_runs().await?;
        self.agenda.add(AgendaItem::AskedJob(job.into()));
        Ok(())
    }

    /// A pass that settles the open runs, and then runs one plan of the org.
    pub async fn begin_pass_for_plan(&mut self, org: &str) -> Result<()> {
        self.agenda = self.agenda_of_open_runs().await?;
        self.agenda.add(AgendaItem::Plan(org.to_owned()));
        Ok(())
    }

    /// Call this only between passes.
    pub fn begin_pruning(&mut self) {
        let pass_context = self.pass_context();
        self.spawn(async move {
            prune::everything(&pass_context).await;
            RunEnd::Chore(Ok(()))
        });
    }

    async fn agenda_of_open_runs(&mut self) -> Result<Agenda> {
        let abandoned = self.live.follow_cancellations(&self.resources).await?;
        let mut in_turn = Vec::new();
        for run in self.resources.store.open_runs().await? {
            if !run.plan.alongside {
                in_turn.push(run);
                continue;
            }
            // A claim stores its run just before the scheduler gets the result and starts the runner.
            let is_being_claimed = self.alongside_claims.contains(&run.subject);
            if !is_being_claimed && !self.live.runs().any(|live| live.id == run.id) {
                self.settle(run);
            }
        }
        Ok(Agenda::new(abandoned, in_turn))
    }

    async fn full_agenda(&mut self) -> Result<Agenda> {
        let mut agenda = self.agenda_of_open_runs().await?;
        agenda.add_jobs(self.scan_due_jobs().await?);
        // Passes follow each other quickly while there is work, and a forge is not to be asked at each.
        if self
            .followed_at
            .is_none_or(|time| time.elapsed() >= self.resources.config.poll.mul_f32(0.9))
        {
            self.followed_at = Some(Instant::now());
            agenda.add(AgendaItem::FollowPullRequests);
        }
        agenda.add(AgendaItem::RetireWorktrees);
        for org in &self.resources.config.orgs {
            agenda.add(AgendaItem::Task(org.name.clone()));
        }
        Ok(agenda)
    }

    /// Starts the due jobs that run alongside, and returns the other due jobs.
    async fn scan_due_jobs(&mut self) -> Result<Vec<Job>> {
        let now = Timestamp::now();
        self.next_alongside = None;
        let (Jobs { mut jobs, .. }, timetable) =
            jobs::load(&self.resources, &self.problems).await?;
        self.pass.next_job = timetable.next(&jobs, now);
        let alongside = jobs.iter().filter(|job| job.alongside);
        self.next_alongside = timetable.next(alongside, now).map(|job| job.at);

        jobs.retain(|job| timetable.due(job, now) != Due::No && !self.is_under_way(job));
        let (alongside, in_turn): (Vec<_>, _) = jobs.into_iter().partition(|job| job.alongside);
        for job in alongside {
            self.alongside_claims.insert(job.name.clone());
            self.alongside
                .spawn_local(claim_if_due(self.pass_context(), job));
        }
        Ok(in_turn)
    }

    fn is_under_way(&self, job: &Job) -> bool {
        let is_its_run = |run: &Run| run.kind == Kind::Job && run.subject == job.name;
        self.alongside_claims.contains(&job.name) || self.live.runs().any(is_its_run)
    }

    pub fn is_in_a_pass(&self) -> bool {
        !self.turn.is_empty() || !self.agenda.is_empty()
    }

    pub fn is_busy(&self) -> bool {
        self.is_in_a_pass() || !self.alongside.is_empty()
    }

    /// What the pass has done so far.
    pub fn pass(&self) -> &SchedulerPass {
        &self.pass
    }

    pub fn current_run(&self) -> Option<&Run> {
        self.live.runs().min_by_key(|run| run.plan.alongside)
    }

    pub async fn end_pass(&mut self) -> SchedulerPass {
        self.is_full_pass = false;
        let pass = std::mem::take(&mut self.pass);
        self.problems
            .replace(FAILURES, pass.errors.iter().cloned().collect());
        announce_holds(&self.resources, &self.problems, &pass.refusals).await;
        pass
    }

    /// Starts the next turn, unless one is in progress.
    pub async fn advance(&mut self) {
        if self.shutdown.is_stopping() {
            self.agenda.start_nothing_more();
        }
        if self.turn.is_empty() && self.agenda.needs_job_scan() {
            match self.scan_due_jobs().await {
                Ok(jobs) => self.agenda.add_jobs(jobs),
                Err(error) => self.note_store_failure(&error),
            }
        }
        while self.turn.is_empty()
            && let Some(turn) = self.agenda.take_next()
        {
            self.start(turn);
        }
    }

    fn start(&mut self, turn: AgendaItem) {
        let pass_context = self.pass_context();
        match turn {
            AgendaItem::Settle(run) => self.settle(*run),
            AgendaItem::AwaitAbandoned(run) => {
                self.spawn(async move { RunEnd::Chore(await_abandoned(&pass_context, &run).await) })
            }
            AgendaItem::Job(job) => self.spawn(claim_if_due(pass_context, *job)),
            AgendaItem::AskedJob(job) => self.spawn(async move {
                let claim = jobs::claim_now(&pass_context, &job).await;
                RunEnd::JobClaim {
                    job: job.name,
                    claim,
                }
            }),
            AgendaItem::FollowPullRequests => {
                self.spawn(
                    async move { RunEnd::Chore(pull_requests::follow_all(&pass_context).await) },
                )
            }
            AgendaItem::RetireWorktrees => self.spawn(async move {
                prune::local_worktrees(&pass_context).await;
                RunEnd::Chore(Ok(()))
            }),
            AgendaItem::Task(org) => self.spawn(async move {
                let claim = reserve::next_task(&pass_context, &org, false).await;
                RunEnd::TaskClaim { org, claim }
            }),
            AgendaItem::Plan(org) => self.spawn(async move {
                let claim = reserve::next_task(&pass_context, &org, true).await;
                RunEnd::TaskClaim { org, claim }
            }),
        }
    }

    fn spawn(&mut self, task: impl Future<Output = RunEnd> + 'static) {
        self.turn.spawn_local(task);
    }

    fn pass_context(&self) -> PassContext {
        PassContext {
            resources: self.resources.clone(),
            shutdown: self.shutdown.clone(),
            parent: WaitContext::new(self.shutdown.stop.child_token(), self.deadlines.add()),
            problems: self.problems.clone(),
        }
    }

    /// Continues a run that was open in the store, unless it is in backoff after a failure.
    fn settle(&mut self, run: Run) {
        if run.phase == Phase::Running {
            tracing::info!(
                "run {} was left running, and is taken up again",
                run.short_id()
            );
        } else if let Some(failure) = self.stuck.resting(&run.id) {
            return self.pass.add_error(failure);
        }
        let failed_at = self.stuck.failed_at(&run.id);
        self.start_runner(run, RunOrigin::Store { failed_at });
    }

    fn start_runner(&mut self, run: Run, origin: RunOrigin) {
        let parent = WaitContext::new(self.shutdown.interrupt.child_token(), self.deadlines.add());
        self.live.add(&self.resources, &run, &parent);
        let runner = Runner {
            resources: self.resources.clone(),
            shutdown: self.shutdown.clone(),
            parent,
        };
        let entry = self.checkouts.locks_for(&self.resources.config, &run);
        let lane = if run.plan.alongside {
            &mut self.alongside
        } else {
            &mut self.turn
        };
        lane.spawn_local(async move {
            let _checkouts = entry.enter(&runner.parent).await;
            RunEnd::Run(runner.run(run, origin).await.into())
        });
    }

    /// Waits for a spawned task to end, or forever if there is none. This is cancel safe.
    pub async fn next_ending(&mut self) -> RunEnd {
        let joined = tokio::select! {
            biased;
            Some(joined) = self.alongside.join_next() => joined,
            Some(joined) = self.turn.join_next() => joined,
            else => std::future::pending().await,
        };
        joined.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))
    }

    /// Handles the result of a spawned task. A failure of one run, job or org does not stop the others.
    pub async fn note(&mut self, ending: RunEnd) -> Ended {
        match ending {
            RunEnd::TaskClaim { org, claim } => {
                self.keep_notice(NoticeKind::TrackerFailing, &org, &org, claim.as_ref().err())
                    .await;
                self.note_claim(claim, &format!("no task of {org} was claimed"));
            }
            RunEnd::JobClaim { job, claim } => {
                self.alongside_claims.remove(&job);
                self.note_claim(claim, &format!("job {job} did not start"));
            }
            RunEnd::Run(driven) => {
                let ended = if driven.run.plan.alongside && has_done_work(&driven.run) {
                    Ended::RunAlongside
                } else {
                    Ended::Run
                };
                self.note_run(*driven).await;
                return ended;
            }
            RunEnd::Chore(Ok(())) => {}
            RunEnd::Chore(Err(error)) => self.note_store_failure(&error),
        }
        Ended::NoRun
    }

    fn note_claim(&mut self, claim: Result<ClaimResult>, what_failed: &str) {
        match claim {
            Ok(ClaimResult::Nothing) => {}
            Ok(ClaimResult::Refused(refusal)) => self.pass.add_refusal(refusal),
            Ok(ClaimResult::Reserved { run, task_text }) => {
                self.start_runner(*run, RunOrigin::Claim { task_text })
            }
            Err(error) => _ = self.note_failure(what_failed, &error),
        }
    }

    async fn note_run(&mut self, driven: Driven) {
        let Driven {
            run,
            refusal,
            is_discarded,
            result,
        } = driven;
        self.live.remove(&run.id);
        self.agenda.note_end_of(&run);
        if let Some(refusal) = refusal {
            self.pass.add_refusal(refusal);
        }
        if result.as_ref().is_err_and(|error| error.is::<Superseded>()) {
            return tracing::warn!(
                "run {} was abandoned, so nothing more is written for it",
                run.short_id()
            );
        }
        self.keep_notice(
            NoticeKind::OwedWrite,
            &run.org,
            &run.id,
            result.as_ref().err(),
        )
        .await;
        match result {
            Ok(()) => self.stuck.forget(&run.id),
            Err(error) => {
                let message = self.note_failure(
                    &format!("run {} stays {}", run.short_id(), run.phase),
                    &error,
                );
                let org = self.resources.config.find_org(&run.org);
                let lag = org.map(|org| self.resources.tracker(org).lag());
                self.stuck
                    .note_failure(&run.id, message, lag.unwrap_or_default());
            }
        }
        // One session at a time: a run that is stuck in this phase may still have a process.
        if run.phase == Phase::Running && !run.plan.alongside {
            self.agenda.start_nothing_more();
        }
        if is_discarded {
            return;
        }
        if run.kind == Kind::Job {
            // If the store fails here, the next turn fails too and reports it.
            prune::oldest_run_of_job(&self.resources, &run.subject)
                .await
                .ok();
        }
        self.pass.add_run(run);
    }

    /// How long the caller may sleep before it must call `poll_during_turn`.
    pub fn time_until_next_poll(&self) -> Duration {
        let poll = self.resources.config.poll;
        match self.next_alongside {
            Some(slot) if self.may_start_alongside() => {
                poll.min(time_until(slot, Timestamp::now()))
            }
            _ => poll,
        }
    }

    /// Does what cannot wait for the turn to end: starts due `alongside` jobs and forwards cancellations.
    pub async fn poll_during_turn(&mut self) {
        // The next pass reports an unreachable store. The live runs continue without it.
        if self.may_start_alongside() {
            self.scan_due_jobs().await.ok();
        }
        self.live.follow_cancellations(&self.resources).await.ok();
    }

    fn may_start_alongside(&self) -> bool {
        self.is_full_pass && self.is_in_a_pass() && !self.shutdown.is_stopping()
    }

    /// Stores the error as a notice for `status`, or clears the notice if there is no error.
    async fn keep_notice(
        &self,
        kind: NoticeKind,
        org: &str,
        subject: &str,
        error: Option<&anyhow::Error>,
    ) {
        if !error.is_some_and(|error| error.is::<Stopping>()) {
            let detail = error.map(|error| format!("{error:#}"));
            // If the store fails here, the pass's next step fails too and reports it.
            self.resources
                .store
                .set_notice(kind, org, subject, detail)
                .await
                .ok();
        }
    }

    fn note_store_failure(&mut self, error: &anyhow::Error) {
        self.agenda.start_nothing_more();
        self.pass.has_store_failed = true;
        self.note_failure("nothing can start", error);
    }

    /// Records a failure and returns its message. One that the last pass also had is not logged again.
    fn note_failure(&mut self, what: &str, error: &anyhow::Error) -> String {
        let message = format!("{what}: {error:#}");
        if error.is::<Stopping>() {
            tracing::info!("{message}");
            return message;
        }
        if self.problems.add(FAILURES, &message) {
            tracing::error!("{message}");
        }
        self.pass.is_store_unreachable |= error.is::<Unreachable>();
        self.pass.add_error(&message);
        message
    }
}

async fn claim_if_due(pass_context: PassContext, job: Job) -> RunEnd {
    let claim = jobs::claim_if_due(&pass_context, &job).await;
    RunEnd::JobClaim {
        job: job.name,
        claim,
    }
}
